"""A job's figures all come from the same rows, though it scans them more than once."""

import uuid

import pandas as pd
import pytest
from pyspark.sql import functions as F

import treegauge
from treegauge.data import cases, snapshot
from treegauge.data.sources import open_source
from treegauge.data.steadiness import is_steady_sql
from treegauge.jobs import gain
from treegauge.settings.reading import Reading

ROWS = pd.DataFrame({"x": [n % 17 / 17 for n in range(2_000)], "y": [n % 3 % 2 for n in range(2_000)]})
# Unlike rand(), it has no seed that Spark could fix.
COIN = "reflect('java.lang.Math', 'random') < '0.5'"
OPTIONS = {"gain": {"score": "x"}, "tree": {"folds": 2}, "forest": {"trees": 20}}


def counts(result):
    """The rows that were counted, and those that were judged."""
    with result:
        cases = result.to_pandas("metrics").query("metric == 'cases' and segment_column.isna()")
        return result.to_pandas("runs").rows_used[0], cases.estimate.max()


@pytest.fixture
def after_the_count(monkeypatch):
    """Runs a function between the scan that counts the rows and the next."""

    def arrange(change):
        check = cases._check
        monkeypatch.setattr(cases, "_check", lambda *given: (check(*given), change()))

    return arrange


@pytest.mark.parametrize("job", ["gain", "forest", pytest.param("tree", marks=pytest.mark.cluster)])
def test_a_random_filter_is_applied_once(spark, tmp_path, job):
    ROWS.to_parquet(tmp_path / "t.parquet")
    used, judged = counts(getattr(treegauge, job)(tmp_path, response="y", where=COIN, quiet=True, **OPTIONS[job]))
    assert 800 < used == judged < 1_200


def test_importance_applies_a_random_filter_once(spark):
    with treegauge.forest(ROWS, response="y", trees=2, quiet=True) as grown:
        used, judged = counts(treegauge.importance(ROWS, model=grown.model, response="y", where=COIN, quiet=True))
    assert 800 < used == judged < 1_200


@pytest.mark.parametrize("plan_bytes", [0, 1 << 20], ids=["read by tasks", "in the plan"])
def test_a_snapshot_keeps_every_type_and_goes_when_it_is_read(spark, tmp_path, monkeypatch, plan_bytes):
    monkeypatch.setattr(snapshot, "_PLAN_BYTES", plan_bytes)
    kept = {
        "moment": "timestamp_seconds(id)",
        "naive": "TIMESTAMP_NTZ'2024-03-10 02:30:00'",
        "exact": "CAST(id AS DECIMAL(9, 2))",
        "nested": "named_struct('a', array(id), 'b', map('k', id))",
        "nothing": "NULL",
    }
    frame = spark.range(0, 60, 1, 2).selectExpr("id", "id % 2 AS y", *(f"{sql} AS {n}" for n, sql in kept.items()))
    options = {"response": "y", "predictors": "id", "id": "id", "keep": list(kept), "trees": 2, "quiet": True}
    with treegauge.forest(frame.where("rand() < 2").limit(60), work_dir=str(tmp_path), **options) as result:
        assert sorted(result.predictions.select("id", *kept).collect()) == frame.drop("y").collect()
        assert not list(tmp_path.glob("*/snapshot*"))


def test_a_table_that_is_written_to_is_read_once(spark, tmp_path, after_the_count):
    name = f"growing_{uuid.uuid4().hex}"
    ROWS.to_parquet(tmp_path / "t.parquet")
    spark.sql(f"CREATE TABLE {name} (x DOUBLE, y BIGINT) USING parquet LOCATION '{tmp_path}'")
    after_the_count(lambda: spark.sql(f"INSERT INTO {name} VALUES (0.5, 2)"))
    try:
        assert counts(treegauge.gain(f"table:{name}", response="y", score="x", quiet=True)) == (2_000, 2_000)
    finally:
        spark.sql(f"DROP TABLE {name}")


def test_plain_files_are_listed_once_and_not_copied(spark, tmp_path, monkeypatch, after_the_count):
    monkeypatch.delattr(snapshot.Snapshot, "of")
    ROWS.to_parquet(tmp_path / "a.parquet")
    after_the_count(lambda: ROWS.to_parquet(tmp_path / "b.parquet"))
    assert counts(treegauge.gain(tmp_path, response="y", score="x", where="abs(x) < 2", quiet=True)) == (2_000, 2_000)


@pytest.mark.parametrize("job", ["gain", "forest"])
def test_a_file_that_is_written_over_is_refused(spark, tmp_path, after_the_count, job):
    ROWS.to_parquet(tmp_path / "t.parquet")
    after_the_count(lambda: ROWS[:50].to_parquet(tmp_path / "t.parquet"))
    with pytest.raises(treegauge.UserError, match="changed while it was being read"):
        getattr(treegauge, job)(tmp_path, response="y", quiet=True, **OPTIONS[job])


def test_gain_without_a_work_folder_refuses_scans_that_differ(spark, tmp_path, monkeypatch):
    monkeypatch.setattr(gain, "_any_work_folder", lambda job: None)
    frame = spark.range(2_000).selectExpr("id % 2 AS y", "id AS x", "double(reflect('java.lang.Math', 'random')) AS w")
    with pytest.raises(treegauge.UserError, match="changed while it was being read"):
        treegauge.gain(frame, response="y", score="x", weight="w", quiet=True)


def test_which_frames_are_steady(spark, tmp_path):
    ROWS.to_parquet(tmp_path / "t.parquet")
    files = spark.read.parquet(str(tmp_path))
    steady = [files, files.where("x > 0").withColumn("z", F.col("x") + 1).union(files.selectExpr("*", "1"))]
    unsteady = [
        files.limit(5),
        files.dropDuplicates(["y"]),
        files.select(F.udf(str, useArrow=False)("x")),
        files.where("rand() < x"),
    ]
    unsteady.append(files.selectExpr("current_timestamp()"))
    found = [open_source(spark, frame, Reading()).is_steady for frame in steady + unsteady]
    assert found == [True] * len(steady) + [False] * len(unsteady)


def test_which_sql_is_steady():
    assert all(map(is_steady_sql, ["a > (b + 1) AND c IN (1, 2)", "trunc(day, 'month')", "NOT (a = 'x')"]))
    unsteady = ["RAND () < 0.5", "`rand`() < 1", "mine(a)", "at < current_timestamp", "a IN (SELECT a FROM t)"]
    assert not any(map(is_steady_sql, unsteady))
