"""The output of `score`: a plain Parquet data set."""

import os
import re
from collections.abc import Iterable

from treegauge.errors import UserError, listed
from treegauge.results.destination import STAGING, Destination
from treegauge.storage import Place, is_remote, locate

_DONE = "_SUCCESS"
_PART = re.compile(r".*\.parquet|\..*\.crc|_SUCCESS|_(started|committed)_\d+")


class DataSet(Destination):
    def __init__(self, output: Place, replace: bool, sources: Iterable[str] = ()) -> None:
        self.output = output
        self.keep_clear_of(sources)
        super().__init__(output, "score", replace)

    def keep_clear_of(self, sources: Iterable[str]) -> None:
        """Refuse an output that is, holds or lies in the input or the model."""
        ours = _address(self.output.uri)
        if any(theirs.startswith(ours) or ours.startswith(theirs) for theirs in map(_address, sources)):
            raise UserError(f"--output {self.output} overlaps the input or the model. Give a folder of its own.")

    def finished(self) -> list[str]:
        return [child.name for child in self.output.children() if child.name != STAGING]

    def check(self, finished: list[str]) -> None:
        if others := [name for name in finished if not _PART.fullmatch(name) or (self.output / name).is_folder()]:
            raise UserError(
                f"{self.output} holds more than predictions: {listed(others, 3)}. Give --output a folder of its own."
            )
        if finished and not self.replace:
            raise UserError(f"{self.output} holds data already. Give another --output, or --replace.")

    def lost_race(self) -> UserError:
        return UserError(
            f"Another run wrote to {self.output} while this one worked, and is kept. Give each its own --output."
        )

    def move_in(self, stage: Place) -> None:
        for name in sorted(self.finished(), key=lambda name: name != _DONE):
            (self.output / name).delete()
        for file in stage.children():
            file.move_to(self.output / file.name)
        (self.output / _DONE).write_bytes(b"")


def _address(location: str) -> str:
    """One spelling for a place, which ends in a slash. It holds no scheme, since s3 and s3a are one store."""
    if is_remote(location):
        return re.sub(r"^.*?:/+([^/]*@)?", "//", location.partition("?")[0]).rstrip("/") + "/"
    return os.path.join(os.path.realpath(locate(location).path), "")
