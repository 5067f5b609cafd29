"""`gain`, `gain_quantiles` and `metrics`, all read off one table of thresholds."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession

from treegauge.data.staging.scratch import fresh_name
from treegauge.errors import UserError
from treegauge.kernels import ranking as kernels
from treegauge.metrics import points
from treegauge.metrics.buckets import Buckets, Entries
from treegauge.metrics.mistakes import Mistakes
from treegauge.metrics.profit import Prices, profit_metrics
from treegauge.metrics.scopes import CurveNames
from treegauge.metrics.sorting import Ranking, is_small, scanned, sort_curves
from treegauge.metrics.summaries import BucketSums, Summaries
from treegauge.metrics.thresholds import Thresholds, pack, unpack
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


class Measured(NamedTuple):
    tables: Tables
    summaries: Summaries
    shown: np.ndarray
    """The scopes that have metrics."""
    tally: Any

    def with_figures(self, figures: dict[str, np.ndarray]) -> Measured:
        """With more rows of `metrics`, from a figure for each curve."""
        names = self.summaries.names
        metrics = pa.concat_tables([self.tables["metrics"], names.scopes.metrics(self.shown, figures, names.events)])
        return self._replace(tables=self.tables | {"metrics": metrics})


@dataclass(frozen=True)
class Curves:
    """Curves that are yet to be measured, and the rows that they come from."""

    spark: SparkSession
    work: Callable[[], Place]
    cases: Cases
    settings: Analysis
    names: CurveNames
    data: DataFrame | pa.Table
    rows: int
    ranking: Ranking
    test_sql: str
    """Selects the test rows of `data`, if it has any."""

    def measure(self) -> Measured:
        """If the ranking's entries count `Mistakes`, their metrics and `confusion` are added."""
        return self.measured(*sort_curves(self.data, self.rows, self.ranking, self.finisher()))

    def finisher(self) -> Callable[[Thresholds], tuple[BucketSums, points.Points]]:
        """The function that a task runs on each sorted bucket, to get its sums and points."""
        check_size(self.cases, self.settings, len(self.names.scopes.validations), len(self.names.events))
        folder = None
        if not (isinstance(self.data, pa.Table) or is_small(self.ranking, self.rows)):
            has_nodes = "nodes" in self.data.columns
            folder = _points_folder(self.work, len(self.names) * self._most_points, has_nodes=has_nodes)
        return partial(
            _sums_and_points,
            most_points=self._most_points,
            quantiles=self.settings.quantiles,
            prices=Prices.of(self.settings),
            of_amount=self.names.of_amount,
            folder=folder,
        )

    def measured(self, buckets: list[tuple[BucketSums, points.Points]], tally: Any) -> Measured:
        """Combine the buckets' sums and points into the result tables."""
        names, scopes, events = self.names, self.names.scopes, len(self.names.events)
        gain = points.gain_rows(self.spark, [own for _, own in buckets], names, self._most_points)
        with np.errstate(all="ignore"):
            summaries = Summaries.of([parts for parts, _ in buckets], names)
            figures = {"cases": summaries.cases[::events], "unlabelled_cases": scopes.unlabelled(self.cases)}
            if events == len(self.cases.classes) > 2:
                figures["log_loss"] = summaries.log_loss_over_classes()
            shown, by_event = scopes.shown(figures), summaries.figures(weighted=self.settings.weight is not None)
            metrics = [scopes.metrics(shown, figures), scopes.metrics(shown, by_event, names.events)]
            tables = {"gain": gain, "gain_quantiles": summaries.quantile_rows()}
            if isinstance(tally, Mistakes):
                metrics.append(tally.metrics(scopes))
                tables["confusion"] = tally.confusion(scopes, self.cases.classes)
            if prices := Prices.of(self.settings):
                metrics += profit_metrics(prices, summaries, shown, self.ranking.events, self._scan_test_rows)
        return Measured(tables | {"metrics": pa.concat_tables(metrics)}, summaries, shown, tally)

    @property
    def _most_points(self) -> int:
        return self.settings.max_points or 2**52

    def _scan_test_rows(self, count: Callable[..., Any]) -> Any:
        data = self.data if isinstance(self.data, pa.Table) else self.data.where(self.test_sql)
        return scanned(data, self.rows, self.ranking, count)


def warm_up() -> None:
    """Compiles the kernels that every curve needs."""
    buckets = Buckets.single(np.zeros(1, np.int32), 1)
    entries = Entries(np.zeros((1, 2), np.int32), np.eye(1, 2), np.arange(2, dtype=np.int32))
    _sums_and_points(unpack(list(pack(entries, buckets)), buckets, 0), 2, 2, None, False, None)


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
    bucket: Thresholds, most_points: int, quantiles: int, prices: Prices | None, of_amount: bool, folder: Place | None
) -> tuple[BucketSums, points.Points]:
    """The sums come from every threshold, before any thinning."""
    perfect = None
    if of_amount:
        # Each scope has a second curve, in which the amount ranks itself. Only its area is kept.
        bucket, ideal = bucket.of_event(0, 2), bucket.of_event(1, 2)
        perfect = ideal.curves, kernels.trace(ideal.table, ideal.starts, ideal.above, ideal.totals, 2, True)[0][:, 0]
    table, starts, above, totals = bucket.table, bucket.starts, bucket.above, bucket.totals
    sums, steps = kernels.trace(table, starts, above, totals, most_points, of_amount)
    before, cases = (counts[:, 1].copy() if of_amount else counts.sum(axis=1) for counts in (above, totals))
    edges = np.outer(cases, np.arange(1, quantiles + 1) / quantiles)
    slices = kernels.slice_up(table, starts, before, edges, of_amount)[:3].transpose(1, 2, 0)
    out_of_range = (table[0, starts[:-1]] > 1) | (table[0, starts[1:] - 1] < 0)
    best = kernels.most_profitable(table, starts, above, *prices, of_amount) if prices else np.zeros((len(above), 4))
    parts = BucketSums(bucket.curves, bucket.own, sums, slices, out_of_range, best, perfect)
    return parts, points.bucket_points(bucket, steps, most_points, folder)
