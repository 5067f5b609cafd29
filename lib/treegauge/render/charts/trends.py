"""Figures over the runs of a history: quality, with drift beside it."""

from treegauge.render.charts.chart import PALETTE, Chart
from treegauge.render.charts.shapes import NAME, Line, Point, guide, line_chart, measure, metric_axis
from treegauge.render.history import ALL_CASES, History, PastRun
from treegauge.render.segments import Segment, Segments
from treegauge.render.wording import METRIC_TERMS, label, metric_value

_LINES = len(PALETTE)
_NOTES = {
    "psi": "Each run's drift from its baseline. Under 0.1 is steady, and over 0.25 a large shift.",
    "mean_probability": "A change here means that the scores have drifted. --baseline measures that as PSI.",
}


def trends(history: History) -> list[Chart]:
    return _pair(history, [("", ALL_CASES)], "over time")


def segment_trends(history: History, segments: Segments) -> list[Chart]:
    groups, charts = list(history.in_groups(segments, _LINES)), []
    for place, values in enumerate(groups, 1):
        part = f" ({place} of {len(groups)})" if len(groups) > 1 else ""
        lines: list[tuple[str, Segment]] = [(label(value, 20), (segments.column, value)) for value in values]
        charts += _pair(history, lines, f"over time, by {label(segments.column, 40)}{part}")
    return charts


def _pair(history: History, lines: list[tuple[str, Segment]], title: str) -> list[Chart]:
    beside = history.first_present("psi", "mean_probability", "top_decile_lift", "rmse", "log_loss")
    charts = [_trend(history, metric, lines, title) for metric in (history.quality, beside) if metric]
    return [chart for chart in charts if chart]


def _trend(history: History, metric: str, segments: list[tuple[str, Segment]], title: str) -> Chart | None:
    name = METRIC_TERMS[metric].name
    # A missing period leaves an empty place, where the lines break.
    places: list[PastRun | None] = list(history.runs)
    for gap in reversed(history.gaps):
        places.insert(gap, None)

    def point(place: int, past: PastRun | None, legend: str, segment: Segment) -> Point:
        if past is None:
            return Point(place, None)
        value, *ends = (past.figure(metric + end, history.event, segment) for end in ("", "_lower", "_upper"))
        heading = ", run ".join(dict.fromkeys([past.period.name, label(past.record["run_id"], 40)]))
        hover = f"{heading}\n{legend or name}\t{metric_value(metric, value)}"
        return Point(place, value, hover, *(ends if segment == ALL_CASES else ()))

    lines = [
        Line(legend, [point(place, past, legend, segment) for place, past in enumerate(places)], colour, dotted=True)
        for (legend, segment), colour in zip(segments, PALETTE, strict=False)
    ]
    points = [point for line in lines for point in line.points if point.y is not None]
    if not points:
        return None
    notes = ["The band is the 95% interval." * any(point.lower is not None for point in points), _NOTES.get(metric)]
    if (here := places.index(history.this)) < len(places) - 1:
        heights = [y for point in points for y in (point.y, point.lower, point.upper) if y is not None]
        lines.append(guide("This run" * (len(lines) > 1), (here, min(heights)), (here, max(heights))))
        notes.append("The dashed line is this run.")
    names = [past.period.name if past else "" for past in places]
    every = -(-len(places) * (max(map(len, names)) + 2) // 56)
    ticks = {"values": list(range(len(places)))[::-every][::-1], "labelExpr": NAME.replace("names", "ticks")}
    x = measure(
        "", domain=[-0.4, len(places) - 0.6], nice=False, ticks=ticks | {"grid": False, "tickCount": len(places)}
    )
    spec = line_chart(lines, x, metric_axis(metric), 190)
    spec["params"].append({"name": "ticks", "value": names})
    return Chart(f"{name} {title}", " ".join(filter(None, notes)), spec)
