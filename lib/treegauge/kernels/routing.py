"""Which way one split sends one code."""

import numpy as np

from treegauge.kernels.compiled import inlined
from treegauge.kernels.flat import REVERSED, SUBSET

LEFT, RIGHT, UNPLACED = 0, 1, 2


@inlined
def side_of(code: int, missing: int, flags: int, cut: int, subsets: np.ndarray) -> int:
    if code == missing:
        return UNPLACED
    if not flags & SUBSET:
        return np.int64((code > cut) != ((flags & REVERSED) != 0))
    low = np.int64(cut) + 1
    high = low + np.int64(subsets[cut])
    while low < high:
        middle = (low + high) >> 1
        level = np.int64(subsets[middle]) >> 1
        if level == code:
            return np.int64(subsets[middle]) & 1
        low, high = (middle + 1, high) if level < code else (low, middle)
    return UNPLACED
