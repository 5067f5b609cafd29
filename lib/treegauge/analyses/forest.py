"""The `forest` job."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

from treegauge.analyses.cautions import give_cautions
from treegauge.analyses.dependence import leading, partial_dependence
from treegauge.analyses.forest_plan import plan_forest
from treegauge.analyses.groups import all_groups, named_groups
from treegauge.analyses.growing.trees import grow_trees
from treegauge.analyses.losses import Loss
from treegauge.analyses.measures.accuracy import concatenate, judge, model_figure
from treegauge.analyses.out_of_bag import predict_own_rows
from treegauge.analyses.permutation import Trial, permutation_importance
from treegauge.analyses.predictions import shown_predictions, stored_predictions
from treegauge.budget import Budget
from treegauge.inputs.predictors import Predictor
from treegauge.inputs.staging.binning import StoredEdges, encode_blocks
from treegauge.kernels.growth.grower import Grown
from treegauge.models.ensemble import Ensemble
from treegauge.models.scratch_trees import ScratchTrees
from treegauge.storage import Place
lazy from treegauge.analyses.growing.prepare import prepare
lazy from treegauge.analyses.job import Job, Outcome
lazy from treegauge.inputs.cases import Cases
lazy from treegauge.settings.jobs import ForestSettings


def run_forest(job: Job, settings: ForestSettings) -> Outcome:
    spark, progress, budget = job.spark, job.progress, Budget(settings.task_memory)

    # Read.
    _, cases, blocks, kept, response = prepare(job, settings, partial(_check, settings))
    groups = all_groups(spark, progress, blocks, settings)

    # Encode.
    with progress.stage("Encoding the predictors"):
        coded, bins = encode_blocks(spark, budget, blocks.drawing(settings.test_fraction), settings.max_bins)
    blocks, classes = coded.blocks, cases.classes or None

    # Grow.
    plan, bags = plan_forest(spark, budget, progress, coded, settings)
    with progress.stage(f"Growing {settings.trees:,} trees"):
        parts = grow_trees(spark, budget, plan, range(settings.trees), partial(_store, blocks.folder))
    output: Any = "mean" if not classes else "vote" if settings.votes else "shares"
    model = Ensemble(blocks.predictors, classes, StoredEdges(bins), output, parts)

    # Predict, and judge.
    with progress.stage("Predicting"):
        predictions = predict_own_rows(spark, budget, progress, blocks, model, bags)
    stored = partial(stored_predictions, spark, blocks, predictions.files)
    tables = concatenate(
        judge(job, stored(), cases, settings, predictions.validations),
        {"metrics": model_figure("min_split", plan.rules.min_split, predictions.validations)},
        {"forest_curve": predictions.forest_curve},
    )

    # Permute.
    trial = Trial(blocks, predictions.subjects, groups, _loss(settings, cases), settings.repeats, settings.seed)
    tables["importance"] = importance = permutation_importance(spark, budget, progress, trial, settings.importance_rows)
    places = leading(importance, blocks, settings.dependence)
    tables["dependence"] = partial_dependence(spark, budget, progress, blocks, model, places, cases.events)

    give_cautions(spark, progress, blocks, cases, tables, trial.loss.name)
    shown = shown_predictions(stored(with_kept=True), cases.classes, kept, response)
    return Outcome(tables, cases.rows_read, cases.rows_used, model, shown)


def _check(settings: ForestSettings, cases: Cases, predictors: Sequence[Predictor]) -> None:
    named_groups(settings, predictors)
    _loss(settings, cases)


def _loss(settings: ForestSettings, cases: Cases) -> Loss:
    return Loss.of(settings.loss or ("margin" if settings.votes and cases.classes else None), cases)


def _store(folder: Place, trees: Iterator[tuple[int, Grown]]) -> ScratchTrees:
    return ScratchTrees.write(folder, (grown.tree for _, grown in trees))
