"""CSV and TSV."""

import io
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cache
from importlib.util import find_spec, module_from_spec
from itertools import islice
from typing import Any, Self

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv
lazy from clevercsv import Detector

from treegauge.errors import UserError
from treegauge.inputs.formats.cells.spelling import BLANKS, shown
from treegauge.inputs.formats.cells.survey import Survey
from treegauge.inputs.formats.header import Header, Row, rows_from_header, split_top, top_size
from treegauge.inputs.formats.pieces import CannotSplit, Piece, joined
from treegauge.inputs.formats.rows import tables_of
from treegauge.settings.reading import Reading

_QUOTING = frozendict({"double": ('"', ""), "single": ("'", ""), "backslash": ('"', "\\"), "none": ("", "")})
_QUOTED = r"""(?:"[^"]*"|'[^']*')"""
# Not `1 234`, which is one.
_SEVERAL_NUMBERS = re.compile(r"(?:^|\s)-?[\d.]+(?:  +| (?!\d{3}\b))-?[\d.]+\s")


@cache
def _csv() -> Any:
    """Python's parser, loaded afresh: its limit on a value's length is the module's, and the host keeps its own."""
    spec: Any = find_spec("_csv")
    spec.loader.exec_module(module := module_from_spec(spec))
    module.field_size_limit(2**31 - 1)
    return module


@dataclass(frozen=True)
class Delimited:
    reading: Reading
    delimiter: str
    quote: str
    escape: str
    header: Header

    @classmethod
    def sniffed(cls, start: str, file: str, reading: Reading, usual: str, survey: Survey) -> Self:
        unnamed = cls(reading, *_dialect(start, file, reading, usual), Header([], [], file))
        top, _ = split_top(unnamed._rows(io.StringIO(start, newline=None), file, checked=False), reading)
        has_row_names = unnamed._has_row_names(start, rows_from_header(top, reading))
        return replace(unnamed, header=Header.of(top, file, reading, survey, has_row_names))

    def _has_row_names(self, start: str, rows: list[list[str]]) -> bool:
        """R names no column of row names. A stray delimiter in every row, as in `1,5`, must not pass for that."""
        header, *below = rows or [[]]
        firsts = [row[0] for row in below]
        if not header or len(set(firsts)) < max(len(firsts), 1) or not all(firsts):
            return False
        if max(map(len, below)) != len(header) + 1:
            return False
        if all(re.search(rf'(?m)^"{re.escape(first)}"', start) for first in firsts[:3]) or self.delimiter == "\t":
            return True
        return self.delimiter != "," and all(map(str.isdigit, firsts))

    @property
    def names(self) -> list[str]:
        return self.header.names

    def read_file(self, lines: Iterable[str], file: str, survey: Survey) -> Iterator[pa.Table]:
        top, rest = split_top(self._rows(lines, file), self.reading)
        return tables_of(self.header.rows_below(top, rest, file, self.reading), self.header, file, self.reading, survey)

    def read_piece(self, piece: Piece, file: str, survey: Survey) -> Iterator[pa.Table]:
        for number, lines in enumerate(piece.blocks):
            plain = not pc.any(pc.match_substring_regex(lines, f"{self._open_quote}|{self._irregular}")).as_py()
            if not plain and pc.any(pc.match_substring_regex(lines, self._open_quote)).as_py():
                raise CannotSplit
            if number == 0 and piece.opens_file:
                yield from self.read_file(lines[: top_size(self.reading)].to_pylist(), file, survey)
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
        csv = _csv()
        dialect: dict[str, Any] = {"delimiter": self.delimiter, "escapechar": self.escape or None}
        dialect |= {"quotechar": self.quote} if self.quote else {"quoting": csv.QUOTE_NONE}
        record: list[str] = []

        def noted() -> Iterator[str]:
            for line in lines:
                record.append(_spaced(line) if self.delimiter == " " else line)
                yield record[-1]

        for number, cells in enumerate(csv.reader(noted(), skipinitialspace=True, **dialect), 1):
            # A stray quote would otherwise swallow the rows up to the next one.
            if checked and len(record) > 1 and not _well_quoted(record, dialect):
                raise UserError(
                    f"Row {number:,} of {file} opens a quote and does not close it: {shown(record[0].strip())}. "
                    "Correct it, or give --quote none if quotes are plain text there."
                )
            record.clear()
            yield number, cells


def _spaced(line: str) -> str:
    """Where spaces part the values, so do tabs."""
    return re.sub(rf"({_QUOTED})|\t", lambda found: found[1] or " ", line) if "\t" in line else line


def _well_quoted(record: list[str], dialect: dict[str, Any]) -> bool:
    try:
        return bool(list(_csv().reader(record, skipinitialspace=True, strict=True, **dialect)))
    except _csv().Error:
        return False


def _dialect(start: str, file: str, reading: Reading, usual: str) -> tuple[str, str, str]:
    """The delimiter, the quote and the escape."""
    declared = re.match(r'"?sep=(.)"?\s*[\r\n]', start)
    delimiter = reading.delimiter or (declared[1] if declared else None)
    lines = islice(io.StringIO(start[: 1 << 20], newline=None), max((reading.header_row or 1) - 1, 0), None)
    sample = "".join(_whole_lines(lines)).replace("\0", "")
    candidates = [delimiter] if delimiter else [*",;\t|", *([] if re.search(r"(?i)\.[ct]sv", file) else " ")]
    found = Detector().detect(sample, delimiters=candidates)
    if delimiter is None:
        delimiter = " " if " " in candidates and _is_aligned(sample) else (found and found.delimiter) or usual
    if reading.quote:
        return delimiter, *_QUOTING[reading.quote]
    # A sample without quotes says nothing of the rows after it.
    return delimiter, (found and found.quotechar) or '"', "\\" if found and found.escapechar == "\\" else ""


def _is_aligned(sample: str) -> bool:
    """Whether spaces part numbers as well as any tabs do. The sniffer knows of one delimiter to a file."""
    lines = [re.sub(_QUOTED, "x", line) for line in sample.splitlines() if line.strip()]
    several = sum(bool(_SEVERAL_NUMBERS.search(line)) for line in lines)
    return 2 * several > len(lines) and len({len(line.split()) for line in lines}) == 1


def _whole_lines(lines: Iterator[str]) -> Iterator[str]:
    """Enough for the sniffer, whose time grows with what it is given."""
    size = 0
    for number, line in enumerate(lines):
        size += len(line)
        if size > 20_000 and number > 3:
            return
        yield line
