"""The life of a run: check, work, stage, publish, clean up."""

import os
import re
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from datetime import UTC, datetime
from functools import partial
from importlib import import_module
from threading import Thread
from typing import Any

from pyspark.sql import SparkSession

from treegauge import stopping
from treegauge.data.formats.files import Extent, extent_of
from treegauge.errors import UserError
from treegauge.jobs.job import Job
from treegauge.output.baseline import open_baseline
from treegauge.output.checks import refuse_inapplicable, unjudged_segments
from treegauge.output.destination import Destination
from treegauge.output.record import Record, new_run_id
from treegauge.output.work import WorkFolder
from treegauge.run.failures import explained, worded, wording
from treegauge.run.fitted import refuse_closed
from treegauge.run.result import Result, Sources, destination_for
from treegauge.settings.config import with_config
from treegauge.settings.jobs import JOBS, GainSettings
from treegauge.settings.shared import Analysis, Growing
from treegauge.spark.session import cancel_jobs, is_local, own_jobs, shares_our_disk
from treegauge.spark.sharing import task_output_folder
from treegauge.spark.startup import has_no_session, open_session, starts_local_jvm
from treegauge.spark.tasks import start_workers
lazy from treegauge.data.sources import open_source
lazy from treegauge.progress import Progress
lazy from treegauge.render.charts import chart
lazy from treegauge.run.compiling import compiling_ahead

# Sizes of the input, in values. Above the first, Python workers are started early, since the job will need them.
# Up to the second, the JVM runs too briefly to gain from its optimising compiler.
_VALUES_FOR_WORKERS, _BRIEF_VALUES = 4_000_000, 64_000_000


def run_job(name: str, data: object, options: dict[str, Any], *, is_command: bool = False) -> Result:
    """Run the job in `jobs/<name>`, and store its result if the options name an output."""
    started_at, words = datetime.now(UTC), wording([data, *options.values()], is_command)
    with worded(words), ExitStack() as on_failure, ExitStack() as running:
        # Check all that can be checked before Spark starts.
        data, settings = _checked_arguments(name, data, options)
        run_id = getattr(settings, "run_id", None) or new_run_id()
        sources, destination = Sources.of(data, getattr(settings, "model", None)), None
        if settings.output is not None:
            destination = destination_for(settings.output, name, run_id, settings, settings.replace, sources)
        work = WorkFolder(settings.work_dir, destination)
        on_failure.callback(work.remove)
        running.enter_context(_without_pandas_warning())
        running.enter_context(explained(destination))

        # Open Spark and the input, and check what only they can tell.
        spark = _open_spark(name, data, settings, is_command, running)
        if is_command:
            stopping.on_stop(partial(cancel_jobs, spark))
        else:
            running.enter_context(own_jobs(spark))
        progress = Progress(spark, settings.quiet, words)
        with progress.stage("Opening the input"):
            source = open_source(spark, data, settings)
        for note in source.notes:
            progress.note(note)
        job = Job(spark, source, progress, partial(work.open, spark), data, is_command)
        if destination is not None:
            destination.keep_clear_of(sources.behind(source.frame))
        if not shares_our_disk(spark):
            _check_executors_can_write(name, job, settings, destination)

        # Do the work: `run_forest` in jobs/forest.py, and likewise for the other jobs.
        analysis = getattr(import_module(f"treegauge.jobs.{name}"), f"run_{name}")
        outcome = analysis(job, settings)
        for note in unjudged_segments(getattr(settings, "fail_if", []), outcome.tables.get("metrics")):
            progress.note(note)
        record = Record(name, run_id, source.name, started_at, spark.version)
        result = Result(record, settings, job, outcome, work, sources)

        # Write the files to a staging folder, publish them, and clear away earlier attempts at this run.
        if destination is not None:
            result._store(destination)
            work.finish()

        # From here on the work folder belongs to the result, which removes it when it is closed or dropped.
        running.close()
        on_failure.pop_all()
    return result if destination is None else result._raise_if_check_failed()


@contextmanager
def _without_pandas_warning() -> Iterator[None]:
    """PySpark would warn at every step. `catch_warnings` is not safe among threads, so the filter is set by hand."""
    ours = ("ignore", re.compile("PySpark does not yet fully support pandas"), FutureWarning, None, 0)
    filters: Any = warnings.filters
    filters.insert(0, ours)
    try:
        yield
    finally:
        # Another thread may be inside `catch_warnings`, which has a copy of the list.
        current: Any = warnings.filters
        for held in (filters, current):
            held[:] = [entry for entry in held if entry is not ours]


