"""The `forest` job."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
lazy import pandas as pd

from treegauge.analyses.cautions import give_cautions
from treegauge.analyses.dependence import leading, partial_dependence
from treegauge.analyses.forest_curve import curve_sizes, curve_sums, forest_curve
from treegauge.analyses.forest_plan import plan_forest
from treegauge.analyses.groups import all_groups, named_groups
from treegauge.analyses.growing.trees import grow_trees
from treegauge.analyses.losses import Loss
from treegauge.analyses.measures.accuracy import concatenate, judge, model_figure
from treegauge.analyses.permutation import Subject, Trial, permutation_importance
from treegauge.analyses.predictions import shown_predictions, store_predictions, stored_predictions
from treegauge.errors import UserError
from treegauge.inputs.predictors import Predictor
from treegauge.inputs.staging.binning import StoredEdges, encode_blocks
from treegauge.inputs.staging.blocks import Blocks, Rows, runs_holding
from treegauge.inputs.staging.copies import tie_copies
from treegauge.kernels.draws import Bags
from treegauge.models.ensemble import Ensemble
from treegauge.models.scratch_trees import ScratchTrees
from treegauge.results.schemas import result_table
from treegauge.tasks import WALK_BYTES, fan_out, task_count
lazy from treegauge.analyses.growing.prepare import prepare
lazy from treegauge.analyses.job import Job, Outcome
lazy from treegauge.inputs.cases import Cases
lazy from treegauge.settings.jobs import ForestSettings

_VALIDATIONS = ("oob", "test")


def run_forest(job: Job, settings: ForestSettings) -> Outcome:
    def check(cases: Cases, predictors: Sequence[Predictor]) -> None:
        named_groups(settings, predictors)
        _loss(settings, cases)

    prepared = prepare(job, settings, check)
    cases, blocks = prepared.cases, tie_copies(job.spark, prepared.blocks, settings.copies, settings.seed, job.progress)
    groups = all_groups(job, blocks, settings)
    with job.progress.stage("Encoding the predictors"):
        coded, bins = encode_blocks(job.spark, blocks.drawing(settings.test_fraction), settings.max_bins)

    blocks, (plan, bags, rows_each) = coded.blocks, plan_forest(job, coded, settings)
    with job.progress.stage(f"Growing {settings.trees:,} trees"):
        parts = grow_trees(
            job,
            plan,
            range(settings.trees),
            lambda grown: ScratchTrees.write(blocks.folder, (g.tree for _, g in grown)),
            settings.task_rows,
            rows_each,
        )
    classes, edges = cases.classes or None, StoredEdges(bins)
    output: Any = "mean" if not classes else "vote" if settings.votes else "shares"
    model = Ensemble(blocks.predictors, classes, edges, output, parts)

    with job.progress.stage("Predicting"):
        predict = partial(_predict, blocks, model.for_codes(), bags)
        predicted = fan_out(job.spark, predict, _runs(job, blocks), model.steps(blocks.row_count))
    subjects = _subjects(job, model.for_codes(), bags, predicted, int(coded.counts.sum()))
    names, validations = [one.name for one in predicted], [subject.validation for subject in subjects]
    tables = concatenate(
        judge(job, stored_predictions(job.spark, blocks, names), cases, settings, validations),
        {"metrics": model_figure("min_split", plan.rules.min_split, validations)},
    )
    curves = [
        forest_curve([one.curves[side] for one in predicted], curve_sizes(settings.trees), not classes).assign(
            validation=name
        )
        for side, name in enumerate(validations)
    ]
    tables["forest_curve"] = result_table("forest_curve", pd.concat(curves))

    trial = Trial(blocks, subjects, groups, _loss(settings, cases), settings.repeats, settings.seed)
    tables["importance"] = importance = permutation_importance(job, trial, settings.importance_rows)
    places = leading(importance, blocks, settings.dependence)
    tables["dependence"] = partial_dependence(job, blocks, model, places, cases.events)
    give_cautions(job, blocks, cases, tables, trial.loss.name)

    stored = stored_predictions(job.spark, blocks, names, with_kept=True)
    shown = shown_predictions(stored, cases.classes, prepared.kept, prepared.response)
    return Outcome(tables, cases.rows_read, cases.rows_used, model, shown)


def _loss(settings: ForestSettings, cases: Cases) -> Loss:
    return Loss.of(settings.loss or ("margin" if settings.votes and cases.classes else None), cases)


def _runs(job: Job, blocks: Blocks) -> list[range]:
    row_bytes = 4 * len(blocks.predictors) + 24 * len(blocks.classes) + 200
    tasks = task_count(job.spark, blocks.row_count * row_bytes, WALK_BYTES)
    return runs_holding([block.rows for block in blocks.blocks], -(-blocks.row_count // tasks))


class _Predicted(NamedTuple):
    name: str
    counts: np.ndarray
    """Training and test × blocks × classes: the rows that have a prediction."""
    weights: np.ndarray
    """Training and test × classes: their weight."""
    curves: np.ndarray


def _predict(blocks: Blocks, model: Ensemble, bags: Bags, numbers: range) -> _Predicted:
    rows, codes, sizes = blocks.rows(numbers), blocks.codes(numbers), curve_sizes(model.tree_count)
    outputs, curves = np.empty((len(rows.key), max(len(blocks.classes), 1))), np.zeros((2, len(sizes), 4))
    for side, chosen in enumerate((~rows.is_test, rows.is_test)):
        if chosen.any():
            own = rows.where(chosen)
            seen_by = model if side else _out_of_bag(bags, model, own)
            for at, found in enumerate(seen_by.predict_by_size(codes if chosen.all() else codes[:, chosen], sizes)):
                curves[side, at] = curve_sums(found, own)
            outputs[chosen] = found
    block = np.repeat(np.arange(len(numbers)), [blocks.blocks[at].rows for at in numbers])
    shape, met = (2, len(numbers), outputs.shape[1]), ~np.isnan(outputs[:, 0])
    cells = np.ravel_multi_index((rows.is_test.view(np.uint8), block, blocks.strata(rows)), shape)[met]
    counts, weights = (np.bincount(cells, own, math.prod(shape)).reshape(shape) for own in (None, rows.weight[met]))
    name = store_predictions(blocks, numbers, rows, outputs, _VALIDATIONS)
    return _Predicted(name, counts, weights.sum(axis=1), curves)


def _out_of_bag(bags: Bags, model: Ensemble, rows: Rows) -> Ensemble:
    return replace(model, out_of_bag=(bags, rows.bag_key))


def _subjects(job: Job, model: Ensemble, bags: Bags, predicted: list[_Predicted], training_rows: int) -> list[Subject]:
    out_of_bag, test = np.concatenate([one.counts for one in predicted], axis=1)
    if not out_of_bag.any():
        raise UserError("No row is out of any tree's bag, so the forest cannot be judged. Raise --trees.")
    if never := training_rows - out_of_bag.sum():
        job.progress.note(f"{never:,} rows are never out of bag, and are left out of the out-of-bag figures.")

    def is_judged(rows: Rows) -> np.ndarray:
        return ~rows.is_test & bags.ever_left_out(model.tree_count, rows.bag_key)

    weights = np.sum([one.weights for one in predicted], axis=0)
    subjects = [Subject("oob", out_of_bag, weights[0], is_judged, model, partial(_out_of_bag, bags), on_codes=True)]
    if test.any():
        subjects.append(Subject("test", test, weights[1], lambda rows: rows.is_test, model, on_codes=True))
    return subjects
