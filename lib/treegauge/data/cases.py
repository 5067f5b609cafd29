"""The rows that a job can use, checked and under canonical names."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, NamedTuple, Self

import pandas as pd
from pyspark.sql import DataFrame
from pyspark.sql.types import DataType

from treegauge.data.classes import find_class, in_order, matching_class
from treegauge.data.counts import UNLABELLED, USABLE, Facet, RowCounter
from treegauge.data.formats.files import stamp
from treegauge.data.screening import Screening, no_test_rows, screen
from treegauge.data.snapshot import Snapshot
from treegauge.data.sql import key_sql, kind_of, label_sql, number_sql
from treegauge.data.steadiness import changed, is_steady_sql
from treegauge.errors import UserError, listed
from treegauge.settings import limits
from treegauge.spark.session import frame_from_arrow
from treegauge.spark.storage import Place
lazy from treegauge.data.columns import Columns
lazy from treegauge.data.direct import DirectScan
lazy from treegauge.data.sources import Source
lazy from treegauge.progress import Progress
lazy from treegauge.settings.shared import Analysis, Predicting

type Task = Literal["classification", "regression"]


class Count(NamedTuple):
    rows: int
    weight: float


@dataclass(frozen=True)
class Cases:
    """Use it in a `with` block, whose end frees any snapshot, and refuses files that changed meanwhile."""

    task: Task
    classes: tuple[str, ...]
    """In order, and empty for regression."""
    events: tuple[str, ...]
    """The class that --event names, or else every class."""
    segments: dict[str, tuple[str | None, ...]]
    """The labels of each --by, in the order of `segment_0`, `segment_1`... A missing value is the segment None."""
    folds: tuple[str, ...]
    rows_read: int
    counts: dict[tuple[bool, str | None], Count]
    """The usable rows by (is_test, class), where there are any. The class is None for regression."""
    unlabelled: Counter[tuple[bool, str | None, str | None]]
    """Rows without a response, by (is_test, segment column, segment value). All cases are (is_test, None, None)."""
    response_range: tuple[float, float] | None
    """For regression."""
    _screening: Screening
    _held: ExitStack

    @cached_property
    def frame(self) -> DataFrame:
        """The usable rows: `response` (a label, or a double for regression), `segment_0`... (labels), the caller's
        aliases, and where their options are given `weight`, `is_test` and `fold` (a label, or null in a test row)."""
        return self._usable(labelled=True)

    @cached_property
    def keyed(self) -> DataFrame:
        """`frame`, with labels left in their own type where that is cheaper to scan. See `key_sql`."""
        return self._usable(labelled=False)

    @cached_property
    def with_unlabelled(self) -> DataFrame:
        """`keyed`, and the rows that lack only a response."""
        return self._usable(labelled=False, unlabelled=True)

    @property
    def segment_columns(self) -> tuple[str, ...]:
        return tuple(self.segments)

    @property
    def rows_used(self) -> int:
        return sum(count.rows for count in self.counts.values()) + self.rows_awaiting

    @property
    def rows_awaiting(self) -> int:
        """Those that are used though they have no response yet."""
        if not self._screening.keeps_unlabelled:
            return 0
        return sum(self.unlabelled[side, None, None] for side in (False, True))

    @property
    def has_test(self) -> bool:
        return any(is_test for is_test, _ in self.counts)

    @property
    def has_awaited_class(self) -> bool:
        """Whether some class has no row yet. Its label may not fit the type of the response."""
        return bool(set(self.classes) - {label for _, label in self.counts})

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._held.close()

    def _usable(self, *, labelled: bool, unlabelled: bool = False) -> DataFrame:
        screening, read = self._screening, label_sql if labelled else key_sql
        values = {name: read(name, held) for name, held in screening.labelled.items()}
        if self.task == "regression":
            values["response"] = number_sql("response", screening.labelled["response"])
        elif self.has_awaited_class:
            values["response"] = label_sql("response", screening.labelled["response"])
        usable = screening.rows.where(screening.usable_sql(unlabelled=unlabelled))
        return usable.selectExpr(*(f"{sql} AS {name}" for name, sql in values.items()), *screening.others)


def select_cases(
    columns: Columns,
    progress: Progress,
    settings: Analysis,
    *,
    task: Task | None = None,
    required: Mapping[str, tuple[str, str]] | None = None,
    finite: Mapping[str, str] | None = None,
    carried: Mapping[str, str] | None = None,
    most_classes: int = limits.CLASSES,
    work: Callable[[], Place | None] | None = None,
    awaited: Sequence[str] | None = None,
    scan: DirectScan | None = None,
) -> Cases:
    """Check the rows in one Spark job, and note those left out. Without a `task` or --task, the response decides.

    `carried` gives the SQL of further columns by alias; the check does not read them. `required` gives (SQL, reason)
    by alias: a row where it is null is left out for that reason, such as "a missing score". `finite` names those of
    the aliases in which infinity is an error, each with its wording, such as "--score 'p'".

    A source that may give other rows at its next scan is read once, into the folder that `work` gives.

    With `awaited`, some or all labels may be still to come. It names the classes that are expected, if there are any.

    A `scan` of the same columns spares Spark its own, and any copy, where it finds few kinds of row.
    """
    screening = screen(
        columns, settings, required or {}, finite or {}, carried or {}, keeps_unlabelled=awaited is not None
    )
    with ExitStack() as held, progress.stage("Checking the rows"), columns.running_users_sql():
        held.enter_context(_unchanged(columns.source))
        if scan is not None and (kinds := scan.kinds_of_row(spark := columns.frame.sparkSession)) is not None:
            screening = replace(screening, checked=frame_from_arrow(spark, kinds.combine_chunks()).coalesce(1))
        elif work is not None and not _is_steady(columns, settings) and (folder := work()) is not None:
            names = screening.rows.columns
            width = len(names) + len(columns.names) if carried else len(names)
            snapshot = Snapshot.of(screening.rows, width, folder)
            held.callback(_remove, snapshot.folder)
            rows = snapshot.frame(names)
            checked = snapshot.frame([name for name in names if name not in carried]) if carried else rows
            screening = replace(screening, rows=rows, checked=checked)
        task, tallies = _count(screening, settings, task or getattr(settings, "task", None), most_classes)
        note = screening.verdict(_rows_by(tallies["response"], "state"))
        cases = _cases(screening, settings, task, tallies, awaited or ())
        _check(cases, columns, settings)
        cases = replace(cases, _held=held.pop_all())
    if note:
        progress.note(note)
    return cases


def _is_steady(columns: Columns, settings: Analysis) -> bool:
    written = [settings.where, getattr(settings, "test_where", None), *settings.by]
    return columns.source.is_steady and all(
        sql is None or sql in columns.names or is_steady_sql(sql) for sql in written
    )


@contextmanager
def _unchanged(source: Source) -> Iterator[None]:
    """Refuse input files that changed during the block. That error replaces any other, which it likely caused."""
    try:
        yield
    finally:
        if any(stamp(path) != before for path, before in source.stamps.items()):
            raise changed(source.name) from None


def _remove(folder: Place) -> None:
    # A cancelled task may still be writing here. What is left is deleted with the work folder.
    with suppress(OSError):
        folder.delete()


def _count(
    screening: Screening, settings: Analysis, task: Task | None, most_classes: int
) -> tuple[Task, dict[str, pd.DataFrame]]:
    held = screening.labelled["response"]
    counter, facets = RowCounter(screening.states(), held), _facets(screening.labelled, settings, most_classes)
    # A column without any value has no true type.
    if task == "regression" and kind_of(held) == "text" and not counter.rows.where("response IS NOT NULL").isEmpty():
        raise UserError(f"Regression needs numbers, but --response {settings.response!r} holds text.")
    if task == "classification" or (task is None and kind_of(held) in ("text", "boolean")):
        return "classification", counter.take(facets)
    tallies = counter.take({name: facet for name, facet in facets.items() if name != "response"})
    usable = _usable(tallies["response"])
    if task == "regression" or len({*usable.lowest_label, *usable.highest_label}) != 2:
        return "regression", tallies
    if (usable.lowest_label != usable.highest_label).any():
        # Both values fell into one bucket, where others may lie between them.
        values = counter.rows.where(f"state = {USABLE}").select("response").distinct().limit(3).collect()
        return ("regression", tallies) if len(values) > 2 else ("classification", counter.take(facets))
    return "classification", tallies | {"response": tallies["response"].rename(columns={"lowest_label": "response"})}


def _facets(labelled: dict[str, DataType], settings: Analysis, most_classes: int) -> dict[str, Facet]:
    def facet(name: str, option: str, most: int, unit: str, remedy: str) -> dict[str, Facet]:
        message = f"{option} has more than {most:,} {unit}, which is the limit. {remedy}."
        return {name: Facet(labelled[name], most, message)} if name in labelled else {}

    response, fold = f"--response {settings.response!r}", f"--fold {getattr(settings, 'fold', None)!r}"
    facets = facet("response", response, most_classes, "classes", "Name the column that holds the outcome, or group it")
    facets |= facet("fold", fold, limits.FOLDS, "folds", "Name the column that holds each row's fold")
    for place, by in enumerate(dict.fromkeys(settings.by)):
        remedy = "Slice by something coarser, such as \"trunc(day, 'month')\""
        facets |= facet(f"segment_{place}", f"--by {by!r}", limits.SEGMENTS, "segments", remedy)
    return facets


def _usable(tally: pd.DataFrame) -> pd.DataFrame:
    return tally[tally.state == USABLE]


def _rows_by(tally: pd.DataFrame, *names: str) -> Counter:
    rows: Counter = Counter()
    for *key, count in zip(*(tally[name] for name in (*names, "rows")), strict=True):
        rows[tuple(key) if len(key) > 1 else key[0]] += count
    return rows


def _cases(
    screening: Screening, settings: Analysis, task: Task, tallies: dict[str, pd.DataFrame], awaited: Sequence[str]
) -> Cases:
    everything, usable = tallies["response"], _usable(tallies["response"])
    labels = usable.response if task == "classification" else [None] * len(usable)
    counts: dict[tuple[bool, str | None], Count] = {}
    for is_test, label, rows, weight in zip(usable.is_test, labels, usable.rows, usable.weight, strict=True):
        before = counts.get((is_test, label), Count(0, 0.0))
        counts[is_test, label] = Count(before.rows + rows, before.weight + weight)
    classes = in_order(label for _, label in counts if label is not None)
    if len(classes) < 2:
        for label in awaited:
            classes = classes if matching_class(label, classes) else in_order([*classes, label])

    segments: dict[str, tuple[str | None, ...]] = {}
    unlabelled: Counter[tuple[bool, str | None, str | None]] = Counter()
    for is_test, rows in _rows_by(everything[everything.state == UNLABELLED], "is_test").items():
        unlabelled[is_test, None, None] = rows
    for place, by in enumerate(dict.fromkeys(settings.by)):
        name = f"segment_{place}"
        tally = tallies[name][tallies[name].state <= UNLABELLED]
        values = set(tally[name])
        segments[by] = (*in_order(values - {None}), *values & {None})
        for (is_test, value), rows in _rows_by(tally[tally.state == UNLABELLED], "is_test", name).items():
            unlabelled[is_test, by, value] = rows

    folds = _usable(tallies["fold"]) if "fold" in tallies else None
    return Cases(
        task,
        classes,
        (find_class(settings.event, classes, "--event"),) if classes and settings.event is not None else classes,
        segments,
        () if folds is None else in_order(folds.fold[~folds.is_test.astype(bool)]),
        int(everything.rows.sum()),
        counts,
        unlabelled,
        (usable.lowest.min(), usable.highest.max()) if task == "regression" and counts else None,
        screening,
        ExitStack(),
    )


def single_class(response: str, label: str) -> UserError:
    return UserError(
        f"--response {response!r} has the single class {label!r} in the usable rows. "
        "Two are needed: check the column, and any --where."
    )


def _check(cases: Cases, columns: Columns, settings: Analysis) -> None:
    if len(cases.classes) == 1 and not cases._screening.keeps_unlabelled:
        raise single_class(settings.response, cases.classes[0])
    if cases.task == "regression":
        is_priced = settings.benefit is not None and isinstance(settings, Predicting)
        if settings.event is not None or is_priced:
            option = "--benefit" if is_priced else "--event"
            raise UserError(
                f"{option} needs classes, but --response {settings.response!r} is taken as numbers to predict. "
                f"Add --task classification, or leave {option} out."
            )
    if (segments := sum(map(len, cases.segments.values()))) > limits.SEGMENTS:
        raise UserError(f"--by gives {segments:,} segments in all, and the limit is {limits.SEGMENTS:,}. Use fewer.")
    sides = {side for side, _ in cases.counts} | {side for side, *_ in cases.unlabelled if cases.rows_awaiting}
    if "is_test" in cases._screening.others and True not in sides:
        raise no_test_rows(columns, settings)
    if False not in sides:
        raise UserError("Every usable row is a test row. Leave some for training, or give no test set.")
    if len(cases.folds) == 1 and not cases.rows_awaiting:
        raise UserError(f"--fold has the single value {listed(cases.folds)}. Validation needs at least two folds.")
