"""Forests on public tables: Minitab's published figures, scikit-learn's accuracy and a plain reference."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.datasets import load_breast_cancer
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import roc_auc_score

from tests.jobs.forests import figures, grown, importances, mixed, public, table_of
from tests.kernels.reference import leaf
from treegauge.jobs import forest
from treegauge.kernels.draws import Bags, donors

pytestmark = pytest.mark.usefixtures("spark")

HEART = Path(__file__).parents[3] / "shared" / "data" / "heart.csv"


def test_ames_housing():
    options = {"exclude": ["Order", "PID"], "trees": 300, "predictors_per_split": 0.3}
    result = grown(public("openintro/ames"), response="price", **options)
    assert figures(result).r2 >= 0.90
    assert list(importances(result).index[:3]) == ["Overall.Qual", "area", "Neighborhood"]
    largest = table_of(result, "residuals").iloc[0]
    assert (largest.data_pct, largest.cases) == (1, 30)
    assert largest.mse_pct == pytest.approx(36.39, abs=5)
    curve = table_of(result, "forest_curve").query("metric == 'r2'").set_index("trees").estimate
    assert curve[1] < curve[300] == pytest.approx(figures(result).r2, rel=1e-9)


@pytest.mark.skipif(not HEART.exists(), reason="the Cleveland heart disease data is not beside the checkout")
def test_heart_disease():
    continuous = {"age", "rest_bp", "cholesterol", "max_heart_rate", "old_peak", "disease"}
    categorical = sorted(set(pd.read_csv(HEART, nrows=0)) - continuous)
    result = grown(HEART, response="disease", event="Yes", categorical=categorical, trees=300, votes=True)
    assert figures(result, event="Yes").auc == pytest.approx(0.90, abs=0.015)
    assert set(importances(result).index[:3]) == {"major_vessels", "thal", "chest_pain"}
    cells = table_of(result, "confusion").set_index(["actual", "predicted"]).cases
    assert_allclose(cells[[("Yes", "Yes"), ("Yes", "No"), ("No", "Yes"), ("No", "No")]], [109, 30, 26, 138], atol=6)


@pytest.mark.parametrize(
    ("name", "response"), [("cancer", "target"), ("modeldata/credit_data", "Status"), ("modeldata/mlc_churn", "churn")]
)
def test_auc_is_that_of_scikit_learn(name, response):
    table = load_breast_cancer(as_frame=True).frame if name == "cancer" else public(name)
    coded = table.drop(columns=response).apply(lambda c: c if c.dtype.kind in "if" else c.astype("category").cat.codes)
    peer = RandomForestClassifier(200, oob_score=True, random_state=0).fit(coded, table[response])
    expected = roc_auc_score(table[response] == peer.classes_[1], peer.oob_decision_function_[:, 1])
    event = str(peer.classes_[1])
    result = grown(table, response=response, event=event, trees=200, min_split=2)
    assert figures(result, event=event).auc == pytest.approx(expected, abs=0.01)


def plain_terms(loss, outputs, rows, event):
    """Each row's loss. For the AUC, minus its DeLong placement among all pairs, and the AUC itself."""
    y, w = rows.response, rows.weight
    if loss in ("mse", "mad"):
        return np.abs(outputs[:, 0] - y) ** (2 if loss == "mse" else 1), None
    truth = y[:, None] == np.arange(outputs.shape[1])
    labels = range(outputs.shape[1]) if event is None else [event]
    if loss == "margin":
        return np.where(truth, -1, outputs).max(axis=1) - outputs[truth], None
    if loss == "brier":
        return ((outputs - truth)[:, labels] ** 2).mean(axis=1), None
    if loss == "log_loss":
        true = outputs[truth] if event is None else np.where(y == event, outputs[:, event], 1 - outputs[:, event])
        return -np.log(true.clip(1e-15, 1 - 1e-15)), None
    terms, outputs = np.zeros(len(y)), outputs.round(11)
    for label in labels:
        own, score = truth[:, label], outputs[:, label]
        wins = (np.sign(score[own, None] - score[~own]) + 1) / 2
        terms[own] -= np.average(wins, axis=1, weights=w[~own]) * w.sum() / w[own].sum() / len(labels)
        terms[~own] -= np.average(wins, axis=0, weights=w[own]) * w.sum() / w[~own].sum() / len(labels)
    return terms, np.mean([roc_auc_score(truth[:, label], outputs[:, label], sample_weight=w) for label in labels])


