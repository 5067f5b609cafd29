"""Columns of local files that Spark's tasks read themselves, with Arrow."""

from collections.abc import Callable, Iterator, Sequence
from itertools import groupby
from operator import itemgetter
from typing import NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq
from pyspark.sql import SparkSession

from treegauge.spark.tasks import PythonStep, Scan, dealt, task_count

_ROWS_OF_A_BATCH, _CELLS_OF_A_BATCH = 131_072, 4_000_000
_ROW_GROUPS_OF_A_TASK = 64
# Arrow holds a few pages of each column, or at most a row group twice.
_COLUMN_BYTES, _HELD_BYTES = 4 << 20, 1 << 30


class PlainColumns(NamedTuple):
    scan: Scan
    """Every row, in the types that the files hold."""
    row_count: int


type PlainReader = Callable[[Sequence[str]], PlainColumns | None]
"""It takes the columns' names, and gives None where Arrow might read one otherwise than Spark."""


def parquet_columns(paths: Sequence[str], names: Sequence[str]) -> PlainColumns | None:
    """None unless every file holds each as a plain column of one type, and a task has the memory to read them."""
    row_groups, rows, stored = list[tuple[str, int]](), 0, set()
    try:
        for path in paths:
            with pq.ParquetFile(path) as file:
                schema, rows = file.schema_arrow, rows + file.metadata.num_rows
                stored.add(types := tuple(schema.field(name).type for name in names))
                if pa.date32() in types and _has_old_calendar(file.metadata.metadata or {}):
                    return None
                sizes = (file.metadata.row_group(group).total_byte_size for group in range(file.num_row_groups))
                if len(names) * _COLUMN_BYTES > _HELD_BYTES and 2 * max(sizes, default=0) > _HELD_BYTES:
                    return None
                row_groups += [(path, group) for group in range(file.num_row_groups)]
    except KeyError, OSError, pa.ArrowException:
        return None
    # Arrow would take a name with a dot for a nested field.
    if len(stored) > 1 or not all(map(_is_plain, stored.pop())) or any("." in name for name in names):
        return None
    at_once = min(_ROWS_OF_A_BATCH, _CELLS_OF_A_BATCH // len(names))

    def read(some: Iterator[tuple[str, int]]) -> Iterator[pa.RecordBatch]:
        # Opening a file parses the footer of all its row groups, so a task does that once.
        for path, own in groupby(some, itemgetter(0)):
            # Without a buffer, Arrow would read each column of a row group whole.
            with pq.ParquetFile(path, buffer_size=1 << 16, pre_buffer=False) as file:
                for _, group in own:
                    yield from file.iter_batches(at_once, [group], names, use_threads=False)

    def scan(spark: SparkSession) -> PythonStep:
        return dealt(spark, row_groups, task_count(spark, len(row_groups), _ROW_GROUPS_OF_A_TASK)).then(read)

    return PlainColumns(scan, rows)


def _is_plain(kind: pa.DataType) -> bool:
    """Spark takes a duration or an extension type for the number that is stored."""
    kind = kind.value_type if pa.types.is_dictionary(kind) else kind
    is_number = pa.types.is_integer(kind) or kind in (pa.float32(), pa.float64())
    return is_number or kind in (pa.bool_(), pa.string(), pa.large_string(), pa.date32())


def _has_old_calendar(metadata: dict[bytes, bytes]) -> bool:
    """Spark shifts the dates before 1582 in such a file."""
    return b"org.apache.spark.legacyDateTime" in metadata or metadata.get(b"org.apache.spark.version", b"3") < b"3"
