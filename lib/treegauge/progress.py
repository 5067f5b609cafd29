"""Progress and notes, on stderr: a bar on a terminal, plain lines in a log."""

import re
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from threading import Event, Thread

from rich import progress as bars
from rich.console import Console
lazy from pyspark.sql import SparkSession

lazy from treegauge.spark.session import task_counts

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


def _describe(task: bars.Task, elapsed: float) -> str:
    parts = [f"{duration(elapsed)} so far"]
    if task.total:
        parts.append(f"{task.completed:,} of {task.total:,} tasks")
    if task.time_remaining:
        parts.append(f"about {duration(task.time_remaining)} left in this step")
    return ", ".join(parts)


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
        name, started = printable(name), time.monotonic()
        bar = bars.Progress(
            bars.TextColumn("{task.description}", markup=False),
            bars.BarColumn(bar_width=20),
            bars.TextColumn("{task.fields[state]}", style="dim"),
            console=self._console,
            transient=True,
            refresh_per_second=4,
            speed_estimate_period=3600,
            redirect_stdout=False,
            redirect_stderr=False,
        )
        bar.add_task(name, total=None, state="")
        if self._console.is_interactive and sys.stderr.isatty():
            with bar, self._watching(bar, in_lines=False):
                yield
            self._say(f"{name} ({time.monotonic() - started:.1f} s)")
        else:
            self._say(f"{name}...")
            with self._watching(bar, in_lines=True):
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
    def _watching(self, bar: bars.Progress, in_lines: bool) -> Iterator[None]:
        """Keep the bar up with Spark's tasks. Where it is not shown, its state is printed now and then."""
        stopped, started, [task] = Event(), time.monotonic(), bar.tasks

        def watch() -> None:
            last_step, last_line = None, started
            while not stopped.wait(SECONDS_BETWEEN_LOOKS):
                # A session that is going down fails in many ways, and the stage's own error is the one to show.
                with suppress(Exception):
                    step, done, total = count_tasks()
                    if step != last_step:
                        last_step = step
                        bar.reset(task.id, completed=done)
                    task.total = total or None
                    bar.update(task.id, completed=done)
                now = time.monotonic()
                bar.update(task.id, state=(state := _describe(task, now - started)))
                if in_lines and now - last_line >= SECONDS_BETWEEN_LINES:
                    last_line = now
                    self._say(f"{task.description}: {state}")

        with task_counts(self.spark) as count_tasks:
            watcher = Thread(target=watch, name="treegauge progress", daemon=True)
            watcher.start()
            try:
                yield
            finally:
                stopped.set()
                watcher.join(timeout=5)
