"""Open INPUT as a Spark DataFrame."""

import os
import re
from dataclasses import dataclass, field, replace
from functools import partial

import pandas as pd
from pyspark.errors import PySparkException
from pyspark.sql import DataFrame, SparkSession

from treegauge.data.formats.arrow_frames import is_arrow, open_arrow
from treegauge.data.formats.columnar import open_columnar, open_delta
from treegauge.data.formats.files import find_files, first_line, stamp
from treegauge.data.formats.pandas_frames import open_pandas
from treegauge.data.formats.plain import PlainReader, parquet_columns
from treegauge.data.formats.text import open_text
from treegauge.data.formats.text_tables import Opened
from treegauge.data.formats.workbook import open_workbooks
from treegauge.data.steadiness import is_steady_frame
from treegauge.errors import UserError
lazy from treegauge.settings.reading import Reading

# The names that pandas, Dask and R give to a saved row index.
_INDEX_NAME = re.compile(r"__index_level_\d+__|Unnamed: 0(\.\d+)*|__null_dask_index__|row\.?names|\.\.\.1")


@dataclass(frozen=True)
class Source:
    frame: DataFrame
    name: str
    """What `runs.source` says. It holds no credential."""
    from_text: bool = False
    """A text file or workbook, whose labels ignore letter case."""
    notes: list[str] = field(default_factory=list)
    faults: dict[str, str] = field(default_factory=dict)
    """Columns that cannot be read without a guess, each with the error to give if a job uses it."""
    saved_index: tuple[str, ...] = ()
    """The columns that hold a row index which was saved with the data."""
    is_steady: bool = False
    """Every scan gives the same rows, at little cost."""
    stamps: dict[str, tuple[int, int] | None] = field(default_factory=dict)
    """The `stamp` of each local file that is still to be scanned."""
    plain: PlainReader | None = None
    """For local Parquet, and large local text."""


def open_source(spark: SparkSession, data: object, reading: Reading) -> Source:
    """Open a path, URI, `table:` name or DataFrame. `--where` is left to the caller."""
    if isinstance(data, pd.DataFrame):
        return _source(open_pandas(spark, data, reading), "pandas DataFrame")
    if hasattr(type(data), "sparkSession"):
        return _from_spark(data, "Spark DataFrame")  # type: ignore[arg-type]
    if is_arrow(data):
        name = f"{type(data).__module__.partition('.')[0]} {type(data).__name__}"
        return _source(open_arrow(spark, data, name, reading), name)
    if not isinstance(data, str | os.PathLike):
        raise UserError(
            f"Cannot read a {type(data).__name__}. Give a Spark, pandas or Polars DataFrame, an Arrow table, "
            "a path, a URI or table:NAME."
        )
    location = os.fspath(data)
    if location.startswith("table:"):
        return _from_spark(_open_table(spark, location.removeprefix("table:")), location)
    return _open_files(spark, location, reading)


def _source(opened: Opened, name: str) -> Source:
    frame, notes, faults, saved_index, is_steady, plain = opened
    named = [
        column for at, column in enumerate(frame.schema.names) if _INDEX_NAME.fullmatch(column) or not (at or column)
    ]
    indexes = tuple(dict.fromkeys([*saved_index, *named]))
    return Source(frame, name, False, notes, faults, indexes, is_steady, plain=plain)


def _from_spark(frame: DataFrame, name: str) -> Source:
    if frame.isStreaming:
        raise UserError(f"The input ({name}) is a stream, which has no last row. Read it with spark.read instead.")
    return _source(Opened(frame, [], {}, is_steady=is_steady_frame(frame)), name)


def _open_table(spark: SparkSession, name: str) -> DataFrame:
    try:
        frame = spark.table(name)
        frame.schema  # noqa: B018  Connect looks the table up only now.
    except PySparkException as error:
        raise UserError(
            f"Cannot read the table {name!r}: {first_line(error)} Write it as table:catalog.schema.name, "
            "and run with a Spark session that has that catalog."
        ) from None
    return frame


def _open_files(spark: SparkSession, location: str, reading: Reading) -> Source:
    files = find_files(spark, location, reading.format)
    if files.format == "delta":
        return _source(open_delta(spark, files), files.name)
    stamps = {file.path: stamp(file.path) for file in files.members if file.place and file.place.is_local}
    if files.format in ("parquet", "orc"):
        source = _source(Opened(open_columnar(spark, files), files.notes, {}), files.name)
        is_local_parquet = files.format == "parquet" and len(stamps) == len(files.members)
        return replace(
            source, stamps=stamps, plain=partial(parquet_columns, list(stamps)) if is_local_parquet else None
        )
    source = _source((open_workbooks if files.format == "xlsx" else open_text)(spark, files, reading), files.name)
    return replace(source, from_text=True, notes=files.notes + source.notes, stamps={} if source.is_steady else stamps)
