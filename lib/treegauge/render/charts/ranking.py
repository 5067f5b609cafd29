"""How well the cases are ranked: gain, lift, profit and ROC, for all cases and by segment."""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from treegauge.render.charts.chart import PALETTE, Chart, Spec
from treegauge.render.charts.shapes import (
    Line,
    Point,
    guide,
    line_chart,
    measure,
    percentage,
    validation_colour,
)
from treegauge.render.curves import Curve, Curves, load_curves
from treegauge.render.findings import event_name, validation_name
from treegauge.render.run import Row, Run
from treegauge.render.segments import Segments
from treegauge.render.wording import fixed, label, money, percent, threshold

MOST_SEGMENT_CURVES = 6
_FEW_POINTS, _FIRST_LIFT_PCT = 30, 1.0

_CASES = percentage("Cases, the highest scores first", domain=[0, 100])
_RANDOM = guide("Random", (0, 0), (100, 100))


class Drawn(NamedTuple):
    """A curve as a chart shows it."""

    name: str
    colour: str
    curve: Curve
    figures: dict[str, float | None]


def by_validation(run: Run, event: str | None, curves: Curves) -> list[Drawn]:
    metrics = "cases", "events", "auc", "best_profit", "best_threshold", "best_data_pct"
    return [
        Drawn(
            validation_name(run, name),
            validation_colour(name, run.validations),
            curve,
            {metric: run.figure(metric, event, name) for metric in metrics},
        )
        for name in run.validations
        if (curve := curves.get((event, name, None))) and _has_gain(curve)
    ]


def by_segment(run: Run, segments: Segments, most_points: int) -> list[Drawn]:
    values = segments.largest(MOST_SEGMENT_CURVES)
    curves = load_curves(run, run.curve_events and [segments.event], most_points, segments.column, values, 100)
    return [
        Drawn(label(value, 20), colour, curve, segments.shown[value])
        for value, colour in zip(values, PALETTE, strict=False)
        if (curve := curves.get((segments.event, segments.validation, value))) and _has_gain(curve)
    ]


def readable(run: Run, drawn: list[Drawn]) -> list[Spec]:
    """The curves for the page's script, which reads them at any share of the cases."""
    return [
        {"name": own.name, "colour": own.colour, "cases": own.figures.get("cases"), "events": own.figures.get("events")}
        | {"isAmount": run.is_amount, "best": own.figures.get("best_data_pct")}
        | {"nodes": own.curve.pieces[0]["nodes"] and ("Leaves" if run.job == "tree" else "Nodes")}
        | {price: run.settings[price] for price in ("benefit", "cost") if run.settings.get(price) is not None}
        | {"rows": list(map(_piece, own.curve.pieces))}
        for own in drawn
    ]


def gain(run: Run, event: str | None, drawn: list[Drawn]) -> Chart | None:
    if not drawn:
        return None
    lines = [_line(own, "cum_data_pct", "gain_pct") for own in drawn]
    sought = "the total" if run.is_amount else "events"
    note = f"The share of {sought} found by working down the ranking. Higher is better."
    if not run.is_amount:
        end = drawn[0].curve.points[-1]
        event_pct = 100 * end["true_positives"] / (end["true_positives"] + end["false_positives"])
        lines.append(guide("Perfect", (0, 0), (event_pct, 100), (100, 100), dash=(2, 3)))
    if {"test", "test_as_trained"} <= {*run.validations}:
        note += " Re-ranking the nodes on the test rows uses hindsight, so it flatters."
    return _gain_chart(run, f"Gain, {event_name(run, event)}", note + _thinning(drawn), lines)


def lift(run: Run, event: str | None, drawn: list[Drawn]) -> Chart | None:
    if not drawn:
        return None
    # The lift of the very first cases is noise, and would set the scale.
    steady = [
        [row for row in points if len(points) <= _FEW_POINTS or row["cum_data_pct"] >= _FIRST_LIFT_PCT]
        for points in (own.curve.points for own in drawn)
    ]
    lines = [*map(_lift_line, drawn, steady, strict=True), guide("Random", (0, 1), (100, 1))]
    sought = "of the total" if run.is_amount else "events"
    note = f"How many times more {sought} the top cases hold than a random choice would."
    note += f" From the top {_FIRST_LIFT_PCT:g}% on." if steady != [own.curve.points for own in drawn] else ""
    return _over_shares(f"Lift, {event_name(run, event)}", note, lines, "lift", "Cumulative lift")


def profit(run: Run, event: str | None, drawn: list[Drawn]) -> Chart | None:
    benefit, cost = run.settings.get("benefit"), run.settings.get("cost")
    if not drawn or benefit is None or cost is None:
        return None
    lines = []
    for own in drawn:
        cases, events, best_share = (own.figures[metric] or 0 for metric in ("cases", "events", "best_data_pct"))
        points = [
            Point(row["cum_data_pct"], (benefit * row["gain_pct"] * events - cost * row["cum_data_pct"] * cases) / 100)
            for row in own.curve.points
        ]
        best, cut = own.figures["best_profit"], threshold(own.figures["best_threshold"])
        top = Point(
            best_share, best, f"{own.name}: best profit {money(best)} at {percent(best_share)}, threshold {cut}"
        )
        points = [Point(0, 0), *points, *[top] * (best is not None)]
        lines.append(Line(own.name, sorted(points, key=lambda point: point.x or 0), own.colour))
    note = f"What acting on the top cases earns, if each costs {cost:,.10g} and each "
    note += f"{'unit of the amount' if run.is_amount else 'event'} brings {benefit:,.10g}. A dot marks the best."
    lines.append(guide("Break-even", (0, 0), (100, 0)))
    return _over_shares(f"Profit, {event_name(run, event)}", note, lines, "profit", "Profit")


