"""Which rows are held out, and what each tree is grown from. Tree 0 takes all training rows; tree i lacks fold i."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from pyspark.sql import SparkSession

from treegauge.data.staging.blocks import Blocks, Rows
from treegauge.errors import UserError
from treegauge.kernels.growth.state import MISSING
from treegauge.spark.budget import SUMMED_CELLS
from treegauge.spark.tasks import STEPS_PER_CELL, even_ranges, fan_out
lazy from treegauge.data.cases import Cases
lazy from treegauge.progress import Progress
lazy from treegauge.settings.jobs import TreeSettings

_FOLDS, _FOLDS_UP_TO_ROWS, _TEST_FRACTION = 10, 5_000, 0.3
_MOST_TASKS = 256


def with_holdout(progress: Progress, blocks: Blocks, cases: Cases, settings: TreeSettings) -> Blocks:
    test_fraction, folds = settings.test_fraction, settings.folds
    if not (settings.no_validation or folds or test_fraction or cases.folds or cases.has_test):
        units = len(blocks.holdout.groups or range(blocks.row_count))
        if units < 2:
            progress.note("The tree is not validated, since a single row or --together group cannot be parted.")
        elif blocks.row_count <= _FOLDS_UP_TO_ROWS:
            folds = min(_FOLDS, units)
        else:
            test_fraction = _TEST_FRACTION
    return blocks.with_drawn(test_fraction, folds)


def taken_by(tree: int, rows: Rows) -> np.ndarray:
    return (rows.fold != tree - 1).view(np.uint8) if tree else np.ones(len(rows.fold), np.uint8)


def held_out_of(tree: int, rows: Rows) -> np.ndarray:
    return np.flatnonzero(rows.fold == tree - 1 if tree else rows.is_test)


@dataclass(frozen=True)
class Parts:
    """The rows by part: the test set, each fold, and last the training rows that are in no fold."""

    weights: np.ndarray
    """Parts × classes."""
    squares: np.ndarray
    """The sums of the squared weights, in units of `unit`."""
    unit: float
    """The mean weight."""
    has_missing: np.ndarray
    """For each part, whether any value is missing."""
    is_complete: np.ndarray
    """For each predictor, whether it has no missing value."""

    @classmethod
    def count(cls, spark: SparkSession, blocks: Blocks, cases: Cases) -> Parts:
        folds = blocks.holdout.folds or len(cases.folds)
        unit = sum(count.weight for count in cases.counts.values()) / cases.rows_used
        # These sums reach the splits, so the order in which they are added follows the table and not the cluster.
        runs = even_ranges(len(blocks), min(blocks.cells // SUMMED_CELLS + 1, _MOST_TASKS))
        counted = fan_out(spark, partial(_count, blocks, folds, unit), runs, STEPS_PER_CELL * blocks.cells)
        (weights, squares), part_missing, predictor_missing = (
            np.sum(own, axis=0) for own in zip(*counted, strict=True)
        )
        if folds and np.count_nonzero(weights[1:].any(axis=1)) < 2:
            raise UserError("The training rows all lie in one fold. Use a smaller test set, or other folds.")
        if not weights[1:].any() or (blocks.holdout.test_fraction and not weights[0].any()):
            raise UserError("The drawn test set holds all of the rows or none. Change --test-fraction.")
        return cls(weights, squares, unit, part_missing > 0, predictor_missing == 0)

    @property
    def folds(self) -> int:
        return len(self.weights) - 2

    @property
    def has_test(self) -> bool:
        return bool(self.weights[0].any())

    @property
    def judged(self) -> list[int]:
        """The trees whose held-out rows choose the size. Each is also the number of the part that it lacks."""
        if self.folds:
            return list(range(1, self.folds + 1))
        return [0] if self.has_test else []

    def training(self) -> np.ndarray:
        """Trees × classes."""
        parts = self.weights[1:]
        return np.array([parts.sum(axis=0), *(np.delete(parts, fold, 0).sum(axis=0) for fold in range(self.folds))])

    def has_missing_only_in_holdout(self) -> bool:
        """Whether held-out rows have missing values where a tree's own rows have none."""
        in_training = self.has_missing[1:].sum()
        # A fold is itself one of the training parts, and the test set is not.
        return any(self.has_missing[tree] and in_training == (1 if tree else 0) for tree in self.judged)


def _count(blocks: Blocks, folds: int, unit: float, numbers: range) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    width = max(len(blocks.classes), 1)
    sums, part_missing, missing = (
        np.zeros((2, (folds + 2) * width)),
        np.zeros(folds + 2),
        np.zeros(len(blocks.predictors)),
    )
    for number in numbers:
        rows, is_missing = blocks.rows([number]), blocks.codes([number]) == MISSING
        part = np.where(rows.is_test, 0, np.where(rows.fold < 0, folds, rows.fold).astype(np.intp) + 1)
        cells = part * width + (rows.response.astype(np.intp) if blocks.classes else 0)
        sums += [np.bincount(cells, terms, sums.shape[1]) for terms in (rows.weight, (rows.weight / unit) ** 2)]
        part_missing[part[is_missing.any(axis=0)]] = 1
        missing += is_missing.any(axis=1)
    return sums.reshape(2, folds + 2, width), part_missing, missing
