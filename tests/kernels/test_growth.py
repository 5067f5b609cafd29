import numpy as np
import pytest

from tests.kernels import reference
from treegauge.kernels.flat import SUBSET
from treegauge.kernels.growth.grower import Grower
from treegauge.kernels.growth.state import ABSOLUTE, GINI, GUIDE, MISSING, SQUARED, Rules, Table
from treegauge.kernels.pruning import parents
from treegauge.kernels.shares import packed_shares, spread_shares
from treegauge.kernels.stopping import add_stopped


def grown_at_random(seed, criterion, classes, *, rows=90, levels=(3, 5), missing=0.1, **changes):
    random = np.random.default_rng(seed)
    table, signal = reference.random_table(random, rows, missing=missing, levels=levels)
    response, weight = reference.classes_of(signal, classes), random.uniform(0.2, 3, rows)
    repeats = random.poisson(1.5, rows).astype(np.uint8)
    rules = Rules(criterion, classes, 4, 1, 2**31, 0, False, 0)._replace(**changes)
    grower = Grower(table, response, weight, rules)
    return grower, grower.grow(repeats), response, weight * repeats, repeats


@pytest.mark.parametrize(("criterion", "classes"), reference.CRITERIA)
@pytest.mark.parametrize("is_cart", [False, True])
def test_every_split_is_the_best_that_brute_force_finds(criterion, classes, is_cart):
    cart = {"min_leaf": 3, "skips_missing": True, "surrogates": 3} if is_cart else {}
    # Ordering levels is exact only without a smallest leaf, and not for medians.
    levels = (2,) if criterion == ABSOLUTE or (is_cart and classes < 3) else (3, 5)
    for seed, missing in enumerate((0, 0 if criterion == ABSOLUTE and not is_cart else 0.1, 0.0)):
        grower, grown, response, weight, repeats = grown_at_random(
            seed, criterion, classes, levels=levels, missing=missing, **cart
        )
        tree, table, rules = grown.tree, grower.table, grower.rules
        assert len(tree.left) > 9
        for node, rows in reference.rows_by_node(tree, table.codes, np.flatnonzero(repeats)).items():
            big_enough = repeats[rows].sum() >= rules.min_split
            best = reference.best_gain(table, rows, response, weight, repeats, rules) if big_enough else 0
            assert grown.gain[node] == pytest.approx(best, rel=1e-9, abs=1e-9)
            risk = reference.impurity(GINI if classes else criterion, response[rows], weight[rows])
            assert grown.risk[node] == pytest.approx(risk, rel=1e-9, abs=1e-9)
            if tree.left[node]:
                column = table.codes[tree.predictor[node]]
                known = rows[column[rows] != MISSING] if is_cart else rows
                left = np.array([not reference.turn(tree, node, table.codes[:, row]) for row in known])
                assert reference.gain(criterion, response[known], weight[known], left) == pytest.approx(best, rel=1e-9)


@pytest.mark.parametrize(("criterion", "classes"), [(SQUARED, 0), (GINI, 2), (GINI, 5), (ABSOLUTE, 0)])
def test_a_larger_tree_has_the_values_of_the_rows_that_reach_its_nodes(criterion, classes):
    grower, grown, response, weight, repeats = grown_at_random(
        1, criterion, classes, rows=1500, levels=(40, 2000), tries=2, min_split=30
    )
    for node, rows in reference.rows_by_node(grown.tree, grower.table.codes, np.flatnonzero(repeats)).items():
        value = grown.tree.value[node, 0]
        if classes:
            assert value == np.bincount(response[rows].astype(int), weight[rows]).argmax()
        elif criterion == SQUARED:
            assert value == pytest.approx(np.average(response[rows], weights=weight[rows]), rel=1e-12)
        else:
            assert weight[rows] @ np.abs(response[rows] - value) == pytest.approx(grown.risk[node])
            assert grown.risk[node] == pytest.approx(reference.impurity(ABSOLUTE, response[rows], weight[rows]))
        if grown.tree.left[node]:
            left = np.array([not reference.turn(grown.tree, node, grower.table.codes[:, row]) for row in rows])
            assert grown.gain[node] == pytest.approx(reference.gain(criterion, response[rows], weight[rows], left))


