"""Tables of text that the driver holds become a typed DataFrame."""

from typing import NamedTuple

import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession

from treegauge.errors import UserError
from treegauge.inputs.formats.cells.conversion import Plan
from treegauge.inputs.formats.cells.decisions import decide
from treegauge.inputs.formats.cells.survey import Survey
from treegauge.inputs.formats.files import Files, partition_values
from treegauge.inputs.formats.shipping import frame_of
from treegauge.inputs.formats.totals import add_up, real_last_rows
lazy from treegauge.settings.reading import Reading

type Part = tuple[str, pa.Table]
"""A file's path, and some of its rows."""


class Opened(NamedTuple):
    frame: DataFrame
    notes: list[str]
    faults: dict[str, str]
    saved_index: tuple[str, ...] = ()
    is_steady: bool = True


def with_partitions(table: pa.Table, path: str, columns: list[str]) -> pa.Table:
    """Add the columns that folders such as `region=east` stand for."""
    values = partition_values(path)
    for name in columns:
        if name not in table.column_names:
            value = values.get(name, "").replace("__HIVE_DEFAULT_PARTITION__", "")
            table = table.append_column(name, pa.repeat(value, table.num_rows))
    return table


def plan_for(survey: Survey, files: Files, reading: Reading, delimiter: str | None) -> Plan:
    if not survey.rows:
        raise UserError(f"{files.name} has no rows of data. Export it again, or check --header-row.")
    return decide(survey, reading, delimiter)


def typed_on_driver(
    spark: SparkSession, parts: list[Part], survey: Survey, files: Files, reading: Reading, delimiter: str | None
) -> Opened:
    for path, table in parts:
        survey.add(with_partitions(table, path, files.partition_columns), reading)
        add_up(table, path, survey.last_rows.get(path, {}), reading, survey)
    parts = [*parts, *real_last_rows(survey, reading).items()]
    tables = [with_partitions(table, path, files.partition_columns) for path, table in parts]
    plan = plan_for(survey, files, reading, delimiter)
    return Opened(
        frame_of(spark, pa.concat_tables(map(plan.convert, tables))), plan.notes, plan.faults, plan.saved_index
    )
