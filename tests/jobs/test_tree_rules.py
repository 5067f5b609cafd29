"""Rules, the saved model and the run itself must all put each row in the same node."""

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import treegauge
from tests.jobs.tree_support import QUIET, assert_rules_select, figures, grow, leaves, mixed, table
from treegauge.trees.cart import tables

pytestmark = pytest.mark.usefixtures("spark")

OPTIONS = {"id": "row", "categorical": ["grade"], "test_fraction": 0.3, "leaves": 12}


def stored(spark, data, file):
    """With NaN beside null in a column of doubles, and a decimal and a float column."""
    data.to_parquet(file, coerce_timestamps="us")
    changed = {
        "a.b": "if(row % 2 = 0, coalesce(`a.b`, double('NaN')), `a.b`)",
        "price": "CAST(`Order` / 7 + row % 3 AS DECIMAL(10, 2))",
        "small": "CAST(`a.b` + row % 3 AS FLOAT)",
    }
    frame = spark.read.parquet(str(file))
    kept = ["`" + name.replace("`", "``") + "`" for name in frame.columns if name not in changed]
    return frame.selectExpr(*kept, *(f"{sql} AS `{name}`" for name, sql in changed.items()))


@pytest.mark.parametrize(
    ("response", "options"),
    [("label", {"exclude": "y", "costs": {("yes", "no"): 3}}), ("y", {"exclude": "label", "surrogates": 1})],
)
def test_rules_and_the_saved_model_agree_with_the_run(spark, tmp_path, response, options):
    frame, new = (stored(spark, mixed(700, seed), tmp_path / f"{seed}.parquet") for seed in (0, 1))
    result = grow(frame, response=response, output=tmp_path / "out", run_id="t", save_model=True, **OPTIONS, **options)
    nodes, own, model = table(result, "nodes"), result.predictions.toPandas(), tmp_path / "out/files/t/model"
    assert len(nodes) > 12 and nodes.rule.str.contains("O\\'Brien", regex=False).any()
    assert_rules_select(frame, nodes, own)
    counted = own[own.validation == "training"].terminal_node.value_counts()
    assert leaves(result).cases.to_dict() == counted.to_dict()

    scored = treegauge.score(frame, model=model, id="row", quiet=True).predictions.toPandas()
    assert_frame_equal(
        *(rows[scored.columns].set_index("row").sort_index() for rows in (scored, own)), check_exact=True
    )
    new = new.replace("<script>", "never seen")
    assert_rules_select(new, nodes, treegauge.score(new, model=model, id="row", quiet=True).predictions.toPandas())

    test_rows = frame.where(frame.row.isin(own.row[own.validation == "test"].tolist()))
    judged = treegauge.importance(test_rows, model=model, response=response, **QUIET)
    validation, names = ("test", ["r2", "mad"]) if response == "y" else ("test_as_trained", ["misclassification_rate"])
    assert figures(judged, "scored")[names].tolist() == pytest.approx(figures(result, validation)[names].tolist())
    assert table(judged, "importance").importance.max() > 0


def test_long_rules_keep_only_the_surrogates_that_the_table_needs(spark, tmp_path, monkeypatch):
    monkeypatch.setattr(tables, "_LONGEST_FULL_RULE", 100)
    data = mixed(500).fillna({"Order": 20, "x`y": "%_"})
    frame = stored(spark, data, tmp_path / "rows.parquet")
    for options in (OPTIONS, OPTIONS | {"test_fraction": None}):
        result = grow(frame, response="y", exclude="label", **options)
        assert_rules_select(frame, table(result, "nodes"), result.predictions.toPandas())
        assert any("only where this table has some" in note for note in result.notes)


def test_test_rows_follow_surrogates_though_no_training_row_needed_one():
    random = np.random.default_rng(0)
    x, is_test = random.normal(size=400), np.arange(400) % 2 == 0
    data = pd.DataFrame(
        {"x": np.where(is_test, np.nan, x), "twin": x + random.normal(size=400) / 9, "y": 1.0 * (x > 0)}
    )
    result = grow(data.assign(side=np.where(is_test, "test", "train")), response="y", task="regression", split="side")
    pruning = table(result, "pruning", chosen=True)
    assert pruning.validation_cost.item() == pytest.approx(figures(result, "test").mse)
    assert pruning.validation_cost.item() < 0.08


def test_a_tree_thousands_of_levels_deep(spark, tmp_path):
    # With classes that alternate, the best split always takes one value off an end.
    data = pd.DataFrame({"x": np.arange(3_000).repeat(3), "row": np.arange(9_000)}).eval("y = x % 2")
    options = {"id": "row", "min_split": 2, "no_validation": True, "save_model": True, "run_id": "t", "quiet": True}
    result = treegauge.tree(data, response="y", output=tmp_path, **options)
    nodes = table(result, "nodes")
    assert (nodes.depth.max(), len(nodes), figures(result, "training").misclassification_rate) == (2_999, 5_999, 0)
    scored = treegauge.score(data, model=tmp_path / "files/t/model", keep="x", quiet=True).predictions.toPandas()
    assert (scored.terminal_node.astype(int) == scored.x + 1).all()
    deepest = nodes.loc[nodes.depth.idxmax()]
    selected = spark.range(3_000).toDF("x").where(deepest.rule).collect()
    assert [row.x + 1 for row in selected] == [int(deepest.terminal_node)]
    assert (tmp_path / "files/t/report.html").exists()


def test_thresholds_part_the_closest_and_the_largest_values(spark):
    values = [-np.inf, 0, 1e-8, 1, np.nextafter(1, 2), 16777216, 16777217, 1e308, 1.7e308, np.inf]
    data = pd.DataFrame({"x": np.repeat(values, 3), "y": np.arange(30) // 3, "row": np.arange(30)})
    result = grow(data, response="y", id="row", min_split=2, no_validation=True)
    assert leaves(result).prediction.tolist() == list(range(10))
    assert_rules_select(spark.createDataFrame(data), table(result, "nodes"), result.predictions.toPandas())


def test_a_name_that_spark_would_take_for_a_variable(spark):
    data = pd.DataFrame({"a ${b}": np.arange(40), "${env:HOME}": ["u", "v"] * 20, "row": np.arange(40)})
    data["y"] = data.row // 20 + 4 * (data.row % 2)
    result = grow(data, response="y", id="row", keep="${env:HOME}", no_validation=True, where="row < 39")
    own = result.predictions.toPandas()
    assert len(leaves(result)) == 4 and "${env:HOME}" in own
    assert_rules_select(spark.createDataFrame(data[:39]), table(result, "nodes"), own)
