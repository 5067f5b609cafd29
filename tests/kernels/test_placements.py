import numpy as np
import pytest

from treegauge.kernels.placements import placements


@pytest.mark.parametrize("seed", range(12))
def test_placements_are_those_of_every_pair(seed):
    random = np.random.default_rng(seed)
    spread = random.random(400)
    # Even, heavily tied, crowded near 0, and crowded into one bucket.
    scores = [spread, spread.round(1), (spread**12).round(9), 0.5 + spread.round(3) * 1e-6][seed % 4]
    is_event, weight = random.random(400) < [0.01, 0.3, 0.9][seed % 3], random.uniform(0.1, 3, 400)
    is_event[:2] = True, False
    wins = (np.sign(scores[is_event, None] - scores[~is_event]) + 1) / 2
    found = placements(scores, is_event, weight)
    np.testing.assert_allclose(found[is_event], np.average(wins, axis=1, weights=weight[~is_event]), atol=1e-12)
    np.testing.assert_allclose(found[~is_event], np.average(wins, axis=0, weights=weight[is_event]), atol=1e-12)


def test_only_rounding_is_taken_for_a_tie():
    scores = np.array([0.1 + 0.2, 0.3, 0.3 - 2e-12])
    assert placements(scores, np.array([True, False, False]), np.ones(3)).tolist() == [0.75, 0.5, 1.0]
