"""Which Spark to use. The only module that knows classic Spark from Connect."""

import os
import shutil
import signal
import sys
import tempfile
import time
import uuid
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa
from pyspark.errors import PySparkException
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.pandas.types import from_arrow_schema
from pyspark.sql.types import StructType
lazy import psutil
lazy from pyspark import SparkContext

from treegauge.errors import UserError
from treegauge.stopping import interruptible
lazy from treegauge import class_archive

warnings.filterwarnings("ignore", "PySpark does not yet fully support pandas")

# Java's optimising compiler takes several core-seconds, which a short run never wins back.
_QUICK_COMPILER = ["-XX:TieredStopAtLevel=1", "-XX:ReservedCodeCacheSize=240m"]
# For a cluster that may grow without limit: as many tasks as Spark gives a shuffle.
_UNBOUNDED_CORES, _MOST_AWAITED_CORES = 200, 2_000


def open_session(
    master: str | None, remote: str | None, conf: dict[str, str], is_command: bool = False, is_brief: bool = False
) -> SparkSession:
    """The session that the platform or spark-submit gives, else the one asked for, else local Spark.

    The command ends with `end_process`, and says so here. It `is_brief` if the JVM will have little to do.
    """
    on_interrupt = signal.getsignal(signal.SIGINT)
    try:
        return _open_session(master, remote, conf, is_command, is_brief)
    finally:
        # PySpark puts its own handler in the place of the program's.
        if on_interrupt not in (None, signal.default_int_handler, signal.getsignal(signal.SIGINT)):
            signal.signal(signal.SIGINT, on_interrupt)


def _open_session(
    master: str | None, remote: str | None, conf: dict[str, str], is_command: bool, is_brief: bool
) -> SparkSession:
    builder = SparkSession.Builder()
    remote = remote or (None if master else os.environ.get("SPARK_REMOTE"))
    if remote:
        return builder.config(map=dict(conf)).remote(remote).getOrCreate()
    active = SparkSession.getActiveSession()
    if active is not None:
        return active
    if "PYSPARK_GATEWAY_PORT" in os.environ:
        # spark-submit has started the JVM and chosen the master.
        chosen = {"spark.master": master} if master else {}
        return _start(builder.config(map={**_submit_defaults(), **conf, **chosen}))
    if not (os.environ.get("JAVA_HOME") or shutil.which("java")):
        raise UserError("Spark needs Java 17 or later. Install it (apt install default-jre-headless), or use --remote.")
    master = master or conf.get("spark.master", "local[*]")
    defaults = {"spark.app.name": "treegauge", "spark.ui.showConsoleProgress": "false", "spark.log.level": "OFF"}
    if _is_local_master(master):
        os.environ.setdefault("SPARK_LOCAL_IP", "127.0.0.1")
        os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
        java = [class_archive.java_options(is_command), *_QUICK_COMPILER * is_brief]
        defaults |= _local_defaults() | {"spark.driver.defaultJavaOptions": " ".join(java)}
    with _java_output_hidden():
        return _start(builder.config(map={**defaults, **conf, "spark.master": master}))


def _start(builder: SparkSession.Builder) -> SparkSession:
    """Local Spark shuffles and caches the rows in a folder that anyone could read, so that is closed at once."""
    started, spark = time.time(), builder.getOrCreate()
    if is_local(spark) and os.name == "posix":
        context = _context(spark)
        # Py4J cannot reach the block manager, so its folder is told by its age.
        for parent in context._jvm.org.apache.spark.util.Utils.getConfiguredLocalDirs(context._jsc.getConf()):
            for folder in Path(parent).glob("blockmgr-*"):
                with suppress(OSError):
                    if folder.lstat().st_uid == os.getuid() and folder.lstat().st_mtime >= started - 2:
                        folder.chmod(0o700)
    return spark


def _submit_defaults() -> dict[str, str]:
    """Spark's log is turned down, unless the platform or the user has said how it should be."""
    SparkContext._ensure_initialized()
    java = SparkContext._jvm.java.lang  # type: ignore[union-attr]
    chosen = ("spark.log.level", "log4j.configurationFile", "log4j2.configurationFile")
    if any(map(java.System.getProperty, chosen)) or java.ClassLoader.getSystemResource("log4j2.properties"):
        return {}
    return {"spark.log.level": "OFF"}