@pytest.mark.parametrize("classes", [0, 4])
@pytest.mark.parametrize("bins", [20, 700, 4_096, 9_000, 65_535])
def test_a_node_of_any_size_finds_the_best_cut_among_any_number_of_bins(classes, bins):
    random, rules = np.random.default_rng(bins), Rules(GINI if classes else SQUARED, classes, 2, 2, 1, 0, False, 0)
    for rows in (8, 9, 32, 33, 400):
        codes = np.append(random.integers(0, bins, rows - 3), [0, bins - 1, MISSING]).astype(np.uint16)
        table = Table(codes[None], np.array([bins]), np.array([False]))
        response = reference.classes_of(random.normal(size=rows), classes)
        weight, repeats = random.uniform(0.2, 3, rows), np.ones(rows, np.uint8)
        grower = Grower(table, response, weight, rules)
        best = reference.best_gain(table, np.arange(rows), response, weight, repeats, grower.rules)
        assert [grower.grow(repeats).gain[0] for _ in range(2)] == pytest.approx([best] * 2, rel=1e-9)


def test_many_levels_and_classes_take_the_best_ordering_of_one_class_against_the_rest():
    random = np.random.default_rng(3)
    column, response = random.integers(0, 14, 400), random.integers(0, 4, 400).astype(float)
    weight = random.uniform(1, 2, 400)
    table = Table(column[None].astype(np.uint16), np.array([14]), np.array([True]))
    grown = Grower(table, response, weight, Rules(GINI, 4, 2, 1, 1, 0, False, 0)).grow(np.ones(400, np.uint8))
    orders = [np.argsort(np.bincount(column, weight * (response == c)) / np.bincount(column, weight)) for c in range(4)]
    splits = [np.isin(column, order[:size]) for order in orders for size in range(1, 14)]
    assert grown.tree.flags[0] & SUBSET
    assert grown.gain[0] == pytest.approx(max(reference.gain(GINI, response, weight, left) for left in splits))


def test_a_node_tries_more_predictors_where_those_drawn_cannot_split_it():
    codes = np.zeros((50, 8), np.uint16)
    codes[17] = np.arange(8)
    table, rules = Table(codes, np.full(50, 8), np.zeros(50, bool)), Rules(SQUARED, 0, 2, 1, 2**31, 1, False, 0)
    tree = Grower(table, np.arange(8.0), None, rules).grow(np.ones(8, np.uint8), seed=5).tree
    assert sorted(tree.value[tree.left == 0, 0]) == list(range(8))


@pytest.mark.parametrize(("scale", "shift"), [(1e-200, 0), (1e150, 0), (1, 2.0**40)])
def test_the_units_of_the_response_do_not_change_the_tree(scale, shift):
    table, signal = reference.random_table(np.random.default_rng(0), 500, missing=0.05, levels=())
    rules, response = Rules(SQUARED, 0, 40, 1, 2**31, 2, False, 0), np.round(signal * 1024) / 1024
    plain, moved = (
        Grower(table, y, None, rules).grow(np.ones(500, np.uint8)).tree for y in (response, response * scale + shift)
    )
    assert plain.predictor.tolist() == moved.predictor.tolist()
    assert plain.cut.tolist() == moved.cut.tolist()


def test_a_grower_forgets_its_last_tree():
    grower, first, _, _, repeats = grown_at_random(0, GINI, 4, rows=600, tries=2)
    grower.grow(repeats[::-1].copy(), seed=1)
    for own, again in zip(first.tree, grower.grow(repeats).tree, strict=True):
        np.testing.assert_array_equal(own, again)


@pytest.mark.parametrize("names_predictors", [False, True])
def test_a_guide_regrows_the_top_of_the_same_tree(names_predictors):
    grower, whole, _, _, repeats = grown_at_random(2, GINI, 2, rows=400, skips_missing=True, surrogates=4, min_leaf=3)
    guide = np.empty(len(whole.tree.left), GUIDE)
    left, guide["predictor"] = guide["left"], whole.tree.predictor[: len(guide)] if names_predictors else -1
    left[:] = whole.tree.left
    left[left[0]] = left[left[left[0] + 1]] = left[left[left[0] + 1] + 1] = 0
    top = grower.grow(repeats, guide=guide)
    assert top.tree.left.tolist() == [1, 0, 3, 0, 0]
    assert top.gain[[0, 2]].tolist() == whole.gain[[0, 2]].tolist()


@pytest.mark.parametrize("classes", [2, 7])
def test_every_node_holds_its_classes_shares_and_its_tally(classes):
    grower, grown, response, weight, repeats = grown_at_random(
        4, GINI, classes, rows=600, tries=2, min_split=9, keeps_shares=True, describes_inner=True
    )
    shares = spread_shares(grown.tree, classes)
    for node, rows in reference.rows_by_node(grown.tree, grower.table.codes, np.flatnonzero(repeats)).items():
        expected = np.bincount(response[rows].astype(int), weight[rows], classes) / weight[rows].sum()
        np.testing.assert_allclose(shares[node], expected, atol=1e-12)
        assert grown.tally[node] == (repeats[rows].sum() if grown.tree.left[node] else len(rows))
    np.testing.assert_array_equal(spread_shares(packed_shares(grown.tree, shares), classes), shares)


