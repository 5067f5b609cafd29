"""CSV and TSV. CleverCSV detects the dialect, and Arrow parses."""

import io
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import IO, Self

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv
lazy from clevercsv import Detector

from treegauge.data.formats.cells.profile import Profile
from treegauge.data.formats.cells.spelling import shown
from treegauge.data.formats.header import Header, rows_from_header, top_size
from treegauge.data.formats.rows import data_rows, top_rows
from treegauge.data.formats.splits import BLOCK_BYTES, CannotSplit, Split
from treegauge.errors import UserError
from treegauge.settings.reading import Reading

_QUOTING = frozendict({"double": ('"', ""), "single": ("'", ""), "backslash": ('"', "\\"), "none": ("", "")})
# Two numbers with spaces between them. `1 234` is one number, and does not match.
_TWO_NUMBERS = re.compile(r"(?:^|\s)-?[\d.]+(?:  +| (?!\d{3}\b))-?[\d.]+\s")


@dataclass(frozen=True)
class Dialect:
    delimiter: str
    """A space stands for any run of spaces and tabs."""
    quote: str
    escape: str

    @classmethod
    def sniffed(cls, lines: list[str], file: str, reading: Reading, usual: str) -> Self:
        # The sniffer is slow on a long sample, and refuses NUL.
        sample = "".join(lines[:4] + io.StringIO("".join(lines[4:])).readlines(20_000))[: 1 << 20].replace("\0", "")
        if reading.delimiter:
            candidates = reading.delimiter
        elif re.search(r"(?i)\.[ct]sv", file):
            candidates = ",;\t|"
        else:
            candidates = " " if _is_aligned(sample) else ",;\t| "
        found = Detector().detect(sample, delimiters=list(candidates))
        delimiter = candidates if len(candidates) == 1 else (found and found.delimiter) or usual
        if reading.quote:
            return cls(delimiter, *_QUOTING[reading.quote])
        # Rows after the sample may be quoted even if none in it is.
        return cls(delimiter, (found and found.quotechar) or '"', "\\" if found and found.escapechar == "\\" else "")

    def parse(self, text: str, width: int = 1) -> pa.Table:
        """A grid of at least this width, as `rows.py` describes it."""
        content = self._without_padding(text)
        if self.delimiter == " ":
            # Every value now follows one space, so the first column is empty.
            return self._read(content, width + 1).remove_column(0)
        if self.delimiter.isascii():
            return self._read(content, width)
        # Arrow takes only an ASCII delimiter, so the unit separator stands in for any other.
        grid = Dialect("\x1f", self.quote, self.escape).parse(text.replace(self.delimiter, "\x1f"), width)
        return pa.table([pc.replace_substring(cells, "\x1f", self.delimiter) for cells in grid], grid.column_names)

    def _read(self, content: pa.Buffer, width: int) -> pa.Table:
        longer: list[int] = []

        def stop_at(row: csv.InvalidRow) -> str:
            longer.append(row.actual_columns)
            return "error"

        try:
            return csv.read_csv(
                content,
                csv.ReadOptions(column_names=map(str, range(width)), use_threads=False, block_size=content.size + 1),
                csv.ParseOptions(
                    delimiter=self.delimiter,
                    quote_char=self.quote or False,
                    escape_char=self.escape or False,
                    newlines_in_values=True,
                    ignore_empty_lines=False,
                    pad_short_rows=True,
                    invalid_row_handler=stop_at,
                ),
                csv.ConvertOptions(default_column_type=pa.string(), check_utf8=False),
            )
        except pa.ArrowInvalid:
            if not longer:
                raise
            # Arrow pads short rows, but must be told the length of the longest.
            return self._read(content, longer[0])

    def _without_padding(self, text: str) -> pa.Buffer:
        """Arrow takes a quote after a space for plain text, and two spaces for two delimiters."""
        delimiter = re.escape(self.delimiter)
        if self.delimiter == " ":
            value = rf"{self._quoted()}\S*|\S+" if self.quote else r"\S+"
            return pc.replace_substring_regex(text, rf"[ \t]*({value})[ \t]*", r" \1").as_buffer()
        if self.quote and re.search(f" {self.quote}(?<![^{delimiter} \n]..)", text):
            return pc.replace_substring_regex(text, f"(?m)(^|{delimiter}) *({self._quoted()})", r"\1\2").as_buffer()
        return pa.py_buffer(text.encode())

    def _quoted(self, without: str = "") -> str:
        """A pattern for a quoted value that holds none of these characters."""
        plain = f"[^{self.quote}{re.escape(self.escape)}{without}]*"
        escaped = self.quote * 2 + (r"|\\(?s:.)" if self.escape else "")
        return f"{self.quote}{plain}(?:(?:{escaped}){plain})*{self.quote}"

    def end_of_records(self, text: str) -> int:
        """Where the text's complete records end.

        Arrow has no strict mode. It would let a stray quote swallow every row up to the next quote.
        """
        if not self.quote:
            return len(text)
        delimiter = r" \t" if self.delimiter == " " else re.escape(self.delimiter)
        rest = rf"[^{delimiter}\n]*"
        unquoted = f"(?!{self.quote}){rest}"
        on_one_line = f"(?>{self._quoted(without='\n')}){rest}"
        on_several_lines = f"(?>{self._quoted()}) *(?=[{delimiter}\n])"
        value = f" *+(?>{unquoted}|{on_one_line}|{on_several_lines})"
        return re.match(f"(?:{value}(?:[{delimiter}]{value})*+\n)*+", text).end()  # type: ignore[union-attr]


