"""The `forest` job."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from treegauge.data.predictions import predictions_step, shown_predictions, stored_predictions
from treegauge.data.predictors import Predictor
from treegauge.data.staging.binning import StoredEdges, encode_blocks
from treegauge.kernels.growth.grower import Grown
from treegauge.metrics.accuracy import concatenate, judge, model_figure
from treegauge.metrics.cautions import give_cautions
from treegauge.metrics.dependence import partial_dependence, top_predictors
from treegauge.metrics.groups import all_groups, named_groups
from treegauge.metrics.losses import Loss
from treegauge.metrics.permutation import Permutations, permutation_importance
from treegauge.models.ensemble import Ensemble
from treegauge.models.scratch_trees import ScratchTrees
from treegauge.spark.budget import Budget
from treegauge.spark.storage import Place
from treegauge.trees.forest.out_of_bag import own_evaluations, predict_own_rows
from treegauge.trees.forest.plan import plan_forest
from treegauge.trees.growing import grow_trees
lazy from treegauge.data.cases import Cases
lazy from treegauge.jobs.job import Job, Outcome
lazy from treegauge.jobs.preparing import prepare
lazy from treegauge.settings.jobs import ForestSettings


def run_forest(job: Job, settings: ForestSettings) -> Outcome:
    spark, progress, budget = job.spark, job.progress, Budget(settings.task_memory)

    # Read.
    _, cases, blocks, kept, response = prepare(job, settings, partial(_check, settings))
    groups = all_groups(spark, progress, blocks, settings)

    # Encode.
    with progress.stage("Encoding the predictors"):
        coded, bins = encode_blocks(spark, budget, blocks.with_drawn(settings.test_fraction), settings.max_bins)
    blocks, classes = coded.blocks, cases.classes or None

    # Grow.
    plan, bags = plan_forest(spark, budget, progress, coded, settings)
    if len(cases.classes) > 2 and not settings.votes and (settings.save_model or not job.is_command):
        # Only reasons need the classes' shares in inner nodes, which can triple a tree's size.
        plan = replace(plan, rules=plan.rules._replace(describes_inner=True))
    with progress.stage(f"Growing {settings.trees:,} trees"):
        parts = grow_trees(spark, budget, plan, range(settings.trees), partial(_store, blocks.folder))
    output: Any = "mean" if not classes else "vote" if settings.votes else "shares"
    model = Ensemble(blocks.predictors, classes, StoredEdges(bins), output, parts)

    # Permute.
    evaluations, loss = own_evaluations(spark, progress, blocks, model, bags), _loss(settings, cases)
    permutations = Permutations(blocks, evaluations, groups, loss, settings.repeats, settings.seed)
    importance, walked = permutation_importance(spark, budget, progress, permutations, settings.importance_rows)

    # Predict, and judge.
    with progress.stage("Predicting"):
        predictions = predict_own_rows(spark, budget, blocks, evaluations, walked)
    stored = partial(stored_predictions, spark, blocks, predictions.files)
    validations = [evaluation.validation for evaluation in evaluations]
    with progress.stage("Judging the predictions"):
        scan = partial(predictions_step, blocks, predictions.files)
        judged = judge(job.work, stored(), cases, settings, validations, stored=scan)
    tables = concatenate(
        judged,
        {"metrics": model_figure("min_split", plan.rules.min_split, validations)},
        {"forest_curve": predictions.forest_curve, "importance": importance},
    )
    places = top_predictors(importance, blocks, settings.dependence)
    tables["dependence"] = partial_dependence(spark, budget, progress, blocks, model, places, cases.events)

    give_cautions(spark, progress, blocks, cases, tables, loss.name)
    shown = shown_predictions(stored(with_kept=True), cases.classes, kept, response)
    return Outcome(tables, cases.rows_read, cases.rows_used, model, shown)


def _check(settings: ForestSettings, cases: Cases, predictors: Sequence[Predictor]) -> None:
    named_groups(settings, predictors)
    _loss(settings, cases)


def _loss(settings: ForestSettings, cases: Cases) -> Loss:
    return Loss.of(settings.loss or ("margin" if settings.votes and cases.classes else None), cases)


def _store(folder: Place, trees: Iterator[tuple[int, Grown]]) -> ScratchTrees:
    return ScratchTrees.write(folder, (grown.tree for _, grown in trees))