@pytest.mark.parametrize(("criterion", "classes"), reference.CRITERIA)
def test_missing_against_known_is_tried_beside_the_other_splits(criterion, classes):
    grower, grown, response, weight, repeats = grown_at_random(
        5, criterion, classes, levels=(2,), missing=0.3, skips_missing=True, parts_missing=True, surrogates=2
    )
    table, parted = grower.table, 0
    for node, rows in reference.rows_by_node(grown.tree, table.codes, np.flatnonzero(repeats)).items():
        if grown.tree.left[node]:
            gaps = [column[rows] == MISSING for column in table.codes]
            gains = [reference.gain(criterion, response[rows], weight[rows], gap) for gap in gaps if 0 < gap.mean() < 1]
            best = max([*gains, reference.best_gain(table, rows, response, weight, repeats, grower.rules)])
            assert grown.gain[node] == pytest.approx(best, rel=1e-9)
            if grown.above[node] == MISSING:
                turns = [reference.turn(grown.tree, node, table.codes[:, row]) for row in rows]
                assert turns == gaps[grown.tree.predictor[node]].tolist()
                parted += 1
    assert parted


@pytest.mark.parametrize(("criterion", "classes"), [(SQUARED, 0), (GINI, 2), (GINI, 4)])
def test_a_split_on_many_levels_wins_only_with_its_discounted_gain(criterion, classes):
    winners = set()
    for seed in range(30):
        random = np.random.default_rng(seed)
        codes = np.stack([random.integers(0, 20, 300), random.integers(0, 40, 300)]).astype(np.uint16)
        response = reference.classes_of(codes[0] / 12 + codes[1] % 2 * 0.9 + random.normal(size=300), classes)
        weight, table = random.uniform(0.5, 2, 300), Table(codes, np.array([20, 40]), np.array([False, True]))
        rules, once = Rules(criterion, classes, 2, 1, 1, 0, False, 0), np.ones(300, np.uint8)
        alone = [Grower(Table(*(own[[at]] for own in table)), response, weight, rules).grow(once) for at in (0, 1)]

        y = np.eye(classes)[response.astype(int)] if classes else response[:, None]
        terms = weight[:, None] * (y - np.average(y, axis=0, weights=weight))
        levels = [codes[1] == level for level in np.unique(codes[1])]
        between = sum((terms[own].sum(axis=0) ** 2).sum() / weight[own].sum() for own in levels)
        squares = (terms**2).sum(axis=1)
        ratio = between / ((len(levels) - 1) * max(squares.sum() / weight.sum(), (squares / weight).mean()))
        credit = 1 - 0.5 / ratio if ratio > 1 and (len(levels) - 1) * (ratio - 1 - np.log(ratio)) > 2 else 0
        winner = int(credit * alone[1].gain[0] > alone[0].gain[0])

        grown = Grower(table, response, weight, rules._replace(hurdle=2.0)).grow(once)
        assert (grown.tree.predictor[0], grown.gain[0]) == (winner, pytest.approx(alone[winner].gain[0]))
        winners.add(winner)
    assert winners == {0, 1}


@pytest.mark.parametrize("classes", [0, 4])
def test_a_tree_cut_short_predicts_from_the_first_node_that_is_too_small(classes):
    grower, grown, *_ = grown_at_random(
        6, GINI if classes else SQUARED, classes, rows=300, keeps_shares=classes > 0, describes_inner=True
    )
    tree, codes, sizes = grown.tree, grower.table.codes.T, np.array([4, 10, 40, 1000])
    leaves, values = (
        np.array([reference.leaf(tree, row) for row in codes], np.uint32),
        spread_shares(tree, classes or 1),
    )
    sums, squares, rows = np.zeros((300, 4, classes or 1)), np.zeros((300, 4)), np.arange(300, dtype=np.uint32)
    shape = parents(tree.left), grown.tally, tree.value, tree.mixtures
    add_stopped(rows, leaves, *shape, sizes, sums, squares, np.empty(classes or 1))
    for place, size in enumerate(sizes):
        short = tree._replace(left=tree.left * (grown.tally >= size))
        expected = values[[reference.leaf(short, row) for row in codes]]
        np.testing.assert_allclose(sums[:, place], expected)
        np.testing.assert_allclose(squares[:, place], (expected**2).sum(axis=1))
