"""Forests on awkward tables, and their options."""

import os
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics import r2_score, roc_auc_score

from tests.jobs.forests import figures, grown, importances, mixed, table_of
from treegauge.errors import UserError

pytestmark = pytest.mark.usefixtures("spark")


def predictions(result):
    return result.to_pandas("predictions").sort_values("row", ignore_index=True)


def test_rows_never_out_of_bag_are_left_out_and_weights_keep_the_bags():
    table = mixed(2_000).assign(row=np.arange(2_000), w=np.random.default_rng(1).choice([0.1, 1, 30], 2_000))
    options = {"trees": 3, "keep": ["row"], "predictors": ["a", "b", "colour"]}
    plain, weighted = grown(table, **options), grown(table, weight="w", **options)
    own, heavy = predictions(plain), predictions(weighted)
    met = own.prediction.notna()
    assert 1 - met.mean() == pytest.approx((1 - np.exp(-1)) ** 3, abs=0.03)
    assert figures(plain).cases == met.sum()
    assert figures(plain).r2 == pytest.approx(r2_score(own.y[met], own.prediction[met]), rel=1e-9)
    assert any("never out of bag" in note for note in plain.notes)
    assert heavy.prediction.notna().equals(met) and not np.allclose(heavy.prediction[met], own.prediction[met])
    expected = r2_score(heavy.y[met], heavy.prediction[met], sample_weight=table.w[met])
    assert figures(weighted).r2 == pytest.approx(expected, rel=1e-9)


def test_identical_rows_are_drawn_on_their_own_and_a_constant_response_has_no_r2():
    result = grown(pd.DataFrame({"x": [1.0] * 1_000, "z": "same", "y": 0.1}), trees=1)
    assert figures(result).cases == pytest.approx(368, abs=50)
    assert np.isnan(figures(result).r2) and figures(result).mse == 0
    assert table_of(result, "forest_curve").query("metric == 'r2'").estimate.isna().all()
    assert not importances(result)[["importance", "relative_importance"]].to_numpy().any()
    assert any("constant" in note for note in result.notes)


def test_the_closest_and_largest_values_can_be_parted(spark):
    pairs = {
        "huge": (1e308, 1.7e308),
        "next": (1.0, np.nextafter(1, 2)),
        "tiny": (0.0, 1e-8),
        "long": (2**24, 2**24 + 1),
    }
    sides = np.random.default_rng(0).integers(0, 2, (4, 400))
    table = pd.DataFrame({name: np.array(pair)[side] for (name, pair), side in zip(pairs.items(), sides, strict=True)})
    result = grown(table.assign(zero=np.where(sides[0], 0.0, -0.0), y=[1, 2, 4, 8] @ sides), predictors_per_split=1.0)
    assert figures(result).mse == 0
    for predictor, edges in zip(result.model.ensemble.predictors, result.model.ensemble.edges, strict=True):
        low, high = pairs.get(predictor.name, (np.inf, None))
        assert edges[0] == np.inf if high is None else low <= edges[0] < high


def test_the_scale_of_the_response_changes_nothing():
    table = mixed().assign(row=np.arange(400))
    plain, *others = (grown(table.assign(y=y), id="row") for y in (table.y, table.y + 1e9, table.y * 1e-6))
    for other in others:
        assert figures(other).r2 == pytest.approx(figures(plain).r2, abs=2e-3)
        assert_allclose(importances(other).relative_importance, importances(plain).relative_importance, atol=0.5)


def test_noise_with_many_levels_is_not_important():
    random = np.random.default_rng(0)
    table = mixed(3_000).assign(shop=random.integers(0, 500, 3_000).astype(str))
    assert importances(grown(table, trees=100)).relative_importance["shop"] < 1
    assert figures(grown(table.assign(y=random.normal(size=3_000)), trees=100)).r2 <= 0.02


def test_any_column_name_and_type(spark):
    table = mixed(300).rename(columns={"a": "a.b", "b": "x`y", "colour": "größe m²", "y": "Order"})
    table["price"] = [Decimal(f"{value:.2f}") for value in table["a.b"]]
    table["day"] = (pd.Timestamp("2024-01-01") + pd.to_timedelta(table.Order.round() * 9, "D")).dt.date
    table = table.assign(flag=table.noise > 0, name=[f"n{row}" for row in range(300)], blob=b"x", empty=np.nan)
    result = grown(table, response="Order", dependence=1)
    found = importances(result)
    assert set(found.index) == {"a.b", "x`y", "größe m²", "noise", "price", "day", "flag", "empty"}
    assert found.index[0] == "day" and figures(result).r2 > 0.9
    assert all(any(repr(name) in note for note in result.notes) for name in ("name", "blob"))
    curve = table_of(result, "dependence")
    assert curve.predictor_level.str.fullmatch(r"202\d-\d\d-\d\d").all()
    assert curve.prediction.iloc[-1] - curve.prediction.iloc[0] > 5


