"""The `score` job: a model's predictions for every row of a table."""

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from treegauge.analyses.predictions import answer_names, free_name
from treegauge.analyses.scoring import has_nodes, predicted
from treegauge.inputs.staging.roles import kept_columns
from treegauge.models.foreign.request import Request
from treegauge.tasks import renamed
lazy from treegauge.analyses.job import Job, Outcome
lazy from treegauge.inputs.columns import Columns
lazy from treegauge.models.foreign.mllib.pipeline import Pipeline
lazy from treegauge.models.loading import open_model
lazy from treegauge.settings.jobs import ScoreSettings


def run_score(job: Job, settings: ScoreSettings) -> Outcome:
    table = Columns(job.source, settings.where)
    kept = kept_columns(table, settings)
    with job.progress.stage("Opening the model"):
        model = open_model(settings.model, Request(table, settings.predictors, settings.classes), job.work)
    names = answer_names(model.classes, has_nodes(model))
    copied = [free_name(name, names) for name in kept]
    carried = [table.raw(name) for name in kept]
    if isinstance(model, Pipeline):
        with table.running_users_sql():
            answers = _transformed(model, model.usable_rows(table.frame, job.progress), carried)
    else:
        answers = predicted(model, table, carried)
    # The rows are counted by nobody: that would take a scan, and this job writes no `runs` row.
    return Outcome({}, 0, 0, predictions=renamed(answers, [*copied, *names]))


def _transformed(model: Pipeline, frame: DataFrame, carried: list[str]) -> DataFrame:
    answers = model.answer(frame, model.table_inputs(), [F.expr(sql) for sql in carried])
    held = answers.columns[: len(carried)]
    if model.classes is None:
        return answers.select(*held, "choice")
    label = F.get(F.array(*map(F.lit, model.classes)), F.col("choice").cast("int"))
    return answers.select(*held, label, *(F.get("outputs", place) for place in range(len(model.classes))))
