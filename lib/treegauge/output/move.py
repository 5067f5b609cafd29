"""Puts staged files in the place of earlier ones, so that a move cut short at any point can be undone."""

import json
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Self

from treegauge.spark.storage import Place, for_each

PLAN, NEW, OLD = "move.json", "new", "old"

type Sizes = dict[str, int]


@dataclass(frozen=True)
class Move:
    """The attempt's folder holds the new files, the old ones once they are set aside, and this plan while it runs.

    Paths are within the output. In `old` and `new` the file that marks a result as finished is the last.
    """

    output: Place
    attempt: Place
    old: Sizes
    new: Sizes

    @classmethod
    def left_in(cls, output: Place, attempt: Place) -> Self:
        """A plan that is cut short has moved nothing, and one that leads out of the output is not ours."""
        with suppress(ValueError):
            old, new = json.loads((attempt / PLAN).read_bytes())
            if not any(".." in path.split("/") for path in (*old, *new)):
                return cls(output, attempt, old, new)
        return cls(output, attempt, {}, {})

    def run(self) -> None:
        try:
            (self.attempt / PLAN).write_bytes(json.dumps([self.old, self.new]).encode())
            self._each(self._set_aside, [*self.old][-1:], [*self.old][:-1])
            self._each(self._bring_in, [*self.new][:-1], [*self.new][-1:])
        except BaseException:
            # If this fails too, the plan stays for the next run.
            with suppress(OSError):
                self.settle()
            raise
        with suppress(OSError):
            self._end()

    def settle(self) -> None:
        """Keep the new result if it is all there, and else bring back the old one. It may be repeated."""
        if not self._is_complete():
            added = [path for path in self.new if path not in self.old]
            self._each(self._take_out, added[-1:], added[:-1])
            self._each(self._bring_back, [*self.old][:-1], [*self.old][-1:])
        self._end()

    def _each(self, step: Callable[[str], None], *rounds: Sequence[str]) -> None:
        for paths in rounds:
            for_each(self.output, step, paths)

    def _set_aside(self, path: str) -> None:
        (self.output / path).move_to(self.attempt / OLD / path)

    def _bring_in(self, path: str) -> None:
        (self.attempt / NEW / path).move_to(self.output / path)

    def _take_out(self, path: str) -> None:
        # Some stores show a copy that was cut short as an empty file.
        if (self.output / path).size() in {self.new.get(path, 0), self.old.get(path, 0), 0}:
            (self.output / path).delete()

    def _bring_back(self, path: str) -> None:
        if (self.attempt / OLD / path).size() == self.old[path]:
            self._take_out(path)
            if (self.output / path).exists():
                raise FileExistsError(f"{self.output / path} is in the way")
            (self.attempt / OLD / path).move_to(self.output / path)

    def _is_complete(self) -> bool:
        return all((self.output / path).size() == size for path, size in reversed(self.new.items())) and not any(
            path in self.old and (self.attempt / NEW / path).exists() for path in [*self.new][-1:]
        )

    def _end(self) -> None:
        (self.attempt / PLAN).delete()
        folders = {path[:at] for path in (*self.old, *self.new) for at, mark in enumerate(path) if mark == "/"}
        for folder in sorted(folders, reverse=True):
            # A table's own folder may be the user's, and other runs write there.
            if "/" in folder:
                (self.output / folder).delete_if_empty()
