"""What a table holds that a model never saw in training: new levels, and missing values."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from treegauge.data.levels import places_of
from treegauge.data.predictors import Predictor, carried_predictors
from treegauge.errors import UserError, listed
from treegauge.models.matching import predictor_sql
from treegauge.spark.session import tuned_scan
from treegauge.spark.tasks import each_partition, gathered
lazy from treegauge.data.columns import Columns

# In a smaller table, a predictor may well match nowhere by chance.
_ENOUGH_ROWS = 100
_EXAMPLES, _BLOCK_BYTES = 3, 16 << 20


@dataclass
class Tally:
    missing: int = 0
    unmatched: int = 0
    examples: set[str] = field(default_factory=set)
    respelled: dict[str, str] = field(default_factory=dict)
    codes: set[float] = field(default_factory=set)

    def add(self, other: Tally) -> None:
        self.missing += other.missing
        self.unmatched += other.unmatched
        self.examples = set(sorted(self.examples | other.examples)[:_EXAMPLES])
        self.respelled |= other.respelled
        self.codes |= other.codes


@dataclass(frozen=True)
class Coverage:
    rows: int
    tallies: dict[Predictor, Tally]

    def refuse_unseen(self, predictors: Sequence[Predictor]) -> None:
        for predictor in predictors if self.rows >= _ENOUGH_ROWS else ():
            if predictor.levels and (tally := self.tallies[predictor]).missing + tally.unmatched == self.rows:
                holds = f"values such as {_examples(tally)}" if tally.unmatched else "only missing values"
                raise UserError(
                    f"{predictor.name!r} matches the model's levels in none of {self.rows:,} rows. It holds {holds}, "
                    f"and the model knows {listed(predictor.levels, _EXAMPLES)}. "
                    f"Give it those labels, or go on without them with --allow-unseen {predictor.name!r}."
                )

    def notes(self) -> list[str]:
        notes = []
        for predictor, tally in self.tallies.items():
            if tally.unmatched:
                notes.append(
                    f"{predictor.name!r} matches none of the model's levels in {self._share(tally.unmatched)}, "
                    f"with values such as {_examples(tally)}."
                )
            if tally.missing and predictor.is_complete:
                notes.append(
                    f"{predictor.name!r} is missing in {self._share(tally.missing)}, and never was in training."
                )
        for code in sorted({code for tally in self.tallies.values() for code in tally.codes}):
            names = [predictor.name for predictor, tally in self.tallies.items() if code in tally.codes]
            notes.append(
                f"{code:g} is taken as a number in {listed(names)}. The model does not record what stood for missing: "
                f"if it was fitted with missing={code:g}, give --missing {code:g}."
            )
        return notes

    def respellings(self) -> dict[str, dict[str, str]]:
        """By column: the level of each value that matches one without equalling it."""
        return {predictor.name: tally.respelled for predictor, tally in self.tallies.items()}

    def _share(self, count: int) -> str:
        share = 100 * count / self.rows
        shown = "under 0.1" if share < 0.1 else "over 99.9" if 99.9 < share < 100 else f"{share:.1f}".removesuffix(".0")
        return f"{shown}% of rows ({count:,} of {self.rows:,})"


def _examples(tally: Tally) -> str:
    return listed(sorted(tally.examples))


def coverage_of(table: Columns, predictors: Sequence[Predictor], codes: Sequence[float] = ()) -> Coverage:
    """One scan, of only the columns that could need a note. `codes` are numbers that may stand for missing."""
    watched = [one for one in predictors if one.levels or one.is_complete or (codes and one.kind == "number")]
    if not watched:
        return Coverage(0, {})
    carried = carried_predictors(watched, predictor_sql(table, watched))
    frame = table.frame.selectExpr(*(f"{sql} AS {alias}" for alias, sql in carried.items()))
    if "x" in carried:
        # Only a row with a missing value or a code takes its numbers to Python.
        wanted = ", ".join(f"double('{number}')" for number in (math.nan, *codes))
        kept = f"if(arrays_overlap(x, array({wanted})) IS FALSE, NULL, x) AS x"
        frame = frame.selectExpr(*(kept if alias == "x" else alias for alias in carried))
    with tuned_scan(frame.sparkSession, len(watched)), table.running_users_sql():
        parts = each_partition(frame, partial(_count, watched, codes, table.source.from_text))
    tallies = {predictor: Tally() for predictor in watched}
    for _, part in parts:
        for place, tally in part.items():
            tallies[watched[place]].add(tally)
    return Coverage(sum(rows for rows, _ in parts), tallies)


def _count(
    predictors: Sequence[Predictor], codes: Sequence[float], from_text: bool, batches: Iterable[pa.RecordBatch]
) -> tuple[int, dict[int, Tally]]:
    rows, tallies = 0, defaultdict[int, Tally](Tally)
    numeric = np.flatnonzero([predictor.kind != "level" for predictor in predictors])
    for block in gathered(batches, size=_BLOCK_BYTES):
        rows += len(block)
        for place, predictor in enumerate(predictors):
            if predictor.kind == "level":
                tallies[place].add(tally_labels(block[f"x_{place}"], predictor.levels, from_text))
        if len(numeric):
            numbers = pc.list_flatten(block["x"]).to_numpy().reshape(-1, len(numeric))
            gaps = np.isnan(numbers).sum(axis=0)
            for at in np.flatnonzero(gaps):
                tallies[int(numeric[at])].missing += int(gaps[at])
            for code in codes:
                for place in numeric[(numbers == code).any(axis=0)].tolist():
                    tallies[place].codes.add(code)
    return rows, tallies


def tally_labels(labels: pa.ChunkedArray, levels: Sequence[str], from_text: bool) -> Tally:
    tally = Tally(missing=labels.null_count)
    others = pc.value_counts(labels.filter(pc.invert(pc.is_in(labels, pa.array(levels, labels.type)))).drop_null())
    places = places_of(others.field(0), levels, from_text)
    for label, count, place in zip(others.field(0).to_pylist(), others.field(1).to_pylist(), places, strict=True):
        if math.isnan(place):
            tally.unmatched += count
            tally.examples.add(label[:80])
        else:
            tally.respelled[label] = levels[int(place)]
    return tally
