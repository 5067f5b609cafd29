"""The two shapes that most charts have: lines, and a row for each name.

Users' names never become field names, keys or parts of an expression. Data holds their positions instead, which also
keeps apart two that read alike.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

from treegauge.render.charts.chart import GREY, INK, PALETTE, WIDTH, Spec
from treegauge.render.wording import METRIC_TERMS, SHARES

# What a mark says on hover, and to a screen reader. A line with tabs in it is a row of a table.
HOVER = {"description": {"field": "hover"}}
NAME = "names[datum.value]"
_FILL = {"field": "colour", "type": "nominal", "scale": None}
_LEGEND_LETTERS = 56
_MOST_VISIBLE_DOTS = 30


class Point(NamedTuple):
    x: float | None
    y: float | None
    # A point without it is a corner of the line, and no row of a table.
    hover: str = ""
    lower: float | None = None
    upper: float | None = None


@dataclass(frozen=True)
class Line:
    name: str
    points: list[Point]
    colour: str = PALETTE[0]
    dash: tuple[int, int] = (1, 0)
    # Whether its points show even if there are many.
    dotted: bool = False


def guide(name: str, *corners: tuple[float, float], dash: tuple[int, int] = (5, 4)) -> Line:
    return Line(name, [Point(x, y) for x, y in corners], GREY, dash)


def validation_colour(validation: str, among: list[str]) -> str:
    """Blue for the one to trust, and always orange for training."""
    return PALETTE[1] if validation == "training" else (PALETTE[0], *PALETTE[2:])[among.index(validation) % 7]


def naming(names: list[str]) -> list[Spec]:
    """The parameters that `NAME` reads."""
    return [{"name": "names", "value": names}]


def measure(title: str, *, ticks: Spec | None = None, **scale: Any) -> Spec:
    axis = {"tickCount": 5, "labelOverlap": True, "labelSeparation": 6, "labelFlush": False, **(ticks or {})}
    return {"type": "quantitative", "title": title or None, "scale": scale, "axis": axis}


def percentage(title: str, **scale: Any) -> Spec:
    return measure(title, ticks={"labelExpr": "datum.label + '%'"}, **scale)


def time_axis(title: str, seconds: float) -> Spec:
    """For milliseconds since 1970 that span so many seconds."""
    clock = "%H:%M:%S" if seconds < 86_400 else "%d %b %H:%M" if seconds < 5 * 86_400 else "%d %b %Y"
    return measure(title, type="utc", ticks={"format": clock, "tickCount": 4}) | {"type": "temporal"}


def metric_axis(metric: str) -> Spec:
    # The scale of PSI reaches a size that matters, so that noise does not fill the chart.
    scale: Spec = {"domain": {"unionWith": [0, 0.1]}} if metric == "psi" else {"zero": False}
    return measure(METRIC_TERMS[metric].name, ticks={"format": "~%"} if metric in SHARES else None, **scale)


def layered(layers: list[Spec], rows: list[Any], names: list[str], height: Any, width: int = WIDTH) -> Spec:
    size = {"width": width, "height": height, "autosize": {"type": "fit-x", "contains": "padding"}}
    return {"data": {"values": rows}, "params": naming(names), "layer": layers, **size}


def line_chart(lines: list[Line], x: Spec, y: Spec, height: int = 250) -> Spec:
    """A line breaks at a point that has no value."""
    rows = []
    # The first line is the one that matters most, so it is drawn last, on top.
    for place, line in reversed(list(enumerate(lines))):
        seen = line.dotted or sum(bool(point.hover) for point in line.points) <= _MOST_VISIBLE_DOTS
        about = {"line": place, "colour": line.colour, "seen": int(seen), "piece": 0}
        for order, point in enumerate(line.points):
            if point.x is None or point.y is None:
                about["piece"] = order + 1
            else:
                rows.append({**point._asdict(), **about, "order": order})
    names = [line.name for line in lines]
    legend = {"labelExpr": NAME, "title": None, "symbolType": "stroke", "symbolSize": 260, "symbolStrokeWidth": 2}
    fits_one_row = sum(len(name) + 6 for name in names) <= _LEGEND_LETTERS
    legend["columns"] = len(names) if fits_one_row else max(2, _LEGEND_LETTERS // (6 + max(map(len, names))))

    def styled(styles: list[Any]) -> Spec:
        scale = {"domain": list(range(len(lines))), "range": styles}
        return {"field": "line", "type": "nominal", "scale": scale, "legend": legend if any(names) else None}

    colours = [line.colour for line in lines]
    at = {"x": {"field": "x", **x}, "y": {"field": "y", **y}}
    pieces = {"detail": {"field": "piece", "type": "nominal"}}
    layers: list[Spec] = [
        {
            "mark": {"type": "line", "strokeWidth": 2, "strokeJoin": "round", "aria": False},
            "encoding": {**at, "order": {"field": "order", "type": "quantitative"}, "stroke": styled(colours)}
            | {"strokeDash": styled([line.dash for line in lines]), **pieces},
        },
        {
            "transform": [{"filter": "datum.hover"}],
            "mark": {"type": "circle", "size": 42},
            "encoding": {**at, **HOVER, "fill": _FILL}
            | {"opacity": {"field": "seen", "type": "quantitative", "scale": None}},
        },
    ]
    if not any(row["hover"] for row in rows):
        # Vega would announce an empty layer to screen readers.
        layers.pop()
    if any(row["lower"] is not None for row in rows):
        band = {"y": {"field": "lower", **y}, "y2": {"field": "upper"}, "fill": _FILL, **pieces}
        mark = {"type": "area", "opacity": 0.15, "aria": False}
        layers.insert(0, {"transform": [{"filter": "isValid(datum.lower)"}], "mark": mark, "encoding": at | band})
    return layered(layers, rows, names, height)


class Entry(NamedTuple):
    name: str
    value: float | None
    hover: str
    lower: float | None = None
    upper: float | None = None
    colour: str = PALETTE[0]


def row_chart(entries: list[Entry], x: Spec, *, bars: bool, reference: float | None = None) -> Spec:
    """A bar or a dot for each entry, with its interval."""
    rows = [{**entry._asdict(), "row": place} for place, entry in enumerate(entries)]
    axis = {"labelExpr": NAME, "title": None, "labelLimit": 0, "labelColor": INK}
    y = {"field": "row", "type": "ordinal", "scale": {"domain": list(range(len(rows)))}}
    y["axis"] = {**axis, "ticks": False, "domain": False, "labelPadding": 6, "grid": not bars}
    if not bars:
        x = x | {"scale": x["scale"] | {"padding": 16, "nice": False}, "axis": x["axis"] | {"labelBound": True}}
    mark = {"type": "bar", "size": 14} if bars else {"type": "circle", "size": 70, "opacity": 1}
    layers: list[Spec] = [{"mark": mark, "encoding": {"x": {"field": "value", **x}, "y": y, "fill": _FILL, **HOVER}}]
    if any(entry.lower is not None for entry in entries):
        interval = {"x": {"field": "lower", **x}, "x2": {"field": "upper"}, "y": y}
        layers.append(
            {"mark": {"type": "rule", "stroke": INK, "strokeWidth": 1.3, "aria": False}, "encoding": interval}
        )
    if reference is not None:
        mark = {"type": "rule", "stroke": GREY, "strokeWidth": 1.5, "strokeDash": [5, 4], "aria": False}
        layers.append({"data": {"values": [{"at": reference}]}, "mark": mark, "encoding": {"x": {"field": "at", **x}}})
    return layered(layers, rows, [entry.name for entry in entries], {"step": 21})
