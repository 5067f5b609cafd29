"""Shuffles Arrow tables between Python tasks."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame, GroupedData, SparkSession

from treegauge.spark.tasks import ANSWERS, as_answer, collect_answers, end_task, fan_out, fits_one_task, generate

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

    def mapped(stage: MapStage, number: int, tables: Iterator[pa.Table]) -> Iterator[pa.RecordBatch]:
        return _serialised(stage.work(number, pa.concat_tables(tables)))

    if fits_one_task(steps):
        return fan_out(spark, in_one_task, [None], steps)[0]
    first = stages[0]
    sent = generate(spark, lambda number: _serialised(first.work(number, None)), range(partitions), _BATCHES)
    groups = _grouped(sent, first)
    for stage in stages[1:]:
        groups = _grouped(_apply(groups, partial(mapped, stage), _BATCHES), stage)
    return dict(collect_answers(_apply(groups, lambda at, own: as_answer(lambda: (at, finish(own))), ANSWERS)))


def _grouped(sent: DataFrame, stage: MapStage) -> GroupedData:
    return sent.repartitionById(stage.next_partitions, "to").groupBy("to")


def _apply(groups: GroupedData, work: Callable[[int, Iterator[pa.Table]], Any], schema: str) -> DataFrame:
    # Keep the Iterator annotations: from them Spark knows to stream a group batch by batch.
    def run(key: tuple[pa.Scalar, ...], received: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        batches = (batch.as_buffer() for some in received for batch in some["batch"])
        yield from work(key[0].as_py(), (pa.ipc.open_stream(batch).read_all() for batch in batches))
        end_task()

    return groups.applyInArrow(run, schema)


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
