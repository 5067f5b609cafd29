"""Two scores on the same rows: the curves of both, and DeLong's paired test of their AUCs.

An entry's placement is the number of entries of the other kind that outrank it, a tie counting half. The test needs
each entry's placements under both scores. So entries are sorted by the first score while they carry the second, and
then by the second while they carry their first placement. That takes one scan and two shuffles.
"""

import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame

from treegauge.metrics import sorting
from treegauge.metrics.buckets import Buckets, Entries
from treegauge.metrics.curves import Curves, Measured
from treegauge.metrics.summaries import Z_95
from treegauge.metrics.thresholds import Thresholds, pack, unpack
from treegauge.spark.exchange import Inbox, Messages, Round

type Finish = Callable[[Thresholds], Any]
type Sorted = tuple[list[Any], Any]


class Placed(NamedTuple):
    """Some entries."""

    curves: np.ndarray
    is_other: np.ndarray
    placements: np.ndarray
    carried: np.ndarray


class Tied(NamedTuple):
    """Entries at a slot's top, which no bucket gets. They are dealt out evenly, so that ties cause no skew."""

    runs: np.ndarray
    carried: np.ndarray
    outranking: np.ndarray
    """Finite tops × 2: the events and others of the whole packing that outrank the top. The packings' counts add up."""


def compare(first: Curves, second: Curves, *, paired: bool) -> tuple[Measured, Measured]:
    """If `paired`, the first's entries carry the second score. Otherwise the interval and p are null."""
    squares = np.full((len(first.names), 2), np.nan)
    if paired:
        assert not isinstance(first.data, pa.Table)
        by_first, by_second = _sort_twice(first.data, first.rows, first.ranking, first.finisher(), second.finisher())
        one, other, squares = first.measured(*by_first), second.measured(by_second[0], None), by_second[1]
    else:
        one, other = first.measure(), second.measure()
    events, others = one.summaries.events, one.summaries.others
    difference = one.summaries.auc - other.summaries.auc
    with np.errstate(all="ignore"):
        variance = sum(
            np.where(own > 1, np.maximum(summed / opposed**2 / own - difference**2, 0) / (own - 1), np.nan)
            for summed, own, opposed in ((squares[:, 0], events, others), (squares[:, 1], others, events))
        )
        error = np.sqrt(variance)
        # Scores that rank alike have neither a difference nor any error.
        z = np.where((difference == 0) & (error == 0), 0, abs(difference) / error)
    figures = {
        "auc_difference": difference,
        "auc_difference_lower": np.maximum(difference - Z_95 * error, -1),
        "auc_difference_upper": np.minimum(difference + Z_95 * error, 1),
        "auc_difference_p": np.array([math.erfc(value / math.sqrt(2)) for value in z]),
    }
    return one.with_figures(figures), other


