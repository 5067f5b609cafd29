"""Trees in our own format, whoever grew them."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal, Protocol

import numpy as np

from treegauge.data.predictors import Predictor
from treegauge.kernels.codes import encode
from treegauge.kernels.draws import Bags
from treegauge.kernels.flat import SUBSET, Tree
from treegauge.kernels.packing import Packed, Slots, lay_out, pack
from treegauge.kernels.shares import spread_shares
from treegauge.kernels.walk import Layer, new_layer, walk
from treegauge.models.model import Model, Shuffle
from treegauge.spark.tasks import STEPS_PER_CELL

# What Python spends on a tree, however few the rows.
STEPS_PER_TREE = 2_000

type Follower = Callable[[Tree, np.ndarray, np.ndarray], object]
"""Is given each tree, the codes as rows × slots, and the leaf that each row reached."""


class Part(Protocol):
    """Some of the trees. Their arrays are writable, since Numba would compile again for read-only ones."""

    @property
    def count(self) -> int: ...

    def trees(self) -> Iterator[Tree]: ...


@dataclass(frozen=True)
class InMemory:
    held: Sequence[Tree]

    @property
    def count(self) -> int:
        return len(self.held)

    def trees(self) -> Iterator[Tree]:
        return iter(self.held)


@dataclass(frozen=True, eq=False)
class Ensemble(Model):
    predictors: Sequence[Predictor]
    classes: Sequence[str] | None
    edges: Iterable[np.ndarray] = field(repr=False)
    """For each predictor, its thresholds, ascending; none for levels. The last may be infinite, to part off missing."""
    output: Literal["mean", "vote", "shares"]
    parts: Sequence[Part] = field(repr=False)
    leaf_numbers: np.ndarray | None = field(default=None, repr=False)
    """Of a CART tree, for each node: its number as a terminal node, or 0."""
    leaf_classes: np.ndarray | None = field(default=None, repr=False)
    """Of a CART tree, for each node: the place of its label, which priors and costs decide."""
    out_of_bag: tuple[Bags, np.ndarray] | None = field(default=None, repr=False)
    """The bags, and the keys of the rows that will be given. Each row then meets only the trees that lack it."""
    has_inner_values: bool = True
    """Models of format 1 have values only in their leaves."""

    @property
    def tree_count(self) -> int:
        return sum(part.count for part in self.parts)

    def trees(self) -> Iterator[Tree]:
        return (tree for part in self.parts for tree in part.trees())

    def steps(self, rows: int) -> float:
        return self.tree_count * (rows + STEPS_PER_TREE) + STEPS_PER_CELL * rows * (
            len(self.predictors) + self._outputs
        )

    @cached_property
    def thresholds(self) -> list[np.ndarray]:
        """`edges`, held in memory."""
        return list(self.edges)

    def for_codes(self) -> Ensemble:
        """A light copy to send to tasks that give it uint16 codes in place of values."""
        return replace(self, edges=())

    def leaves(self, values: np.ndarray) -> np.ndarray:
        """The node that each row reaches in the first tree."""
        tree, slots = next(self.trees()), self._slots(values)
        packed = pack(tree, self._level_counts(), slots)
        return walk(packed, tree, slots.codes, np.arange(len(slots.codes), dtype=np.uint32), None)

    def predict(self, values: np.ndarray, follow: Follower | None = None) -> np.ndarray:
        *_, (sums, met) = self._walk(self._slots(values), [], follow)
        return self._mean(sums, met)

    def predict_shuffled(
        self, values: np.ndarray, shuffles: Sequence[Shuffle], sizes: Sequence[int] = ()
    ) -> Iterator[np.ndarray]:
        """One walk serves many shuffles: a row is followed again only where a permuted value turns it the other way.

        First come the predictions of the first so many trees, for any `sizes`. NaN where no tree met a row.
        """
        if self.tree_count == 1 and len(next(self.trees()).surrogate):
            yield from super().predict_shuffled(self._codes(values), shuffles)
            return
        slots = self._slots(values)
        layers = [self._layer(slots, some) for some in _disjoint_runs(shuffles)]
        for size, (sums, met) in enumerate(self._walk(slots, layers), start=1):
            if size in sizes:
                yield self._mean(sums, met)
        yield self._mean(sums, met)
        for _, layer in layers:
            for shuffle in range(layer.shifts.shape[1]):
                yield self._mean(sums + layer.shifts[:, shuffle], met)

    def _walk(
        self, slots: Slots, layers: list[tuple[np.ndarray, Layer]], follow: Follower | None = None
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """After each tree, the running sums and how many trees each row has met."""
        codes = slots.codes
        sums, met = np.zeros((len(codes), self._outputs)), np.zeros(len(codes), np.uint32)
        rows = np.arange(len(codes), dtype=np.uint32)
        walks: list[tuple[np.ndarray, Layer | None]] = [*layers] if layers else [(codes, None)]
        for number, (tree, packed) in enumerate(self._packed(slots)):
            if self.out_of_bag:
                rows = self.out_of_bag[0].left_out(number, self.out_of_bag[1])
            met[rows if self.out_of_bag else slice(None)] += 1
            for place, (walked, layer) in enumerate(walks):
                leaves = walk(packed, tree, walked, rows, None if place else sums, layer)
            if follow:
                follow(tree, codes, leaves)
            yield sums, met

    def _packed(self, slots: Slots) -> Iterable[tuple[Tree, Packed]]:
        level_counts, outputs = self._level_counts(), self._outputs
        for tree in self.trees():
            if self.output == "shares" and outputs <= 2:
                shares = tree.value[:, -1:] if outputs == 1 else spread_shares(tree, 2)
                tree = tree._replace(value=np.ascontiguousarray(shares))
            yield tree, pack(tree, level_counts, slots)

    @property
    def _outputs(self) -> int:
        """Two classes need only the second's sum. A single tree gives both of its shares as they are."""
        if self.classes is None or (len(self.classes) == 2 and (self.output == "vote" or self.tree_count > 1)):
            return 1
        return len(self.classes)

    def _mean(self, sums: np.ndarray, met: np.ndarray) -> np.ndarray:
        if self.classes is not None and self._outputs < len(self.classes):
            sums = np.column_stack([met - sums[:, 0], sums[:, 0]])
        with np.errstate(invalid="ignore"):
            return sums / met[:, None]

    def _level_counts(self) -> np.ndarray:
        return np.array([len(predictor.levels) for predictor in self.predictors], np.int64)

    def _slots(self, values: np.ndarray) -> Slots:
        return lay_out(self._codes(values), self._level_counts())

    def _codes(self, values: np.ndarray) -> np.ndarray:
        if values.dtype.kind == "f":
            edges = [None if p.kind == "level" else own for p, own in zip(self.predictors, self.edges, strict=True)]
            most = max([*self._level_counts(), *(np.searchsorted(own, np.inf) + 1 for own in edges if own is not None)])
            values = encode(values, edges, np.uint16 if most <= 65_535 else np.uint32)
        return values

    def _layer(self, slots: Slots, shuffles: list[Shuffle]) -> tuple[np.ndarray, Layer]:
        codes = slots.codes
        pairs, shuffle_of = np.stack([codes, codes], axis=2), np.full(codes.shape[1], len(shuffles))
        for number, (predictors, donors) in enumerate(shuffles):
            for slot in {*predictors, *slots.filled[predictors]}:
                shuffle_of[slot], pairs[:, slot, 1] = number, codes[:, slot][donors]
        return pairs, new_layer(len(codes), shuffle_of, len(shuffles), self._outputs)


