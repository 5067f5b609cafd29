"""Tables for people to read, shared by the terminal and the page. Every cell is finished text."""

from collections.abc import Callable
from dataclasses import dataclass, field

from treegauge.render.findings import event_name, in_brackets, terms, validation_name
from treegauge.render.history import PastRun
from treegauge.render.run import Row, Run, notes_of
from treegauge.render.segments import Segments
from treegauge.render.wording import (
    METRIC_TERMS,
    VALIDATION_TERMS,
    amount,
    fixed,
    label,
    left_out,
    metric_value,
    moment,
    number,
    percent,
    share,
)

_LISTED = [
    "auc",
    "gini",
    "r2",
    "psi",
    "auc_change",
    "auc_difference",
    "profit",
    "best_profit",
    "best_data_pct",
    "top_decile_lift",
    "ks",
    "rmse",
    "mad",
    "misclassification_rate",
]


@dataclass(frozen=True)
class Sheet:
    title: str
    columns: list[str]
    rows: list[list[str]]
    note: str = ""
    # The places of the columns that hold words and not numbers.
    wordy: tuple[int, ...] = (0,)
    sortable: bool = False
    # Where each row's first cell leads.
    links: list[str] = field(default_factory=list)


def _curve_columns(run: Run) -> dict[str, Callable[[Row], str]]:
    found, rate = ("Total", "Mean") if run.is_amount else ("Events", "Event rate")
    return {
        "Threshold": lambda row: number(row["threshold"]),
        "Cases": lambda row: amount(row["cases"]),
        found: lambda row: amount(row["events"]),
        rate: lambda row: number(row["events"] / row["cases"]) if run.is_amount else share(row["events"], row["cases"]),
        "Cum. cases": lambda row: percent(row["cum_data_pct"]),
        "Gain": lambda row: percent(row["gain_pct"]),
        "Cum. lift": lambda row: fixed(row["cum_lift"], 2),
    }


def points_sheet(run: Run, event: str | None, points: list[Row]) -> Sheet:
    has_nodes = any(point["nodes"] is not None for point in points)
    heading = "Point" if not has_nodes else "Leaves" if run.job == "tree" else "Nodes"
    rows = [
        [label(point["nodes"], 24) if has_nodes else str(point["point_number"])]
        + [cell(point) for cell in _curve_columns(run).values()]
        for point in points
    ]
    title = f"Gain for {event_name(run, event)} {in_brackets(run, run.validation)}"
    return Sheet(title, [heading, *_curve_columns(run)], rows)


def quantiles_sheet(run: Run, event: str | None, most: int) -> Sheet:
    quantiles = run.rows("gain_quantiles", segment_column=None, validation=run.validation, event=event)
    quantiles.sort(key=lambda row: row["quantile_number"])
    unit = "Decile" if len(quantiles) == 10 else "Quantile"
    return Sheet(
        f"{unit}s for {event_name(run, event)} {in_brackets(run, run.validation)}",
        [unit, *_curve_columns(run)],
        [
            [str(row["quantile_number"]), *(cell(row) for cell in _curve_columns(run).values())]
            for row in quantiles[:most]
        ],
        left_out(most, len(quantiles), "the first {} quantiles", "gain_quantiles"),
    )


def validations_sheet(run: Run) -> Sheet:
    rows = []
    for metric, term in terms(run).items():
        values = [run.figure(metric, run.lead_event, validation) for validation in run.validations]
        if any(values) or (metric != "unlabelled_cases" and 0 in values and run.has_labels):
            rows.append([term.name, *(metric_value(metric, value) for value in values), term.meaning])
    return Sheet(
        "All figures" + (f" for {event_name(run, run.lead_event)}" if run.lead_event is not None else ""),
        ["Figure", *(validation_name(run, validation) for validation in run.validations), "Meaning"],
        rows,
        wordy=(0, len(run.validations) + 1),
    )


def _figures_sheet(run: Run, title: str, heading: str, figures: list[tuple[str, Row]], note: str) -> Sheet:
    metrics = [*["cases", "events"] * run.has_labels, *_LISTED]
    metrics = [metric for metric in metrics if any(found.get(metric) is not None for _, found in figures)]
    metrics += ["unlabelled_cases"] if any(found.get("unlabelled_cases") for _, found in figures) else []
    rows = [[name, *(metric_value(metric, found.get(metric)) for metric in metrics)] for name, found in figures]
    return Sheet(title, [heading, *(terms(run)[metric].name for metric in metrics)], rows, note, sortable=True)


def classes_sheet(run: Run, most: int) -> Sheet:
    metrics = "events", "auc", "psi", "auc_change", "profit", "best_profit", "best_data_pct", "top_decile_lift", "ks"
    figures = [(label(event), {metric: run.figure(metric, event) for metric in metrics}) for event in run.events[:most]]
    note = left_out(most, len(run.events), "the {} largest classes", "metrics")
    return _figures_sheet(run, "Each class against the rest", "Class", figures, note)


def segments_sheet(run: Run, segments: Segments) -> Sheet:
    about = f" for {event_name(run, segments.event)}" if segments.event is not None else ""
    return _figures_sheet(
        run,
        f"By {label(segments.column)}{about} {in_brackets(run, segments.validation)}",
        "Segment",
        [(label(value), figures) for value, figures in segments.shown.items()],
        segments.note,
    )


def runs_sheet(
    runs: list[PastRun], event: str | None, this: PastRun | None = None, note: str = "", links: Row | None = None
) -> Sheet:
    """The latest period first. The figures come before all else, since a narrow screen shows only the first columns."""
    runs = runs[::-1]
    metrics = [metric for metric in (*_LISTED, "cases") if any(past.figure(metric, event) is not None for past in runs)]
    about: dict[str, Callable[[PastRun], str]] = {
        "Cautions": lambda past: str(len(notes_of(past.record)[0]) or ""),
        "Run": lambda past: label(past.record["run_id"], 40) if past.period.is_stated else "",
        "Baseline": lambda past: label(past.settings["baseline"], 40) if past.settings.get("baseline") else "",
        "Score": lambda past: label(past.settings["score"], 40) if past.settings.get("score") else "",
        "Validation": lambda past: VALIDATION_TERMS[past.validation].name,
        "Finished": lambda past: moment(past.record["finished_at"]),
    }
    names = [past.period.name if past.period.is_stated else label(past.record["run_id"], 40) for past in runs]
    about = {
        name: cell
        for name, cell in about.items()
        if any(cell(past) not in ("", own) for own, past in zip(names, runs, strict=True))
    }
    rows = [
        [name + " (this run)" * (past is this)]
        + [metric_value(metric, past.figure(metric, event)) for metric in metrics]
        + [cell(past) for cell in about.values()]
        for name, past in zip(names, runs, strict=True)
    ]
    return Sheet(
        "Runs" + ("" if event is None else f" ({label(runs[0].record['response'], 40)} = {label(event, 40)})"),
        [
            "Period" if any(past.period.is_stated for past in runs) else "Run",
            *(METRIC_TERMS[m].name for m in metrics),
            *about,
        ],
        rows,
        note,
        wordy=(0, *range(1 + len(metrics), len(rows[0]))),
        sortable=True,
        links=[links[past.record["run_id"]] for past in runs] if links else [],
    )
