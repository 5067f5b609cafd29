"""Predictors, and their values as one matrix of numbers."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

# A date or timestamp is held as microseconds since 1970, UTC.
Kind = Literal["number", "date", "timestamp", "level"]


@dataclass(frozen=True)
class Predictor:
    name: str
    kind: Kind
    levels: tuple[str, ...] = ()
    """The labels that the model knows. A value is held as its place here."""


def value_columns(
    columns: Sequence[pa.Array | pa.ChunkedArray], predictors: Sequence[Predictor], ignore_case: bool = False
) -> np.ndarray:
    """Predictors × rows, from columns of doubles and of labels. NaN is missing, as is a level that is not known."""
    values = np.empty((len(predictors), len(columns[0])))
    for row, column, predictor in zip(values, columns, predictors, strict=True):
        numbers = _places(column, predictor.levels, ignore_case) if predictor.kind == "level" else column
        row[:] = numbers.to_numpy(zero_copy_only=False)
    return values


def _places(labels: pa.Array | pa.ChunkedArray, levels: tuple[str, ...], ignore_case: bool) -> pa.Array:
    known = pa.array(levels, labels.type)
    places = pc.index_in(labels, known)
    if ignore_case and places.null_count > labels.null_count:
        return pc.coalesce(places, pc.index_in(pc.utf8_lower(labels), pc.utf8_lower(known)))
    return places
