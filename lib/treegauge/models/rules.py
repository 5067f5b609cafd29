"""A single tree's nodes: their order, their numbers, and their conditions in words."""

import numpy as np

from treegauge.kernels.flat import SUBSET, Tree
from treegauge.models.dialects import moment
from treegauge.models.ensemble import Ensemble


def preorder(left: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The nodes, each before its left branch and then its right; and each node's depth."""
    children, order, depth, waiting = left.tolist(), [], [0] * len(left), [0]
    while waiting:
        order.append(node := waiting.pop())
        if child := children[node]:
            depth[child] = depth[child + 1] = depth[node] + 1
            waiting += (child + 1, child)
    return np.array(order), np.array(depth)


def terminal_numbers(left: np.ndarray) -> np.ndarray:
    """For each node: its place among the leaves from the left, from 1; or 0."""
    order, numbers = preorder(left)[0], np.zeros(len(left), np.int64)
    leaves = order[left[order] == 0]
    numbers[leaves] = np.arange(1, len(leaves) + 1)
    return numbers


def conditions(model: Ensemble) -> list[str]:
    """For each node, the side of its parent's split that leads to it."""
    tree = next(model.trees())
    found = ["all rows"] * len(tree.left)
    for node in np.flatnonzero(tree.left).tolist():
        place, child = tree.predictor[node], tree.left[node]
        predictor = model.predictors[place]
        if parts_missing(model, tree, node):
            sides = ["is known", "is missing"]
        elif tree.flags[node] & SUBSET:
            sides = [_levels_in_words([predictor.levels[at] for at in own]) for own in level_sides(tree, node)]
        else:
            bound = _bound_in_words(float(model.thresholds[place][tree.cut[node]]), predictor.kind)
            sides = [f"<= {bound}", f"> {bound}"]
        found[child : child + 2] = (f"{predictor.name} {side}" for side in sides)
    return found


def parts_missing(model: Ensemble, tree: Tree, split: int) -> bool:
    """Whether every known value goes left."""
    if tree.flags[split] & SUBSET:
        return not level_sides(tree, split)[1]
    return bool(model.thresholds[tree.predictor[split]][tree.cut[split]] == np.inf)


def level_sides(tree: Tree, split: int) -> tuple[list[int], list[int]]:
    """The places of the levels that go left, and of those that go right."""
    start = tree.cut[split] + 1
    sides: tuple[list[int], list[int]] = [], []
    for item in tree.subsets[start : start + tree.subsets[start - 1]].tolist():
        sides[item & 1].append(item >> 1)
    return sides


def _levels_in_words(labels: list[str]) -> str:
    return f"= {labels[0]}" if len(labels) == 1 else f"in {{{', '.join(labels)}}}"


def _bound_in_words(bound: float, kind: str) -> str:
    if kind != "number":
        return moment(bound, kind)
    # Few digits, unless they would pass for a round number that it is not.
    short, exact = f"{bound:.7g}", f"{bound:.15g}"
    return exact if len(exact) <= 11 or abs(bound) >= 1e5 or len(short.lstrip("-0.")) < 5 else short
