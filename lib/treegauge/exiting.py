"""How the command ends its own process."""

import os
import sys
from contextlib import suppress

import psutil

from treegauge import class_archive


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
