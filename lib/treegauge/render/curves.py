"""A drawable number of true points from the gain table, which may not fit in memory."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
lazy from pyspark.sql import functions

from treegauge.render.run import Row, Run, fetch, is_spark

# It keeps rounding from deciding where a point lies exactly on a step.
_NUDGE = 1e-7


class Curve(NamedTuple):
    points: list[Row]
    """To draw."""
    pieces: list[Row]
    """To read from: the points at each of some equal steps of the share of cases, and at the best threshold."""


# By (event, validation, segment value). The gain of an amount has no event.
type Curves = dict[tuple[str | None, str, str | None], Curve]


def load_curves(
    run: Run,
    events: Sequence[str | None],
    most: int,
    column: str | None = None,
    values: Sequence[str | None] = (),
    steps: int = 1,
) -> Curves:
    """The curves of all cases, or of some segments of a column. One of over `most` points is thinned to that."""
    if "gain" not in run.tables or not events:
        return {}
    source = run.tables["gain"]
    field: Any
    if is_spark(source):
        field, floor, is_null = functions.col, functions.floor, functions.isnull
    else:
        field, floor, is_null = pc.field, pc.floor, pc.is_null

    def among(name: str, wanted: Sequence[str | None]) -> Any:
        named = field(name).isin([value for value in wanted if value is not None] or [""])
        return is_null(field(name)) if list(wanted) == [None] else named | is_null(field(name))

    scope = among("event", events) & is_null(field("segment_column"))
    if column is not None:
        scope = among("event", events) & (field("segment_column") == column) & among("segment_value", values)
    best = [cut for (_, _, metric), cut in run.figures.items() if metric == "best_threshold" and cut is not None]

    def is_piece(field: Any, floor: Any) -> Any:
        holds_step = _holds_step(field, floor, steps)
        return holds_step | field("threshold").isin(best) if best else holds_step

    # A short curve is kept whole, but its length is not known yet. So the first points of every curve are fetched too.
    candidates = (field("point_number") <= most) | _is_milestone(field, floor, most) | is_piece(field, floor)
    rows = fetch(source, scope & candidates).sort_by("point_number")

    first = _by_curve(rows.filter(pc.field("point_number") <= most))
    thinned = _by_curve(rows.filter(_is_milestone(pc.field, pc.floor, most)))
    pieces = _by_curve(rows.filter(is_piece(pc.field, pc.floor)))
    return {
        key: Curve(first[key], first[key]) if points[-1]["point_number"] <= most else Curve(points, pieces[key])
        for key, points in thinned.items()
        if key[0] in events and (column is None or key[2] in values)
    }


def _is_milestone(field: Any, floor: Any, steps: int) -> Any:
    """Whether a point is an end, or the first past one of some equal steps along x + y. It needs no other row.

    Steps along x alone would skip the steep start that a rare event has.
    """
    here = field("cum_data_pct") + field("gain_pct")
    before = here - field("data_pct") * (field("lift") + 1.0)
    return _passes(floor, before, here, steps / 200) | _holds_step(field, floor, 1)


def _holds_step(field: Any, floor: Any, steps: int) -> Any:
    here = field("cum_data_pct")
    return _passes(floor, here - field("data_pct"), here, steps / 100) | (field("point_number") == 1)


def _passes(floor: Any, before: Any, here: Any, scale: float) -> Any:
    return floor(here * scale + _NUDGE * scale) > floor(before * scale + _NUDGE * scale)


def _by_curve(rows: pa.Table) -> dict[tuple[str | None, str, str | None], list[Row]]:
    curves = defaultdict(list)
    for row in rows.to_pylist():
        curves[row["event"], row["validation"], row["segment_value"]].append(row)
    return curves
