"""A run's place among the runs of an output folder."""

import json
from collections.abc import Collection, Sequence
from typing import Any

from treegauge.errors import UserError
from treegauge.output.destination import Destination
from treegauge.output.move import Sizes
from treegauge.output.ownership import is_prediction_part, is_report, is_table_part, is_tree_sql, model_files
from treegauge.output.reader import files_folder, parquet_files, read_folder, table_folder
from treegauge.output.schemas import SCHEMAS
from treegauge.spark.storage import Place, for_each


class RunFolders(Destination):
    elsewhere = "Give another --run-id or --output."

    def __init__(
        self,
        output: Place,
        run_id: str,
        job: str,
        replace: bool,
        inputs: Sequence[str] = (),
        models: Sequence[str] = (),
        saved: Collection[str] = (),
    ) -> None:
        """`saved` names the folders that the run adds to its files."""
        self.run_id, self._job, self._saved = run_id, job, saved
        super().__init__(output, run_id, replace, inputs, models)

    def finished(self) -> list[str]:
        folder = table_folder(self.output, "runs", self.run_id)
        return [file.name for file in parquet_files(folder)] if folder.is_folder() else []

    def replaced(self) -> Sizes:
        for child in self.output.children():
            if child.name in (*SCHEMAS, "files") and not child.is_writable_folder():
                raise UserError(f"{child} is not a folder that you may write to. Move it, or give another --output.")
        folders = [table_folder(self.output, name, self.run_id) for name in SCHEMAS]
        parts = [found for held in for_each(self.output, _held, folders) for found in held]
        are_ours = for_each(self.output, self._is_part, [file for file, _ in parts])
        self.refuse_others([path for path, is_ours in zip(self.within(parts), are_ours, strict=True) if not is_ours])

        record = self._record()
        files = _held(files_folder(self.output, self.run_id))
        ours = self._our_files([file for file, _ in files], record, bool(parts))
        self.refuse_others([*self.within([found for found in files if found[0] not in ours])])
        if record and record["job"] != self._job:
            raise UserError(
                f"The run {self.run_id!r} in {self.output} is finished already, and is of the {record['job']} job, "
                f"which {self._job} cannot replace. Give another --run-id."
            )
        if record and not self.replace:
            raise UserError(
                f"The run {self.run_id!r} in {self.output} is finished already. Give another --run-id, or --replace."
            )
        return self.within(parts + files)

    def examples(self) -> list[str]:
        folders = [f"{name}/run={self.run_id}" for name in SCHEMAS]
        folders += [f"files/{self.run_id}/{name}" for name in self._saved]
        return [f"files/{self.run_id}/report.html", *(f"{folder}/part-{0:032}.parquet" for folder in folders)]

    def is_mark(self, path: str) -> bool:
        return path.startswith("runs/")

    def lost_race(self) -> UserError:
        return UserError(
            f"Another run with the id {self.run_id!r} finished in {self.output} while this one worked, and is kept. "
            "Give each run its own --run-id, or run again with --replace."
        )

    def _is_part(self, file: Place) -> bool:
        return file.parent.name == f"run={self.run_id}" and is_table_part(file, self.run_id)

    def _record(self) -> dict[str, Any]:
        rows = read_folder(table_folder(self.output, "runs", self.run_id)).to_pylist() if self.finished() else []
        return rows[0] if rows else {}

    def _our_files(self, files: list[Place], record: dict[str, Any], has_tables: bool) -> set[Place]:
        """A model and predictions do not name their run, so its record must own them, or else its other files."""
        folder = files_folder(self.output, self.run_id)
        loose = [file for file in files if file == folder / file.name]
        ours = {file for file in loose if is_report(file, self.run_id) or is_tree_sql(file, self.run_id)}
        settings = json.loads(record["settings"]) if record else {}
        is_unfinished = not record and (has_tables or bool(ours))
        if (is_unfinished or settings.get("save_model")) and folder / "model/model.json" in files:
            ours.update(model_files(folder / "model"))
        if is_unfinished or settings.get("save_predictions"):
            parts = [file for file in files if file == folder / "predictions" / file.name]
            are_ours = for_each(self.output, lambda file: is_prediction_part(file, of_a_run=True), parts)
            ours.update(file for file, is_ours in zip(parts, are_ours, strict=True) if is_ours)
        return ours


def _held(place: Place) -> list[tuple[Place, int]]:
    """The files in a folder, or the file that has its name."""
    size = place.size()
    return place.files_below() if size is None else [(place, size)]
