"""The rows of data in a grid.

A grid is a table of text with a row for each record of a file or sheet. It is null past the end of a short row.
"""

import unicodedata
from collections.abc import Iterable

import pyarrow as pa
import pyarrow.compute as pc

from treegauge.data.formats.cells.profile import Profile
from treegauge.data.formats.cells.spelling import BLANKS, shown
from treegauge.data.formats.header import Header, top_size
from treegauge.errors import UserError
lazy from treegauge.settings.reading import Reading


def top_rows(grid: pa.Table, reading: Reading) -> list[list[str]]:
    """The rows in which to look for the header."""
    columns = grid[: top_size(reading)].to_pydict().values()
    return [[cell for cell in row if cell is not None] for row in zip(*columns, strict=True)]


def data_rows(
    grid: pa.Table, rows_above: int | None, header: Header, file: str, reading: Reading, profile: Profile
) -> pa.Table:
    """Drop titles, headers and empty rows, and check row lengths. `rows_above` is None where it is not known."""
    if rows_above == 0:
        rows_above = header.data_start(top_rows(grid, reading), file, reading)
        grid = grid[rows_above:]
    columns, width = grid.columns, len(header.names)
    named = len(header.cells) + header.has_row_names or width
    keep = pc.invert(_rows_with(((cells, "") for cells in columns), len(grid)))
    if len(header.cells) > 1:
        repeats = _rows_with(zip(columns, header.cells, strict=False), len(grid))
        profile.count("Rows that repeat the column names were left out", repeats.true_count)
        keep = pc.and_not(keep, repeats)
    short = pc.and_(keep, columns[named - 1].is_null().combine_chunks())
    long = pc.and_not(keep, _rows_with(((cells, "") for cells in columns[width:]), len(grid)))
    ragged = long if reading.ragged == "pad" else pc.or_(short, long)
    if reading.ragged == "skip":
        profile.count("Rows of the wrong length were left out", ragged.true_count)
        keep = pc.and_not(keep, ragged)
    elif ragged.true_count:
        at = pc.index(ragged, True).as_py()
        row = "A row" if rows_above is None else f"Row {rows_above + at + 1:,}"
        raise _ragged_error(f"{row} of {file}", top_rows(grid[at : at + 1], reading)[0], header.names)
    else:
        profile.count("Short rows were filled with missing values", short.true_count)
    table = pa.table([cells.fill_null("") for cells in columns[:width]], header.names)
    return table.filter(keep) if keep.false_count else table


def _rows_with(wanted: Iterable[tuple[pa.ChunkedArray, str]], rows: int) -> pa.Array:
    """A mask of the rows in which each of these columns holds the text that is paired with it."""
    mask = pa.repeat(True, rows)
    for cells, text in wanted:
        spellings = pa.array([text, unicodedata.normalize("NFD", text)])
        mask = pc.and_(mask, pc.is_in(pc.utf8_trim(cells.fill_null(""), BLANKS), spellings).combine_chunks())
        if not mask.true_count:
            break
    return mask


def _ragged_error(row: str, cells: list[str], names: list[str]) -> UserError:
    if len(cells) < len(names):
        problem, remedy = f"nothing for {names[len(cells)]!r}", "--ragged pad to fill short rows, --ragged skip"
    else:
        extra = next(cell for cell in cells[len(names) :] if cell.strip(BLANKS))
        problem, remedy = f"{shown(extra)} after the last column, {names[-1]!r}", "--ragged skip"
    return UserError(
        f"{row} has {len(cells):,} values for {len(names):,} columns, with {problem}: {shown(' | '.join(cells))}. "
        f"Correct it, or give {remedy} to leave such rows out. "
        "If the columns are wrong, give --delimiter, --quote or --header-row."
    )
