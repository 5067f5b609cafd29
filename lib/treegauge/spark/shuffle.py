"""Shuffles Arrow tables between Python tasks."""

import math
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import islice, pairwise
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from pyspark.sql import SparkSession

from treegauge.spark.tasks import each_partition, fan_out, fits_one_task, generate, mapped

_BATCHES, _BATCH_BYTES = "to int, batch binary", 1 << 20


class MapStage(NamedTuple):
    """`work` takes a partition's number and its rows. It returns rows that name their next partition in `to`."""

    work: Callable[[int, Any], pa.Table]
    next_partitions: int


def shuffle[Answer](
    spark: SparkSession,
    partitions: int,
    stages: Sequence[MapStage],
    finish: Callable[[Iterator[pa.Table]], Answer],
    steps: float = math.inf,
) -> dict[int, Answer]:
    """Run the stages with a shuffle after each, and return what `finish` says of each last partition that has rows.

    The first stage has so many `partitions`, and is given no rows. Work that fits one task is done there.
    """

    def in_one_task(_: object) -> dict[int, Answer]:
        arrived: Iterable[tuple[int, Any]] = ((number, None) for number in range(partitions))
        for stage in stages:
            arrived = _by_partition(pa.concat_tables([stage.work(*one) for one in arrived]))
        return {number: finish(iter([rows])) for number, rows in arrived}

    def passed_on(stage: MapStage, batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for number, tables in _received(batches):
            yield from _serialised(stage.work(number, pa.concat_tables(tables)))

    def finished(batches: Iterator[pa.RecordBatch]) -> dict[int, Answer]:
        return {number: finish(tables) for number, tables in _received(batches)}

    if fits_one_task(steps):
        return fan_out(spark, in_one_task, [None], steps)[0]
    first = stages[0]
    sent = generate(spark, lambda number: _serialised(first.work(number, None)), range(partitions), _BATCHES)
    for before, stage in pairwise(stages):
        sent = mapped(sent.repartitionById(before.next_partitions, "to"), partial(passed_on, stage), _BATCHES)
    answers = each_partition(sent.repartitionById(stages[-1].next_partitions, "to"), finished)
    return {number: answer for own in answers for number, answer in own.items()}


def _received(batches: Iterator[pa.RecordBatch]) -> Iterator[tuple[int, Iterator[pa.Table]]]:
    """Each partition of a task, and its tables. With `groupBy`, Spark would first copy them to sort them."""
    held: dict[int, deque[pa.Table]] = defaultdict(deque)
    for batch in batches:
        for number, content in zip(batch["to"].to_pylist(), batch["batch"], strict=True):
            held[number].append(pa.ipc.open_stream(content.as_buffer()).read_all())
    # The tables are handed over, so that their reader can free them.
    for number, own in held.items():
        yield number, _drained(own)


def _drained(tables: deque[pa.Table]) -> Iterator[pa.Table]:
    while tables:
        yield tables.popleft()


def _by_partition(rows: pa.Table) -> Iterator[tuple[int, pa.Table]]:
    order = np.argsort(to := rows["to"].to_numpy(), kind="stable")
    rows = rows.combine_chunks()
    for places in np.split(order, np.flatnonzero(np.diff(to[order])) + 1) if len(rows) else ():
        yield int(to[places[0]]), rows.take(places)


def _serialised(rows: pa.Table) -> Iterator[pa.RecordBatch]:
    """A batch of rows crosses the shuffle as one value, since Spark spends far more on a row than on its bytes."""

    def batches() -> Iterator[tuple[int, bytes]]:
        for number, own in _by_partition(rows):
            for batch in own.to_batches(max(len(own) * _BATCH_BYTES // max(own.nbytes, _BATCH_BYTES), 1)):
                with pa.ipc.new_stream(sink := pa.BufferOutputStream(), batch.schema) as writer:
                    writer.write_batch(batch)
                yield number, sink.getvalue().to_pybytes()

    made = batches()
    while some := list(islice(made, 16)):
        numbers, contents = zip(*some, strict=True)
        yield pa.record_batch([pa.array(numbers, pa.int32()), pa.array(contents, pa.binary())], ["to", "batch"])
