"""What acting on the cases at or above a threshold earns."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from treegauge.metrics.buckets import Entries
from treegauge.metrics.summaries import Summaries
lazy from treegauge.settings.shared import Analysis


class Prices(NamedTuple):
    benefit: float
    cost: float

    @classmethod
    def of(cls, settings: Analysis) -> Prices | None:
        return None if settings.benefit is None or settings.cost is None else cls(settings.benefit, settings.cost)

    def profit(self, events: np.ndarray, cases: np.ndarray) -> np.ndarray:
        return self.benefit * events - self.cost * cases


def profit_metrics(
    prices: Prices, summaries: Summaries, shown: np.ndarray, events: np.ndarray, scan_test_rows: Callable[..., Any]
) -> list[pa.Table]:
    """`events` are the classes of the events, and `scan_test_rows` adds up a function of those rows' entries."""
    names, scopes, (merit, threshold, hits, cases) = summaries.names, summaries.names.scopes, summaries.best.T
    defined, threshold = np.where(summaries.cases > 0, 1, np.nan), np.where(merit > 0, threshold, np.nan)
    best = {
        "best_profit": defined * prices.profit(hits, cases),
        "best_threshold": threshold,
        "best_data_pct": 100 * np.minimum(cases / summaries.cases, 1),
    }
    metrics = [scopes.metrics(shown, best, names.events)]
    is_test = np.array([name.startswith("test") for name in scopes.validations])
    if is_test.any() and not is_test.all():
        # With nodes there are two test validations. The last, `test_as_trained`, uses the training rates.
        training, test, shape = is_test.argmin(), np.flatnonzero(is_test)[-1], (len(is_test), -1)
        thresholds = np.full(len(names), np.nan)
        thresholds.reshape(shape)[test] = threshold.reshape(shape)[training]
        reached = scan_test_rows(partial(_reached, thresholds, events[: len(names.events)]))
        profit = defined * (0 if reached is None else prices.profit(*reached))
        profit = np.tile(profit.reshape(shape)[test] * defined.reshape(shape)[training], len(is_test))
        tested = shown[is_test[shown // scopes.per_validation]]
        metrics.append(scopes.metrics(tested, {"profit": profit}, names.events))
    return metrics


def _reached(thresholds: np.ndarray, events: np.ndarray, entries: Entries) -> np.ndarray:
    """The events and the cases at or above each curve's threshold. A NaN threshold selects nothing."""
    sums = np.zeros((2, len(thresholds)))
    for place, event in enumerate(events):
        outcomes = entries.classes == event if entries.amounts is None else entries.amounts
        for scope in entries.scopes:
            curves = scope * len(events) + place
            rows = np.flatnonzero((scope >= 0) & (entries.scores[place] >= thresholds[curves]))
            weights = np.ones(len(rows)) if entries.weights is None else entries.weights[rows]
            sums += [
                np.bincount(curves[rows], values, len(thresholds)) for values in (weights * outcomes[rows], weights)
            ]
    return sums
