"""Numbers every combination of validation and segment, and turns rows into those numbers."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from treegauge.output.schemas import SCHEMAS
lazy from treegauge.data.cases import Cases


def places(column: pa.ChunkedArray, labels: Sequence[str | None]) -> np.ndarray:
    """Each value's place among the labels, or -1. The column may hold labels, or keys as in `Cases.keyed`."""
    found = pc.index_in(column, pa.array(labels, pa.string()).cast(column.type))
    return np.require(found.fill_null(-1).to_numpy(), np.int32, "W")


def numbers(table: pa.Table, names: Sequence[str]) -> np.ndarray:
    """Columns × rows."""
    values = np.empty((len(names), len(table)))
    for row, name in zip(values, names, strict=True):
        np.concatenate([chunk.to_numpy(zero_copy_only=False) for chunk in table[name].chunks] or [row], out=row)
    return values


def weights_of(table: pa.Table) -> np.ndarray | None:
    return numbers(table, ["weight"])[0] if "weight" in table.column_names else None


def nodes_of(table: pa.Table) -> pa.ListArray | None:
    return table["nodes"].combine_chunks() if "nodes" in table.column_names else None


@dataclass(frozen=True)
class Scopes:
    """A scope's number is validation * `per_validation` + segment. Segment 0 is all cases."""

    validations: tuple[str, ...]
    segments: Mapping[str, tuple[str | None, ...]]

    def __len__(self) -> int:
        return len(self.validations) * self.per_validation

    @cached_property
    def per_validation(self) -> int:
        return 1 + sum(map(len, self.segments.values()))

    @property
    def columns(self) -> list[str]:
        return [f"segment_{place}" for place in range(len(self.segments))]

    @property
    def overall(self) -> np.ndarray:
        """Whether each scope is that of all cases."""
        return np.arange(len(self)) % self.per_validation == 0

    def of(self, table: pa.Table, validations: np.ndarray) -> np.ndarray:
        """Slicings × rows: each row's scope among all cases, then under each --by; -1 where it has none."""
        scopes = np.empty((1 + len(self.segments), len(table)), np.int32)
        np.multiply(validations, self.per_validation, out=scopes[0])
        first = 1
        for scope, column, labels in zip(scopes[1:], self.columns, self.segments.values(), strict=True):
            found = places(table[column], labels)
            scope[:] = np.where(found < 0, -1, scopes[0] + first + found)
            first += len(labels)
        return scopes

    def labels(self, scopes: np.ndarray) -> dict[str, pa.Array]:
        """The scope columns of a result table."""
        validation, segment = np.divmod(scopes, self.per_validation)
        columns, values = zip(*self.segment_labels, strict=True)
        return {
            "segment_column": pa.array(columns, pa.string()).take(segment),
            "segment_value": pa.array(values, pa.string()).take(segment),
            "validation": pa.array(self.validations, pa.string()).take(validation),
        }

    def unlabelled(self, cases: Cases) -> np.ndarray:
        sides = [validation.startswith("test") for validation in self.validations]
        return np.array([cases.unlabelled[side, *segment] for side in sides for segment in self.segment_labels], float)

    def shown(self, figures: Mapping[str, np.ndarray]) -> np.ndarray:
        """The scopes that have metrics: those of all cases, and segments with any rows."""
        return np.flatnonzero(self.overall | (figures["cases"] + figures["unlabelled_cases"] > 0))

    def metrics(
        self, shown: np.ndarray, figures: Mapping[str, np.ndarray], events: Sequence[str | None] = (None,)
    ) -> pa.Table:
        """Rows of `metrics` for some scopes, from arrays with a figure for every scope and event."""
        estimates = np.column_stack(list(figures.values())).reshape(len(self), len(events), len(figures))[shown]
        scope, event, metric = np.indices(estimates.shape).reshape(3, -1)
        labels = {"event": pa.array(events, pa.string()).take(event), "metric": pa.array(list(figures)).take(metric)}
        return labelled_table("metrics", self.labels(shown[scope]) | labels, {"estimate": estimates.ravel()})

    @property
    def segment_labels(self) -> list[tuple[str | None, str | None]]:
        return [(None, None), *((column, value) for column, values in self.segments.items() for value in values)]


@dataclass(frozen=True)
class CurveNames:
    """A curve's number is scope * events + event."""

    scopes: Scopes
    events: Sequence[str | None]
    """The curves of an amount have the one event None."""

    @property
    def of_amount(self) -> bool:
        return self.events[0] is None

    def __len__(self) -> int:
        return len(self.scopes) * len(self.events)

    def of(self, curves: np.ndarray) -> dict[str, pa.Array]:
        scope, event = np.divmod(curves, len(self.events))
        return self.scopes.labels(scope) | {"event": pa.array(self.events, pa.string()).take(event)}


def labelled_table(name: str, labels: Mapping[str, pa.Array], figures: Mapping[str, np.ndarray]) -> pa.Table:
    """A result table. A column that is not given is null, and so is any NaN or infinity."""
    columns = dict(labels)
    for column, values in figures.items():
        finite = np.isfinite(values)
        columns[column] = pa.array(values, mask=None if finite.all() else ~finite)
    nulls = pa.nulls(len(next(iter(columns.values()))))
    return pa.table([columns.get(field.name, nulls).cast(field.type) for field in SCHEMAS[name]], schema=SCHEMAS[name])
