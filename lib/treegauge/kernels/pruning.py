"""Cost-complexity pruning, and the losses of held-out rows under every pruning at once. Nothing here recurses."""

from typing import NamedTuple

import numpy as np

from treegauge.kernels.compiled import inlined, lean_kernel

# A fall in cost below this share of the node's own cost is rounding, and so is this relative gap between complexities.
_NO_GAIN, _SAME_COMPLEXITY = 1e-12, 1e-9


class Prunings(NamedTuple):
    """The nested subtrees, from the largest to the root alone."""

    step: np.ndarray
    """For each node, the first subtree in which it is not split."""
    complexity: np.ndarray
    """For each subtree, the cost of a leaf from which it is the best."""
    leaves: np.ndarray
    cost: np.ndarray


def prune(left: np.ndarray, cost: np.ndarray) -> Prunings:
    """`cost` is what each node would cost as a leaf. The first subtree lacks the splits that save nothing."""
    inner, saved = np.flatnonzero(left), np.zeros(len(left))
    saved[inner] = cost[inner] - cost[left[inner]] - cost[left[inner] + 1]
    saved[saved <= _NO_GAIN * cost] = 0.0
    complexity, links = np.zeros(len(left)), np.full((len(left), 3), -1, np.int32)
    _weakest_links(left, saved.copy(), np.ones(len(left)), complexity, links)

    order = inner[np.argsort(complexity[inner], kind="stable")]
    rising = np.append(0.0, complexity[order])
    is_new = rising[1:] > rising[:-1] * (1 + _SAME_COMPLEXITY)
    step = np.zeros(len(left), np.int32)
    step[order] = np.cumsum(is_new)
    leaves = 1 + len(inner) - np.cumsum(np.bincount(step[inner], minlength=1))
    costs = cost[left == 0].sum() + np.cumsum(np.bincount(step, saved))
    return Prunings(step, np.append(0.0, rising[1:][is_new]), leaves, costs)


@lean_kernel
def _weakest_links(
    left: np.ndarray, saved: np.ndarray, splits: np.ndarray, complexity: np.ndarray, links: np.ndarray
) -> None:
    """A split falls together with those below it that save more each than it does. They wait in a heap for each branch.

    A node's `links` are its two children in a skew heap, and the top of its branch's heap.
    """
    for node in range(len(left) - 1, -1, -1):
        if not left[node]:
            continue
        top = _merge(links[left[node], 2], links[left[node] + 1, 2], complexity, links)
        while top >= 0 and complexity[top] >= saved[node] / splits[node]:
            saved[node] += saved[top]
            splits[node] += splits[top]
            top = _merge(links[top, 0], links[top, 1], complexity, links)
        complexity[node] = saved[node] / splits[node]
        links[node, 0], links[node, 2] = top, node
    for node in range(len(left)):
        for child in range(left[node], left[node] + 2 * (left[node] > 0)):
            complexity[child] = min(complexity[child], complexity[node])


@inlined
def _merge(first: int, second: int, key: np.ndarray, links: np.ndarray) -> int:
    if first < 0 or second < 0:
        return max(first, second)
    at, other = (first, second) if key[first] >= key[second] else (second, first)
    top = at
    while other >= 0:
        onward, links[at, 1] = links[at, 1], links[at, 0]
        if onward < 0 or key[onward] < key[other]:
            onward, other = other, onward
        links[at, 0], at = onward, onward
    return top


def parents(left: np.ndarray) -> np.ndarray:
    """That of the root is -1."""
    parent, inner = np.full(len(left), -1, np.int32), np.flatnonzero(left)
    parent[left[inner]] = parent[left[inner] + 1] = inner
    return parent


def cut_back(left: np.ndarray, is_split: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The `left` of the subtree that has only these splits, and the nodes that it keeps."""
    kept = np.append(True, is_split[parents(left)[1:]])
    return np.where(is_split, (np.cumsum(kept) - 1)[left], 0)[kept].astype(np.uint32), kept


@lean_kernel
def add_losses(
    leaves: np.ndarray,
    response: np.ndarray,
    weight: np.ndarray,
    parent: np.ndarray,
    first: np.ndarray,
    table: np.ndarray,
    power: int,
    changes: np.ndarray,
) -> None:
    """Add how Σ w·loss, Σ w²·loss and Σ w²·loss² change from one candidate to the next: candidates × classes × 3.

    `first` is the first candidate in which a node is not split. With a `power`, the loss is that power of the distance
    from the node's value in `table`. Without one, `table` holds each node's loss for each class.
    """
    for row in range(len(leaves)):
        node, label, own, before = np.int64(leaves[row]), 0 if power else int(response[row]), weight[row], 0.0
        while node >= 0:
            if not node or first[node] < first[parent[node]]:
                loss = abs(response[row] - table[node, 0]) if power else table[node, label]
                loss = loss * loss if power == 2 else loss
                sums = changes[first[node], label]
                sums[0] += own * (loss - before)
                sums[1] += own * own * (loss - before)
                sums[2] += own * own * (loss * loss - before * before)
                before = loss
            node = np.int64(parent[node])
