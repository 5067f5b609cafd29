"""Unpruned trees, stored in the work folder so that rows can walk any of their prunings."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from treegauge.data.staging.binning import Bins, StoredBins
from treegauge.data.staging.blocks import Blocks
from treegauge.data.staging.scratch import read_arrays, write_arrays
from treegauge.kernels.codes import midway
from treegauge.kernels.flat import SUBSET, Tree
from treegauge.kernels.growth.grower import Grown
from treegauge.kernels.growth.state import MISSING
from treegauge.kernels.pruning import Prunings, prune
from treegauge.models.ensemble import Ensemble, InMemory, with_thresholds
from treegauge.spark.storage import Place
from treegauge.trees.cart.costs import CostModel, NodeCosts


def _by_predictor(grown: Grown, bins: StoredBins) -> Iterator[tuple[np.ndarray, Bins, np.ndarray]]:
    """Each predictor's ordered splits, its bins, and their thresholds.

    A node's own threshold lies midway between its neighbouring values in that node.
    """
    tree = grown.tree
    is_used = np.append(tree.left > 0, np.ones(len(grown.gain) - len(tree.left), bool))
    ordered = np.flatnonzero(is_used & (tree.flags & SUBSET == 0))
    ordered = ordered[np.argsort(tree.predictor[ordered], kind="stable")]
    runs = np.split(ordered, np.searchsorted(tree.predictor[ordered], np.arange(1, bins.files[-1][0].stop)))
    for splits, own in zip(runs, bins, strict=True):
        if len(splits):
            found = own.edges[tree.cut[splits]]
            if own.is_exact:
                cut, is_own = tree.cut[splits], (splits < len(tree.left)) & (grown.above[splits] != MISSING)
                below, above = (
                    np.where(is_own, grown.below[splits], cut),
                    np.where(is_own, grown.above[splits], cut + 1),
                )
                low, high = own.points.take([below, above], mode="clip")
                found = _shortened(np.where(is_own, midway(low, high), found), low, high)
            yield splits, own, found


def _shortened(middle: np.ndarray, low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """Thresholds that print briefly: 41.505, not 41.504999999999995. The model holds them, so its SQL is exact.

    Each keeps seven digits or more. It is rounded up, by under a thousandth of the gap, so the middle still goes left.
    """
    found, size = middle.copy(), np.maximum(abs(low), abs(high))
    waiting = np.flatnonzero((size > 1e-7) & (size < 1e14) & (middle < high))
    for digits in range(7, 16):
        scale = 10 ** np.maximum(digits - 1 - np.floor(np.log10(size[waiting])), 1)
        short = np.ceil((middle[waiting] - 4 * np.spacing(size[waiting])) * scale) / scale + 0.0
        fits = abs(short - middle[waiting]) < (high[waiting] - low[waiting]) / 1000
        fits &= (low[waiting] <= short) & (short < high[waiting])
        found[waiting[fits]], waiting = short[fits], waiting[~fits]
    return found


def on_values(grown: Grown, node_costs: NodeCosts, bins: StoredBins) -> tuple[Tree, list[np.ndarray]]:
    thresholds = np.zeros(len(grown.gain))
    for splits, _, found in _by_predictor(grown, bins):
        thresholds[splits] = found
    trees, edges = with_thresholds([grown.tree._replace(value=node_costs.value)], [thresholds], bins.files[-1][0].stop)
    return trees[0], edges


def _on_codes(grown: Grown, node_costs: NodeCosts, bins: StoredBins) -> Tree:
    """It sends the training rows where `on_values` would, since the codes were made from their values."""
    tree = grown.tree._replace(value=node_costs.value, cut=grown.tree.cut.copy())
    for splits, own, found in _by_predictor(grown, bins):
        if own.is_exact:
            tree.cut[splits] = np.searchsorted(own.points, found, "right") - 1
    return tree


class FullTree(NamedTuple):
    """A fold's tree splits on codes, since it sees only training rows. The main tree splits on values."""

    tree: Tree
    prunings: Prunings
    labels: np.ndarray
    losses: np.ndarray
    edges: list[np.ndarray]

    @classmethod
    def of(cls, grown: Grown, cost_model: CostModel, bins: StoredBins, is_of_fold: bool) -> FullTree:
        node_costs = cost_model.node_costs(grown)
        tree, edges = (
            (_on_codes(grown, node_costs, bins), [np.empty(0)]) if is_of_fold else on_values(grown, node_costs, bins)
        )
        return cls(tree, prune(tree.left, node_costs.cost), node_costs.labels, node_costs.losses, edges)

    def write(self, folder: Place) -> str:
        edges = np.concatenate(self.edges), np.cumsum([len(own) for own in self.edges])
        return write_arrays(folder, [*self.tree, *self.prunings, self.labels, self.losses, *edges])

    @classmethod
    def read(cls, folder: Place, name: str) -> FullTree:
        arrays = read_arrays(folder, name)
        tree = Tree(*(next(arrays) for _ in Tree._fields))
        prunings = Prunings(*(next(arrays) for _ in Prunings._fields))
        labels, losses, edges, ends = arrays
        return cls(tree, prunings, labels, losses, np.split(edges, ends[:-1]))

    def matching(self, complexity: np.ndarray, leaves: np.ndarray) -> np.ndarray:
        """Its pruning step for each complexity, or a later step if that tree would have more than `leaves` leaves."""
        own = self.prunings
        return np.maximum(
            np.searchsorted(own.complexity, complexity, "right") - 1, np.searchsorted(-own.leaves, -leaves)
        )

    def reached(self, blocks: Blocks, matrix: np.ndarray, step: int) -> np.ndarray:
        """The leaf that each row reaches in one of its prunings."""
        tree = self.tree._replace(left=self.tree.left * (self.prunings.step > step))
        return Ensemble(blocks.predictors, None, self.edges, "mean", [InMemory([tree])]).leaves(matrix)
