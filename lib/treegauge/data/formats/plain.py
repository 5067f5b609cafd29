"""Columns of local files that Spark's tasks read themselves, with Arrow."""

from collections.abc import Callable, Iterator, Sequence
from itertools import groupby
from operator import itemgetter
from typing import NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq
from pyspark.sql import SparkSession

from treegauge.spark.tasks import PythonStep, Scan, dealt, task_count

_ROWS_OF_A_BATCH, _ROW_GROUPS_OF_A_TASK = 131_072, 64


class PlainColumns(NamedTuple):
    scan: Scan
    """Every row, in the types that the files hold."""
    row_count: int


type PlainReader = Callable[[Sequence[str]], PlainColumns | None]
"""It takes the columns' names, and gives None where Arrow might read one otherwise than Spark."""


def parquet_columns(paths: Sequence[str], names: Sequence[str]) -> PlainColumns | None:
    """None unless every file holds each as a plain column of one type."""
    row_groups, rows, stored = list[tuple[str, int]](), 0, set()
    try:
        for path in paths:
            with pq.ParquetFile(path) as file:
                schema, rows = file.schema_arrow, rows + file.metadata.num_rows
                stored.add(tuple(schema.field(name).type for name in names))
                row_groups += [(path, group) for group in range(file.num_row_groups)]
    except KeyError, OSError, pa.ArrowException:
        return None
    # Arrow would take a name with a dot for a nested field.
    if len(stored) > 1 or not all(map(_is_plain, stored.pop())) or any("." in name for name in names):
        return None

    def read(some: Iterator[tuple[str, int]]) -> Iterator[pa.RecordBatch]:
        # Opening a file parses the footer of all its row groups, so a task does that once.
        for path, own in groupby(some, itemgetter(0)):
            with pq.ParquetFile(path) as file:
                for _, group in own:
                    yield from file.iter_batches(_ROWS_OF_A_BATCH, [group], names, use_threads=False)

    def scan(spark: SparkSession) -> PythonStep:
        return dealt(spark, row_groups, task_count(spark, len(row_groups), _ROW_GROUPS_OF_A_TASK)).then(read)

    return PlainColumns(scan, rows)


def _is_plain(kind: pa.DataType) -> bool:
    """Spark takes a duration or an extension type for the number that is stored."""
    kind = kind.value_type if pa.types.is_dictionary(kind) else kind
    is_number = pa.types.is_integer(kind) or kind in (pa.float32(), pa.float64())
    return is_number or kind in (pa.bool_(), pa.string(), pa.large_string())
