"""Samples under a cap on rows. A class that would get too few is oversampled, and its weights are lowered to match."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from treegauge.data.staging.blocks import Blocks, Rows, runs_holding
from treegauge.spark.tasks import even_ranges

ROWS_OF_A_CLASS = 10_000


def class_rates(counts: np.ndarray, size: float) -> tuple[float, np.ndarray]:
    """The share of its rows that a common class gives to a sample of this size, and the share that each class gives."""
    rate = size / counts.sum()
    if rate >= 1 or len(counts) == 1:
        return rate, np.full(len(counts), rate)
    # The rare classes together take at most half of the sample.
    least = np.minimum(counts, min(ROWS_OF_A_CLASS, size / (2 * len(counts))))
    is_rare = np.zeros(len(counts), bool)
    while (starved := ~is_rare & (rate * counts < least)).any():
        is_rare |= starved
        rate = (size - least[is_rare].sum()) / counts[~is_rare].sum()
    return rate, np.where(is_rare, least / np.maximum(counts, 1), rate)


class Piece(NamedTuple):
    """Of each class among a block's chosen rows: those from the `first` up to `stop`."""

    block: int
    first: np.ndarray
    stop: np.ndarray


class Run(NamedTuple):
    """A part of a sample that is itself a random sample."""

    pieces: list[Piece]
    plain_rows: int
    """Its first rows, which hold the classes in their true proportions. The extra rows of rare classes follow."""
    rows: int


@dataclass(frozen=True)
class Sample:
    """The rows with the smallest keys in each class."""

    plain: np.ndarray
    """Blocks × classes."""
    taken: np.ndarray
    """The same, with the extra rows."""
    factors: np.ndarray
    """What each class's weights are multiplied by."""

    @classmethod
    def of(cls, counts: np.ndarray, size: int) -> Sample:
        """`counts` is blocks × classes. A size of 0 takes all."""
        totals = counts.sum(axis=0)
        rate, rates = class_rates(totals, min(size or totals.sum(), totals.sum()))
        # Rounding the running total keeps the size exact.
        wanted = np.diff(np.rint(np.cumsum(totals * rates)), prepend=0).clip(max=totals).astype(np.int64)
        plain_wanted = np.where(rates > rate, np.minimum(np.ceil(totals * rate), wanted), wanted).astype(np.int64)
        plain, taken = (
            np.diff(np.minimum(counts.cumsum(axis=0), most), axis=0, prepend=0) for most in (plain_wanted, wanted)
        )
        return cls(plain, taken, rate / rates)

    def runs(self, size: int) -> list[Run]:
        """Of about so many rows each."""
        plain, extra = self.plain.sum(axis=1), (self.taken - self.plain).sum(axis=1)
        spans = runs_holding(plain, max(size * int(plain.sum()) // int(self.taken.sum()), 1))
        with_extra, runs = np.flatnonzero(extra), []
        dealt = even_ranges(len(with_extra), len(spans))
        for number, span in enumerate(spans):
            later = with_extra[dealt[number]] if number < len(dealt) else with_extra[:0]
            pieces = [Piece(at, 0 * self.plain[at], self.plain[at]) for at in span if plain[at]]
            pieces += [Piece(at, self.plain[at], self.taken[at]) for at in later.tolist()]
            runs.append(Run(pieces, int(plain[span].sum()), int(plain[span].sum() + extra[later].sum())))
        return runs


def read_runs(
    blocks: Blocks,
    runs: Sequence[Run],
    factors: np.ndarray,
    choose: Callable[[Rows], np.ndarray],
    read: Callable[..., np.ndarray],
) -> tuple[Rows, np.ndarray]:
    """In a task: the runs' rows, weighted back, and what `read` gives for them."""
    pieces = [piece for run in runs for piece in run.pieces]

    def in_piece(at: int, rows: Rows) -> np.ndarray:
        chosen, strata, taken = choose(rows), blocks.strata(rows), np.zeros(len(rows.key), bool)
        for label in np.flatnonzero(pieces[at].stop > pieces[at].first):
            taken[np.flatnonzero(chosen & (strata == label))[pieces[at].first[label] : pieces[at].stop[label]]] = True
        return taken

    rows, matrix = blocks.select([piece.block for piece in pieces], in_piece, sum(run.rows for run in runs), read)
    return rows._replace(weight=rows.weight * factors[blocks.strata(rows)]), matrix
