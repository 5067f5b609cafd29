"""Where results go: checked before the work, staged, and only then moved into place."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from treegauge.errors import UserError
from treegauge.inputs.formats.files import first_line
from treegauge.results.attempts import clear_attempts, lease, new_attempt
from treegauge.storage import Place

STAGING = "_staging"


class Destination(ABC):
    def __init__(self, output: Place, name: str, replace: bool) -> None:
        """Raises a UserError if the results could not go there, and leaves nothing behind."""
        self.output, self.replace, self.attempt = output, replace, new_attempt()
        self.attempts = output / STAGING / name
        self._made: list[Place] = []
        try:
            self._made = _missing_folders(output)
            if output.exists() and not output.is_folder():
                raise UserError(f"--output {output} is a file. Name a folder.")
            self._found = self.finished()
            self.check(self._found)
            for folder in (output / STAGING).children():
                clear_attempts(folder)
                folder.delete_if_empty()
            with self._stage() as stage:
                (stage / "probe").write_bytes(b"probe")
        except OSError as error:
            raise UserError(
                f"Cannot write to {output}: {first_line(error)} Give --output a folder that you may write to."
            ) from None

    @abstractmethod
    def finished(self) -> list[str]:
        """The names of the files that mark an earlier result in this place. Each attempt's differ."""

    @abstractmethod
    def check(self, finished: list[str]) -> None:
        """Refuse to take the place of what is there."""

    @abstractmethod
    def move_in(self, stage: Place) -> None: ...

    @abstractmethod
    def lost_race(self) -> UserError: ...

    @contextmanager
    def staged(self) -> Iterator[Place]:
        """A folder to fill. It moves into place if the block ends well, and if no other run got there first."""
        with self._stage() as stage:
            yield stage
            with lease(self.attempts, self.attempt):
                if self.is_overtaken():
                    raise self.lost_race()
                self.move_in(stage)
                self._found, self._made = self.finished(), []
                clear_attempts(self.attempts, beaten=True)

    def is_overtaken(self) -> bool:
        with suppress(OSError):
            return self.finished() not in (self._found, [])
        return False

    def tidy(self) -> None:
        for folder in (self.attempts, self.attempts.parent, *self._made):
            folder.delete_if_empty()

    @contextmanager
    def _stage(self) -> Iterator[Place]:
        stage = self.attempts / self.attempt
        try:
            stage.make_folder()
            yield stage
        finally:
            with suppress(OSError):
                stage.delete()
            self.tidy()


def _missing_folders(folder: Place) -> list[Place]:
    """The folder and its parents, as far as they do not exist."""
    return [] if not folder.is_local or folder.exists() else [folder, *_missing_folders(folder.parent)]
