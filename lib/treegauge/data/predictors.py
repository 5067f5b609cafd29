"""Predictors, and their values as one matrix of numbers."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from treegauge.data.levels import places_of
from treegauge.data.sql import Clock

# A date or timestamp is held as microseconds since 1970: on the wall clock, or for an instant in UTC.
type Kind = Literal["number", "date", "timestamp", "level"]


@dataclass(frozen=True)
class Predictor:
    name: str
    kind: Kind
    levels: tuple[str, ...] = ()
    """The labels that the model knows. A value is held as its place here."""
    clock: Clock | None = None
    """Of a column of dates or times, where the model records it."""
    is_complete: bool = False
    """Training is known to have had no missing value."""


def carried_predictors(predictors: Sequence[Predictor], sql: Sequence[str]) -> dict[str, str]:
    """SQL by alias. The numbers travel as one array, since each column costs Spark time to plan and to compile."""
    numbers = ", ".join(own for predictor, own in zip(predictors, sql, strict=True) if predictor.kind != "level")
    labels = {f"x_{place}": sql[place] for place, predictor in enumerate(predictors) if predictor.kind == "level"}
    return labels | ({"x": f"array({numbers})"} if numbers else {})


def carried_values(table: pa.Table, predictors: Mapping[int, Predictor], from_text: bool = False) -> np.ndarray:
    """Predictors × rows, of all the numbers and any levels, by place. NaN is missing, as is an unknown level.

    Numbers that did not pass through Spark have a column each, as levels do.
    """
    values, first, names = np.empty((len(predictors), len(table))), 0, set(table.column_names)
    numeric = np.flatnonzero([f"x_{place}" not in names for place in predictors])
    for row, (place, predictor) in zip(values, predictors.items(), strict=True):
        if predictor.kind == "level":
            row[:] = places_of(table[f"x_{place}"], predictor.levels, from_text)
        elif f"x_{place}" in names:
            np.add(table[f"x_{place}"].to_numpy(), 0.0, out=row)
    # In pieces that the processor's cache holds while they are transposed.
    for piece in table.select(["x"]).to_batches(32_768 // len(numeric) + 64) if len(numeric) else ():
        numbers = piece["x"].flatten().to_numpy(zero_copy_only=False).reshape(-1, len(numeric))
        # Adding 0 makes -0.0 and 0.0 one value.
        values[numeric, first : first + len(piece)] = (numbers + 0.0).T
        first += len(piece)
    return values


def with_missing(table: pa.Table, count: int) -> list[int]:
    """The places, among so many carried predictors, of those that are missing in some row."""
    names = set(table.column_names)
    places = [at for at in range(count) if f"x_{at}" in names and table[f"x_{at}"].null_count]
    if len(numeric := np.flatnonzero([f"x_{at}" not in names for at in range(count)])):
        gaps = np.flatnonzero(np.isnan(pc.list_flatten(table["x"]).to_numpy()))
        places += numeric[np.flatnonzero(np.bincount(gaps % len(numeric)))].tolist()
    return places
