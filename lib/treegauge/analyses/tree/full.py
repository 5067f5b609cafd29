"""Trees as they were grown, which wait in the work folder to be walked at any size."""

import uuid
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from treegauge.analyses.tree.pricing import Priced, Pricing
from treegauge.inputs.staging.binning import Bins
from treegauge.inputs.staging.blocks import Blocks
from treegauge.kernels.codes import midway
from treegauge.kernels.flat import SUBSET, Tree
from treegauge.kernels.growth.grower import Grown
from treegauge.kernels.pruning import Prunings, prune
from treegauge.models.ensemble import Ensemble, InMemory, with_thresholds
from treegauge.storage import Place


class Scale(NamedTuple):
    """Every predictor's codes, end to end."""

    starts: np.ndarray
    edges: np.ndarray
    values: np.ndarray
    """NaN where a code stands for many values."""

    @classmethod
    def of(cls, bins: Sequence[Bins]) -> "Scale":
        edges = np.concatenate([own.edges for own in bins])
        scale = cls(np.cumsum([0, *(len(own.edges) for own in bins)]), edges, np.full(len(edges), np.nan))
        for start, own in zip(scale.starts, bins, strict=False):
            if own.values is not None:
                scale.values[start : start + len(own.values)] = own.values
        return scale

    def thresholds(self, grown: Grown) -> np.ndarray:
        """For each split. A node's own lies midway between its neighbouring values in that node."""
        tree, found = grown.tree, np.zeros(len(grown.gain))
        is_used = np.append(tree.left > 0, np.ones(len(found) - len(tree.left), bool))
        splits = np.flatnonzero(is_used & (tree.flags & SUBSET == 0))
        starts = self.starts[tree.predictor[splits]]
        low, high = self.values[starts + grown.below[splits]], self.values[starts + grown.above[splits]]
        is_exact = (splits < len(tree.left)) & ~np.isnan(low)
        found[splits] = np.where(is_exact, midway(low, high), self.edges[starts + tree.cut[splits]])
        return found

    def on_values(self, grown: Grown, priced: Priced) -> tuple[Tree, list[np.ndarray]]:
        tree = grown.tree._replace(value=priced.value)
        trees, edges = with_thresholds([tree], [self.thresholds(grown)], len(self.starts) - 1)
        return trees[0], edges

    def on_codes(self, grown: Grown, priced: Priced) -> Tree:
        """It sends the training rows where `on_values` would, since the codes were made from their values."""
        tree, thresholds = grown.tree._replace(value=priced.value, cut=grown.tree.cut.copy()), self.thresholds(grown)
        inner = np.flatnonzero(tree.left)
        for place in np.unique(tree.predictor[inner]).tolist():
            values = self.values[self.starts[place] : self.starts[place + 1]]
            if len(values) and not np.isnan(values[0]):
                splits = inner[tree.predictor[inner] == place]
                tree.cut[splits] = np.searchsorted(values, thresholds[splits], "right") - 1
        return tree


class Full(NamedTuple):
    """A fold's tree meets only training rows, and so walks their codes. The main tree walks the test rows' values."""

    tree: Tree
    prunings: Prunings
    labels: np.ndarray
    losses: np.ndarray
    edges: list[np.ndarray]

    @classmethod
    def of(cls, grown: Grown, pricing: Pricing, scale: Scale, is_of_fold: bool) -> "Full":
        priced = pricing.price(grown)
        tree, edges = (scale.on_codes(grown, priced), [np.empty(0)]) if is_of_fold else scale.on_values(grown, priced)
        return cls(tree, prune(tree.left, priced.cost), priced.labels, priced.losses, edges)

    def write(self, folder: Place) -> str:
        edges = np.concatenate(self.edges), np.cumsum([len(own) for own in self.edges])
        return write_arrays(folder, [*self.tree, *self.prunings, self.labels, self.losses, *edges])

    @classmethod
    def read(cls, folder: Place, name: str) -> "Full":
        arrays = read_arrays(folder, name)
        tree = Tree(*(next(arrays) for _ in Tree._fields))
        prunings = Prunings(*(next(arrays) for _ in Prunings._fields))
        labels, losses, edges, ends = arrays
        return cls(tree, prunings, labels, losses, np.split(edges, ends[:-1]))

    def matching(self, complexity: np.ndarray, leaves: np.ndarray) -> np.ndarray:
        """The step of its own sequence for each complexity, or a later one where that has more than so many leaves."""
        own = self.prunings
        return np.maximum(
            np.searchsorted(own.complexity, complexity, "right") - 1, np.searchsorted(-own.leaves, -leaves)
        )

    def reached(self, blocks: Blocks, matrix: np.ndarray, step: int) -> np.ndarray:
        """The leaf that each row reaches in one of its prunings."""
        tree = self.tree._replace(left=self.tree.left * (self.prunings.step > step))
        return Ensemble(blocks.predictors, None, self.edges, "mean", [InMemory([tree])]).leaves(matrix)


def write_arrays(folder: Place, arrays: Iterable[np.ndarray]) -> str:
    name, held = f"arrays-{uuid.uuid4().hex}", list(arrays)
    with (folder / name).create() as stream:
        for array in (np.array(len(held)), *held):
            np.save(stream, array)
    return name


def read_arrays(folder: Place, name: str) -> Iterator[np.ndarray]:
    with (folder / name).open() as stream:
        return iter([np.load(stream) for _ in range(np.load(stream))])
