"""Finds the Spark session to run on, or starts one. Only a session that is started here is tuned."""

import os
import shutil
import signal
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from threading import Lock
from typing import Any

from pyspark.errors import PySparkRuntimeError
from pyspark.sql import SparkSession
lazy import psutil
lazy from pyspark import SparkConf, SparkContext
lazy from pyspark.java_gateway import launch_gateway

from treegauge.errors import UserError
from treegauge.spark.session import OWN_WORKERS, is_connect, is_local_master
lazy from treegauge.spark import class_archive

# Java's optimising compiler takes several core-seconds, which a short run never wins back.
_QUICK_COMPILER = "-XX:TieredStopAtLevel=1 -XX:ReservedCodeCacheSize=240m"
# With less room for classes, Java stops for a full collection as Spark loads them.
_JAVA_OPTIONS = "-XX:+UseParallelGC -XX:MetaspaceSize=256m -Darrow.enable_unsafe_memory_access=true"
_OWN_SESSION = {"spark.ui.showConsoleProgress": "false", f"spark.executorEnv.{OWN_WORKERS}": "1"}
_STARTING = Lock()


def open_session(
    master: str | None, remote: str | None, conf: dict[str, str], is_command: bool = False, is_brief: bool = False
) -> SparkSession:
    """The session that exists already, else the one asked for, else local Spark.

    Only the command may record a class archive. A run `is_brief` if the JVM will have little to do.
    """
    remote = remote or (None if master else os.environ.get("SPARK_REMOTE"))
    with _STARTING:
        existing = _existing_session()
        if existing is not None and (is_connect(existing) or not remote):
            return existing
        if remote:
            return SparkSession.Builder().config(map=dict(conf)).remote(remote).getOrCreate()
        if master:
            conf = conf | {"spark.master": master}
        with _process_restored():
            if "PYSPARK_GATEWAY_PORT" in os.environ:
                return _start_under_spark_submit(conf, is_command)
            return _start({"spark.master": "local[*]"} | conf, is_command, is_brief)


def starts_local_jvm(master: str | None, remote: str | None, conf: dict[str, str]) -> bool:
    """Whether `open_session` would, if it found no session."""
    is_asked = remote or "PYSPARK_GATEWAY_PORT" in os.environ or ("SPARK_REMOTE" in os.environ and not master)
    return not is_asked and is_local_master(master or conf.get("spark.master", "local"))


def has_no_session() -> bool:
    with _STARTING:
        return _existing_session() is None


def _existing_session() -> SparkSession | None:
    """This thread's session, or else the process's."""
    try:
        spark = SparkSession.active()
    except PySparkRuntimeError:
        return None
    if is_connect(spark):
        return spark
    # The process's session may have lost its context, and the builder then replaces it.
    return SparkSession.getActiveSession() or SparkSession.Builder().getOrCreate()


@contextmanager
def _process_restored() -> Iterator[None]:
    """Undo what a start does to the process. PySpark sets the last two variables, and a handler for Ctrl-C."""
    names = ("SPARK_LOCAL_IP", "PYSPARK_PYTHON", "SPARK_AUTH_SOCKET_TIMEOUT", "SPARK_BUFFER_SIZE")
    variables, handler = {name: os.environ.get(name) for name in names}, signal.getsignal(signal.SIGINT)
    try:
        yield
    finally:
        for name, value in variables.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value
        # Only the main thread can have changed the handler, and no other thread may set it.
        with suppress(ValueError):
            if handler is not None:
                signal.signal(signal.SIGINT, handler)


def _start_under_spark_submit(conf: dict[str, str], is_command: bool) -> SparkSession:
    """spark-submit has started the JVM, whose properties hold its settings."""
    gateway = launch_gateway()
    java = gateway.jvm.java.lang
    logging = ("spark.log.level", "log4j.configurationFile", "log4j2.configurationFile")
    if not (any(map(java.System.getProperty, logging)) or java.ClassLoader.getSystemResource("log4j2.properties")):
        conf = {"spark.log.level": "OFF"} | conf
    submitted = {key: java.System.getProperty(key, "") for key in ("spark.master", "spark.local.dir")}
    if is_command:
        tuning = _OWN_SESSION | (_local_tuning() if is_local_master((submitted | conf)["spark.master"]) else {})
        conf = {key: java.System.getProperty(key, value) for key, value in tuning.items()} | conf
    return _session_on(gateway, conf | _private_local_dirs(submitted | conf))


