"""Pruning and validation, against scikit-learn's trees and plain arithmetic."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics import r2_score, roc_auc_score
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from tests.jobs.tree_support import figures, grow, leaves, mixed, numbers, table

pytestmark = pytest.mark.usefixtures("spark")

X, DATA = list("abc"), numbers(600)
# In a small node, two predictors can part the training rows alike and the held-out rows differently.
ROOMY = {"min_samples_leaf": 25}


def fitted(kind, data, response, **options):
    options = {"min_samples_split": 10, "min_samples_leaf": 3, "random_state": 0} | options
    return kind(**options).fit(data[X], data[response], sample_weight=data.w)


def path(kind, data, response, **options):
    found = fitted(kind, data, response, **options).cost_complexity_pruning_path(data[X], data[response], data.w)
    # Rounding in the weights makes scikit-learn split some pure nodes, and list the undoing of that as steps.
    is_real = np.append(True, found.ccp_alphas[1:] > 1e-15)
    return found.ccp_alphas[is_real], found.impurities[is_real]


def matched(kind, data, response, complexity, most_leaves):
    """The pruning at this complexity, or the largest after it that is small enough."""
    for alpha in [complexity, *(own * 1.000001 for own in path(kind, data, response, **ROOMY)[0] if own > complexity)]:
        if (tree := fitted(kind, data, response, ccp_alpha=alpha, **ROOMY)).get_n_leaves() <= most_leaves:
            return tree


def held_out(kind, response, pruning, predict):
    """For each candidate, every row's prediction from the other folds."""
    alphas = pruning.complexity.to_numpy()
    for complexity, most in zip([1e9, *np.sqrt(alphas[1:] * alphas[:-1])], pruning.leaves, strict=True):
        trees = [matched(kind, DATA[DATA.part != fold], response, complexity, most) for fold in range(4)]
        yield np.array([predict(tree, DATA[X]) for tree in trees])[DATA.part, DATA.row]


def smallest_within_one_error(pruning):
    best = pruning.loc[pruning.validation_cost.idxmin()]
    return pruning.leaves[pruning.validation_cost <= best.validation_cost + best.std_error].min()


@pytest.mark.parametrize(
    ("kind", "response", "options", "theirs"),
    [
        (DecisionTreeRegressor, "y", {}, {}),
        (DecisionTreeRegressor, "y", {"criterion": "absolute"}, {"criterion": "absolute_error"}),
        (DecisionTreeClassifier, "label", {"criterion": "probability", "priors": "data"}, {}),
    ],
)
def test_the_sequence_is_scikit_learns(kind, response, options, theirs):
    if theirs:
        # Medians tie: a row between two of them costs the same on either side.
        options, theirs = options | {"min_leaf": 25}, theirs | ROOMY
    result = grow(DATA, response=response, predictors=X, weight="w", no_validation=True, **options)
    pruning, (alphas, impurities) = table(result, "pruning")[::-1], path(kind, DATA, response, **theirs)
    assert len(pruning) > 10
    assert_allclose(pruning.complexity, alphas, rtol=1e-7, atol=1e-12)
    assert_allclose(pruning.training_cost, impurities, rtol=1e-9)
    assert pruning.chosen.tolist() == [True] + [False] * (len(pruning) - 1)
    assert pruning.validation_cost.isna().all() and set(table(result, "metrics").validation) == {"training"}


def test_a_regression_is_cross_validated_by_a_tree_for_each_fold():
    result = grow(DATA, response="y", predictors=X, weight="w", fold="part", min_leaf=25)
    pruning, share = table(result, "pruning"), DATA.w.to_numpy() / DATA.w.sum()
    predictions = np.array(list(held_out(DecisionTreeRegressor, "y", pruning, DecisionTreeRegressor.predict)))
    losses = (predictions - DATA.y.to_numpy()) ** 2
    assert_allclose(pruning.validation_cost, losses @ share, rtol=1e-9)
    assert_allclose(pruning.std_error, np.sqrt((losses - (losses @ share)[:, None]) ** 2 @ share**2), rtol=1e-9)
    (chosen,) = np.flatnonzero(pruning.chosen)
    assert 1 < pruning.leaves[chosen] == smallest_within_one_error(pruning) == len(leaves(result))
    assert figures(result, "kfold").r2 == pytest.approx(r2_score(DATA.y, predictions[chosen], sample_weight=DATA.w))
    assert set(table(result, "residuals").validation) == {"training", "kfold"}
    tree = fitted(DecisionTreeRegressor, DATA, "y", ccp_alpha=pruning.complexity[chosen] * 1.000001, **ROOMY).tree_
    theirs = [tree.weighted_n_node_samples, tree.value.ravel(), np.sqrt(tree.impurity)]
    assert_allclose(table(result, "nodes")[["cases", "prediction", "std_dev"]].T, theirs, rtol=1e-9)


