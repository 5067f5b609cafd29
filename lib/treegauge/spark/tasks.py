"""Runs a Python function in Spark tasks, and brings its small answers back."""

import gc
import math
import pickle
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame, GroupedData, SparkSession

from treegauge.errors import UserError
from treegauge.spark.session import cores, is_local, is_own_worker

_ANSWERS = "answer binary"
_PARCELS, _PARCEL_BYTES = "to int, parcel binary", 1 << 20
# About a second's work. A step is a tenth of a microsecond, such as one row's walk down one tree.
LIGHT_STEPS = 10_000_000
# To read one value of a table and do something simple with it.
STEPS_PER_CELL = 4
# Up to here one task can hold a exchange's rows, and is quicker than its shuffles.
ONE_TASK_STEPS = 32_000_000

type Mapping = Callable[[Iterator[pa.RecordBatch]], Iterable[pa.RecordBatch]]


@dataclass(frozen=True)
class PythonStep:
    """Rows that a Python function makes from those of a DataFrame.

    `each_partition` runs the function in its own tasks, which spares the rows a trip through the JVM.
    """

    source: DataFrame
    work: Mapping
    schema: Any
    width: int = 1
    """How many values a row of the source holds, counting those in its arrays."""
    names: Sequence[str] = ()
    """The columns' names, where they differ from the schema's. They may hold dots, which `mapInArrow` misreads."""

    def frame(self) -> DataFrame:
        made = mapped(self.source, self.work, self.schema)
        return made.toDF(*self.names) if self.names else made


def as_frame(rows: DataFrame | PythonStep) -> DataFrame:
    return rows.frame() if isinstance(rows, PythonStep) else rows


@cache
def _freeze_objects(modules_loaded: int) -> None:
    gc.freeze()


def _end_task() -> None:
    """Spark collects a worker's garbage after each task, and would spend 70 ms on the objects of Numba and pandas."""
    if is_own_worker():
        _freeze_objects(len(sys.modules))


