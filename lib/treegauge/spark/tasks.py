"""Runs a Python function in Spark tasks, and brings its small answers back."""

import gc
import math
import pickle
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from itertools import chain
from threading import Thread
from typing import Any

import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession

from treegauge.errors import UserError
from treegauge.spark.session import cores, is_local, is_own_worker

_ANSWERS = "answer binary"
# About a second's work. A step is a tenth of a microsecond, such as one row's walk down one tree.
LIGHT_STEPS = 10_000_000
# The steps to read one value of a table and do something simple with it.
STEPS_PER_CELL = 4
# Up to here one task can hold all the rows, and is quicker than a shuffle.
ONE_TASK_STEPS = 32_000_000

type Mapping[Made = pa.RecordBatch] = Callable[[Iterator[pa.RecordBatch]], Iterable[Made]]


@dataclass(frozen=True)
class PythonStep[Made = pa.RecordBatch]:
    """What a Python function makes from the rows of a DataFrame, which is usually other rows.

    `each_partition` runs the function in its own tasks, which spares the rows a trip through the JVM.
    """

    source: DataFrame
    work: Mapping[Made]
    schema: Any = None
    """Only rows that enter the JVM need one."""
    width: int = 1
    """How many values a row of the source holds, counting those in its arrays."""
    names: Sequence[str] = ()
    """The columns' names, where they differ from the schema's. They may hold dots, which `mapInArrow` misreads."""

    @staticmethod
    def of(frame: DataFrame) -> PythonStep:
        """The frame's own rows."""
        return PythonStep(frame, iter)

    def then[Next](self, work: Callable[[Iterator[Made]], Iterable[Next]], schema: Any = None) -> PythonStep[Next]:
        """A further function of what it makes, in the same tasks."""
        first = self.work
        return PythonStep(self.source, lambda batches: work(iter(first(batches))), schema)

    def frame(self) -> DataFrame:
        made = mapped(self.source, self.work, self.schema)
        return made.toDF(*self.names) if self.names else made


type Scan = Callable[[SparkSession], PythonStep]
"""Rows that tasks read themselves. Unlike a step, it can be sent to executors."""


def as_frame(rows: DataFrame | PythonStep) -> DataFrame:
    return rows.frame() if isinstance(rows, PythonStep) else rows


@cache
def _freeze_objects(modules_loaded: int) -> None:
    gc.freeze()


def _end_task() -> None:
    """Freeze the libraries' objects, or Spark's garbage collection after each task would spend 70 ms on them."""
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


def dealt[Item](spark: SparkSession, items: Sequence[Item], tasks: int = sys.maxsize) -> PythonStep[Item]:
    """The items in their order, one to a task, or in even runs where they outnumber the tasks."""

    def take(batches: Iterator[pa.RecordBatch]) -> Iterator[Item]:
        return (items[number] for batch in batches for number in batch["id"].to_pylist())

    return PythonStep(spark.range(0, len(items), 1, max(min(len(items), tasks), 1)), take)


def each_partition[Answer](rows: DataFrame | PythonStep[Any], work: Callable[[Iterator[Any]], Answer]) -> list[Answer]:
    """The answers for the partitions, in no fixed order. A UserError in a task is raised here as it is."""
    if isinstance(rows, PythonStep):
        first = rows.work
        return each_partition(rows.source, lambda batches: work(iter(first(batches))))
    return _collect_answers(mapped(rows, lambda batches: _as_answer(lambda: work(batches)), _ANSWERS))


def _as_answer(work: Callable[[], object]) -> Iterator[pa.RecordBatch]:
    try:
        answer = work()
    except UserError as error:
        answer = error
    yield pa.record_batch([pa.array([pickle.dumps(answer)], pa.binary())], ["answer"])


def _collect_answers(frame: DataFrame) -> list[Any]:
    answers = [pickle.loads(answer.as_buffer()) for answer in frame.toArrow()["answer"]]
    if errors := [answer for answer in answers if isinstance(answer, UserError)]:
        raise min(errors, key=str)
    return answers


def is_light(spark: SparkSession, steps: float) -> bool:
    """Whether the driver should do this work itself, because starting a local Python worker would take longer."""
    return steps <= LIGHT_STEPS and is_local(spark)


def fits_one_task(steps: float) -> bool:
    return steps <= ONE_TASK_STEPS


def fan_out[Item, Answer](
    spark: SparkSession, work: Callable[[Item], Answer], items: Sequence[Item], steps: float = math.inf
) -> list[Answer]:
    """`work` on each item, in order: one task each, or on the driver if the total `steps` are light."""

    def run(numbers: Iterator[int]) -> list[tuple[int, Answer]]:
        return [(number, work(items[number])) for number in numbers]

    if not items or is_light(spark, steps):
        return list(map(work, items))
    answers = dict(pair for pairs in each_partition(dealt(spark, range(len(items))), run) for pair in pairs)
    return [answers[number] for number in range(len(items))]


def generate[Item](
    spark: SparkSession, make: Callable[[Item], Iterable[pa.RecordBatch]], items: Sequence[Item], schema: Any
) -> DataFrame:
    """A DataFrame with one partition for each item, which holds the batches made from it."""
    return generating_step(spark, make, items, schema).frame()


def generating_step[Item](
    spark: SparkSession, make: Callable[[Item], Iterable[pa.RecordBatch]], items: Sequence[Item], schema: Any = None
) -> PythonStep:
    """As `generate`, for rows that go on to another function."""
    return dealt(spark, items).then(lambda own: chain.from_iterable(map(make, own)), schema)


def start_workers(spark: SparkSession, load: Callable[[], object]) -> None:
    """Has local Spark's workers load their libraries in the background, while the JVM plans its first query."""

    def start() -> None:
        # What fails here fails again where it is needed, and is reported there.
        with suppress(Exception):
            fan_out(spark, lambda _: load(), range(cores(spark)))

    Thread(target=start, daemon=True).start()


def release_memory() -> None:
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


def even_ranges(count: int, parts: int) -> list[range]:
    """`range(count)` in at most so many even runs."""
    parts = max(min(parts, count), 1)
    return [range(count * part // parts, count * (part + 1) // parts) for part in range(parts)]
