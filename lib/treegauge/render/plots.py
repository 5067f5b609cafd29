"""The report's charts, one at a time, by name."""

import inspect
from collections.abc import Callable
from functools import partial
from typing import Any

from treegauge.errors import UserError, listed, suggestion
from treegauge.render.charts import accuracy, predictors, ranking, scores
from treegauge.render.charts.chart import Chart
from treegauge.render.charts.diagram import diagram
from treegauge.render.curves import load_curves
from treegauge.render.run import Run, Tables
from treegauge.render.sections import POINTS_PER_CURVE
from treegauge.render.segments import MOST_SEGMENTS, choose_segments


def plot(tables: Tables, name: str, **choices: Any) -> Chart:
    if name not in _PLOTS:
        raise UserError(f"There is no chart {name!r}. {suggestion(name, _PLOTS)}")
    draw, table = _PLOTS[name]
    offered = list(inspect.signature(draw).parameters)[1:]
    for choice, value in choices.items():
        if choice not in offered:
            takes = f"It takes {listed(offered)}." if offered else "It takes none."
            raise UserError(f"The {name} chart has no choice {choice!r}. {takes}")
        if choice in ("top", "leaves", "depth") and not (isinstance(value, int) and value >= 1):
            raise UserError(f"{choice} must be a whole number from 1, not {value!r}.")
    run = Run(tables)
    if table not in tables:
        raise UserError(f"This {run.job} run has no {table} table, which the {name} chart is drawn from.")
    if choices.get("event") is not None:
        event = choices["event"]
        choices["event"] = _one_of(str(event).lower() if isinstance(event, bool) else event, run.events, "event")
    if choices.get("validation") is not None:
        _one_of(choices["validation"], run.table(table)["validation"].unique().to_pylist(), "validation")
    chart = draw(run, **choices)
    if chart is None:
        raise UserError(f"This run's {table} table holds nothing to draw the {name} chart from.")
    return chart


def _one_of(wanted: object, known: list[str], kind: str) -> str:
    """The one asked for, by default the first."""
    if not known:
        raise UserError(f"This run has no {kind} to draw.")
    if wanted is not None and str(wanted) not in known:
        raise UserError(f"This run has no {kind} {wanted!r}. {suggestion(str(wanted), known)}")
    return known[0] if wanted is None else str(wanted)


def _event(run: Run, event: str | None) -> str | None:
    return None if run.is_amount else _one_of(event, run.events, "event")


def _curve(draw: Callable[..., Chart | None], run: Run, event: str | None = None) -> Chart | None:
    event = _event(run, event)
    return draw(run, event, ranking.by_validation(run, event, load_curves(run, [event], POINTS_PER_CURVE)))


def _gain(run: Run, event: str | None = None, by: str | None = None) -> Chart | None:
    if by is None:
        return _curve(ranking.gain, run, event)
    segments = choose_segments(run, _one_of(by, run.segment_columns, "--by column"), _event(run, event), MOST_SEGMENTS)
    return ranking.segment_gain(run, segments, ranking.by_segment(run, segments, POINTS_PER_CURVE))


def _profit(run: Run, event: str | None = None) -> Chart | None:
    if run.settings.get("benefit") is None:
        raise UserError("This run has no profit to draw. Run it with benefit and cost.")
    return _curve(ranking.profit, run, event)


def _drift(run: Run, event: str | None = None) -> Chart | None:
    return scores.drift(run, next(iter(run.events), None) if event is None else event)


def _calibration(run: Run, event: str | None = None) -> Chart | None:
    return scores.calibration(run, _event(run, event))


def _segments(run: Run, by: str | None = None, event: str | None = None, top: int = MOST_SEGMENTS) -> Chart | None:
    event = next(iter(run.events), None) if event is None else event
    return scores.segment_accuracy(
        run, choose_segments(run, _one_of(by, run.segment_columns, "--by column"), event, top)
    )


def _dependence(run: Run, predictor: str | None = None, event: str | None = None) -> Chart | None:
    predictor = _one_of(predictor, predictors.dependence_predictors(run), "--dependence predictor")
    return predictors.dependence(run, predictor, event)


# Each chart's function, whose keywords are the user's choices, and the table that it needs.
_PLOTS: dict[str, tuple[Callable[..., Chart | None], str]] = {
    "gain": (_gain, "gain"),
    "lift": (partial(_curve, ranking.lift), "gain"),
    "roc": (partial(_curve, ranking.roc), "gain"),
    "profit": (_profit, "gain"),
    "drift": (_drift, "drift"),
    "calibration": (_calibration, "gain_quantiles"),
    "segments": (_segments, "metrics"),
    "importance": (predictors.importance, "importance"),
    "dependence": (_dependence, "dependence"),
    "forest_curve": (accuracy.forest_curve, "forest_curve"),
    "residuals": (accuracy.residuals, "residuals"),
    "confusion": (accuracy.confusion, "confusion"),
    "tree": (diagram, "nodes"),
    "pruning": (accuracy.pruning, "pruning"),
}
