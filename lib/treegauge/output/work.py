"""A run's scratch folder."""

import atexit
import os
import tempfile
import weakref
from contextlib import suppress

from pyspark.sql import SparkSession

from treegauge.data.formats.files import first_line
from treegauge.errors import UserError
from treegauge.output.attempts import IN_USE, clear_attempts, digest, new_attempt
from treegauge.output.destination import Destination
from treegauge.spark.session import shares_our_disk
from treegauge.spark.sharing import folder_for_tasks
from treegauge.spark.storage import WORK, Place, locate

_REMEDY = "Give --work-dir a URI or a mounted path that they and this machine can all write to."


class WorkFolder:
    """Made when it is first asked for. Its name lets any later run tell whether its owner is dead."""

    def __init__(self, work_dir: str | None, destination: Destination | None) -> None:
        self._destination, self._owner = destination, os.getpid()
        self._given = None if work_dir is None else locate(work_dir)
        self._prefix = f"{WORK}{digest(destination.attempts.uri if destination else '')}-"
        self._outer: Place | None = None
        self._inner: Place | None = None
        clear_attempts(locate(tempfile.gettempdir()), WORK)
        if self._given is not None:
            clear_attempts(self._given, WORK)
            self._make(self._given)
            self.remove()

    @property
    def is_open(self) -> bool:
        return self._inner is not None

    def open(self, spark: SparkSession) -> Place:
        if self._inner is None:
            atexit.register(self.remove)
            self._inner = folder_for_tasks(spark, self._make(self._parent(spark)), _REMEDY)
        return self._inner

    def finish(self) -> None:
        """Once the run is stored, remove the folders of other attempts at it. This one is marked, and stays."""
        with suppress(OSError):
            if self._outer is not None:
                (self._outer / IN_USE).write_bytes(b"")
        if self._given is not None:
            clear_attempts(self._given, self._prefix, beaten=True)

    def remove(self) -> None:
        # A forked child holds a copy of this object, and not the folder.
        if os.getpid() != self._owner:
            return
        atexit.unregister(self.remove)
        place, self._outer, self._inner = self._outer, None, None
        # A task that is still being stopped may add a file while the folder goes.
        for _ in range(3):
            with suppress(OSError):
                if place is not None:
                    place.delete()
                break
        if self._destination is not None:
            self._destination.tidy()

    def _parent(self, spark: SparkSession) -> Place:
        if self._given is not None:
            return self._given
        if shares_our_disk(spark):
            return locate(tempfile.gettempdir())
        if self._destination is None:
            raise UserError("This job needs scratch space that Spark's executors can reach. Name it with --work-dir.")
        return self._destination.attempts

    def _make(self, parent: Place) -> Place:
        place = self._outer = parent / f"{self._prefix}{new_attempt()}"
        try:
            place.with_mode(0o700).make_folder()
            (place / "probe").write_bytes(b"probe")
        except OSError as error:
            self.remove()
            raise UserError(
                f"Cannot write to {parent}: {first_line(error)} Give --work-dir a folder that you may write to."
            ) from None
        return place


class Claim:
    """Keeps the work folder alive. The folder is removed when this object is garbage-collected."""

    def __init__(self, work: WorkFolder, needs: object = None) -> None:
        """`needs`, such as another result's model, is kept alive for as long as the claim."""
        self._needs = needs
        self._pin: weakref.finalize | None = None
        weakref.finalize(self, work.remove)

    def give_to(self, *holders: object) -> None:
        for holder in holders:
            # The finalizer holds this claim while the holder lives. None and lists refuse it, but read no file.
            with suppress(TypeError):
                weakref.finalize(holder, id, self)

    def pin(self) -> None:
        """Keep the folder until the process ends, since plans and views of a DataFrame outlive it in Spark."""
        self._pin = self._pin or weakref.finalize(self, id, self)

    def unpin(self) -> None:
        if self._pin is not None:
            self._pin.detach()
