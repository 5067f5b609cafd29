import json
import os
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from treegauge.errors import UserError
from treegauge.output import attempts
from treegauge.output.checks import failed_checks, refuse_inapplicable
from treegauge.output.dataset import DataSet
from treegauge.output.parts import write_frame, write_table
from treegauge.output.record import Record
from treegauge.output.schemas import result_table
from treegauge.output.work import WorkFolder
from treegauge.output.writer import RunFolders
from treegauge.settings.jobs import JOBS
from treegauge.spark.session import frame_from_arrow
from treegauge.spark.storage import Place, locate

ELSEWHERE = "h00000000-p1-00000000"


def below(folder):
    return sorted(str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file())


def fill(folder, mark, table="metrics"):
    """A file of run `a` that is known by its mark."""
    rows = {"run_id": ["a"]} | ({"job": ["gain"], "settings": ["{}"]} if table == "runs" else {})
    Path(folder, table, "run=a").mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table(rows), Path(folder, part(table, mark)))


def part(table, mark):
    return f"{table}/run=a/part-{str(mark).encode().hex():0>32}.parquet"


def store(destination, mark, tables=("metrics", "runs")):
    with destination.staged() as stage:
        for table in tables:
            fill(stage.path, mark, table)


def run_folders(folder, replace=False):
    return RunFolders(locate(str(folder)), "a", "gain", replace)


@pytest.fixture(scope="module")
def dead_attempt():
    with subprocess.Popen([sys.executable, "-c", ""]) as process:
        pass
    return attempts.new_attempt().replace(f"-p{os.getpid()}-", f"-p{process.pid}-")


def test_checking_and_failing_leave_nothing(tmp_path):
    destination = run_folders(tmp_path / "new" / "out")
    assert list(tmp_path.iterdir()) == []
    with pytest.raises(ZeroDivisionError), destination.staged() as stage:
        (stage / "half").write_bytes(b"")
        raise ZeroDivisionError
    assert list(tmp_path.iterdir()) == []


def test_a_finished_id_is_refused_and_replace_leaves_none_of_its_tables(tmp_path):
    store(run_folders(tmp_path), "old", ["gain", "runs"])
    with pytest.raises(UserError, match=r"finished already.*--replace"):
        run_folders(tmp_path)
    store(run_folders(tmp_path, replace=True), "new")
    assert below(tmp_path) == [part("metrics", "new"), part("runs", "new")]
    assert not (tmp_path / "gain/run=a").exists()


def test_the_runs_row_goes_first_and_comes_last(tmp_path, monkeypatch):
    tables = ["gain", "runs", "metrics"]
    store(run_folders(tmp_path), "old", tables)
    destination, states = run_folders(tmp_path, replace=True), []

    def watched(*arguments, original=Place.move_to):
        original(*arguments)
        states.append(sorted(path.name for path in tmp_path.glob("*/run=a/*")))
        assert not list(tmp_path.glob("runs/run=a/*")) or len(set(states[-1])) * 3 == len(states[-1])

    monkeypatch.setattr(Place, "move_to", watched)
    store(destination, "new", tables)
    assert states[0] == [Path(part("", "old")).name] * 2 and states[-1] == [Path(part("", "new")).name] * 3


@pytest.mark.parametrize("replace", [False, True])
def test_of_many_with_one_id_exactly_one_is_stored(tmp_path, replace):
    def attempt(numbered):
        try:
            store(numbered[1], numbered[0])
            return numbered[0]
        except UserError as error:
            assert "Another run with the id 'a'" in str(error)

    rivals = [run_folders(tmp_path, replace) for _ in range(5)]
    with ThreadPoolExecutor(5) as pool:
        [winner] = [number for number in pool.map(attempt, enumerate(rivals)) if number is not None]
    assert below(tmp_path) == [part("metrics", winner), part("runs", winner)]


def test_a_rerun_clears_dead_attempts_but_not_live_ones(tmp_path, dead_attempt):
    live = f"_staging/a/{attempts.new_attempt()}/x"
    left = [f"_staging/a/{dead_attempt}/x", f"_staging/a/{dead_attempt}.lease", f"_staging/other/{dead_attempt}/x"]
    for path in (*left, live, f"_staging/a/{ELSEWHERE}/x", f"_staging/b/{ELSEWHERE}/x"):
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / path).touch()
    fill(tmp_path, "half", "gain")
    store(run_folders(tmp_path), "new")
    assert below(tmp_path) == [live, f"_staging/b/{ELSEWHERE}/x", part("metrics", "new"), part("runs", "new")]


def test_another_machines_lease_holds_until_it_is_stale(tmp_path):
    marker = tmp_path / "_staging" / "a" / f"{ELSEWHERE}.lease"
    marker.parent.mkdir(parents=True)
    marker.touch()
    writer = threading.Thread(target=store, args=(run_folders(tmp_path), "new"))
    writer.start()
    writer.join(0.5)
    assert not (tmp_path / "runs").exists()
    os.utime(marker, (0, time.time() - 2 * attempts.SECONDS_UNTIL_STALE))
    writer.join(10)
    assert below(tmp_path) == [part("metrics", "new"), part("runs", "new")]


