"""A tree put together from pieces that different tasks grew."""

import numpy as np

from treegauge.data.staging.scratch import read_arrays, write_arrays
from treegauge.kernels.flat import SUBSET, Tree
from treegauge.kernels.growth.grower import Grown
from treegauge.kernels.growth.state import ABSOLUTE, Rules
from treegauge.spark.storage import Place


def single_leaf() -> Grown:
    zeros = [np.zeros(1, kind) for kind in (np.uint16, np.uint32, np.uint8)]
    nothing = np.empty(0, np.uint32)
    tree = Tree(np.zeros(1, np.uint32), np.zeros((1, 1)), *zeros, nothing, nothing)  # type: ignore[call-arg]
    return Grown(tree, np.zeros(1, np.uint32), np.zeros(1, np.uint16), np.zeros(1), np.zeros(1), np.zeros(1, np.uint32))


def graft(top: Grown, pieces: dict[int, Grown]) -> tuple[Grown, dict[int, np.ndarray]]:
    """The tree with these leaves replaced, and where each piece's nodes now are. The top's nodes keep their numbers."""
    parts = [(0, top), *pieces.items()]
    nodes = 1 + sum(len(part.tree.left) - 1 for _, part in parts)
    splits = nodes + sum(len(part.gain) - len(part.tree.left) for _, part in parts)

    def blank(like: np.ndarray, size: int) -> np.ndarray:
        return np.zeros((size, *like.shape[1:]), like.dtype)

    totals = next((part.totals for _, part in parts if part.totals is not None), None)
    subsets = np.concatenate([part.tree.subsets for _, part in parts])
    tree = Tree(
        left=blank(top.tree.left, nodes),
        value=blank(top.tree.value, nodes),
        predictor=blank(top.tree.predictor, splits),
        cut=blank(top.tree.cut, splits),
        flags=blank(top.tree.flags, splits),
        surrogate=np.zeros(splits if splits > nodes else 0, np.uint32),
        subsets=subsets,
        mixtures=np.concatenate([part.tree.mixtures for _, part in parts]),
    )
    per_split = blank(top.below, splits), blank(top.above, splits), blank(top.gain, splits)
    per_node = blank(top.risk, nodes), blank(top.tally, nodes)
    whole = Grown(tree, *per_split, *per_node, None if totals is None else blank(totals, nodes))
    next_node, next_split, next_word, next_mixture, placed = 1, nodes, 0, 0, {}
    for root, part in parts:
        own, size = part.tree, len(part.tree.left)
        surrogates = len(part.gain) - size
        places = np.concatenate([[root], next_node + np.arange(size - 1), next_split + np.arange(surrogates)])
        placed[root] = at = places[:size]
        tree.left[at], tree.value[at], whole.risk[at] = np.where(own.left, places[own.left], 0), own.value, part.risk
        whole.tally[at] = part.tally
        if len(own.mixtures):
            tree.value[at] -= next_mixture * (own.value < 0)
            next_mixture += len(own.mixtures)
        tree.predictor[places], tree.flags[places] = own.predictor, own.flags
        tree.cut[places] = np.where(own.flags & SUBSET, own.cut + np.uint32(next_word), own.cut)
        whole.below[places], whole.above[places], whole.gain[places] = part.below, part.above, part.gain
        if surrogates:
            tree.surrogate[places] = np.where(own.surrogate, places[own.surrogate], 0)
        if whole.totals is not None and part.totals is not None:
            whole.totals[at] = part.totals
        next_node, next_split, next_word = next_node + size - 1, next_split + surrogates, next_word + len(own.subsets)
    return whole, placed


def recompute_inner_nodes(grown: Grown, nodes: np.ndarray, rules: Rules, factors: np.ndarray | None) -> None:
    """Inner nodes that were split on a sample get their value and risk for all rows, from their children."""
    totals, value, risk = grown.totals, grown.tree.value[:, 0], grown.risk
    if totals is None:
        return
    for node in sorted(nodes, reverse=True):
        children = grown.tree.left[node] + np.arange(2)
        totals[node], weights = totals[children].sum(axis=0), totals[children, 0]
        if rules.classes:
            value[node], risk[node] = vote_and_risk(totals[node], factors)
        elif rules.criterion == ABSOLUTE:
            # A median cannot be computed from the children's medians, so the sample's is kept.
            risk[node] = max(risk[node], risk[children].sum())
        else:
            value[node] = np.average(value[children], weights=weights)
            risk[node] = risk[children].sum() + weights @ (value[children] - value[node]) ** 2


def vote_and_risk(totals: np.ndarray, factors: np.ndarray | None) -> tuple[float, float]:
    weights = totals if factors is None else totals * factors
    return float(weights.argmax()), float(weights @ (weights.sum() - weights) / weights.sum())


def write_grown(folder: Place, grown: Grown) -> str:
    return write_arrays(folder, (np.empty(0) if array is None else array for array in (*grown.tree, *grown[1:])))


def read_grown(folder: Place, name: str) -> Grown:
    arrays = read_arrays(folder, name)
    tree = Tree(*(next(arrays) for _ in Tree._fields))
    below, above, gain, risk, tally, totals = arrays
    return Grown(tree, below, above, gain, risk, tally, totals if totals.size else None)
