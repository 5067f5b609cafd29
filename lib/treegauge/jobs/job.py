"""What an analysis is given, and what it gives back."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

from pyspark.sql import DataFrame, SparkSession

from treegauge.output.schemas import Tables
from treegauge.spark.storage import Place
from treegauge.spark.tasks import PythonStep
lazy from treegauge.data.sources import Source
lazy from treegauge.progress import Progress

if TYPE_CHECKING:
    from treegauge.models.ensemble import Ensemble


class Job:
    """Not a dataclass: that would resolve the lazy imports of its field types in every worker."""

    def __init__(
        self,
        spark: SparkSession,
        source: Source,
        progress: Progress,
        work: Callable[[], Place],
        data: object,
        is_command: bool,
    ) -> None:
        """`work` gives the run's scratch folder, which executors can reach, and which lasts as long as the result."""
        self.spark, self.source, self.progress, self.work = spark, source, progress, work
        self.data = data
        """The input as it was given."""
        self.is_command = is_command
        """The command hands its model to nobody, unless it saves it."""


@dataclass(frozen=True)
class Outcome:
    tables: Tables
    rows_read: int
    rows_used: int
    model: Ensemble | None = None
    predictions: DataFrame | PythonStep | None = None
    """With the column names that users see. They are written only under --save-predictions."""
    sql: Mapping[str, Callable[[], str]] = frozendict()
    """For each SQL file's name, a function that returns its text."""
