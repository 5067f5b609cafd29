"""The one tree format: flat arrays, in which node 0 is the root and a child comes after its parent."""

from typing import NamedTuple

import numpy as np

# What a split's `flags` say.
MISSING_LEFT = 1
"""Where a row goes that neither this split nor a surrogate can place."""
SUBSET = 2
"""It splits on levels. `cut` is then where its entry in `subsets` starts."""
REVERSED = 4
"""Only of a surrogate: codes up to `cut` go right."""


class Tree(NamedTuple):
    """A row's code for a predictor is the place of its level, or the number of the predictor's edges below its value.

    So `code <= cut` exactly when `value <= edges[cut]`. The largest number of the codes' type is missing.
    """

    left: np.ndarray
    """uint32 for each node: its left child, which the right child follows; 0 in a leaf."""
    value: np.ndarray
    """float64, nodes × outputs: a mean, the place of the class voted for, or a share for each class.

    A forest's shares take one column. Of two classes it is the second's share. Of more, it is the place of a node's
    only class, or else `-1 - start` for the node's entry in `mixtures`.
    """
    predictor: np.ndarray
    """uint16 for each split. Split i is node i's own, and surrogates come after the last node's."""
    cut: np.ndarray
    """uint32 for each split: codes up to it go left."""
    flags: np.ndarray
    """uint8 for each split."""
    surrogate: np.ndarray
    """uint32 for each split: the next to try, or 0. Empty in a tree that has none."""
    subsets: np.ndarray
    """uint32. An entry is a count, then that many of `2 * level + goes_right`, ascending. Other levels are missing."""
    mixtures: np.ndarray = np.empty(0)
    """float64. An entry is a count, then that many pairs of a class's place and its share."""
