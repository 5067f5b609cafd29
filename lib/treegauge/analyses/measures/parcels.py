"""Entries are packed into a parcel for each bucket, and a bucket's parcels become its table of thresholds."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from treegauge.analyses.measures.buckets import Buckets, Entries
from treegauge.kernels import ranking


class Parcel(NamedTuple):
    values: np.ndarray
    """Rows of scores, then of any weights and nodes, in order of run."""
    sizes: np.ndarray
    at_top: np.ndarray
    """Slots × 2: the events and others whose score is the slot's top."""
    above: np.ndarray
    """The events and others that the bucket's first curve has in earlier buckets."""
    below: np.ndarray
    """Those that its last curve has in later ones."""


@dataclass(frozen=True)
class Thresholds:
    """One bucket's parts of some curves."""

    curves: np.ndarray
    starts: np.ndarray
    """Each part's first threshold, and at the end their number."""
    table: np.ndarray
    """Rows of thresholds, events and others, with room for true and false positives."""
    above: np.ndarray
    own: np.ndarray
    below: np.ndarray
    """Each is parts × 2: the events and others of the curve, before this bucket, in it and after it."""
    nodes: np.ndarray | None
    """2 × pairs: the place of a threshold, and a node that has it."""

    @property
    def totals(self) -> np.ndarray:
        return self.above + self.own + self.below


def pack(entries: Entries, buckets: Buckets) -> Iterator[Parcel]:
    """One parcel for each bucket, in order."""
    codes, counts = ranking.locate(
        entries.scopes, entries.scores, entries.classes, buckets.events, buckets.first, buckets.tops
    )
    columns = [entries.scores]
    weights = (
        np.ones(len(entries.classes)) if entries.weights is None and entries.nodes is not None else entries.weights
    )
    if entries.nodes is not None:
        counts = _send_a_case_of_each_node(codes, entries.nodes, len(counts))
    sums = counts.astype(float)
    if weights is not None:
        columns += [column[None].astype(float) for column in (weights, entries.nodes) if column is not None]
        sums = np.bincount(codes.ravel() + 1, np.broadcast_to(weights, codes.shape).ravel(), len(counts) + 1)[1:]
    sums, sizes = sums.reshape(-1, 2, 2).astype(float), counts[::2]
    starts = np.r_[0, np.cumsum(sizes)]
    values = np.empty((len(columns), starts[-1]))
    for column, into in zip(columns, values, strict=True):
        ranking.scatter(codes, column, starts, into)

    by_slot, lows, highs = sums.sum(axis=2), buckets.bounds[:-1], buckets.bounds[1:]
    curve_starts, curve_ends = buckets.first[buckets.curves_of(lows)], buckets.first[buckets.curves_of(highs - 1) + 1]
    for curve_start, low, high, curve_end in zip(curve_starts, lows, highs, curve_ends, strict=True):
        yield Parcel(
            np.ascontiguousarray(values[:, starts[2 * low] : starts[2 * high]]),
            sizes[2 * low : 2 * high].astype(np.int32),
            sums[low:high, :, 1],
            by_slot[curve_start:low].sum(axis=0),
            by_slot[high:curve_end].sum(axis=0),
        )


def _send_a_case_of_each_node(codes: np.ndarray, nodes: np.ndarray, size: int) -> np.ndarray:
    """Entries at a top are only counted, which would lose their nodes. Returns the new counts by code."""
    flat = codes.ravel()
    at_top = np.flatnonzero((flat > 0) & (flat & 1 == 1))
    _, firsts = np.unique(flat[at_top].astype(np.int64) << 32 | nodes[at_top % len(nodes)], return_index=True)
    flat[at_top[firsts]] -= 1
    return np.bincount(flat + 1, minlength=size + 1)[1:]


def unpack(parcels: list[Parcel], buckets: Buckets, bucket: int) -> Thresholds:
    sizes = np.sum([parcel.sizes for parcel in parcels], axis=0, dtype=np.int64)
    starts = np.r_[0, np.cumsum(sizes)]
    values, ends = np.empty((len(parcels[0].values), starts[-1])), starts.copy()
    for parcel in parcels:
        ranking.append_runs(np.require(parcel.values, requirements="W"), parcel.sizes, ends, values)
    for run in np.flatnonzero(sizes > 1):
        entries = values[:, starts[run] : starts[run + 1]]
        if len(values) == 1:
            entries[0].sort()
        else:
            entries[:] = entries.take(entries[0].argsort(), axis=1)

    slots = np.arange(*buckets.bounds[bucket : bucket + 2])
    at_top, above, below = (np.sum([parcel[field] for parcel in parcels], axis=0) for field in (2, 3, 4))
    table = np.empty((5, starts[-1] + np.count_nonzero(at_top.any(axis=1))))
    points = np.empty(starts[-1] if len(values) == 3 else 0, np.int64)
    firsts = ranking.merge_runs(values, starts, buckets.tops[slots], np.ascontiguousarray(at_top), table, points)

    curves = buckets.curves_of(slots)
    filled = np.flatnonzero(np.diff(firsts))
    present, opening = np.unique(curves[filled], return_index=True)
    part_starts = np.r_[firsts[filled[opening]], firsts[-1]]
    return Thresholds(
        present,
        part_starts,
        table,
        np.outer(present == curves[0], above),
        np.column_stack([np.add.reduceat(row[: firsts[-1]], part_starts[:-1]) for row in table[1:3]]),
        np.outer(present == curves[-1], below),
        np.stack([points, values[2].astype(np.int64)]) if len(values) == 3 else None,
    )