def roc(run: Run, event: str | None, drawn: list[Drawn]) -> Chart | None:
    if not drawn or run.is_amount:
        return None
    lines = [*(_line(own, "false_positive_pct", "gain_pct") for own in drawn), _RANDOM]
    areas = [f"{fixed(own.figures['auc'], 3)} ({own.name})" for own in drawn]
    x, y = percentage("False positive rate", domain=[0, 100]), percentage("True positive rate", domain=[0, 100])
    note = f"Events found against false alarms. Area under the curve: {', '.join(areas)}."
    axes = {"x": "alarms", "y": "gain", "low": 0, "high": 100}
    return Chart(f"ROC, {event_name(run, event)}", note, line_chart(lines, x, y), axes=axes)


def segment_gain(run: Run, segments: Segments, drawn: list[Drawn]) -> Chart | None:
    if not drawn:
        return None
    is_all = len(segments.shown) <= MOST_SEGMENT_CURVES
    which = "Each segment" if is_all else f"Each of the {MOST_SEGMENT_CURVES} largest segments"
    note = f"{which}." if run.is_amount else f"{which}, if it has events ({event_name(run, segments.event)})."
    lines = [_line(own, "cum_data_pct", "gain_pct") for own in drawn]
    return _gain_chart(run, f"Gain by {label(segments.column)}", note, lines)


def _has_gain(curve: Curve) -> bool:
    return curve.points[-1]["gain_pct"] is not None


def _piece(row: Row) -> list[object]:
    sizes = row["cum_data_pct"], row["gain_pct"], row["data_pct"], row["data_pct"] * (row["lift"] or 0)
    nodes = [label(row["nodes"], 24)] if row["nodes"] else []
    return [*(round(size, 8) for size in sizes), threshold(row["threshold"]), *nodes]


def _thinning(drawn: list[Drawn]) -> str:
    shown = sum(len(own.curve.points) for own in drawn)
    total = sum(own.curve.points[-1]["point_number"] for own in drawn)
    return f" Drawn through {shown:,} of the gain table's {total:,} points." if shown < total else ""


def _gain_chart(run: Run, title: str, note: str, lines: list[Line]) -> Chart:
    y = percentage("Share of the total" if run.is_amount else "Events found", domain=[0, 100])
    axes = {"x": "share", "y": "gain", "low": 0, "high": 100}
    return Chart(title, note, line_chart([*lines, _RANDOM], _CASES, y), axes=axes)


def _over_shares(title: str, note: str, lines: list[Line], figure: str, name: str) -> Chart:
    heights = [0.0, *(point.y for line in lines for point in line.points if point.y is not None)]
    # The loss of acting on everyone can dwarf the best profit, which is what matters.
    high = 1.08 * max(heights) or -0.1 * min(heights) or 1
    low = max(1.08 * min(heights), -2 * high) if max(heights) > 0 else min(heights)
    spec = line_chart(lines, _CASES, measure(name, domain=[low, high], nice=False))
    spec["layer"][0]["mark"]["clip"] = low > min(heights)
    return Chart(title, note, spec, axes={"x": "share", "y": figure, "low": low, "high": high})


def _points(own: Drawn, rows: list[Row], x: str, y: str) -> list[Point]:
    """Only a short curve shows its points."""
    said = "{}: {} of cases, {} found, threshold {}" * (len(own.curve.points) <= _FEW_POINTS)
    return [
        Point(
            row[x],
            row[y],
            said.format(own.name, percent(row["cum_data_pct"]), percent(row["gain_pct"]), threshold(row["threshold"])),
        )
        for row in rows
    ]


def _line(own: Drawn, x: str, y: str) -> Line:
    return Line(own.name, [Point(0, 0), *_points(own, own.curve.points, x, y)], own.colour)


def _lift_line(own: Drawn, rows: list[Row]) -> Line:
    # The cases at the first threshold are tied, so any part of them has their lift.
    start = [Point(0, rows[0]["cum_lift"])] if rows[0]["point_number"] == 1 else []
    return Line(own.name, [*start, *_bent(_points(own, rows, "cum_data_pct", "cum_lift"))], own.colour)


def _bent(points: list[Point]) -> Iterator[Point]:
    """Among tied cases gain rises in a straight line, so lift, which is gain over x, follows a curve."""
    yield points[0]
    for before, point in pairwise(points):
        xs, lifts = np.array([before[:2], point[:2]]).T
        between = np.arange(xs[0] + 1, xs[1] - 0.5)
        yield from map(Point, between.tolist(), (np.interp(between, xs, xs * lifts) / between).tolist(), strict=True)
        yield point
