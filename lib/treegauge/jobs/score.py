"""The `score` job: a model's predictions for every row of a table."""

from dataclasses import replace

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from treegauge.data.predictions import answer_names, free_name
from treegauge.data.staging.roles import kept_columns
from treegauge.errors import UserError
from treegauge.jobs.opening import check_coverage, open_model_for
from treegauge.models.reasons import Reasons
from treegauge.models.scoring import has_nodes, predicted
from treegauge.spark.budget import Budget
lazy from treegauge.data.columns import Columns
lazy from treegauge.jobs.job import Job, Outcome
lazy from treegauge.models.foreign.mllib.pipeline import Pipeline
lazy from treegauge.settings.jobs import ScoreSettings
lazy from treegauge.spark.tasks import PythonStep


def run_score(job: Job, settings: ScoreSettings) -> Outcome:
    if settings.event is not None and not settings.reasons:
        raise UserError("--event chooses the class that --reasons explains. Give both, or leave it out.")
    table, model = open_model_for(job, Columns(job.source, settings.where), settings)
    kept = kept_columns(table, settings)
    reasons = Reasons.of(model, settings.reasons, settings.event) if settings.reasons else None
    table, model = check_coverage(job, table, model, settings)
    names = [*answer_names(model.classes, has_nodes(model)), *(reasons.names if reasons else ())]
    copied = [free_name(name, names) for name in kept]
    carried = [table.raw(name) for name in kept]
    answers: DataFrame | PythonStep
    if isinstance(model, Pipeline):
        answers = _transformed(model, table.frame, carried).toDF(*copied, *names)
    else:
        step = predicted(model, table, carried, Budget(settings.task_memory), reasons)
        answers = replace(step, names=[*copied, *names])
    # This job writes no `runs` row, so it gives no counts.
    return Outcome({}, 0, 0, predictions=answers)


def _transformed(model: Pipeline, frame: DataFrame, carried: list[str]) -> DataFrame:
    answers = model.answer(frame, model.table_inputs(), [F.expr(sql) for sql in carried])
    held = answers.columns[: len(carried)]
    if model.classes is None:
        return answers.select(*held, "choice")
    label = F.get(F.array(*map(F.lit, model.classes)), F.col("choice").cast("int"))
    return answers.select(*held, label, *(F.get("outputs", place) for place in range(len(model.classes))))
