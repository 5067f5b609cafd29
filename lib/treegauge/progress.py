"""Progress and notes, on stderr."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from pyspark.sql import SparkSession


class Progress:
    def __init__(self, spark: SparkSession, quiet: bool) -> None:
        self.spark, self.quiet = spark, quiet
        self.notes: list[str] = []

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        self._say(f"{name}...")
        yield

    def note(self, text: str) -> None:
        """Tell the user now, and keep it for `runs.notes`."""
        self.notes.append(text)
        self._say(f"Note: {text}")

    def _say(self, line: str) -> None:
        if not self.quiet:
            print(line, file=sys.stderr, flush=True)
