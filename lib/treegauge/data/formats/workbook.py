"""Workbooks, which the driver reads whole."""

import io
from itertools import zip_longest
from typing import Any, NamedTuple

import pyarrow as pa
from pyspark.sql import SparkSession
lazy from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from treegauge.data.formats.cells.profile import Profile
from treegauge.data.formats.cells.spelling import cell_text
from treegauge.data.formats.files import Files, first_line
from treegauge.data.formats.header import Header, rows_from_header, top_size
from treegauge.data.formats.rows import data_rows
from treegauge.data.formats.splits import contents
from treegauge.data.formats.text_tables import Opened, Part, typed_on_driver
from treegauge.data.formats.totals import without_last_total
from treegauge.errors import UserError, listed, suggestion
lazy from treegauge.settings.reading import Reading


def open_workbooks(spark: SparkSession, files: Files, reading: Reading) -> Opened:
    profile, header = Profile(), None
    parts: list[Part] = []
    for path, content in contents(spark, files):
        name = path.rpartition("/")[2]
        rows = _as_text(_sheet_cells(content, name, reading, profile), reading)
        header = header or Header.of(rows[: top_size(reading)], name, reading, profile)
        profile.order = header.names
        columns = [pa.array(cells, pa.string()) for cells in zip(*rows, strict=True)]
        columns += [pa.repeat("", len(rows))] * (len(header.names) - len(columns))
        grid = pa.table({str(at): cells for at, cells in enumerate(columns)})
        tables = [data_rows(grid, 0, header, name, reading, profile)]
        parts += [(path, table) for table in without_last_total(tables, path, reading, profile)]
    return typed_on_driver(spark, parts, profile, files, reading, None)


def _as_text(cells: list[list[Any]], reading: Reading) -> list[list[str]]:
    return [[cell_text(cell, reading) or "" for cell in row] for row in cells]


def _sheet_cells(content: bytes, name: str, reading: Reading, profile: Profile) -> list[list[Any]]:
    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(content))
        sheets = [sheet for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
        if reading.sheet is not None:
            chosen = book.get_sheet_by_name(_sheet_named(reading.sheet, [sheet.name for sheet in sheets], name))
        else:
            visible = [sheet for sheet in sheets if sheet.visible == SheetVisibleEnum.Visible] or sheets
            chosen = _data_sheet([book.get_sheet_by_name(sheet.name) for sheet in visible], name, reading)
            if len(visible) > 1:
                profile.note(f"Read the sheet {chosen.name!r} of {name}. Name another with --sheet.")
        return list(chosen.to_python(skip_empty_area=False))
    except CalamineError as error:
        raise UserError(
            f"Cannot read {name} as a workbook: {first_line(error)} Save it again as xlsx with no password, "
            "or give --format if it is something else."
        ) from None


def _sheet_named(wanted: str, known: list[str], name: str) -> str:
    for sheet in known:
        if sheet.strip().casefold() == wanted.strip().casefold():
            return sheet
    raise UserError(f"{name} has no sheet {wanted!r}. {suggestion(wanted, known)}")


class _Preview(NamedTuple):
    sheet: Any
    names: set[str]
    rows: list[list[str]]
    """The first few, from the header on."""

    @property
    def size(self) -> int:
        return int(self.sheet.height * self.sheet.width if self.sheet.width > 1 else 1)

    @property
    def has_figures(self) -> bool:
        return any(cell[:1].isdigit() for row in self.rows[1:] for cell in row[1:])

    def describes(self, other: _Preview) -> bool:
        """Whether it lists the other's columns downwards, as a data dictionary does."""
        listing = max(len(other.names & set(column)) for column in zip_longest(*self.rows))
        return listing > 1 and 2 * listing >= min(len(other.names), len(self.rows))


def _data_sheet(sheets: list[Any], name: str, reading: Reading) -> Any:
    """The first sheet with the response column, or else the first sheet. Covers and data dictionaries are skipped."""
    previews = []
    for sheet in sheets:
        top = _as_text(sheet.to_python(skip_empty_area=False, nrows=top_size(reading)), reading)
        if rows := [[cell.casefold() for cell in row] for row in rows_from_header(top, reading) or filter(any, top)]:
            previews.append(_Preview(sheet, set(rows[0]) - {""}, rows))
    if not previews:
        raise UserError(f"{name} is empty. Export it again.")
    tables = [one for one in previews if not any(one.describes(other) for other in previews if other is not one)]
    tables = tables or previews
    large = [one for one in tables if one.size > min(200, max(other.size for other in tables) / 4)]
    response = str(getattr(reading, "response", "")).casefold()
    for one in (*large, *tables):
        if response in one.names and len(one.rows) > 1:
            return one.sheet
    first = large[0]
    rivals = [
        other.sheet.name
        for other in large
        if other.names != first.names
        and (other.sheet.height > first.sheet.height or other.has_figures > first.has_figures)
    ]
    if rivals:
        raise UserError(
            f"The data of {name} may be in any of the sheets {listed([first.sheet.name, *rivals])}. "
            "Name one with --sheet."
        )
    return first.sheet
