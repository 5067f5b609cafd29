"""Plain columns of local files, read by Arrow in Spark's tasks.

Spark would turn each value into a row and back on its way to Python, which takes many times as long as reading it.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import SparkSession, types

from treegauge.data.formats.plain import PlainColumns
from treegauge.data.formats.to_spark import for_spark
from treegauge.spark.session import is_local
from treegauge.spark.tasks import PythonStep, each_partition
lazy from treegauge.data.columns import Columns

# Each kind of row is copied into Spark's plan, so past this many its own scan is quicker.
_MOST_KINDS = 10_000
_SUMS = ("copies", "whole_weight")
# Spark and Arrow may read other types differently: decimals, timestamps, or NaN as a label.
_LABELS = (types.IntegralType, types.BooleanType, types.StringType)
_NUMBERS = (types.IntegralType, types.BooleanType, types.FloatType, types.DoubleType, types.DateType)


@dataclass(frozen=True)
class DirectScan:
    stored: PlainColumns
    labels: dict[str, str]
    numbers: dict[str, str]
    """Each is the names of columns by their aliases. Labels get Spark's types, and numbers become doubles."""
    required: Sequence[str]
    """A row that lacks one of these is of no use, nor is one whose `weight` is 0."""

    @classmethod
    def of(
        cls,
        columns: Columns,
        response: str,
        labels: Mapping[str, str],
        numbers: Mapping[str, str],
        required: Sequence[str],
    ) -> DirectScan | None:
        """None unless every file holds each of these as a plain column of one type. It knows nothing of --where."""
        if not (columns.source.plain and is_local(columns.frame.sparkSession) and (name := columns.find(response))):
            return None
        if isinstance(columns.type(name), types.DoubleType):
            numbers = {**numbers, "response": name}
        else:
            labels = {**labels, "response": name}
        found = _plain_names(columns, labels, _LABELS), _plain_names(columns, numbers, _NUMBERS)
        if len(found[0]) + len(found[1]) < len(labels) + len(numbers):
            return None
        stored = columns.source.plain(sorted({*found[0].values(), *found[1].values()}))
        return None if stored is None else cls(stored, *found, required)

    def rows(self, spark: SparkSession) -> PythonStep:
        """The usable rows."""
        return self._every_row(spark).then(lambda batches: map(self._usable, batches))

    def kinds_of_row(self, spark: SparkSession) -> pa.Table | None:
        """A row for all those that the check cannot tell apart, with their `copies` and their whole `weight`.

        None if there are too many kinds, as where the response is an amount.
        """

        def count(batches: Iterator[pa.RecordBatch]) -> pa.Table | None:
            return _merged(map(self._kinds, batches))

        kinds = _merged(each_partition(self._every_row(spark), count))
        if kinds is None or "weight" not in self.numbers:
            return kinds
        weight = pc.if_else(pc.equal(kinds["weight"], 1), kinds["whole_weight"], kinds["weight"])
        return kinds.drop_columns(["weight", "whole_weight"]).append_column("weight", weight)

    def _every_row(self, spark: SparkSession) -> PythonStep:
        return self.stored.scan(spark).then(lambda batches: map(self._aliased, batches))

    def _aliased(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        labels = {alias: for_spark(batch[name]) for alias, name in self.labels.items()}
        numbers = {alias: as_doubles(batch[name]) for alias, name in self.numbers.items()}
        if "response" in numbers:
            # Adding 0 makes -0.0 and 0.0 one class.
            numbers["response"] = pc.add(numbers["response"], 0.0)
        return pa.record_batch(labels | numbers)

    def _usable(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        tests = [batch[alias].is_valid() for alias in self.required if batch[alias].null_count]
        if "weight" in self.numbers:
            tests.append(pc.not_equal(batch["weight"], 0))
        return batch.filter(reduce(pc.and_, tests)) if tests else batch

    def _kinds(self, batch: pa.RecordBatch) -> pa.Table:
        keys = {alias: batch[alias] for alias in batch.column_names if alias in self.labels or alias == "response"}
        for alias in self.numbers.keys() - keys.keys():
            keys[alias] = _kind_of_number(batch[alias], is_signed=alias == "weight")
        # Grouping is several times as quick without the keys that are the same in every row.
        varying = {alias: keys[alias] for alias in keys if not isinstance(keys[alias], pa.Scalar)}
        if "weight" in self.numbers:
            rows = pa.table(varying | {"whole_weight": batch["weight"]}).group_by(list(varying), use_threads=False)
            kinds = rows.aggregate([([], "count_all"), ("whole_weight", "sum")])
        else:
            kinds = pa.table(varying).group_by(list(varying), use_threads=False).aggregate([([], "count_all")])
        columns = {
            alias: kinds[alias] if alias in varying else pa.repeat(keys[alias], len(kinds)) for alias in sorted(keys)
        }
        return pa.table(columns | dict(zip(_SUMS, kinds.columns[len(varying) :], strict=False)))


def as_doubles(values: pa.Array) -> pa.Array:
    """As `sql.number_sql` gives them, but for the sign of 0."""
    if values.type == pa.date32():
        return pc.multiply(values.cast(pa.int32()), 86_400e6)
    return for_spark(values.cast(pa.float64(), safe=False))


def _kind_of_number(values: pa.Array, *, is_signed: bool) -> pa.Array | pa.Scalar:
    """All that the check asks: whether it is missing or infinite, and perhaps its sign. One value if all are alike."""
    numbers = values.to_numpy(zero_copy_only=False)
    if np.isfinite(numbers).all() and (not is_signed or numbers.min() > 0):
        return pa.scalar(1.0)
    return pc.if_else(pc.is_finite(values), pc.sign(values) if is_signed else 1.0, values)


def _merged(parts: Iterable[pa.Table | None]) -> pa.Table | None:
    merged = None
    for part in parts:
        if part is None or len(part) > _MOST_KINDS:
            return None
        both = part if merged is None else pa.concat_tables([merged, part])
        sums = [name for name in _SUMS if name in both.column_names]
        groups = both.group_by(both.column_names[: -len(sums)], use_threads=False)
        merged = groups.aggregate([(name, "sum") for name in sums]).rename_columns(both.column_names)
        if len(merged) > _MOST_KINDS:
            return None
    return merged


def _plain_names(columns: Columns, given: Mapping[str, str], kinds: tuple[type, ...]) -> dict[str, str]:
    names = {alias: columns.find(text) for alias, text in given.items()}
    return {alias: name for alias, name in names.items() if name and isinstance(columns.type(name), kinds)}