def _is_aligned(sample: str) -> bool:
    """Whether runs of spaces and tabs separate columns of numbers. The sniffer knows only single characters."""
    lines = [re.sub(r""""[^"]*"|'[^']*'""", "x", line) for line in sample.splitlines() if line.strip()]
    with_numbers = sum(bool(_TWO_NUMBERS.search(line)) for line in lines)
    return 2 * with_numbers > len(lines) and len({len(line.split()) for line in lines}) == 1


@dataclass(frozen=True)
class Delimited:
    reading: Reading
    dialect: Dialect
    header: Header

    @classmethod
    def sniffed(cls, start: str, file: str, reading: Reading, usual: str, profile: Profile) -> Self:
        lines = list(islice(io.StringIO(start, newline=None), top_size(reading) + 1_000))
        dialect = Dialect.sniffed(lines[max((reading.header_row or 1) - 1, 0) :], file, reading, usual)
        top = top_rows(dialect.parse("".join(lines) + "\n"), reading)
        has_row_names = _has_row_names(start, rows_from_header(top, reading), dialect.delimiter)
        return cls(reading, dialect, Header.of(top, file, reading, profile, has_row_names))

    @property
    def names(self) -> list[str]:
        return self.header.names

    @property
    def delimiter(self) -> str:
        return self.dialect.delimiter

    def read_file(self, stream: IO[str], file: str, profile: Profile) -> Iterator[pa.Table]:
        rest, rows_read = "", 0
        while text := rest + stream.read(BLOCK_BYTES) + stream.readline():
            text = text.removesuffix("\n") + "\n"
            end = self.dialect.end_of_records(text)
            if not end:
                raise UserError(
                    f"Row {rows_read + 1:,} of {file} opens a quote and does not close it: "
                    f"{shown(text.partition('\n')[0])}. "
                    "Correct it, or give --quote none if quotes are plain text there."
                )
            grid, rest = self.dialect.parse(text[:end], len(self.names)), text[end:]
            yield data_rows(grid, rows_read, self.header, file, self.reading, profile)
            rows_read += len(grid)

    def read_split(self, split: Split[str], file: str, profile: Profile) -> Iterator[pa.Table]:
        for number, text in enumerate(split.blocks):
            # The added empty line shows up an open quote in the last line too.
            grid = self.dialect.parse(text + "\n\n", len(self.names))
            if len(grid) < text.count("\n") + 2:
                raise CannotSplit
            rows_above = 0 if number == 0 and split.opens_file else None
            yield data_rows(grid[:-1], rows_above, self.header, file, self.reading, profile)


def _has_row_names(start: str, rows: list[list[str]], delimiter: str) -> bool:
    """R leaves its row names out of the header. Unquoted decimal commas make rows one longer too, but are an error."""
    header, *below = rows or [[]]
    firsts = [row[0] for row in below]
    are_distinct = firsts and all(firsts) and len(set(firsts)) == len(firsts)
    if not are_distinct or max(map(len, below)) != len(header) + 1:
        return False
    are_quoted = all(re.search(rf'(?m)^"{re.escape(first)}"', start) for first in firsts[:3])
    return are_quoted or delimiter == "\t" or (delimiter != "," and all(map(str.isdigit, firsts)))
