"""Shuffles Arrow tables between Python tasks."""

import math
from collections.abc import Buffer, Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from pyspark.sql import SparkSession

from treegauge.spark.exchange import Inbox, Messages, Round, exchange
from treegauge.spark.tasks import dealt, fan_out, fits_one_task

_BATCH_BYTES = 1 << 20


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

    def begun(numbers: Iterator[int]) -> Messages:
        for number in numbers:
            yield from _serialised(stages[0].work(number, None))

    def passed_on(stage: MapStage, inbox: Inbox) -> Messages:
        for number, contents in inbox:
            yield from _serialised(stage.work(number, pa.concat_tables(map(_table, contents))))

    def finished(inbox: Inbox) -> dict[int, Answer]:
        return {number: finish(map(_table, contents)) for number, contents in inbox}

    if fits_one_task(steps):
        return fan_out(spark, in_one_task, [None], steps)[0]
    rounds = [Round(before.next_partitions, partial(passed_on, stage)) for before, stage in pairwise(stages)]
    answers = exchange(
        dealt(spark, range(partitions)).then(begun), *rounds, Round(stages[-1].next_partitions, finished)
    )
    return {number: answer for own in answers for number, answer in own.items()}


def _table(content: Buffer) -> pa.Table:
    return pa.ipc.open_stream(content).read_all()


def _by_partition(rows: pa.Table) -> Iterator[tuple[int, pa.Table]]:
    order = np.argsort(to := rows["to"].to_numpy(), kind="stable")
    rows = rows.combine_chunks()
    for places in np.split(order, np.flatnonzero(np.diff(to[order])) + 1) if len(rows) else ():
        yield int(to[places[0]]), rows.take(places)


def _serialised(rows: pa.Table) -> Messages:
    """A batch of rows crosses the shuffle as one value, since Spark spends far more on a row than on its bytes."""
    for number, own in _by_partition(rows):
        for batch in own.to_batches(max(len(own) * _BATCH_BYTES // max(own.nbytes, _BATCH_BYTES), 1)):
            with pa.ipc.new_stream(sink := pa.BufferOutputStream(), batch.schema) as writer:
                writer.write_batch(batch)
            yield number, sink.getvalue()
