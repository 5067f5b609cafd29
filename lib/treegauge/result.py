"""What a job returns."""

import os
from contextlib import suppress
from typing import Any, Self
from urllib.parse import unquote

import pandas as pd
import pyarrow as pa
from pyspark.sql import DataFrame, functions

from treegauge.errors import CheckFailed, UserError, listed, suggestion
from treegauge.failures import explained
from treegauge.inputs.formats.files import SPARK_ERRORS, first_line
from treegauge.models.model import Model
from treegauge.redaction import redact
from treegauge.results import checks
from treegauge.results.dataset import DataSet
from treegauge.results.destination import Destination
from treegauge.results.parts import stored_form, write_frame, write_table
from treegauge.results.reader import files_folder, read_folder, table_folder
from treegauge.results.record import Record
from treegauge.results.schemas import SCHEMAS
from treegauge.results.work import WorkFolder
from treegauge.results.writer import FILES, RunFolders
from treegauge.session import frame_from_arrow
from treegauge.settings.shared import Analysis, Running
from treegauge.storage import Place, locate
lazy from treegauge.analyses.job import Job, Outcome
lazy from treegauge.models.saved import save_model
lazy from treegauge.render.charts.chart import Chart
lazy from treegauge.render.page import draw_page, notebook_html
lazy from treegauge.render.plots import plot
lazy from treegauge.render.summary import print_summary


def destination_for(output: str, run_id: str, settings: Running, replace: bool, data: object = None) -> Destination:
    if isinstance(settings, Analysis):
        return RunFolders(locate(output), run_id, replace)
    sources = (data, getattr(settings, "model", None))
    return DataSet(locate(output), replace, [os.fspath(s) for s in sources if isinstance(s, str | os.PathLike) and s])


def keep_clear_of_input(destination: Destination | None, frame: DataFrame) -> None:
    """A table or a DataFrame names its files only to Spark."""
    if isinstance(destination, DataSet):
        with suppress(*SPARK_ERRORS):
            destination.keep_clear_of(map(unquote, frame.inputFiles()))


