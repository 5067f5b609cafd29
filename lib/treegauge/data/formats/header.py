"""The row that names the columns, below any title."""

import re
import unicodedata
from dataclasses import dataclass
from itertools import pairwise, zip_longest
from typing import Self

from treegauge.data.formats.cells.profile import Profile
from treegauge.data.formats.cells.spelling import BLANKS, missing_words
from treegauge.errors import UserError, listed
lazy from treegauge.settings.reading import Reading

_TOP_ROWS = 100
_NUMBER_OR_DATE = re.compile(r"[-+(]?[$€£]?\d[\d.,:/ T%)-]*")


def top_size(reading: Reading) -> int:
    return _TOP_ROWS + (reading.header_row or 0)


@dataclass(frozen=True)
class Header:
    cells: list[str]
    """As the file has them, without any empty ones at the end."""
    names: list[str]
    file: str
    has_row_names: bool = False
    """The first column has no cell in the header."""

    @classmethod
    def of(
        cls, top: list[list[str]], file: str, reading: Reading, profile: Profile, has_row_names: bool = False
    ) -> Self:
        rows = [_trimmed(cells) for cells in top]
        if not any(rows):
            raise UserError(f"{file} is empty. Export it again.")
        if is_data := reading.header_row is None and _starts_with_data(rows, reading):
            profile.note(
                f"{file} starts with data, so its columns are named C1, C2 and so on. "
                "If that is wrong, give --header-row."
            )
        if reading.header_row == 0 or is_data:
            return cls([], [f"C{at + 1}" for at in range(max(map(len, rows)))], file)
        at = _header_position(rows, reading)
        if at >= len(rows) or not rows[at]:
            raise UserError(f"Row {at + 1} of {file} is empty. Give --header-row the row that names the columns.")
        if any(rows[:at]) and reading.header_row is None:
            profile.note(
                f"The column names are in row {at + 1} of {file}, and what is above them was left out. "
                "If that is wrong, give --header-row."
            )
        cells = ([""] if has_row_names else []) + rows[at] + [""] * (len(top[at]) - len(rows[at]))
        names = distinct_names([cell or f"C{at + 1}" for at, cell in enumerate(cells)], file, reading)
        profile.unnamed |= {name for name, cell in zip(names, cells, strict=True) if not cell}
        return cls(rows[at], names, file, has_row_names)

    def data_start(self, top: list[list[str]], file: str, reading: Reading) -> int:
        """The position of a file's first row of data. Every file must have this header."""
        rows = [_trimmed(cells) for cells in top]
        if not self.cells or not any(rows):
            return 0
        at = _header_position(rows, reading)
        found = rows[at] if at < len(rows) else []
        if found != self.cells:
            differing = sorted(set(found) ^ set(self.cells))
            raise UserError(
                f"{file} and {self.file} do not have the same columns"
                + (f": only one has {listed(differing)}." if differing else " in the same order.")
                + " Make their headers alike, or name only one of them."
            )
        below = [row for row in rows[at + 2 :] if row]
        # Some forms number their columns below the names. Such a row cannot be data if a column holds words.
        if _is_numbering(next(iter(rows[at + 1 :]), []), 3) and len(below) > 1 and "words" in _kinds(below, reading):
            at += 1
        return at + 1


def rows_from_header(top: list[list[str]], reading: Reading) -> list[list[str]]:
    """The header and the filled rows below it, without empty cells at their ends."""
    rows = [_trimmed(cells) for cells in top]
    if reading.header_row == 0 or not any(rows):
        return []
    return [row for row in rows[_header_position(rows, reading) :] if row]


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


def _kinds(rows: list[list[str]], reading: Reading) -> list[str | None]:
    """Whether each column holds only `values` (numbers and dates), only `words`, or both or neither."""
    missing, kinds = set(missing_words(reading).to_pylist()), []
    for column in zip_longest(*rows, fillvalue=""):
        found = {"values" if _NUMBER_OR_DATE.fullmatch(cell) else "words" for cell in column if cell not in missing}
        kinds.append(found.pop() if len(found) == 1 else None)
    return kinds


def _is_numbering(row: list[str], least: int) -> bool:
    """Whether the cells count up from 0 or 1."""
    cells = [re.sub(r"(?i)^col(umn)?\W*|[()\[\].]", "", cell) for cell in row if cell]
    return len(cells) >= least and any(cells == [str(at + first) for at in range(len(cells))] for first in (0, 1))


def _starts_with_data(rows: list[list[str]], reading: Reading) -> bool:
    """Whether the first row looks like the rows below it. Numbers in order, such as years, count as names."""
    first, *below = (row for row in rows if row)
    if not below or _header_position(rows, reading) != rows.index(first):
        return False
    pairs = list(zip(_kinds([first], reading), _kinds(below, reading), strict=False))
    if ("values", "values") not in pairs or ("words", "values") in pairs or not all(first):
        return False
    others = [row for row in below if row != first]
    if any(cell == row[at] for at, cell in enumerate(first) if cell.isalpha() for row in others if at < len(row)):
        return True
    figures = [float(cell) for cell in first if re.fullmatch(r"-?\d+\.?\d*", cell)]
    return len(figures) > 2 and sorted(set(figures)) not in (figures, figures[::-1])


def _header_position(rows: list[list[str]], reading: Reading) -> int:
    if reading.header_row:
        return reading.header_row - 1
    at = _below_titles(rows)
    following = [place for place in range(at + 1, len(rows)) if rows[place]]
    if not _is_numbering(rows[at], 2) or len(following) < 2:
        return at
    # Column numbers are the names only if no row of names follows.
    names, below = rows[following[0]], [rows[place] for place in following[1:]]
    kinds = _kinds([names], reading)
    heads_values = ("words", "values") in zip(kinds, _kinds(below, reading), strict=False)
    return following[0] if heads_values else at


def _below_titles(rows: list[list[str]]) -> int:
    """The header's position: the first row with several cells, or a later, fuller row of names above the data."""
    filled = {at: [cell for cell in row if cell] for at, row in enumerate(rows) if row}
    width = max(map(len, rows))
    used = {place for row in rows for place, cell in enumerate(row) if cell}
    # pandas leaves the first column without a name, so its header may be a single cell too.
    wide = [at for at, cells in filled.items() if len(cells) > 1 or (len(rows[at]) == width and len(used) == 2)]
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
