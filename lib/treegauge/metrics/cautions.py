"""Cautions about a finished model: a likely leak, no skill, or importances that may be noise."""

import math
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
from pyspark.sql import SparkSession

from treegauge.data.staging.blocks import Blocks
from treegauge.errors import listed
from treegauge.output.schemas import Tables, headline_validation
from treegauge.output.verdicts import NO_SKILL, stands_out
from treegauge.spark.tasks import fan_out
lazy from treegauge.data.cases import Cases
lazy from treegauge.progress import Progress

# A leak is always among the leading predictors.
_SUSPECTS, _LEAST_ROWS = 3, 30
_NEARLY_ALL_OF_CLASSES, _NEARLY_ALL_OF_NUMBERS = 0.95, 0.99
# The largest 1% of normal errors hold 8% of their squares.
_HEAVY_TAIL_PCT = 50


def give_cautions(
    spark: SparkSession, progress: Progress, blocks: Blocks, cases: Cases, tables: Tables, loss: str | None = None
) -> None:
    """`loss` is that of permutation importance, if the job has any."""
    metrics = [row for row in _rows(tables, "metrics") if row["segment_column"] is None]
    validation = headline_validation({row["validation"] for row in metrics})
    figures = {(row["metric"], row["event"]): row["estimate"] for row in metrics if row["validation"] == validation}
    ranked = [row for row in _rows(tables, "importance") if row["importance_rank"] is not None]
    leading = [row for row in ranked if row["validation"] == ranked[-1]["validation"]][:_SUSPECTS]

    places = {predictor.name: place for place, predictor in enumerate(blocks.predictors)}
    suspects = [places[row["predictor"]] for row in leading if row["importance"]]
    if suspects and (leaks := fan_out(spark, partial(_leaks, blocks), [suspects], blocks.blocks[0].rows)[0]):
        progress.caution(
            f"{listed(leaks)} alone predicts the response almost perfectly. "
            "If it is known only after the outcome, it is a leak: leave it out of the model."
        )

    tails = [row["mse_pct"] or 0 for row in _rows(tables, "residuals") if row["data_pct"] == 1 and row["cases"] > 1]
    remedy = ""
    if loss == "mse" and max(tails, default=0) > _HEAVY_TAIL_PCT:
        remedy = " A few huge errors swamp the rest: try --loss mad."
    if not _has_skill(figures, cases) and not (loss == "mad" and stands_out(leading[0])):
        baseline = "chance" if cases.classes else "the mean"
        progress.caution(f"{NO_SKILL} {baseline}, so its ranking of the predictors says nothing.{remedy}")
    elif loss is not None and not stands_out(leading[0]):
        progress.caution(
            f"The leading importance, of {leading[0]['predictor']!r}, is within two standard errors of zero, "
            f"so the order of the predictors may be chance.{remedy}"
        )


def _rows(tables: Tables, name: str) -> list[dict[str, Any]]:
    table = tables.get(name)
    if isinstance(table, pa.Table) and "segment_column" in table.column_names:
        table = table.filter(table["segment_column"].is_null())
    return table.to_pylist() if isinstance(table, pa.Table) else []


def _has_skill(figures: dict[tuple[str, str | None], float | None], cases: Cases) -> bool:
    """Whether a figure lies clearly beyond what a model that knows nothing would get. An undefined one passes."""
    share = (figures["cases", None] or 0) / sum(count.weight for count in cases.counts.values())
    rows = cases.rows_used * share
    if not cases.classes:
        return (r2 := figures["r2", None]) is None or r2 * rows > 4
    verdicts = []
    for event in cases.events:
        events = share * sum(count.rows for (_, label), count in cases.counts.items() if label == event)
        if (auc := figures.get(("auc", event))) is not None and 0 < events < rows:
            error = math.sqrt((rows + 1) / (12 * events * (rows - events)))
            verdicts.append(auc - 0.5 > (2 if len(cases.classes) == 2 else 3) * error or auc == 1)
    return any(verdicts) or not verdicts


def _leaks(blocks: Blocks, suspects: list[int]) -> list[str]:
    """In a task: the suspects for which, sorted by their value, neighbouring rows have nearly the same response."""
    # The first block is a random sample.
    rows = blocks.rows([0])
    # Copies, and the rows of one group, would be each other's neighbours.
    once = np.sort(np.unique(rows.bag_key, return_index=True)[1])
    _, response, counts = np.unique(rows.response[once], return_inverse=True, return_counts=True)
    if len(once) < _LEAST_ROWS or len(counts) < 2:
        return []
    ranks, found = (np.cumsum(counts) - counts / 2)[response], []
    for place in suspects:
        order = np.argsort(blocks.values([0], range(place, place + 1))[0, once], kind="stable")
        steps = np.diff(ranks[order])
        if blocks.classes:
            # Even a perfect predictor has one change of class at each boundary between classes.
            mistakes = max(np.count_nonzero(steps) - len(counts) + 1, 0)
            by_chance = len(once) - counts @ counts / len(once)
            is_leak = by_chance >= _LEAST_ROWS / 2 and 1 - mistakes / by_chance >= _NEARLY_ALL_OF_CLASSES
        else:
            is_leak = 1 - np.mean(steps**2) / (2 * ranks.var()) >= _NEARLY_ALL_OF_NUMBERS
        if is_leak:
            found.append(blocks.predictors[place].name)
    return found
