"""The `importance` job: an existing model's accuracy and permutation importance on a table."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from treegauge.data.predictions import predictions_step, shown_predictions, stored_predictions
from treegauge.data.staging.blocks import runs_holding
from treegauge.data.staging.roles import Candidate, carried_sql, kept_columns
from treegauge.data.staging.scratch import fresh_name
from treegauge.data.staging.stage import stage
from treegauge.data.steadiness import changed
from treegauge.errors import UserError
from treegauge.jobs.opening import check_coverage, open_model_for
from treegauge.metrics.accuracy import judge
from treegauge.metrics.cautions import give_cautions
from treegauge.metrics.dependence import partial_dependence, top_predictors
from treegauge.metrics.groups import all_groups, named_groups
from treegauge.metrics.losses import Loss
from treegauge.metrics.permutation import Evaluation, Permutations, permutation_importance
from treegauge.models.foreign.deferred import Deferred
from treegauge.models.foreign.estimator import Estimator
from treegauge.models.foreign.request import Response
from treegauge.models.matching import class_labels, predictor_sql
from treegauge.models.model import Model
from treegauge.models.scoring import SCORED, block_rows, every_row, has_nodes, predict_blocks
from treegauge.settings import limits
from treegauge.spark.budget import Budget
from treegauge.spark.session import cores
from treegauge.spark.tasks import fan_out
lazy from treegauge.data.cases import Task, select_cases
lazy from treegauge.data.columns import Columns
lazy from treegauge.jobs.job import Job, Outcome
lazy from treegauge.models.foreign.mllib.answering import answered
lazy from treegauge.models.foreign.mllib.pipeline import Pipeline
lazy from treegauge.models.foreign.mllib.trees import converted
lazy from treegauge.progress import Progress
lazy from treegauge.settings.jobs import ImportanceSettings


def run_importance(job: Job, settings: ImportanceSettings) -> Outcome:
    spark, progress, budget = job.spark, job.progress, Budget(settings.task_memory)
    table = Columns(job.source, settings.where)
    response = table.resolve(settings.response, "--response")
    told = settings.task or (None if settings.event is None else "classification")
    table, given = open_model_for(job, table, settings, Response(response, told))
    task, is_mllib = _task(given.classes is not None, settings), isinstance(given, Pipeline)
    table, given = check_coverage(job, table, given, settings)
    table, model, answer = _from_mllib(job, table, given) if isinstance(given, Pipeline) else (table, given, None)
    if response in (predictor.name for predictor in model.predictors):
        raise UserError(f"--response {response!r} is one of the model's inputs. Name the column that it predicts.")
    named_groups(settings, model.predictors)

    most_levels = limits.NAMED_LEVELS if isinstance(model, Estimator | Deferred) else 0
    chosen = [
        Candidate(predictor, sql, most_levels if predictor.kind == "level" else 0)
        for predictor, sql in zip(model.predictors, predictor_sql(table, model.predictors), strict=True)
    ]
    carried = carried_sql(table, settings, chosen)
    with select_cases(table, progress, settings, task=task, carried=carried, work=job.work) as cases:
        if model.classes is not None:
            labels = class_labels(model.classes, cases.classes, progress, guess=not is_mllib)
            cases = replace(cases, classes=labels)
        loss = Loss.of(settings.loss, cases)
        blocks = stage(cases, chosen, settings, job.work(), budget, progress, job.source.from_text)
    if blocks.row_count != cases.rows_used:
        raise changed(job.source.name)
    model = replace(model, predictors=blocks.predictors, classes=cases.classes or None)  # type: ignore[type-var]
    groups, counts = all_groups(spark, progress, blocks, settings), [block.rows for block in blocks.blocks]
    weights = np.array([cases.counts.get((False, label), (0, 0))[1] for label in cases.classes or [None]])

    def measure(progress: Progress, model: Model) -> tuple[list[str], pa.Table]:
        runs = runs_holding(counts, min(block_rows(model, budget), -(-blocks.row_count // cores(spark))))
        with progress.stage("Predicting"):
            names = fan_out(spark, partial(predict_blocks, blocks, model), runs, model.steps(blocks.row_count))
        evaluation = Evaluation(SCORED, blocks.holdout.counts, weights, every_row, model)
        permutations = Permutations(blocks, [evaluation], groups, loss, settings.repeats, settings.seed)
        return names, permutation_importance(spark, budget, progress, permutations, settings.importance_rows)[0]

    names, importance = _run_step(job, model, answer, measure)
    stored = partial(stored_predictions, spark, blocks, names, with_nodes=has_nodes(model))
    with progress.stage("Judging the predictions"):
        scan = partial(predictions_step, blocks, names)
        tables = judge(job.work, stored(), cases, settings, [SCORED], stored=scan) | {"importance": importance}
    places = top_predictors(importance, blocks, settings.dependence)
    tables["dependence"] = _run_step(
        job,
        model,
        answer if places else None,
        lambda progress, model: partial_dependence(spark, budget, progress, blocks, model, places, cases.events),
    )
    give_cautions(spark, progress, blocks, cases, tables, loss.name)
    shown = shown_predictions(stored(with_kept=True), cases.classes, kept_columns(table, settings), response)
    return Outcome(tables, cases.rows_read, cases.rows_used, predictions=shown)


def _task(has_classes: bool, settings: ImportanceSettings) -> Task:
    if has_classes and settings.task == "regression":
        raise UserError("The model predicts classes, so it cannot be judged with --task regression. Leave that out.")
    if not has_classes and (settings.task == "classification" or settings.event is not None):
        raise UserError(
            "The model predicts numbers, not classes, so leave out --task and --event. "
            "To judge the numbers as scores, run score and then gain --score."
        )
    return "classification" if has_classes else "regression"


def _from_mllib(job: Job, table: Columns, pipeline: Pipeline) -> tuple[Columns, Model, Callable[[Any], Model] | None]:
    """The table with its vectors expanded, the model, and for a `Deferred` model the function that fills it in."""
    with table.running_users_sql():
        frame, spread = pipeline.spread(table.frame)
    table = table if frame is table.frame else Columns(replace(job.source, frame=frame))
    if (model := converted(pipeline, spread, job.work)) is not None:
        return table, model, None
    stand_in = Deferred([predictor for parts in spread for predictor in parts], pipeline.classes, job.work())
    return table, stand_in, partial(answered, job.spark, pipeline, [len(parts) for parts in spread])


def _run_step[Found](
    job: Job, model: Any, answer: Callable[[Any], Model] | None, step: Callable[[Progress, Model], Found]
) -> Found:
    """A `Deferred` model runs the step twice: once to record its inputs, and again with MLlib's predictions."""
    if answer is None:
        return step(job.progress, model)
    model = replace(model, folder=job.work() / fresh_name("questions"))
    model.folder.make_folder()
    with job.progress.stage("Transforming the rows"):
        step(Progress(job.spark, quiet=True), model)
        model = answer(model)
    found = step(job.progress, model)
    model.folder.delete()
    return found
