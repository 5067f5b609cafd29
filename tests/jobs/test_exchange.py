"""Local Spark's tasks pass their messages through files, and a cluster's through Spark's shuffle."""

from pathlib import Path

import pytest
from pyspark import SparkFiles

import treegauge
from tests.jobs.forests import assert_same_runs, grown, mixed
from tests.jobs.gain_reference import assert_same_tables, gain, in_many_buckets, random_rows
from treegauge.spark import exchange, tasks


@pytest.fixture
def scratch(spark):
    """Gives a function that lists what has appeared among Spark's files."""
    root = Path(SparkFiles.getRootDirectory())
    before = set(root.rglob("*"))
    return lambda: set(root.rglob("*")) - before


@pytest.mark.parametrize("options", [{"by": "shop", "weight": "w"}, {"versus": "w"}])
def test_gain_is_the_same_either_way(scratch, monkeypatch, options):
    expected = gain(random_rows(3), score="p", **options)
    for is_local in (True, False):
        monkeypatch.setattr(exchange, "is_local", lambda _, is_local=is_local: is_local)
        monkeypatch.setattr(exchange, "_BATCH_BYTES", 5_000)
        with in_many_buckets(200):
            assert_same_tables(gain(random_rows(3), score="p", **options), expected)
    assert not scratch()


def test_a_forest_is_the_same_through_sparks_shuffle(spark, monkeypatch):
    table, options = mixed(300), {"trees": 3, "min_split": 5}
    expected = grown(table, **options)
    monkeypatch.setattr(tasks, "ONE_TASK_STEPS", 0)
    monkeypatch.setattr(exchange, "is_local", lambda _: False)
    assert_same_runs(grown(table, **options), expected)


def test_a_refusal_leaves_no_rows_on_disk(scratch, monkeypatch):
    monkeypatch.setattr(tasks, "ONE_TASK_STEPS", 0)
    with pytest.raises(treegauge.UserError, match="is not unique"):
        grown(mixed(100).assign(row=[0, *range(99)]), trees=1, id="row")
    assert not scratch()
