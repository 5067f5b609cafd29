"""Parquet, ORC and Delta. Spark reads them where it can, and Arrow in Spark's tasks where it cannot."""

import json
import pickle
import re
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from typing import Any

import pyarrow as pa
from pyarrow import fs
from pyspark.sql import DataFrame, SparkSession
lazy from deltalake import DeltaTable
lazy from deltalake.exceptions import DeltaError
lazy from pyarrow import dataset, orc

from treegauge.data.formats.files import SMALL_BYTES, SPARK_ERRORS, Files, first_line
from treegauge.data.formats.text_tables import Opened
from treegauge.data.formats.to_spark import for_spark, frame_of, spark_type, spread, tables_frame
from treegauge.errors import UserError
from treegauge.spark.storage import Place, locate


def open_columnar(spark: SparkSession, files: Files) -> DataFrame:
    """Arrow reads stores that Spark has no connector for, and types that Spark refuses, such as nanoseconds."""
    failure: Exception | None = None
    if files.spark_paths and not _misnamed_by_spark(files):
        reader = spark.read.format(files.format).option("mergeSchema", True)
        if files.partition_columns:
            reader = reader.option("basePath", files.place.uri if files.place else files.root)
        try:
            frame = reader.load(files.spark_paths)
            # Spark skips a file whose name starts with _ or a dot.
            if frame.columns and len(frame.inputFiles()) == len(files.members):
                return frame
        except SPARK_ERRORS as error:
            failure = error
    if files.place is not None:
        try:
            return _from_dataset(spark, _arrow_dataset(files, files.place.system), files.size <= SMALL_BYTES)
        except (pa.ArrowException, OSError) as error:
            failure = error
    label = {"parquet": "Parquet", "orc": "ORC"}[files.format]
    raise UserError(
        f"Cannot read {files.name} as {label}. {first_line(failure) if failure else 'Its name hides it from Spark.'} "
        "If it is in another format, give --format; if it was cut short, export it again."
    )


def open_delta(spark: SparkSession, files: Files) -> Opened:
    """Spark's connector reads the latest version at each scan, so its rows may change. deltalake's cannot."""
    reason = "Spark cannot reach it."
    if files.spark_paths:
        try:
            frame = spark.read.format("delta").load(files.place.uri if files.place else files.spark_paths[0])
            frame.schema  # noqa: B018  Connect opens the table only now.
            return Opened(frame, [], {}, is_steady=False)
        except SPARK_ERRORS as error:
            reason = (
                "This Spark has no Delta connector." if "DATA_SOURCE_NOT_FOUND" in str(error) else first_line(error)
            )
    remedy = "Run Spark with the delta-spark package"
    with suppress(ImportError):
        place = files.place or locate(re.sub(r"^file:/+", "/", files.spark_paths[0]))
        try:
            with _local_log(place) as folder:
                dataset = DeltaTable(folder).to_pyarrow_dataset(
                    filesystem=fs.SubTreeFileSystem(place.path, place.system)
                )
        except (DeltaError, OSError) as error:
            raise UserError(f"Cannot read the Delta table {files.name}: {first_line(error)} {remedy}.") from None
        return Opened(_from_dataset(spark, dataset, small=False), [], {})
    raise UserError(f"Cannot read the Delta table {files.name}. {reason} {remedy}, or install treegauge[delta].")


@contextmanager
def _local_log(table: Place) -> Iterator[str]:
    """A folder with the table's log from its last checkpoint on.

    deltalake has its own client for each store, which knows nothing of the endpoint or the keys in a URI.
    """
    if table.is_local:
        yield table.path
        return
    log, first = table / "_delta_log", 0
    if (log / "_last_checkpoint").exists():
        first = json.loads((log / "_last_checkpoint").read_bytes())["version"]
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(16) as pool:

        def copy(name: str) -> None:
            target = locate(folder) / "_delta_log" / name
            target.parent.make_folder()
            target.write_bytes((log / name).read_bytes())

        names = [file.path.removeprefix(f"{log.path}/") for file, _ in log.files_below()]
        list(pool.map(copy, [name for name in names if not name[:20].isdigit() or int(name[:20]) >= first]))
        yield folder


def _misnamed_by_spark(files: Files) -> bool:
    """Spark cuts an ORC column's name short at a backtick."""
    if files.format != "orc" or (place := files.members[0].place) is None:
        return False
    with suppress(pa.ArrowException, OSError), place.open() as file:
        return any("`" in name for name in orc.ORCFile(file).schema.names)
    return False


def _arrow_dataset(files: Files, system: fs.FileSystem) -> Any:
    paths = [file.path for file in files.members]
    options = {"format": files.format, "filesystem": system}
    if files.partition_columns:
        options |= {"partitioning": "hive", "partition_base_dir": files.root}
    found = dataset.dataset(paths, **options)
    schemas = [found.schema, *(fragment.physical_schema for fragment in found.get_fragments())]
    return dataset.dataset(paths, schema=pa.unify_schemas(schemas, promote_options="permissive"), **options)


def _from_dataset(spark: SparkSession, dataset: Any, small: bool) -> DataFrame:
    stored = dataset.schema
    schema = pa.schema([(field.name, spark_type(field.type)) for field in stored])

    def converted(rows: Any) -> pa.Table:
        return pa.table([for_spark(column) for column in rows.columns], schema=schema)

    def read(pickles: Iterator[bytes]) -> Iterator[pa.Table]:
        for fragment in map(pickle.loads, pickles):
            yield from map(converted, fragment.to_batches(schema=stored, use_threads=False, batch_readahead=1))

    fragments = list(dataset.get_fragments())
    if small or not fragments:
        return frame_of(spark, converted(dataset.to_table()))
    if len(fragments) < 64 and hasattr(fragments[0], "split_by_row_group"):
        fragments = [group for fragment in fragments for group in fragment.split_by_row_group()] or fragments
    # Each fragment opens its store as it is unpickled, so a task unpickles only its own.
    return tables_frame(spread(spark, list(map(pickle.dumps, fragments))).then(read), schema)
