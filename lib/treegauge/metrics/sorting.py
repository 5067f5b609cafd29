"""Sorts every curve's cases by score, with one scan and one shuffle, or on the driver where they are few."""

import math
import pickle
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame

from treegauge.metrics.buckets import Buckets, Entries
from treegauge.metrics.thresholds import Thresholds, pack, unpack
from treegauge.spark.exchange import Inbox, Messages, Round, exchange
from treegauge.spark.session import cores, tuned_scan
from treegauge.spark.tasks import PythonStep, Scan, each_partition, gathered, task_count

# These count entries, and size the work without changing any result.
ON_DRIVER = 1_000_000
PER_PACKING = 1_000_000
PER_BUCKET = 500_000
PER_TASK = 4_000_000
_USUAL_MOST_BUCKETS = 4_096
TALLY = -1
"""The bucket number under which a partition's tally crosses the shuffle."""

type Addressed = Iterable[tuple[int, Any]]


@dataclass(frozen=True)
class Ranking:
    """How to read curves from rows. It is sent to executors."""

    read: Callable[[pa.Table], Entries]
    events: np.ndarray
    """The class of each event."""
    scopes: int
    entries_per_row: int
    scan: Scan | None = None
    """A quicker way to the same rows."""

    @property
    def curves(self) -> int:
        return self.scopes * len(self.events)


def is_small(ranking: Ranking, rows: int) -> bool:
    return rows * ranking.entries_per_row <= ON_DRIVER


def sort_curves[Answer](
    data: DataFrame | pa.Table, rows: int, ranking: Ranking, finish: Callable[[Thresholds], Answer]
) -> tuple[list[Answer], Any]:
    """What `finish` makes of each bucket, in their order, and the sum of the tallies. `rows` may be an estimate."""
    if isinstance(data, pa.Table) or is_small(ranking, rows):
        entries = ranking.read(data if isinstance(data, pa.Table) else data.toArrow())
        buckets = Buckets.single(ranking.events, ranking.curves)
        return [finish(unpack(list(pack(entries, buckets)), buckets, 0))], entries.tally

    buckets = Buckets.from_sample(ranking.events, ranking.curves, *sample(data, rows, ranking))
    tasks = min(len(buckets), tasks_for(data, rows * ranking.entries_per_row))

    def receive(inbox: Inbox) -> tuple[dict[int, Answer], Any]:
        answers = {
            address: total(own) if address == TALLY else finish(unpack(own, buckets, address))
            for address, own in unpickled(inbox)
        }
        return answers, answers.pop(TALLY, None)

    by_task = shuffled(data, ranking, buckets, lambda entries: enumerate(pack(entries, buckets)), Round(tasks, receive))
    answers, tally = collated(by_task)
    return (answers, tally) if answers else sort_curves(data.limit(0), 0, ranking, finish)


def scanned(data: DataFrame | pa.Table, rows: int, ranking: Ranking, count: Callable[[Entries], Any]) -> Any:
    """The sum of what `count` makes of the entries, or None if there are no rows. Nothing is shuffled."""
    if isinstance(data, pa.Table) or is_small(ranking, rows):
        return count(ranking.read(data if isinstance(data, pa.Table) else data.toArrow()))

    def count_partition(batches: Iterator[pa.RecordBatch]) -> Any:
        tables = gathered(batches, rows=math.ceil(PER_PACKING / ranking.entries_per_row))
        return total(count(ranking.read(table)) for table in tables)

    with tuned_scan(data.sparkSession, len(data.columns)):
        return total(each_partition(data, count_partition))


def total(tallies: Iterable[Any]) -> Any:
    """The sum of those that are not None, or None."""
    counted = (tally for tally in tallies if tally is not None)
    first: Any = next(counted, None)
    return sum(counted, first)


def collated[Answer](by_task: Sequence[tuple[dict[int, Answer], Any]]) -> tuple[list[Answer], Any]:
    """The tasks' answers in order of bucket, and the sum of their tallies."""
    answers = {bucket: answer for answers, _ in by_task for bucket, answer in answers.items()}
    return [answers[bucket] for bucket in sorted(answers)], total(tally for _, tally in by_task)


def tasks_for(data: DataFrame, entries: int) -> int:
    return max(task_count(data.sparkSession, entries, PER_TASK), 2 * cores(data.sparkSession))


def sample(data: DataFrame, rows: int, ranking: Ranking) -> tuple[Entries, int]:
    """A sample of the entries, and how many sampled entries a bucket should hold."""
    per_bucket = min(max(PER_BUCKET, rows * ranking.entries_per_row // _USUAL_MOST_BUCKETS), PER_TASK)
    wanted = max(100 * rows / per_bucket, min(10_000, 200_000 / ranking.entries_per_row))
    fraction = min(wanted / rows, 1.0)

    def draw(batches: Iterator[pa.RecordBatch]) -> list[pa.RecordBatch]:
        random = np.random.default_rng(0)
        return [batch.take(random.integers(len(batch), size=math.ceil(len(batch) * fraction))) for batch in batches]

    if ranking.scan is None:
        drawn = data.drop("nodes").sample(fraction=fraction, seed=0).toArrow()
    else:
        drawn = pa.Table.from_batches(chain(*each_partition(ranking.scan(data.sparkSession), draw)))
    return ranking.read(drawn), math.ceil(per_bucket * fraction)


def shuffled(
    data: DataFrame, ranking: Ranking, buckets: Buckets, address: Callable[[Entries], Addressed], *rounds: Round
) -> list[Any]:
    """The last round's answers. The first gets what `address` makes of the entries, and each partition's tally."""
    # Every bucket gets a chunk each time rows are packed. With many buckets, more rows keep the chunks large.
    at_once = math.ceil(PER_PACKING * max(1, len(buckets) / 500) / ranking.entries_per_row)

    def send(batches: Iterator[pa.RecordBatch]) -> Messages:
        tally = None
        for table in gathered(batches, rows=at_once):
            entries = ranking.read(table)
            tally = total([tally, entries.tally])
            yield from pickled(address(entries))
        if tally is not None:
            yield from pickled([(TALLY, tally)])

    rows = PythonStep.of(data) if ranking.scan is None else ranking.scan(data.sparkSession)
    with tuned_scan(data.sparkSession, len(data.columns)):
        return exchange(rows.then(send), *rounds)


def pickled(contents: Addressed) -> Messages:
    return ((address, pickle.dumps(content, 5)) for address, content in contents)


def unpickled(inbox: Inbox) -> Iterator[tuple[int, list[Any]]]:
    """The contents by address, sorted by their bytes so that no sum depends on the order of arrival."""
    return ((address, list(map(pickle.loads, sorted(map(bytes, contents))))) for address, contents in inbox)