def _checked_arguments(name: str, data: object, options: dict[str, Any]) -> tuple[object, Any]:
    """The input and the settings, completed from any configuration file."""
    options = with_config(options)
    configured_input = options.pop("input", None)
    data = configured_input if data is None else data
    if data is None:
        raise UserError("There is no input. Give a DataFrame, a path, a URI or table:NAME.")
    settings = JOBS[name].checked(options)
    if isinstance(settings, Analysis):
        refuse_inapplicable(name, settings)
    if isinstance(settings, GainSettings):
        open_baseline(settings)
    refuse_closed(getattr(settings, "model", None))
    return data, settings


def _open_spark(name: str, data: Any, settings: Any, is_command: bool, running: ExitStack) -> SparkSession:
    """Python loads the job's modules while the JVM starts, and its workers theirs while the input is opened."""
    is_frame = hasattr(type(data), "sparkSession")
    is_new = not is_frame and (is_command or has_no_session())
    extent = extent_of(os.fspath(data)) if is_new and isinstance(data, str | os.PathLike) else None
    is_own_jvm = is_new and starts_local_jvm(settings.master, settings.remote, settings.conf)

    def load() -> None:
        # What fails here fails again where it is needed, and is reported there.
        with suppress(Exception):
            if is_own_jvm:
                running.enter_context(compiling_ahead(settings))
            _load_modules(name)

    (loader := Thread(target=load, daemon=True)).start()
    if isinstance(settings, Analysis) and settings.output is not None and not settings.no_report:
        Thread(target=_load_chart_engine, args=(loader,)).start()
    if is_frame:
        spark = data.sparkSession
    else:
        # A function's session lives on, for work that may be of any size.
        is_brief = is_command and extent is not None and _is_brief(settings, extent)
        spark = open_session(settings.master, settings.remote, settings.conf, is_command, is_brief)
    loader.join()
    # Under spark-submit, only the session tells whether it is local. A cluster's driver has no memory to spare.
    if is_new and not is_own_jvm and is_local(spark):
        running.enter_context(compiling_ahead(settings))
    if extent is not None and extent.values > _VALUES_FOR_WORKERS and is_local(spark):
        start_workers(spark, _job_loader(name))
    return spark


def _is_brief(settings: Any, extent: Extent) -> bool:
    """Whether the JVM has too little to do to gain from its optimising compiler."""
    # An MLlib model does its work in the JVM.
    if "model" in dict(settings):
        return False
    # Arrow reads plain columns, and without segments scores make few points.
    if isinstance(settings, GainSettings) and settings.ranks_plain_columns and not settings.by and extent.is_plain:
        return extent.values <= 8 * _BRIEF_VALUES
    # The JVM reads these after all if a predictor is a timestamp or a decimal.
    is_direct = isinstance(settings, Growing) and settings.takes_plain_columns and extent.is_plain
    return extent.values <= (3 if is_direct else 1) * _BRIEF_VALUES


def _check_executors_can_write(name: str, job: Job, settings: Any, destination: Destination | None) -> None:
    """Try the folders that tasks are sure to write in, so that a refusal comes before any work."""
    if name in ("tree", "forest", "importance"):
        job.work()
    if destination and (getattr(settings, "save_predictions", False) or (name == "forest" and settings.save_model)):
        with destination.trial() as stage, task_output_folder(job.spark, stage):
            pass


def _job_loader(name: str) -> Callable[[], None]:
    # A nested function is sent to workers whole, so they need not import this module.
    def load() -> None:
        import_module(f"treegauge.jobs.{name}")
        import_module("treegauge.kernels.draws").warm_up()

    return load


def _load_modules(name: str) -> None:
    _job_loader(name)()
    for module in ("data.sources", "progress", "render.summary", "render.page"):
        import_module(f"treegauge.{module}")


def _load_chart_engine(after: Thread) -> None:
    """Its start holds up every other thread, so it is best done while they wait for the JVM."""
    after.join()
    with suppress(Exception):
        chart.warm_up()
