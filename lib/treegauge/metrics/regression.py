"""The errors of predicted numbers: `metrics` and `residuals`."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame

from treegauge.kernels.ranking import slice_up
from treegauge.metrics.buckets import Entries
from treegauge.metrics.moments import Moments
from treegauge.metrics.scopes import Scopes, labelled_table, numbers, weights_of
from treegauge.metrics.scores import validation_places
from treegauge.metrics.sorting import Ranking, sort_curves
from treegauge.metrics.thresholds import Thresholds
from treegauge.output.schemas import Tables
from treegauge.spark.tasks import Scan
lazy from treegauge.data.cases import Cases

LARGEST_PCT = np.array([1, 2, 2.5, 3, 4, 5, 7.5, 10, 15])


@dataclass(frozen=True)
class Errors:
    """Sums by scope."""

    response: Moments
    lowest: np.ndarray
    highest: np.ndarray
    sums: np.ndarray
    """Of squared, absolute and relative errors, and of the cases that have the last."""

    @classmethod
    def count(
        cls, scopes: int, scope: np.ndarray, y: np.ndarray, miss: np.ndarray, weights: np.ndarray, origin: float
    ) -> Errors:
        place = scope.ravel().astype(np.intp)
        y, miss, weights = (np.tile(values, len(scope)) for values in (y, miss, weights))

        def total(values: np.ndarray | float) -> np.ndarray:
            return np.bincount(place, weights * values, scopes).astype(float)

        cases, lowest, highest = total(1.0), np.full(scopes, np.inf), np.full(scopes, -np.inf)
        np.minimum.at(lowest, place, y)
        np.maximum.at(highest, place, y)
        mean = _share(total(y - origin), cases)
        sums = np.stack([total(miss**2), total(miss), total(_share(miss, abs(y))), total(y != 0)])
        return cls(Moments(cases, mean, total((y - origin - mean[place]) ** 2)), lowest, highest, sums)

    def __add__(self, other: Errors) -> Errors:
        return Errors(
            self.response.pooled(other.response),
            np.minimum(self.lowest, other.lowest),
            np.maximum(self.highest, other.highest),
            self.sums + other.sums,
        )

    def figures(self) -> dict[str, np.ndarray]:
        squared, absolute, relative, not_zero = self.sums
        return {
            "cases": self.response.weight,
            "r2": np.where(self.lowest < self.highest, 1 - squared / self.response.squares, np.nan),
            "mse": squared / self.response.weight,
            "rmse": np.sqrt(squared / self.response.weight),
            "mad": absolute / self.response.weight,
            "mape": relative / not_zero,
        }


def _share(part: np.ndarray, whole: np.ndarray) -> np.ndarray:
    return np.divide(part, whole, out=np.zeros(len(part)), where=whole != 0)


def regression_tables(frame: DataFrame, cases: Cases, validations: Sequence[str], scan: Scan | None) -> Tables:
    """The frame is as for `score_curves`, with `prediction`. The sizes of the residuals are sorted as scores are."""
    scopes, weighted = Scopes(tuple(validations), cases.segments), "weight" in frame.columns
    origin = min(max(0.0, cases.response_range[0]), cases.response_range[1]) if cases.response_range else 0.0
    optional = ["weight"] if weighted else []
    if len(validations) > 1:
        optional.append("validation")

    def read(table: pa.Table) -> Entries:
        (y, predicted), weights = numbers(table, ["response", "prediction"]), weights_of(table)
        scope = scopes.of(table, validation_places(table))
        with np.errstate(all="ignore"):
            miss = abs(y - predicted)
            errors = Errors.count(len(scopes), scope, y, miss, np.ones(len(y)) if weights is None else weights, origin)
        return Entries(
            scope[:1] // scopes.per_validation, miss[None], np.zeros(len(y), np.int32), weights, None, errors
        )

    def edges(totals: np.ndarray) -> np.ndarray:
        # Weights need not count whole rows, so there is nothing to round up to.
        shares = np.outer(totals, LARGEST_PCT) / 100
        return shares if weighted else np.ceil(shares)

    def finish(part: Thresholds) -> np.ndarray:
        sums = np.zeros((2, len(validations), len(LARGEST_PCT)))
        before = part.above[:, 0].copy()
        sums[:, part.curves] = slice_up(part.table, part.starts, before, edges(part.totals[:, 0]), False)[2:]
        return sums

    ranking = Ranking(read, np.zeros(1, np.int32), len(validations), 1 + len(scopes.segments), scan)
    frame = frame.select("response", "prediction", *scopes.columns, *optional)
    slices, errors = sort_curves(frame, cases.rows_used, ranking, finish)

    judged = np.flatnonzero(errors.response.weight[scopes.overall])
    whole = judged * scopes.per_validation
    absolute, squared = np.sum(slices, axis=0)[:, judged].cumsum(axis=2)
    with np.errstate(all="ignore"):
        figures = errors.figures() | {"unlabelled_cases": scopes.unlabelled(cases)}
        residuals = {
            "data_pct": np.tile(LARGEST_PCT, len(judged)),
            "cases": edges(errors.response.weight[whole]).ravel(),
            "mse_pct": (100 * squared / errors.sums[0, whole, None]).ravel(),
            "mad_pct": (100 * absolute / errors.sums[1, whole, None]).ravel(),
        }
    return {
        "metrics": scopes.metrics(scopes.shown(figures), figures),
        "residuals": labelled_table("residuals", scopes.labels(np.repeat(whole, len(LARGEST_PCT))), residuals),
    }
