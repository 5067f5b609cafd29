"""Shuts down the JVM that the command started."""

import os
import sys
from contextlib import suppress

import psutil

from treegauge.spark import class_archive


def leave_jvm(succeeded: bool, stop_tasks: bool, wait_for_archive: bool) -> None:
    """The JVM ends by itself soon after this process. Tasks that may still be at work are stopped first."""
    if "PYSPARK_GATEWAY_PORT" in os.environ or not (children := psutil.Process().children(recursive=True)):
        return
    class_archive.finish_recording(children[0], succeeded, wait_for_archive)
    if stop_tasks:
        # PySpark's accumulator server prints a traceback when the JVM goes.
        with suppress(OSError):
            sys.stderr.flush()
        os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
        for child in children:
            with suppress(psutil.Error):
                child.terminate()
        for child in psutil.wait_procs(children, timeout=3)[1]:
            with suppress(psutil.Error):
                child.kill()
