"""Draws the report of a stored run again, and the index of all runs, without Spark."""

import uuid

from treegauge.data.formats.files import first_line
from treegauge.errors import UserError
from treegauge.output.ownership import is_report
from treegauge.output.reader import files_folder, finished_runs, stored_run
from treegauge.settings.jobs import ReportSettings
from treegauge.spark.storage import Place, locate
lazy from treegauge.render.page import draw_index, draw_page

INDEX = "index.html"
_INDEX_MARK = b'<meta name="generator" content="treegauge index">'


def redraw_report(output: str, run_id: str | None) -> str:
    settings = ReportSettings.checked({"run_id": run_id})
    folder = locate(output)
    try:
        run_id, tables = stored_run(folder, settings.run_id)
        page, index = files_folder(folder, run_id) / "report.html", folder / INDEX
        if page.size() and not is_report(page, run_id):
            raise UserError(f"{page} is not the report that treegauge wrote for this run. Move it, and try again.")
        _refuse_others(index)
        _replace(page, draw_page(tables, folder))
        listing = draw_index(folder, finished_runs(folder))
        _refuse_others(index)
        _replace(index, listing)
        return str(page)
    except OSError as error:
        raise UserError(f"Cannot draw the report in {folder}: {first_line(error)} Check the path and access.") from None


def _refuse_others(index: Place) -> None:
    if index.exists() and not (index.size() and _INDEX_MARK in index.read_bytes()[:1000]):
        raise UserError(f"{index} is not the index of runs that treegauge writes. Move it, and try again.")


def _replace(file: Place, page: str) -> None:
    """A write that fails leaves the old page."""
    file.parent.make_folder()
    draft = file.parent / f".report-{uuid.uuid4().hex}"
    try:
        draft.write_bytes(page.encode())
        try:
            draft.move_to(file)
        except OSError:
            if file.is_local:
                raise
            # Hadoop's file systems move nothing onto a file that exists.
            file.delete()
            draft.move_to(file)
    finally:
        draft.delete()
