"""Plain columns of local Parquet files, read by Arrow in Spark's tasks.

Spark would turn each value into a row and back on its way to Python, which takes many times as long as reading it.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import groupby
from operator import itemgetter

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pyspark.sql import SparkSession, types

from treegauge.data.formats.to_spark import for_spark
from treegauge.spark.session import is_local
from treegauge.spark.tasks import PythonStep, even_ranges, generating_step, task_count
lazy from treegauge.data.columns import Columns

_ROWS_OF_A_BATCH, _ROW_GROUPS_OF_A_TASK = 131_072, 64
# Spark and Arrow may read other types differently: decimals, dates in an old calendar, or NaN as a label.
_LABELS = (types.IntegralType, types.BooleanType, types.StringType)
_NUMBERS = (types.IntegralType, types.BooleanType, types.FloatType, types.DoubleType)


@dataclass(frozen=True)
class DirectScan:
    row_groups: list[tuple[str, int]]
    labels: dict[str, str]
    numbers: dict[str, str]
    """Each is the names of columns by their aliases. Labels get Spark's types, and numbers become doubles."""

    @classmethod
    def of(cls, columns: Columns, labels: Mapping[str, str], numbers: Mapping[str, str]) -> DirectScan | None:
        """None unless every file holds each of these as a plain column of one type. It gives all the source's rows."""
        if not (columns.source.parquet_files and is_local(columns.frame.sparkSession)):
            return None
        found = _plain_names(columns, labels, _LABELS), _plain_names(columns, numbers, _NUMBERS)
        if len(found[0]) + len(found[1]) < len(labels) + len(numbers):
            return None
        names, row_groups, stored = [*found[0].values(), *found[1].values()], [], set()
        try:
            for path in columns.source.parquet_files:
                with pq.ParquetFile(path) as file:
                    schema = file.schema_arrow
                    stored.add(tuple(schema.field(name).type for name in names))
                    row_groups += [(path, group) for group in range(file.num_row_groups)]
        except KeyError, OSError, pa.ArrowException:
            return None
        return cls(row_groups, *found) if len(stored) == 1 and all(map(_is_plain, stored.pop())) else None

    def rows(self, spark: SparkSession) -> PythonStep:
        groups = len(self.row_groups)
        tasks = even_ranges(groups, task_count(spark, groups, _ROW_GROUPS_OF_A_TASK))

        def read(places: range) -> Iterator[pa.RecordBatch]:
            # Opening a file parses the footer of all its row groups, so a task does that once.
            for path, own in groupby(self.row_groups[places.start : places.stop], itemgetter(0)):
                with pq.ParquetFile(path) as file:
                    for _, group in own:
                        yield from self._read(file, group)

        return generating_step(spark, read, tasks)

    def _read(self, file: pq.ParquetFile, group: int) -> Iterator[pa.RecordBatch]:
        names = list({*self.labels.values(), *self.numbers.values()})
        for batch in file.iter_batches(_ROWS_OF_A_BATCH, [group], names, use_threads=False):
            labels = {alias: for_spark(batch[name]) for alias, name in self.labels.items()}
            # Adding 0 makes -0.0 and 0.0 one value.
            numbers = {
                alias: pc.add(batch[name].cast(pa.float64(), safe=False), 0.0) for alias, name in self.numbers.items()
            }
            yield pa.record_batch(labels | numbers)


def _plain_names(columns: Columns, given: Mapping[str, str], kinds: tuple[type, ...]) -> dict[str, str]:
    """Arrow would take a name with a dot for a nested field."""
    names = {alias: columns.find(text) for alias, text in given.items()}
    return {
        alias: name
        for alias, name in names.items()
        if name and "." not in name and isinstance(columns.type(name), kinds)
    }


def _is_plain(kind: pa.DataType) -> bool:
    """Spark takes a duration or an extension type for the number that is stored."""
    kind = kind.value_type if pa.types.is_dictionary(kind) else kind
    is_number = pa.types.is_integer(kind) or kind in (pa.float32(), pa.float64())
    return is_number or kind in (pa.bool_(), pa.string(), pa.large_string())
