"""Grows trees from a table of codes."""

from typing import NamedTuple

import numpy as np

from treegauge.kernels.flat import SUBSET, Tree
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
        self._weight = None if weight is None else np.maximum(weight / self._weight_unit, 1e-100)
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
            terms=np.empty((rows + 1, 2)),
            sides=np.empty(rows, np.uint8),
            spare_rows=np.empty(rows + 1, np.uint32),
            by_row=np.ascontiguousarray(table.codes.T if near else table.codes[:0]),
            near=self._flat._replace(codes=np.empty(near, np.uint16), stride=1),
            near_repeats=np.empty(near, np.uint8),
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
        while True:
            rows = np.flatnonzero(repeats).astype(np.uint32)
            if self.rules.criterion == ABSOLUTE:
                rows = rows[np.argsort(self._response[rows], kind="stable")]
            cases = np.empty((len(rows), 2))
            cases[:, 0] = repeats[rows] if self._weight is None else repeats[rows] * self._weight[rows]
            cases[:, 1] = self._response[rows]
            self._space.order[:] = np.arange(len(self._space.order))
            sizes = grow_nodes(
                *(self._flat, rows, cases, repeats.astype(np.uint8, copy=False), self._tallies, rules),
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

        def of_splits(name: str) -> np.ndarray:
            return np.concatenate([nodes[name], others[name]])

        below, above, predictor, flags = map(of_splits, ("cut", "above", "predictor", "flags"))
        links = of_splits("surrogate") if len(others) else np.empty(0, np.uint32)
        links[links > 0] += np.uint32(size - 1)
        midway = (below + np.maximum(above, 1) - 1) >> 1
        if (parts_missing := above == MISSING).any():
            midway[parts_missing] = self.table.bins[predictor[parts_missing]] - 1
        tree = Tree(
            left=nodes["left"].copy(),
            value=nodes["value"][:, None] * self._unit,
            predictor=predictor,
            cut=np.where(flags & SUBSET, below, midway),
            flags=flags,
            surrogate=links,
            subsets=self._space.subsets[:words].copy(),
            mixtures=np.empty(0) if self._totals is None else self._totals.mixtures[:mixed].copy(),
        )
        # For two classes, Gini impurity is twice the squared error of 0 and 1.
        factor = self._weight_unit * self._unit * (2 if self._two_sums and self.rules.classes else 1)
        factor *= self._unit if self.rules.criterion == SQUARED else 1
        return Grown(tree, below, above, of_splits("gain") * factor, nodes["risk"] * factor, nodes["tally"].copy())


def _power_of_two_near(size: float) -> float:
    return float(np.ldexp(0.5, np.frexp(size)[1]))
