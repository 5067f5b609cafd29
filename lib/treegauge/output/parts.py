"""Tables as Parquet files. Arrow writes them all, on the driver or in tasks, so every file of a table is alike."""

import uuid
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pyspark.sql import DataFrame
from pyspark.sql.pandas.types import to_arrow_schema

from treegauge.output.schemas import NUMBER, SCHEMAS, TEXT
from treegauge.spark.session import tuned_scan
from treegauge.spark.sharing import task_output_folder
from treegauge.spark.storage import Place, for_each
from treegauge.spark.tasks import PythonStep, as_frame, each_partition, gathered

_ROW_GROUP_BYTES = 32 << 20
# About 1 GiB, well within what an object store moves in one request.
_ROW_GROUPS_PER_FILE = 32


def stored_form(name: str, run_id: str, rows: pa.Table) -> pa.Table:
    """The rows with `run_id` in front of the table's columns, and no NaN or infinity."""
    columns = {"run_id": pa.repeat(pa.scalar(run_id, TEXT), rows.num_rows)}
    for field in SCHEMAS[name]:
        values = rows[field.name].cast(field.type)
        columns[field.name] = pc.if_else(pc.is_finite(values), values, None) if field.type == NUMBER else values
    return pa.table(columns)


def write_table(name: str, run_id: str, table: pa.Table | DataFrame | PythonStep, folder: Place) -> None:
    if isinstance(table, pa.Table):
        folder.make_folder()
        _write_parts([stored_form(name, run_id, table)], folder)
    else:
        write_frame(table, folder, lambda rows: stored_form(name, run_id, rows))


def write_frame(
    source: DataFrame | PythonStep, folder: Place, shape: Callable[[pa.Table], pa.Table] = lambda rows: rows
) -> None:
    """Files for each partition that has rows, or else one empty file."""
    frame = as_frame(source)
    names = frame.columns
    width = source.width if isinstance(source, PythonStep) else len(names)
    folder.make_folder()
    with task_output_folder(frame.sparkSession, folder) as tried, tuned_scan(frame.sparkSession, width):

        def write(batches: Iterator[pa.RecordBatch]) -> list[str]:
            row_groups = gathered(batches, size=_ROW_GROUP_BYTES)
            return _write_parts((shape(rows.rename_columns(names)) for rows in row_groups), tried)

        # mapInArrow takes a dot in a name for a nested field.
        plain = source if isinstance(source, PythonStep) else frame.toDF(*(f"c{at}" for at in range(len(names))))
        written = [name for reported in each_partition(plain, write) for name in reported]
        for_each(folder, lambda name: (tried / name).move_to(folder / name), written)
    if not written:
        _write_parts([shape(to_arrow_schema(frame.schema).empty_table())], folder)


def _write_parts(tables: Iterable[pa.Table], folder: Place) -> list[str]:
    rest, names = iter(tables), []
    for first in rest:
        names.append(name := f"part-{uuid.uuid4().hex}.parquet")
        # Trying a dictionary on measurements doubles the time.
        labels = [field.name for field in first.schema if field.type != NUMBER]
        schema = first.schema.remove_metadata()
        with (folder / name).create() as file, pq.ParquetWriter(file, schema, use_dictionary=labels) as writer:
            for table in chain([first], islice(rest, _ROW_GROUPS_PER_FILE - 1)):
                writer.write_table(table)
    return names
