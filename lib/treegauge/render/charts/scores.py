"""How far the scores can be trusted: their drift, their calibration, and their accuracy by segment."""

from treegauge.render.charts.chart import GREY, PALETTE, Chart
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
from treegauge.render.findings import event_name, validation_name
from treegauge.render.run import Row, Run
from treegauge.render.segments import Segments
from treegauge.render.wording import METRIC_TERMS, fixed, label, metric_value, number, percent, share, threshold


def drift(run: Run, event: str | None) -> Chart | None:
    rows = run.rows("drift", segment_column=None, validation=run.validation, event=event)
    rows.sort(key=lambda row: row["bin_number"])
    if not rows:
        return None
    rows = rows[:: -(-len(rows) // 100)]
    lines = []
    for column, name, colour in ("data_pct", "This run", PALETTE[0]), ("baseline_pct", "Baseline", GREY):
        points = [
            Point(row["bin_number"], row[column], f"{_bin_name(row)}\n{name}\t{percent(row[column])}") for row in rows
        ]
        lines.append(Line(name, points, colour))
    x = measure("Bin of scores, the highest first", zero=False, nice=False, ticks={"tickMinStep": 1})
    note = f"Where the scores lie, against those of run {label(run.settings.get('baseline'))}. "
    note += f"PSI sums the gaps: {fixed(run.figure('psi', event), 3)}."
    return Chart(f"Drift, {event_name(run, event)}", note, line_chart(lines, x, percentage("Share of cases")))


def calibration(run: Run, event: str | None) -> Chart | None:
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


def segment_accuracy(run: Run, segments: Segments) -> Chart | None:
    metric, name = segments.metric, METRIC_TERMS[segments.metric].name
    entries = [
        Entry(
            label(value, 24),
            figures[metric],
            f"{label(value, 200)}\n{name}\t{metric_value(metric, figures[metric])}\n"
            f"Cases\t{number(figures.get('cases') or figures.get('unlabelled_cases'))}",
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


def _bin_name(row: Row) -> str:
    return "The lowest scores" if row["threshold"] is None else f"Scores from {threshold(row['threshold'])}"
