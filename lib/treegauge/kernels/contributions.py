"""What each predictor added to a prediction: the changes in node value between a row's leaf and the root."""

import numpy as np
from numba import uint64

from treegauge.kernels.compiled import inlined, lean_kernel
from treegauge.kernels.flat import Tree
from treegauge.kernels.instructions import prefetch
from treegauge.kernels.routing import UNPLACED, side_of

# As in the walk, many rows move in lock step, so that their cache misses overlap.
_LANES = 64
_STEP = np.dtype([("parent", "u4"), ("predictor", "u4"), ("change", "f8")])


def add_contributions(
    tree: Tree, value: np.ndarray, codes: np.ndarray, rows: np.ndarray, leaves: np.ndarray, sums: np.ndarray
) -> None:
    """Add to these rows of `sums` (rows × predictors). `value` is by node; `codes` and `leaves` are by row."""
    steps, climbers = np.empty(len(value), _STEP), np.empty((2, _LANES), np.uint64)
    _climb(tree, np.ascontiguousarray(value, np.float64), codes, rows, leaves, sums, steps, *climbers)


@lean_kernel
def _climb(
    tree: Tree,
    value: np.ndarray,
    codes: np.ndarray,
    rows: np.ndarray,
    leaves: np.ndarray,
    sums: np.ndarray,
    steps: np.ndarray,
    at: np.ndarray,
    own: np.ndarray,
) -> None:
    steps[0].parent, steps[0].predictor, steps[0].change = 0, 0, 0.0
    for node in range(len(steps)):
        for child in range(tree.left[node], tree.left[node] + 2 if tree.left[node] else 0):
            step = steps[child]
            step.parent, step.predictor, step.change = node, tree.predictor[node], value[child] - value[node]
    for first in range(0, len(rows), _LANES):
        active = uint64(min(_LANES, len(rows) - first))
        for lane, row in enumerate(rows[first : first + _LANES]):
            at[lane], own[lane] = leaves[row], row
        while active:
            kept = uint64(0)
            for lane in range(active):
                step, row = steps[at[lane]], own[lane]
                parent, predictor = uint64(step.parent), uint64(step.predictor)
                if len(tree.surrogate):
                    predictor = _placed_by(tree, parent, codes[row])
                sums[row, predictor] += step.change
                at[kept], own[kept] = parent, row
                kept += uint64(parent != 0)
                prefetch(steps, parent)
            active = kept


@inlined
def _placed_by(tree: Tree, node: np.uint64, codes: np.ndarray) -> np.uint64:
    """The predictor of the split or surrogate that placed the row. Where none could, the node's own."""
    split, missing = node, np.iinfo(codes.dtype).max
    while side_of(codes[tree.predictor[split]], missing, tree.flags[split], tree.cut[split], tree.subsets) == UNPLACED:
        split = uint64(tree.surrogate[split])
        if not split:
            return uint64(tree.predictor[node])
    return uint64(tree.predictor[split])


def largest(sums: np.ndarray, count: int) -> np.ndarray:
    """Rows × count: the places of each row's largest absolute values, in order. A tie goes to the earlier."""
    places = np.empty((len(sums), count), np.int32)
    _insert_largest(sums, places)
    return places


@lean_kernel
def _insert_largest(sums: np.ndarray, places: np.ndarray) -> None:
    count = places.shape[1]
    for row in range(len(sums)):
        for place in range(sums.shape[1]):
            rank = min(place, count)
            while rank and abs(sums[row, place]) > abs(sums[row, places[row, rank - 1]]):
                if rank < count:
                    places[row, rank] = places[row, rank - 1]
                rank -= 1
            if rank < count:
                places[row, rank] = place
