"""The output of `score`: a plain Parquet data set."""

from collections.abc import Sequence

from treegauge.errors import UserError
from treegauge.output.destination import STAGING, Destination
from treegauge.output.move import Sizes
from treegauge.output.overlap import address, first_read
from treegauge.output.ownership import is_prediction_part
from treegauge.spark.storage import WORK, Place, for_each

DONE = "_SUCCESS"


class DataSet(Destination):
    elsewhere = "Give --output a folder of its own."

    def __init__(self, output: Place, replace: bool, inputs: Sequence[str] = (), models: Sequence[str] = ()) -> None:
        super().__init__(output, "score", replace, inputs, models)

    def keep_clear_of(self, inputs: Sequence[str], models: Sequence[str] = ()) -> None:
        ours, sources = address(self.output.uri), [*inputs, *models]
        if first_read(models, [self.output]) or any(address(source)[: len(ours)] == ours for source in sources):
            raise UserError(f"--output {self.output} overlaps the input or the model. Give a folder of its own.")
        super().keep_clear_of(inputs, models)

    def finished(self) -> list[str]:
        return [file.name for file in self._held() if file.name.startswith("part-")]

    def replaced(self) -> Sizes:
        held = self._held()
        sizes = dict(zip((file.name for file in held), for_each(self.output, Place.size, held), strict=True))
        files = [file for file in held if sizes[file.name]]
        are_ours = for_each(self.output, lambda file: is_prediction_part(file, of_a_run=False), files)
        ours = {file.name: sizes[file.name] or 0 for file, is_ours in zip(files, are_ours, strict=True) if is_ours}
        if ours and sizes.get(DONE) == 0:
            ours[DONE] = 0
        self.refuse_others([name for name in sizes if name not in ours])
        if ours and not self.replace:
            raise UserError(f"{self.output} holds data already. Give another --output, or --replace.")
        return ours

    def examples(self) -> list[str]:
        return [f"part-{0:032}.parquet"]

    def is_mark(self, path: str) -> bool:
        return path == DONE

    def lost_race(self) -> UserError:
        return UserError(
            f"Another run wrote to {self.output} while this one worked, and is kept. Give each its own --output."
        )

    def _held(self) -> list[Place]:
        return [child for child in self.output.children() if child.name != STAGING and not child.name.startswith(WORK)]