def test_the_k_fold_gain_comes_from_the_folds_own_trees():
    options = {"criterion": "probability", "priors": "data", "select": "min", "min_leaf": 25, "surrogates": 0}
    result = grow(DATA, response="label", event="top", predictors=X, weight="w", fold="part", **options)
    pruning, kind = table(result, "pruning"), DecisionTreeClassifier
    shares = np.array(list(held_out(kind, "label", pruning, kind.predict_proba)))
    brier = ((shares - (DATA.label.to_numpy()[:, None] == ["low", "mid", "top"])) ** 2).sum(axis=2)
    assert_allclose(pruning.validation_cost, np.average(brier, axis=1, weights=DATA.w), rtol=1e-9)
    (chosen,) = np.flatnonzero(pruning.chosen)
    assert chosen == pruning.validation_cost.idxmin()
    top = shares[chosen, :, 2]
    assert_allclose(table(result, "gain", validation="kfold").threshold, np.unique(top)[::-1], rtol=1e-9)
    assert figures(result, "kfold").auc == pytest.approx(roc_auc_score(DATA.label == "top", top, sample_weight=DATA.w))
    tree = fitted(kind, DATA, "label", ccp_alpha=pruning.complexity[chosen] * 1.000001, **ROOMY).tree_
    importance = table(result, "importance").set_index("predictor").importance[X]
    assert_allclose(importance, tree.compute_feature_importances(normalize=False), rtol=1e-9)


@pytest.mark.parametrize("criterion", ["gini", "entropy"])
def test_priors_and_costs_drive_splits_labels_and_pruning(criterion):
    classes, priors = np.array(["low", "mid", "top"]), np.array([0.2, 0.5, 0.3])
    costs = np.array([[0, 1, 4], [0.5, 0, 1], [6, 1, 0]])
    options = {"priors": ["top=0.3", "low=0.2", "mid=0.5"], "costs": ["low:top=4", "mid:low=0.5", "top:low=6"]}
    options |= {"criterion": criterion, "test_where": "part = 0", "min_leaf": 25, "id": "row"}
    result = grow(DATA, response="label", predictors=X, weight="w", **options)
    rows = DATA.merge(result.predictions.toPandas().drop(columns="label"), on="row")
    rows["actual"], rows["predicted"] = (np.searchsorted(classes, rows[name]) for name in ("label", "predicted_class"))
    rows["share"] = rows.w / rows.groupby(["validation", "label"]).w.transform("sum")
    rows["loss"] = costs[rows.actual, rows.predicted]
    training, test = rows[rows.part > 0], rows[rows.part == 0]

    altered = training.assign(w=training.share * (priors * costs.sum(axis=1))[training.actual])
    theirs = fitted(DecisionTreeClassifier, altered, "label", criterion=criterion, **ROOMY)
    assert len(leaves(result)) > 2
    assert (training.groupby(theirs.apply(training[X])).terminal_node.nunique() == 1).all()
    for _, node in training.groupby("terminal_node"):
        assert node.predicted.iloc[0] == ((node.share * priors[node.actual]).to_numpy() @ costs[node.actual]).argmin()
        assert node.probability_top.iloc[0] == pytest.approx(np.average(node.label == "top", weights=node.w))

    pruning = table(result, "pruning")
    chosen, expected = (
        pruning[pruning.chosen].iloc[0],
        [own.share * own.loss @ priors[own.actual] for own in (training, test)],
    )
    assert chosen.leaves == smallest_within_one_error(pruning)
    assert_allclose([chosen.training_cost, chosen.validation_cost], expected, rtol=1e-9)
    deviation = test.loss - (test.share * test.loss).groupby(test.label).transform("sum")
    assert chosen.std_error == pytest.approx(np.linalg.norm(priors[test.actual] * test.share * deviation))
    assert figures(result, "test_as_trained").relative_cost == pytest.approx(expected[1] / (priors @ costs).min())
    assert set(table(result, "gain").validation) == {"training", "test", "test_as_trained"}
    assert table(result, "node_classes", validation="test", node_id="1").cases.sum() == pytest.approx(test.w.sum())
    assert any("a little hopeful" in note for note in result.notes)


def test_twoing_parts_the_classes_into_two_even_groups():
    # Gini takes the one large class off first.
    data = numbers(400).assign(label=lambda rows: np.repeat(list("PQRS"), [160, 40, 100, 100]))
    data = data.assign(a=data.label != "P", b=data.label > "Q")
    for criterion, first in ("gini", "a = true"), ("twoing", "b = true"):
        options = {"criterion": criterion, "priors": "data", "max_depth": 1, "no_validation": True}
        assert first in set(table(grow(data, response="label", predictors=X, **options), "nodes").condition)


def test_a_fold_is_judged_as_its_own_test_set_would_be():
    """Folds' trees walk codes and a test set is walked on values: here with missing values and levels."""
    data = mixed(900).assign(part=lambda rows: rows.row % 2)
    options = {"response": "y", "exclude": ["label", "part"], "id": "row", "max_depth": 2, "leaves": 4, "surrogates": 0}
    halves = [grow(data, test_where=f"part = {part}", **options) for part in (0, 1)]
    folded = grow(data, fold="part", **options)
    assert figures(folded, "kfold").mse == pytest.approx(np.mean([figures(half, "test").mse for half in halves]))
