from fractions import Fraction

import numpy as np
import pytest
from numpy.testing import assert_allclose

from treegauge.kernels.pruning import add_losses, cut_back, parents, prune


def random_tree(random, splits, *, whole):
    """Whole costs give many ties, and splits that save nothing."""
    left, leaves = np.zeros(2 * splits + 1, np.uint32), [0]
    for child in range(1, len(left), 2):
        left[leaves.pop(random.integers(len(leaves)))] = child
        leaves += [child, child + 1]
    cost = random.integers(0, 4, len(left)).astype(float) if whole else random.exponential(size=len(left))
    for node in np.flatnonzero(left)[::-1]:
        cost[node] += cost[left[node]] + cost[left[node] + 1]
    return left, cost


def leaves_under(left, split, node=0):
    if node not in split:
        return [node]
    return leaves_under(left, split, left[node]) + leaves_under(left, split, left[node] + 1)


def plainly_pruned(left, cost):
    """Breiman's weakest links, in exact arithmetic."""
    cost, split, complexity = list(map(Fraction, cost)), set(np.flatnonzero(left)), 0

    def links():
        below = {node: leaves_under(left, split, node) for node in split}
        return {node: (cost[node] - sum(cost[at] for at in own)) / (len(own) - 1) for node, own in below.items()}

    while True:
        split -= {node for node, link in links().items() if link <= complexity}
        for node in sorted(split - {0}):
            split -= set() if parents(left)[node] in split else {node}
        leaves = leaves_under(left, split)
        yield float(complexity), len(leaves), float(sum(cost[at] for at in leaves)), set(split)
        if not split:
            return
        complexity = min(links().values())


@pytest.mark.parametrize("whole", [False, True])
def test_the_sequence_is_that_of_the_weakest_links(whole):
    for seed in range(40):
        left, cost = random_tree(np.random.default_rng(seed), seed, whole=whole)
        complexity, leaves, costs, splits = zip(*plainly_pruned(left, cost), strict=True)
        # Sevenths round, so that tied links are not equal as doubles.
        found = prune(left, cost / 7)
        assert found.leaves.tolist() == list(leaves)
        assert_allclose([found.complexity * 7, found.cost * 7], [complexity, costs], rtol=1e-9)
        assert [set(np.flatnonzero(found.step > step)) for step in range(len(leaves))] == list(splits)


@pytest.mark.parametrize("deeper_saves_more", [False, True])
def test_a_chain_of_a_million_splits(deeper_saves_more):
    splits = 1_000_000
    left, cost = np.zeros(2 * splits + 1, np.uint32), np.zeros(2 * splits + 1)
    left[:-1:2], saved = np.arange(1, len(left), 2), np.arange(1.0, splits + 1)
    cost[:-1:2] = np.cumsum(saved[::-1] if deeper_saves_more else saved)[::-1]
    found = prune(left, cost)
    assert np.array_equal(found.leaves, [splits + 1, 1] if deeper_saves_more else np.arange(splits + 1, 0, -1))
    assert np.array_equal(found.complexity[1:], [saved.mean()] if deeper_saves_more else saved)


def test_cutting_back_keeps_the_leaves_in_their_order():
    left, cost = random_tree(np.random.default_rng(0), 60, whole=False)
    found = prune(left, cost)
    for step in range(len(found.leaves)):
        smaller, kept = cut_back(left, found.step > step)
        expected = leaves_under(left, set(np.flatnonzero(found.step > step)))
        assert np.flatnonzero(kept)[leaves_under(smaller, set(np.flatnonzero(smaller)))].tolist() == expected


@pytest.mark.parametrize("power", [0, 1, 2])
def test_losses_equal_those_of_each_pruning_walked_alone(power):
    random = np.random.default_rng(power)
    left, cost = random_tree(random, 50, whole=False)
    found, parent, classes = prune(left, cost), parents(left), 1 if power else 3
    reached, weight = random.choice(np.flatnonzero(left == 0), 300).astype(np.uint32), random.random(300)
    response = random.normal(size=300) if power else random.integers(classes, size=300).astype(float)
    table, changes = random.random((len(left), classes)), np.zeros((len(found.leaves), classes, 3))
    add_losses(reached, response, weight, parent, found.step.astype(np.int64), table, power, changes)
    label = np.zeros(300, int) if power else response.astype(int)
    for step, sums in enumerate(changes.cumsum(axis=0)):
        while (rises := (reached > 0) & (found.step[parent[reached]] <= step)).any():
            reached = np.where(rises, parent[reached], reached)
        loss = abs(response - table[reached, 0]) ** power if power else table[reached, label]
        expected = [np.bincount(label, terms) for terms in (weight * loss, weight**2 * loss, (weight * loss) ** 2)]
        assert_allclose(sums.T, expected, rtol=1e-9)