def _sort_twice(
    data: DataFrame, rows: int, ranking: sorting.Ranking, finish_first: Finish, finish_second: Finish
) -> tuple[Sorted, Sorted]:
    """As `sort_curves` for each score. The second's tally is curves × 2: the squared differences of the placements."""
    curves, event = ranking.curves, ranking.events[0]

    def turned(placed: list[Placed]) -> Entries:
        scopes, is_other, placements, scores = map(np.concatenate, zip(*placed, strict=True))
        return Entries(scopes[None], scores[None], event + is_other.astype(np.int32), carried=placements)

    def squares(placed: Placed) -> np.ndarray:
        gaps = placed.placements - placed.carried
        return np.bincount(2 * placed.curves + placed.is_other, gaps * gaps, 2 * curves).reshape(-1, 2).astype(float)

    if sorting.is_small(ranking, rows):
        entries, single = ranking.read(data.toArrow()), Buckets.single(ranking.events, curves)
        one = unpack(list(pack(entries, single)), single, 0)
        other = unpack(list(pack(turned([_placed(one)]), single)), single, 0)
        return ([finish_first(one)], entries.tally), ([finish_second(other)], squares(_placed(other)))

    sample, per_bucket = sorting.sample(data, rows, ranking)
    first, second = (
        Buckets.from_sample(ranking.events, curves, sample._replace(scores=np.atleast_2d(scores)), per_bucket)
        for scores in (sample.scores, np.asarray(sample.carried))
    )
    # An entry that carries a value takes twice the room.
    tasks = sorting.tasks_for(data, 2 * rows * ranking.entries_per_row)

    def pass_on(inbox: Inbox) -> Messages:
        messages, answers = dict(sorting.unpickled(inbox)), dict[int, Any]()
        tally = sorting.total(messages.pop(sorting.TALLY, []))
        if messages:
            placed = turned([*_opened(messages, first, finish_first, answers)])
            yield from sorting.pickled(_addressed(placed, second, tasks))
        yield from sorting.pickled([(sorting.TALLY, (answers, tally))])

    def receive(inbox: Inbox) -> tuple[list[Any], tuple[dict[int, Any], Any]]:
        messages, answers = dict(sorting.unpickled(inbox)), dict[int, Any]()
        earlier = messages.pop(sorting.TALLY, [])
        return earlier, (answers, sorting.total(map(squares, _opened(messages, second, finish_second, answers))))

    rounds = Round(tasks, pass_on), Round(tasks, receive)
    by_task = sorting.shuffled(data, ranking, first, lambda entries: _addressed(entries, first, tasks), *rounds)
    by_first = sorting.collated([report for earlier, _ in by_task for report in earlier])
    if not by_first[0]:
        return _sort_twice(data.limit(0), 0, ranking, finish_first, finish_second)
    return by_first, sorting.collated([own for _, own in by_task])


def _addressed(entries: Entries, buckets: Buckets, tasks: int) -> Iterator[tuple[int, Any]]:
    """A chunk for each bucket, and at the addresses after theirs a share of the tied entries for each task."""
    codes, counts = located = buckets.locate(entries)
    yield from enumerate(pack(entries, buckets, located))
    tops, counts = np.flatnonzero(np.isfinite(buckets.tops)), counts.reshape(-1, 2, 2)
    before = counts.sum(axis=2).cumsum(axis=0) - counts.sum(axis=2)
    outranking = before[tops] - before[buckets.first[buckets.curves_of(tops)]] + counts[tops, :, 1] / 2
    tied = np.flatnonzero((codes & 1 == 1) & (codes >= 0))
    runs, carried = codes.ravel()[tied] >> 1, np.asarray(entries.carried).take(tied, mode="wrap")
    for task in range(tasks):
        yield len(buckets) + task, Tied(runs[task::tasks], carried[task::tasks], outranking)


def _opened(
    messages: dict[int, list[Any]], buckets: Buckets, finish: Finish, answers: dict[int, Any]
) -> Iterator[Placed]:
    """The entries at each address. What `finish` makes of each bucket is put into `answers`."""
    for address in sorted(messages):
        contents = messages.pop(address)
        if address < len(buckets):
            bucket = unpack(contents, buckets, address)
            answers[address] = finish(bucket)
            yield _placed(bucket)
            continue
        runs, carried, counts = zip(*contents, strict=True)
        run, outranking = np.concatenate(runs), np.zeros((len(buckets.tops), 2))
        outranking[np.isfinite(buckets.tops)] = sum(counts)
        curves = buckets.curves_of(np.arange(len(buckets.tops))).astype(np.int32)
        yield Placed(curves[run >> 1], run & 1 == 1, outranking.ravel()[run ^ 1], np.concatenate(carried))


def _placed(bucket: Thresholds) -> Placed:
    assert bucket.carried is not None
    (values, places, is_other), sizes = bucket.carried, np.diff(bucket.starts)
    counts = bucket.table[1:, : bucket.starts[-1]]
    # The running sums start again with each part, from what its curve has in earlier buckets.
    offsets = bucket.above - bucket.own.cumsum(axis=0) + bucket.own
    outranking = counts.cumsum(axis=1) - counts / 2 + np.repeat(offsets.T, sizes, axis=1)
    placements = outranking.ravel()[places + ~is_other * counts.shape[1]]
    return Placed(np.repeat(bucket.curves.astype(np.int32), sizes)[places], is_other, placements, values)
