"""A run's scratch folder."""

import atexit
import tempfile
from contextlib import suppress

from pyspark.sql import SparkSession

from treegauge.errors import UserError
from treegauge.inputs.formats.files import first_line
from treegauge.results.attempts import clear_attempts, digest, new_attempt
from treegauge.results.destination import Destination
from treegauge.session import cores, shares_our_disk
from treegauge.storage import Place, locate
from treegauge.tasks import fan_out

_PREFIX = "treegauge-work-"


class WorkFolder:
    """Made when it is first asked for. Its name lets a rerun find what a dead run left."""

    def __init__(self, work_dir: str | None, destination: Destination | None) -> None:
        self._destination = destination
        self._given = None if work_dir is None else locate(work_dir)
        self._prefix = f"{_PREFIX}{digest(destination.attempts.uri if destination else '')}-"
        self._place: Place | None = None
        if self._given is not None:
            clear_attempts(self._given, self._prefix)
            self._make(self._given)
            self.remove()

    def open(self, spark: SparkSession) -> Place:
        if self._place is not None:
            return self._place
        if self._given is not None:
            place = self._make(self._given)
        elif shares_our_disk(spark):
            clear_attempts(locate(tempfile.gettempdir()), _PREFIX)
            # mkdtemp keeps other users out of the rows that are staged there.
            place = self._place = locate(tempfile.mkdtemp(prefix=f"{self._prefix}{new_attempt()}-"))
        elif self._destination is not None:
            place = self._make(self._destination.attempts)
        else:
            raise UserError("This job needs scratch space that Spark's executors can reach. Name it with work_dir=.")
        atexit.register(self.remove)
        if not shares_our_disk(spark) and not all(
            fan_out(spark, _is_visible, [place / "probe"] * min(cores(spark), 4))
        ):
            raise UserError(
                f"Spark's executors cannot see {self._given or place.parent}. "
                "Give --work-dir a URI or a mounted path that they and this machine can all write to."
            )
        return place

    def clear_beaten(self) -> None:
        """Once the run is finished, other attempts at it have no use for their folders."""
        if self._given is not None:
            clear_attempts(self._given, self._prefix, beaten=True)

    def remove(self) -> None:
        atexit.unregister(self.remove)
        place, self._place = self._place, None
        # A task that is still being stopped may add a file while the folder goes.
        for _ in range(3):
            with suppress(OSError):
                if place is not None:
                    place.delete()
                break
        if self._destination is not None:
            self._destination.tidy()

    def _make(self, parent: Place) -> Place:
        place = self._place = parent / f"{self._prefix}{new_attempt()}"
        try:
            place.make_folder()
            (place / "probe").write_bytes(b"probe")
        except OSError as error:
            self.remove()
            raise UserError(
                f"Cannot write to {parent}: {first_line(error)} Give --work-dir a folder that you may write to."
            ) from None
        return place


def _is_visible(probe: Place) -> bool:
    with suppress(OSError):
        return probe.exists()
    return False