@pytest.mark.parametrize(
    ("output", "message"),
    [("file", "is a file"), ("file/out", "Cannot write"), ("taken", "not a folder"), ("dbfs:/out", "no dbfs: store")],
)
def test_an_output_that_cannot_be_written(tmp_path, monkeypatch, output, message):
    monkeypatch.chdir(tmp_path)
    Path("taken").mkdir()
    for name in ("file", "taken/gain"):
        Path(name).touch()
    with pytest.raises(UserError, match=message):
        run_folders(output)
    assert sorted(os.listdir()) == ["file", "taken"]


@pytest.mark.parametrize("source", ["{}/out", "{}/out/*.parquet", "file://{}/out/a.parquet", "{}", "{}/link/a.parquet"])
def test_predictions_stay_clear_of_the_input(tmp_path, source):
    (tmp_path / "out").mkdir()
    (tmp_path / "link").symlink_to(tmp_path / "out")
    output = locate(str(tmp_path / "out"))
    DataSet(output, True, [f"{tmp_path}/outer.parquet", f"{tmp_path}/*.csv"])
    with pytest.raises(UserError, match="overlaps"):
        DataSet(output, True, [source.format(tmp_path)])


def test_a_work_folder_touches_only_its_own(spark, tmp_path, dead_attempt):
    (tmp_path / "work").mkdir()
    (tmp_path / "work" / "notes.txt").touch()
    dead = Path(WorkFolder(str(tmp_path / "work"), run_folders(tmp_path / "out")).open(spark).parent.path)
    dead.rename(dead.with_name(dead.name[: dead.name.index("-h") + 1] + dead_attempt))
    work = WorkFolder(str(tmp_path / "work"), run_folders(tmp_path / "out"))
    assert below(tmp_path) == ["work/notes.txt"]
    assert work.open(spark).parent.parent.path == str(tmp_path / "work")
    work.remove()
    assert below(tmp_path) == ["work/notes.txt"]


def test_the_driver_and_tasks_write_alike(spark, tmp_path):
    rows = result_table(
        "metrics", pd.DataFrame({"validation": "oob", "metric": ["r2", "mse"], "estimate": [0.5, None]})
    )
    frame = frame_from_arrow(spark, rows)
    tables = {"arrow": rows, "spark": frame.repartition(2), "none": rows[:0], "nothing": frame.where("false")}
    for name, table in tables.items():
        write_table("metrics", "007", table, locate(str(tmp_path / name)))
    stored = {name: pq.read_table(tmp_path / name).sort_by("metric") for name in tables}
    assert stored["arrow"].equals(stored["spark"]) and stored["none"].equals(stored["nothing"])
    assert stored["nothing"].schema == stored["spark"].schema
    assert stored["spark"].to_pydict()["run_id"] == ["007", "007"]


def test_predictions_keep_their_names_and_types(spark, tmp_path):
    frame = spark.sql(
        "SELECT 1.50 AS `a.b`, DATE '2024-02-01' AS `x``y`, array(1) AS `größe m²`, current_timestamp() t"
    )
    write_frame(frame, locate(str(tmp_path)))
    stored = spark.read.parquet(str(tmp_path))
    assert stored.dtypes == frame.dtypes
    assert stored.first()[:3] == frame.first()[:3]


def test_the_record_holds_no_secret():
    options = {"response": "y", "model": object(), "output": "s3://me:hunter2@b/o", "tag": {"from": "x hunter3"}}
    settings = JOBS["importance"].checked(options | {"conf": {"my.secret": "hunter3", "plain": "hunter4"}})
    record = Record("importance", "a", "in", datetime.now(UTC), "4")
    [row] = record.row(settings, 1, 1, ["https://h/p?sig=hunter5"]).to_pylist()
    assert "hunter" not in str(row)
    assert json.loads(row["settings"])["model"] == "object"


METRICS = result_table(
    "metrics",
    pd.DataFrame(
        [
            (None, None, "training", "a", "auc", 0.99),
            (None, None, "training", None, "leaves", 4),
            (None, None, "kfold", "a", "auc", 0.9),
            (None, None, "kfold", "b", "auc", 0.8),
            (None, None, "kfold", "a", "brier", np.nan),
            ("region", "north", "kfold", "a", "auc", 0.6),
            ("region", "south", "kfold", "a", "auc", np.nan),
        ],
        columns=["segment_column", "segment_value", "validation", "event", "metric", "estimate"],
    ),
)


@pytest.mark.parametrize(
    ("condition", "found"),
    [
        ("auc<0.7", None),
        ("auc>0.95", None),
        ("auc<0.85", "auc is 0.8 for the event 'b'"),
        ("each:auc<0.5", None),
        ("each:auc<0.7", "auc is 0.6 for the event 'a' where region is 'north'"),
        ("brier>1", "brier is null for the event 'a'"),
        ("r2<0", "this run has no r2"),
        ("leaves>4", None),
    ],
)
def test_fail_if(condition, found):
    expected = [f"--fail-if {condition!r} holds (kfold): {found}."] if found else []
    assert failed_checks([condition], METRICS) == expected


@pytest.mark.parametrize(
    ("job", "options"),
    [
        ("gain", {"node": "n", "fail_if": "r2<0"}),
        ("forest", {"fail_if": "leaves>1"}),
        ("tree", {"task": "regression", "fail_if": "auc<1"}),
    ],
)
def test_a_check_that_could_never_pass_is_refused(job, options):
    with pytest.raises(UserError, match="could never pass"):
        refuse_inapplicable(job, JOBS[job].checked({"response": "y"} | options))
