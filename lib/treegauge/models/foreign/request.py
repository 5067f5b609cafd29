"""What the user and the table tell us, which another library's model may not record."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import pandas as pd

from treegauge.data.columns import Columns
from treegauge.data.predictors import Kind, Predictor
from treegauge.errors import UserError, listed
from treegauge.models.matching import misread, needed_columns
from treegauge.settings import limits
from treegauge.settings.fields import as_label

NOT_FITTED = "The model is not fitted. Call its fit first."


class Response(NamedTuple):
    """What a model is to be judged against."""

    column: str
    task: str | None
    """As the options tell it."""


@dataclass
class Request:
    table: Columns
    predictors: Sequence[str] = ()
    classes: Sequence[str] = ()
    allow_unseen: Sequence[str] = ()
    missing: Sequence[float] = ()
    """The numbers among --missing."""
    response: Response | None = None
    frame: pd.DataFrame | None = None
    """The input, if it is a pandas frame."""
    reopen: Callable[[dict[str, Sequence[str]]], Columns] | None = None
    note: Callable[[str], None] = lambda _: None

    def read_for(self, predictors: Sequence[Predictor]) -> None:
        """From here on, `table` has a text file's columns as text where the model holds them as levels."""
        names = needed_columns(self.table, [predictor.name for predictor in predictors])
        wrong = {name: one.levels for name, one in zip(names, predictors, strict=True) if misread(self.table, one)}
        if wrong and self.reopen is not None:
            self.table = self.reopen({**wrong})

    def is_text(self, column: str) -> bool:
        return self.table.kind(column) == "text"

    def categories(self, column: str | None) -> pd.CategoricalDtype | None:
        """Those that the column has in a pandas input."""
        held = None if self.frame is None else self.frame.dtypes.get(column)
        return held if isinstance(held, pd.CategoricalDtype) else None

    def predictor(self, column: str) -> Predictor:
        """For a model that takes a column as it comes, and times as `toPandas` gives them."""
        kinds: dict[str, Kind] = {"text": "level", "date": "date", "timestamp": "timestamp"}
        kind = kinds.get(self.table.kind(column), "number")
        return Predictor(column, kind, clock="wall" if self.table.clock(column) else None)

    def refuse_lost_categories(self, columns: Sequence[str], remedy: str) -> None:
        """Whole numbers that were pandas categories would pass for the codes that the model takes."""
        if lost := [column for column in columns if column not in self.allow_unseen]:
            raise UserError(
                f"The model takes {listed(lost)} as category codes, and its file does not say what they stand for. "
                f"{remedy}. If the table holds those very codes, give --allow-unseen {' '.join(map(repr, lost))}."
            )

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
        return needed_columns(self.table, chosen)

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
