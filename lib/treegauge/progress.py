"""Progress and notes, on stderr: a bar on a terminal, plain lines in a log."""

import re
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from threading import Event, Thread

from rich import progress as bars
from rich.console import Console
lazy from pyspark.sql import SparkSession

lazy from treegauge.session import task_counts

CAUTION = "Caution: "
SECONDS_BETWEEN_LOOKS = 0.5
SECONDS_BETWEEN_LINES = 30.0

# Control characters, marks that reverse the direction of text, and what XML and UTF-8 cannot hold.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def printable(text: str) -> str:
    """The text with escapes such as \\x1b for the characters that would steer a terminal or break a line."""
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text)


def duration(seconds: float) -> str:
    whole = round(seconds)
    if whole < 60:
        return f"{whole} s"
    return f"{whole // 60} min {whole % 60} s" if whole < 3600 else f"{whole // 3600} h {whole // 60 % 60} min"


@dataclass
class Pace:
    """How far Spark is with its current step. A stage may take several steps, which are not known in advance."""

    step: object = None
    done: int = 0
    total: int = 0
    seconds_left: float | None = None
    _first_seen: float = 0.0
    _done_at_first: int = 0
    _last_finish: float = 0.0

    def observe(self, step: object, done: int, total: int, now: float) -> None:
        if step != self.step or done < self.done:
            self._first_seen, self._done_at_first = now, done
        if done != self.done:
            self._last_finish = now
        self.step, self.done, self.total, self.seconds_left = step, done, total, None
        if self._done_at_first < done < total:
            seconds_per_task = (self._last_finish - self._first_seen) / (done - self._done_at_first)
            left = seconds_per_task * (total - done) - (now - self._last_finish)
            self.seconds_left = left if left >= 1 else None

    def describe(self, elapsed: float) -> str:
        parts = [f"{duration(elapsed)} so far"]
        if self.total:
            parts.append(f"{self.done:,} of {self.total:,} tasks")
        if self.seconds_left is not None:
            parts.append(f"about {duration(self.seconds_left)} left in this step")
        return ", ".join(parts)


type Display = Callable[[Pace, float], None]


class Progress:
    def __init__(self, spark: SparkSession, quiet: bool, worded: Callable[[str], str] = str) -> None:
        """`worded` puts a note in the caller's terms."""
        self.spark, self.quiet, self.worded = spark, quiet, worded
        self.notes: list[str] = []
        self._console = Console(stderr=True, force_jupyter=False, markup=False, emoji=False, highlight=False)

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        """Show the name, and how Spark advances, while the block runs."""
        if self.quiet:
            yield
            return
        on_terminal = self._console.is_interactive and sys.stderr.isatty()
        with (self._bar if on_terminal else self._lines)(printable(name)) as display, self._watching(display):
            yield

    def note(self, text: str) -> None:
        """Tell the user now, and keep it for `runs.notes`."""
        self.notes.append(text := self.worded(text))
        self._say(printable(text if text.startswith(CAUTION) else f"Note: {text}"))

    def caution(self, text: str) -> None:
        """A note on what may make the figures mislead, which the summary and the report show beside them."""
        self.note(CAUTION + text)

    def _say(self, line: str) -> None:
        if not self.quiet:
            self._console.print(line, soft_wrap=True)

    @contextmanager
    def _bar(self, name: str) -> Iterator[Display]:
        columns = (
            bars.TextColumn("{task.description}", markup=False),
            bars.BarColumn(bar_width=20),
            bars.TextColumn("{task.fields[state]}", style="dim"),
        )
        with bars.Progress(
            *columns, console=self._console, transient=True, refresh_per_second=4, redirect_stdout=False
        ) as bar:
            task = bar.add_task(name, total=None, state="")
            yield lambda pace, elapsed: bar.update(
                task, total=pace.total or None, completed=pace.done, state=pace.describe(elapsed)
            )
        self._say(f"{name} ({bar.tasks[0].elapsed:.1f} s)")

    @contextmanager
    def _lines(self, name: str) -> Iterator[Display]:
        last_line = 0.0

        def display(pace: Pace, elapsed: float) -> None:
            nonlocal last_line
            if elapsed - last_line >= SECONDS_BETWEEN_LINES:
                last_line = elapsed
                self._say(f"{name}: {pace.describe(elapsed)}")

        self._say(f"{name}...")
        yield display

    @contextmanager
    def _watching(self, display: Display) -> Iterator[None]:
        stopped, started, pace = Event(), time.monotonic(), Pace()

        def watch() -> None:
            while not stopped.wait(SECONDS_BETWEEN_LOOKS):
                # A session that is going down fails in many ways, and the stage's own error is the one to show.
                with suppress(Exception):
                    step, done, total = count_tasks()
                    pace.observe(step, done, total, time.monotonic())
                display(pace, time.monotonic() - started)

        with task_counts(self.spark) as count_tasks:
            watcher = Thread(target=watch, name="treegauge progress", daemon=True)
            watcher.start()
            try:
                yield
            finally:
                stopped.set()
                watcher.join(timeout=5)
