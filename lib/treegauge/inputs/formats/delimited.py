"""CSV and TSV."""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any, Self

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv
lazy from clevercsv import Detector

from treegauge.errors import UserError
from treegauge.inputs.formats.cells.spelling import BLANKS, shown
from treegauge.inputs.formats.cells.survey import Survey
from treegauge.inputs.formats.header import Header, Row, split_top, top_size
from treegauge.inputs.formats.pieces import CannotSplit, Piece, joined
from treegauge.inputs.formats.rows import tables_of, without_totals
from treegauge.settings.reading import Reading

_QUOTING = frozendict({"double": ('"', ""), "single": ("'", ""), "backslash": ('"', "\\"), "none": ("", "")})


@dataclass(frozen=True)
class Delimited:
    reading: Reading
    delimiter: str
    quote: str
    escape: str
    header: Header

    @classmethod
    def sniffed(cls, start: str, file: str, reading: Reading, usual: str, survey: Survey) -> Self:
        delimiter, quoting = _dialect(start, file, reading, usual)
        unnamed = cls(reading, delimiter, *_QUOTING[quoting], Header([], [], file))
        top, _ = split_top(unnamed._rows(io.StringIO(start, newline=None), file, checked=False), reading)
        return replace(unnamed, header=Header.of(top, file, reading, survey))

    @property
    def names(self) -> list[str]:
        return self.header.names

    def read_file(self, lines: Iterable[str], file: str, survey: Survey) -> Iterator[pa.Table]:
        return without_totals(self._from_start(lines, file, survey), self.reading, survey)

    def read_piece(self, piece: Piece, file: str, survey: Survey) -> Iterator[pa.Table]:
        tables = self._from_blocks(piece, file, survey)
        return without_totals(tables, self.reading, survey) if piece.closes_file else tables

    def _from_start(self, lines: Iterable[str], file: str, survey: Survey) -> Iterator[pa.Table]:
        top, rest = split_top(self._rows(lines, file), self.reading)
        return tables_of(self.header.rows_below(top, rest, file, self.reading), self.header, file, self.reading, survey)

    def _from_blocks(self, piece: Piece, file: str, survey: Survey) -> Iterator[pa.Table]:
        for number, lines in enumerate(piece.blocks):
            plain = not pc.any(pc.match_substring_regex(lines, f"{self._open_quote}|{self._irregular}")).as_py()
            if not plain and pc.any(pc.match_substring_regex(lines, self._open_quote)).as_py():
                raise CannotSplit
            if number == 0 and piece.opens_file:
                yield from self._from_start(lines[: top_size(self.reading)].to_pylist(), file, survey)
                lines = lines[top_size(self.reading) :]
            if plain and (table := self._regular_table(lines)) is not None:
                yield table
            else:
                rows = ((None, cells) for _, cells in self._rows(lines.to_pylist(), file))
                yield from tables_of(rows, self.header, file, self.reading, survey)

    @property
    def _open_quote(self) -> str:
        """A pattern for a line with an odd number of quotes, whose record may go on in the next."""
        quote = self.quote or "\n"
        text = rf"(?:[^{quote}\\]|\\.)*" if self.escape else f"[^{quote}]*"
        return f"^{text}{quote}{text}(?:{quote}{text}{quote}{text})*$"

    @property
    def _irregular(self) -> str:
        """A pattern for an empty row, or one with a space before a quote."""
        delimiter = rf"\x{{{ord(self.delimiter):x}}}"
        return rf"^[{BLANKS}\"'{delimiter}]*$|(?:^|{delimiter}) +{self.quote or chr(10)}"

    def _regular_table(self, lines: pa.Array) -> pa.Table | None:
        """Arrow's parser, several times the faster, for a block whose every line is plainly a row of data."""
        if not len(lines) or not self.delimiter.isascii() or self.delimiter == " ":
            return None
        content = joined(lines)
        try:
            table = arrow_csv.read_csv(
                content,
                arrow_csv.ReadOptions(column_names=self.names, use_threads=False, block_size=content.size + 1),
                arrow_csv.ParseOptions(
                    delimiter=self.delimiter, quote_char=self.quote or False, escape_char=self.escape or False
                ),
                arrow_csv.ConvertOptions(column_types=dict.fromkeys(self.names, pa.string()), check_utf8=False),
            )
        except pa.ArrowInvalid:
            return None
        if table.num_rows != len(lines):
            return None
        if cells := self.header.cells:
            repeats_header = pc.any(pc.equal(pc.utf8_trim_whitespace(table.column(len(cells) - 1)), cells[-1]))
            return None if repeats_header.as_py() else table
        return table

    def _rows(self, lines: Iterable[str], file: str, checked: bool = True) -> Iterator[Row]:
        csv.field_size_limit(2**31 - 1)
        dialect: dict[str, Any] = {"delimiter": self.delimiter, "escapechar": self.escape or None}
        dialect |= {"quotechar": self.quote} if self.quote else {"quoting": csv.QUOTE_NONE}
        record: list[str] = []

        def noted() -> Iterator[str]:
            for line in lines:
                record.append(line)
                yield line

        for number, cells in enumerate(csv.reader(noted(), skipinitialspace=True, **dialect), 1):
            # A stray quote would otherwise swallow the rows up to the next one.
            if checked and len(record) > 1 and not _well_quoted(record, dialect):
                raise UserError(
                    f"Row {number:,} of {file} opens a quote and does not close it: {shown(record[0].strip())}. "
                    "Correct it, or give --quote none if quotes are plain text there."
                )
            record.clear()
            yield number, cells


def _well_quoted(record: list[str], dialect: dict[str, Any]) -> bool:
    try:
        return bool(list(csv.reader(record, skipinitialspace=True, strict=True, **dialect)))
    except csv.Error:
        return False


def _dialect(start: str, file: str, reading: Reading, usual: str) -> tuple[str, str]:
    declared = re.match(r'"?sep=(.)"?\s*[\r\n]', start)
    delimiter = reading.delimiter or (declared[1] if declared else None)
    lines = islice(io.StringIO(start[: 1 << 20], newline=None), max((reading.header_row or 1) - 1, 0), None)
    sample = "".join(_whole_lines(lines)).replace("\0", "")
    candidates = [delimiter] if delimiter else [*",;\t|", *([] if re.search(r"(?i)\.[ct]sv", file) else " ")]
    found = Detector().detect(sample, delimiters=candidates)
    delimiter = delimiter or (found and found.delimiter) or usual
    if found and found.quotechar == "'" and '"' not in sample:
        return delimiter, reading.quote or "single"
    return delimiter, reading.quote or (
        "backslash" if found and found.escapechar == "\\" and '\\"' in sample else "double"
    )


def _whole_lines(lines: Iterator[str]) -> Iterator[str]:
    """Enough for the sniffer, whose time grows with what it is given."""
    size = 0
    for number, line in enumerate(lines):
        size += len(line)
        if size > 20_000 and number > 3:
            return
        yield line
