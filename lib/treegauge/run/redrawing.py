"""Draws the report of a stored run again, without Spark."""

from treegauge.data.formats.files import first_line
from treegauge.errors import UserError
from treegauge.output.ownership import is_report
from treegauge.output.reader import files_folder, stored_run
from treegauge.settings.jobs import ReportSettings
from treegauge.spark.storage import locate
lazy from treegauge.render.page import redraw


def redraw_report(output: str, run_id: str | None) -> str:
    settings = ReportSettings.checked({"run_id": run_id})
    folder = locate(output)
    try:
        run_id, _ = stored_run(folder, settings.run_id)
        page = files_folder(folder, run_id) / "report.html"
        if page.size() and not is_report(page, run_id):
            raise UserError(f"{page} is not the report that treegauge wrote for this run. Move it, and try again.")
        return str(redraw(folder, run_id))
    except OSError as error:
        raise UserError(f"Cannot draw the report in {folder}: {first_line(error)} Check the path and access.") from None
