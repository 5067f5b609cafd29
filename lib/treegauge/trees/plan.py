"""Which trees to grow, and the rows that each is grown from."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from treegauge.data.staging.binning import Coded
from treegauge.data.staging.blocks import Rows
from treegauge.kernels.draws import salt
from treegauge.kernels.flat import Tree
from treegauge.kernels.growth.grower import Grower, Grown
from treegauge.kernels.growth.state import Rules, Table
from treegauge.kernels.shape import sum_upward
from treegauge.kernels.shares import packed_shares, spread_shares
from treegauge.models.ensemble import Ensemble, InMemory
from treegauge.spark.tasks import release_memory

_WALKED_CELLS = 16_000_000


@dataclass(frozen=True)
class Plan:
    coded: Coded
    rules: Rules
    seed: int
    repeats: Callable[[int, Rows], np.ndarray]
    """How often a tree, by its number, takes each of some training rows: uint8."""
    rows_each: float
    """The most distinct rows that a tree takes."""
    task_rows: int
    """A node with more chooses its split from a sample."""
    class_factors: np.ndarray | None = None
    """Trees × classes: what a row's weight is multiplied by, as priors and costs ask."""
    with_totals: bool = False
    bytes_per_leaf: int = 500
    """A task's memory for each --min-split rows of a tree, which make one or two leaves."""
    share_factors: np.ndarray | None = None
    """For each class: what its share in a node is multiplied by, to undo oversampling."""

    def weighted_back(self, grown: Grown) -> Grown:
        if self.share_factors is None:
            return grown
        shares, factors = spread_shares(grown.tree, self.rules.classes) * self.share_factors, self.share_factors
        # A leaf ends where the next common row was drawn, so nearly one more lies in it unseen. Without that row, a
        # leaf of a few rare rows would claim a probability of 1.
        shares[:, factors.argmax()] += (1 - factors.min()) / np.maximum(grown.tally, 1)
        return grown._replace(tree=packed_shares(grown.tree, shares / shares.sum(axis=1, keepdims=True)))

    def grow(self, trees: Sequence[int], guide: np.ndarray | None = None) -> Iterator[tuple[int, Grown]]:
        """In a task that can hold all the training rows. See `Grower.grow` for the guide."""
        if not self.with_totals:
            yield from self._grow_alike(trees, guide)
            return
        # Each CART tree has its own class factors, so it loads the rows itself, and frees them before it is pruned.
        for tree in trees:
            (grown,) = self._grow_alike([tree], guide)
            release_memory()
            yield grown

    def _grow_alike(self, trees: Sequence[int], guide: np.ndarray | None) -> Iterator[tuple[int, Grown]]:
        release_memory()
        blocks, count = self.coded.blocks, int(self.coded.counts.sum())
        rows, codes = blocks.select(range(len(blocks)), lambda _, rows: ~rows.is_test, count, blocks.codes)
        grower = self.grower(trees[0], rows.response, rows.weight, codes)
        for tree in trees:
            repeats = self.repeats(tree, rows)
            grown = grower.grow(repeats, salt(self.seed, "tree", tree), guide)
            if tree == trees[-1]:
                del grower
            yield tree, self.totalled(grown, rows.response, rows.weight * repeats, codes)

    def leaves(self, tree: Tree, codes: np.ndarray) -> np.ndarray:
        """The node that each row reaches."""
        model = Ensemble(self.coded.blocks.predictors, None, (), "mean", [InMemory([tree])])
        # In pieces, since the walk takes a copy of the codes by row.
        step = _WALKED_CELLS // len(codes) + 1
        return np.concatenate([model.leaves(codes[:, at : at + step]) for at in range(0, codes.shape[1] or 1, step)])

    def totalled(self, grown: Grown, response: np.ndarray, weight: np.ndarray, codes: np.ndarray) -> Grown:
        """Under `with_totals`, the tree with each node's weight by class."""
        if not self.with_totals:
            return grown
        width, size = max(self.rules.classes, 1), len(grown.tree.left)
        cells = self.leaves(grown.tree, codes).astype(np.int64) * width
        cells += response.astype(np.int64) if self.rules.classes else 0
        totals = np.bincount(cells, weight, size * width).reshape(size, width)
        sum_upward(grown.tree.left, totals)
        return grown._replace(totals=totals)

    def grower(self, tree: int, response: np.ndarray, weight: np.ndarray, codes: np.ndarray) -> Grower:
        if self.class_factors is not None:
            weight = weight * self.class_factors[tree, response.astype(np.intp)]
        is_level = np.array([predictor.kind == "level" for predictor in self.coded.blocks.predictors])
        table = Table(codes, self.coded.bins, is_level)
        return Grower(table, response, None if (weight == 1).all() else weight, self.rules)
