"""The model object that Python callers get."""

import warnings
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any
from weakref import WeakValueDictionary

import numpy as np
from pyspark.sql import DataFrame
lazy import pandas as pd

from treegauge.errors import UserError
from treegauge.run.failures import worded, wording
from treegauge.spark.budget import Budget
from treegauge.spark.storage import CLOSED
lazy from treegauge.models.ensemble import Ensemble
lazy from treegauge.models.pandas_values import pandas_values
lazy from treegauge.models.resident import Resident, in_memory
lazy from treegauge.models.scoring import Answers, answers_for, block_rows
lazy from treegauge.run import life

# The forests whose tree files were deleted when their result was closed, by `id`.
CLOSED_FORESTS: WeakValueDictionary[int, object] = WeakValueDictionary()


def refuse_closed(model: object) -> None:
    if isinstance(model, FittedModel) and id(model.ensemble) in CLOSED_FORESTS:
        raise UserError(CLOSED)


class FittedModel:
    """A tree or forest, from `result.model` or `treegauge.load_model`. Its answers are those of `score`."""

    def __init__(self, ensemble: Ensemble) -> None:
        self.ensemble = ensemble

    @property
    def predictors(self) -> list[str]:
        """The names of the columns that it reads."""
        return [predictor.name for predictor in self.ensemble.predictors]

    @property
    def classes(self) -> list[str] | None:
        """The labels, in the order of `predict_proba`'s columns. None for regression."""
        return None if self.ensemble.classes is None else list(self.ensemble.classes)

    def predict(self, data: pd.DataFrame, *, allow_unseen: str | Sequence[str] = ()) -> np.ndarray:
        """Each row's number, or the label of its class. It needs no Spark."""
        answers = self._answers(data, allow_unseen)
        if self.classes is None:
            return np.concatenate([own.outputs[:, 0] for own in answers])
        return np.array(self.classes, object)[np.concatenate([own.choices for own in answers])]

    def predict_proba(self, data: pd.DataFrame, *, allow_unseen: str | Sequence[str] = ()) -> np.ndarray:
        """Rows × `classes`. It needs no Spark."""
        if self.classes is None:
            raise UserError("The model predicts numbers, and so has no probabilities. Call predict.")
        return np.concatenate([own.outputs for own in self._answers(data, allow_unseen)])

    def transform(self, data: DataFrame, **options: Any) -> DataFrame:
        """A Spark DataFrame with the columns of `score` after its own. It takes score's keywords, such as `reasons`."""
        if not hasattr(type(data), "sparkSession"):
            raise UserError(f"transform takes a Spark DataFrame, not {_kind(data)}. For pandas, call predict.")
        result = life.run_job("score", data, {"quiet": True, "keep": data.columns} | options | {"model": self})
        _warn(result.notes)
        predictions = result.predictions
        assert predictions is not None
        return predictions

    def __repr__(self) -> str:
        trees = self.ensemble.tree_count
        kind = "tree" if self.ensemble.leaf_numbers is not None else f"forest of {trees:,} trees"
        return f"<treegauge {kind} on {len(self.predictors):,} predictors>"

    def __reduce__(self) -> tuple[type, tuple[Ensemble]]:
        """A pickle or copy holds the trees in memory, so it outlives the work folder."""
        refuse_closed(self)
        return FittedModel, (in_memory(self.ensemble),)

    @cached_property
    def _resident(self) -> Resident:
        return Resident.of(self.ensemble)

    def _answers(self, data: pd.DataFrame, allow_unseen: str | Sequence[str]) -> Iterator[Answers]:
        refuse_closed(self)
        if not isinstance(data, pd.DataFrame):
            raise UserError(
                f"predict takes a pandas DataFrame with named columns, not {_kind(data)}. For Spark's, call transform."
            )
        model, words = self._resident, wording([])
        with worded(words):
            allowed = [allow_unseen] if isinstance(allow_unseen, str) else allow_unseen
            values, notes = pandas_values(data, model.predictors, allowed)
        _warn(notes)
        step = block_rows(model, Budget())
        return (answers_for(model, values[:, first : first + step]) for first in range(0, len(data) or 1, step))


def _kind(data: object) -> str:
    return f"a {type(data).__module__.partition('.')[0]} {type(data).__name__}"


def _warn(notes: list[str]) -> None:
    for note in notes:
        warnings.warn(note, skip_file_prefixes=(__file__.removesuffix(".py"),), stacklevel=2)