def test_over_a_thousand_predictors(tmp_path):
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.normal(size=(300, 1_100)), dtype=np.float32).add_prefix("x").mask(lambda own: own > 2)
    table = pd.concat([table, pd.DataFrame({"kind": random.choice(["p", "q"], 300)})], axis=1)
    table.assign(y=table.x777.fillna(2) + 3 * (table.kind == "p")).to_parquet(tmp_path / "wide.parquet")
    result = grown(tmp_path / "wide.parquet", predictors_per_split=0.5)
    assert list(importances(result).index[:2]) == ["kind", "x777"] and figures(result).r2 > 0.9


def test_classes_with_a_test_set_segments_groups_and_dependence(tmp_path):
    table = mixed(1_200).assign(row=np.arange(1_200))
    table = table.assign(y=np.where(table.y > 4, "<yes>", "no"), twin=-np.exp(table.a))
    options = {
        "test_fraction": 0.25,
        "by": ["colour"],
        "group_correlated": 0.9,
        "dependence": 5,
        "importance_rows": 500,
        "votes": True,
    }
    result = grown(table, id="row", event="<yes>", output=tmp_path, save_predictions=True, run_id="r", **options)
    saved = pd.read_parquet(tmp_path / "files" / "r" / "predictions").sort_values("row", ignore_index=True)
    assert list(saved) == ["row", "predicted_class", "probability_<yes>", "probability_no", "y", "validation"]
    assert_allclose((saved.validation == "test").groupby(saved.y).sum(), saved.groupby("y").size() / 4, atol=1)
    metrics = table_of(result, "metrics").query("metric == 'auc'").set_index(["validation", "segment_value"]).estimate
    for validation, own in saved.groupby("validation"):
        for segment, rows in ((np.nan, own), ("O'Brien", own[table.colour[own.index] == "O'Brien"])):
            expected = roc_auc_score(rows.y == "<yes>", rows["probability_<yes>"])
            assert expected == pytest.approx(metrics[validation].loc[[segment]].iloc[0], rel=1e-9)
        cells = table_of(result, "confusion").query("validation == @validation").set_index(["actual", "predicted"])
        assert cells.cases.to_dict() == own.groupby(["y", "predicted_class"]).size().to_dict()
        found = importances(result, validation)
        assert found.importance["a + twin"] > 1.3 * found.importance[["a", "twin"]].max() > 0
    votes = saved.query("validation == 'test'")["probability_<yes>"] * 30
    assert_allclose(votes, votes.round())
    assert sum("a sample of 500 of 900" in note for note in result.notes) == 1
    curve = table_of(result, "dependence")
    assert curve.query("predictor == 'colour'").set_index("predictor_level").prediction.idxmax() == "blue"
    assert curve.groupby("predictor").size().to_dict() == {"a": 30, "twin": 30, "noise": 30, "b": 5, "colour": 4}


def test_rows_that_belong_together_do_not_vouch_for_each_other():
    random = np.random.default_rng(0)
    customers = pd.DataFrame({"customer": np.arange(200), "x": random.normal(size=200), "y": random.normal(size=200)})
    table = customers.loc[customers.index.repeat(6)].assign(row=np.arange(1_200))
    assert figures(grown(table, predictors=["x"])).r2 > 0.8
    result = grown(table, predictors=["x"], together="customer", test_fraction=0.3, keep=["row", "customer"])
    assert figures(result).r2 < 0 and figures(result, "test").r2 < 0
    assert (predictions(result).groupby("customer").validation.nunique() == 1).all()
    assert figures(result, "test").cases == 360


def test_test_rows_never_reach_the_trees():
    table = mixed().assign(part=["train", "test"] * 200)
    changed = table.assign(y=table.y.where(table.part == "train", 99), a=table.a.where(table.part == "train", 0.123))
    one, other = grown(table, split="part", bag_size=0.5), grown(changed, split="part", bag_size=100)
    pd.testing.assert_series_equal(figures(one), figures(other), rtol=1e-9)
    assert figures(one, "test").r2 > 0.5 and figures(one, "test").cases == 200


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({}, {"predictors": ["color"]}, "'colour'"),
        ({}, {"predictors": ["y"]}, "would predict itself"),
        ({}, {"exclude": ["a", "b", "colour", "noise"]}, "No column is left"),
        ({"y": np.nan}, {}, "usable"),
        ({"y": [np.inf, *range(399)]}, {}, "infinite"),
        ({"y": ["p", "q"] * 200}, {"event": "r"}, "`event`"),
        ({"y": [f"c{row}" for row in range(400)]}, {}, "more than 100 classes"),
        ({"row": [7, *range(399)]}, {"id": "row"}, "repeats the value '7'"),
        ({}, {"group": {"g": ["a", "nois"]}}, "'noise'"),
        ({}, {"predictors_per_split": 5}, "there are 4 predictors"),
        ({}, {"bag_size": 10**6}, "out of bag"),
        ({}, {"test_fraction": 0.0001}, "no test rows"),
    ],
)
def test_bad_input_is_refused_and_nothing_is_written(tmp_path, change, options, message):
    with pytest.raises(UserError, match=message):
        grown(mixed().assign(**change), output=tmp_path / "out", **options)
    assert not os.listdir(tmp_path)
