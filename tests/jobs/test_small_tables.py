"""On local Spark the driver does light work itself, with the results that tasks give."""

import uuid

import numpy as np
import pandas as pd
import pytest

import treegauge
from tests.jobs.forests import assert_same_runs, grown
from tests.jobs.tree_support import mixed
from treegauge.data.formats.files import extent_of
from treegauge.data.staging import spill
from treegauge.spark import tasks

OPTIONS = {"exclude": ["y", "label"], "id": "row", "keep": ["moment", "day"], "by": "flag", "quiet": True}


@pytest.fixture(scope="module")
def rows(spark, tmp_path_factory):
    path = tmp_path_factory.mktemp("small") / "rows.parquet"
    mixed(3_000).assign(bought=lambda own: (own.y > 0).astype(int)).to_parquet(path, coerce_timestamps="us")
    return spark.read.parquet(str(path))


def spark_jobs(spark, call):
    context, group = spark.sparkContext, uuid.uuid4().hex
    context.setJobGroup(group, "counted")
    try:
        call()
    finally:
        context.setLocalProperty("spark.jobGroup.id", None)
    return len(context.statusTracker().getJobIdsForGroup(group))


# A Spark query with a shuffle counts twice.
@pytest.mark.parametrize(("job", "most"), [("forest", 5), ("tree", 7)])
def test_a_small_table_takes_few_spark_jobs(spark, rows, job, most):
    assert 0 < spark_jobs(spark, lambda: getattr(treegauge, job)(rows, response="bought", **OPTIONS)) <= most


@pytest.mark.parametrize(
    ("job", "options"),
    [("forest", {"trees": 10, "dependence": 2, "test_fraction": 0.2}), ("tree", {"folds": 3, "test_fraction": 0.2})],
)
def test_tasks_give_the_same(rows, monkeypatch, job, options):
    light = getattr(treegauge, job)(rows, response="bought", **OPTIONS, **options)
    monkeypatch.setattr(tasks, "LIGHT_STEPS", 0)
    spread = getattr(treegauge, job)(rows, response="bought", **OPTIONS, **options)
    assert_same_runs(light, spread)
    pd.testing.assert_frame_equal(*(run.to_pandas("predictions") for run in (light, spread)))


def test_long_texts_stay_off_the_driver(spark, monkeypatch):
    table = pd.DataFrame({"x": range(50), "y": range(50), "essay": ["word " * 100 * (row % 5) for row in range(50)]})
    held, collected, collect = grown(table, keep=["essay"]), [], spill._short_rows
    monkeypatch.setattr(spill, "_DRIVER_BYTES", 50 * 1_200)
    monkeypatch.setattr(spill, "_short_rows", lambda *given: collected.append(collect(*given)) or collected[0])
    assert_same_runs(held, grown(table, keep=["essay"]))
    assert 0 < collected[0].nbytes < 50 * 1_200


def test_only_a_local_input_tells_its_size_before_spark_starts(tmp_path):
    pd.DataFrame({"y": [0, 1]}).to_parquet(tmp_path / "few.parquet")
    pd.DataFrame({"y": [0, 1]}).to_csv(tmp_path / "few.csv")
    pd.DataFrame({"y": np.zeros(10_000_000, bool)}).to_parquet(tmp_path / "packed.parquet")
    (tmp_path / "few.json").write_text('{"y":0}')
    (tmp_path / "broken.parquet").write_text("PAR1")
    names = ["few.parquet", "few.csv", "few.json", "packed.parquet", "broken.parquet", "absent.csv", ""]
    found = [extent_of(str(tmp_path / name)) for name in names]
    assert found == [(14, True), (11, True), (7, False), (70_000_000, True), None, None, None]
    assert set(map(extent_of, ["table:few", "s3://bucket/few.csv", ""])) == {None}
