"""Runs a Python function in Spark tasks, and brings its small answers back."""

import gc
import pickle
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache, partial
from typing import Any, NamedTuple, TypeVar
from weakref import WeakKeyDictionary

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession

from treegauge.errors import UserError
from treegauge.session import collect_arrow

Item = TypeVar("Item")
Answer = TypeVar("Answer")

_GENERATED: WeakKeyDictionary[DataFrame, tuple[Callable[[Any], Iterable[pa.RecordBatch]], Sequence[Any]]]
_GENERATED = WeakKeyDictionary()


@cache
def _set_modules_aside(loaded: int) -> None:
    """Spark collects a worker's garbage after each task, and would spend 70 ms on the objects of Numba and pandas."""
    gc.freeze()


def each_partition(frame: DataFrame, work: Callable[[Iterator[pa.RecordBatch]], Answer]) -> list[Answer]:
    """The answers for the partitions, in no fixed order. A UserError in a task is raised here as it is."""
    if is_generated(frame):
        # Its batches need not go through the JVM, which would take them apart into rows.
        make, items = _GENERATED[frame]
        return fan_out(frame.sparkSession, lambda item: work(iter(make(item))), items)

    def run(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        _set_modules_aside(len(sys.modules))
        rest = iter(batches)
        try:
            answer: Any = work(rest)
        except UserError as error:
            answer = error
        # Spark reuses a Python worker only if it read all its input.
        for _ in rest:
            pass
        yield pa.record_batch([pa.array([pickle.dumps(answer)], pa.binary())], ["answer"])

    collected = collect_arrow(frame.mapInArrow(run, "answer binary"))
    answers = [pickle.loads(answer.as_buffer()) for answer in collected["answer"]]
    if errors := [answer for answer in answers if isinstance(answer, UserError)]:
        raise min(errors, key=str)
    return answers


def fan_out(spark: SparkSession, work: Callable[[Item], Answer], items: Sequence[Item]) -> list[Answer]:
    """One task for each item. The answers are in the items' order."""

    def run(batches: Iterator[pa.RecordBatch]) -> list[tuple[int, Answer]]:
        return [(number, work(items[number])) for batch in batches for number in batch["id"].to_pylist()]

    if not items:
        return []
    answers = dict(pair for pairs in each_partition(_numbers(spark, len(items)), run) for pair in pairs)
    return [answers[number] for number in range(len(items))]


def generate(
    spark: SparkSession, make: Callable[[Item], Iterable[pa.RecordBatch]], items: Sequence[Item], schema: Any
) -> DataFrame:
    """A DataFrame with one partition for each item, which holds the batches made from it."""

    def run(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for batch in batches:
            for number in batch["id"].to_pylist():
                yield from make(items[number])

    frame = _numbers(spark, len(items)).mapInArrow(run, schema)
    _GENERATED[frame] = make, items
    return frame


def is_generated(frame: DataFrame) -> bool:
    return frame in _GENERATED


class Leg(NamedTuple):
    """A step of a relay. Given an address and the rows sent there, it gives rows with their next address in `to`."""

    work: Callable[[int, Any], pa.Table]
    schema: Any
    addresses: int


def relay(
    spark: SparkSession, starts: int, legs: Sequence[Leg], finish: Callable[[int, pa.Table], Answer], in_one_task: bool
) -> dict[int, Answer]:
    """Run the first leg for each start, and shuffle the rows on from leg to leg. Small work is spared the shuffles."""

    def alone(_: object) -> dict[int, Answer]:
        arrived: Iterable[tuple[int, Any]] = ((start, None) for start in range(starts))
        for leg in legs:
            arrived = _by_address(pa.concat_tables([leg.work(*one) for one in arrived]).sort_by("to").to_batches())
        return {address: finish(address, rows) for address, rows in arrived}

    def onward(leg: Leg, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for address, rows in _by_address(batches):
            yield from leg.work(address, rows).to_batches()

    def delivered(frame: DataFrame, leg: Leg) -> DataFrame:
        # Addresses are hashed to partitions, so a few of them need spare partitions to stay apart.
        return frame.repartition(min(3 * leg.addresses, leg.addresses + 64), "to").sortWithinPartitions("to")

    if in_one_task:
        return fan_out(spark, alone, [None])[0]
    first = legs[0]
    frame = delivered(generate(spark, lambda at: first.work(at, None).to_batches(), range(starts), first.schema), first)
    for leg in legs[1:]:
        frame = delivered(frame.mapInArrow(partial(onward, leg), leg.schema), leg)
    answers = each_partition(frame, lambda batches: [(at, finish(at, rows)) for at, rows in _by_address(batches)])
    return dict(pair for pairs in answers for pair in pairs)


def _by_address(batches: Iterable[pa.RecordBatch]) -> Iterator[tuple[int, pa.Table]]:
    held: list[pa.RecordBatch] = []
    current = -1
    for batch in batches:
        addresses, firsts, counts = np.unique(batch["to"].to_numpy(), return_index=True, return_counts=True)
        for address, first, count in zip(addresses.tolist(), firsts, counts, strict=True):
            if held and address != current:
                yield current, pa.Table.from_batches(held)
                held = []
            current = address
            held.append(batch.slice(first, count))
    if held:
        yield current, pa.Table.from_batches(held)


def gathered(
    batches: Iterable[pa.RecordBatch], *, rows: int = sys.maxsize, size: int = sys.maxsize
) -> Iterator[pa.Table]:
    """Joins small batches and cuts large ones. A table ends at so many rows, or once it has so many bytes."""
    held: list[pa.RecordBatch] = []
    held_rows = held_size = 0
    for batch in batches:
        while len(batch):
            held.append(batch.slice(0, rows - held_rows))
            batch = batch.slice(len(held[-1]))
            held_rows, held_size = held_rows + len(held[-1]), held_size + held[-1].get_total_buffer_size()
            if held_rows == rows or held_size >= size:
                yield pa.Table.from_batches(held)
                held, held_rows, held_size = [], 0, 0
    if held:
        yield pa.Table.from_batches(held)


def shares(count: int, parts: int) -> list[range]:
    """`range(count)` in at most so many even runs."""
    parts = max(min(parts, count), 1)
    return [range(count * part // parts, count * (part + 1) // parts) for part in range(parts)]


def _numbers(spark: SparkSession, count: int) -> DataFrame:
    return spark.range(0, count, 1, max(count, 1))