def mapped(frame: DataFrame, work: Mapping, schema: Any) -> DataFrame:
    """`mapInArrow`, with less for the worker to do between tasks."""

    def run(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        rest = iter(batches)
        yield from work(rest)
        # Spark reuses a Python worker only if it read all its input.
        for _ in rest:
            pass
        _end_task()

    return frame.mapInArrow(run, schema)


def each_partition[Answer](
    rows: DataFrame | PythonStep, work: Callable[[Iterator[pa.RecordBatch]], Answer]
) -> list[Answer]:
    """The answers for the partitions, in no fixed order. A UserError in a task is raised here as it is."""
    if isinstance(rows, PythonStep):
        first = rows.work
        return each_partition(rows.source, lambda batches: work(iter(first(batches))))
    return _answers(mapped(rows, lambda batches: _answer(lambda: work(batches)), _ANSWERS))


def _answer(work: Callable[[], object]) -> Iterator[pa.RecordBatch]:
    try:
        answer = work()
    except UserError as error:
        answer = error
    yield pa.record_batch([pa.array([pickle.dumps(answer)], pa.binary())], ["answer"])


def _answers(frame: DataFrame) -> list[Any]:
    answers = [pickle.loads(answer.as_buffer()) for answer in frame.toArrow()["answer"]]
    if errors := [answer for answer in answers if isinstance(answer, UserError)]:
        raise min(errors, key=str)
    return answers


def is_light(spark: SparkSession, steps: float) -> bool:
    """Whether the driver had better do this work itself, since local Spark takes longer to start a Python worker."""
    return steps <= LIGHT_STEPS and is_local(spark)


def fits_one_task(steps: float) -> bool:
    return steps <= ONE_TASK_STEPS


def fan_out[Item, Answer](
    spark: SparkSession, work: Callable[[Item], Answer], items: Sequence[Item], steps: float = math.inf
) -> list[Answer]:
    """One task for each item, unless their `steps` in all are light. The answers are in the items' order."""

    def run(batches: Iterator[pa.RecordBatch]) -> list[tuple[int, Answer]]:
        return [(number, work(items[number])) for batch in batches for number in batch["id"].to_pylist()]

    if not items or is_light(spark, steps):
        return list(map(work, items))
    answers = dict(pair for pairs in each_partition(_numbers(spark, len(items)), run) for pair in pairs)
    return [answers[number] for number in range(len(items))]


def generate[Item](
    spark: SparkSession, make: Callable[[Item], Iterable[pa.RecordBatch]], items: Sequence[Item], schema: Any
) -> DataFrame:
    """A DataFrame with one partition for each item, which holds the batches made from it."""

    def run(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for batch in batches:
            for number in batch["id"].to_pylist():
                yield from make(items[number])

    return mapped(_numbers(spark, len(items)), run, schema)


class Step(NamedTuple):
    """A step of a exchange. Given an address and the rows sent there, it gives rows with their next address in `to`."""

    work: Callable[[int, Any], pa.Table]
    addresses: int


def exchange[Answer](
    spark: SparkSession,
    starts: int,
    legs: Sequence[Step],
    finish: Callable[[Iterator[pa.Table]], Answer],
    steps: float = math.inf,
) -> dict[int, Answer]:
    """Run the first leg for each start, and shuffle the rows on from leg to leg. Small work is spared the shuffles.

    `finish` gets an address's rows in parcels that nothing else holds, so it can free them.
    """

    def alone(_: object) -> dict[int, Answer]:
        arrived: Iterable[tuple[int, Any]] = ((start, None) for start in range(starts))
        for leg in legs:
            arrived = _by_address(pa.concat_tables([leg.work(*one) for one in arrived]))
        return {address: finish(iter([rows])) for address, rows in arrived}

    def onward(groups: GroupedData, work: Callable[[int, Iterator[pa.Table]], Any], schema: str) -> DataFrame:
        # Spark tells from these annotations that it may hand a group over batch by batch.
        def run(key: tuple[pa.Scalar, ...], batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
            parcels = (parcel.as_buffer() for batch in batches for parcel in batch["parcel"])
            yield from work(key[0].as_py(), (pa.ipc.open_stream(parcel).read_all() for parcel in parcels))
            _end_task()

        return groups.applyInArrow(run, schema)

    def passed_on(leg: Step, address: int, parcels: Iterator[pa.Table]) -> Iterator[pa.RecordBatch]:
        return _wrapped(leg.work(address, pa.concat_tables(parcels)))

    def delivered(frame: DataFrame, leg: Step) -> GroupedData:
        return frame.repartitionById(leg.addresses, "to").groupBy("to")

    if fits_one_task(steps):
        return fan_out(spark, alone, [None], steps)[0]
    first = legs[0]
    groups = delivered(generate(spark, lambda at: _wrapped(first.work(at, None)), range(starts), _PARCELS), first)
    for leg in legs[1:]:
        groups = delivered(onward(groups, partial(passed_on, leg), _PARCELS), leg)
    return dict(_answers(onward(groups, lambda at, own: _answer(lambda: (at, finish(own))), _ANSWERS)))


def _by_address(rows: pa.Table) -> Iterator[tuple[int, pa.Table]]:
    order = np.argsort(to := rows["to"].to_numpy(), kind="stable")
    rows = rows.combine_chunks()
    for places in np.split(order, np.flatnonzero(np.diff(to[order])) + 1) if len(rows) else ():
        yield int(to[places[0]]), rows.take(places)


def _wrapped(rows: pa.Table) -> Iterator[pa.RecordBatch]:
    """Rows cross a shuffle in parcels, since Spark spends far more on a row than on its bytes."""

    def parcels() -> Iterator[tuple[int, bytes]]:
        for address, own in _by_address(rows):
            for batch in own.to_batches(max(len(own) * _PARCEL_BYTES // max(own.nbytes, _PARCEL_BYTES), 1)):
                with pa.ipc.new_stream(sink := pa.BufferOutputStream(), batch.schema) as writer:
                    writer.write_batch(batch)
                yield address, sink.getvalue().to_pybytes()

    made = parcels()
    while some := list(islice(made, 16)):
        addresses, contents = zip(*some, strict=True)
        yield pa.record_batch([pa.array(addresses, pa.int32()), pa.array(contents, pa.binary())], ["to", "parcel"])


def give_back_memory() -> None:
    """Call before work that needs much memory. Arrow and malloc each keep hundreds of megabytes that were freed."""
    for pool in (pa.default_memory_pool(), pa.system_memory_pool()):
        pool.release_unused()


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


def task_count(spark: SparkSession, load: float, most_each: float, most_rounds: float = math.inf) -> int:
    """The fewest tasks that keep every core busy to the end, if none may take more than `most_each` of the load."""
    return cores(spark) * int(min(max(math.ceil(load / most_each / cores(spark)), 1), most_rounds))


def shares(count: int, parts: int) -> list[range]:
    """`range(count)` in at most so many even runs."""
    parts = max(min(parts, count), 1)
    return [range(count * part // parts, count * (part + 1) // parts) for part in range(parts)]


def _numbers(spark: SparkSession, count: int) -> DataFrame:
    return spark.range(0, count, 1, max(count, 1))
