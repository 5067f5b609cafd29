"""The segments of one --by column, and which of many to show."""

from collections import defaultdict
from dataclasses import dataclass

from treegauge.render.decisions import MUCH_DRIFT
from treegauge.render.run import Row, Run, in_headline_order
from treegauge.render.wording import first_few, fixed, label, natural_order

MOST_SEGMENTS, MOST_SLICINGS = 30, 8

# A --by column and its value.
type Segment = tuple[str | None, str | None]


@dataclass(frozen=True)
class Segments:
    column: str
    event: str | None
    validation: str
    metric: str
    shown: dict[str | None, dict[str, float | None]]
    note: str

    def largest(self, most: int) -> list[str | None]:
        return sorted(sorted(self.shown, key=lambda value: -_size(self.shown[value]))[:most], key=natural_order)


def choose_segments(run: Run, column: str, event: str | None, most: int) -> Segments:
    """Each segment's figures. Of too many: the largest, and the weakest, since those are what one looks for."""
    rows: list[Row] = run.rows("metrics", segment_column=column, event=None)
    rows += run.rows("metrics", segment_column=column, event=event) if event is not None else []
    validation = next(iter(in_headline_order(rows)), run.validation)
    figures: dict[str | None, dict[str, float | None]] = defaultdict(dict)
    for row in rows:
        if row["validation"] == validation:
            figures[row["segment_value"]][row["metric"]] = row["estimate"]
    metric = "psi" if not run.has_labels else "gini" if run.is_amount else "r2" if event is None else "auc"

    values, note = sorted(figures, key=natural_order), ""
    if len(values) > most:
        by_size = sorted(values, key=lambda value: -_size(figures[value]))
        largest, rest = by_size[: most - most // 3], by_size[most - most // 3 :]
        judged = [value for value in rest if figures[value].get(metric) is not None]
        weakest = sorted(judged, key=lambda value: figures[value][metric] or 0, reverse=metric == "psi")[: most // 3]
        values = largest + weakest
        then = f", then the {len(weakest)} weakest of the rest" if weakest else ""
        note = f"Shows the {len(largest)} largest of {len(figures):,} segments{then}; the metrics table has them all."
    return Segments(column, event, validation, metric, {value: figures[value] for value in values}, note)


def slicings(run: Run) -> list[Segments]:
    event = next(iter(run.events), None)
    return [choose_segments(run, column, event, MOST_SEGMENTS) for column in run.segment_columns[:MOST_SLICINGS]]


def segment_name(segment: Segment) -> str:
    return f"{label(segment[0], 40)} = {label(segment[1], 40)}"


def segment_warnings(run: Run, every: list[Segments]) -> list[str]:
    """The segments at chance, unless they may only be small, and those whose scores have shifted a lot."""
    at_chance, shifted = [], []
    for segments in every:
        overall = run.figure("auc_lower", segments.event, segments.validation)
        for value, figures in segments.shown.items():
            name, lower, upper = segment_name((segments.column, value)), *map(figures.get, ("auc_lower", "auc_upper"))
            if overall and lower is not None and upper and lower <= 0.5 < overall and upper < overall:
                at_chance.append(f"{name} (AUC {fixed(figures['auc'], 3)})")
            # Chance alone gives a few dozen cases a large PSI.
            if (figures.get("psi") or 0) >= MUCH_DRIFT + 30 / max(_size(figures), 1):
                shifted.append(f"{name} (PSI {fixed(figures['psi'], 3)})")
    said = {"The ranking is no better than chance in": at_chance, "The scores have shifted a lot in": shifted}
    return [f"{start} {', '.join(first_few(names, 3, 'and {} more'))}." for start, names in said.items() if names]


def _size(figures: dict[str, float | None]) -> float:
    return (figures.get("cases") or 0) + (figures.get("unlabelled_cases") or 0)
