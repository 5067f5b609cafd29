"""What is done once for each tree: listing its rows, and turning its splits into flat arrays."""

import numpy as np
from numba import int64, uint64

from treegauge.kernels.compiled import lean_kernel
from treegauge.kernels.flat import SUBSET, Tree
from treegauge.kernels.growth.state import MISSING


@lean_kernel
def list_rows(
    order: np.ndarray,
    repeats: np.ndarray,
    weight: np.ndarray,
    response: np.ndarray,
    rows: np.ndarray,
    cases: np.ndarray,
) -> int:
    """Write the rows that count at all, in this order, and return their number. `weight` may be empty."""
    taken = uint64(0)
    for row in order:
        rows[taken], cases[taken, 1] = row, response[row]
        cases[taken, 0] = repeats[row] * (weight[row] if len(weight) else 1.0)
        taken += uint64(repeats[row] > 0)
    return int64(taken)


@lean_kernel
def copy_splits(
    splits: np.ndarray, first: int, bins: np.ndarray, tree: Tree, below: np.ndarray, above: np.ndarray, gain: np.ndarray
) -> None:
    """Write them from the place `first` on."""
    for number in range(uint64(len(splits))):
        split, at = splits[number], uint64(first) + number
        midway = (split.cut + max(split.above, 1) - 1) >> 1 if split.above != MISSING else bins[split.predictor] - 1
        tree.cut[at] = split.cut if split.flags & SUBSET else midway
        tree.predictor[at], tree.flags[at] = split.predictor, split.flags
        below[at], above[at], gain[at] = split.cut, split.above, split.gain
        if len(tree.surrogate):
            tree.surrogate[at] = split.surrogate + len(tree.left) - 1 if split.surrogate else 0


@lean_kernel
def copy_nodes(nodes: np.ndarray, tree: Tree, risk: np.ndarray, tally: np.ndarray) -> None:
    for at in range(uint64(len(nodes))):
        node = nodes[at]
        tree.left[at], tree.value[at, 0], risk[at], tally[at] = node.left, node.value, node.risk, node.tally
