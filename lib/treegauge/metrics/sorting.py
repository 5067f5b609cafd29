"""Sorts every curve's cases by score, with one scan and one shuffle, or on the driver where they are few."""

import math
import pickle
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame

from treegauge.metrics.buckets import Buckets, Entries
from treegauge.metrics.thresholds import Thresholds, pack, unpack
from treegauge.spark.session import cores, tuned_scan
from treegauge.spark.tasks import each_partition, gathered, mapped

# These count entries, and size the work without changing any result.
ON_DRIVER = 1_000_000
PER_PACKING = 1_000_000
PER_BUCKET = 500_000
PER_TASK = 4_000_000
_USUAL_MOST_BUCKETS = 4_096
_TALLY = -1


@dataclass(frozen=True)
class Ranking:
    """How to read curves from rows. It is sent to executors."""

    read: Callable[[pa.Table], Entries]
    events: np.ndarray
    """The class of each event."""
    scopes: int
    entries_per_row: int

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

    size = rows * ranking.entries_per_row
    buckets = _buckets(data, rows, ranking, min(max(PER_BUCKET, size // _USUAL_MOST_BUCKETS), PER_TASK))
    tasks = min(len(buckets), max(math.ceil(size / PER_TASK), 2 * cores(data.sparkSession)))

    def receive(batches: Iterator[pa.RecordBatch]) -> dict[int, Any]:
        chunks = defaultdict(list)
        for batch in batches:
            for bucket, chunk in zip(batch["bucket"].to_pylist(), batch["chunk"], strict=True):
                chunks[bucket].append(pickle.loads(chunk.as_buffer()))
        tallies = chunks.pop(_TALLY, None)
        answers = {bucket: finish(unpack(chunks.pop(bucket), buckets, bucket)) for bucket in list(chunks)}
        return answers | ({_TALLY: sum(tallies[1:], tallies[0])} if tallies else {})

    # Every bucket gets a chunk each time rows are packed. With many buckets, more rows keep the chunks large.
    at_once = math.ceil(PER_PACKING * max(1, len(buckets) / 500) / ranking.entries_per_row)
    sent = mapped(data, lambda part: _send(gathered(part, rows=at_once), ranking, buckets), "bucket int, chunk binary")
    with tuned_scan(data.sparkSession, len(data.columns)):
        by_task = each_partition(sent.repartitionById(tasks, "bucket"), receive)
    answers = {bucket: answer for answers in by_task for bucket, answer in answers.items()}
    if not answers:
        return sort_curves(data.limit(0), 0, ranking, finish)
    tally = answers.pop(_TALLY, None)
    return [answers[bucket] for bucket in sorted(answers)], tally


def _buckets(data: DataFrame, rows: int, ranking: Ranking, per_bucket: int) -> Buckets:
    wanted = max(100 * rows / per_bucket, min(10_000, 200_000 / ranking.entries_per_row))
    fraction = min(wanted / rows, 1.0)
    sample = ranking.read(data.drop("nodes").sample(fraction=fraction, seed=0).toArrow())
    return Buckets.from_sample(ranking.events, ranking.curves, sample, math.ceil(per_bucket * fraction))


def _send(tables: Iterable[pa.Table], ranking: Ranking, buckets: Buckets) -> Iterator[pa.RecordBatch]:
    def chunks(numbered: Iterable[tuple[int, Any]]) -> pa.RecordBatch:
        numbers, pickled = zip(*((number, pickle.dumps(chunk, 5)) for number, chunk in numbered), strict=True)
        return pa.record_batch([pa.array(numbers, pa.int32()), pa.array(pickled, pa.binary())], ["bucket", "chunk"])

    tally = None
    for table in tables:
        entries = ranking.read(table)
        tally = entries.tally if tally is None else tally + entries.tally
        yield chunks(enumerate(pack(entries, buckets)))
    if tally is not None:
        yield chunks([(_TALLY, tally)])
