"""Entries are packed into a chunk for each bucket, and a bucket's chunks become its table of thresholds."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from treegauge.kernels import ranking
from treegauge.metrics.buckets import Buckets, Entries


class Chunk(NamedTuple):
    values: np.ndarray
    """A row of scores and perhaps one of weights, in order of run. See `kernels.ranking` for runs and slots."""
    sizes: np.ndarray
    """The length of each run."""
    at_top: np.ndarray
    """Slots × 2: the events and others whose score is the slot's top."""
    above: np.ndarray
    """The events and others that the bucket's first curve has in earlier buckets."""
    below: np.ndarray
    """Those that its last curve has in later ones."""
    nodes: pa.Table | None
    """Each distinct `slot`, `score` and `node`."""


@dataclass(frozen=True)
class Thresholds:
    """One bucket's parts of some curves."""

    curves: np.ndarray
    starts: np.ndarray
    """Each part's first threshold, and at the end their number."""
    table: np.ndarray
    """Rows of thresholds, events and others."""
    above: np.ndarray
    own: np.ndarray
    below: np.ndarray
    """Each is parts × 2: the events and others of the curve, before this bucket, in it and after it."""
    nodes: pa.Table | None
    """The `place` of a threshold in the table, and a `node` that has it."""

    @property
    def totals(self) -> np.ndarray:
        return self.above + self.own + self.below


def pack(entries: Entries, buckets: Buckets) -> Iterator[Chunk]:
    """One chunk for each bucket, in order."""
    codes, counts = ranking.locate(
        entries.scopes, entries.scores, entries.classes, buckets.events, buckets.first, buckets.tops
    )
    columns, weights, sums = [entries.scores], entries.weights, counts.astype(float)
    if weights is not None:
        columns.append(weights[None].astype(float))
        sums = np.bincount(codes.ravel() + 1, np.broadcast_to(weights, codes.shape).ravel(), len(counts) + 1)[1:]
    sums, sizes = sums.reshape(-1, 2, 2).astype(float), counts[::2]
    starts = np.r_[0, np.cumsum(sizes)]
    values = np.empty((len(columns), starts[-1]))
    for column, into in zip(columns, values, strict=True):
        ranking.scatter(codes, column, starts, into)

    by_slot, lows, highs = sums.sum(axis=2), buckets.bounds[:-1], buckets.bounds[1:]
    curve_starts, curve_ends = buckets.first[buckets.curves_of(lows)], buckets.first[buckets.curves_of(highs - 1) + 1]
    nodes = _nodes_by_bucket(entries, codes, buckets)
    for curve_start, low, high, curve_end, own_nodes in zip(curve_starts, lows, highs, curve_ends, nodes, strict=True):
        yield Chunk(
            np.ascontiguousarray(values[:, starts[2 * low] : starts[2 * high]]),
            sizes[2 * low : 2 * high].astype(np.int32),
            sums[low:high, :, 1],
            by_slot[curve_start:low].sum(axis=0),
            by_slot[high:curve_end].sum(axis=0),
            own_nodes,
        )


def _nodes_by_bucket(entries: Entries, codes: np.ndarray, buckets: Buckets) -> list[pa.Table | None]:
    if entries.nodes is None:
        return [None] * len(buckets)
    row, node = pc.list_parent_indices(entries.nodes).to_numpy(), entries.nodes.flatten().cast(pa.string())
    tables = [
        pa.table({"slot": own[row] >> 2, "score": scores[row], "node": node})
        for slicing in codes
        for own, scores in zip(slicing, entries.scores, strict=True)
    ]
    distinct = pa.concat_tables(tables).group_by(["slot", "score", "node"]).aggregate([]).sort_by("slot")
    starts = np.searchsorted(distinct["slot"].to_numpy(), buckets.bounds)
    # A slice would be pickled with the whole table's buffers.
    return [distinct.take(np.arange(start, stop)) for start, stop in pairwise(starts)]


def unpack(chunks: list[Chunk], buckets: Buckets, bucket: int) -> Thresholds:
    sizes = np.sum([chunk.sizes for chunk in chunks], axis=0, dtype=np.int64)
    starts = np.r_[0, np.cumsum(sizes)]
    values, ends = np.empty((len(chunks[0].values), starts[-1])), starts.copy()
    for chunk in chunks:
        ranking.append_runs(np.require(chunk.values, requirements="W"), chunk.sizes, ends, values)
    for run in np.flatnonzero(sizes > 1):
        entries = values[:, starts[run] : starts[run + 1]]
        if len(values) == 1:
            entries[0].sort()
        else:
            entries[:] = entries.take(entries[0].argsort(), axis=1)

    slots = np.arange(*buckets.bounds[bucket : bucket + 2])
    at_top, above, below = (np.sum([chunk[field] for chunk in chunks], axis=0) for field in (2, 3, 4))
    table = np.empty((3, starts[-1] + np.count_nonzero(at_top.any(axis=1))))
    firsts = ranking.merge_runs(values, starts, buckets.tops[slots], np.ascontiguousarray(at_top), table)

    curves = buckets.curves_of(slots)
    filled = np.flatnonzero(np.diff(firsts))
    present, opening = np.unique(curves[filled], return_index=True)
    part_starts = np.r_[firsts[filled[opening]], firsts[-1]]
    nodes = None
    if chunks[0].nodes is not None:
        found = pa.concat_tables([chunk.nodes for chunk in chunks])
        # NumPy orders complex numbers by their real part and then the imaginary: here by slot, then by falling score.
        in_order = np.repeat(slots, np.diff(firsts)) - 1j * table[0, : firsts[-1]]
        place = np.searchsorted(in_order, found["slot"].to_numpy() - 1j * found["score"].to_numpy())
        nodes = pa.table({"place": place, "node": found["node"]})
    return Thresholds(
        present,
        part_starts,
        table,
        np.outer(present == curves[0], above),
        np.column_stack([np.add.reduceat(row[: firsts[-1]], part_starts[:-1]) for row in table[1:3]]),
        np.outer(present == curves[-1], below),
        nodes,
    )
