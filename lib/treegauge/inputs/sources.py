"""INPUT becomes a Spark DataFrame."""

import os
from dataclasses import dataclass, field

import pandas as pd
from pyspark.errors import PySparkException
from pyspark.sql import DataFrame, SparkSession

from treegauge.errors import UserError
from treegauge.inputs.formats.columnar import open_columnar, open_delta
from treegauge.inputs.formats.files import find_files, first_line
from treegauge.inputs.formats.pandas_frames import open_pandas
from treegauge.inputs.formats.text import open_text
from treegauge.inputs.formats.workbook import open_workbooks
from treegauge.redaction import redact
lazy from treegauge.settings.reading import Reading


@dataclass(frozen=True)
class Source:
    frame: DataFrame
    name: str
    """What `runs.source` says. It holds no credential."""
    from_text: bool = False
    """A text file or workbook: dear to scan again, and its labels ignore letter case."""
    notes: list[str] = field(default_factory=list)
    faults: dict[str, str] = field(default_factory=dict)
    """Columns that cannot be read without a guess, each with the error to give if a job uses it."""


def open_source(spark: SparkSession, data: object, reading: Reading) -> Source:
    """Open a path, URI, `table:` name or DataFrame. `--where` is left to the caller."""
    if isinstance(data, pd.DataFrame):
        frame, notes, faults = open_pandas(spark, data, reading)
        return Source(frame, "pandas DataFrame", False, notes, faults)
    if hasattr(data, "sparkSession"):
        return Source(data, "Spark DataFrame")  # type: ignore[arg-type]
    if not isinstance(data, str | os.PathLike):
        raise UserError(
            f"Cannot read a {type(data).__name__}. Give a Spark or pandas DataFrame, a path, a URI or table:NAME."
        )
    location = os.fspath(data)
    if location.startswith("table:"):
        return Source(_open_table(spark, location.removeprefix("table:")), location)
    return _open_files(spark, location, reading)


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
        return Source(open_delta(spark, files), redact(location))
    if files.format in ("parquet", "orc"):
        return Source(open_columnar(spark, files), redact(location), False, files.notes)
    frame, notes, faults = (open_workbooks if files.format == "xlsx" else open_text)(spark, files, reading)
    return Source(frame, redact(location), True, files.notes + notes, faults)
