"""What the report holds, in order, and how much of it."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from treegauge.progress import duration
from treegauge.render import findings
from treegauge.render import tables as sheets
from treegauge.render.charts import accuracy, predictors, ranking
from treegauge.render.charts.chart import Chart
from treegauge.render.charts.diagram import diagram
from treegauge.render.curves import load_curves
from treegauge.render.history import History
from treegauge.render.outline import Outline
from treegauge.render.run import Run, in_headline_order
from treegauge.render.segments import choose_segments
from treegauge.render.tables import Sheet
from treegauge.render.wording import label, left_out, moment
from treegauge.spark.storage import Place

MOST_CLASSES_CHARTED = 8
MOST_ROWS = 100
MOST_POINTS_LISTED = 20
MOST_SEGMENTS = 30
MOST_SLICINGS = 8
MOST_DEPENDENCES = 12
# Each point carries its hover text, in three charts, so the curves of a page share these.
POINTS_PER_PAGE, POINTS_PER_CURVE = 900, 150


@dataclass(frozen=True)
class Section:
    title: str
    charts: list[Chart]
    sheets: list[Sheet]
    lead: str = ""
    folded: bool = False
    # Charts of very different heights fill two columns better than rows.
    in_columns: bool = False


def sections(run: Run, output: Place | None) -> list[Section]:
    found = [*_tree(run), *_predictors(run), *_classes(run), *_accuracy(run), *_segments(run)]
    if output is not None and len((history := History(run, output)).runs) > 1:
        found.append(Section("Over time", history.charts(), [history.sheet()]))
    found.append(Section("About this run", [], [_record(run)], folded=True))
    return [section for section in found if section.charts or section.sheets]


def _drawn(charts: Iterable[Chart | None]) -> list[Chart]:
    return [chart for chart in charts if chart is not None]


def _tree(run: Run) -> Iterator[Section]:
    if chart := diagram(run):
        yield Section("The tree", [chart], [sheets.leaves_sheet(Outline(run), MOST_ROWS)])


def _predictors(run: Run) -> Iterator[Section]:
    charts = [predictors.importance(run, validation) for validation in in_headline_order(run.rows("importance"))]
    names = predictors.dependence_predictors(run)
    charts += [predictors.dependence(run, name) for name in names[:MOST_DEPENDENCES]]
    lead = left_out(MOST_DEPENDENCES, len(names), "dependence on the leading {} predictors", "dependence")
    yield Section("Predictors", _drawn(charts), [], lead, in_columns=len(names) > 1)


def _classes(run: Run) -> Iterator[Section]:
    events = run.events[:MOST_CLASSES_CHARTED]
    if len(run.events) > 2:
        lead = left_out(len(events), len(run.events), "charts for the {} largest classes", "gain")
        yield Section("Classes", [], [sheets.classes_sheet(run, MOST_ROWS)], lead)
    curves = load_curves(
        run, events, min(POINTS_PER_CURVE, POINTS_PER_PAGE // (len(events) * len(run.validations) or 1))
    )
    for place, event in enumerate(events):
        charts = [draw(run, event, curves) for draw in (ranking.gain, ranking.lift, ranking.roc)]
        tables = [sheets.quantiles_sheet(run, event, MOST_ROWS)]
        points = curves.get((event, run.validation, None))
        if points and points[-1]["point_number"] <= MOST_POINTS_LISTED:
            tables.insert(0, sheets.points_sheet(run, event, points))
        yield Section(
            f"Finding {findings.event_name(run, event)}",
            _drawn([*charts, ranking.calibration(run, event)]),
            [table for table in tables if table.rows],
            "" if event == run.lead_event else findings.capture(run, event),
            folded=place > 0 and len(events) != 3,
        )


def _accuracy(run: Run) -> Iterator[Section]:
    draws = accuracy.pruning, accuracy.forest_curve, accuracy.residuals, accuracy.confusion
    figures = sheets.validations_sheet(run)
    yield Section("Accuracy", _drawn(draw(run) for draw in draws), [figures] if figures.rows else [])


def _segments(run: Run) -> Iterator[Section]:
    columns = run.segment_columns
    for place, column in enumerate(columns[:MOST_SLICINGS]):
        segments = choose_segments(run, column, next(iter(run.events), None), MOST_SEGMENTS)
        charts = [ranking.segment_accuracy(run, segments), ranking.segment_gain(run, segments, POINTS_PER_CURVE // 4)]
        lead = "" if place else left_out(MOST_SLICINGS, len(columns), "the first {} slicings", "metrics")
        yield Section(f"By {label(column)}", _drawn(charts), [sheets.segments_sheet(run, segments)], lead)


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
    return Sheet("", [], [[label(name), label(value, 600)] for name, value in facts.items()], wordy=(0, 1))
