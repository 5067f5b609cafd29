"""One run's result tables, as the summary and the charts read them."""

import json
import operator
from collections.abc import Iterable, Mapping
from functools import cached_property, reduce
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from treegauge.output.reader import read_folder
from treegauge.output.schemas import SCHEMAS, VALIDATIONS, VERSUS
from treegauge.output.verdicts import NO_SKILL
from treegauge.progress import CAUTION
from treegauge.render.wording import natural_order
from treegauge.spark.storage import Place

type Row = dict[str, Any]
# By name: an Arrow table, a Spark DataFrame, or the Place of a folder of Parquet files.
Tables = Mapping[str, Any]
Figures = dict[tuple[str, str | None, str], float | None]


def is_spark(source: Any) -> bool:
    return not isinstance(source, pa.Table | Place)


def fetch(source: Any, where: Any = None) -> pa.Table:
    """The rows that pass a condition, which is Spark's kind for a DataFrame and otherwise Arrow's."""
    if isinstance(source, Place):
        return read_folder(source, where)
    chosen = source if where is None else source.filter(where)
    return chosen.toArrow() if is_spark(source) else chosen


def in_headline_order(rows: Iterable[Row]) -> list[str]:
    """The validations that the rows have, the most trustworthy first."""
    present = {row["validation"] for row in rows}
    return [name + ending for name in VALIDATIONS for ending in ("", VERSUS) if name + ending in present]


def figures_of(metrics: Iterable[Row]) -> Figures:
    return {(row["validation"], row["event"], row["metric"]): row["estimate"] for row in metrics}


def look_up(figures: Figures, validation: str, event: str | None, metric: str) -> float | None:
    """The event's figure, or else the one that belongs to no event."""
    return figures.get((validation, event, metric), figures.get((validation, None, metric)))


def events_of(figures: Figures) -> list[str]:
    """The classes that have curves: of two the rarer first, since that is usually the one sought; else by size."""
    labels = {event for _, event, _ in figures if event is not None}
    validation = next((name for name in VALIDATIONS if any(key[0] == name for key in figures)), "")
    by_size = sorted(
        labels, key=lambda event: (-(figures.get((validation, event, "events")) or 0), natural_order(event))
    )
    return by_size[::-1] if len(labels) == 2 else by_size


def lead_event(figures: Figures) -> str | None:
    """The class that the headline figures are about. Among three or more, none is."""
    return events[0] if 1 <= len(events := events_of(figures)) <= 2 else None


def notes_of(record: Row) -> tuple[list[str], list[str]]:
    """A run's cautions, and its other notes."""
    notes: list[str] = json.loads(record["notes"] or "[]")
    cautions = [note.removeprefix(CAUTION) for note in notes if note.startswith(CAUTION)]
    return cautions, [note for note in notes if not note.startswith(CAUTION)]


class Run:
    def __init__(self, tables: Tables) -> None:
        self.tables = tables
        self._loaded: dict[str, pa.Table] = {}
        self.record = self.rows("runs")[0]
        self.job: str = self.record["job"]
        self.response: str = self.record["response"]
        self.settings: dict[str, Any] = json.loads(self.record["settings"] or "{}")
        self.tags: dict[str, str] = json.loads(self.record["tags"] or "{}")
        self.cautions, self.notes = notes_of(self.record)
        self.has_skill = not any(caution.startswith(NO_SKILL) for caution in self.cautions)
        overall = self.rows("metrics", segment_column=None)
        self.figures = figures_of(overall)
        self.validations = in_headline_order(overall) or ["training"]
        self.validation = self.validations[0]
        self.events, self.lead_event = events_of(self.figures), lead_event(self.figures)
        self.is_amount = any(metric == "gini" for _, _, metric in self.figures)
        self.has_labels = self.figure("cases") != 0
        # The gain of an amount has one curve, of no event.
        self.curve_events: list[str | None] = [None] if self.is_amount else [*self.events]

    def table(self, name: str) -> pa.Table:
        """A whole table, empty if the job does not write it. Not for `gain`, which may be huge: see `curves`."""
        if name not in self._loaded:
            self._loaded[name] = fetch(self.tables[name]) if name in self.tables else SCHEMAS[name].empty_table()
        return self._loaded[name]

    def rows(self, name: str, **equal: str | list[str] | None) -> list[Row]:
        """The rows whose columns have the given value, or one of a list, or are null."""
        tests = [
            pc.field(column).is_null()
            if wanted is None
            else pc.field(column).isin(pa.array(wanted if isinstance(wanted, list) else [wanted], pa.string()))
            for column, wanted in equal.items()
        ]
        return list(fetch(self.table(name), reduce(operator.and_, tests) if tests else None).to_pylist())

    def figure(self, metric: str, event: str | None = None, validation: str | None = None) -> float | None:
        return look_up(self.figures, validation or self.validation, event, metric)

    @cached_property
    def segment_columns(self) -> list[str]:
        return list(self.table("metrics")["segment_column"].drop_null().unique().to_pylist())
