"""A drawable number of true points from the gain table, which may not fit in memory."""

from collections import defaultdict
from typing import Any

import pyarrow.compute as pc
lazy from pyspark.sql import functions

from treegauge.render.run import Row, Run, fetch, is_spark

# Curves by (event, validation, segment value).
type Curves = dict[tuple[str, str, str | None], list[Row]]


def load_curves(
    run: Run, events: list[str], most: int, column: str | None = None, values: list[str | None] | None = None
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

    scope = is_null(field("segment_column"))
    if column is not None:
        named = [value for value in values or [] if value is not None]
        wanted = field("segment_value").isin(named or [""])
        scope = (field("segment_column") == column) & (wanted | is_null(field("segment_value")))
    # A short curve is kept whole, but its length is not known yet. So the first points of every curve are fetched too.
    candidates = (field("point_number") <= most) | _is_milestone(field, floor, most)
    rows = fetch(source, scope & field("event").isin(events) & candidates).sort_by("point_number")

    every, thinned = (
        _by_curve(rows.to_pylist()),
        _by_curve(rows.filter(_is_milestone(pc.field, pc.floor, most)).to_pylist()),
    )
    return {
        key: points if points[-1]["point_number"] <= most else thinned[key]
        for key, points in every.items()
        if column is None or key[2] in (values or [])
    }


def _is_milestone(field: Any, floor: Any, steps: int) -> Any:
    """Whether a point is an end, or the first past one of some equal steps along x + y. It needs no other row.

    Steps along x alone would skip the steep start that a rare event has.
    """
    here = field("cum_data_pct") + field("gain_pct")
    before = here - field("data_pct") * (field("lift") + 1.0)
    # The nudge keeps rounding from deciding where a point lies exactly on a step.
    passes_a_step = floor(here * (steps / 200) + 1e-7) > floor(before * (steps / 200) + 1e-7)
    return passes_a_step | (field("point_number") == 1) | (field("false_negatives") + field("true_negatives") <= 0.0)


def _by_curve(rows: list[Row]) -> Curves:
    curves: Curves = defaultdict(list)
    for row in rows:
        curves[row["event"], row["validation"], row["segment_value"]].append(row)
    return curves
