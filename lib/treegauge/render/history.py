"""The finished runs of one job and response in the order of their periods, and what has fallen among them."""

import json
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import pyarrow.compute as pc

from treegauge.output.reader import finished_runs, read_across_runs
from treegauge.output.schemas import FORMAT_VERSION
from treegauge.render.falls import Fall, find_fall
from treegauge.render.periods import Period, gaps, period_of
from treegauge.render.run import Figures, Row, Run, figures_of, in_headline_order, lead_event, look_up
from treegauge.render.segments import Segment, Segments, segment_name, slicings
from treegauge.render.wording import METRIC_TERMS, counted, first_few, metric_value, moment
from treegauge.spark.storage import Place

MOST_RUNS, _MOST_LATER_RUNS, _MOST_COMPARED = 60, 12, 12
ALL_CASES: Segment = (None, None)
_QUALITY = ("auc", "gini", "r2")
# A figure that changes with one of these has not fallen.
_WHAT_IS_JUDGED = ("score", "probability", "node", "where", "weight")


@dataclass(frozen=True, eq=False)
class PastRun:
    record: Row
    period: Period
    validation: str
    figures: dict[Segment, Figures]

    @classmethod
    def of(cls, record: Row, metrics: list[Row]) -> PastRun:
        rows = defaultdict(list)
        for row in metrics:
            rows[row["segment_column"], row["segment_value"]].append(row)
        validation = next(iter(in_headline_order(rows[ALL_CASES])), "training")
        return cls(record, period_of(record), validation, {segment: figures_of(own) for segment, own in rows.items()})

    def figure(self, metric: str, event: str | None, segment: Segment = ALL_CASES) -> float | None:
        return look_up(self.figures.get(segment, {}), self.validation, event, metric)

    @cached_property
    def settings(self) -> Row:
        return dict(json.loads(self.record["settings"] or "{}"))

    def is_like(self, other: PastRun) -> bool:
        same = all((self.settings.get(name) or None) == (other.settings.get(name) or None) for name in _WHAT_IS_JUDGED)
        return same and self.validation == other.validation


class History:
    def __init__(self, run: Run, output: Place | None, records: list[Row] | None = None) -> None:
        """`records` saves reading the finished runs again."""
        self.run, self.slicings = run, slicings(run)
        others = [
            record
            for record in records or (finished_runs(output) if output else [])
            if (record["job"], record["response"]) == (run.job, run.response)
            and record["run_id"] != run.record["run_id"]
            and record["format_version"] <= FORMAT_VERSION
        ]
        others.sort(key=period_of)
        self.total = len(others) + 1
        earlier = sum(period_of(record) < period_of(run.record) for record in others)
        others = others[: max(earlier + _MOST_LATER_RUNS, MOST_RUNS - 1)][1 - MOST_RUNS :]

        wanted = pc.field("segment_column").is_null()
        for segments in self.slicings:
            values = pc.field("segment_value").isin([value or "" for value in segments.shown] or [""])
            wanted |= (pc.field("segment_column") == segments.column) & (values | pc.field("segment_value").is_null())
        metrics = read_across_runs(output, "metrics", [other["run_id"] for other in others], wanted) if output else []
        self.this = PastRun.of(run.record, run.table("metrics").filter(wanted).to_pylist())
        found = [PastRun.of(record, rows) for record, rows in zip(others, metrics, strict=True) if rows]
        self.runs = sorted([*found, self.this], key=lambda past: past.period)
        self.gaps = gaps([past.period for past in self.runs])
        self.event = event_among([*self.runs, self.this])
        self.quality = self.first_present(*_QUALITY, "misclassification_rate")

    def first_present(self, *metrics: str) -> str | None:
        return next((m for m in metrics if any(past.figure(m, self.event) is not None for past in self.runs)), None)

    def standing(self) -> str:
        """As of when the history stands, and what it lacks."""
        ways = {past.period.is_stated for past in self.runs}
        order = "period, or else time of finishing" if len(ways) > 1 else "period" if True in ways else "finishing"
        count = (
            counted(self.total, "run") if self.total == len(self.runs) else f"{len(self.runs)} of {self.total:,} runs"
        )
        said = f"As of {moment(max(past.record['finished_at'] for past in self.runs))}: {count}, in order of {order}."
        holes = [f"{self.runs[place - 1].period.name} and {self.runs[place].period.name}" for place in self.gaps]
        said += f" There was no run between {', or '.join(first_few(holes, 3, 'in {} more gaps'))}." if holes else ""
        return said + ("" if all(map(self.this.is_like, self.runs)) else " The runs were not all judged alike.")

    def warnings(self) -> list[str]:
        return first_few([self._worded(*found) for found in self.falls.items()], 4, "It fell in {} more segments.")

    @cached_property
    def falls(self) -> dict[Segment, tuple[Fall, list[PastRun]]]:
        """All cases first, then the clearest. Each has the runs that were compared."""
        if self.quality not in _QUALITY or len(self.runs) < 2:
            return {}
        earlier = [past for past in self.runs[: self.runs.index(self.this)] if past.is_like(self.this)]
        # A period that was run again counts once.
        latest = {past.period.name if past.period.is_stated else past: past for past in [*earlier, self.this]}
        segments = [ALL_CASES, *((own.column, value) for own in self.slicings for value in own.shown)]
        found = {}
        for segment in segments:
            runs = [past for past in latest.values() if self._quality(past, segment) is not None]
            if self.this in (runs := runs[-1 - _MOST_COMPARED :]):
                values = [self._quality(past, segment) or 0 for past in runs]
                if fall := find_fall(values, [self._error(past, segment) for past in runs], len(segments)):
                    found[segment] = fall, runs
        return dict(sorted(found.items(), key=lambda item: (item[0] != ALL_CASES, -item[1][0].clarity)))

    def in_groups(self, segments: Segments, size: int) -> Iterator[list[str | None]]:
        """The segments in groups of a size that one chart can hold, those that fell first."""
        values = sorted(segments.shown, key=lambda value: (segments.column, value) not in self.falls)
        groups = -(-len(values) // size)
        for place in range(groups):
            chosen = values[place * len(values) // groups : (place + 1) * len(values) // groups]
            yield [value for value in segments.shown if value in chosen]

    def _quality(self, past: PastRun, segment: Segment) -> float | None:
        return past.figure(self.quality or "", self.event, segment)

    def _error(self, past: PastRun, segment: Segment) -> float | None:
        lower, upper = (past.figure(f"{self.quality}_{end}", self.event, segment) for end in ("lower", "upper"))
        # A perfect ranking of a few cases has an interval of no width.
        return None if lower is None or upper is None or upper <= lower else (upper - lower) / (2 * 1.96)

    def _worded(self, segment: Segment, found: tuple[Fall, list[PastRun]]) -> str:
        (fall, runs), metric = found, self.quality or ""
        where = "" if segment == ALL_CASES else f" in {segment_name(segment)}"
        before = " to ".join(dict.fromkeys(past.period.name for past in (runs[0], runs[fall.start - 1])))
        since = "" if runs[fall.start] is self.this else f" It has been lower since {runs[fall.start].period.name}."
        return (
            f"{METRIC_TERMS[metric].name}{where} fell by more than its noise, from "
            f"{metric_value(metric, fall.level_before)} ({before}) "
            f"to {metric_value(metric, self._quality(self.this, segment))}.{since}"
        )


def event_among(runs: list[PastRun]) -> str | None:
    """The headline event of the last run that has one. A run without labels may not."""
    return next((event for past in runs[::-1] if (event := lead_event(past.figures[ALL_CASES])) is not None), None)
