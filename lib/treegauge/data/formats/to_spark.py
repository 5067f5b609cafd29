"""Turn Arrow tables into Spark DataFrames."""

from collections.abc import Iterator, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame, SparkSession

from treegauge.spark.session import cores, frame_from_arrow, spark_schema
from treegauge.spark.tasks import PythonStep, dealt

_CELLS_IN_A_PLAN = 200_000
_PART_BYTES = 8 << 20


def spark_type(kind: pa.DataType) -> pa.DataType:
    """The nearest type that Spark takes from Arrow."""
    types = pa.types
    if types.is_dictionary(kind):
        return spark_type(kind.value_type)
    if types.is_uint64(kind):
        return pa.decimal128(20, 0)
    if types.is_integer(kind):
        return pa.int64()
    if types.is_floating(kind):
        return pa.float64()
    if types.is_timestamp(kind):
        return pa.timestamp("us", "UTC" if kind.tz else None)
    if types.is_date(kind):
        return pa.date32()
    if types.is_duration(kind):
        return pa.duration("us")
    if types.is_decimal(kind):
        return pa.decimal128(kind.precision, kind.scale) if kind.precision <= 38 else pa.float64()
    if types.is_map(kind):
        return pa.map_(spark_type(kind.key_type), spark_type(kind.item_type))
    if types.is_struct(kind):
        return pa.struct([(field.name, spark_type(field.type)) for field in kind])
    if types.is_list(kind) or types.is_large_list(kind) or types.is_fixed_size_list(kind):
        return pa.list_(spark_type(kind.value_type))
    if "binary" in str(kind) or isinstance(kind, pa.BaseExtensionType):
        return spark_type(kind.storage_type) if isinstance(kind, pa.BaseExtensionType) else pa.binary()
    return kind if types.is_boolean(kind) else pa.string()


def for_spark(column: Any) -> Any:
    """The column in its `spark_type`, with NaN as null. Nanoseconds are cut off."""
    if pa.types.is_dictionary(column.type):
        # Arrow cannot expand a dictionary of string views, which Polars gives.
        column = column.cast(pa.dictionary(column.type.index_type, spark_type(column.type)), safe=False)
    column = column.cast(spark_type(column.type), safe=False)
    if column.type == pa.float64() and pc.any(is_nan := pc.is_nan(column)).as_py():
        return pc.if_else(is_nan, None, column)
    return column


def tables_frame(tables: PythonStep[pa.Table], schema: pa.Schema) -> DataFrame:
    """Tasks use plain column names, since Spark mishandles some characters."""
    plain = pa.schema([(f"c{position}", kind) for position, kind in enumerate(schema.types)])

    def batches(own: Iterator[pa.Table]) -> Iterator[pa.RecordBatch]:
        for table in own:
            yield from table.rename_columns(plain.names).combine_chunks().to_batches()

    return tables.then(batches, spark_schema(plain)).frame().toDF(*schema.names)


def spread[Part](spark: SparkSession, parts: Sequence[Part]) -> PythonStep[Part]:
    """Parts of a table, in enough tasks to even out their sizes."""
    return dealt(spark, parts, 8 * cores(spark))


def frame_of(spark: SparkSession, table: pa.Table) -> DataFrame:
    """Spark copies a local table row by row into every plan, so a large one is sent as compressed Arrow streams."""
    if table.num_rows * table.num_columns <= _CELLS_IN_A_PLAN:
        return frame_from_arrow(spark, table.combine_chunks())
    count = max(table.nbytes // _PART_BYTES + 1, 2)
    rows = -(-table.num_rows // count)
    parts = [(_packed(table.slice(start, rows)),) for start in range(0, table.num_rows, rows)]
    return tables_frame(PythonStep(spark.createDataFrame(parts, "part binary"), _unpacked), table.schema)


def _packed(table: pa.Table) -> bytearray:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema, options=pa.ipc.IpcWriteOptions(compression="lz4")) as writer:
        writer.write_table(table)
    return bytearray(sink.getvalue())


def _unpacked(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.Table]:
    return (pa.ipc.open_stream(part.as_buffer()).read_all() for batch in batches for part in batch["part"])
