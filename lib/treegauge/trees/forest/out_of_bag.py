"""A forest's predictions for its own rows: out of bag for the training rows, and from all trees for the test rows."""

import math
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from pyspark.sql import SparkSession
lazy import pandas as pd

from treegauge.data.predictions import store_predictions
from treegauge.data.staging.blocks import Blocks, Rows, runs_holding
from treegauge.errors import UserError
from treegauge.kernels.draws import Bags
from treegauge.metrics.forest_curve import curve_sizes, curve_sums, forest_curve
from treegauge.metrics.permutation import Evaluation
from treegauge.models.ensemble import Ensemble
from treegauge.output.schemas import result_table
from treegauge.spark.budget import Budget
from treegauge.spark.tasks import fan_out, task_count
lazy from treegauge.progress import Progress

_VALIDATIONS = ("oob", "test")


class Predictions(NamedTuple):
    files: list[str]
    evaluations: list[Evaluation]
    """The rows that have a prediction: those out of bag, and then any test rows."""
    forest_curve: pa.Table

    @property
    def validations(self) -> list[str]:
        return [evaluation.validation for evaluation in self.evaluations]


def predict_own_rows(
    spark: SparkSession, budget: Budget, progress: Progress, blocks: Blocks, model: Ensemble, bags: Bags
) -> Predictions:
    model, row_bytes = model.for_codes(), 4 * len(blocks.predictors) + 24 * len(blocks.classes) + 200
    tasks = task_count(spark, blocks.row_count * row_bytes, budget.walking_bytes)
    runs = runs_holding([block.rows for block in blocks.blocks], -(-blocks.row_count // tasks))
    parts = fan_out(spark, partial(_predict, blocks, model, bags), runs, model.steps(blocks.row_count))

    out_of_bag, test = np.concatenate([part.counts for part in parts], axis=1)
    if not out_of_bag.any():
        raise UserError("No row is out of any tree's bag, so the forest cannot be judged. Raise --trees.")
    if never := blocks.row_count - out_of_bag.sum() - test.sum():
        progress.note(f"Rows that are never out of bag, and so left out of the out-of-bag figures: {never:,}.")

    def is_judged(rows: Rows) -> np.ndarray:
        return ~rows.is_test & bags.ever_left_out(model.tree_count, rows.bag_key)

    weights = np.concatenate([part.weights for part in parts], axis=1).sum(axis=1)
    evaluations = [
        Evaluation("oob", out_of_bag, weights[0], is_judged, model, partial(_out_of_bag, bags), on_codes=True)
    ]
    if test.any():
        evaluations.append(Evaluation("test", test, weights[1], lambda rows: rows.is_test, model, on_codes=True))

    sizes, curves = curve_sizes(model.tree_count), []
    for side, evaluation in enumerate(evaluations):
        curve = forest_curve(np.concatenate([part.curves[side] for part in parts]), sizes, not blocks.classes)
        curves.append(curve.assign(validation=evaluation.validation))
    return Predictions([part.name for part in parts], evaluations, result_table("forest_curve", pd.concat(curves)))


class _Predicted(NamedTuple):
    name: str
    counts: np.ndarray
    """Training and test × blocks × classes: the rows that have a prediction."""
    weights: np.ndarray
    """The same for their weight."""
    curves: np.ndarray
    """Training and test × blocks × sizes × `curve_sums`. Blocks are added in one order, whichever task had them."""


def _predict(blocks: Blocks, model: Ensemble, bags: Bags, numbers: range) -> _Predicted:
    rows, codes, sizes = blocks.rows(numbers), blocks.codes(numbers), curve_sizes(model.tree_count)
    outputs, curves = np.empty((len(rows.key), max(len(blocks.classes), 1))), np.zeros((2, len(numbers), len(sizes), 4))
    block = np.repeat(np.arange(len(numbers)), [blocks.blocks[at].rows for at in numbers])
    for side, chosen in enumerate((~rows.is_test, rows.is_test)):
        if chosen.any():
            own, ends = rows.where(chosen), np.searchsorted(block[chosen], np.arange(len(numbers) + 1))
            spans = [slice(*pair) for pair in pairwise(ends)]
            seen_by = model if side else _out_of_bag(bags, model, own)
            for at, found in enumerate(seen_by.predict_by_size(codes if chosen.all() else codes[:, chosen], sizes)):
                curves[side, :, at] = [curve_sums(found[span], own.where(span)) for span in spans]
            outputs[chosen] = found
    shape, met = (2, len(numbers), outputs.shape[1]), ~np.isnan(outputs[:, 0])
    cells = np.ravel_multi_index((rows.is_test.view(np.uint8), block, blocks.strata(rows)), shape)[met]
    counts, weights = (np.bincount(cells, own, math.prod(shape)).reshape(shape) for own in (None, rows.weight[met]))
    name = store_predictions(blocks, numbers, rows, outputs, _VALIDATIONS)
    return _Predicted(name, counts, weights, curves)


def _out_of_bag(bags: Bags, model: Ensemble, rows: Rows) -> Ensemble:
    return replace(model, out_of_bag=(bags, rows.bag_key))
