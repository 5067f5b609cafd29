"""Infer each column's type from its profile. An ambiguous column gets a `fault`: the error to raise if it is used."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

import pyarrow as pa

from treegauge.data.formats.cells import dates, numbers
from treegauge.data.formats.cells.conversion import ARRAY, OBJECT, ColumnPlan, Plan
from treegauge.data.formats.cells.labels import same_labels, visibly_different
from treegauge.data.formats.cells.profile import ColumnProfile, Profile
from treegauge.data.formats.cells.spelling import missing_words, shown
from treegauge.errors import UserError, listed, suggestion
lazy from treegauge.settings.reading import Reading

_NUMBERS = {*numbers.FORMS, "infinity"}
_FRACTIONS = {"point", "comma", "grouped point", "grouped comma", "exponent", "scaled", "infinity", "unit %"}
_ORDERS = {"dmy": {"day first"}, "mdy": {"month first"}}
_VALUES = {*_NUMBERS, *dates.KINDS, "word", "object", "array"}
_MOST_NOTES = 10


@dataclass(frozen=True)
class _Conventions:
    """How the rest of the file is written. This settles a column whose own values are ambiguous."""

    marks: list[str]
    has_sure_comma: bool
    """Some column has a decimal comma that cannot be a list such as `2,5`."""
    date_order: str | None
    delimiter: str | None


def infer_types(
    profile: Profile, reading: Reading, delimiter: str | None = None, other_names: Iterable[str] = ()
) -> Plan:
    known = {*profile.columns, *other_names}
    for option, names in (("--text", reading.text), ("--numbers", reading.numbers)):
        for name in sorted(set(names) - known):
            raise UserError(f"{option}: there is no column {name!r}. {suggestion(name, sorted(known))}")
    worded = {name for name, column in profile.columns.items() if column.counts["word"] or name in reading.text}
    regular = [column for name, column in profile.columns.items() if name not in worded]
    sure = {"grouped comma", "no list"} if delimiter == ";" else {"grouped comma"}
    has_sure_comma = any(column.total(sure) and _shown_in([column], numbers.SHOWING) == ["comma"] for column in regular)
    conventions = _Conventions(
        _shown_in(regular, numbers.SHOWING), has_sure_comma, _only(_shown_in(regular, _ORDERS)), delimiter
    )
    columns = {}
    for name in dict.fromkeys([*profile.order, *sorted(profile.columns)]):
        column = profile.columns.get(name, ColumnProfile())
        if column.counts or name not in profile.unnamed:
            columns[name] = _column_plan(name, column, reading, conventions)
    notes = sorted(profile.notes) + [f"{what}: {count:,}." for what, count in sorted(profile.counted.items())]
    if unnamed := [name for name in columns if name in profile.unnamed]:
        notes.append(f"Columns without a name are named by their position: {listed(unnamed)}.")
    remarks = [column.note for column in columns.values() if column.note]
    if len(remarks) > _MOST_NOTES:
        remarks[_MOST_NOTES:] = [
            f"Also read with a remark: {listed([n for n, c in columns.items() if c.note][_MOST_NOTES:])}."
        ]
    saved_index = tuple(name for name in list(columns)[:1] if name in profile.unnamed)
    return Plan(columns, missing_words(reading), notes + remarks, saved_index)


def _shown_in(columns: list[ColumnProfile], evidence: Mapping[str, set[str]]) -> list[str]:
    return [choice for choice, kinds in evidence.items() if any(column.total(kinds) for column in columns)]


def _only(choices: list[str]) -> str | None:
    return choices[0] if len(choices) == 1 else None


def _fault(name: str, problem: str, remedy: str) -> ColumnPlan:
    return ColumnPlan(
        fault=f"Column {name!r} {problem}. {remedy}, or give --text {name!r} to use its values as labels."
    )


def _column_plan(name: str, column: ColumnProfile, reading: Reading, conventions: _Conventions) -> ColumnPlan:
    total, figures, dated = column.total(_VALUES), column.total(_NUMBERS), column.total(dates.KINDS)
    if name in reading.numbers:
        plan = _numbers_plan(name, column, reading, conventions)
        lost = f"Column {name!r} has {total - figures:,} values that are not numbers, which were read as missing."
        return replace(plan, plain=False, note=lost) if figures < total else plan
    if name in reading.text or not total:
        return ColumnPlan(missing=missing_words(reading, name))
    for kind, nested in (("object", OBJECT), ("array", ARRAY)):
        if column.counts[kind] == total:
            return ColumnPlan(nested)
    if column.total({"object", "array"}):
        return _fault(name, f"holds {shown(column.example({'object', 'array'}))} among other values", "Correct that")
    if column.counts["code"] and not column.total(_FRACTIONS | numbers.EITHER):
        kept = (
            f"Column {name!r} is text, to keep {shown(column.examples['code'])} as written. --numbers overrides that."
        )
        return ColumnPlan(note=kept) if figures == total else _labels_plan(name, column, reading)
    if figures == total:
        return _numbers_plan(name, column, reading, conventions)
    if dated == total:
        return _dates_plan(name, column, reading, conventions)
    for what, kinds, count in (
        ("numbers", _NUMBERS, figures - column.counts["infinity"]),
        ("dates", dates.KINDS, dated),
    ):
        if count and _others_are_strays(column, count, total):
            stray = shown(column.example(_VALUES - kinds))
            return _fault(
                name,
                f"holds {count:,} {what}, but also {stray}",
                "Correct that, list it in --missing if it means missing"
                + (", give --header-row if it is the column's name" if total - count == 1 else "")
                + (f", give --numbers {name!r} to treat all that is no number as missing" if what == "numbers" else ""),
            )
    return _labels_plan(name, column, reading)


def _others_are_strays(column: ColumnProfile, count: int, total: int) -> bool:
    """Whether the column is numbers or dates with a few stray words, rather than labels that include digits."""
    spellings = len(column.words) if column.words is not None else total
    measured = column.total(_FRACTIONS | dates.KINDS) > 1
    return count >= 0.9 * total or (count >= total / 2 and spellings <= 10) or (measured and spellings <= 2)


def _usual_mark(column: ColumnProfile, conventions: _Conventions) -> str | None:
    """The other columns' decimal mark, unless they may hold lists such as `2,5` or versions such as `1.2`."""
    mark, semicolons = _only(conventions.marks), conventions.delimiter == ";"
    if mark == "comma":
        return mark if conventions.has_sure_comma or (semicolons and not column.counts["point or thousands"]) else None
    return None if semicolons and column.counts["comma or thousands"] else mark


