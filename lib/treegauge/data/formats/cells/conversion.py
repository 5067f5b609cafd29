"""Convert cells of text to their column's inferred type."""

import json
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from treegauge.data.formats.cells import dates, numbers
from treegauge.data.formats.cells.spelling import NESTED, cleaned

OBJECT = pa.map_(pa.string(), pa.string())
ARRAY = pa.list_(pa.string())


@dataclass(frozen=True)
class ColumnPlan:
    kind: pa.DataType = field(default_factory=pa.string)
    decimal: str = "point"
    plain: bool = True
    """Arrow can cast every number as it is written."""
    date_order: str = "dmy"
    respelled: dict[str, str] = field(default_factory=dict)
    note: str | None = None
    fault: str | None = None
    missing: pa.Array | None = None
    """The words that mean missing in this column, if they differ from the table's."""

    def convert(self, cells: pa.Array) -> pa.Array:
        if self.kind in (pa.int64(), pa.float64()):
            return numbers.as_numbers(cells, self.kind, self.decimal, self.plain)
        if pa.types.is_temporal(self.kind):
            return dates.as_timestamps(cells, self.date_order).cast(self.kind)
        if self.kind == pa.bool_():
            return pc.equal(pc.utf8_lower(cells), "true")
        if self.kind in (OBJECT, ARRAY):
            return pa.array([cell and _members(json.loads(cell[1:])) for cell in cells.to_pylist()], self.kind)
        if self.respelled:
            positions = pc.index_in(cells, pa.array(list(self.respelled), pa.string()))
            cells = pc.coalesce(pa.array(list(self.respelled.values()), pa.string()).take(positions), cells)
        return pc.utf8_ltrim(cells, NESTED)


def _members(nested: Any) -> list[Any]:
    if isinstance(nested, dict):
        return list(zip(nested, _members(list(nested.values())), strict=True))
    return [member if member is None or isinstance(member, str) else json.dumps(member) for member in nested]


@dataclass(frozen=True)
class Plan:
    columns: dict[str, ColumnPlan]
    missing: pa.Array
    notes: list[str]
    saved_index: tuple[str, ...]

    @property
    def schema(self) -> pa.Schema:
        return pa.schema([(name, column.kind) for name, column in self.columns.items()])

    @property
    def faults(self) -> dict[str, str]:
        return {name: column.fault for name, column in self.columns.items() if column.fault}

    def only(self, names: Iterable[str]) -> Plan:
        return replace(self, columns={name: self.columns[name] for name in names})

    def convert(self, table: pa.Table) -> pa.Table:
        cells = dict(zip(table.column_names, table.columns, strict=True))
        columns = [
            column.convert(cleaned(cells[name], column.missing or self.missing))
            if name in cells
            else pa.nulls(len(table), column.kind)
            for name, column in self.columns.items()
        ]
        return pa.table(columns, schema=self.schema)
