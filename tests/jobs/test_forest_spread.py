"""A forest does not depend on how its work is spread."""

import numpy as np
import pandas as pd
import pytest

from tests.jobs.forests import assert_same_runs, figures, grown, importances, mixed
from treegauge.data.staging import binning, stage
from treegauge.metrics import permutation
from treegauge.spark import tasks
from treegauge.trees import large


def test_row_order_partitions_format_and_cores_change_nothing(spark, tmp_path, monkeypatch):
    monkeypatch.setattr(stage, "BLOCK_ROWS", 80)
    monkeypatch.setattr(permutation, "SHUFFLED_ROWS", 160)
    table = mixed(500).assign(a=lambda own: own.a.round(2), noise=lambda own: own.noise.round(2))
    table = pd.concat([table, table[:40], table[:40]]).assign(w=np.arange(580) % 3 + 1, y=lambda own: own.y.round(3))
    options = {"trees": 7, "weight": "w", "test_fraction": 0.2, "dependence": 2, "by": ["colour"]}
    first = grown(table, **options)
    assert len({tree.predictor.tobytes() for tree in first.model.ensemble.trees()}) == 7

    table.sort_values("y").iloc[:, ::-1].to_csv(tmp_path / "rows.csv", index=False)
    assert_same_runs(first, grown(tmp_path / "rows.csv", **options))

    # A large table's path, with its shuffles, on five cores, from rows that come in another order at each read.
    for module in (tasks, binning):
        monkeypatch.setattr(module, "cores", lambda _: 5)
    monkeypatch.setattr(tasks, "ONE_TASK_STEPS", 0)
    monkeypatch.setattr(tasks, "LIGHT_STEPS", 0)
    monkeypatch.setattr(stage, "_BUCKET_ROWS", 200)
    monkeypatch.setattr(permutation, "_WORTH_A_TASK", 1)
    table.to_parquet(tmp_path / "rows.parquet", index=False)
    rows = spark.read.parquet(str(tmp_path / "rows.parquet")).repartition(3)

    def reorder(frames):
        return (frame.sample(frac=1) for frame in frames)

    assert_same_runs(first, grown(rows.mapInPandas(reorder, rows.schema), **options))
    assert figures(grown(table, seed=1, **options)).r2 != figures(first).r2


def test_blocks_are_the_same_however_many_share_an_address(spark, monkeypatch):
    monkeypatch.setattr(stage, "BLOCK_ROWS", 5)
    table = mixed(400).assign(row=range(400))
    options = {"trees": 3, "min_split": 5, "id": "row", "by": ["colour"], "test_fraction": 0.2}
    shared = grown(table, **options)
    alone = grown(table, task_memory="100k", **options)
    assert_same_runs(shared, alone)
    pd.testing.assert_frame_equal(*(run.to_pandas("predictions") for run in (shared, alone)))


def test_a_tree_is_the_same_whether_a_task_holds_the_table_or_is_sent_its_bag(spark):
    table, options = mixed(600), {"trees": 4, "bag_size": 0.3, "test_fraction": 0.1}
    held = grown(table, **options)
    assert_same_runs(held, grown(table, task_memory="68k", **options))


@pytest.mark.parametrize("metric", ["r2", "auc"])
def test_small_tasks_grow_as_good_a_forest(spark, monkeypatch, metric):
    table = mixed(30_000)
    table["y"] = table.y if metric == "r2" else (table.y > 7).astype(int)
    options = {"trees": 20, "min_leaf": 5, "predictors_per_split": 2}
    whole, parted = grown(table, **options), grown(table, task_rows=2_000, **options)
    assert any("`task_rows`" in note for note in parted.notes)
    assert figures(parted, event="1")[metric] == pytest.approx(figures(whole, event="1")[metric], abs=0.005)
    assert np.allclose(importances(parted).relative_importance, importances(whole).relative_importance, atol=3)
    leaves = [np.mean([len(tree.left) for tree in run.model.ensemble.trees()]) for run in (whole, parted)]
    assert leaves[1] == pytest.approx(leaves[0], rel=0.05)
    if metric == "r2":
        monkeypatch.setattr(large, "cores", lambda _: 7)
        assert_same_runs(parted, grown(table.sort_values("a"), task_rows=2_000, **options))


def test_rare_values_outside_the_sample_are_still_split_exactly(spark):
    random, rows = np.random.default_rng(0), 300_000
    rare, crowded = np.zeros((2, rows))
    rare[:90], crowded[:101] = np.arange(90), np.arange(101)
    table = pd.DataFrame({"crowded": crowded, "rare": rare, "smooth": random.random(rows), "y": random.random(rows)})
    crowded, rare, smooth = grown(
        table, trees=1, bag_size=1_000, max_bins=100, importance_rows=100
    ).model.ensemble.edges
    assert rare.tolist() == [*(np.arange(89) + 0.5), np.inf]
    assert 70 < len(crowded) < 100
    assert np.allclose(smooth[:-1], np.arange(1, 100) / 100, atol=0.005)


def test_the_smallest_node_rises_so_that_a_tree_fits_a_task(spark):
    table, options = mixed(1_000), {"trees": 3, "task_memory": "70k"}
    asked = grown(table, min_split=7, **options)
    raised = grown(table, min_split=5, **options)
    assert "`min_split` is raised to 7, so that one task can hold a whole tree." in raised.notes
    assert_same_runs(asked, raised)


@pytest.mark.parametrize(("trees", "classes"), [(1, 0), (3, 3), (30, 2)])
def test_predictions_kept_from_permuting_are_those_of_their_own_walk(spark, monkeypatch, trees, classes):
    monkeypatch.setattr(stage, "BLOCK_ROWS", 8)
    monkeypatch.setattr(permutation, "SHUFFLED_ROWS", 100)
    monkeypatch.setattr(permutation, "_WORTH_A_TASK", 1)
    table = mixed(300).assign(w=np.arange(300) % 3 + 1)
    table["y"] = pd.qcut(table.y, classes, labels=False).astype(str) if classes else table.y
    options = {"trees": trees, "min_split": 5, "weight": "w", "test_fraction": 0.1, "repeats": 2, "run_id": "one"}
    kept, walked = grown(table, **options), grown(table, importance_rows=20, **options)
    assert any("sample of 20" in note for note in walked.notes)
    for name in ("predictions", "forest_curve", "metrics"):
        pd.testing.assert_frame_equal(kept.to_pandas(name), walked.to_pandas(name), check_exact=True)
