"""Partial dependence: the mean prediction over a sample, with one predictor set to each of some values."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import SparkSession
lazy import pandas as pd

from treegauge.data.predictors import Predictor
from treegauge.data.staging.blocks import Blocks
from treegauge.models.model import Model
from treegauge.output.schemas import result_table
from treegauge.spark.budget import DEPENDENCE_ROWS, Budget
from treegauge.spark.session import cores
from treegauge.spark.tasks import even_ranges, fan_out
lazy from treegauge.progress import Progress

MOST_POINTS = 30


def top_predictors(importance: pa.Table, blocks: Blocks, count: int) -> list[int]:
    """The places of the most important predictors, by the last validation in the table."""
    own = importance.filter(pc.equal(importance["validation"], importance["validation"][-1]))
    names = own.filter(pc.less_equal(own["importance_rank"], count))["predictor"].to_pylist()
    places = {predictor.name: place for place, predictor in enumerate(blocks.predictors)}
    return [places[name] for name in names]


def partial_dependence(
    spark: SparkSession,
    budget: Budget,
    progress: Progress,
    blocks: Blocks,
    model: Model,
    places: Sequence[int],
    events: Sequence[str],
) -> pa.Table:
    def work(some: range) -> list[pd.DataFrame]:
        rows, values = blocks.sample(DEPENDENCE_ROWS)
        return [_dependence(model, values, rows.weight, places[at], events, budget) for at in some]

    if not places:
        return result_table("dependence", pd.DataFrame())
    with progress.stage("Working out partial dependence"):
        steps = len(places) * model.steps(min(blocks.row_count, DEPENDENCE_ROWS) * MOST_POINTS)
        found = fan_out(spark, work, even_ranges(len(places), cores(spark)), steps)
    return result_table("dependence", pd.concat([table for tables in found for table in tables]))


def points(predictor: Predictor, values: np.ndarray) -> np.ndarray:
    distinct, counts = np.unique(known := values[np.isfinite(values)], return_counts=True)
    if predictor.kind == "level":
        return distinct[np.argsort(-counts, kind="stable")[:MOST_POINTS]]
    if len(distinct) <= MOST_POINTS:
        return distinct
    return np.unique(np.quantile(known, (np.arange(MOST_POINTS) + 0.5) / MOST_POINTS, method="inverted_cdf"))


def _dependence(
    model: Model, values: np.ndarray, weight: np.ndarray, place: int, events: Sequence[str], budget: Budget
) -> pd.DataFrame:
    predictor, classes = model.predictors[place], list(model.classes or [])
    grid, means = points(predictor, values[place]), [np.empty((0, max(len(classes), 1)))]
    for some in even_ranges(len(grid), -(-values.nbytes * len(grid) // budget.batch_bytes)) if len(grid) else []:
        stacked = np.tile(values, len(some))
        stacked[place] = np.repeat(grid[some], len(weight))
        means.append(np.average(model.predict(stacked).reshape(len(some), len(weight), -1), axis=1, weights=weight))
    table = pd.DataFrame({"predictor": predictor.name, "predictor_value": grid, "predictor_level": None})
    if predictor.kind == "level":
        table = table.assign(predictor_value=np.nan, predictor_level=[predictor.levels[int(level)] for level in grid])
    elif predictor.kind != "number":
        moments = (
            grid.astype(np.int64)
            .astype("datetime64[us]")
            .astype("datetime64[D]" if predictor.kind == "date" else "datetime64[s]")
        )
        table = table.assign(predictor_value=grid / 1e6, predictor_level=[str(at).replace("T", " ") for at in moments])
    outputs: dict[str | None, int] = {event: classes.index(event) for event in events} or {None: 0}
    return pd.concat([table.assign(event=event, prediction=np.vstack(means)[:, at]) for event, at in outputs.items()])
