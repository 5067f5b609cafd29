"""A call leaves the user's session and process as it found them."""

import gc
import re
from pathlib import Path

import pyarrow as pa
import pytest

import treegauge
from tests.host import ROWS, process_state, session_state, three_calls_at_once_and_a_mistake
from treegauge.spark import tasks
from treegauge.spark.session import OWN_WORKERS


def test_calls_from_threads_and_an_error_change_nothing(spark, tmp_path):
    ROWS.to_parquet(tmp_path / "rows.parquet")
    cached = spark.read.parquet(str(tmp_path / "rows.parquet")).cache()
    # The libraries that a first call imports add warning filters of their own.
    treegauge.forest(cached, response="y", trees=2, output=tmp_path / "first", quiet=True).close()
    before = process_state(), session_state(spark)
    three_calls_at_once_and_a_mistake(cached, tmp_path)
    assert (process_state(), session_state(spark)) == before
    assert cached.storageLevel.useMemory
    cached.unpersist()


@pytest.mark.parametrize("is_own", [True, False])
def test_only_our_own_workers_have_their_objects_frozen(monkeypatch, is_own):
    class Frame:
        def mapInArrow(self, run, schema):
            return list(run([]))

    frozen = []
    monkeypatch.setattr(gc, "freeze", lambda: frozen.append(True))
    monkeypatch.setenv(OWN_WORKERS, "1") if is_own else monkeypatch.delenv(OWN_WORKERS, raising=False)
    tasks._freeze_objects.cache_clear()
    tasks.mapped(Frame(), lambda batches: batches, "")
    assert bool(frozen) == is_own


def test_large_rows_reach_a_task_in_bounded_batches(spark):
    def make(_):
        return (pa.record_batch([pa.array([bytes(1 << 20)] * 10)], ["part"]) for _ in range(10))

    parts = tasks.generate(spark, make, [0], "part binary")
    [sizes] = tasks.each_partition(parts, lambda batches: [batch.nbytes >> 20 for batch in batches])
    assert sum(sizes) == 100 and max(sizes) <= 65


def test_only_the_overlap_check_uses_sparks_private_names():
    private = re.compile(r"\b_(jvm|jsc|jdf|jsparkSession|ensure_initialized)\b")
    sources = Path(treegauge.__file__).parent.rglob("*.py")
    assert {file.name for file in sources if private.search(file.read_text())} <= {"lineage.py"}
