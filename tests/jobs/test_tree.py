"""The tree job's defaults, its edges, and what it refuses."""

import shlex

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from tests.jobs.tree_support import assert_rules_select, figures, grow, leaves, mixed, numbers, table
from treegauge.cli import execute
from treegauge.kernels.pruning import prune
from treegauge.settings.jobs import TreeSettings
from treegauge.trees.cart.candidates import Candidates
from treegauge.trees.grafts import single_leaf

pytestmark = pytest.mark.usefixtures("spark")

X = list("abc")


def test_the_same_results_in_any_order_and_partitioning(spark, tmp_path):
    mixed(900).assign(w=lambda rows: 0.1 + rows.row % 7 / 3).to_parquet(tmp_path / "t.parquet", coerce_timestamps="us")
    frame = spark.read.parquet(str(tmp_path / "t.parquet"))
    options = {"response": "label", "exclude": ["y", "row"], "weight": "w", "by": "flag", "folds": 3, "select": "min"}
    first, second = (grow(own, **options) for own in (frame, frame.repartition(5).sortWithinPartitions("y")))
    for name in set(first.tables) - {"runs"}:
        assert_frame_equal(table(first, name), table(second, name), rtol=1e-9)
    assert set(table(first, "gain", segment_value="true").validation) == {"training", "kfold"}


def test_above_5000_rows_a_test_set_validates():
    result = grow(numbers(5_001), response="y", predictors=X)
    assert (figures(result, "training").cases, figures(result, "test").cases) == (3_501, 1_500)
    assert table(result, "pruning", chosen=True).validation_cost.item() == pytest.approx(figures(result, "test").mse)


@pytest.mark.parametrize(("response", "cost"), [("y", "mse"), ("label", "misclassification_rate")])
def test_nodes_above_task_rows_still_count_every_row(spark, response, cost):
    data = numbers(4_000)
    options = {"response": response, "predictors": X, "id": "row", "folds": 2, "test_fraction": 0.25, "leaves": 12}
    options |= {"priors": "data"} if response == "label" else {}
    sampled, whole = grow(data, task_rows=800, **options), grow(data, **options)
    chosen, rows = table(sampled, "pruning", chosen=True).iloc[0], sampled.predictions.toPandas()
    assert chosen.leaves == len(leaves(sampled)) > 4
    assert chosen.training_cost == pytest.approx(figures(sampled, "training")[cost], rel=1e-9)
    assert chosen.validation_cost == pytest.approx(figures(sampled, "kfold")[cost], rel=1e-9)
    assert chosen.validation_cost == pytest.approx(figures(whole, "kfold")[cost], rel=0.1)
    assert_rules_select(spark.createDataFrame(data), table(sampled, "nodes"), rows)
    by_leaf = rows[rows.validation == "training"].groupby("terminal_node")
    for _, leaf in by_leaf:
        own, actual = (leaf.prediction, leaf.y) if response == "y" else (leaf.probability_top, leaf.label == "top")
        assert own.iloc[0] == pytest.approx(actual.mean(), rel=1e-9)
    assert any("`task_rows`" in note for note in sampled.notes)
    assert not any("hopeful" in note for note in sampled.notes)


def test_together_stops_a_tree_from_learning_its_groups_by_heart():
    random = np.random.default_rng(0)
    data = pd.DataFrame({"customer": range(150), "x": random.random(150), "y": random.normal(size=150)})
    data = data.loc[data.index.repeat(8)]
    assert figures(grow(data, response="y", predictors="x"), "kfold").r2 > 0.7
    assert figures(grow(data, response="y", together="customer"), "kfold").r2 < 0.05


@pytest.mark.parametrize(
    ("x", "y", "options"),
    [
        ([1] * 40, ["no", "no", "no", "yes"] * 10, {}),
        ([None] * 40, range(40), {}),
        (range(40), [2.5] * 40, {}),
        (range(3), ["no", "no", "yes"], {}),
        ([1], [2.5], {}),
        (range(40), range(40), {"max_depth": 0, "leaves": 3}),
    ],
)
def test_a_tree_that_cannot_split_is_one_leaf(x, y, options, tmp_path):
    data = pd.DataFrame({"x": pd.array(list(x), "Int64"), "y": y})
    result = grow(data, response="y", output=tmp_path, save_model=True, **options)
    (root,) = table(result, "nodes").itertuples()
    assert (root.terminal_node, root.condition, root.rule, root.cases) == ("1", "all rows", "true", len(data))
    assert table(result, "pruning")[["leaves", "chosen"]].to_numpy().tolist() == [[1, True]]
    assert table(result, "importance").relative_importance.tolist() == [0]
    assert any("one leaf" in note for note in result.notes)
    if "yes" in y:
        assert (figures(result, "training").auc == 0.5).all() and figures(result, "training").relative_cost == 1
    else:
        assert (root.prediction, root.std_dev) == pytest.approx((np.mean(y), np.std(y)))


