"""What an analysis is given, and what it gives back."""

from collections.abc import Callable
from dataclasses import dataclass

import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession

from treegauge.inputs.sources import Source
from treegauge.models.model import Model
from treegauge.progress import Progress
from treegauge.storage import Place

# Without `run_id`. A table that can grow with the rows is a DataFrame; any other may be on the driver.
Tables = dict[str, pa.Table | DataFrame]


@dataclass(frozen=True)
class Job:
    spark: SparkSession
    source: Source
    progress: Progress
    work: Callable[[], Place]
    """The run's scratch folder, made at the first call. Executors can reach it. It lasts as long as the result."""


@dataclass(frozen=True)
class Outcome:
    tables: Tables
    rows_read: int
    rows_used: int
    model: Model | None = None
    predictions: DataFrame | None = None
    """As users see them. They are written only under --save-predictions."""
