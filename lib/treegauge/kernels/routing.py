"""Which way one split sends one code."""

import numpy as np
from numba import int64

from treegauge.kernels.compiled import inlined
from treegauge.kernels.flat import REVERSED, SUBSET

LEFT, RIGHT, UNPLACED = 0, 1, 2


@inlined
def side_of(code: int, missing: int, flags: int, cut: int, subsets: np.ndarray) -> int:
    if code == missing:
        return UNPLACED
    if not flags & SUBSET:
        return int64((code > cut) != ((flags & REVERSED) != 0))
    low = int64(cut) + 1
    high = low + int64(subsets[cut])
    while low < high:
        middle = (low + high) >> 1
        level = int64(subsets[middle]) >> 1
        if level == code:
            return int64(subsets[middle]) & 1
        low, high = (middle + 1, high) if level < code else (low, middle)
    return UNPLACED
