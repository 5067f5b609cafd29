"""What `score` and `importance` do first: open the model, read the table as it needs, and see how well they fit."""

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


def opened(
    job: Job, table: Columns, settings: ImportanceSettings | ScoreSettings, response: Response | None = None
) -> tuple[Columns, Opened]:
    """The table comes back too, since a text file may have been read again."""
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
    # The first notes are the reader's, and some no longer hold.
    notes[: len(before)] = [shown for shown, note in zip(notes, before, strict=False) if note in job.source.notes]
    for note in job.source.notes:
        if note not in before:
            job.progress.note(note)
    return Columns(job.source, settings.where)


def checked(
    job: Job, table: Columns, model: Opened, settings: ImportanceSettings | ScoreSettings
) -> tuple[Columns, Opened]:
    """Refuses a table that the model cannot take, and notes what it does not know. MLlib may leave rows out."""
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
