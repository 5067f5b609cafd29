"""`score --reasons`, against a plain walk down each tree."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from sklearn.linear_model import LinearRegression

import treegauge
from tests.jobs.tree_support import grow, mixed
from tests.models.made_up import probabilities, scored
from treegauge.kernels.flat import MISSING_LEFT, REVERSED, SUBSET
from treegauge.kernels.shares import spread_shares
from treegauge.models.pandas_values import pandas_values
from treegauge.models.rules import level_sides

pytestmark = pytest.mark.usefixtures("spark")

NEW = mixed(150, seed=1)


def side_of(model, tree, split, row):
    value = row[tree.predictor[split]]
    if tree.flags[split] & SUBSET:
        return next((side for side, levels in enumerate(level_sides(tree, split)) if value in levels), None)
    if not np.isnan(value):
        above = value > model.thresholds[tree.predictor[split]][tree.cut[split]]
        return int(above != bool(tree.flags[split] & REVERSED))


def reference(model, row, label):
    """The baseline, and each predictor's contribution."""
    baseline, sums = 0.0, np.zeros(len(row))
    for tree in model.trees():
        value, node = tree.value[:, 0], 0
        if model.classes:
            value = (
                1.0 * (value == label) if model.output == "vote" else spread_shares(tree, len(model.classes))[:, label]
            )
        baseline += value[0]
        while tree.left[node]:
            split = node
            while (side := side_of(model, tree, split, row)) is None and len(tree.surrogate) and tree.surrogate[split]:
                split = tree.surrogate[split]
            if side is None:
                split, side = node, int(not tree.flags[node] & MISSING_LEFT)
            child = tree.left[node] + side
            sums[tree.predictor[split]] += value[child] - value[node]
            node = child
    return baseline / model.tree_count, sums / model.tree_count


@pytest.mark.parametrize(
    ("name", "event"),
    [
        ("forest of numbers", None),
        ("forest of two classes", "NO"),
        ("forest of three classes", None),
        ("forest of votes", "mid"),
        ("tree of two classes", None),
        ("tree of three classes", "top"),
    ],
)
def test_contributions_follow_the_paths_and_add_up(grown, training, name, event):
    result, saved = grown(name)
    model, found = result.model, scored(NEW, saved, reasons=99, event=event)
    reasons, moved = found.filter(like="reason_"), found.filter(like="contribution_").to_numpy()
    labels, expected = np.zeros(len(NEW), int), found.get("prediction")
    if model.classes:
        labels = np.array([model.classes.index((event or own).lower()) for own in found.predicted_class])
        expected = probabilities(found)[np.arange(len(NEW)), labels]
    assert moved.shape[1] == 7 and (np.diff(abs(moved)) <= 0).all() and (reasons.isna() == (moved == 0)).all(axis=None)
    np.testing.assert_allclose(found.baseline + moved.sum(axis=1), expected, atol=1e-12)

    values, _ = pandas_values(NEW, model.ensemble.predictors, [])
    for at, (row, label) in enumerate(zip(values.T, labels, strict=True)):
        baseline, sums = reference(model.ensemble, row, label)
        own = dict(zip(reasons.iloc[at], moved[at], strict=True))
        assert [found.baseline[at], *(own.get(name, 0) for name in model.predictors)] == pytest.approx(
            [baseline, *sums], abs=1e-12
        )
    # Any inner values would add up. True ones start from the training rows' mean.
    if "votes" not in name:
        response = training.band if "three" in name else training.label
        means = (
            response.value_counts(normalize=True)[model.classes].to_numpy() if model.classes else [training.y.mean()]
        )
        np.testing.assert_allclose(found.baseline, np.take(means, labels), atol=0.04 if "forest" in name else 1e-12)


def test_a_few_reasons_are_the_first_of_all_and_change_no_prediction(grown):
    result, _ = grown("forest of two classes")
    two, every = (scored(NEW.assign(baseline=1), result, keep="baseline", reasons=count) for count in (2, 7))
    assert list(two)[-5:] == ["baseline", "reason_1", "contribution_1", "reason_2", "contribution_2"]
    assert "input_baseline" in two
    assert_frame_equal(two, every[two.columns], check_exact=True)
    assert (probabilities(two) == result.model.predict_proba(NEW)).all()


def test_a_surrogate_that_places_the_row_is_its_reason():
    x = np.arange(40.0)
    tree = grow(
        pd.DataFrame({"income": x, "spend": x // 3, "y": 10.0 * (x >= 10)}), response="y", task="regression", leaves=2
    )
    rows = pd.DataFrame({"row": range(3), "income": [30, None, None], "spend": [0, 0, None]})
    found = scored(rows, tree, reasons=1)
    assert found.baseline.tolist() == [7.5] * 3
    assert found[["reason_1", "contribution_1"]].values.tolist() == [["income", 2.5], ["spend", -7.5], ["income", 2.5]]


def test_what_cannot_be_explained_is_refused_and_nothing_is_written(grown, tmp_path):
    old, rows = Path(__file__).with_name("format_1"), pd.DataFrame({"x": [1.0, 2.0]})
    for data, options, message in [
        (rows, {"model": LinearRegression().fit(rows, rows.x)}, "another library's model"),
        (old / "rows.parquet", {"model": old / "forest"}, "Grow and save it again"),
        (old / "rows.parquet", {"model": treegauge.load_model(old / "tree")}, "Grow and save it again"),
        (NEW, {"model": grown("forest of numbers")[0], "event": "yes"}, "predicts numbers"),
        (NEW, {"model": grown("forest of two classes")[0], "event": "maybe"}, "no class 'maybe'. It has 'no'"),
        (NEW, {"model": grown("forest of two classes")[0], "event": "yes", "reasons": 0}, "Give both"),
    ]:
        with pytest.raises(treegauge.UserError, match=message):
            treegauge.score(data, **{"reasons": 3} | options, output=tmp_path / "out", quiet=True)
        assert not (tmp_path / "out").exists()
