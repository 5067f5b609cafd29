"""Workbooks, which the driver reads whole."""

import io
from typing import Any

import pyarrow as pa
from pyspark.sql import SparkSession
lazy from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from treegauge.errors import UserError, suggestion
from treegauge.inputs.formats.cells.spelling import cell_text
from treegauge.inputs.formats.cells.survey import Survey
from treegauge.inputs.formats.files import Files, first_line
from treegauge.inputs.formats.header import Header, split_top
from treegauge.inputs.formats.pieces import contents
from treegauge.inputs.formats.rows import tables_of, without_totals
from treegauge.inputs.formats.typed import Opened, typed_on_driver, with_partitions
lazy from treegauge.settings.reading import Reading


def open_workbooks(spark: SparkSession, files: Files, reading: Reading) -> Opened:
    survey, header = Survey(), None
    tables: list[pa.Table] = []
    for path, content in contents(spark, files):
        name = path.rpartition("/")[2]
        cells = _sheet_cells(content, name, reading, survey)
        top, rows = split_top(
            enumerate(([cell_text(cell, reading) or "" for cell in row] for row in cells), 1), reading
        )
        header = header or Header.of(top, name, reading, survey)
        survey.expect(header.names)
        found = tables_of(header.rows_below(top, rows, name, reading), header, name, reading, survey)
        tables += [
            with_partitions(table, path, files.partition_columns) for table in without_totals(found, reading, survey)
        ]
    return typed_on_driver(spark, tables, survey, files, reading, None)


def _sheet_cells(content: bytes, name: str, reading: Reading, survey: Survey) -> list[list[Any]]:
    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(content))
        sheets = [sheet for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
        if reading.sheet is not None:
            chosen = book.get_sheet_by_name(_sheet_named(reading.sheet, [sheet.name for sheet in sheets], name))
        else:
            visible = [sheet for sheet in sheets if sheet.visible == SheetVisibleEnum.Visible] or sheets
            chosen = _first_table([book.get_sheet_by_name(sheet.name) for sheet in visible], name)
            if len(visible) > 1:
                survey.note(f"Read the sheet {chosen.name!r} of {name}. Name another with --sheet.")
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


def _first_table(sheets: list[Any], name: str) -> Any:
    """The first sheet that is more than a cover page beside the largest."""
    sizes = [sheet.height * sheet.width if sheet.width > 1 else min(sheet.height, 1) for sheet in sheets]
    if not any(sizes):
        raise UserError(f"{name} is empty. Export it again.")
    return next(sheet for sheet, size in zip(sheets, sizes, strict=True) if size > 200 or size > max(sizes) / 4)
