"""The report and the index of runs. Each is one HTML file that needs no network, and shows all without scripts."""

import base64
import hashlib
from functools import cache
from importlib.resources import files

import jinja2
from markupsafe import Markup, escape

from treegauge.render import findings
from treegauge.render.history import History
from treegauge.render.index import index_sections
from treegauge.render.run import Row, Run, Tables
from treegauge.render.sections import sections
from treegauge.render.segments import segment_warnings
from treegauge.render.wording import counted, label, left_out, moment
from treegauge.spark.storage import Place

MOST_NOTES = 40


def draw_page(tables: Tables, output: Place | None) -> str:
    """The report of a run. `output` holds the earlier runs to compare it with."""
    run = Run(tables)
    history, run_id = History(run, output), label(run.record["run_id"], 200)
    title, period = findings.title(run.record), history.this.period
    names = dict.fromkeys([period.name, run_id] if period.is_stated else [run_id])
    notes = [label(note, 1000) for note in run.notes[:MOST_NOTES]]
    return _template("page.html").render(
        title=" · ".join([title, *names]),
        heading=title,
        period=next(iter(names)),
        stamp=f"Run {run_id}, finished {moment(run.record['finished_at'])}",
        tags=[f"{label(key)}: {label(value)}" for key, value in run.tags.items() if key != "period"],
        subject=findings.subject(run),
        method=findings.method(run),
        headlines=findings.headlines(run),
        sentences=findings.sentences(run),
        cautions=[label(caution, 1000) for caution in run.cautions]
        + history.warnings()
        + segment_warnings(run, history.slicings),
        notes=[*notes, *filter(None, [left_out(MOST_NOTES, len(run.notes), "the first {} notes", "runs")])],
        sections=sections(run, history),
    )


def draw_index(output: Place, records: list[Row]) -> str:
    """`records` are those of the finished runs, oldest first."""
    return _template("index.html").render(
        title=f"Runs in {label(output.name)}",
        stamp=f"{counted(len(records), 'finished run')}, as of {moment(records[-1]['finished_at'])}",
        sections=index_sections(output, records),
    )


def notebook_html(tables: Tables) -> str:
    """The report in a frame of its own, so that its styles and the notebook's stay apart."""
    return _template("frame.html").render(page=draw_page(tables, None))


def _asset(name: str) -> str:
    return (files(__package__) / "assets" / name).read_text(encoding="utf-8")


def _template(name: str) -> jinja2.Template:
    return _environment().get_template(name)


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FunctionLoader(_asset),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    scripts = [_asset("charts.js"), _asset("tables.js")]
    hashes = [base64.b64encode(hashlib.sha256(script.encode()).digest()).decode() for script in scripts]
    environment.globals |= {"style": _asset("page.css"), "scripts": scripts, "script_hashes": hashes}
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    environment.filters["breakable"] = lambda text: escape(text).replace("_", Markup("_<wbr>"))
    # HTML would read a bare carriage return as a line feed.
    environment.filters["verbatim"] = lambda text: escape(text).replace("\r", Markup("&#13;"))
    return environment
