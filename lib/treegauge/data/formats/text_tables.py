"""Convert tables of text on the driver to a typed DataFrame."""

from typing import NamedTuple

import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession

from treegauge.data.formats.cells.conversion import Plan
from treegauge.data.formats.cells.inference import infer_types
from treegauge.data.formats.cells.profile import Profile
from treegauge.data.formats.files import Files, partition_values
from treegauge.data.formats.plain import PlainReader
from treegauge.data.formats.to_spark import frame_of
from treegauge.data.formats.totals import add_up, real_last_rows
from treegauge.errors import UserError
lazy from treegauge.settings.reading import Reading

type Part = tuple[str, pa.Table]
"""A file's path, and some of its rows."""


class Opened(NamedTuple):
    frame: DataFrame
    notes: list[str]
    faults: dict[str, str]
    saved_index: tuple[str, ...] = ()
    is_steady: bool = True
    plain: PlainReader | None = None


def with_partitions(table: pa.Table, path: str, columns: list[str]) -> pa.Table:
    """Add the columns that folders such as `region=east` stand for."""
    values = partition_values(path)
    for name in columns:
        if name not in table.column_names:
            value = values.get(name, "").replace("__HIVE_DEFAULT_PARTITION__", "")
            table = table.append_column(name, pa.repeat(value, table.num_rows))
    return table


def plan_for(profile: Profile, files: Files, reading: Reading, delimiter: str | None) -> Plan:
    if not profile.rows:
        raise UserError(f"{files.name} has no rows of data. Export it again, or check --header-row.")
    return infer_types(profile, reading, delimiter)


def typed_on_driver(
    spark: SparkSession, parts: list[Part], profile: Profile, files: Files, reading: Reading, delimiter: str | None
) -> Opened:
    for path, table in parts:
        profile.add(with_partitions(table, path, files.partition_columns), reading)
        add_up(table, path, profile.last_rows.get(path, {}), reading, profile)
    parts = [*parts, *real_last_rows(profile, reading).items()]
    tables = [with_partitions(table, path, files.partition_columns) for path, table in parts]
    plan = plan_for(profile, files, reading, delimiter)
    return Opened(
        frame_of(spark, pa.concat_tables(map(plan.convert, tables))), plan.notes, plan.faults, plan.saved_index
    )
