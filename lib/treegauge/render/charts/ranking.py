"""How well the cases are ranked: gain, lift, ROC and calibration, for all cases and by segment."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from treegauge.render.charts.chart import PALETTE, Chart
from treegauge.render.charts.shapes import (
    Entry,
    Line,
    Point,
    guide,
    line_chart,
    measure,
    metric_axis,
    percentage,
    row_chart,
    validation_colour,
)
from treegauge.render.curves import Curves, load_curves
from treegauge.render.findings import event_name, validation_name
from treegauge.render.run import Row, Run
from treegauge.render.segments import Segments
from treegauge.render.wording import METRIC_TERMS, fixed, label, metric_value, number, percent, share

MOST_SEGMENT_CURVES = 6
_FEW_POINTS, _FIRST_LIFT_PCT = 30, 1.0

_CASES = percentage("Cases, the most likely first", domain=[0, 100])
_EVENTS = percentage("Events found", domain=[0, 100])


def gain(run: Run, event: str, curves: Curves) -> Chart | None:
    chosen = _by_validation(run, event, curves)
    if not chosen:
        return None
    lines = _lines(run, chosen, "cum_data_pct", "gain_pct")
    end = next(iter(chosen.values()))[-1]
    event_pct = 100 * end["true_positives"] / (end["true_positives"] + end["false_positives"])
    lines += [guide("Perfect", (0, 0), (event_pct, 100), (100, 100), dash=(2, 3)), guide("Random", (0, 0), (100, 100))]
    note = "The share of events found by working down the ranking. Higher is better."
    if {"test", "test_as_trained"} <= chosen.keys():
        note += " Re-ranking the nodes on the test rows uses hindsight, so it flatters."
    return Chart(f"Gain, {event_name(run, event)}", note + _thinning(chosen), line_chart(lines, _CASES, _EVENTS))


def lift(run: Run, event: str, curves: Curves) -> Chart | None:
    chosen = _by_validation(run, event, curves)
    if not chosen:
        return None
    # The lift of the very first cases is noise, and would set the scale.
    steady = {
        name: [row for row in rows if len(rows) <= _FEW_POINTS or row["cum_data_pct"] >= _FIRST_LIFT_PCT]
        for name, rows in chosen.items()
    }
    lines = [*_lines(run, steady, "cum_data_pct", "cum_lift"), guide("Random", (0, 1), (100, 1))]
    note = "How many times more events the top cases hold than a random choice would."
    note += f" From the top {_FIRST_LIFT_PCT:g}% on." if steady != chosen else ""
    return Chart(f"Lift, {event_name(run, event)}", note, line_chart(lines, _CASES, measure("Cumulative lift")))


def roc(run: Run, event: str, curves: Curves) -> Chart | None:
    chosen = _by_validation(run, event, curves)
    if not chosen:
        return None
    lines = [*_lines(run, chosen, "false_positive_pct", "gain_pct"), guide("Random", (0, 0), (100, 100))]
    areas = [f"{fixed(run.figure('auc', event, name), 3)} ({validation_name(run, name).lower()})" for name in chosen]
    x, y = percentage("False positive rate", domain=[0, 100]), percentage("True positive rate", domain=[0, 100])
    note = f"Events found against false alarms. Area under the curve: {', '.join(areas)}."
    return Chart(f"ROC, {event_name(run, event)}", note, line_chart(lines, x, y))


def calibration(run: Run, event: str) -> Chart | None:
    lines = []
    for validation in run.validations:
        name = validation_name(run, validation)
        rows = run.rows("gain_quantiles", segment_column=None, validation=validation, event=event)
        rows = sorted((row for row in rows if row["mean_probability"] is not None and row["cases"]), key=_quantile)
        points = [
            Point(
                100 * row["mean_probability"],
                100 * row["events"] / row["cases"],
                f"{name}, quantile {row['quantile_number']}\nPredicted\t{share(row['mean_probability'])}\n"
                f"Observed\t{share(row['events'], row['cases'])}\nCases\t{number(row['cases'])}",
            )
            for row in rows[:: -(-len(rows) // 100) or 1]
        ]
        lines += [Line(name, points, validation_colour(validation, run.validations))] if points else []
    if not lines:
        return None
    top = min(100, 1.05 * max(max(point.x or 0, point.y or 0) for line in lines for point in line.points)) or 100
    lines.append(guide("Ideal", (0, 0), (top, top)))
    x, y = (percentage(title, domain=[0, top]) for title in ("Mean predicted probability", "Observed event rate"))
    note = "A point for each quantile. Near the diagonal, probabilities can be taken at face value."
    return Chart(f"Calibration, {event_name(run, event)}", note, line_chart(lines, x, y))


def segment_gain(run: Run, segments: Segments, most_points: int) -> Chart | None:
    if segments.event is None:
        return None
    values = segments.largest(MOST_SEGMENT_CURVES)
    curves = load_curves(run, [segments.event], most_points, segments.column, values)
    found = {
        value: rows
        for value in values
        if _has_gain(rows := curves.get((segments.event, segments.validation, value), []))
    }
    lines = [
        _line(run, label(value, 20), rows, "cum_data_pct", "gain_pct", colour)
        for (value, rows), colour in zip(found.items(), PALETTE, strict=False)
    ]
    if not lines:
        return None
    which = "Each segment" if len(values) == len(segments.shown) else f"Each of the {len(values)} largest segments"
    return Chart(
        f"Gain by {label(segments.column)}",
        f"{which}, if it has events ({event_name(run, segments.event)}).",
        line_chart([*lines, guide("Random", (0, 0), (100, 100))], _CASES, _EVENTS),
    )


def segment_accuracy(run: Run, segments: Segments) -> Chart | None:
    metric, name = segments.metric, METRIC_TERMS[segments.metric].name
    entries = [
        Entry(
            label(value, 24),
            figures[metric],
            f"{label(value, 200)}\n{name}\t{metric_value(metric, figures[metric])}\n"
            f"Cases\t{number(figures.get('cases'))}",
            figures.get("auc_lower"),
            figures.get("auc_upper"),
        )
        for value, figures in segments.shown.items()
        if figures.get(metric) is not None
    ]
    if not entries:
        return None
    overall = run.figure(metric, segments.event, segments.validation)
    intervals = " Lines are 95% intervals." if any(entry.lower is not None for entry in entries) else ""
    return Chart(
        f"{name} by {label(segments.column)}",
        f"The dashed line is all cases.{intervals} {segments.note}".strip(),
        row_chart(entries, metric_axis(metric), bars=False, reference=overall),
    )


def _quantile(row: Row) -> int:
    return int(row["quantile_number"])


def _has_gain(points: list[Row]) -> bool:
    return bool(points) and points[-1]["gain_pct"] is not None


def _by_validation(run: Run, event: str, curves: Curves) -> dict[str, list[Row]]:
    return {name: rows for name in run.validations if _has_gain(rows := curves.get((event, name, None), []))}


def _thinning(curves: dict[str, list[Row]]) -> str:
    drawn, total = sum(map(len, curves.values())), sum(rows[-1]["point_number"] for rows in curves.values())
    return f" Drawn through {drawn:,} of the gain table's {total:,} points." if drawn < total else ""


def _lines(run: Run, curves: dict[str, list[Row]], x: str, y: str) -> list[Line]:
    return [
        _line(run, validation_name(run, name), rows, x, y, validation_colour(name, run.validations))
        for name, rows in curves.items()
    ]


def _line(run: Run, name: str, rows: list[Row], x: str, y: str, colour: str) -> Line:
    points = [Point(row[x], row[y], _hover(run, name, row)) for row in rows]
    if y != "cum_lift":
        return Line(name, [Point(0, 0), *points], colour)
    # The cases at the first threshold are tied, so any part of them has their lift.
    start = [Point(0, rows[0][y])] if rows[0]["point_number"] == 1 else []
    return Line(name, [*start, *_bent(points)], colour)


def _bent(points: list[Point]) -> Iterator[Point]:
    """Among tied cases gain rises in a straight line, so lift, which is gain over x, follows a curve."""
    yield points[0]
    for before, point in pairwise(points):
        xs, lifts = np.array([before[:2], point[:2]]).T
        between = np.arange(xs[0] + 1, xs[1] - 0.5)
        yield from map(Point, between.tolist(), (np.interp(between, xs, xs * lifts) / between).tolist(), strict=True)
        yield point


def _hover(run: Run, name: str, point: Row) -> str:
    one, many = ("Leaf", "Leaves") if run.job == "tree" else ("Node", "Nodes")
    nodes = f"{many if ',' in point['nodes'] else one} {label(point['nodes'], 80)}\n" if point["nodes"] else ""
    return (
        f"{name}: threshold {point['threshold']:.6g}\n{nodes}"
        f"{percent(point['cum_data_pct'])} of cases, {percent(point['gain_pct'])} of events, "
        f"lift {fixed(point['cum_lift'], 2)}\n"
        "Predicted\tevent\tnon-event\n"
        f"Events\t{number(point['true_positives'])}\t{number(point['false_negatives'])}\n"
        f"Non-events\t{number(point['false_positives'])}\t{number(point['true_negatives'])}"
    )
