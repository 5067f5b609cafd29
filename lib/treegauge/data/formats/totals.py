"""A file's last row, where it is labelled as a total. Its numbers decide whether it is one."""

import math
import re
from collections.abc import Iterable, Iterator

import pyarrow as pa
import pyarrow.compute as pc

from treegauge.data.formats.cells import numbers
from treegauge.data.formats.cells.profile import Profile, Sum
from treegauge.data.formats.cells.spelling import BLANKS, cleaned, missing_words
from treegauge.errors import UserError
lazy from treegauge.settings.reading import Reading

_TOTAL = re.compile(r"(?i)((grand |overall )?totals?|sum|summe|gesamt|totale|totaal|合計|合计|итого):?")
# Rounded figures do not quite add up.
_TOLERANCE = 0.005


def without_last_total(tables: Iterable[pa.Table], path: str, reading: Reading, profile: Profile) -> Iterator[pa.Table]:
    """A file's tables, less a last row that starts with a word such as Total. That row is kept in the profile."""
    last = None
    for table in filter(len, tables):
        if last is not None:
            yield last
        last = table
    if last is None:
        return
    row = {name: last[name][-1].as_py().strip(BLANKS) for name in last.column_names}
    if not reading.keep_totals and _TOTAL.fullmatch(next(filter(None, row.values()), "")):
        profile.last_rows[path] = row
        last = last.slice(0, last.num_rows - 1)
    yield last


def add_up(table: pa.Table, path: str, row: dict[str, str], reading: Reading, profile: Profile) -> None:
    """Sum the columns in which a file's last row has a figure, under each decimal mark."""
    for name in (name for name, cell in row.items() if re.search(r"\d", cell)):
        cells = cleaned(table[name], missing_words(reading))
        for mark in numbers.SHOWING:
            values = numbers.as_numbers(cells, pa.float64(), mark, plain=False).drop_null()
            if len(values):
                profile.add_sum(
                    (path, name, mark), Sum(len(values), pc.sum(values).as_py(), pc.max(pc.abs(values)).as_py())
                )


def real_last_rows(profile: Profile, reading: Reading) -> dict[str, pa.Table]:
    """By file, the last rows that are labelled as totals but are data. They are added to the profile."""
    real = {}
    for path, row in sorted(profile.last_rows.items()):
        column, label = next(pair for pair in row.items() if pair[1])
        words = profile.columns[column].words if column in profile.columns else None
        # A label that other rows have too is a value like any other.
        if not (words and words[label]) and _is_total(path, row, label, profile, reading):
            profile.note(f"The last row, {label!r}, was left out as a row of totals. --keep-totals keeps it.")
        else:
            real[path] = pa.table({name: [cell] for name, cell in row.items()})
            profile.note(f"The last row, {label!r}, is no sum of the others, so it was kept, as under --keep-totals.")
    for table in real.values():
        profile.add(table, reading)
    return real


def _is_total(path: str, row: dict[str, str], label: str, profile: Profile, reading: Reading) -> bool:
    figures = [figure for name, cell in row.items() if (figure := _figure(path, name, cell, profile))]
    if not figures:
        blank = set(missing_words(reading).to_pylist())
        return not any(cell not in blank and re.search(r"\w", cell) for cell in row.values() if cell != label)
    sums = [(value, above) for value, above in figures if _near(value, above.total)]
    # Other columns may hold rates or means, so one sum is enough if it is far larger than any value above it.
    if len(sums) == len(figures) or any(abs(value) > 2 * above.largest for value, above in sums):
        return True
    if all(_near(value, above.total) or _near(value, above.total / above.count) for value, above in figures) or any(
        abs(value) > above.largest and (_near(value, above.total) or _near(2 * value, above.total))
        for value, above in figures
    ):
        raise UserError(
            f"The last row of {path.rpartition('/')[2]}, {label!r}, may or may not sum up the others. Remove it, and "
            "any subtotals, or give --keep-totals if it is data."
        )
    return False


def _figure(path: str, name: str, cell: str, profile: Profile) -> tuple[float, Sum] | None:
    """A cell's number and the sum above it, under the decimal mark that reads most of the column."""
    read = [
        (value, profile.sums[path, name, mark])
        for mark in numbers.SHOWING
        if (path, name, mark) in profile.sums
        and (value := numbers.as_numbers(pa.array([cell]), pa.float64(), mark, plain=False)[0].as_py()) is not None
    ]
    return max(read, key=lambda pair: (pair[1].count, _near(pair[0], pair[1].total)), default=None)


def _near(one: float, other: float) -> bool:
    return math.isclose(one, other, rel_tol=_TOLERANCE, abs_tol=1e-9)
