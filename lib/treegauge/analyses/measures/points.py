"""The rows of `gain`: thresholds, thinned where a curve has too many, with every rate."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from treegauge.analyses.measures.scopes import Scopes, labelled_table


@dataclass(frozen=True)
class Points:
    curves: np.ndarray
    table: np.ndarray
    """Rows of thresholds, events, others, true positives and false positives."""
    kept: np.ndarray
    """Whether each stays if its curve is thinned."""
    nodes: np.ndarray | None
    """2 × pairs: the place of a point, and a node that it covers."""

    def __len__(self) -> int:
        return len(self.curves)

    def merged(self, ends: np.ndarray, start: int = 0) -> Points:
        """The points at some places, each covering those since the one before it."""
        stop = ends[-1] + 1 if len(ends) else 0
        table = self.table[:, ends]
        if len(ends) < stop - start:
            for row in (1, 2):
                table[row] = np.add.reduceat(self.table[row, :stop], np.r_[start, ends[:-1] + 1])
        nodes = self.nodes
        if nodes is not None:
            point, node = nodes[:, (nodes[0] >= start) & (nodes[0] < stop)]
            nodes = np.stack(np.divmod(np.unique(np.searchsorted(ends, point) << 32 | node), 1 << 32))
        return Points(self.curves[ends], table, self.kept[ends], nodes)

    def tail(self) -> Points:
        """What follows the last kept point, as one point or none."""
        start = np.flatnonzero(np.r_[True, self.kept])[-1]
        return self.merged(np.arange(start, len(self))[-1:], start)

    def __add__(self, later: Points) -> Points:
        nodes = None
        if self.nodes is not None and later.nodes is not None:
            nodes = np.hstack([self.nodes, later.nodes + np.array([[len(self)], [0]])])
        return Points(
            np.r_[self.curves, later.curves], np.hstack([self.table, later.table]), np.r_[self.kept, later.kept], nodes
        )


class Joining(NamedTuple):
    """What a bucket must know of the others to write its points."""

    curves: np.ndarray
    totals: np.ndarray
    thinned: np.ndarray
    points_before: int
    """Of its first curve."""
    carried: Points | None
    """That curve's thresholds in earlier buckets that no point covers yet."""


@dataclass(frozen=True)
class Names:
    scopes: Scopes
    events: Sequence[str]
    nodes: Sequence[str] = ()

    def of(self, curves: np.ndarray) -> dict[str, pa.Array]:
        scope, event = np.divmod(curves, len(self.events))
        return self.scopes.labels(scope) | {"event": pa.array(self.events, pa.string()).take(event)}


def gain_rows(points: Points, joining: Joining, names: Names) -> pa.Table:
    points = points if joining.carried is None else joining.carried + points
    part = np.searchsorted(joining.curves, points.curves)
    ends = np.flatnonzero(points.kept | ~joining.thinned[part])
    points, part = points.merged(ends), part[ends]
    threshold, events, others, hits, alarms = points.table
    all_events, all_others = joining.totals[part].T
    # Sums of fractional weights differ in their last digits, and yet a curve must end at exactly 100.
    for found, total in ((hits, all_events), (alarms, all_others)):
        np.copyto(found, total, where=found > total * (1 - 1e-12))
    number = np.arange(len(part)) - np.searchsorted(part, part) + 1 + np.where(part == 0, joining.points_before, 0)
    labels = names.of(points.curves)
    if points.nodes is not None:
        point, node = points.nodes
        starts = pa.array(np.searchsorted(point, np.arange(len(points) + 1)), pa.int32())
        labels["nodes"] = pc.binary_join(pa.ListArray.from_arrays(starts, pa.array(names.nodes).take(node)), ",")
    with np.errstate(all="ignore"):
        figures = {
            "point_number": number,
            "threshold": threshold,
            "true_positives": hits,
            "false_negatives": all_events - hits,
            "false_positives": alarms,
            "true_negatives": all_others - alarms,
            "data_pct": 100 * ((events + others) / (all_events + all_others)),
            "false_positive_pct": 100 * (alarms / all_others),
            **rates(events + others, events, hits + alarms, hits, all_events + all_others, all_events),
        }
    return labelled_table("gain", labels, figures)


def rates(
    cases: np.ndarray,
    events: np.ndarray,
    cum_cases: np.ndarray,
    cum_events: np.ndarray,
    all_cases: np.ndarray,
    all_events: np.ndarray,
) -> dict[str, np.ndarray]:
    """The columns that points and quantiles share."""
    return {
        "cases": cases,
        "events": events,
        "cum_data_pct": 100 * (cum_cases / all_cases),
        "gain_pct": 100 * (cum_events / all_events),
        "lift": (events / cases) / (all_events / all_cases),
        "cum_lift": (cum_events / cum_cases) / (all_events / all_cases),
    }
