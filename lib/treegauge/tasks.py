"""Runs a Python function in Spark tasks, and brings its small answers back."""

import pickle
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TypeVar

import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession

from treegauge.errors import UserError
from treegauge.session import collect_arrow

Item = TypeVar("Item")
Answer = TypeVar("Answer")


def each_partition(frame: DataFrame, work: Callable[[Iterator[pa.RecordBatch]], Answer]) -> list[Answer]:
    """The answers for the partitions, in no fixed order. A UserError in a task is raised here as it is."""

    def run(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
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

    return _numbers(spark, len(items)).mapInArrow(run, schema)


def _numbers(spark: SparkSession, count: int) -> DataFrame:
    return spark.range(0, count, 1, max(count, 1))
