"""The two passes over the rows: held-out rows under every candidate, and then all rows under the chosen one."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from pyspark.sql import SparkSession

from treegauge.data.predictions import store_predictions
from treegauge.data.staging.blocks import Blocks, Rows
from treegauge.kernels.pruning import add_losses, parents
from treegauge.models.ensemble import Ensemble
from treegauge.spark.budget import Budget
from treegauge.spark.tasks import STEPS_PER_CELL, even_ranges, fan_out, task_count
from treegauge.trees.cart.candidates import Candidates, Validated
from treegauge.trees.cart.costs import CostModel
from treegauge.trees.cart.folds import Parts, held_out_of
from treegauge.trees.cart.full import FullTree


class Predicted(NamedTuple):
    names: list[str]
    """The files of the chosen tree's predictions."""
    fold_names: list[str]
    """Those of the folds' trees."""
    sums: np.ndarray
    """Training and test × nodes, filled in the leaves: each class's weight, or Σ w, Σ w·d, Σ w·d² for errors d."""


@dataclass(frozen=True)
class Walks:
    blocks: Blocks
    parts: Parts
    cost_model: CostModel
    budget: Budget
    trees: Sequence[str | None]
    """The file of each tree that has held-out rows."""

    def validate(self, spark: SparkSession, candidates: Candidates) -> Validated:
        """The cost is a weighted sum of each class's mean loss, and its variance that of a stratified sample."""
        parts, work = self.parts, partial(self._losses, candidates.typical, candidates.leaves)
        sums = np.maximum(np.cumsum(sum(self._spread(spark, work)), axis=0), 0)
        weights, squares = parts.weights[parts.judged].sum(axis=0) / parts.unit, parts.squares[parts.judged].sum(axis=0)
        share = self.cost_model.class_shares(parts.training()[0], weights)
        weights = np.where(weights > 0, weights, 1)
        mean = sums[..., 0] / weights
        variance = np.maximum(sums[..., 2] - 2 * mean * sums[..., 1] + mean**2 * squares, 0) / weights**2
        return Validated(mean @ share, np.sqrt(variance @ share**2))

    def predict(self, spark: SparkSession, model: Ensemble, candidates: Candidates, chosen: int) -> Predicted:
        work = partial(self._predict, model, candidates.typical[chosen], candidates.leaves[chosen])
        names, fold_names, sums = zip(*self._spread(spark, work), strict=True)
        return Predicted(list(chain(*names)), list(chain(*fold_names)), np.sum(sums, axis=0))

    def _losses(self, complexity: np.ndarray, leaves: np.ndarray, numbers: range) -> np.ndarray:
        changes, power = np.zeros((len(leaves), max(len(self.blocks.classes), 1), 3)), self.cost_model.power
        for some, rows in self._pieces(numbers):
            for own, matrix, full in self._held_out(some, rows):
                steps = full.matching(complexity, leaves)
                first = np.searchsorted(steps, np.arange(steps[-1] + 1))[full.prunings.step]
                reached = full.reached(self.blocks, matrix, steps[0])
                weight, table = rows.weight[own] / self.parts.unit, full.tree.value if power else full.losses
                add_losses(reached, rows.response[own], weight, parents(full.tree.left), first, table, power, changes)
        return changes

    def _predict(self, model: Ensemble, complexity: np.ndarray, leaves: np.ndarray, numbers: range) -> Predicted:
        assert model.leaf_numbers is not None
        blocks, value = self.blocks, next(model.trees()).value
        done = Predicted([], [], np.zeros((2, len(value), len(blocks.classes) or 3)))
        terminal = pa.array(model.leaf_numbers).cast(pa.string())
        for some, rows in self._pieces(numbers):
            store, reached = partial(store_predictions, blocks, some, rows), model.leaves(blocks.values(some))
            labels = None if model.leaf_classes is None else model.leaf_classes[reached]
            outputs, nodes = value[reached], terminal.take(reached)
            done.names.append(store(outputs, ("training", "test"), predicted=labels, nodes=nodes))
            _add_rows(done.sums, rows, reached, None if blocks.classes else rows.response - outputs[:, 0])
            if self.parts.folds:
                outputs, labels = np.full(outputs.shape, np.nan), np.zeros(len(outputs), np.int32)
                for own, matrix, full in self._held_out(some, rows):
                    reached = full.reached(blocks, matrix, int(full.matching(complexity, leaves)))
                    outputs[own], labels[own] = full.tree.value[reached], full.labels[reached] if blocks.classes else 0
                done.fold_names.append(store(outputs, ("kfold", "test"), predicted=labels))
        return done

    def _held_out(self, numbers: range, rows: Rows) -> Iterator[tuple[np.ndarray, np.ndarray, FullTree]]:
        """For each tree: the places of its held-out rows, what it walks of them, and the tree."""
        matrix = self.blocks.codes(numbers) if self.parts.folds else self.blocks.values(numbers)
        for tree in self.parts.judged:
            if len(own := held_out_of(tree, rows)):
                yield own, matrix.take(own, 1), FullTree.read(self.blocks.folder, str(self.trees[tree]))

    def _pieces(self, numbers: range) -> Iterator[tuple[range, Rows]]:
        """Every tree is read again for each piece, so pieces are as large as memory allows."""
        for some in even_ranges(len(numbers), self._pieces_in(numbers)):
            own = numbers[some.start : some.stop]
            yield own, self.blocks.rows(own)

    def _pieces_in(self, numbers: range) -> int:
        row_bytes = 12 * len(self.blocks.predictors) + 24 * len(self.blocks.classes) + 120
        return sum(self.blocks.blocks[number].rows for number in numbers) * row_bytes // self.budget.batch_bytes + 1

    def _spread[Answer](self, spark: SparkSession, work: Callable[[range], Answer]) -> list[Answer]:
        blocks, tasks = self.blocks, task_count(spark, self._pieces_in(range(len(self.blocks))), 1, most_rounds=4)
        steps = STEPS_PER_CELL * blocks.cells + blocks.row_count * len(self.trees) * max(len(blocks.classes), 1)
        return fan_out(spark, work, even_ranges(len(blocks), tasks), steps)


def _add_rows(sums: np.ndarray, rows: Rows, reached: np.ndarray, errors: np.ndarray | None) -> None:
    cells, flat = (rows.is_test * sums.shape[1] + reached.astype(np.intp)) * sums.shape[2], sums.reshape(-1)
    if errors is None:
        flat += np.bincount(cells + rows.response.astype(np.intp), rows.weight, len(flat))
        return
    for power in range(3):
        flat += np.bincount(cells + power, rows.weight * errors**power, len(flat))