def _numbers_plan(name: str, column: ColumnProfile, reading: Reading, conventions: _Conventions) -> ColumnPlan:
    marks = _shown_in([column], numbers.SHOWING)
    mark, note = reading.decimal or _only(marks) or _usual_mark(column, conventions), None
    if against := [other for other in marks if other != (reading.decimal or marks[0])]:
        value = shown(column.example(numbers.SHOWING[against[0]]))
        if reading.decimal is None:
            other = shown(column.example(numbers.SHOWING[marks[0]]))
            return _fault(name, f"holds both {other} and {value}", "Write all its numbers with one decimal mark")
        return _fault(name, f"holds {value}, against --decimal {reading.decimal}", "Correct the value or the option")
    if mark is None and column.total(numbers.EITHER):
        value, commas = shown(column.example(numbers.EITHER)), column.counts["comma or thousands"]
        is_doubtful = conventions.delimiter == ";" or "comma" in conventions.marks
        if is_doubtful or (commas and (conventions.delimiter != "," or column.counts["point or thousands"])):
            return _fault(name, f"holds {value}, which may have decimals or thousands", "Give --decimal point or comma")
        if commas:
            note = f"In column {name!r}, {value} was read as thousands. If it has decimals, give --decimal comma."
    may_be_lists = marks == ["comma"] and not column.total({"no list", "grouped comma", "thousands points"})
    is_settled = reading.decimal or name in reading.numbers or conventions.delimiter == ";"
    if may_be_lists and "point" in conventions.marks and not is_settled:
        problem = f"holds {shown(column.examples['comma'])}, while other columns have decimal points"
        return _fault(name, problem, f"Give --numbers {name!r} if that is a decimal comma")
    mark = mark or "point"
    units = sorted(kind for kind in column.counts if kind.startswith("unit "))
    if len(units) > 1:
        both = " and ".join(shown(column.examples[unit]) for unit in units[:2])
        return _fault(name, f"holds both {both}", "Write all its numbers in one unit")
    if 0 < column.counts["unit %"] < column.total(_NUMBERS):
        value = shown(column.examples["unit %"])
        note = f"In column {name!r} only some numbers have a percent sign, like {value}, and were divided by 100."
    fractional = column.total({*_FRACTIONS, f"{mark} or thousands"}) or column.counts["code"]
    plain = mark == "point" and not column.total({"formatted", *numbers.FORMS} - numbers.PLAIN)
    plain = plain or column.counts.keys() <= {"whole"}
    return ColumnPlan(pa.float64() if fractional else pa.int64(), mark, plain, note=note)


def _dates_plan(name: str, column: ColumnProfile, reading: Reading, conventions: _Conventions) -> ColumnPlan:
    orders = _shown_in([column], _ORDERS)
    order = reading.date_order or _only(orders) or conventions.date_order
    if against := [other for other in orders if other != (reading.date_order or orders[0])]:
        value = shown(column.example(_ORDERS[against[0]]))
        if reading.date_order is None:
            other = shown(column.example(_ORDERS[orders[0]]))
            return _fault(
                name, f"holds both {other} and {value}", "Write all its dates with day and month in one order"
            )
        return _fault(name, f"holds {value}, against --date-order {order}", "Correct the value or the option")
    if order is None and column.counts["either first"]:
        value = shown(column.examples["either first"])
        return _fault(name, f"holds {value}, which may have the day or the month first", "Give --date-order dmy or mdy")
    kind = pa.timestamp("us", "UTC" if column.counts["zoned"] else None) if column.counts["timed"] else pa.date32()
    return ColumnPlan(kind, date_order=order or "dmy")


def _labels_plan(name: str, column: ColumnProfile, reading: Reading) -> ColumnPlan:
    if column.words is None:
        return ColumnPlan()
    only_words = column.counts["word"] == column.total(_VALUES)
    if only_words and all(word.lower() in ("true", "false") for word in column.words):
        return ColumnPlan(pa.bool_())
    labels = same_labels(column.words, reading.exact_labels)
    respelled = {spelling: group[0] for group in labels for spelling in group[1:]}
    merged = [spellings for group in labels if len(spellings := visibly_different(group)) > 1]
    if not merged:
        return ColumnPlan(respelled=respelled)
    if only_words and len(labels) == 1:
        return ColumnPlan(
            fault=f"Column {name!r} holds only {listed(merged[0])}, which count as one label since they differ only "
            "in letter case or spacing. Give --exact-labels to keep them apart."
        )
    more = f", and likewise for {len(merged) - 1:,} more" if len(merged) > 1 else ""
    note = f"In column {name!r}, {listed(merged[0])} are one label{more}. --exact-labels keeps them apart."
    return ColumnPlan(respelled=respelled, note=note)
