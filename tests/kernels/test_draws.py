import numpy as np
import pytest
from scipy import stats

from treegauge.kernels.draws import Bags, donors, mix

KEYS = np.sort(mix(np.arange(200_000, dtype=np.uint64)))


@pytest.mark.parametrize("rate", [0.05, 1.0, 6.0])
def test_bags_are_poisson_and_independent_between_trees(rate):
    first, second = (Bags(7, rate).repeats(tree, KEYS) for tree in (0, 1))
    np.testing.assert_allclose(
        np.bincount(first, minlength=30) / len(KEYS), stats.poisson.pmf(range(30), rate), atol=3e-3
    )
    assert abs(np.corrcoef(first, second)[0, 1]) < 0.01


def test_the_rows_left_out_are_those_never_drawn():
    bags = Bags(3, 1.0)
    repeats = np.array([bags.repeats(tree, KEYS) for tree in range(3)])
    np.testing.assert_array_equal(bags.left_out(2, KEYS), np.flatnonzero(repeats[2] == 0))
    np.testing.assert_array_equal(bags.ever_left_out(3, KEYS), (repeats == 0).any(axis=0))


def test_every_permutation_is_equally_likely():
    counts = np.unique([donors(KEYS[:4], 0, number) for number in range(4800)], axis=0, return_counts=True)[1]
    assert len(counts) == 24
    assert stats.chisquare(counts).pvalue > 0.001
    np.testing.assert_array_equal(np.sort(donors(KEYS, 0, "x")), np.arange(len(KEYS)))
