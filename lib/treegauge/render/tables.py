"""Tables for people to read, shared by the terminal and the page. Every cell is finished text."""

from collections.abc import Callable
from dataclasses import dataclass, field

from treegauge.render.findings import event_name, validation_name
from treegauge.render.outline import Outline
from treegauge.render.run import Row, Run
from treegauge.render.segments import Segments
from treegauge.render.wording import METRIC_TERMS, amount, fixed, label, left_out, metric_value, number, percent, share

_LONGEST_SQL = 3_000


@dataclass(frozen=True)
class Sheet:
    title: str
    columns: list[str]
    rows: list[list[str]]
    note: str = ""
    # The places of the columns that hold words and not numbers.
    wordy: tuple[int, ...] = (0,)
    # Something to unfold under each row's last wordy cell.
    sql: list[str] = field(default_factory=list)


_CURVE_COLUMNS: dict[str, Callable[[Row], str]] = {
    "Threshold": lambda row: number(row["threshold"]),
    "Cases": lambda row: amount(row["cases"]),
    "Events": lambda row: amount(row["events"]),
    "Event rate": lambda row: share(row["events"], row["cases"]),
    "Cum. cases": lambda row: percent(row["cum_data_pct"]),
    "Gain": lambda row: percent(row["gain_pct"]),
    "Cum. lift": lambda row: fixed(row["cum_lift"], 2),
}


def points_sheet(run: Run, event: str, points: list[Row]) -> Sheet:
    has_nodes = any(point["nodes"] is not None for point in points)
    heading = "Point" if not has_nodes else "Leaves" if run.job == "tree" else "Nodes"
    rows = [
        [label(point["nodes"], 24) if has_nodes else str(point["point_number"])]
        + [cell(point) for cell in _CURVE_COLUMNS.values()]
        for point in points
    ]
    title = f"Gain for {event_name(run, event)} ({validation_name(run, run.validation).lower()})"
    return Sheet(title, [heading, *_CURVE_COLUMNS], rows)


def quantiles_sheet(run: Run, event: str, most: int) -> Sheet:
    quantiles = run.rows("gain_quantiles", segment_column=None, validation=run.validation, event=event)
    quantiles.sort(key=lambda row: row["quantile_number"])
    unit = "Decile" if len(quantiles) == 10 else "Quantile"
    return Sheet(
        f"{unit}s for {event_name(run, event)} ({validation_name(run, run.validation).lower()})",
        [unit, *_CURVE_COLUMNS],
        [[str(row["quantile_number"]), *(cell(row) for cell in _CURVE_COLUMNS.values())] for row in quantiles[:most]],
        left_out(most, len(quantiles), "the first {} quantiles", "gain_quantiles"),
    )


def validations_sheet(run: Run) -> Sheet:
    rows = []
    for metric, term in METRIC_TERMS.items():
        values = [run.figure(metric, run.lead_event, validation) for validation in run.validations]
        if any(values) or (metric != "unlabelled_cases" and 0 in values):
            rows.append([term.name, *(metric_value(metric, value) for value in values), term.meaning])
    return Sheet(
        "All figures" + (f" for {event_name(run, run.lead_event)}" if run.lead_event is not None else ""),
        ["Figure", *(validation_name(run, validation) for validation in run.validations), "Meaning"],
        rows,
        wordy=(0, len(run.validations) + 1),
    )


def _figures_sheet(title: str, heading: str, figures: list[tuple[str, dict[str, float | None]]], note: str) -> Sheet:
    metrics = ["cases", "events", "auc", "top_decile_lift", "ks", "r2", "rmse", "mad", "misclassification_rate"]
    metrics = [metric for metric in metrics if any(found.get(metric) is not None for _, found in figures)]
    metrics += ["unlabelled_cases"] if any(found.get("unlabelled_cases") for _, found in figures) else []
    rows = [[name, *(metric_value(metric, found.get(metric)) for metric in metrics)] for name, found in figures]
    return Sheet(title, [heading, *(METRIC_TERMS[metric].name for metric in metrics)], rows, note)


def classes_sheet(run: Run, most: int) -> Sheet:
    figures = [
        (label(event), {metric: run.figure(metric, event) for metric in ("events", "auc", "top_decile_lift", "ks")})
        for event in run.events[:most]
    ]
    note = left_out(most, len(run.events), "the {} largest classes", "metrics")
    return _figures_sheet("Each class against the rest", "Class", figures, note)


def segments_sheet(run: Run, segments: Segments) -> Sheet:
    about = f" for {event_name(run, segments.event)}" if segments.event is not None else ""
    return _figures_sheet(
        f"By {label(segments.column)}{about} ({validation_name(run, segments.validation).lower()})",
        "Segment",
        [(label(value), figures) for value, figures in segments.shown.items()],
        segments.note,
    )


def leaves_sheet(outline: Outline, most: int) -> Sheet:
    leaves = sorted(outline.leaves, key=lambda leaf: -leaf["cases"])[:most]
    leaves.sort(key=lambda leaf: int(leaf["terminal_node"]))
    training, test = outline.classes(leaves), outline.classes(leaves, "test")
    columns: dict[str, Callable[[Row], str]] = {
        "Leaf": lambda leaf: leaf["terminal_node"],
        "Rule": outline.path,
        "Cases": lambda leaf: number(leaf["cases"]),
    }
    notes = [left_out(most, len(outline.leaves), "the {} largest leaves", "nodes")]
    if training:
        run = outline.run
        of_event = "" if run.lead_event is None else f", {event_name(run, run.lead_event)}"
        columns[f"Training{of_event}"] = lambda leaf: _outcome(outline, leaf, training[leaf["node_id"]])
        if test:
            columns[f"Test{of_event}"] = lambda leaf: _outcome(outline, leaf, test[leaf["node_id"]])
        if run.settings.get("priors") != "data" or run.settings.get("costs"):
            notes.insert(0, "Priors and costs weigh the classes, so a leaf need not predict its commonest one.")
        columns["Predicts"] = lambda leaf: label(leaf["predicted_class"], 30)
    else:
        columns["Predicts"] = lambda leaf: number(leaf["prediction"])
        columns["Std. dev."] = lambda leaf: number(leaf["std_dev"])
    return Sheet(
        "Leaves and their rules",
        list(columns),
        [[cell(leaf) for cell in columns.values()] for leaf in leaves],
        " ".join(notes).strip(),
        wordy=(0, 1),
        sql=[
            rule if len(rule) <= _LONGEST_SQL else "-- Too long to show: see the rule column of the nodes table."
            for rule in map(outline.sql, leaves)
        ],
    )


def _outcome(outline: Outline, leaf: Row, classes: dict[str, Row]) -> str:
    if not any(row["cases"] for row in classes.values()):
        return "no rows"
    event = classes.get(outline.run.lead_event or "")
    return share(event["probability"]) if event else outline.outcome(leaf, classes)
