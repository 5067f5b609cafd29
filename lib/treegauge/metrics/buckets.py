"""Cuts the curves into buckets that one task can sort. Where the cuts fall changes no result."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from treegauge.kernels import ranking


class Entries(NamedTuple):
    """Some rows, as arrays. Each row enters one curve for each event and slicing (all cases, and each --by)."""

    scopes: np.ndarray
    """Slicings × rows. A curve's number is scope * events + event."""
    scores: np.ndarray
    """Events × rows."""
    classes: np.ndarray
    """-1 for a row without a response."""
    weights: np.ndarray | None = None
    nodes: pa.ListArray | None = None
    """The terminal nodes that each row stands for."""
    tally: Any = None
    """Whatever else is counted in the same scan. Tallies add up with `+`."""
    amounts: np.ndarray | None = None
    """For the gain of an amount."""
    carried: np.ndarray | None = None
    """A value that stays with each entry while it is sorted."""


@dataclass(frozen=True)
class Buckets:
    """A slot is a range of one curve's scores, and a bucket is a range of slots.

    The slots are in order of curve, then of falling score.
    """

    events: np.ndarray
    """The class of each event."""
    first: np.ndarray
    """Each curve's first slot, and at the end the number of slots."""
    tops: np.ndarray
    """Each slot's highest score."""
    bounds: np.ndarray
    """Each bucket's first slot, and at the end the number of slots."""

    def __len__(self) -> int:
        return len(self.bounds) - 1

    def curves_of(self, slots: np.ndarray) -> np.ndarray:
        return np.searchsorted(self.first, slots, "right") - 1

    def locate(self, entries: Entries) -> tuple[np.ndarray, np.ndarray]:
        """The entries' codes, as in `kernels.ranking`, and how many have each."""
        return ranking.locate(entries.scopes, entries.scores, entries.classes, self.events, self.first, self.tops)

    def sums(self, codes: np.ndarray, values: np.ndarray) -> np.ndarray:
        """The sum of the rows' values for each code."""
        spread = np.broadcast_to(values, codes.shape).ravel()
        return np.bincount(codes.ravel() + 1, spread, 4 * len(self.tops) + 1)[1:].astype(float)

    @classmethod
    def single(cls, events: np.ndarray, curves: int) -> Buckets:
        return cls(events, np.arange(curves + 1), np.full(curves, np.inf), np.array([0, curves]))

    @classmethod
    def from_sample(cls, events: np.ndarray, curves: int, sample: Entries, per_bucket: int) -> Buckets:
        """Buckets that hold about so many of the sample's entries."""
        shape = (len(sample.scopes), *sample.scores.shape)
        curve = (sample.scopes[:, None].astype(np.int64) * len(events) + np.arange(len(events))[:, None]).ravel()
        curve, score = curve[curve >= 0], np.broadcast_to(sample.scores, shape).ravel()[curve >= 0] + 0.0
        order = np.lexsort((-score, curve))
        curve, score = curve[order], score[order]
        rank = np.arange(len(curve)) - np.searchsorted(curve, curve)
        # A score common enough to fill a bucket becomes a slot's top. Entries at a top are counted, not shuffled.
        cuts = np.flatnonzero((rank % per_bucket == 0) & (rank > 0))
        distinct = np.cumsum(np.r_[True, (curve[1:] != curve[:-1]) | (score[1:] != score[:-1])])[: len(curve)]
        cuts = np.searchsorted(distinct, np.unique(distinct[cuts]))

        first = np.r_[0, np.cumsum(1 + np.bincount(curve[cuts], minlength=curves))]
        tops = np.full(first[-1], np.inf)
        tops[curve[cuts] + np.arange(len(cuts)) + 1] = score[cuts]
        slot = curve + np.searchsorted(cuts, np.arange(len(curve)), "right")
        # The added share allows for curves that the sample missed.
        sizes = np.bincount(slot[score != tops[slot]], minlength=len(tops)) + (len(curve) + 1) / (20 * len(tops))
        bucket = (np.cumsum(sizes) - sizes / 2) // per_bucket
        return cls(events, first, tops, np.r_[0, np.flatnonzero(np.diff(bucket)) + 1, len(tops)])
