"""The `score` job: a model's predictions for every row of a table."""

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from treegauge.analyses.job import Job, Outcome
from treegauge.analyses.scoring import predicted
from treegauge.errors import UserError
from treegauge.inputs.columns import Columns
from treegauge.models.ensemble import Ensemble
from treegauge.models.foreign.mllib.pipeline import Pipeline
from treegauge.models.foreign.request import Request
from treegauge.models.loading import open_model
from treegauge.models.model import Model
from treegauge.settings.jobs import ScoreSettings


def run_score(job: Job, settings: ScoreSettings) -> Outcome:
    table = Columns(job.source, settings.where)
    named = [("--id", settings.id), *(("--keep", name) for name in settings.keep)]
    kept = list(dict.fromkeys(table.resolve(name, option) for option, name in named if name is not None))
    with job.progress.stage("Opening the model"):
        model = open_model(settings.model, Request(table, settings.predictors, settings.classes), job.work)
    names = _answer_names(model)
    for name in kept:
        if name.lower() in map(str.lower, names):
            raise UserError(f"The predictions have their own column {name!r}. Rename the table's, or do not keep it.")
    carried = [table.raw(name) for name in kept]
    if isinstance(model, Pipeline):
        answers = _transformed(model, model.usable_rows(table.frame, job.progress), carried)
    else:
        answers = predicted(model, table, carried, names)
    # The rows are counted by nobody: that would take a scan, and this job writes no `runs` row.
    return Outcome({}, 0, 0, predictions=answers.toDF(*kept, *names))


def _answer_names(model: Model | Pipeline) -> list[str]:
    names = (
        ["prediction"] if model.classes is None else ["predicted_class", *(f"probability_{c}" for c in model.classes)]
    )
    return [*names, "terminal_node"] if isinstance(model, Ensemble) and model.leaf_numbers is not None else names


def _transformed(model: Pipeline, frame: DataFrame, carried: list[str]) -> DataFrame:
    answers = model.answer(frame, model.table_inputs(), [F.expr(sql) for sql in carried])
    held = answers.columns[: len(carried)]
    if model.classes is None:
        return answers.select(*held, "choice")
    label = F.get(F.array(*map(F.lit, model.classes)), F.col("choice").cast("int"))
    return answers.select(*held, label, *(F.get("outputs", place) for place in range(len(model.classes))))
