"""Judges a model's predictions. A tree's own nodes are judged by `nodes.node_tables`."""

from collections.abc import Callable, Sequence
from functools import partial, reduce

import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame, SparkSession
lazy import pandas as pd

from treegauge.data.sql import sql_string
from treegauge.metrics.mistakes import ClassCosts
from treegauge.metrics.regression import regression_tables
from treegauge.metrics.scores import score_curves
from treegauge.output.schemas import Tables, result_table
from treegauge.spark.session import frame_from_arrow
from treegauge.spark.storage import Place
from treegauge.spark.tasks import PythonStep, Scan, as_frame
lazy from treegauge.data.cases import Cases
lazy from treegauge.settings.shared import Analysis


def judge(
    work: Callable[[], Place],
    predictions: DataFrame,
    cases: Cases,
    settings: Analysis,
    validations: Sequence[str] | None = None,
    *,
    class_costs: ClassCosts | None = None,
    stored: Scan | None = None,
) -> Tables:
    """`metrics`, with `residuals` for regression, or `gain`, `gain_quantiles` and `confusion` for classes.

    `predictions` is scanned once if small, else twice. It has `validation` (a string), and `response`, the segments and
    any `weight` as in `Cases.frame`. For regression it has `prediction`. For classes it has `probability_0`... in the
    order of `cases.classes`, `predicted` (a place there) and perhaps `node`. Rows with a null or NaN prediction are
    left out. Naming the `validations` to judge saves a Spark job. `class_costs` add `relative_cost`.
    `stored` gives the same rows, which then need not pass through the JVM.
    """
    if validations is None:
        validations = sorted(row.validation for row in predictions.select("validation").distinct().collect())
    scores: dict[str | None, str] = {event: f"probability_{cases.classes.index(event)}" for event in cases.events}
    estimate = next(iter(scores.values()), "prediction")
    place = " ".join(f"WHEN {sql_string(validation)} THEN {place}" for place, validation in enumerate(validations))
    frame = predictions.selectExpr(
        *(name for name in predictions.columns if name != "validation"), f"CASE validation {place} END AS validation"
    ).where(f"validation IS NOT NULL AND nanvl({estimate}, NULL) IS NOT NULL")
    scan = None
    if stored is not None and "node" not in predictions.columns:
        scan = partial(_judged_rows, stored, validations, estimate)
    if cases.task == "regression":
        return regression_tables(frame, cases, validations, scan)
    curves = score_curves(
        work, frame, cases, settings, validations=validations, scores=scores, class_costs=class_costs, scan=scan
    )
    return curves.measure().tables


def _judged_rows(stored: Scan, validations: Sequence[str], estimate: str, spark: SparkSession) -> PythonStep:
    def judged(batch: pa.RecordBatch) -> pa.RecordBatch:
        places = pc.index_in(batch["validation"], pa.array(validations))
        batch = batch.drop_columns("validation").append_column("validation", places)
        return batch.filter(pc.and_(places.is_valid(), pc.invert(batch[estimate].is_null(nan_is_null=True))))

    return stored(spark).then(lambda batches: map(judged, batches), None)


def model_figure(metric: str, estimate: float, validations: Sequence[str]) -> pa.Table:
    """Rows of `metrics` for a figure of the model itself, which is the same under every validation."""
    return result_table("metrics", pd.DataFrame({"validation": validations, "metric": metric, "estimate": estimate}))


def concatenate(*parts: Tables) -> Tables:
    """Every table that any part has, with the rows of all the parts."""
    return {
        name: _stacked([part[name] for part in parts if name in part])
        for name in dict.fromkeys(name for part in parts for name in part)
    }


def _stacked(tables: list[pa.Table | DataFrame | PythonStep]) -> pa.Table | DataFrame | PythonStep:
    if len(tables) == 1:
        return tables[0]
    held = [table for table in tables if isinstance(table, pa.Table)]
    frames = [as_frame(table) for table in tables if not isinstance(table, pa.Table)]
    if not frames:
        return pa.concat_tables(held)
    frames += [frame_from_arrow(frames[0].sparkSession, table) for table in held]
    return reduce(lambda first, second: first.unionByName(second), frames)
