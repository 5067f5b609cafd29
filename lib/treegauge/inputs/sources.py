"""INPUT becomes a Spark DataFrame."""

from dataclasses import dataclass, field

import pandas as pd
import pyarrow as pa
from pyspark.errors import AnalysisException
from pyspark.sql import DataFrame, SparkSession

from treegauge.errors import UserError
from treegauge.redaction import redact
from treegauge.session import frame_from_arrow
from treegauge.settings.reading import Reading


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
        return Source(frame_from_arrow(spark, pa.Table.from_pandas(data, preserve_index=False)), "pandas DataFrame")
    if hasattr(data, "sparkSession"):
        return Source(data, "Spark DataFrame")  # type: ignore[arg-type]
    location = str(data)
    try:
        if location.startswith("table:"):
            return Source(spark.table(location.removeprefix("table:")), location)
        if location.endswith(".csv"):
            return Source(
                spark.read.csv(location, header=True, inferSchema=True, nullValue="?"), redact(location), True
            )
        return Source(spark.read.parquet(location), redact(location))
    except AnalysisException as error:
        raise UserError(redact(f"Cannot read {location}: {error}")) from None
