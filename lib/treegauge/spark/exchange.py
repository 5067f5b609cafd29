"""Passes messages from one round of Python tasks to the next.

A cluster carries them in Spark's shuffle. Local Spark's tasks share a disk, so there they go straight into files, which
spares them a trip through the JVM. Spark runs and retries the tasks either way.
"""

from collections import defaultdict, deque
from collections.abc import Buffer, Callable, Iterable, Iterator, Sequence
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from tempfile import NamedTemporaryFile, TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
lazy from pyspark import SparkFiles

from treegauge.spark.session import is_local
from treegauge.spark.tasks import PythonStep, each_partition, fan_out

_MESSAGES, _BATCH_BYTES = "to int, content binary", 8 << 20
_INDEX = np.dtype([("to", np.int64), ("start", np.int64), ("size", np.int64)])

type Message = tuple[int, Buffer]
"""An address and its content."""
type Messages = Iterable[Message]
type Inbox = Iterator[tuple[int, Iterator[Buffer]]]
"""A task's addresses, ascending, each with its contents in no fixed order. Read those before the next address."""


class Round(NamedTuple):
    """An address belongs to the task whose number is its remainder."""

    tasks: int
    work: Callable[[Inbox], Any]
    """It returns messages for the next round, or in the last round an answer."""


def exchange(messages: PythonStep[Message], *rounds: Round) -> list[Any]:
    """The answers of the last round's tasks, in no fixed order."""
    spark = messages.source.sparkSession
    # Only Spark can encrypt what it puts on disk.
    if is_local(spark) and spark.sparkContext.getConf().get("spark.io.encryption.enabled", "").lower() != "true":
        return _through_files(messages, rounds)
    *earlier, last = rounds
    for tasks, work in earlier:
        messages = _shuffled(messages, tasks).then(_on_inbox(work))
    return each_partition(_shuffled(messages, last.tasks), _on_inbox(last.work))


def _shuffled(messages: PythonStep[Message], tasks: int) -> PythonStep:
    return PythonStep.of(messages.then(_batched, _MESSAGES).frame().repartitionById(tasks, "to"))


def _batched(messages: Messages) -> Iterator[pa.RecordBatch]:
    def batch() -> pa.RecordBatch:
        return pa.record_batch([pa.array(addresses, pa.int32()), pa.array(contents, pa.binary())], ["to", "content"])

    addresses, contents, size = list[int](), list[memoryview](), 0
    for address, content in messages:
        addresses.append(address)
        contents.append(memoryview(content))
        if (size := size + contents[-1].nbytes) >= _BATCH_BYTES:
            yield batch()
            addresses, contents, size = [], [], 0
    if addresses:
        yield batch()


def _on_inbox(work: Callable[[Inbox], Any]) -> Callable[[Iterator[pa.RecordBatch]], Any]:
    def receive(batches: Iterator[pa.RecordBatch]) -> Any:
        # With `groupBy`, Spark would first copy the messages to sort them.
        held: dict[int, deque[Buffer]] = defaultdict(deque)
        for batch in batches:
            for address, content in zip(batch["to"].to_pylist(), batch["content"], strict=True):
                held[address].append(content.as_buffer())
        return work((address, _drained(held[address])) for address in sorted(held))

    return receive


def _drained(contents: deque[Buffer]) -> Iterator[Buffer]:
    """They are handed over, so that their reader can free them."""
    while contents:
        yield contents.popleft()


def _through_files(messages: PythonStep[Message], rounds: Sequence[Round]) -> list[Any]:
    def run(one: Round, files: list[str], passes_on: bool) -> list[Any]:
        def task(number: int) -> Any:
            made = one.work(_read(files, number, one.tasks))
            return _write(folder, made) if passes_on else made

        return fan_out(messages.source.sparkSession, task, range(one.tasks))

    # The folder is private, and lies where Spark keeps its own scratch files, which the JVM deletes as it ends.
    with TemporaryDirectory(dir=SparkFiles.getRootDirectory(), ignore_cleanup_errors=True) as folder:
        found = each_partition(messages, lambda own: _write(folder, own))
        for number, one in enumerate(rounds, 1):
            found = run(one, found, number < len(rounds))
        return found


def _write(folder: str, messages: Messages) -> str:
    """Each attempt at a task has its own file, so one that failed leaves nothing that is read."""
    with NamedTemporaryFile(dir=folder, delete=False) as file:
        index = [(address, file.tell(), file.write(content)) for address, content in messages]
    Path(f"{file.name}.index").write_bytes(np.array(index, _INDEX))
    return file.name


def _read(files: Sequence[str], task: int, tasks: int) -> Inbox:
    def content(path: str, start: int, size: int) -> bytes:
        with open(path, "rb") as file:
            file.seek(start)
            return file.read(size)

    own = []
    for path in files:
        index = np.fromfile(f"{path}.index", _INDEX)
        own += [(address, path, start, size) for address, start, size in index[index["to"] % tasks == task].tolist()]
    for address, places in groupby(sorted(own), itemgetter(0)):
        yield address, (content(*place[1:]) for place in places)
