"""A forest's predictions for its own rows: out of bag for the training rows, and from all trees for the test rows.

Permutation importance walks the forest with these rows anyway. Where it takes all of them, their predictions are kept
from that walk. Otherwise they get a walk of their own.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import accumulate, chain, islice, pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from pyspark.sql import SparkSession
lazy import pandas as pd

from treegauge.data.predictions import store_predictions
from treegauge.data.staging.blocks import ROW_FIELDS, Blocks, Rows, runs_holding
from treegauge.data.staging.scratch import read_arrays, write_arrays
from treegauge.errors import UserError
from treegauge.kernels.draws import Bags
from treegauge.metrics.forest_curve import curve_sizes, curve_sums, forest_curve
from treegauge.metrics.permutation import Evaluation, Kept
from treegauge.models.ensemble import Ensemble
from treegauge.models.model import Shuffle
from treegauge.output.schemas import result_table
from treegauge.spark.budget import Budget
from treegauge.spark.session import cores
from treegauge.spark.tasks import STEPS_PER_CELL, even_ranges, fan_out, task_count
lazy from treegauge.progress import Progress

_VALIDATIONS = ("oob", "test")


class Predictions(NamedTuple):
    files: list[str]
    forest_curve: pa.Table


def own_evaluations(
    spark: SparkSession, progress: Progress, blocks: Blocks, model: Ensemble, bags: Bags
) -> list[Evaluation]:
    """The rows that have a prediction: those out of bag, and then any test rows."""
    model, trees, keep = model.for_codes(), model.tree_count, partial(_keep, blocks)

    def is_out_of_bag(rows: Rows) -> np.ndarray:
        return ~rows.is_test & bags.ever_left_out(trees, rows.bag_key)

    def count(number: int) -> list[np.ndarray]:
        rows, shape = blocks.rows([number]), (2, max(len(blocks.classes), 1))
        judged = rows.where(rows.is_test | is_out_of_bag(rows))
        cells = np.ravel_multi_index((judged.is_test.view(np.uint8), blocks.strata(judged)), shape)
        return [np.bincount(cells, own, math.prod(shape)).reshape(shape) for own in (None, judged.weight)]

    runs, steps = even_ranges(len(blocks), cores(spark)), STEPS_PER_CELL * ROW_FIELDS * blocks.row_count
    by_block = chain(*fan_out(spark, lambda run: [*map(count, run)], runs, steps))
    (out_of_bag, test), weights = (np.stack(own, axis=1) for own in zip(*by_block, strict=True))
    if not out_of_bag.any():
        raise UserError("No row is out of any tree's bag, so the forest cannot be judged. Raise --trees.")
    if never := blocks.row_count - out_of_bag.sum() - test.sum():
        progress.note(f"Rows that are never out of bag, and so left out of the out-of-bag figures: {never:,}.")

    evaluation, weights = partial(Evaluation, model=model, on_codes=True, keep=keep), weights.sum(axis=1)
    found = [evaluation("oob", out_of_bag, weights[0], is_out_of_bag, model_for_rows=partial(_out_of_bag, bags))]
    if test.any():
        found.append(evaluation("test", test, weights[1], lambda rows: rows.is_test))
    return found


def predict_own_rows(
    spark: SparkSession, budget: Budget, blocks: Blocks, evaluations: Sequence[Evaluation], kept: Mapping[str, Kept]
) -> Predictions:
    """`kept` has the files of those validations whose rows have been walked."""
    model = evaluations[0].model
    assert isinstance(model, Ensemble)
    row_bytes, sizes = 4 * len(blocks.predictors) + 24 * len(blocks.classes) + 200, curve_sizes(model.tree_count)
    tasks = task_count(spark, blocks.row_count * row_bytes, budget.walking_bytes)
    runs = runs_holding([block.rows for block in blocks.blocks], -(-blocks.row_count // tasks))
    steps = model.steps(blocks.row_count)
    if len(kept) == len(evaluations):
        steps = STEPS_PER_CELL * blocks.row_count * (ROW_FIELDS + len(blocks.classes))
    names, sums = zip(*fan_out(spark, partial(_predict, blocks, evaluations, kept, sizes), runs, steps), strict=True)
    curves = (
        forest_curve(own, sizes, not blocks.classes).assign(validation=evaluation.validation)
        for evaluation, own in zip(evaluations, np.concatenate(sums, axis=1), strict=True)
    )
    return Predictions(list(names), result_table("forest_curve", pd.concat(curves)))


class _Walked(NamedTuple):
    """Of one block's rows that have a prediction."""

    outputs: np.ndarray
    curve: np.ndarray
    """Sizes × `curve_sums`. Blocks are added in one order, whichever task had them."""


def _by_block(by_size: Iterator[np.ndarray], rows: Rows, counts: Sequence[int]) -> tuple[np.ndarray, list[_Walked]]:
    """The last predictions, and each block's part. The rows are so many of each block."""
    spans, curves = [slice(*ends) for ends in pairwise(accumulate(counts, initial=0))], []
    for outputs in by_size:
        curves.append([curve_sums(outputs[span], rows.where(span)) for span in spans])
    return outputs, [_Walked(outputs[span], own) for span, own in zip(spans, np.stack(curves, axis=1), strict=True)]


def _keep(
    blocks: Blocks, model: Ensemble, codes: np.ndarray, shuffles: Sequence[Shuffle], rows: Rows, counts: dict[int, int]
) -> tuple[Iterator[np.ndarray], Kept]:
    sizes = curve_sizes(model.tree_count)
    found = model.predict_shuffled(codes, shuffles, sizes[:-1])
    outputs, walked = _by_block(islice(found, len(sizes)), rows, list(counts.values()))
    files = {number: write_arrays(blocks.folder, own) for number, own in zip(counts, walked, strict=True)}
    return chain([outputs], found), files


def _predict(
    blocks: Blocks, evaluations: Sequence[Evaluation], kept: Mapping[str, Kept], sizes: list[int], numbers: range
) -> tuple[str, np.ndarray]:
    """The file of these blocks' predictions, and evaluations × blocks × sizes × `curve_sums`."""
    rows, curves = blocks.rows(numbers), np.zeros((len(evaluations), len(numbers), len(sizes), 4))
    outputs = np.full((len(rows.key), max(len(blocks.classes), 1)), np.nan)
    read_codes = cache(partial(blocks.codes, numbers))
    for evaluation, curve in zip(evaluations, curves, strict=True):
        counts, chosen = evaluation.counts[numbers].sum(axis=1), evaluation.choose(rows)
        present = np.flatnonzero(counts)
        if not len(present):
            continue
        if files := kept.get(evaluation.validation):
            walked = [_Walked(*read_arrays(blocks.folder, files[numbers[at]])) for at in present]
        else:
            own, codes = rows.where(chosen), read_codes()
            model = evaluation.model_for_rows(evaluation.model, own)
            assert isinstance(model, Ensemble)
            by_size = model.predict_shuffled(codes if chosen.all() else codes[:, chosen], [], sizes[:-1])
            _, walked = _by_block(by_size, own, counts[present].tolist())
        outputs[chosen], curve[present] = np.concatenate([own.outputs for own in walked]), [own.curve for own in walked]
    return store_predictions(blocks, numbers, rows, outputs, _VALIDATIONS), curves


def _out_of_bag(bags: Bags, model: Ensemble, rows: Rows) -> Ensemble:
    return replace(model, out_of_bag=(bags, rows.bag_key))
