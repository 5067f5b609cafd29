"""Tables and arrays in the work folder. Each gets a fresh name, so an abandoned task cannot write over its retry."""

import uuid
from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa

from treegauge.spark.storage import Place


def fresh_name(kind: str) -> str:
    return f"{kind}-{uuid.uuid4().hex}"


def write_arrow(folder: Place, name: str, table: pa.Table) -> str:
    with (folder / name).create() as file, pa.ipc.new_stream(file, table.schema) as writer:
        writer.write_table(table)
    return name


def read_arrow(file: Place) -> pa.Table:
    return pa.ipc.open_stream(file.read_bytes()).read_all()


def write_arrays(folder: Place, arrays: Iterable[np.ndarray]) -> str:
    name, held = fresh_name("arrays"), list(arrays)
    with (folder / name).create() as stream:
        for array in (np.array(len(held)), *held):
            np.save(stream, array)
    return name


def read_arrays(folder: Place, name: str) -> Iterator[np.ndarray]:
    with (folder / name).open() as stream:
        return iter([np.load(stream) for _ in range(np.load(stream))])
