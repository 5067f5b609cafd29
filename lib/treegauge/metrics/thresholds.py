"""Entries are packed into a chunk for each bucket, and a bucket's chunks become its table of thresholds."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from treegauge.kernels import ranking
from treegauge.metrics.buckets import Buckets, Entries


class Chunk(NamedTuple):
    values: np.ndarray
    """A row of scores and one for each of `extras`, in order of run. See `kernels.ranking` for runs and slots."""
    extras: list[str]
    """Those of `weights`, `amounts` and `carried` that the entries have."""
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


class Carried(NamedTuple):
    """The entries that were sent to a bucket, which are all but those at a slot's top."""

    values: np.ndarray
    places: np.ndarray
    """Of their thresholds in the table."""
    is_other: np.ndarray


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
    carried: Carried | None

    @property
    def totals(self) -> np.ndarray:
        return self.above + self.own + self.below

    def of_event(self, event: int, events: int) -> Thresholds:
        """One event's parts, with the curves numbered as if there were no other."""
        parts, sizes = self.curves % events == event, np.diff(self.starts)
        kept, nodes = np.repeat(parts, sizes), self.nodes
        if nodes is not None:
            nodes = nodes.filter(kept[nodes["place"].to_numpy()])
            nodes = nodes.set_column(0, "place", pa.array(np.cumsum(kept)[nodes["place"].to_numpy()] - 1))
        return replace(
            self,
            curves=self.curves[parts] // events,
            starts=np.r_[0, np.cumsum(sizes[parts])],
            table=self.table if parts.all() else self.table.take(np.flatnonzero(kept), axis=1),
            above=self.above[parts],
            own=self.own[parts],
            below=self.below[parts],
            nodes=nodes,
        )


def pack(entries: Entries, buckets: Buckets, located: tuple[np.ndarray, np.ndarray] | None = None) -> Iterator[Chunk]:
    """One chunk for each bucket, in order. A caller that has `located` the entries spares that step."""
    codes, counts = located or buckets.locate(entries)
    extras = [name for name in ("weights", "amounts", "carried") if getattr(entries, name) is not None]
    columns = [entries.scores, *(np.asarray(getattr(entries, name), float)[None] for name in extras)]
    weights, amounts, sizes = entries.weights, entries.amounts, counts[::2]
    sums = (counts.astype(float) if weights is None else buckets.sums(codes, weights)).reshape(-1, 2, 2)
    if amounts is not None:
        sums[:, 1] += sums[:, 0]
        sums[:, 0] = buckets.sums(codes, amounts if weights is None else weights * amounts).reshape(-1, 2, 2)[:, 0]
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
            extras,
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
        _sort(values[:, starts[run] : starts[run + 1]])

    slots = np.arange(*buckets.bounds[bucket : bucket + 2])
    at_top, above, below = (sum(getattr(chunk, name) for chunk in chunks) for name in ("at_top", "above", "below"))
    table = np.empty((3, starts[-1] + np.count_nonzero(np.any(at_top, axis=1))))
    extras = dict(zip(chunks[0].extras, values[1:], strict=True))
    weights, amounts, carried = (extras.get(name, np.empty(0)) for name in ("weights", "amounts", "carried"))
    places = np.empty(len(carried), np.int64)
    firsts = ranking.merge_runs(
        values[0], weights, amounts, starts, buckets.tops[slots], np.ascontiguousarray(at_top), table, places
    )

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
        Carried(carried, places, np.repeat(np.arange(len(sizes)) % 2 == 1, sizes)) if "carried" in extras else None,
    )


def _sort(run: np.ndarray) -> None:
    """Sort the columns by the first row. A plain sort is much quicker, and will do if the rest are zero or copies."""
    scores, extras = run[0], [row for row in run[1:] if row[0] or row.any()]
    if all(row[0] == scores[0] and np.array_equal(row, scores) for row in extras):
        scores.sort()
        for row in extras:
            row[:] = scores
    else:
        run[:] = run.take(scores.argsort(), axis=1)
