"""The jobs as Python functions."""

import inspect
import os
import textwrap
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial
from importlib import import_module
from threading import Thread
from typing import Any

from treegauge import stopping
from treegauge.analyses.job import Job
from treegauge.errors import UserError
from treegauge.failures import explained
from treegauge.inputs.formats.files import first_line, holds_few_values
from treegauge.inputs.sources import open_source
from treegauge.progress import Progress
from treegauge.result import Result, destination_for, keep_clear_of_input
from treegauge.results.checks import refuse_inapplicable
from treegauge.results.record import Record, new_run_id
from treegauge.results.work import WorkFolder
from treegauge.session import cancel_jobs, open_session
from treegauge.settings.config import with_config
from treegauge.settings.jobs import JOBS, ReportSettings
from treegauge.settings.shared import Analysis
from treegauge.storage import locate
lazy from treegauge.kernels import draws
lazy from treegauge.render.charts import chart
lazy from treegauge.render.page import redraw

__all__ = ["Result", "forest", "gain", "importance", "report", "run", "score", "tree"]


def run(name: str, data: object, options: dict[str, Any], *, is_command: bool = False) -> Result:
    """Everything that can be refused without Spark is refused before Spark starts."""
    started_at, options = datetime.now(UTC), with_config(options)
    stored_input = options.pop("input", None)
    data = stored_input if data is None else data
    if data is None:
        raise UserError("There is no input. Give a DataFrame, a path, a URI or table:NAME.")
    settings: Any = JOBS[name].checked(options)
    if isinstance(settings, Analysis):
        refuse_inapplicable(name, settings)
    run_id = getattr(settings, "run_id", None) or new_run_id()
    destination = None
    if settings.output is not None:
        destination = destination_for(settings.output, run_id, settings, settings.replace, data)
    work = WorkFolder(settings.work_dir, destination)
    try:
        with explained(destination):
            job = _open_job(name, data, settings, work, is_command)
            keep_clear_of_input(destination, job.source.frame)
            outcome = getattr(import_module(f"treegauge.analyses.{name}"), f"run_{name}")(job, settings)
            record = Record(name, run_id, job.source.name, started_at, job.spark.version)
            result = Result(record, settings, job, outcome, work)
            if destination is None:
                return result
            result._store(destination)
            work.clear_beaten()
    except BaseException:
        work.remove()
        raise
    return result._checked()


def _open_job(name: str, data: Any, settings: Any, work: WorkFolder, is_command: bool) -> Job:
    loader = Thread(target=_load, args=(name,), daemon=True)
    loader.start()
    if hasattr(type(data), "sparkSession"):
        spark = data.sparkSession
    else:
        # A function's session may go on to larger tables, and an MLlib model does its work in the JVM.
        is_brief = is_command and "model" not in dict(settings) and holds_few_values(str(data))
        spark = open_session(settings.master, settings.remote, settings.conf, is_command, is_brief)
    if is_command:
        stopping.on_stop(partial(cancel_jobs, spark))
    loader.join()
    if isinstance(settings, Analysis) and settings.output is not None and not settings.no_report:
        Thread(target=_start_drawing).start()
    progress = Progress(spark, settings.quiet)
    with progress.stage("Opening the input"):
        source = open_source(spark, data, settings)
    for note in source.notes:
        progress.note(note)
    return Job(spark, source, progress, partial(work.open, spark), data)


def _load(name: str) -> None:
    """Get ready while the JVM starts. What fails here fails again where it is needed."""
    with suppress(Exception):
        for module in (f"analyses.{name}", "render.summary", "render.page"):
            import_module(f"treegauge.{module}")
        if name != "score":
            draws.warm_up()


def _start_drawing() -> None:
    with suppress(Exception):
        chart.warm_up()


def _documented[Function: Callable[..., Any]](function: Function) -> Function:
    """Give a job the keywords and help of its settings."""
    settings, keyword = JOBS[function.__name__], inspect.Parameter.KEYWORD_ONLY
    signature = inspect.signature(function)
    keywords = [
        inspect.Parameter(name, keyword, default=None if field.is_required() else field.default)
        for name, field in settings.model_fields.items()
    ]
    config = inspect.Parameter("config", keyword, default=None)
    function.__signature__ = signature.replace(parameters=[signature.parameters["data"], *keywords, config])  # type: ignore[attr-defined]
    lines = [f"{name}: {settings.describe(name)}" for name in settings.model_fields]
    lines = [
        "data: a Spark or pandas DataFrame, a path, a URI or table:NAME",
        *lines,
        "config: a TOML file that holds any of these, and `input` for data; keywords win",
    ]
    function.__doc__ = f"{function.__doc__} With `output`, the result is written too.\n\nArgs:\n" + "\n".join(
        textwrap.fill(line, 100, initial_indent=" " * 4, subsequent_indent=" " * 8) for line in lines
    )
    return function


@_documented
def gain(data: object = None, **options: Any) -> Result:
    """Gain tables from terminal nodes, scores or probabilities that exist already."""
    return run("gain", data, options)


@_documented
def tree(data: object = None, **options: Any) -> Result:
    """Grow, prune and validate a CART tree."""
    return run("tree", data, options)


@_documented
def forest(data: object = None, **options: Any) -> Result:
    """Grow a random forest, with its out-of-bag accuracy and permutation importance."""
    return run("forest", data, options)


@_documented
def importance(data: object = None, **options: Any) -> Result:
    """Permutation importance and accuracy of an existing model on a table."""
    return run("importance", data, options)


@_documented
def score(data: object = None, **options: Any) -> Result:
    """The predictions of an existing model, in `result.predictions`."""
    return run("score", data, options)


def report(output: str | os.PathLike[str], *, run_id: str | None = None) -> str:
    """Draw a finished run again, by default the latest, and return where its report is. It starts no Spark."""
    settings = ReportSettings.checked({"run_id": run_id})
    folder = locate(os.fspath(output))
    try:
        return str(redraw(folder, settings.run_id))
    except OSError as error:
        raise UserError(f"Cannot draw the report in {folder}: {first_line(error)} Check the path and access.") from None
