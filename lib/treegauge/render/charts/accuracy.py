"""Where a model errs, and how its size bears on that."""

from collections import Counter

import numpy as np

from treegauge.render.charts.chart import INK, PALETTE, WIDTH, Chart, Spec
from treegauge.render.charts.shapes import (
    HOVER,
    NAME,
    Line,
    Point,
    guide,
    layered,
    line_chart,
    measure,
    metric_axis,
    percentage,
    validation_colour,
)
from treegauge.render.findings import validation_name
from treegauge.render.run import Row, Run, in_headline_order
from treegauge.render.wording import (
    METRIC_TERMS,
    counted,
    label,
    left_out,
    metric_value,
    natural_order,
    number,
    percent,
    share,
)

MOST_CLASSES = 12
_FEW_CLASSES = 6
_MOST_SIZES = 150


def forest_curve(run: Run) -> Chart | None:
    rows = [row for row in run.rows("forest_curve") if row["estimate"] is not None]
    if not rows:
        return None
    metric = next(
        name for name in ("r2", "misclassification_rate", "mse") if any(row["metric"] == name for row in rows)
    )
    name, validations, lines = METRIC_TERMS[metric].name, in_headline_order(rows), []
    for validation in validations:
        sizes = sorted(
            (row["trees"], row["estimate"])
            for row in rows
            if (row["validation"], row["metric"]) == (validation, metric)
        )
        legend = validation_name(run, validation)
        points = [
            Point(trees, value, f"{legend}, {counted(trees, 'tree')}\n{name}\t{metric_value(metric, value)}")
            for trees, value in (sizes[place] for place in _spread(len(sizes)))
        ]
        lines.append(Line(legend, points, validation_colour(validation, validations)))
    spec = line_chart(lines, measure("Trees", nice=False, ticks={"tickMinStep": 1}), metric_axis(metric))
    return Chart("Accuracy by number of trees", "Once the curve is flat, more trees add little.", spec)


def pruning(run: Run) -> Chart | None:
    rows = sorted(run.rows("pruning"), key=lambda row: row["leaves"])
    if not rows:
        return None
    kept = set(_spread(len(rows)))
    shown = [row for place, row in enumerate(rows) if place in kept or row["chosen"]]
    lines = [
        Line("Training", [Point(row["leaves"], row["training_cost"], _candidate(row)) for row in shown], PALETTE[1])
    ]
    note = "The cost of each candidate tree."
    if validated := [row for row in shown if row["validation_cost"] is not None]:
        points = [
            Point(row["leaves"], cost, _candidate(row), cost - (row["std_error"] or 0), cost + (row["std_error"] or 0))
            for row in validated
            for cost in [row["validation_cost"]]
        ]
        lines.insert(0, Line("Validation", points))
        note += " The band is one standard error each way."
    costs = [
        cost
        for line in lines
        for point in line.points
        for cost in (point.y, point.lower, point.upper)
        if cost is not None
    ]
    for leaves in (row["leaves"] for row in shown if row["chosen"]):
        lines.append(guide(f"Chosen: {counted(leaves, 'leaf', 'leaves')}", (leaves, min(costs)), (leaves, max(costs))))

    most = rows[-1]["leaves"]
    x = measure("Leaves", zero=False, nice=False, ticks={"tickMinStep": 1, "format": ",d"})
    if most > 40:
        steps = [step * 10**power for power in range(9) for step in (1, 2, 5) if step * 10**power <= most]
        x = measure("Leaves (log scale)", type="log", nice=False, ticks={"values": steps, "format": ",d"})
    error = f"Mean {run.settings.get('criterion') or 'squared'} error"
    y = measure("Expected cost" if run.table("node_classes").num_rows else error, zero=False)
    note = f"{note} {left_out(len(shown), len(rows), '{} candidates', 'pruning')}".strip()
    return Chart("Pruning", note, line_chart(lines, x, y))


