"""Predictors, and their values as one matrix of numbers."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

# A date or timestamp is held as microseconds since 1970, UTC.
type Kind = Literal["number", "date", "timestamp", "level"]


@dataclass(frozen=True)
class Predictor:
    name: str
    kind: Kind
    levels: tuple[str, ...] = ()
    """The labels that the model knows. A value is held as its place here."""


def carried_predictors(predictors: Sequence[Predictor], sql: Sequence[str]) -> dict[str, str]:
    """SQL by alias. The numbers travel as one array, since each column costs Spark time to plan and to compile."""
    numbers = ", ".join(own for predictor, own in zip(predictors, sql, strict=True) if predictor.kind != "level")
    labels = {f"x_{place}": sql[place] for place, predictor in enumerate(predictors) if predictor.kind == "level"}
    return labels | ({"x": f"array({numbers})"} if numbers else {})


def carried_values(table: pa.Table, predictors: Mapping[int, Predictor], ignore_case: bool = False) -> np.ndarray:
    """Predictors × rows, of all the numbers and any levels, by place. NaN is missing, as is an unknown level."""
    values, first = np.empty((len(predictors), len(table))), 0
    numeric = np.flatnonzero([predictor.kind != "level" for predictor in predictors.values()])
    for row, (place, predictor) in zip(values, predictors.items(), strict=True):
        if predictor.kind == "level":
            row[:] = places_of(table[f"x_{place}"], predictor.levels, ignore_case)
    # In pieces that the processor's cache holds while they are turned round.
    for piece in table.select(["x"]).to_batches(32_768 // len(numeric) + 64) if len(numeric) else ():
        numbers = piece["x"].flatten().to_numpy(zero_copy_only=False).reshape(-1, len(numeric))
        # Adding 0 makes -0.0 and 0.0 one value.
        values[numeric, first : first + len(piece)] = (numbers + 0.0).T
        first += len(piece)
    return values


def places_of(labels: pa.ChunkedArray, levels: tuple[str, ...], ignore_case: bool = False) -> np.ndarray:
    known = pa.array(levels, labels.type)
    places = pc.index_in(labels, known)
    if ignore_case and places.null_count > labels.null_count:
        places = pc.coalesce(places, pc.index_in(pc.utf8_lower(labels), pc.utf8_lower(known)))
    return places.to_numpy().astype(np.float64)
