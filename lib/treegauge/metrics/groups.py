"""Predictors that are shuffled together."""

from collections.abc import Sequence

import numpy as np
from pyspark.sql import SparkSession
lazy import pandas as pd

from treegauge.data.predictors import Predictor
from treegauge.data.staging.blocks import Blocks
from treegauge.errors import UserError, suggestion
from treegauge.spark.budget import CORRELATION_CELLS, CORRELATION_ROWS
from treegauge.spark.tasks import fan_out
lazy from treegauge.progress import Progress
lazy from treegauge.settings.shared import Permuting


def named_groups(settings: Permuting, predictors: Sequence[Predictor]) -> dict[str, list[int]]:
    places = {predictor.name: place for place, predictor in enumerate(predictors)}
    for name, members in settings.group.items():
        if name in places:
            raise UserError(f"--group {name!r} has the name of a predictor. Give it another.")
        if not members:
            raise UserError(f"--group {name!r} is empty. Write it like {name}=COL,COL.")
        for member in members:
            if member not in places:
                raise UserError(f"--group {name!r}: there is no predictor {member!r}. {suggestion(member, places)}")
    return {name: sorted({places[member] for member in members}) for name, members in settings.group.items()}


def all_groups(spark: SparkSession, progress: Progress, blocks: Blocks, settings: Permuting) -> dict[str, list[int]]:
    groups, least = named_groups(settings, blocks.predictors), settings.group_correlated
    if least is not None:
        with progress.stage("Finding correlated predictors"):
            clusters = fan_out(spark, lambda _: _clusters(blocks, least), [None])[0]
        if not clusters:
            progress.note(f"No two predictors have a rank correlation above {least:g}.")
        groups |= {" + ".join(blocks.predictors[place].name for place in cluster): cluster for cluster in clusters}
    return groups


def _clusters(blocks: Blocks, least: float) -> list[list[int]]:
    """Predictors linked by |rank correlation| > `least`. One with over two levels has no order, and is skipped."""
    ordered = np.array([at for at, predictor in enumerate(blocks.predictors) if len(predictor.levels) <= 2], np.intp)
    _, values = blocks.sample(min(CORRELATION_ROWS, CORRELATION_CELLS // len(blocks.predictors)))
    ranks = pd.DataFrame(values[ordered].T).rank(pct=True).to_numpy()
    known, ranks = (~np.isnan(ranks)).astype(np.float64), np.nan_to_num(ranks - 0.5)
    cluster = np.arange(len(ordered))
    for first in range(0, len(ordered), 256):
        some, some_known = ranks[:, first : first + 256].T, known[:, first : first + 256].T
        # Each pair is judged on the rows that have both.
        pairs, own, other = some_known @ known, some @ known, some_known @ ranks
        spreads = (pairs * (some**2 @ known) - own**2) * (pairs * (some_known @ ranks**2) - other**2)
        close = ((pairs * (some @ ranks) - own * other) ** 2 > least**2 * spreads) & (pairs >= 10) & (spreads > 1e-9)
        for linked in close[close.sum(axis=1) > 1]:
            cluster[np.isin(cluster, cluster[linked])] = cluster[linked].min()
    labels, sizes = np.unique(cluster, return_counts=True)
    return [ordered[cluster == label].tolist() for label in labels[sizes > 1]]
