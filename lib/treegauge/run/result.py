"""What a job returns."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Self

import pyarrow as pa
from pyspark.sql import DataFrame, functions
lazy import pandas as pd

from treegauge.data.formats.files import first_line
from treegauge.errors import CheckFailed, UserError, listed, suggestion
from treegauge.output import checks
from treegauge.output.dataset import DONE, DataSet
from treegauge.output.destination import Destination
from treegauge.output.ownership import sql_heading
from treegauge.output.parts import stored_form, write_frame, write_table
from treegauge.output.reader import files_folder, read_folder, table_folder
from treegauge.output.record import Record
from treegauge.output.schemas import SCHEMAS
from treegauge.output.work import Claim, WorkFolder
from treegauge.output.writer import RunFolders
from treegauge.redaction import redact
from treegauge.run.failures import explained, worded, wording
from treegauge.run.fitted import CLOSED_FORESTS, FittedModel, refuse_closed
from treegauge.settings.shared import Analysis, Running
from treegauge.spark.lineage import locations
from treegauge.spark.session import frame_from_arrow, own_jobs
from treegauge.spark.storage import CLOSED, Place, is_remote, locate
from treegauge.spark.tasks import PythonStep, as_frame
lazy from treegauge.jobs.job import Job, Outcome
lazy from treegauge.models.saved import save_model
lazy from treegauge.render.charts.chart import Chart
lazy from treegauge.render.page import draw_page, notebook_html
lazy from treegauge.render.plots import plot
lazy from treegauge.render.summary import print_summary


@dataclass(frozen=True)
class Sources:
    """The paths that a run was given. They are absolute, since it may be written from another working folder."""

    inputs: list[str]
    models: list[str]

    @classmethod
    def of(cls, data: object, model: object) -> Self:
        return cls(_paths(data), _paths(model))

    def behind(self, frame: DataFrame) -> list[str]:
        """The files behind a table or DataFrame, which only Spark knows. Inputs given as paths are known already."""
        return [] if self.inputs else locations(frame)


def _paths(source: object) -> list[str]:
    text = os.fspath(source) if isinstance(source, str | os.PathLike) else ""
    return [text if is_remote(text) else locate(text).path] if text.strip() and not text.startswith("table:") else []


def as_folder(output: object) -> str:
    if not isinstance(output, str | os.PathLike):
        raise UserError(f"A {type(output).__name__} is no path. Give the path or URI of a folder.")
    return os.fspath(output)


def destination_for(
    output: str, job: str, run_id: str, settings: Running, replace: bool, sources: Sources
) -> Destination:
    if not isinstance(settings, Analysis):
        return DataSet(locate(output), replace, sources.inputs, sources.models)
    saved = [name for name in ("model", "predictions") if getattr(settings, f"save_{name}", False)]
    return RunFolders(locate(output), run_id, job, replace, sources.inputs, sources.models, saved)


class Result:
    """A job's tables, each a Spark DataFrame: `result.gain`, `result.metrics`, `result.runs` and so on.

    The model, the predictions and large tables may lie in the run's work folder. That lasts until `close()` or the end
    of a `with` block, or else as long as anything may use it.
    """

    def __init__(
        self, record: Record, settings: Running, job: Job, outcome: Outcome, work: WorkFolder, sources: Sources
    ) -> None:
        self.job, self.run_id = record.job, record.run_id
        self._record, self._settings, self._job, self._outcome, self._work = record, settings, job, outcome, work
        self._tables = dict(outcome.tables)
        self._written: tuple[Destination, list[str]] | None = None
        self._sources, self._words, self._is_emptied = sources, job.progress.worded, False
        self._claim = Claim(work, getattr(settings, "model", None))
        if self._model_needs_folder:
            # The edges and trees are files in the work folder, and can outlive the model in a copy of it.
            model = outcome.model
            self._claim.give_to(model, getattr(model, "edges", None), *getattr(model, "parts", ()))
        self._model = None if outcome.model is None else FittedModel(outcome.model)
        self._update_runs_row()

    @property
    def tables(self) -> list[str]:
        """The names of this run's tables."""
        return [name for name in SCHEMAS if name in self._tables]

    @property
    def notes(self) -> list[str]:
        return [redact(note, self._settings.conf) for note in self._job.progress.notes]

    @property
    def model(self) -> FittedModel | None:
        """The tree or forest that was grown. It predicts, and serves `score` and `importance`."""
        refuse_closed(self._model)
        return self._model

    @property
    def predictions(self) -> DataFrame | None:
        return None if self._outcome.predictions is None else self._handed_out(self._outcome.predictions)

    @property
    def failed_checks(self) -> list[str]:
        """A sentence for each `fail_if` condition that holds."""
        conditions = getattr(self._settings, "fail_if", [])
        return [*map(self._words, checks.failed_checks(conditions, self.to_arrow("metrics")))] if conditions else []

    def __getattr__(self, name: str) -> DataFrame:
        if name not in SCHEMAS:
            raise AttributeError(f"'Result' object has no attribute {name!r}")
        if name not in self._tables:
            raise AttributeError(f"This {self.job} run has no {name} table. It has {listed(self.tables, 12)}.")
        table = self._tables[name]
        if isinstance(table, pa.Table):
            return frame_from_arrow(self._job.spark, self.to_arrow(name))
        return self._handed_out(table).select(functions.lit(self.run_id).alias("run_id"), *SCHEMAS[name].names)

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self.tables]

    def to_arrow(self, name: str) -> pa.Table:
        """A whole table, or the predictions, on this machine. A small table takes no Spark job."""
        if name == "predictions" and self._outcome.predictions is not None:
            return self._collected(self._outcome.predictions)
        if name not in self._tables:
            raise UserError(
                f"This {self.job} run has no table {name!r}. {suggestion(name, self.tables or ['predictions'])}"
            )
        table = self._tables_to_read()[name]
        if isinstance(table, Place):
            return read_folder(table)
        return stored_form(name, self.run_id, table if isinstance(table, pa.Table) else self._collected(table))

    def to_pandas(self, name: str) -> pd.DataFrame:
        return self.to_arrow(name).to_pandas()

    def plot(self, name: str, **choices: Any) -> Chart:
        """One of the report's charts, such as "gain", "roc", "importance" or "tree"."""
        if not self._tables:
            raise UserError("Predictions have no charts. Judge them with the gain job.")
        with self._drawing() as tables:
            return plot(tables, name, **choices)

    def summary(self) -> None:
        """Print what the command prints."""
        if self._tables:
            with self._drawing() as tables:
                print_summary(tables, self._words, self._written[0].output if self._written else None)
        if self._written is not None:
            output = self._written[0].output
            report = files_folder(output, self.run_id) / "report.html"
            print(f"\nRun {self.run_id} is in {output}" if self._tables else f"The predictions are in {output}")
            if self._tables and report.exists():
                print(f"Report: {report}")

    def _repr_html_(self) -> str | None:
        with self._drawing() as tables:
            return notebook_html(tables) if tables else None

    def __repr__(self) -> str:
        return f"<treegauge {self.job} run {self.run_id}: {', '.join(self.tables) or 'predictions'}>"

    def write(self, output: str | os.PathLike[str], *, replace: bool | None = None) -> Self:
        """Store the run as the command does. Afterwards, raise CheckFailed if a `fail_if` condition holds."""
        replace = self._settings.replace if replace is None else replace
        with worded(wording([output, *self._sources.inputs, *self._sources.models])):
            folder = as_folder(output)
            destination = destination_for(folder, self.job, self.run_id, self._settings, replace, self._sources)
            with explained(destination), own_jobs(self._job.spark):
                destination.keep_clear_of(self._sources.behind(self._job.source.frame))
                self._store(destination)
        return self._raise_if_check_failed()

    def close(self) -> None:
        """Remove the work folder. Small tables stay readable."""
        self._is_emptied |= self._work.is_open
        if self._model_needs_folder and self._outcome.model is not None:
            CLOSED_FORESTS[id(self._outcome.model)] = self._outcome.model
        self._work.remove()
        if self._is_emptied:
            self._claim.unpin()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def _model_needs_folder(self) -> bool:
        """A single tree is held in memory."""
        return self._outcome.model is not None and self.job != "tree"

    def _usable(self, frame: DataFrame | PythonStep) -> DataFrame | PythonStep:
        if self._is_emptied:
            raise UserError(CLOSED)
        return frame

    def _handed_out(self, frame: DataFrame | PythonStep) -> DataFrame:
        """A DataFrame for the caller. It may read the work folder at any later time, so the folder is pinned."""
        self._usable(frame)
        if self._work.is_open or isinstance(getattr(self._settings, "model", None), FittedModel | Result):
            self._claim.pin()
        return as_frame(frame)

    @contextmanager
    def _on_spark(self) -> Iterator[None]:
        with worded(self._words), explained(None), own_jobs(self._job.spark):
            yield

    def _collected(self, frame: DataFrame | PythonStep) -> pa.Table:
        with self._on_spark():
            return as_frame(self._usable(frame)).toArrow()

    @contextmanager
    def _drawing(self) -> Iterator[dict[str, Any]]:
        tables = self._drawable(self._tables_to_read())
        needs_spark = any(not isinstance(table, pa.Table | Place) for table in tables.values())
        with self._on_spark() if needs_spark else worded(self._words):
            yield tables

    def _raise_if_check_failed(self) -> Self:
        if failures := self.failed_checks:
            raise CheckFailed("\n".join(failures), self)
        return self

    def _store(self, destination: Destination) -> None:
        """Write to a staging folder. Leaving `destination.staged()` publishes it."""
        name = "Writing the results" if self._tables else "Scoring"
        with self._job.progress.stage(name), destination.staged() as stage:
            if self._tables:
                self._stage_run(stage, destination.output)
            elif self._outcome.predictions is not None:
                write_frame(self._usable(self._outcome.predictions), stage)
                (stage / DONE).write_bytes(b"")
        self._written = destination, destination.finished()

    def _stage_run(self, stage: Place, output: Place) -> None:
        """Write every file of a run. The `runs` row goes last, so that it holds any note from the report."""
        options, files = dict(self._settings), files_folder(stage, self.run_id)
        for name in self._outcome.tables:
            write_table(name, self.run_id, self._tables[name], table_folder(stage, name, self.run_id))
        if options.get("save_predictions") and self._outcome.predictions is not None:
            write_frame(self._usable(self._outcome.predictions), files / "predictions")
        if options.get("save_model") and self.model is not None:
            files.make_folder()
            save_model(self._job.spark, self.model.ensemble, files / "model")
        for name, written in self._outcome.sql.items():
            files.make_folder()
            (files / name).write_bytes(f"{sql_heading(self.run_id)}{written()}\n".encode())
        self._update_runs_row()
        if not options["no_report"] and (page := self._report(stage, output)):
            files.make_folder()
            (files / "report.html").write_bytes(page)
        write_table("runs", self.run_id, self._tables["runs"], table_folder(stage, "runs", self.run_id))

    def _report(self, stage: Place, output: Place) -> bytes | None:
        try:
            return draw_page(self._drawable(self._stored_in(stage)), output).encode()
        except Exception as error:
            reason = redact(first_line(error), self._settings.conf)
            self._job.progress.note(f"The report was not drawn: {reason} `treegauge report` tries again.")
            self._update_runs_row()
            return None

    def _update_runs_row(self) -> None:
        if isinstance(self._settings, Analysis):
            counts = self._outcome.rows_read, self._outcome.rows_used
            self._tables["runs"] = self._record.row(self._settings, *counts, self.notes)

    def _tables_to_read(self) -> dict[str, Any]:
        """The tables. Once the run is stored, a DataFrame gives way to its folder, so Spark does not recompute it."""
        if self._written is None or self._written[0].finished() != self._written[1]:
            return self._tables
        return self._stored_in(self._written[0].output)

    def _stored_in(self, output: Place) -> dict[str, Any]:
        return {
            name: table if isinstance(table, pa.Table) else table_folder(output, name, self.run_id)
            for name, table in self._tables.items()
        }

    def _drawable(self, tables: dict[str, Any]) -> dict[str, Any]:
        return {
            name: stored_form(name, self.run_id, table) if isinstance(table, pa.Table) else as_frame(table)
            for name, table in tables.items()
        }
