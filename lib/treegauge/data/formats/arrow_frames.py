"""Whatever gives a stream of Arrow batches: an Arrow table, a Polars frame, a DuckDB relation."""

from typing import Any

import pyarrow as pa
from pyspark.sql import SparkSession

from treegauge.data.formats.files import first_line
from treegauge.data.formats.header import distinct_names
from treegauge.data.formats.text_tables import Opened
from treegauge.data.formats.to_spark import for_spark, frame_of
from treegauge.errors import UserError
lazy from treegauge.settings.reading import Reading


def is_arrow(data: object) -> bool:
    return hasattr(type(data), "__arrow_c_stream__") or _is_lazy(data)


def _is_lazy(data: object) -> bool:
    return hasattr(type(data), "collect_schema") and not hasattr(type(data), "__arrow_c_stream__")


def open_arrow(spark: SparkSession, data: Any, name: str, reading: Reading) -> Opened:
    try:
        table = pa.RecordBatchReader.from_stream(data.collect() if _is_lazy(data) else data).read_all()
    except pa.ArrowException as error:
        raise UserError(
            f"Cannot read the {name} as a table: {first_line(error)} Give a frame of named columns."
        ) from None
    if not table.num_columns:
        raise UserError(f"The {name} has no columns.")
    names = distinct_names(table.column_names, f"The {name}", reading)
    return Opened(frame_of(spark, pa.table([for_spark(column) for column in table.columns], names)), [], {})