def _local_defaults() -> dict[str, str]:
    # Most of the memory is left to the Python workers, which do the computing.
    heap_mib = min(max(psutil.virtual_memory().total // 4 >> 20, 1024), 16384)
    return {
        "spark.driver.memory": f"{heap_mib}m",
        "spark.driver.extraJavaOptions": "-XX:+UseParallelGC -Darrow.enable_unsafe_memory_access=true",
        # A local disk takes the bytes in less time than it takes to compress them.
        "spark.shuffle.compress": "false",
        "spark.shuffle.spill.compress": "false",
        "spark.shuffle.checksum.enabled": "false",
        "spark.ui.enabled": "false",
        "spark.sql.session.timeZone": "UTC",
        "spark.sql.shuffle.partitions": str(max(8, 4 * (os.cpu_count() or 1))),
        # Over TCP, each Python task waits some 40 ms for a delayed acknowledgement.
        "spark.python.unix.domain.socket.enabled": str(os.name == "posix" and len(tempfile.gettempdir()) < 60).lower(),
    }


@contextmanager
def _java_output_hidden() -> Iterator[None]:
    """A JVM started here inherits a scratch file for its output, which is shown only if it fails to start."""
    sys.stdout.flush()
    terminal = {stream: os.dup(stream) for stream in (1, 2)}
    with tempfile.TemporaryFile() as log:
        for stream in terminal:
            os.dup2(log.fileno(), stream)
        try:
            yield
        except Exception as error:
            log.seek(0)
            raise RuntimeError(f"Spark did not start: {error}\n{log.read().decode(errors='replace')}") from None
        finally:
            for stream, saved in terminal.items():
                os.dup2(saved, stream)
                os.close(saved)


def end_process(status: int, stop_tasks: bool) -> None:
    """End this process at once if the JVM is its child, which follows by itself. Python would take a second more."""
    if "PYSPARK_GATEWAY_PORT" in os.environ or not (children := psutil.Process().children(recursive=True)):
        return
    class_archive.finish_recording(children[0], succeeded=status == 0)
    for stream in (sys.stdout, sys.stderr):
        with suppress(OSError):
            stream.flush()
    if stop_tasks:
        # PySpark's accumulator server prints a traceback when the JVM goes.
        os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
        for child in children:
            with suppress(psutil.Error):
                child.terminate()
        for child in psutil.wait_procs(children, timeout=3)[1]:
            with suppress(psutil.Error):
                child.kill()
    os._exit(status)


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
        add(tag)
        try:
            yield
        finally:
            # A session that went down has its own error to show.
            with suppress(Exception):
                remove(tag)


def _context(spark: SparkSession) -> Any:
    """The SparkContext, which only classic Spark has."""
    return None if type(spark).__module__.startswith("pyspark.sql.connect") else spark.sparkContext


def shares_our_disk(spark: SparkSession) -> bool:
    """Whether the executors run on this machine."""
    context = _context(spark)
    return context is not None and context.master.startswith("local")


def is_local(spark: SparkSession) -> bool:
    """Whether the driver's JVM is the only executor."""
    context = _context(spark)
    return context is not None and _is_local_master(context.master)


def _is_local_master(master: str) -> bool:
    return master.partition("[")[0] == "local"


def cores(spark: SparkSession) -> int:
    """How many tasks can run at once. It sizes tasks and never reaches a result."""
    context = _context(spark)
    if context is None:
        return 16
    return max(int(context.defaultParallelism), 0 if is_local(spark) else _awaited_cores(context.getConf().get))


def _awaited_cores(setting: Callable[..., Any]) -> int:
    """Under dynamic allocation a cluster is small while idle, and grows only for tasks that wait."""
    if setting("spark.dynamicAllocation.enabled", "").lower() != "true" or setting("spark.default.parallelism"):
        return 0
    if (executors := setting("spark.dynamicAllocation.maxExecutors")) is None:
        return _UNBOUNDED_CORES
    each = max(int(float(setting("spark.executor.cores", "1")) / float(setting("spark.task.cpus", "1"))), 1)
    return min(int(executors) * each, _MOST_AWAITED_CORES)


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
def session_conf(spark: SparkSession, conf: dict[str, str]) -> Iterator[None]:
    """Tune the session for a while. These only buy speed, so a platform that refuses them is no failure."""
    before = {}
    for key, value in conf.items():
        with suppress(PySparkException):
            previous = spark.conf.get(key, None)
            spark.conf.set(key, value)
            before[key] = previous
    try:
        yield
    finally:
        for key, previous in before.items():
            spark.conf.unset(key) if previous is None else spark.conf.set(key, previous)


def arrow_batches(spark: SparkSession, columns: int) -> Any:
    """Bound the batches that reach Python by rows. A bound in bytes is checked at every row, at thrice the cost."""
    return session_conf(
        spark,
        {
            "spark.sql.execution.arrow.maxRecordsPerBatch": str(min(32_768, max(8, 2_000_000 // columns))),
            "spark.sql.execution.arrow.maxBytesPerBatch": str(2**31 - 1),
        },
    )


@contextmanager
def wide_reading(spark: SparkSession, columns: int) -> Iterator[None]:
    """For thousands of columns, Spark's generated code takes minutes to compile and then runs slower than none."""
    wide = {
        "spark.sql.codegen.factoryMode": "NO_CODEGEN",
        "spark.sql.parquet.columnarReaderBatchSize": str(2_000_000 // columns),
        "spark.sql.orc.columnarReaderBatchSize": str(2_000_000 // columns),
    }
    with arrow_batches(spark, columns), session_conf(spark, wide if columns > 1_000 else {}):
        yield


def spark_schema(schema: pa.Schema) -> StructType:
    return from_arrow_schema(schema, prefer_timestamp_ntz=True)


def frame_from_arrow(spark: SparkSession, table: pa.Table) -> DataFrame:
    """Spark would otherwise take a timestamp without a zone to be in the session's."""
    return spark.createDataFrame(table, spark_schema(table.schema))
