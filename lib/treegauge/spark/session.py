"""What differs between classic Spark and Spark Connect, and between local Spark and a cluster."""

import os
import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from threading import RLock
from typing import Any

import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.pandas.types import from_arrow_schema
from pyspark.sql.types import StructType

from treegauge.stopping import interruptible

OWN_WORKERS = "TREEGAUGE_OWN_WORKERS"
"""A variable that is set in the Python workers of a session that exists for treegauge's sake."""

# For a cluster that may grow without limit: as many tasks as Spark gives a shuffle.
_UNBOUNDED_CORES, _MOST_DYNAMIC_CORES = 200, 2_000

# The job tags of the Python calls in progress. The lock makes a new call wait until a `tuned_scan` ends.
_calls: set[str] = set()
_TUNING = RLock()


def is_own_worker() -> bool:
    """Whether this is a worker of treegauge's own session. Any other also runs the user's tasks, and is not tuned."""
    return os.environ.get(OWN_WORKERS) == "1"


def is_connect(spark: SparkSession) -> bool:
    return type(spark).__module__.startswith("pyspark.sql.connect")


def cancel_jobs(spark: SparkSession) -> None:
    context = _context(spark)
    spark.interruptAll() if context is None else context.cancelAllJobs()


@contextmanager
def own_jobs(spark: SparkSession) -> Iterator[None]:
    """Tag the jobs that this thread starts in the block, so that an interrupt cancels those and no others."""
    context, tag = _context(spark), f"treegauge-{uuid.uuid4().hex}"
    add, cancel, remove = (
        (spark.addTag, spark.interruptTag, spark.removeTag)
        if context is None
        else (context.addJobTag, context.cancelJobsWithTag, context.removeJobTag)
    )
    with interruptible(partial(cancel, tag)):
        try:
            with _TUNING:
                _calls.add(tag)
            add(tag)
            yield
        finally:
            _calls.discard(tag)
            # A session that went down has its own error to show.
            with suppress(Exception):
                remove(tag)


def _context(spark: SparkSession) -> Any:
    """The SparkContext, which only classic Spark has."""
    return None if is_connect(spark) else spark.sparkContext


def shares_our_disk(spark: SparkSession) -> bool:
    """Whether the executors run on this machine."""
    context = _context(spark)
    return context is not None and context.master.startswith("local")


def is_local(spark: SparkSession) -> bool:
    """Whether the driver's JVM is the only executor."""
    context = _context(spark)
    return context is not None and is_local_master(context.master)


def is_local_master(master: str) -> bool:
    return master.partition("[")[0] == "local"


def cores(spark: SparkSession) -> int:
    """How many tasks can run at once. It sizes tasks, and never affects a result."""
    context = _context(spark)
    if context is None:
        return 16
    return max(int(context.defaultParallelism), 0 if is_local(spark) else _dynamic_cores(context.getConf().get))


def _dynamic_cores(setting: Callable[..., Any]) -> int:
    """The most cores under dynamic allocation, or 0. An idle cluster is small, and grows only if tasks queue."""
    if setting("spark.dynamicAllocation.enabled", "").lower() != "true" or setting("spark.default.parallelism"):
        return 0
    if (executors := setting("spark.dynamicAllocation.maxExecutors")) is None:
        return _UNBOUNDED_CORES
    each = max(int(float(setting("spark.executor.cores", "1")) / float(setting("spark.task.cpus", "1"))), 1)
    return min(int(executors) * each, _MOST_DYNAMIC_CORES)


@contextmanager
def task_counts(spark: SparkSession) -> Iterator[Callable[[], tuple[object, int, int]]]:
    """Gives a function, for any thread, that returns the Spark stages at work and their finished and total tasks."""
    context = _context(spark)
    reported: dict[int, tuple[int, int]] = {}

    def receive(stages: Any, inflight_tasks: int, operation_id: str | None, done: bool) -> None:
        nonlocal reported
        reported = {s.stage_id: (s.num_completed_tasks, s.num_tasks) for s in stages or () if not (done or s.done)}

    def ask() -> dict[int, tuple[int, int]]:
        tracker = context.statusTracker()
        jobs = map(tracker.getJobInfo, set(tracker.getActiveJobsIds()) & set(tracker.getJobIdsForGroup(group)))
        ours = {stage for job in jobs if job for stage in job.stageIds} & set(tracker.getActiveStageIds())
        return {s.stageId: (s.numCompletedTasks, s.numTasks) for s in map(tracker.getStageInfo, ours) if s}

    def count() -> tuple[object, int, int]:
        stages = reported if context is None else ask()
        return frozenset(stages), sum(done for done, _ in stages.values()), sum(total for _, total in stages.values())

    # On a shared cluster, the job group tells this notebook's work from its neighbours'.
    group = None if context is None else context.getLocalProperty("spark.jobGroup.id")
    handler: Any = receive
    listening = context is None
    if listening:
        spark.registerProgressHandler(handler)
    try:
        yield count
    finally:
        if listening:
            spark.removeProgressHandler(handler)


@contextmanager
def tuned_scan(spark: SparkSession, columns: int) -> Iterator[None]:
    """Speed up a scan into Python whose rows hold so many values. It is not for rows of large binary values.

    Settings hold for a whole session, so this acts only on one of our own, and only while no other call is at work.
    """
    context = _context(spark)
    if context is None or context.environment.get(OWN_WORKERS) != "1":
        yield
        return
    # Spark checks a bound in bytes at every row, which nearly doubles the cost of a scan. One in rows is free.
    rows = str(min(32_768, max(8, 2_000_000 // columns)))
    conf = {
        "spark.sql.execution.arrow.maxRecordsPerBatch": rows,
        "spark.sql.execution.arrow.maxBytesPerBatch": str(2**31 - 1),
    }
    if columns > 1_000:
        # For so many columns, Spark's generated code is slower than none.
        conf["spark.sql.codegen.factoryMode"] = "NO_CODEGEN"
        conf["spark.sql.parquet.columnarReaderBatchSize"] = conf["spark.sql.orc.columnarReaderBatchSize"] = rows
    with ExitStack() as undo:
        undo.enter_context(_TUNING)
        if len(_calls) > 1:
            undo.close()
        else:
            for key, value in conf.items():
                if (before := spark.conf.get(key, None)) is None:
                    undo.callback(spark.conf.unset, key)
                else:
                    undo.callback(spark.conf.set, key, before)
                spark.conf.set(key, value)
        yield


def spark_schema(schema: pa.Schema) -> StructType:
    return from_arrow_schema(schema, prefer_timestamp_ntz=True)


def frame_from_arrow(spark: SparkSession, table: pa.Table) -> DataFrame:
    """Spark would otherwise take a timestamp without a zone to be in the session's."""
    return spark.createDataFrame(table, spark_schema(table.schema))
