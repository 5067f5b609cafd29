"""Passes over a tree's nodes. A child comes after its parent, so each is one loop."""

import numpy as np

from treegauge.kernels.compiled import lean_kernel


@lean_kernel
def sum_upward(left: np.ndarray, totals: np.ndarray) -> None:
    """Make each inner node's row of `totals` the sum of its children's."""
    for node in range(len(left) - 1, -1, -1):
        for column in range(totals.shape[1] if left[node] else 0):
            totals[node, column] = totals[left[node], column] + totals[left[node] + 1, column]