@pytest.mark.parametrize(
    ("classes", "loss", "options"),
    [
        (0, "mse", {}),
        (0, "mad", {"loss": "mad"}),
        (3, "margin", {"votes": True}),
        (2, "auc", {"min_split": 12}),
        (3, "auc", {"min_split": 12}),
        (3, "auc", {"event": "q", "votes": True, "loss": "auc"}),
        (3, "brier", {"loss": "brier", "min_split": 12}),
        (3, "log_loss", {"loss": "log_loss", "event": "p", "min_split": 40}),
    ],
)
def test_accuracy_and_importance_equal_a_plain_reference(monkeypatch, classes, loss, options):
    table, trials, engine = mixed(150).assign(w=np.arange(150) % 3 + 0.5), [], forest.permutation_importance
    table["y"] = pd.qcut(table.y, classes, labels=list("pqr"[:classes])).astype(str) if classes else table.y
    monkeypatch.setattr(forest, "permutation_importance", lambda *given: trials.append(given[3]) or engine(*given))
    result = grown(table, trees=4, weight="w", repeats=2, group={"pair": ["a", "colour"]}, seed=5, **options)

    blocks, trees = trials[0].blocks, list(result.model.ensemble.trees())
    rows, codes = blocks.rows(range(len(blocks))), blocks.codes(range(len(blocks))).T
    repeats = np.array([Bags(5, 1.0).repeats(tree, rows.key) for tree in range(4)])
    answers = []
    for tree, own in zip(trees, repeats, strict=True):
        # A leaf's shares are worked out anew, from the bag's rows that reach it.
        sums = np.zeros((len(tree.left), max(classes, 1)))
        np.add.at(sums, ([leaf(tree, row) for row in codes], blocks.strata(rows)), own * rows.weight)
        shares = sums / np.maximum(sums.sum(axis=1, keepdims=True), 1e-9)
        answers.append(
            tree.value if not classes else tree.value == np.arange(classes) if "votes" in options else shares
        )
    judged, event = (repeats == 0).any(axis=0), "pqr".index(options["event"]) if "event" in options else None
    rows, codes, is_out = rows.where(judged), codes[judged], (repeats == 0).T[judged]

    def terms(codes):
        outputs = [
            np.array([own[leaf(tree, row)] for tree, own in zip(trees, answers, strict=True)])[out].mean(axis=0)
            for row, out in zip(codes, is_out, strict=True)
        ]
        return plain_terms(loss, np.array(outputs), rows, event)

    (base, auc), found, weight = terms(codes), importances(result), rows.weight
    assert figures(result, event="p").cases == pytest.approx(weight.sum())
    assert loss != "mse" or figures(result).mse == pytest.approx(np.average(base, weights=weight), rel=1e-9)
    for name, members in {"a": [0], "b": [1], "colour": [2], "noise": [3], "pair": [0, 2]}.items():
        rises, fall = np.zeros(len(base)), 0
        for repeat in range(2):
            shuffled = codes.copy()
            shuffled[:, members] = codes[donors(rows.key, 5, "shuffle", repeat, name)][:, members]
            own, own_auc = terms(shuffled)
            rises, fall = rises + (own - base) / 2, fall + (auc - own_auc) / 2 if auc else 0
        variance = 0
        for own in (rows.response == label for label in range(classes)) if auc else [weight > 0]:
            apart = weight[own] * (rises[own] - np.average(rises[own], weights=weight[own])) / weight.sum()
            variance += apart @ apart * own.sum() / (own.sum() - 1)
        expected = [fall if auc else np.average(rises, weights=weight), np.sqrt(variance)]
        assert_allclose(found.loc[name, ["raw_importance", "std_error"]].astype(float), expected, rtol=1e-9)
    largest = found.importance.drop("pair").max()
    assert_allclose(found.relative_importance, 100 * found.raw_importance.clip(lower=0) / largest, atol=1e-6)
    assert found.importance_rank.isna().tolist() == [False] * 4 + [True]
