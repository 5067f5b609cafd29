"""What the report holds, in order, and how much of it."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from treegauge.progress import duration
from treegauge.render import decisions, findings
from treegauge.render import tables as sheets
from treegauge.render.charts import accuracy, predictors, ranking, scores, trends
from treegauge.render.charts.chart import Chart, Spec
from treegauge.render.curves import load_curves
from treegauge.render.history import History
from treegauge.render.leaves import TreeView
from treegauge.render.outline import Outline
from treegauge.render.run import Run, in_headline_order
from treegauge.render.segments import MOST_SLICINGS
from treegauge.render.tables import Sheet
from treegauge.render.wording import label, left_out, moment

MOST_CLASSES_CHARTED = 8
MOST_ROWS = 100
MOST_POINTS_LISTED = 20
MOST_RUNS_LISTED = 12
MOST_SEGMENT_TRENDS = 16
MOST_DEPENDENCES = 12
# The curves of a page share its points.
POINTS_PER_PAGE, POINTS_PER_CURVE = 900, 150
# So many curves can be read exactly at every 0.1% of the cases; more, at every 1%.
MOST_FINE_CURVES = 6


@dataclass(frozen=True)
class Section:
    title: str
    charts: list[Chart]
    sheets: list[Sheet]
    lead: str = ""
    folded: bool = False
    # Charts of very different heights fill two columns better than rows.
    in_columns: bool = False
    warnings: list[str] = field(default_factory=list)
    tree: TreeView | None = None
    # What the script reads the charts of gain from, and whether the reader may enter a share.
    curves: list[Spec] = field(default_factory=list)
    asks_share: bool = False


def sections(run: Run, history: History) -> list[Section]:
    found = [
        *_tree(run),
        *_predictors(run),
        *_classes(run),
        *_accuracy(run),
        *_segments(run, history),
        *_history(history),
    ]
    found.append(Section("About this run", [], [_record(run)], folded=True))
    return [section for section in found if section.charts or section.sheets or section.tree]


def _drawn(charts: Iterable[Chart | None]) -> list[Chart]:
    return [chart for chart in charts if chart is not None]


def _tree(run: Run) -> Iterator[Section]:
    if run.table("nodes").num_rows:
        yield Section("The tree", [], [], tree=TreeView(Outline(run)))


def _predictors(run: Run) -> Iterator[Section]:
    charts = [predictors.importance(run, validation) for validation in in_headline_order(run.rows("importance"))]
    names = predictors.dependence_predictors(run)
    charts += [predictors.dependence(run, name) for name in names[:MOST_DEPENDENCES]]
    lead = left_out(MOST_DEPENDENCES, len(names), "dependence on the leading {} predictors", "dependence")
    yield Section("Predictors", _drawn(charts), [], lead, in_columns=len(names) > 1)


def _classes(run: Run) -> Iterator[Section]:
    events = run.curve_events[:MOST_CLASSES_CHARTED]
    if len(run.events) > 2:
        lead = left_out(len(events), len(run.events), "charts for the {} largest classes", "gain")
        yield Section("Classes", [], [sheets.classes_sheet(run, MOST_ROWS)], lead)
    count = len(events) * len(run.validations) or 1
    points, steps = min(POINTS_PER_CURVE, POINTS_PER_PAGE // count), 1000 if count <= MOST_FINE_CURVES else 100
    curves = load_curves(run, events, points, steps=steps)
    for place, event in enumerate(events or [None]):
        drawn = ranking.by_validation(run, event, curves)
        charts = [draw(run, event, drawn) for draw in (ranking.gain, ranking.profit, ranking.lift, ranking.roc)]
        tables = [sheets.quantiles_sheet(run, event, MOST_ROWS)]
        curve = curves.get((event, run.validation, None))
        if curve and curve.points[-1]["point_number"] <= MOST_POINTS_LISTED:
            tables.insert(0, sheets.points_sheet(run, event, curve.points))
        yield Section(
            f"{'Finding' if run.has_labels else 'Scores for'} {findings.event_name(run, event)}",
            _drawn([*charts, scores.calibration(run, event), scores.drift(run, event)]),
            [table for table in tables if table.rows],
            "" if event == run.lead_event else f"{findings.capture(run, event)} {decisions.profit(run, event)}".strip(),
            folded=place > 0 and len(events) != 3,
            curves=ranking.readable(run, drawn),
            asks_share=bool(drawn),
        )


def _accuracy(run: Run) -> Iterator[Section]:
    draws = accuracy.pruning, accuracy.forest_curve, accuracy.residuals, accuracy.confusion
    figures = sheets.validations_sheet(run)
    yield Section("Accuracy", _drawn(draw(run) for draw in draws), [figures] if figures.rows and run.has_labels else [])


def _segments(run: Run, history: History) -> Iterator[Section]:
    note = left_out(MOST_SLICINGS, len(run.segment_columns), "the first {} slicings", "metrics")
    for place, segments in enumerate(history.slicings):
        drawn = ranking.by_segment(run, segments, POINTS_PER_CURVE // 4)
        yield Section(
            f"By {label(segments.column)}",
            _drawn([scores.segment_accuracy(run, segments), ranking.segment_gain(run, segments, drawn)]),
            [sheets.segments_sheet(run, segments)],
            "" if place else note,
            curves=ranking.readable(run, drawn),
        )


def _history(history: History) -> Iterator[Section]:
    if len(history.runs) < 2:
        return
    by_segment = [chart for segments in history.slicings for chart in trends.segment_trends(history, segments)]
    lead = f"{history.standing()} Later runs are added by treegauge report. "
    lead += left_out(MOST_SEGMENT_TRENDS, len(by_segment), "the first {} charts of segments", "metrics")
    end = max(history.runs.index(history.this) + 1 + MOST_RUNS_LISTED // 2, MOST_RUNS_LISTED)
    listed = history.runs[:end][-MOST_RUNS_LISTED:]
    note = left_out(len(listed), history.total, "the nearest {} runs", "metrics")
    sheet = sheets.runs_sheet(listed, history.event, history.this, note)
    yield Section("Over time", trends.trends(history) + by_segment[:MOST_SEGMENT_TRENDS], [sheet], lead.strip())


def _record(run: Run) -> Sheet:
    record = run.record
    facts = {
        "Run": record["run_id"],
        "Finished": moment(record["finished_at"]),
        "Took": duration((record["finished_at"] - record["started_at"]).total_seconds()),
        "Versions": f"treegauge {record['version']}, Spark {record['spark_version']}",
    }
    given = {name: value for name, value in run.settings.items() if value is not False and value not in (None, [], {})}
    facts |= {
        f"--{name.replace('_', '-')}": value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        for name, value in given.items()
    }
    return Sheet(
        "", ["Item", "Value"], [[label(name), label(value, 600)] for name, value in facts.items()], wordy=(0, 1)
    )
