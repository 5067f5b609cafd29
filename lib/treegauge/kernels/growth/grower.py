"""Grows trees from a table of codes."""

from typing import NamedTuple

import numpy as np

from treegauge.kernels.flat import Tree
from treegauge.kernels.growth.ends import copy_nodes, copy_splits, list_rows
from treegauge.kernels.growth.loop import Space, grow_nodes
from treegauge.kernels.growth.state import (
    ABSOLUTE,
    GINI,
    GUIDE,
    MISSING,
    SPLIT,
    SQUARED,
    Flat,
    Rules,
    Table,
    new_cells,
    new_totals,
)
from treegauge.kernels.growth.surrogates import Surrogates
from treegauge.kernels.lanes import LANES

_NO_GUIDE = np.empty(0, GUIDE)
_NEAR_CODES = 250_000


class Grown(NamedTuple):
    tree: Tree
    """An ordered split's cut lies midway between `below` and `above`. A node's class is that with the most weight."""
    below: np.ndarray
    """For each ordered split, the node's highest code up to the cut."""
    above: np.ndarray
    """The node's lowest code past the cut, which may be the missing code."""
    gain: np.ndarray
    """For each split, the fall in weighted impurity. That of a surrogate is worked out only under a guide."""
    risk: np.ndarray
    """For each node, its weighted squared error, absolute error or, under every class criterion, Gini impurity."""
    tally: np.ndarray
    """For each node, its rows. Under `describes_inner` an inner node counts their repeats too."""
    totals: np.ndarray | None = None
    """Nodes × classes (or × 1): the weight of the rows, without any class factor. See `Plan.with_totals`."""