def _disjoint_runs(shuffles: Sequence[Shuffle]) -> list[list[Shuffle]]:
    runs: list[list[Shuffle]] = []
    taken: set[int] = set()
    for shuffle in shuffles:
        if not runs or not taken.isdisjoint(shuffle.predictors):
            runs.append([])
            taken.clear()
        runs[-1].append(shuffle)
        taken.update(shuffle.predictors)
    return runs


def with_thresholds(
    trees: Sequence[Tree], thresholds: Sequence[np.ndarray], width: int
) -> tuple[list[Tree], list[np.ndarray]]:
    """The trees with their ordered cuts set from a threshold for each split (`value <= t` goes left), and the edges."""
    ordered = [tree.flags & SUBSET == 0 for tree in trees]
    for tree, is_ordered in zip(trees, ordered, strict=True):
        is_ordered[: len(tree.left)] &= tree.left != 0
    predictor = np.concatenate([tree.predictor[chosen] for tree, chosen in zip(trees, ordered, strict=True)])
    threshold = np.concatenate([own[chosen] for own, chosen in zip(thresholds, ordered, strict=True)])
    by_predictor = np.argsort(predictor, kind="stable")
    cuts, edges = np.empty(len(predictor), np.uint32), []
    for splits in np.split(by_predictor, np.searchsorted(predictor[by_predictor], np.arange(1, width))):
        distinct, cuts[splits] = np.unique(threshold[splits], return_inverse=True)
        edges.append(distinct)
    rebuilt, first = [], 0
    for tree, chosen in zip(trees, ordered, strict=True):
        cut, stop = tree.cut.copy(), first + int(chosen.sum())
        cut[chosen], first = cuts[first:stop], stop
        rebuilt.append(tree._replace(cut=cut))
    return rebuilt, edges
