"""Where results go: checked before the work, staged, and only then moved into place."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

from treegauge.data.formats.files import first_line
from treegauge.errors import UserError, listed
from treegauge.output.attempts import clear_attempts, is_attempt, is_leased, lease, new_attempt
from treegauge.output.move import NEW, PLAN, Move, Sizes
from treegauge.output.overlap import first_read, linked_files
from treegauge.spark.sharing import TRIES
from treegauge.spark.storage import Place

STAGING = "_staging"


class Destination(ABC):
    elsewhere: str
    """The remedy for a place that is taken."""

    def __init__(self, output: Place, name: str, replace: bool, inputs: Sequence[str], models: Sequence[str]) -> None:
        """Raises a UserError if the results could not go there, and leaves nothing behind."""
        self.output, self.replace, self.attempt = output, replace, new_attempt()
        self.attempts = output / STAGING / name
        self._made: list[Place] = []
        self._old: Sizes = {}
        self._new: Sizes = {}
        try:
            self._made = _missing_folders(output)
            if _is_file(output):
                raise UserError(f"--output {output} is a file. Name a folder.")
            if self._made and _is_file(above := self._made[-1].parent):
                raise NotADirectoryError(f"{above} is a file")
            self.keep_clear_of(inputs, models)
            self._clear_up()
            self._found = self.finished()
            self._old = self.replaced()
            self.keep_clear_of(inputs, models)
            with self.trial() as stage:
                (stage / "probe").write_bytes(b"probe")
                (stage / "probe").move_to(stage / "moved")
        except OSError as error:
            raise UserError(
                f"Cannot write to {output}: {first_line(error)} Give --output a folder that you may write to."
            ) from None

    @abstractmethod
    def finished(self) -> list[str]:
        """The names of the files that mark an earlier result in this place. Each attempt's differ."""

    @abstractmethod
    def replaced(self) -> Sizes:
        """The earlier files that this run will replace. Refuses others' files, and a result that must stay."""

    @abstractmethod
    def examples(self) -> list[str]:
        """A path of each kind that is written."""

    @abstractmethod
    def is_mark(self, path: str) -> bool:
        """Whether this file says that the result is finished."""

    @abstractmethod
    def lost_race(self) -> UserError: ...

    def keep_clear_of(self, inputs: Sequence[str], models: Sequence[str] = ()) -> None:
        """Refuse to write where the input would read it, and to remove the input or the model."""
        if first_read(inputs, [self.output, *(self.output / path for path in self.examples())]):
            raise UserError(
                f"--output {self.output} overlaps the input, which would then hold the results. "
                "Give a folder outside the input."
            )
        for what, sources in {"input": inputs, "model": models}.items() if self._old else ():
            linked = [file for source in sources for file in linked_files(source)]
            if file := first_read([*sources, *linked], (self.output / path for path in self._old)):
                raise UserError(f"--replace would remove {file}, which is this run's own {what}. {self.elsewhere}")

    def refuse_others(self, paths: Sequence[str]) -> None:
        if paths:
            raise UserError(
                f"{self.output} holds files that treegauge did not write for this run, where its own would go: "
                f"{listed(paths, 3)}. Nothing was touched. {self.elsewhere}"
            )

    def within(self, files: list[tuple[Place, int]], folder: Place | None = None) -> Sizes:
        """Their sizes, by their paths in the output or another folder."""
        return {file.path.removeprefix((folder or self.output).path).lstrip("/"): size for file, size in files}

    @contextmanager
    def staged(self) -> Iterator[Place]:
        """A folder to fill. It is published when the block ends without error, unless another run finished first."""
        with self.trial() as stage:
            yield stage
            staged = self.within(stage.files_below(), stage)
            self._new = {path: size for path, size in staged.items() if TRIES not in path}
            with lease(self.attempts, self.attempt):
                self._settle(self.attempts)
                if self.is_overtaken():
                    raise self.lost_race()
                # Files may have come while the run worked.
                Move(self.output, stage.parent, self._mark_last(self.replaced()), self._mark_last(self._new)).run()
                self._made = []
                clear_attempts(self.attempts, beaten=True)

    @contextmanager
    def trial(self) -> Iterator[Place]:
        """A folder beside the output's files, which is removed afterwards."""
        attempt = self.attempts / new_attempt()
        try:
            (attempt / NEW).make_folder()
            yield attempt / NEW
        finally:
            with suppress(OSError):
                if not (attempt / PLAN).exists():
                    attempt.delete()
            self.tidy()

    def is_overtaken(self) -> bool:
        """Whether another run has published in this place since this one started."""
        with suppress(OSError):
            return not {*self._found, *(path.rpartition("/")[2] for path in self._new)} >= {*self.finished()}
        return False

    def tidy(self) -> None:
        for folder in (self.attempts, self.attempts.parent, *self._made):
            folder.delete_if_empty()

    def _mark_last(self, files: Sizes) -> Sizes:
        return dict(sorted(files.items(), key=lambda item: self.is_mark(item[0])))

    def _clear_up(self) -> None:
        """Settle the moves of runs that died in this output, whatever their ids, and delete what they left."""
        staging = self.attempts.parent
        if staging.is_local:
            names = {child.name for child in staging.children()}
        else:
            # An object store keeps a marker for each folder that ever was, and each would cost a request.
            names = {path.partition("/")[0] for path in self.within(staging.files_below(), staging)}
        for name in names:
            folder = staging / name
            # Another run's trouble does not stop this one.
            with suppress(*([] if folder == self.attempts else [OSError])):
                if _unsettled(folder) and (folder == self.attempts or not is_leased(folder)):
                    with lease(folder, self.attempt):
                        self._settle(folder)
                clear_attempts(folder)
                folder.delete_if_empty()

    def _settle(self, folder: Place) -> None:
        """Settle the moves that were cut short. The caller holds the lease, so none is under way."""
        for attempt in _unsettled(folder):
            Move.left_in(self.output, attempt).settle()


def _unsettled(folder: Place) -> list[Place]:
    return [child for child in folder.children() if is_attempt(child.name) and (child / PLAN).exists()]


def _is_file(output: Place) -> bool:
    # A role that is limited to the output's prefix may not ask about the name itself.
    with suppress(*([] if output.is_local else [OSError])):
        return output.size() is not None
    return False


def _missing_folders(folder: Place) -> list[Place]:
    """The folder and its parents, as far as they do not exist."""
    return [] if not folder.is_local or folder.exists() else [folder, *_missing_folders(folder.parent)]
