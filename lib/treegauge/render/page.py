"""The report: one HTML file that needs no network, and no script but for the hover."""

import base64
import hashlib
import uuid
from functools import cache
from importlib.resources import files

import jinja2

from treegauge.output.reader import files_folder, stored_run
from treegauge.render import findings
from treegauge.render.run import Run, Tables
from treegauge.render.sections import sections
from treegauge.render.wording import label, left_out, moment
from treegauge.spark.storage import Place

MOST_NOTES = 40


def draw_page(tables: Tables, output: Place | None) -> str:
    """The report of a run. `output` holds the earlier runs to compare it with."""
    run, script = Run(tables), _asset("page.js")
    notes = [label(note, 1000) for note in run.notes[:MOST_NOTES]]
    return _template("page.html").render(
        title=findings.title(run),
        stamp=f"Run {label(run.record['run_id'], 200)}, finished {moment(run.record['finished_at'])}",
        tags=[f"{label(key)}: {label(value)}" for key, value in run.tags.items()],
        subject=findings.subject(run),
        method=findings.method(run),
        headlines=findings.headlines(run),
        sentences=findings.sentences(run),
        cautions=[label(caution, 1000) for caution in run.cautions],
        notes=[*notes, *filter(None, [left_out(MOST_NOTES, len(run.notes), "the first {} notes", "runs")])],
        sections=sections(run, output),
        style=_asset("page.css"),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


def notebook_html(tables: Tables) -> str:
    """The report in a frame of its own, so that its styles and the notebook's stay apart."""
    return _template("frame.html").render(page=draw_page(tables, None))


def redraw(output: Place, run_id: str | None) -> Place:
    """Draw a finished run again from its stored tables; by default the latest."""
    run_id, tables = stored_run(output, run_id)
    page = draw_page(tables, output).encode()
    folder = files_folder(output, run_id)
    folder.make_folder()
    draft, report = folder / f".report-{uuid.uuid4().hex}", folder / "report.html"
    try:
        draft.write_bytes(page)
        try:
            draft.move_to(report)
        except OSError:
            if report.is_local:
                raise
            # Hadoop's file systems move nothing onto a file that exists.
            report.delete()
            draft.move_to(report)
    finally:
        draft.delete()
    return report


def _asset(name: str) -> str:
    return (files(__package__) / "assets" / name).read_text(encoding="utf-8")


@cache
def _template(name: str) -> jinja2.Template:
    return jinja2.Template(
        _asset(name), autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
