"""The figures of whole curves, from the sums that the buckets give for their parts."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from treegauge.kernels.ranking import SUMS
from treegauge.metrics.scopes import CurveNames, labelled_table

Z_95 = 1.959963984540054


class BucketSums(NamedTuple):
    """One bucket's sums, with a row for each part of a curve."""

    curves: np.ndarray
    own: np.ndarray
    sums: np.ndarray
    slices: np.ndarray
    """Parts × quantiles × (threshold, events, scores)."""
    out_of_range: np.ndarray
    """Whether a score lies outside [0, 1]."""
    best: np.ndarray
    """As `kernels.ranking.most_profitable` gives it."""
    perfect: tuple[np.ndarray, np.ndarray] | None
    """For an amount: the curves of its perfect ranking that have parts here, and the parts' areas."""


@dataclass(frozen=True)
class Summaries:
    """Every curve of every scope, including those without cases."""

    names: CurveNames
    events: np.ndarray
    others: np.ndarray
    sums: dict[str, np.ndarray]
    slices: np.ndarray
    probabilities: np.ndarray
    """1 where the event's scores are probabilities, else NaN. Multiplying by it nulls the figures that need them."""
    best: np.ndarray
    perfect_area: np.ndarray

    @classmethod
    def of(cls, buckets: Sequence[BucketSums], names: CurveNames) -> Summaries:
        count, ks = len(names), SUMS.index("ks")
        own, sums = np.zeros((count, 2)), np.zeros((count, len(SUMS)))
        slices = np.zeros((count, *buckets[0].slices.shape[1:]))
        slices[..., 0], probabilities = -np.inf, np.full(len(names.events), np.nan if names.of_amount else 1.0)
        best, perfect_area = np.zeros((count, 4)), np.zeros(count)
        for parts in buckets:
            own[parts.curves] += parts.own
            for merged, part, largest in ((sums, parts.sums, ks), (slices, parts.slices, 0)):
                before = merged[parts.curves]
                merged[parts.curves] = before + part
                merged[parts.curves, ..., largest] = np.maximum(before[..., largest], part[..., largest])
            probabilities[parts.curves[parts.out_of_range] % len(names.events)] = np.nan
            better = parts.best[:, 0] > best[parts.curves, 0]
            best[parts.curves[better]] = parts.best[better]
            if parts.perfect is not None:
                np.add.at(perfect_area, *parts.perfect)
        by_name, probabilities = dict(zip(SUMS, sums.T, strict=True)), np.tile(probabilities, len(names.scopes))
        return cls(names, own[:, 0], own[:, 1], by_name, slices, probabilities, best, perfect_area)

    @property
    def cases(self) -> np.ndarray:
        return self.others if self.names.of_amount else self.events + self.others

    @property
    def auc(self) -> np.ndarray:
        with np.errstate(all="ignore"):
            return np.minimum(self.sums["area"] / self.events / self.others, np.nan if self.names.of_amount else 1.0)

    def figures(self, *, weighted: bool) -> dict[str, np.ndarray]:
        """The rows of `metrics` for a curve: by metric name, a value for each curve."""
        events, others, sums, auc = self.events, self.others, self.sums, self.auc
        variance = sum(
            np.where(count > 1, np.maximum(sums[squares] / count - auc**2, 0) / (count - 1), np.nan)
            for squares, count in (("event_squares", events), ("other_squares", others))
        )
        margin = np.nan if weighted else Z_95 * np.sqrt(variance)
        return {
            "events": events,
            "auc": auc,
            "auc_lower": np.maximum(auc - margin, 0),
            "auc_upper": np.minimum(auc + margin, 1),
            "ks": np.where(np.isnan(auc), np.nan, np.minimum(sums["ks"], 1)),
            "top_decile_lift": 10 * sums["top_decile"] / events,
            "log_loss": self.probabilities * (sums["event_loss"] + sums["other_loss"]) / self.cases,
            "brier": self.probabilities * sums["brier"] / self.cases,
            "mean_probability": self.probabilities * self.slices[..., 2].sum(axis=1) / self.cases,
        } | ({"gini": self._gini()} if self.names.of_amount else {})

    def _gini(self) -> np.ndarray:
        own, perfect = (area / self.events / self.cases - 0.5 for area in (self.sums["area"], self.perfect_area))
        # Where all amounts are equal, no ranking is better than another, and only rounding is left.
        return np.where(perfect > 1e-12, np.clip(own / perfect, -1, 1), np.nan)

    def log_loss_over_classes(self) -> np.ndarray:
        """By scope, where every class is an event."""
        losses = self.probabilities * self.sums["event_loss"] / self.cases
        return losses.reshape(-1, len(self.names.events)).sum(axis=1)

    def quantile_rows(self) -> pa.Table:
        curves, count = np.flatnonzero(self.cases), self.slices.shape[1]
        threshold, events, scores = self.slices[curves].transpose(2, 0, 1)
        number, cases, found = np.arange(1, count + 1), self.cases[curves, None], events.cumsum(axis=1)
        all_events = found[:, -1:]
        figures = {
            "quantile_number": number,
            "threshold": threshold,
            "cases": cases / count,
            "events": events,
            "mean_probability": self.probabilities[curves, None] * scores / (cases / count),
            "cum_data_pct": 100 * number / count,
            "gain_pct": 100 * (found / all_events),
            "lift": (events / (cases / count)) / (all_events / cases),
            "cum_lift": (found / (cases * (number / count))) / (all_events / cases),
        }
        columns = {name: np.broadcast_to(values, events.shape).ravel() for name, values in figures.items()}
        return labelled_table("gain_quantiles", self.names.of(np.repeat(curves, count)), columns)
