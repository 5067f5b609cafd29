"""Copies of remote work files on an executor's own disk, so that its tasks fetch each file once."""

import hashlib
import shutil
from contextlib import suppress
from pathlib import Path
lazy import fcntl

import pyarrow as pa
from pyspark import SparkFiles

from treegauge.spark.session import is_own_worker
from treegauge.spark.storage import Place, locate


def open_cached(file: Place) -> pa.NativeFile:
    """For a file that never changes. A worker that is shared with the user's own tasks keeps no copy."""
    if is_own_worker() and not file.is_local:
        # Where the disk is full, the store still serves.
        with suppress(OSError, ImportError):
            return _open_copy(file)
    return file.open()


def _open_copy(file: Place) -> pa.NativeFile:
    # Spark removes this folder when the application ends.
    cache = Path(SparkFiles.getRootDirectory(), "treegauge-cache")
    folder = cache / hashlib.sha256(file.parent.path.encode()).hexdigest()[:16]
    if not folder.exists():
        for of_earlier_run in cache.glob("*"):
            if of_earlier_run != folder:
                shutil.rmtree(of_earlier_run, ignore_errors=True)
        folder.mkdir(0o700, parents=True, exist_ok=True)
    copy, draft = folder / file.name, folder / f"{file.name}.draft"
    with (folder / f"{file.name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not copy.exists():
            try:
                with file.open() as source, draft.open("wb") as target:
                    shutil.copyfileobj(source, target, 32 << 20)
                draft.rename(copy)
            finally:
                draft.unlink(missing_ok=True)
        return locate(str(copy)).open()
