"""The start of `score` and `importance`: open the model, and check that the table suits it."""

from collections.abc import Sequence
from functools import partial

import pandas as pd

from treegauge.data.classes import as_number
from treegauge.data.columns import Columns
from treegauge.data.sources import open_source
from treegauge.errors import UserError, suggestion
from treegauge.models.coverage import coverage_of
from treegauge.models.foreign.request import Request, Response
from treegauge.models.matching import refuse_codes, zone_notes
from treegauge.models.model import Model
lazy from treegauge.jobs.job import Job
lazy from treegauge.models.loading import Opened, open_model
lazy from treegauge.settings.jobs import ImportanceSettings, ScoreSettings


def open_model_for(
    job: Job, table: Columns, settings: ImportanceSettings | ScoreSettings, response: Response | None = None
) -> tuple[Columns, Opened]:
    """The table and the model. A text file may be read again, to keep the model's categorical columns as text."""
    request = Request(
        table,
        settings.predictors,
        settings.classes,
        allow_unseen=[_named(table, name) for name in settings.allow_unseen],
        missing=[float(word) for word in settings.missing or () if as_number(word) is not None],
        response=response,
        frame=job.data if isinstance(job.data, pd.DataFrame) else None,
        reopen=partial(_reopened, job, settings),
        note=job.progress.note,
    )
    with job.progress.stage("Opening the model"):
        model = open_model(settings.model, request, job.work)
    return request.table, model


def _named(table: Columns, name: str) -> str:
    if (found := table.find(name)) is None:
        raise UserError(f"--allow-unseen: there is no column {name!r}. {suggestion(name, table.names)}")
    return found


def _reopened(job: Job, settings: ImportanceSettings | ScoreSettings, levels: dict[str, Sequence[str]]) -> Columns:
    before, notes = job.source.notes, job.progress.notes
    job.source = open_source(job.spark, job.data, settings.for_levels(levels))
    # The reader's notes come first in the list. Drop those that the second reading does not repeat.
    notes[: len(before)] = [shown for shown, note in zip(notes, before, strict=False) if note in job.source.notes]
    for note in job.source.notes:
        if note not in before:
            job.progress.note(note)
    return Columns(job.source, settings.where)


def check_coverage(
    job: Job, table: Columns, model: Opened, settings: ImportanceSettings | ScoreSettings
) -> tuple[Columns, Opened]:
    """Refuses a table that the model cannot take, and notes unseen values. An MLlib pipeline may drop rows."""
    predictors = model.predictors if isinstance(model, Model) else model.indexed()
    allowed = {_named(table, name) for name in settings.allow_unseen}
    strict = [predictor for predictor in predictors if table.find(predictor.name) not in allowed]
    refuse_codes(table, strict)
    with job.progress.stage("Matching the rows to the model"):
        coverage = coverage_of(table, predictors, model.likely_missing if isinstance(model, Model) else ())
    coverage.refuse_unseen(strict)
    if not isinstance(model, Model):
        model = model.respelling(coverage.respellings())
        with table.running_users_sql():
            table = table.with_rows(model.usable_rows(table.frame, job.progress))
    for note in (*coverage.notes(), *zone_notes(table, predictors)):
        job.progress.note(note)
    return table, model
