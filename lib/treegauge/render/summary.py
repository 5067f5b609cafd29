"""The short summary of a run on stdout."""

from collections.abc import Callable, Iterator

from rich import box
from rich.console import Console, Group, RenderableType
from rich.table import Column, Table
from rich.text import Text

from treegauge.progress import CAUTION
from treegauge.render import findings
from treegauge.render import tables as sheets
from treegauge.render.curves import load_curves
from treegauge.render.history import History
from treegauge.render.outline import Outline
from treegauge.render.run import Run, Tables
from treegauge.render.segments import choose_segments, segment_warnings
from treegauge.render.wording import fixed, label, left_out, number
from treegauge.spark.storage import Place

MOST_POINTS = 20
MOST_CURVES = 3
MOST_LINES = 12
MOST_TIPS, MOST_DEPTH = 24, 10
_BAR_WIDTH = 24
_LOG_WIDTH = 120


def print_summary(tables: Tables, worded: Callable[[str], str] = str, output: Place | None = None) -> None:
    """`output` holds the earlier runs to compare this one with."""
    console = Console(markup=False, emoji=False, highlight=False, force_jupyter=False)
    if not console.is_terminal:
        console.width = _LOG_WIDTH
    with console.capture() as captured:
        for part in _parts(History(Run(tables), output), console.options.ascii_only, worded):
            console.print()
            console.print(part)
    # A log that is not in UTF-8 must not fail the run over a label or a dash.
    text = captured.get().encode(console.encoding, "replace").decode(console.encoding)
    print("\n".join(line.rstrip() for line in text.splitlines()), flush=True)


def _parts(history: History, plain: bool, worded: Callable[[str], str]) -> Iterator[RenderableType]:
    run, period = history.run, history.this.period
    title = findings.title(run.record) + f", {period.name}" * period.is_stated
    yield Text.assemble((title, "bold"), "\n", findings.subject(run), "\n", findings.method(run))
    yield _grid([[h.name, Text(h.value, "bold"), Text(h.meaning, "dim")] for h in findings.headlines(run)])
    if said := findings.sentences(run):
        yield Text("\n".join(map(worded, said)))
    for caution in [*run.cautions, *history.warnings(), *segment_warnings(run, history.slicings)]:
        yield Text.assemble((CAUTION, "bold yellow"), label(caution, 1000))

    if len(run.events) > 2:
        yield _table(sheets.classes_sheet(run, MOST_LINES))
    if run.settings.get("versus"):
        yield _table(sheets.validations_sheet(run))
    if run.job == "gain" and run.has_labels:
        yield from map(_table, _gain_sheets(run))
    for column in run.segment_columns[:MOST_CURVES]:
        segments = choose_segments(run, column, next(iter(run.events), None), MOST_LINES)
        yield _table(sheets.segments_sheet(run, segments))
    if note := left_out(MOST_CURVES, len(run.segment_columns), "the first {} slicings", "metrics"):
        yield Text(note, "dim")
    if run.table("nodes").num_rows:
        yield _rules(Outline(run))
    if run.table("importance").num_rows and run.has_skill:
        yield _importance(run, "#" if plain else "█")


def _gain_sheets(run: Run) -> Iterator[sheets.Sheet]:
    events = run.curve_events if len(run.events) <= MOST_CURVES else []
    curves = load_curves(run, events, MOST_POINTS)
    for event in events:
        curve = curves.get((event, run.validation, None))
        if curve and curve.points[-1]["point_number"] <= MOST_POINTS:
            yield sheets.points_sheet(run, event, curve.points)
        else:
            yield sheets.quantiles_sheet(run, event, MOST_POINTS)


def _grid(rows: list[list[str | Text]], title: str = "", note: str = "") -> RenderableType:
    grid = Table.grid(Column(overflow="fold"), Column(justify="right"), Column(), padding=(0, 2))
    for row in rows:
        grid.add_row(*row)
    return _titled(grid, title, note)


def _table(sheet: sheets.Sheet) -> RenderableType:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for place, name in enumerate(sheet.columns):
        table.add_column(name, justify="left" if place in sheet.wordy else "right", overflow="fold")
    for row in sheet.rows:
        table.add_row(*row)
    return _titled(table, sheet.title, sheet.note)


def _titled(body: RenderableType, title: str, note: str) -> RenderableType:
    return Group(*([Text(title, "bold")] if title else []), body, *([Text(note, "dim")] if note else []))


def _rules(outline: Outline) -> RenderableType:
    nodes = outline.top(MOST_TIPS, MOST_DEPTH)
    classes = outline.classes(nodes)
    lines = []
    for node in nodes:
        line = Text("  " * node["depth"] + outline.condition(node, 80))
        if kind := outline.kind(node):
            counts = classes[node["node_id"]]
            event = counts.get(outline.run.lead_event or "")
            line.append(f"  -> {kind}: ", "bold")
            line.append(f"{number(node['cases'])} cases, " + (f"{number(event['cases'])} events, " if event else ""))
            line.append(outline.outcome(node, counts))
            if counts and not node["folded"]:
                line.append(f", predicts {label(node['predicted_class'], 30)}")
        lines.append(line)
    note = left_out(len(nodes), len(outline.nodes), "the top {} nodes", "nodes")
    return _titled(Text("\n").join(lines), "The tree, with its training cases", note)


def _importance(run: Run, block: str) -> RenderableType:
    ranked = findings.ranked_predictors(run)
    longest = max(ranked[0]["relative_importance"] or 0, 100)
    rows: list[list[str | Text]] = [
        [
            label(row["predictor"], 40) + (" (group)" if row["importance_rank"] is None else ""),
            fixed(row["relative_importance"], 1),
            Text(block * round(_BAR_WIDTH * (row["relative_importance"] or 0) / longest), "cyan"),
        ]
        for row in ranked[:MOST_LINES]
    ]
    title = f"Relative importance ({findings.validation_name(run, ranked[0]['validation']).lower()})"
    return _grid(rows, title, left_out(MOST_LINES, len(ranked), "the leading {}", "importance"))