class Result:
    """A job's tables, each a Spark DataFrame: `result.gain`, `result.metrics`, `result.runs` and so on.

    The model, the predictions and large tables may lie in the run's work folder. That lasts until `close()`, the end of
    a `with` block or the end of the process.
    """

    def __init__(self, record: Record, settings: Running, job: Job, outcome: Outcome, work: WorkFolder) -> None:
        self.job, self.run_id = record.job, record.run_id
        self._record, self._settings, self._job, self._outcome, self._work = record, settings, job, outcome, work
        self._tables = dict(outcome.tables)
        self._written: tuple[Destination, list[str]] | None = None
        self._stamp()

    @property
    def tables(self) -> list[str]:
        """The names of this run's tables."""
        return [name for name in SCHEMAS if name in self._tables]

    @property
    def notes(self) -> list[str]:
        return [redact(note, self._settings.conf) for note in self._job.progress.notes]

    @property
    def model(self) -> Model | None:
        """The tree or forest that was grown, for `score` and `importance`."""
        return self._outcome.model

    @property
    def predictions(self) -> DataFrame | None:
        return self._outcome.predictions

    @property
    def failed_checks(self) -> list[str]:
        """A sentence for each `fail_if` condition that holds."""
        conditions = getattr(self._settings, "fail_if", [])
        return checks.failed_checks(conditions, self.to_arrow("metrics")) if conditions else []

    def __getattr__(self, name: str) -> DataFrame:
        if name not in SCHEMAS:
            raise AttributeError(f"'Result' object has no attribute {name!r}")
        if name not in self._tables:
            raise AttributeError(f"This {self.job} run has no {name} table. It has {listed(self.tables, 12)}.")
        table = self._tables[name]
        if isinstance(table, pa.Table):
            return frame_from_arrow(self._job.spark, self.to_arrow(name))
        return table.select(functions.lit(self.run_id).alias("run_id"), *SCHEMAS[name].names)

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self.tables]

    def to_arrow(self, name: str) -> pa.Table:
        """A whole table, or the predictions, on this machine. A small table takes no Spark job."""
        if name == "predictions" and self.predictions is not None:
            return self.predictions.toArrow()
        if name not in self._tables:
            raise UserError(
                f"This {self.job} run has no table {name!r}. {suggestion(name, self.tables or ['predictions'])}"
            )
        table = self._cheapest()[name]
        if isinstance(table, Place):
            return read_folder(table)
        return stored_form(name, self.run_id, table if isinstance(table, pa.Table) else table.toArrow())

    def to_pandas(self, name: str) -> pd.DataFrame:
        return self.to_arrow(name).to_pandas()

    def plot(self, name: str, **choices: Any) -> Chart:
        """One of the report's charts, such as "gain", "roc", "importance" or "tree"."""
        if not self._tables:
            raise UserError("Predictions have no charts. Judge them with the gain job.")
        return plot(self._drawable(self._cheapest()), name, **choices)

    def summary(self) -> None:
        """Print what the command prints."""
        if self._tables:
            print_summary(self._drawable(self._cheapest()))
        if self._written is not None:
            output = self._written[0].output
            report = files_folder(output, self.run_id) / "report.html"
            print(f"\nRun {self.run_id} is in {output}" if self._tables else f"The predictions are in {output}")
            if self._tables and report.exists():
                print(f"Report: {report}")

    def _repr_html_(self) -> str | None:
        return notebook_html(self._drawable(self._cheapest())) if self._tables else None

    def __repr__(self) -> str:
        return f"<treegauge {self.job} run {self.run_id}: {', '.join(self.tables) or 'predictions'}>"

    def write(self, output: str | os.PathLike[str], *, replace: bool | None = None) -> Self:
        """Store the run as the command does. Afterwards, raise CheckFailed if a `fail_if` condition holds."""
        replace = self._settings.replace if replace is None else replace
        destination = destination_for(os.fspath(output), self.run_id, self._settings, replace, self._record.source)
        keep_clear_of_input(destination, self._job.source.frame)
        with explained(destination):
            self._store(destination)
        return self._checked()

    def close(self) -> None:
        """Remove the work folder."""
        self._work.remove()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _checked(self) -> Self:
        if failures := self.failed_checks:
            raise CheckFailed("\n".join(failures), self)
        return self

    def _store(self, destination: Destination) -> None:
        name = "Writing the results" if self._tables else "Scoring"
        with self._job.progress.stage(name), destination.staged() as stage:
            if self._tables:
                self._stage_run(stage, destination.output)
            elif self.predictions is not None:
                write_frame(self.predictions, stage)
        self._written = destination, destination.finished()

    def _stage_run(self, stage: Place, output: Place) -> None:
        options, files = dict(self._settings), stage / FILES
        for name in self._outcome.tables:
            write_table(name, self.run_id, self._tables[name], stage / name)
        if options.get("save_predictions") and self.predictions is not None:
            write_frame(self.predictions, files / "predictions")
        if options.get("save_model") and self.model is not None:
            files.make_folder()
            save_model(self._job.spark, self.model, files / "model")
        self._stamp()
        if not options["no_report"] and (page := self._report(stage, output)):
            files.make_folder()
            (files / "report.html").write_bytes(page)
        write_table("runs", self.run_id, self._tables["runs"], stage / "runs")

    def _report(self, stage: Place, output: Place) -> bytes | None:
        try:
            staged = {name: t if isinstance(t, pa.Table) else stage / name for name, t in self._tables.items()}
            return draw_page(self._drawable(staged), output).encode()
        except Exception as error:
            reason = redact(first_line(error), self._settings.conf)
            self._job.progress.note(f"The report was not drawn: {reason} `treegauge report` tries again.")
            self._stamp()
            return None

    def _stamp(self) -> None:
        if isinstance(self._settings, Analysis):
            counts = self._outcome.rows_read, self._outcome.rows_used
            self._tables["runs"] = self._record.row(self._settings, *counts, self.notes)

    def _cheapest(self) -> dict[str, Any]:
        """The tables, with the stored copy in the place of one that Spark would compute again."""
        if self._written is None or self._written[0].finished() != self._written[1]:
            return self._tables
        output = self._written[0].output
        return {
            name: table if isinstance(table, pa.Table) else table_folder(output, name, self.run_id)
            for name, table in self._tables.items()
        }

    def _drawable(self, tables: dict[str, Any]) -> dict[str, Any]:
        return {name: stored_form(name, self.run_id, t) if isinstance(t, pa.Table) else t for name, t in tables.items()}
