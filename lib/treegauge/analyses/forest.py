"""The `forest` job."""

import math
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
lazy import pandas as pd

from treegauge.analyses.dependence import leading, partial_dependence
from treegauge.analyses.forest_curve import curve_sizes, curve_sums, forest_curve
from treegauge.analyses.groups import all_groups, named_groups
from treegauge.analyses.growing.plan import Plan
from treegauge.analyses.growing.trees import grow_trees
from treegauge.analyses.measures.accuracy import judge
from treegauge.analyses.permutation import Subject, Trial, permutation_importance
from treegauge.analyses.predictions import shown_predictions, store_predictions, stored_predictions
from treegauge.errors import UserError
from treegauge.inputs.staging.binning import Coded, StoredEdges, encode_blocks
from treegauge.inputs.staging.blocks import Blocks, Rows, runs_holding
from treegauge.kernels.draws import Bags
from treegauge.kernels.growth.state import GINI, SQUARED, Rules
from treegauge.models.ensemble import Ensemble
from treegauge.models.scratch_trees import ScratchTrees
from treegauge.results.schemas import result_table
from treegauge.tasks import WALK_BYTES, fan_out, task_count
lazy from treegauge.analyses.growing.prepare import Prepared, prepare
lazy from treegauge.analyses.job import Job, Outcome
lazy from treegauge.settings.jobs import ForestSettings

DEFAULT_BAG_LIMIT = 2_000_000
_MOST_DRAWS_PER_ROW = 10
_VALIDATIONS = ("oob", "test")


def run_forest(job: Job, settings: ForestSettings) -> Outcome:
    prepared = prepare(job, settings, check=lambda _, predictors: named_groups(settings, predictors))
    cases, rules = prepared.cases, _rules(prepared, settings)
    groups = all_groups(job, prepared.blocks, settings)
    with job.progress.stage("Encoding the predictors"):
        coded, bins = encode_blocks(job.spark, prepared.blocks.drawing(settings.test_fraction), settings.max_bins)
    blocks, bags = coded.blocks, _bags(job, coded, settings)

    plan = Plan(coded, rules, settings.seed, lambda tree, rows: bags.repeats(tree, rows.bag_key))
    with job.progress.stage(f"Growing {settings.trees:,} trees"):
        parts = grow_trees(
            job,
            plan,
            range(settings.trees),
            lambda grown: ScratchTrees.write(blocks.folder, (g.tree for _, g in grown)),
            settings.task_rows,
            rows_each=-math.expm1(-bags.rate) * coded.training_rows.sum(),
        )
    classes, edges = cases.classes or None, StoredEdges(bins)
    model = Ensemble(blocks.predictors, classes, edges, "vote" if classes else "mean", parts)

    with job.progress.stage("Predicting"):
        predict = partial(_predict, blocks, model.for_codes(), bags)
        predicted = fan_out(job.spark, predict, _runs(job, blocks), model.steps(blocks.row_count))
    subjects = _subjects(job, model.for_codes(), bags, predicted, int(coded.training_rows.sum()))
    names, validations = [one.name for one in predicted], [subject.validation for subject in subjects]
    tables = judge(job, stored_predictions(job.spark, blocks, names), cases, settings, validations)
    curves = [
        forest_curve([one.curves[side] for one in predicted], curve_sizes(settings.trees), not classes).assign(
            validation=name
        )
        for side, name in enumerate(validations)
    ]
    tables["forest_curve"] = result_table("forest_curve", pd.concat(curves))
    trial = Trial(blocks, subjects, groups, settings.repeats, settings.seed)
    tables["importance"] = importance = permutation_importance(job, trial, settings.importance_rows)
    places = leading(importance, blocks, settings.dependence)
    tables["dependence"] = partial_dependence(job, blocks, model, places, cases.events)
    stored = stored_predictions(job.spark, blocks, names, with_kept=True)
    shown = shown_predictions(stored, cases.classes, prepared.kept, prepared.response)
    return Outcome(tables, cases.rows_read, cases.rows_used, model, shown)


def _rules(prepared: Prepared, settings: ForestSettings) -> Rules:
    width, classes, asked = len(prepared.blocks.predictors), len(prepared.cases.classes), settings.predictors_per_split
    tries = math.isqrt(width) if asked is None else _count(asked, width)
    if tries > width:
        raise UserError(f"--predictors-per-split is {tries:,}, but there are {width:,} predictors. Lower it.")
    min_split = settings.min_split or (2 if classes else 5)
    return Rules(GINI if classes else SQUARED, classes, min_split, settings.min_leaf, 2**31, tries, False, 0)


def _count(asked: int | float, whole: int) -> int:
    return asked if isinstance(asked, int) else max(math.floor(asked * whole + 1e-9), 1)


def _bags(job: Job, coded: Coded, settings: ForestSettings) -> Bags:
    rows = int(coded.training_rows.sum())
    size = min(rows, DEFAULT_BAG_LIMIT) if settings.bag_size is None else _count(settings.bag_size, rows)
    if size > _MOST_DRAWS_PER_ROW * rows:
        raise UserError(f"--bag-size {size:,} would leave none of the {rows:,} training rows out of bag. Lower it.")
    if settings.bag_size is None and size < rows:
        job.progress.note(
            f"Each tree's bag draws {size:,} of the {rows:,} training rows. --bag-size 1.0 draws as many as all."
        )
    return Bags(settings.seed, size / rows)


def _runs(job: Job, blocks: Blocks) -> list[range]:
    row_bytes = 4 * len(blocks.predictors) + 24 * len(blocks.classes) + 200
    tasks = task_count(job.spark, blocks.row_count * row_bytes, WALK_BYTES)
    return runs_holding([block.rows for block in blocks.blocks], -(-blocks.row_count // tasks))


class _Predicted(NamedTuple):
    name: str
    counts: np.ndarray
    """Training and test × blocks: the rows that have a prediction."""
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
    met, firsts = ~np.isnan(outputs[:, 0]), np.cumsum([0, *(blocks.blocks[at].rows for at in numbers)])[:-1]
    counts = np.add.reduceat([met & ~rows.is_test, rows.is_test], firsts, axis=1, dtype=np.int64)
    return _Predicted(store_predictions(blocks, numbers, rows, outputs, _VALIDATIONS), counts, curves)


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

    subjects = [
        Subject("oob", out_of_bag.tolist(), is_judged, model, partial(_out_of_bag, bags), on_codes=True),
        Subject("test", test.tolist(), lambda rows: rows.is_test, model, on_codes=True),
    ]
    return subjects[: 1 + test.any()]
