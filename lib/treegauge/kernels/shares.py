"""A forest's class shares, between the one column in which it keeps them and a column for each class."""

import numpy as np

from treegauge.kernels.compiled import lean_kernel
from treegauge.kernels.flat import Tree
from treegauge.kernels.walk import add_value


def spread_shares(tree: Tree, classes: int) -> np.ndarray:
    """Nodes × classes."""
    if tree.value.shape[1] == classes:
        return tree.value
    if classes == 2:
        return np.hstack([1 - tree.value, tree.value])
    shares = np.zeros((len(tree.value), classes))
    _spread(tree.value, tree.mixtures, shares)
    return shares


@lean_kernel
def _spread(value: np.ndarray, mixtures: np.ndarray, shares: np.ndarray) -> None:
    for node in range(len(value)):
        add_value(shares[node], value[node], mixtures, 1.0)


def packed_shares(tree: Tree, shares: np.ndarray) -> Tree:
    """The tree with these shares (nodes × classes) as its values. A node without any gets the first class."""
    if shares.shape[1] == 2:
        return tree._replace(value=shares[:, 1:].copy())
    counts = np.count_nonzero(shares, axis=1)
    mixed = np.flatnonzero(counts > 1)
    node, label = np.nonzero(shares[mixed])
    before = 2 * (np.cumsum(counts[mixed]) - counts[mixed])
    value = shares.argmax(axis=1).astype(np.float64)
    value[mixed] = -1 - before - np.arange(len(mixed))
    pairs = np.column_stack([label, shares[mixed[node], label]]).ravel()
    return tree._replace(value=value[:, None], mixtures=np.insert(pairs, before, counts[mixed]))