class Grower:
    """Keeps its scratch space from tree to tree. Pages that a tree does not touch cost no memory."""

    def __init__(self, table: Table, response: np.ndarray, weight: np.ndarray | None, rules: Rules) -> None:
        """`response` holds numbers, or the places of classes."""
        width, rows = table.codes.shape
        self.table, self.rules = table, rules._replace(min_split=max(rules.min_split, 2 * rules.min_leaf))
        # Powers of two scale exactly, and keep squares from overflowing or vanishing.
        self._unit = 1.0 if rules.classes else _power_of_two_near(np.abs(response).max())
        self._weight_unit = 1.0 if weight is None else _power_of_two_near(weight.max())
        self._response = response / self._unit
        self._weight = np.empty(0) if weight is None else np.maximum(weight / self._weight_unit, 1e-100)
        order = np.argsort(self._response, kind="stable") if rules.criterion == ABSOLUTE else np.arange(rows)
        self._order = order.astype(np.uint32)
        self._two_sums = rules.criterion == SQUARED or (rules.criterion == GINI and rules.classes == 2)
        self._cells = new_cells(rows)
        self._totals = None if self._two_sums else new_totals(rows, rules.classes)
        counted = rules.min_leaf > 1 or rules.criterion == ABSOLUTE
        self._tallies = np.empty(rows, np.uint32) if counted else None
        # The copy takes every predictor, so it does not pay where a node tries only a few of very many.
        near = min(_NEAR_CODES, rows * width) if width <= 40 * (rules.tries or width) else 0
        self._flat = Flat(table.codes.reshape(-1), rows, table.bins, table.is_level)
        self._space = Space(
            splits=np.empty(2 * rows, SPLIT),
            subsets=np.empty(16 * rows + (rules.surrogates + 3) * (MISSING + 2), np.uint32),
            pending=np.empty((rows + 2, 6), np.int64),
            order=np.empty(width, np.uint32),
            rows=np.empty(2 * (rows + LANES), np.uint32),
            cases=np.zeros((2 * (rows + LANES), 2)),
            sides=np.empty(rows, np.uint8),
            by_row=np.ascontiguousarray(table.codes.T if near else table.codes[:0]),
            near=self._flat._replace(codes=np.empty(near, np.uint16), stride=1),
            near_repeats=np.empty(near, np.uint8),
            is_unweighted=weight is None,
        )

    def grow(self, repeats: np.ndarray, seed: int | np.uint64 = 0, guide: np.ndarray | None = None) -> Grown:
        """`repeats` says how often each row counts.

        Under a `guide` (of GUIDE), growth takes its predictors, stops at its leaves, and finds every surrogate.
        Without one, surrogates are found only where the table has missing values or levels.
        """
        rules = self.rules
        # A level that a node never saw is missing to it.
        if rules.surrogates and guide is None and not self.table.is_level.any() and self.table.codes.max() < MISSING:
            rules = rules._replace(surrogates=0)
        standins = self._standins(int(repeats.sum()), rules.surrogates)
        # A bag of a tiny table can be empty. Its tree is the one leaf of all the rows.
        if not repeats.any():
            rules, repeats = rules._replace(max_depth=0), np.ones_like(repeats)
        repeats = repeats.astype(np.uint8, copy=False)
        while True:
            taken = list_rows(self._order, repeats, self._weight, self._response, self._space.rows, self._space.cases)
            self._space.order[:] = np.arange(len(self._space.order))
            sizes = grow_nodes(
                *(self._flat, taken, repeats, self._tallies, rules),
                *(np.uint64(seed), _NO_GUIDE if guide is None else guide.copy(), self._space),
                *(self._cells, self._totals, standins),
            )
            if sizes[0]:
                return self._collect(standins, *sizes)
            self._space = self._space._replace(subsets=np.empty(4 * len(self._space.subsets), np.uint32))
            if self._totals is not None:
                self._totals = self._totals._replace(mixtures=np.empty(4 * len(self._totals.mixtures)))

    def _standins(self, tally: int, most: int) -> Surrogates | None:
        """Given even to a growth that needs none, so that one compiled grower serves a whole job."""
        if not self.rules.surrogates:
            return None
        width, rows = self.table.codes.shape
        splits = np.empty(1 + min(most, width) * min(rows, tally // self.rules.min_leaf), SPLIT)
        column = np.empty(max(rows, _NEAR_CODES), np.uint16)
        return Surrogates(splits, np.zeros(width, SPLIT), np.empty(rows, np.uint32), np.empty((rows, 2)), column)

    def _collect(self, standins: Surrogates | None, size: int, surrogates: int, words: int, mixed: int) -> Grown:
        nodes = self._space.splits[:size]
        others = nodes[:0] if standins is None else standins.splits[1:surrogates]

        splits = size + len(others)
        tree = Tree(
            left=np.empty(size, np.uint32),
            value=np.empty((size, 1)),
            predictor=np.empty(splits, np.uint16),
            cut=np.empty(splits, np.uint32),
            flags=np.empty(splits, np.uint8),
            surrogate=np.empty(splits if len(others) else 0, np.uint32),
            subsets=self._space.subsets[:words].copy(),
            mixtures=np.empty(0) if self._totals is None else self._totals.mixtures[:mixed].copy(),
        )
        below, above, gain = np.empty(splits, np.uint32), np.empty(splits, np.uint16), np.empty(splits)
        risk, tally = np.empty(size), np.empty(size, np.uint32)
        copy_nodes(nodes, tree, risk, tally)
        for first, own in ((0, nodes), (size, others)):
            copy_splits(own, first, self.table.bins, tree, below, above, gain)
        # For two classes, Gini impurity is twice the squared error of 0 and 1.
        factor = self._weight_unit * self._unit * (2 if self._two_sums and self.rules.classes else 1)
        factor *= self._unit if self.rules.criterion == SQUARED else 1
        for values, unit in ((tree.value, self._unit), (gain, factor), (risk, factor)):
            values *= unit
        return Grown(tree, below, above, gain, risk, tally)


def warm_up(min_leaf: int, surrogates: int) -> None:
    """Compiles the grower of numbers and of two classes, for these settings."""
    table = Table(np.zeros((2, 2), np.uint16), np.ones(2, np.int64), np.zeros(2, bool))
    Grower(table, np.zeros(2), None, Rules(SQUARED, 0, 2, min_leaf, 1, 0, False, surrogates)).grow(np.ones(2))


def _power_of_two_near(size: float) -> float:
    return float(np.ldexp(0.5, np.frexp(size)[1]))
