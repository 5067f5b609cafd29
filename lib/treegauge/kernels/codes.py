"""Values become codes: for a number, how many of its predictor's edges lie below it."""

from collections.abc import Sequence

import numpy as np
from numba import int64, uint64

from treegauge.kernels.compiled import kernel
from treegauge.kernels.instructions import either

_ABREAST = 256


def midway(low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """Finite thresholds t with `low <= t < high`, halfway where doubles allow."""
    largest = np.finfo(np.float64).max
    with np.errstate(over="ignore", invalid="ignore"):
        middle = np.where(np.isfinite(low + high), (low + high) / 2, low / 2 + high / 2)
    middle = np.where(np.isinf(low), np.minimum(np.nextafter(high, -np.inf), largest), middle)
    return np.where((low <= middle) & (middle < high), middle, low)


def encode(values: np.ndarray, edges: Sequence[np.ndarray | None], code_type: type = np.uint16) -> np.ndarray:
    """Predictors × rows in, and out. A predictor with no edges (None) holds places of levels."""
    codes: np.ndarray = np.empty(values.shape, code_type)
    missing = np.iinfo(code_type).max
    for column, coded, own_edges in zip(values, codes, edges, strict=True):
        if own_edges is None:
            coded[:] = np.where(np.isnan(column), missing, column)
        else:
            _search(
                np.require(column, np.float64, ["C", "W"]),
                np.require(own_edges, np.float64, ["C", "W"]),
                missing,
                coded,
            )
    return codes


@kernel
def _search(values: np.ndarray, edges: np.ndarray, missing: int, codes: np.ndarray) -> None:
    """A binary search whose steps are taken for many values at once, so that none waits for another."""
    # Whole words, since LLVM chooses between narrower ones with a branch.
    found = np.empty(_ABREAST, np.uint64)
    for first in range(0, len(values), _ABREAST):
        some, coded = values[first : first + _ABREAST], codes[first : first + _ABREAST]
        found[:] = 0
        span = len(edges)
        while span:
            half = uint64(max(span // 2, 1))
            for i in range(len(some)):
                below = found[i]
                further = min(below + half, uint64(len(edges)))
                found[i] = either(edges[further - uint64(1)] < some[i], further, below)
            span -= int64(half)
        for i in range(len(some)):
            coded[i] = found[i] if some[i] == some[i] else missing