def test_a_class_that_a_fold_or_the_training_rows_lack():
    data = numbers(300)
    data.loc[1, "label"], data.loc[0, "label"] = "once", "only in test"
    result = grow(data, response="label", predictors=X, folds=3, test_where="part = 0", leaves=6)
    chosen = table(result, "pruning", chosen=True)
    assert chosen.validation_cost.item() == pytest.approx(figures(result, "kfold").relative_cost * 3 / 4)
    assert table(result, "confusion", validation="kfold", actual="once", predicted="once").cases.item() == 0
    assert table(result, "node_classes", validation="training", class_label="only in test").probability.eq(0).all()


def test_a_long_sequence_is_thinned_but_keeps_the_size_asked_for():
    left = np.where(np.arange(60_001) < 30_000, 2 * np.arange(60_001) + 1, 0).astype(np.uint32)
    cost = np.where(left > 0, 1 / np.arange(1, 60_002), 0)
    for node in range(29_999, -1, -1):
        cost[node] += cost[left[node] : left[node] + 2].sum()
    candidates = Candidates.of(single_leaf().tree._replace(left=left, predictor=left * 0), prune(left, cost), 2, 23_456)
    assert len(candidates.leaves) <= 10_000 < candidates.sequence_length
    assert set(candidates.leaves) >= {*range(1, 5_001), 23_456, 30_001}
    assert np.count_nonzero(candidates.guide(candidates.leaves.tolist().index(23_456))["left"] == 0) == 23_456


@pytest.mark.parametrize(
    ("name", "given", "kept"),
    [
        ("priors", ["data"], "data"),
        ("priors", "0.3,0.7", [0.3, 0.7]),
        ("priors", (0.33, 0.33, 0.33), [0.33] * 3),
        ("priors", {0: 0.3, True: 0.7}, {"0": 0.3, "true": 0.7}),
        ("priors", ["<=50K=0.3", ">50K=0.7"], {"<=50K": 0.3, ">50K": 0.7}),
        ("costs", "yes:no=5", {"yes:no": 5}),
        ("costs", {(1, 0): 5}, {"1:0": 5}),
        ("costs", {"yes": {"no": 5, "yes": 0}}, {"yes:no": 5, "yes:yes": 0}),
    ],
)
def test_the_forms_of_priors_and_costs(name, given, kept):
    assert getattr(TreeSettings.checked({"response": "y", name: given}), name) == kept


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--priors even", "'even' is not a number. Give equal, data"),
        ("--priors 0.5 0.6", "they sum to 1.1"),
        ("--priors 0 1", "must be above 0"),
        ("--priors nan 1", "'nan' is not a number"),
        ("--priors 0.2 0.3 0.5", "needs 2 numbers and has 3"),
        ("--priors no=0.5 maybe=0.5", "no usable row has the class 'maybe'"),
        ("--priors no=1", "has no number for 'y:es'"),
        ("--costs 5", "ACTUAL:PREDICTED=COST"),
        ("--costs no=5", "does not name two classes"),
        ("--costs no:y:es=-1", "Give a cost from 0"),
        ("--costs no:maybe=2", "no usable row has the class 'maybe'"),
        ("--costs no:no=2", "is a right answer"),
        ("--costs y:es:no=0", "every mistake about 'y:es' free"),
        ("--criterion squared", "is for regression"),
        ("--response x --priors data", "--priors is for classes"),
        ("--response x --criterion gini", "--criterion gini is for classes"),
        ("--response vast", "Give it in other units"),
        ("--folds 1", "--folds: Input should be greater than or equal to 2"),
        ("--folds 21", "20 training rows cannot fill 21 folds"),
        ("--folds 3 --together label", "2 training --together groups cannot fill 3 folds"),
        ("--fold same", "needs at least two folds"),
        ("--folds 5 --no-validation", "cannot be used together"),
    ],
)
def test_a_mistake_gets_one_message_and_writes_nothing(options, message, tmp_path, capsys):
    data = pd.DataFrame({"x": range(20), "label": ["no", "y:es"] * 10, "same": 1, "vast": np.arange(20) * 1e200})
    data.to_parquet(tmp_path / "rows.parquet")
    words = shlex.split(options if "--response" in options else f"--response label {options}")
    assert execute(["tree", str(tmp_path / "rows.parquet"), "--output", str(tmp_path / "out"), "--quiet", *words]) == 2
    out, err = capsys.readouterr()
    assert message in err and err.count("\n") == 1 and not out
    assert not (tmp_path / "out").exists()
