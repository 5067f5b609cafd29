"""Count the kinds of value in each column. The profiles of a file's parts can be merged in any order."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple, Self

import pyarrow as pa
import pyarrow.compute as pc

from treegauge.data.formats.cells import dates, numbers
from treegauge.data.formats.cells.spelling import NESTED, cleaned, matching, missing_words
from treegauge.settings import limits
lazy from treegauge.settings.reading import Reading

_COMMON_FORMS = ("whole", "point", "point or thousands")
_OTHER_KINDS = {"infinity": numbers.INFINITY, "object": NESTED + r"\{.*", "array": NESTED + r"\[.*"}


@dataclass
class ColumnProfile:
    counts: Counter[str] = field(default_factory=Counter)
    """Cells of each kind: a form of number or date, `word`, or a trait such as `timed` or `unit $`."""
    examples: dict[str, str] = field(default_factory=dict)
    words: Counter[str] | None = field(default_factory=Counter)
    """The count of each word. None if there are too many to use as labels."""

    def total(self, kinds: Iterable[str]) -> int:
        return sum(self.counts[kind] for kind in kinds)

    def example(self, kinds: Iterable[str]) -> str:
        return min(self.examples[kind] for kind in kinds if kind in self.examples)

    def add(self, cells: pa.Array) -> None:
        cells = cells.drop_null()
        for form, pattern in self._likely_forms():
            if not len(cells):
                return
            chosen = matching(cells, f"-?(?:{pattern})")
            if count := chosen.true_count:
                self.counts[form] += count
                self.examples.setdefault(form, cells[pc.index(chosen, True).as_py()].as_py())
                cells = cells[:0] if count == len(cells) else cells.filter(pc.invert(chosen))
        if len(cells):
            self._add_distinct(pa.RecordBatch.from_struct_array(pc.value_counts(cells)))

    def _likely_forms(self) -> list[tuple[str, str]]:
        """The common forms of number. Matching them first spares most cells the slower tests."""
        if self.counts["point"] > 1:
            # Once a column is known to hold decimal points, no decision tells these forms apart.
            return [("point", rf"{numbers.WHOLE}|\d*\.\d+")]
        if self.counts and not self.total(_COMMON_FORMS):
            return []
        return [(form, numbers.FORMS[form]) for form in _COMMON_FORMS]

    def merge(self, other: ColumnProfile) -> None:
        self.counts.update(other.counts)
        for kind, example in other.examples.items():
            self.examples[kind] = min(self.examples.get(kind, example), example)
        self._add_words(other.words)

    def _take(self, kind: str, distinct: pa.RecordBatch, chosen: pa.Array) -> pa.Array:
        """Record the chosen values, and return a mask of the others."""
        if chosen.true_count:
            some = distinct.filter(chosen)
            self.counts[kind] += pc.sum(some["counts"]).as_py()
            example = pc.min(some["values"]).as_py()
            self.examples[kind] = min(self.examples.get(kind, example), example)
        return pc.invert(chosen.fill_null(False))

    def _add_distinct(self, distinct: pa.RecordBatch) -> None:
        if pc.any(pc.match_substring_regex(distinct["values"], rf"\d|^{NESTED}|^{numbers.INFINITY}$")).as_py():
            distinct = self._take_values(distinct)
        self._take("word", distinct, pa.repeat(True, len(distinct)))
        if self.words is not None and len(distinct) <= limits.NAMED_LEVELS:
            self._add_words(dict(zip(*(column.to_pylist() for column in distinct.columns), strict=True)))
        else:
            self.words = None

    def _take_values(self, distinct: pa.RecordBatch) -> pa.RecordBatch:
        undated = pa.repeat(True, len(distinct))
        for kind, chosen in dates.date_kinds(distinct["values"]).items():
            undated = pc.and_(undated, self._take(kind, distinct, chosen))
        distinct = distinct.filter(undated)
        if not len(distinct):
            return distinct
        distinct = self._take_numbers(distinct)
        for kind, pattern in _OTHER_KINDS.items():
            distinct = distinct.filter(self._take(kind, distinct, matching(distinct["values"], pattern)))
        return distinct

    def _take_numbers(self, distinct: pa.RecordBatch) -> pa.RecordBatch:
        cells = distinct["values"]
        parts = numbers.split_numbers(cells)
        if parts.body.null_count == len(cells):
            return distinct
        others = pa.repeat(True, len(cells))
        for form, pattern in numbers.FORMS.items():
            chosen = pc.and_(others, matching(parts.body, pattern))
            chosen = pc.and_(chosen, numbers.fits_long(parts.body)) if form == "long" else chosen
            others = pc.and_(others, self._take(form, distinct, chosen))
        taken = pc.invert(others)
        self._take("no list", distinct, pc.and_(taken, matching(cells, numbers.NO_LIST)))
        self._take("scaled", distinct, pc.and_(taken, pc.not_equal(parts.exponent, "")))
        self._take("formatted", distinct, pc.and_not(taken, matching(cells, r"-?[\d.]+(?:[eE][-+]?\d+)?")))
        for unit in pc.unique(parts.unit.filter(taken)).to_pylist():
            if unit:
                self._take(f"unit {unit}", distinct, pc.and_(taken, pc.equal(parts.unit, unit)))
        return distinct.filter(others)

    def _add_words(self, words: dict[str, int] | None) -> None:
        if self.words is not None and words is not None:
            self.words.update(words)
        if words is None or (self.words is not None and len(self.words) > limits.NAMED_LEVELS):
            self.words = None


class Sum(NamedTuple):
    count: int  # type: ignore[assignment]
    total: float
    largest: float
    """The largest absolute value."""


@dataclass
class Profile:
    rows: int = 0
    columns: dict[str, ColumnProfile] = field(default_factory=dict)
    order: list[str] = field(default_factory=list)
    """The columns that come first. The rest follow by name."""
    unnamed: set[str] = field(default_factory=set)
    notes: set[str] = field(default_factory=set)
    counted: Counter[str] = field(default_factory=Counter)
    errors: set[str] = field(default_factory=set)
    splittable: bool = True
    last_rows: dict[str, dict[str, str]] = field(default_factory=dict)
    """By file, a last row that is labelled as a total. It is not among the rows profiled."""
    sums: dict[tuple[str, str, str], Sum] = field(default_factory=dict)
    """The sums of the rows above those last rows, by file, column and decimal mark."""

    def note(self, text: str) -> None:
        self.notes.add(text)

    def count(self, what: str, rows: int) -> None:
        self.counted += Counter({what: rows})

    def add(self, table: pa.Table, reading: Reading) -> None:
        missing = missing_words(reading)
        self.rows += table.num_rows
        for name, column in zip(table.column_names, table.columns, strict=True):
            self.columns.setdefault(name, ColumnProfile()).add(cleaned(column, missing))

    def add_sum(self, key: tuple[str, str, str], more: Sum) -> None:
        count, total, largest = self.sums.get(key, Sum(0, 0.0, 0.0))
        self.sums[key] = Sum(count + more.count, total + more.total, max(largest, more.largest))

    def merge(self, other: Profile) -> Self:
        self.rows += other.rows
        for name, column in other.columns.items():
            self.columns.setdefault(name, ColumnProfile()).merge(column)
        self.last_rows |= other.last_rows
        for key, more in other.sums.items():
            self.add_sum(key, more)
        self.notes |= other.notes
        self.counted.update(other.counted)
        self.errors = set(sorted(self.errors | other.errors)[:1])
        self.splittable &= other.splittable
        return self
