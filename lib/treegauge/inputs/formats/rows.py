"""Rows of cells become tables of text. Rows that are not data are told apart here."""

from collections.abc import Iterator
from itertools import chain, islice

import numpy as np
import pyarrow as pa

from treegauge.errors import UserError
from treegauge.inputs.formats.cells.spelling import BLANKS, shown
from treegauge.inputs.formats.cells.survey import Survey
from treegauge.inputs.formats.header import Header, Row
lazy from treegauge.settings.reading import Reading

_CELLS_AT_ONCE = 1_000_000


def tables_of(rows: Iterator[Row], header: Header, file: str, reading: Reading, survey: Survey) -> Iterator[pa.Table]:
    width = len(header.names)
    data = _data_rows(rows, header, file, reading, survey)
    while some := list(islice(data, max(_CELLS_AT_ONCE // width, 100))):
        cells = pa.array(list(chain.from_iterable(some)), pa.string())
        by_column = cells.take(np.arange(len(cells)).reshape(-1, width).T.ravel())
        yield pa.table([by_column.slice(at * len(some), len(some)) for at in range(width)], header.names)


def _data_rows(rows: Iterator[Row], header: Header, file: str, reading: Reading, survey: Survey) -> Iterator[list[str]]:
    width, named = len(header.names), len(header.cells) + header.has_row_names or len(header.names)
    for number, cells in rows:
        if not (cells and (cells[0].strip(BLANKS) or "".join(cells).strip(BLANKS))):
            continue
        if header.is_repeated_in(cells):
            survey.count("Rows that repeat the column names were left out")
        elif len(cells) == width:
            yield cells
        elif cells == ["```"] or cells == ["\x1a"]:
            continue
        elif len(cells) >= named and not "".join(cells[width:]).strip(BLANKS):
            yield (cells + [""] * width)[:width]
        elif reading.ragged == "skip":
            survey.count("Rows of the wrong length were left out")
        elif reading.ragged == "pad" and len(cells) < width:
            survey.count("Short rows were filled with missing values")
            yield (cells + [""] * width)[:width]
        else:
            raise UserError(_ragged(number, cells, header, file))


def _ragged(number: int | None, cells: list[str], header: Header, file: str) -> str:
    width = len(header.names)
    if len(cells) < width:
        fault, remedy = f"nothing for {header.names[len(cells)]!r}", "--ragged pad to fill short rows, --ragged skip"
    else:
        extra = next(cell for cell in cells[width:] if cell.strip(BLANKS))
        fault, remedy = f"{shown(extra)} after the last column, {header.names[-1]!r}", "--ragged skip"
    return (
        f"{f'Row {number:,}' if number else 'A row'} of {file} has {len(cells):,} values for {width:,} columns, with "
        f"{fault}: {shown(' | '.join(cells))}. Correct it, or give {remedy} to leave such rows out. "
        "If the columns are wrong, give --delimiter, --quote or --header-row."
    )
