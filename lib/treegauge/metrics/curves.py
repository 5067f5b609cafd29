"""`gain`, `gain_quantiles` and `metrics`, all read off one table of thresholds."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession

from treegauge.data.staging.scratch import fresh_name
from treegauge.errors import UserError
from treegauge.kernels import ranking as kernels
from treegauge.metrics import points
from treegauge.metrics.scopes import CurveNames
from treegauge.metrics.sorting import Ranking, is_small, sort_curves
from treegauge.metrics.summaries import Parts, Summaries
from treegauge.metrics.thresholds import Thresholds
from treegauge.output.schemas import Tables
from treegauge.settings import limits
from treegauge.spark.storage import Place
lazy from treegauge.data.cases import Cases
lazy from treegauge.settings.shared import Analysis


def check_size(cases: Cases, settings: Analysis, validations: int, events: int) -> None:
    curves = validations * events * (1 + sum(map(len, cases.segments.values())))
    if curves > limits.CURVES or curves * settings.quantiles > 10 * limits.CURVES:
        raise UserError(
            f"The classes and segments make {curves:,} curves of {settings.quantiles:,} quantiles. The limits are "
            f"{limits.CURVES:,} curves and {10 * limits.CURVES:,} quantiles in all. Name an --event, or use fewer."
        )


def curve_tables(
    spark: SparkSession,
    work: Callable[[], Place],
    cases: Cases,
    settings: Analysis,
    names: CurveNames,
    data: DataFrame | pa.Table,
    rows: int,
    ranking: Ranking,
) -> Tables:
    """If the ranking's entries count `Mistakes`, their metrics and `confusion` are added."""
    scopes, events = names.scopes, len(names.events)
    check_size(cases, settings, len(scopes.validations), events)
    most_points, folder = settings.max_points or 2**52, None
    if not (isinstance(data, pa.Table) or is_small(ranking, rows)):
        folder = _points_folder(work, len(names) * most_points, has_nodes="nodes" in data.columns)
    finish = partial(_sums_and_points, most_points=most_points, quantiles=settings.quantiles, folder=folder)
    buckets, mistakes = sort_curves(data, rows, ranking, finish)
    gain = points.gain_rows(spark, [own for _, own in buckets], names, most_points)

    with np.errstate(all="ignore"):
        summaries = Summaries.of([parts for parts, _ in buckets], names)
        figures = {"cases": summaries.cases[::events], "unlabelled_cases": scopes.unlabelled(cases)}
        if events == len(cases.classes) > 2:
            figures["log_loss"] = summaries.log_loss_over_classes()
        shown, by_event = scopes.shown(figures), summaries.figures(weighted=settings.weight is not None)
        metrics = [scopes.metrics(shown, figures), scopes.metrics(shown, by_event, names.events)]
        tables = {"gain": gain, "gain_quantiles": summaries.quantile_rows()}
        if mistakes is not None:
            metrics.append(mistakes.metrics(scopes))
            tables["confusion"] = mistakes.confusion(scopes, cases.classes)
    return tables | {"metrics": pa.concat_tables(metrics)}


def _points_folder(work: Callable[[], Place], most_points: int, *, has_nodes: bool) -> Place | None:
    """Where tasks write their points, if those may be too many for the driver."""
    parent = None
    if most_points > points.POINTS_ON_DRIVER:
        parent = work()
    elif has_nodes:
        # Few points can list many nodes. That is rare, so a cluster without a work folder is not refused.
        with suppress(UserError):
            parent = work()
    if parent is None:
        return None
    folder = parent / fresh_name("curves")
    folder.make_folder()
    return folder


def _sums_and_points(
    bucket: Thresholds, most_points: int, quantiles: int, folder: Place | None
) -> tuple[Parts, points.Points]:
    """The sums come from every threshold, before any thinning."""
    table, starts, totals = bucket.table, bucket.starts, bucket.totals
    sums, steps = kernels.trace(table, starts, bucket.above, totals, most_points)
    edges = np.outer(totals.sum(axis=1), np.arange(1, quantiles + 1) / quantiles)
    slices = kernels.slice_up(table, starts, bucket.above.sum(axis=1), edges)[:3].transpose(1, 2, 0)
    improper = (table[0, starts[:-1]] > 1) | (table[0, starts[1:] - 1] < 0)
    parts = Parts(bucket.curves, bucket.own, sums, slices, improper)
    return parts, points.bucket_points(bucket, steps, most_points, folder)