def _start(conf: dict[str, str], is_command: bool, is_brief: bool) -> SparkSession:
    if not (os.environ.get("JAVA_HOME") or shutil.which("java")):
        raise UserError("Spark needs Java 17 or later. Install it (apt install default-jre-headless), or use --remote.")
    defaults = _OWN_SESSION | {"spark.app.name": "treegauge", "spark.log.level": "OFF"}
    if is_local_master(conf["spark.master"]):
        # Spark takes these two only from the environment, and only while it starts.
        os.environ.setdefault("SPARK_LOCAL_IP", "127.0.0.1")
        os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
        java = f"{class_archive.java_options(is_command)} {_QUICK_COMPILER if is_brief else ''}"
        if os.environ["PYSPARK_PYTHON"] == sys.executable:
            defaults["spark.python.daemon.module"] = "treegauge.run.daemon"
        defaults |= _local_defaults() | _local_tuning() | {"spark.driver.defaultJavaOptions": java.strip()}
    conf = defaults | conf | _private_local_dirs(conf)
    # A new SparkConf is empty unless this process has a JVM already, as it has after `spark.stop()`.
    if SparkConf().getAll():
        return SparkSession.Builder().config(map=dict(conf)).getOrCreate()
    with tempfile.TemporaryFile() as log:
        try:
            gateway = launch_gateway(SparkConf().setAll(list(conf.items())), {"stdout": log, "stderr": log})
            return _session_on(gateway, conf)
        except Exception as error:
            log.seek(0)
            raise RuntimeError(f"Spark did not start: {error}\n{log.read().decode(errors='replace')}") from None


def _session_on(gateway: Any, conf: dict[str, str]) -> SparkSession:
    # Under spark-submit, the program may have made a context and no session.
    with suppress(ValueError):
        SparkContext(conf=SparkConf().setAll(list(conf.items())), gateway=gateway)
    return SparkSession.Builder().config(map=dict(conf)).getOrCreate()


def _private_local_dirs(conf: dict[str, str]) -> dict[str, str]:
    """Local Spark would shuffle the rows in a folder that anyone can read, so it gets one inside a private folder."""
    if os.name != "posix" or not is_local_master(conf["spark.master"]):
        return {}
    folders = []
    for parent in (conf.get("spark.local.dir") or tempfile.gettempdir()).split(","):
        folder = Path(parent, f"spark-private-{os.getuid()}")
        # Spark reports a folder that cannot be made.
        with suppress(OSError):
            folder.mkdir(0o700, parents=True, exist_ok=True)
            if folder.lstat().st_uid != os.getuid() or folder.lstat().st_mode & 0o077:
                folder = Path(tempfile.mkdtemp(prefix="spark-private-", dir=parent))
        folders.append(str(folder))
    return {"spark.local.dir": ",".join(folders)}


def _local_defaults() -> dict[str, str]:
    # Most of the memory is left to the Python workers, which do the computing.
    heap_mib = min(max(psutil.virtual_memory().total // 4 >> 20, 1024), 16384)
    return {
        "spark.driver.memory": f"{heap_mib}m",
        "spark.driver.extraJavaOptions": _JAVA_OPTIONS,
        "spark.sql.session.timeZone": "UTC",
    }


def _local_tuning() -> dict[str, str]:
    """Settings that change no result, and that a JVM takes after its start."""
    return {
        # A local disk takes the bytes in less time than it takes to compress them.
        "spark.shuffle.compress": "false",
        "spark.shuffle.spill.compress": "false",
        "spark.shuffle.checksum.enabled": "false",
        "spark.ui.enabled": "false",
        "spark.sql.shuffle.partitions": str(max(8, 4 * (os.cpu_count() or 1))),
        # Over TCP, each Python task waits some 40 ms for a delayed acknowledgement.
        "spark.python.unix.domain.socket.enabled": str(os.name == "posix" and len(tempfile.gettempdir()) < 60).lower(),
    }
