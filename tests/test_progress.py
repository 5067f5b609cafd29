import io
import re
import sys
import threading
import time
from contextlib import nullcontext
from types import SimpleNamespace

import pytest

from treegauge import progress as module
from treegauge.progress import Progress, duration
from treegauge.spark.session import task_counts


class Stream(io.StringIO):
    def __init__(self, is_terminal):
        super().__init__()
        self.isatty = lambda: is_terminal


def work_until_shown(spark, stream, words, gate):
    """Run four tasks, of which the last waits until the words were shown."""

    def hold_the_last(batches):
        for batch in batches:
            while batch["id"][0].as_py() == 3 and not gate.exists():
                time.sleep(0.02)
            yield batch

    def open_the_gate():
        for _ in range(3000):
            if words in stream.getvalue():
                break
            time.sleep(0.02)
        gate.touch()

    threading.Thread(target=open_the_gate).start()
    spark.range(4, numPartitions=4).mapInArrow(hold_the_last, "id long").collect()


@pytest.mark.parametrize("is_terminal", [False, True], ids=["log", "terminal"])
def test_a_stage_follows_sparks_tasks(spark, monkeypatch, tmp_path, is_terminal):
    monkeypatch.setattr(sys, "stderr", stream := Stream(is_terminal))
    monkeypatch.setattr(module, "SECONDS_BETWEEN_LOOKS", 0.05)
    monkeypatch.setattr(module, "SECONDS_BETWEEN_LINES", 0.1)
    monkeypatch.setenv("TERM", "xterm")
    progress = Progress(spark, quiet=False)
    with progress.stage("Growing [b]"):
        progress.note("Left out [/x]\x1b[2J.")
        work_until_shown(spark, stream, "3 of 4 tasks", tmp_path / "gate")
    shown = stream.getvalue()
    assert "3 of 4 tasks" in shown
    assert "Note: Left out [/x]\\x1b[2J.\n" in shown
    assert ("━" in shown, "\x1b" in shown, shown.startswith("Growing [b]...\n")) == (
        is_terminal,
        is_terminal,
        not is_terminal,
    )
    assert progress.notes == ["Left out [/x]\x1b[2J."]


def test_a_short_stage_is_one_line_and_its_failure_passes_through(spark, capsys):
    with pytest.raises(KeyError), Progress(spark, quiet=False).stage("Reading"):
        raise KeyError
    assert capsys.readouterr() == ("", "Reading...\n")
    assert "treegauge progress" not in [thread.name for thread in threading.enumerate()]


def test_quiet_shows_nothing_but_keeps_the_notes(spark, capsys):
    progress = Progress(spark, quiet=True)
    with progress.stage("Reading"):
        progress.note("A note.")
    assert capsys.readouterr() == ("", "")
    assert progress.notes == ["A note."]


def test_the_time_left_is_that_of_the_current_step(monkeypatch, capsys):
    counts, finished = [("first", 2, 42), ("first", 12, 42), ("first", 22, 42), ("second", 20, 50)], threading.Event()

    def count_tasks():
        if not counts:
            finished.set()
        return counts.pop(0)

    monkeypatch.setattr(module, "task_counts", lambda spark: nullcontext(count_tasks))
    monkeypatch.setattr(module, "SECONDS_BETWEEN_LOOKS", 0.01)
    monkeypatch.setattr(module, "SECONDS_BETWEEN_LINES", 0)
    with Progress(None, quiet=False).stage("Growing"):
        assert finished.wait(30)
    lines = capsys.readouterr().err.splitlines()
    assert re.fullmatch(r"Growing: \d+ s so far, 2 of 42 tasks", lines[1])
    assert re.fullmatch(r"Growing: \d+ s so far, 22 of 42 tasks, about \d+ s left in this step", lines[3])
    assert lines[4].endswith("so far, 20 of 50 tasks")
    assert (duration(85), duration(7325)) == ("1 min 25 s", "2 h 2 min")


def test_connect_reports_tasks_through_a_handler():
    class Session:
        __module__ = "pyspark.sql.connect.session"

        def __init__(self):
            self.handlers = []

        def registerProgressHandler(self, handler):
            self.handlers.append(handler)

        def removeProgressHandler(self, handler):
            self.handlers.remove(handler)

    stages = [
        SimpleNamespace(stage_id=1, num_completed_tasks=8, num_tasks=8, done=True),
        SimpleNamespace(stage_id=2, num_completed_tasks=3, num_tasks=10, done=False),
    ]
    session = Session()
    with task_counts(session) as count:
        session.handlers[0](stages=stages, inflight_tasks=2, operation_id="a", done=False)
        assert count() == ({2}, 3, 10)
        session.handlers[0](stages=stages, inflight_tasks=0, operation_id="a", done=True)
        assert count() == (set(), 0, 0)
    assert session.handlers == []
