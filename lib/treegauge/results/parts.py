"""Tables as Parquet files. Arrow writes them all, on the driver or in tasks, so every file of a table is alike."""

import uuid
from collections.abc import Callable, Iterable, Iterator
from itertools import chain

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pyspark.sql import DataFrame
from pyspark.sql.pandas.types import to_arrow_schema

from treegauge.errors import UserError
from treegauge.results.schemas import NUMBER, SCHEMAS, TEXT
from treegauge.session import arrow_batches
from treegauge.storage import Place
from treegauge.tasks import each_partition, gathered, renamed

_ROW_GROUP_BYTES = 32 << 20


def stored_form(name: str, run_id: str, rows: pa.Table) -> pa.Table:
    """The rows with `run_id` in front of the table's columns, and no NaN or infinity."""
    columns = {"run_id": pa.repeat(pa.scalar(run_id, TEXT), rows.num_rows)}
    for field in SCHEMAS[name]:
        values = rows[field.name].cast(field.type)
        columns[field.name] = pc.if_else(pc.is_finite(values), values, None) if field.type == NUMBER else values
    return pa.table(columns)


def write_table(name: str, run_id: str, table: pa.Table | DataFrame, folder: Place) -> None:
    if isinstance(table, pa.Table):
        folder.make_folder()
        _write_part([stored_form(name, run_id, table)], folder)
    else:
        write_frame(table, folder, lambda rows: stored_form(name, run_id, rows))


def write_frame(frame: DataFrame, folder: Place, shape: Callable[[pa.Table], pa.Table] = lambda rows: rows) -> None:
    """A file for each partition that has rows, or else one empty file."""
    names = frame.columns

    def write(batches: Iterator[pa.RecordBatch]) -> str | None:
        if folder.is_local and not folder.exists():
            raise UserError("Spark's executors cannot see the output folder. Give an --output on shared storage.")
        row_groups = gathered(batches, size=_ROW_GROUP_BYTES)
        return _write_part((shape(rows.rename_columns(names)) for rows in row_groups), folder)

    folder.make_folder()
    with arrow_batches(frame.sparkSession, len(names)):
        # mapInArrow takes a dot in a name for a nested field.
        plain = renamed(frame, [f"c{place}" for place in range(len(names))])
        written = set(each_partition(plain, write))
    # A task that failed, or ran twice, has left a file that no answer names.
    for file in folder.children():
        if file.name not in written:
            file.delete()
    if not any(written):
        _write_part([shape(to_arrow_schema(frame.schema).empty_table())], folder)


def _write_part(tables: Iterable[pa.Table], folder: Place) -> str | None:
    rest = iter(tables)
    first = next(rest, None)
    if first is None:
        return None
    name = f"part-{uuid.uuid4().hex}.parquet"
    # Trying a dictionary on measurements doubles the time.
    labels = [field.name for field in first.schema if field.type != NUMBER]
    with (folder / name).create() as file, pq.ParquetWriter(file, first.schema, use_dictionary=labels) as writer:
        for table in chain([first], rest):
            writer.write_table(table)
    return name
