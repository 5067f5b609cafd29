"""The row that names the columns, below any title."""

import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, islice, pairwise
from typing import Self

from treegauge.errors import UserError, listed
from treegauge.inputs.formats.cells.spelling import BLANKS
from treegauge.inputs.formats.cells.survey import Survey
lazy from treegauge.settings.reading import Reading

type Row = tuple[int | None, list[str]]
"""A row's number in its file, where that is known, and its cells."""

_TOP_ROWS = 100
_NUMBER_OR_DATE = re.compile(r"[-+(]?[$€£]?\d[\d.,:/ T%)-]*")


def top_size(reading: Reading) -> int:
    return _TOP_ROWS + (reading.header_row or 0)


def split_top(rows: Iterator[Row], reading: Reading) -> tuple[list[Row], Iterator[Row]]:
    """The rows among which the header is sought, and the rest."""
    return list(islice(rows, top_size(reading))), rows


@dataclass(frozen=True)
class Header:
    cells: list[str]
    """As the file has them, without any empty ones at the end."""
    names: list[str]
    file: str

    @classmethod
    def of(cls, top: list[Row], file: str, reading: Reading, survey: Survey) -> Self:
        rows = [_trimmed(cells) for _, cells in top]
        if not any(rows):
            raise UserError(f"{file} is empty. Export it again.")
        if reading.header_row == 0:
            return cls([], [f"C{at + 1}" for at in range(max(map(len, rows)))], file)
        at = _header_position(rows, reading)
        if at >= len(rows) or not rows[at]:
            raise UserError(f"Row {at + 1} of {file} is empty. Give --header-row the row that names the columns.")
        if any(rows[:at]) and reading.header_row is None:
            survey.note(
                f"The column names are in row {at + 1} of {file}, and what is above them was left out. "
                "If that is wrong, give --header-row."
            )
        cells = rows[at] + [""] * (len(top[at][1]) - len(rows[at]))
        names = distinct_names([cell or f"C{at + 1}" for at, cell in enumerate(cells)], file, reading)
        survey.unnamed |= {name for name, cell in zip(names, cells, strict=True) if not cell}
        return cls(rows[at], names, file)

    def rows_below(self, top: list[Row], rest: Iterator[Row], file: str, reading: Reading) -> Iterator[Row]:
        """The data of a file, which must have this header too."""
        rows = [_trimmed(cells) for _, cells in top]
        if not self.cells or not any(rows):
            return chain(top, rest)
        at = _header_position(rows, reading)
        found = rows[at] if at < len(rows) else []
        if found != self.cells:
            differing = sorted(set(found) ^ set(self.cells))
            raise UserError(
                f"{file} and {self.file} do not have the same columns"
                + (f": only one has {listed(differing)}." if differing else " in the same order.")
                + " Make their headers alike, or name only one of them."
            )
        return chain(top[at + 1 :], rest)

    def is_repeated_in(self, cells: list[str]) -> bool:
        last = len(self.cells) - 1
        return 0 < last < len(cells) and cells[last].strip() == self.cells[last] and _trimmed(cells) == self.cells


def column_name(cell: str) -> str:
    return unicodedata.normalize("NFC", cell.strip(BLANKS))


def distinct_names(names: list[str], holder: str, reading: Reading) -> list[str]:
    taken, seen, distinct = set(names), set(), []
    for name in names:
        if name in seen and not reading.number_repeats:
            raise UserError(
                f"{holder} has more than one column named {name!r}. Rename one, or give --number-repeats "
                f"to call the second {name + '_2'!r}. If these are not the column names, give --header-row."
            )
        renamed, number = name, 1
        while name in seen and renamed in taken:
            number += 1
            renamed = f"{name}_{number}"
        seen.add(name)
        taken.add(renamed)
        distinct.append(renamed)
    return distinct


def _trimmed(cells: list[str]) -> list[str]:
    names = [column_name(cell) for cell in cells]
    while names and not names[-1]:
        names.pop()
    return names


def _header_position(rows: list[list[str]], reading: Reading) -> int:
    """The first row below any titles, unless a fuller row of names follows before the data start."""
    if reading.header_row:
        return reading.header_row - 1
    filled = {at: [cell for cell in row if cell] for at, row in enumerate(rows) if row}
    width = max(map(len, rows))
    # pandas leaves the first column without a name, so its header may be a single cell too.
    wide = [at for at, cells in filled.items() if len(cells) > 1 or len(rows[at]) == width == 2]
    if not wide or sum(at > wide[0] for at in filled) > 2 * len(wide):
        return min(filled)
    best = next((at for at in wide if len(rows[at]) == width or not rows[at][0].startswith("#")), wide[0])
    below = [at for at in wide if at > best]
    has_values = {at: any(map(_NUMBER_OR_DATE.fullmatch, filled[at])) for at in below}
    for at, following in pairwise(below):
        if len(filled[at]) <= len(filled[best]) + (rows[best][0] == "" and len(rows[best]) == width):
            if len(rows[at]) == width:
                break
            continue
        if has_values[at] or len(set(filled[at])) < len(filled[at]):
            break
        if has_values[following] or not rows[at - 1]:
            best = at
        else:
            break
    return best
