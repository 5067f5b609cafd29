"""Folders that tasks write in, with the narrowest permissions that let the executors in."""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from pyspark.sql import SparkSession

from treegauge.errors import UserError
from treegauge.spark.session import cores, shares_our_disk
from treegauge.spark.storage import Place
from treegauge.spark.tasks import fan_out

# No run id can have this name.
TRIES = "_tries~"
# Modes of the outer and inner folder for executors that run as the owner, as its group, and as anyone.
# Only the owner may list the outer folder, so others need the inner one's random name to reach it.
_MODES = ((0o700, 0o700), (0o710, 0o2770), (0o711, 0o777))


def folder_for_tasks(spark: SparkSession, folder: Place, remedy: str) -> Place:
    """A folder that executors can write in, within a new one of ours that is closed to others."""
    inner = folder / secrets.token_hex(16)
    for outer_mode, inner_mode in _MODES if folder.is_local else _MODES[:1]:
        folder.with_mode(outer_mode).make_folder()
        (inner := inner.with_mode(inner_mode)).make_folder()
        if shares_our_disk(spark):
            return inner
        (inner / "probe").write_bytes(b"probe")
        faults = [fault for fault in fan_out(spark, _fault, [inner] * min(cores(spark), 4)) if fault]
        if not faults:
            return inner
        if "see" in faults:
            break
    raise UserError(f"Spark's executors cannot {min(faults)} {folder.parent}. {remedy}")


def _fault(folder: Place) -> str | None:
    try:
        (folder / "probe").read_bytes()
        (folder / f"probe-{secrets.token_hex(8)}").write_bytes(b"probe")
    except FileNotFoundError:
        return "see"
    except OSError:
        return "write to"
    return None


@contextmanager
def task_output_folder(spark: SparkSession, folder: Place) -> Iterator[Place]:
    """Where tasks write, under fresh names. The caller moves out what they report, and the rest is never published.

    A speculative copy of a task, or a try that Spark gave up on, may write long after its job has ended.
    """
    try:
        yield folder_for_tasks(
            spark, folder / TRIES, "Give an --output on storage that they and this machine can write to."
        )
    finally:
        with suppress(OSError):
            (folder / TRIES).delete()