def residuals(run: Run, validation: str | None = None) -> Chart | None:
    rows = sorted(_rows_of(run, "residuals", validation), key=lambda row: row["data_pct"])
    if all(row["mse_pct"] is None for row in rows):
        return None
    lines = []
    for column, name, colour in ("mse_pct", "Squared error", PALETTE[0]), ("mad_pct", "Absolute error", PALETTE[2]):
        points = [
            Point(
                row["data_pct"],
                row[column],
                f"The worst {row['data_pct']:g}% ({number(row['cases'])} cases)\n{name}\t{percent(row[column])}",
            )
            for row in rows
        ]
        lines.append(Line(name, points, colour))
    x, y = percentage("Cases, the largest residual first"), percentage("Share of all error", domain=[0, 100])
    note = f"The worst {rows[0]['data_pct']:g}% of cases make {percent(rows[0]['mse_pct'], 0)} of the squared error."
    title = f"The largest residuals ({validation_name(run, rows[0]['validation']).lower()})"
    return Chart(title, note, line_chart(lines, x, y))


def confusion(run: Run, validation: str | None = None, top: int = MOST_CLASSES) -> Chart | None:
    rows = _rows_of(run, "confusion", validation)
    if not rows:
        return None
    cases = {(row["actual"], row["predicted"]): row["cases"] for row in rows}
    totals: Counter[str] = Counter()
    for row in rows:
        totals.update({row["predicted"]: 0})
        totals.update({row["actual"]: row["cases"]})
    classes = sorted((name for name, _ in totals.most_common(top)), key=natural_order)
    cells = []
    for y, actual in enumerate(classes):
        for x, predicted in enumerate(classes):
            count, total = cases.get((actual, predicted), 0), totals[actual]
            hover = f"Actual\t{label(actual, 100)}\nPredicted\t{label(predicted, 100)}\nCases\t{number(count)}"
            cells.append(
                {"x": x, "y": y, "shade": count / total if total else 0}
                | {"text": [number(count), share(count, total)] if len(classes) <= _FEW_CLASSES else number(count)}
                | {"hover": f"{hover}\nOf the actual class\t{share(count, total)}"}
            )
    note = (
        f"Shaded by the share of the actual class. {left_out(top, len(totals), 'the {} largest classes', 'confusion')}"
    )
    title = f"Confusion matrix ({validation_name(run, rows[0]['validation']).lower()})"
    return Chart(
        title, note.strip(), _heat_map(cells, [label(name, 16) for name in classes]), wide=len(classes) > _FEW_CLASSES
    )


def _heat_map(cells: list[Row], names: list[str]) -> Spec:
    few = len(names) <= _FEW_CLASSES
    axis = {"labelExpr": NAME, "ticks": False, "domain": False, "labelPadding": 6, "labelColor": INK}
    slant = 0 if max(map(len, names)) * len(names) <= (44 if few else 90) else -35
    at = {
        "x": {"field": "x", "type": "ordinal", "title": "Predicted", "axis": axis | {"labelAngle": slant}},
        "y": {"field": "y", "type": "ordinal", "title": "Actual", "axis": axis},
    }
    shade: Spec = {"field": "shade", "type": "quantitative", "legend": None}
    shade["scale"] = {"domain": [0, 1], "range": ["#f3f7fa", "#005a8f"]}
    ink = {"condition": {"test": "datum.shade > 0.6", "value": "white"}, "value": INK}
    layers = [
        {"mark": {"type": "rect", "stroke": "white", "strokeWidth": 2}, "encoding": {**at, **HOVER, "fill": shade}},
        {
            "mark": {"type": "text", "aria": False, "dy": -7 if few else 0},
            "encoding": {**at, "text": {"field": "text"}, "fill": ink},
        },
    ]
    height, width = (240, WIDTH) if few else (28 * len(names), 160 + 56 * len(names))
    return layered(layers, cells, names, height, width)


def _rows_of(run: Run, table: str, validation: str | None) -> list[Row]:
    rows = run.rows(table)
    validation = validation or next(iter(in_headline_order(rows)), None)
    return [row for row in rows if row["validation"] == validation]


def _spread(length: int) -> list[int]:
    """Places among so many sizes: all of few, else both ends and more of the small, where things change most."""
    if length <= _MOST_SIZES:
        return list(range(length))
    return sorted({round(size) - 1 for size in np.geomspace(1, length, _MOST_SIZES)})


def _candidate(row: Row) -> str:
    names = {"training_cost": "Training", "validation_cost": "Validation", "std_error": "Std. error"}
    figures = [f"{name}\t{number(row[column])}" for column, name in names.items() if row[column] is not None]
    heading = counted(row["leaves"], "leaf", "leaves") + (" (chosen)" if row["chosen"] else "")
    return "\n".join([heading, *figures, f"Complexity\t{number(row['complexity'])}"])
