"""A run's place among the runs of an output folder."""

from treegauge.errors import UserError
from treegauge.results.destination import Destination
from treegauge.results.reader import files_folder, parquet_files, table_folder
from treegauge.results.schemas import SCHEMAS
from treegauge.storage import Place

FILES = "files"


class RunFolders(Destination):
    """The stage holds a folder for each table, and one named `files`."""

    def __init__(self, output: Place, run_id: str, replace: bool) -> None:
        self.run_id = run_id
        super().__init__(output, run_id, replace)

    def finished(self) -> list[str]:
        return [file.name for file in parquet_files(table_folder(self.output, "runs", self.run_id))]

    def check(self, finished: list[str]) -> None:
        if finished and not self.replace:
            raise UserError(
                f"The run {self.run_id!r} in {self.output} is finished already. Give another --run-id, or --replace."
            )
        for child in self.output.children():
            if child.name in (*SCHEMAS, FILES) and not child.is_writable_folder():
                raise UserError(f"{child} is not a folder that you may write to. Move it, or give another --output.")

    def lost_race(self) -> UserError:
        return UserError(
            f"Another run with the id {self.run_id!r} finished in {self.output} while this one worked, and is kept. "
            "Give each run its own --run-id, or run again with --replace."
        )

    def move_in(self, stage: Place) -> None:
        targets = {name: table_folder(self.output, name, self.run_id) for name in SCHEMAS}
        targets[FILES] = files_folder(self.output, self.run_id)
        # Without its `runs` row a run is unfinished, so that row is the first to go and the last to come.
        for name in sorted(targets, key=lambda name: name != "runs"):
            targets[name].delete()
        for folder in sorted(stage.children(), key=lambda folder: folder.name == "runs"):
            folder.move_to(targets[folder.name])
