"""What the user and the table tell us, which another library's model may not record."""

from collections.abc import Sequence
from dataclasses import dataclass

from treegauge.errors import UserError, listed
from treegauge.inputs.columns import Columns
from treegauge.inputs.predictors import Kind, Predictor
from treegauge.models.matching import needed_column
from treegauge.settings import limits
from treegauge.settings.fields import as_label


@dataclass(frozen=True)
class Request:
    table: Columns
    predictors: Sequence[str] = ()
    classes: Sequence[str] = ()

    def is_text(self, column: str) -> bool:
        return self.table.kind(column) == "text"

    def predictor(self, column: str) -> Predictor:
        """For a model that takes a column as it comes. The levels are left to be found in the rows."""
        kinds: dict[str, Kind] = {"text": "level", "date": "date", "timestamp": "timestamp"}
        return Predictor(column, kinds.get(self.table.kind(column), "number"))

    def columns(self, names: Sequence[str] | None, count: int | None = None) -> list[str]:
        """The column for each of a model's inputs: those of --predictors, else those that it names."""
        count = len(names) if names else count
        chosen = list(self.predictors or names or ())
        if not chosen:
            raise UserError("The model does not name its inputs. List their columns, in its order, with --predictors.")
        if count is not None and len(chosen) != count:
            raise UserError(f"The model takes {count:,} inputs, but --predictors names {len(chosen):,}.")
        if len(set(chosen)) < len(chosen):
            raise UserError("--predictors names a column twice. Give one column for each of the model's inputs.")
        if len(chosen) > limits.PREDICTORS:
            raise UserError(f"The model takes {len(chosen):,} inputs, and the limit is {limits.PREDICTORS:,}.")
        if names and set(chosen) == set(names) and chosen != list(names):
            raise UserError(f"The model takes its inputs in the order {listed(names)}. Leave out --predictors.")
        return [needed_column(self.table, name) for name in chosen]

    def labels(self, own: Sequence[object] | None) -> tuple[str, ...] | None:
        """The labels of a model's classes, in its own order. --classes replaces those that it has."""
        if own is None:
            if self.classes:
                raise UserError("The model predicts numbers, not classes. Leave out --classes.")
            return None
        if len(own) > limits.CLASSES:
            raise UserError(f"The model has {len(own):,} classes, and the limit is {limits.CLASSES:,}.")
        if self.classes and (len(self.classes) != len(own) or len(set(self.classes)) != len(own)):
            raise UserError(f"The model has {len(own)} classes. Give --classes a different label for each, in order.")
        return tuple(self.classes or map(as_label, own))
