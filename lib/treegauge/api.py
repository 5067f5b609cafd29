"""The jobs as Python functions."""

import inspect
import os
import textwrap
from collections.abc import Callable
from contextlib import ExitStack, suppress
from datetime import UTC, datetime
from functools import partial
from importlib import import_module
from threading import Thread
from typing import Any

from pyspark.sql import SparkSession

from treegauge import stopping
from treegauge.analyses.job import Job
from treegauge.errors import UserError
from treegauge.failures import explained, worded, wording
from treegauge.inputs.formats.files import first_line, holds_few_values
from treegauge.inputs.sources import open_source
from treegauge.progress import Progress
from treegauge.result import Result, Sources, as_folder, destination_for, refuse_closed
from treegauge.results.checks import refuse_inapplicable
from treegauge.results.destination import Destination
from treegauge.results.ownership import is_report
from treegauge.results.reader import files_folder, stored_run
from treegauge.results.record import Record, new_run_id
from treegauge.results.work import WorkFolder
from treegauge.session import cancel_jobs, open_session, own_jobs, shares_our_disk
from treegauge.settings.config import with_config
from treegauge.settings.jobs import JOBS, ReportSettings
from treegauge.settings.shared import Analysis
from treegauge.sharing import tries
from treegauge.storage import locate
lazy from treegauge.kernels import draws
lazy from treegauge.render.charts import chart
lazy from treegauge.render.page import redraw

__all__ = ["Result", "forest", "gain", "importance", "redraw_report", "report", "run", "score", "tree"]


def run(name: str, data: object, options: dict[str, Any], *, is_command: bool = False) -> Result:
    """Everything that can be refused without Spark is refused before Spark starts."""
    started_at, words = datetime.now(UTC), wording([data, *options.values()], is_command)
    with worded(words):
        result = _run(name, data, with_config(options), started_at, words, is_command)
    return result if result._written is None else result._checked()


def _run(
    name: str,
    data: object,
    options: dict[str, Any],
    started_at: datetime,
    words: Callable[[str], str],
    is_command: bool,
) -> Result:
    stored_input = options.pop("input", None)
    data = stored_input if data is None else data
    if data is None:
        raise UserError("There is no input. Give a DataFrame, a path, a URI or table:NAME.")
    settings: Any = JOBS[name].checked(options)
    if isinstance(settings, Analysis):
        refuse_inapplicable(name, settings)
    run_id = getattr(settings, "run_id", None) or new_run_id()
    model = getattr(settings, "model", None)
    refuse_closed(model)
    sources, destination = Sources.of(data, model), None
    if settings.output is not None:
        destination = destination_for(settings.output, name, run_id, settings, settings.replace, sources)
    work = WorkFolder(settings.work_dir, destination)
    try:
        with explained(destination), ExitStack() as tagged:
            spark = _open_session(name, data, settings, is_command)
            if not is_command:
                tagged.enter_context(own_jobs(spark))
            job = _open_job(spark, data, settings, work, words)
            if destination is not None:
                destination.keep_clear_of(sources.behind(job.source.frame))
            if not shares_our_disk(spark):
                _try_executors(name, job, settings, destination)
            outcome = getattr(import_module(f"treegauge.analyses.{name}"), f"run_{name}")(job, settings)
            record = Record(name, run_id, job.source.name, started_at, spark.version)
            result = Result(record, settings, job, outcome, work, sources)
            if destination is not None:
                result._store(destination)
                work.finish()
    except BaseException:
        work.remove()
        raise
    return result


def _open_session(name: str, data: Any, settings: Any, is_command: bool) -> SparkSession:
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
    return spark


def _open_job(spark: SparkSession, data: Any, settings: Any, work: WorkFolder, words: Callable[[str], str]) -> Job:
    progress = Progress(spark, settings.quiet, words)
    with progress.stage("Opening the input"):
        source = open_source(spark, data, settings)
    for note in source.notes:
        progress.note(note)
    return Job(spark, source, progress, partial(work.open, spark), data)


def _try_executors(name: str, job: Job, settings: Any, destination: Destination | None) -> None:
    """Before any work, wherever they are sure to write."""
    if name in ("tree", "forest", "importance"):
        job.work()
    if destination and (getattr(settings, "save_predictions", False) or (name == "forest" and settings.save_model)):
        with destination.trial() as stage, tries(job.spark, stage):
            pass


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
    if isinstance(output, Result):
        raise UserError(
            "report takes the folder of a stored run, not a result. result.write(folder) stores one with its report, "
            "and a notebook shows a result as its report."
        )
    with worded(wording([output])):
        return redraw_report(as_folder(output), run_id)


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
