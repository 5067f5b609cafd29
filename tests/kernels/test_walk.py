import pickle
from dataclasses import replace

import numpy as np
import pytest

from tests.kernels import reference
from treegauge.data.predictors import Predictor
from treegauge.kernels.codes import encode, midway
from treegauge.kernels.draws import Bags, donors, mix
from treegauge.kernels.growth.grower import Grower
from treegauge.kernels.growth.state import GINI, MISSING, SQUARED, Rules, Table
from treegauge.models.ensemble import Ensemble, InMemory
from treegauge.models.model import Shuffle

ROWS = 200
KEYS = mix(np.arange(ROWS, dtype=np.uint64))


def forest(classes, output, levels, trees=4, surrogates=0):
    random = np.random.default_rng(len(levels) + classes)
    table, signal = reference.random_table(random, ROWS, missing=0.1, levels=levels)
    rules = Rules(GINI if classes else SQUARED, classes, 2, 1, 2**31, 2, surrogates > 0, surrogates)
    grower = Grower(table, reference.classes_of(signal, classes), None, rules)
    grown = [grower.grow(Bags(0, 1.0).repeats(number, KEYS), number).tree for number in range(trees)]
    if output == "shares":
        grown = [tree._replace(value=random.dirichlet(np.ones(classes), len(tree.left))) for tree in grown]
    predictors = [
        Predictor(str(at), "level", tuple(map(str, range(bins)))) if is_level else Predictor(str(at), "number")
        for at, (bins, is_level) in enumerate(zip(table.bins, table.is_level, strict=True))
    ]
    return Ensemble(predictors, tuple("abcd"[:classes]) or None, (), output, [InMemory(grown)]), table.codes


def predict_plainly(model, codes):
    outputs = np.full((model.tree_count, ROWS, len(model.classes or "x")), np.nan)
    for number, tree in enumerate(model.trees()):
        in_bag = Bags(0, 1.0).repeats(number, KEYS) if model.out_of_bag else np.zeros(ROWS)
        for row in np.flatnonzero(in_bag == 0):
            value = tree.value[reference.leaf(tree, codes[:, row])]
            outputs[number, row] = np.arange(len(model.classes)) == value[0] if model.output == "vote" else value
    return np.ma.masked_invalid(outputs).mean(axis=0).filled(np.nan)


@pytest.mark.parametrize(("classes", "output"), [(0, "mean"), (2, "vote"), (4, "vote"), (3, "shares")])
@pytest.mark.parametrize(
    "shape", [{"levels": ()}, {"levels": (5, 130, 3000)}, {"levels": (9,), "trees": 1, "surrogates": 3}]
)
def test_the_fast_walk_equals_permuting_and_predicting_again(classes, output, shape):
    model, codes = forest(classes, output, **shape)
    model = model if "surrogates" in shape else replace(model, out_of_bag=(Bags(0, 1.0), KEYS))
    sets = [[at] for at in range(1, len(codes))] + [[0, 3, 4], [2, len(codes) - 1]]
    shuffles = [Shuffle(members, donors(KEYS, 0, number)) for number, members in enumerate(sets)]
    base, *shuffled = model.predict_shuffled(codes, shuffles)
    np.testing.assert_allclose(base, predict_plainly(model, codes), atol=1e-12)
    np.testing.assert_array_equal(base, model.predict(codes))
    for found, (members, order) in zip(shuffled, shuffles, strict=True):
        changed = codes.copy()
        changed[members] = codes[members][:, order]
        np.testing.assert_allclose(found, predict_plainly(model, changed), atol=1e-12)


@pytest.mark.parametrize("shape", [{"levels": ()}, {"levels": (5, 3000)}, {"levels": (9,), "surrogates": 3}])
def test_wide_codes_and_a_model_sent_to_a_task_reach_the_same_leaves(shape):
    model, codes = forest(0, "mean", **shape)
    wide = np.where(codes == MISSING, 2**32 - 1, codes.astype(np.uint32))
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(model)).leaves(wide), model.leaves(codes))


def test_subsets_past_the_room_for_bits_are_looked_up():
    random = np.random.default_rng(0)
    codes, response = random.integers(1_000, size=(4, 60_000), dtype=np.uint16), random.normal(size=60_000)
    table = Table(codes, np.full(4, 1_000), np.full(4, True))
    tree = Grower(table, response, None, Rules(SQUARED, 0, 2, 1, 2**31, 2, False, 0)).grow(np.ones(60_000)).tree
    assert np.count_nonzero(tree.left) * 1_000 > 2**24
    predictors = [Predictor(str(at), "level", tuple(map(str, range(1_000)))) for at in range(4)]
    rows = np.where(random.random((4, ROWS)) < 0.05, MISSING, codes[:, :ROWS]).astype(np.uint16)
    found = Ensemble(predictors, None, (), "mean", [InMemory([tree])]).leaves(rows)
    assert found.tolist() == [reference.leaf(tree, row) for row in rows.T]


@pytest.mark.parametrize("count", [0, 1, 2, 3, 100, 4097])
def test_a_code_counts_the_edges_below_its_value(count):
    random = np.random.default_rng(count)
    edges = np.sort(random.normal(size=count))
    values = np.concatenate([random.normal(size=600), edges, [np.inf, -np.inf, np.nan]])
    expected = np.where(np.isnan(values), MISSING, np.searchsorted(edges, values))
    np.testing.assert_array_equal(encode(values[None], [edges])[0], expected)


def test_a_threshold_is_finite_and_separates_its_neighbours():
    low = np.array([1e308, 1.0, 0.0, -np.inf, -np.inf, 5.0, -1.7e308, 16777216.0, 2.0])
    high = np.array([1.7e308, np.nextafter(1, 2), 5e-324, 3.0, np.inf, np.inf, 1.7e308, 16777217.0, 3.0])
    between = midway(low, high)
    assert (np.isfinite(between) & (low <= between) & (between < high)).all()
    assert between[-1] == 2.5
