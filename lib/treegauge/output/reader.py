"""Stored result tables, read without Spark."""

from collections.abc import Iterator
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
lazy from pyarrow.dataset import ParquetFileFormat

from treegauge.errors import UserError, suggestion
from treegauge.output.schemas import FORMAT_VERSION, SCHEMAS
from treegauge.spark.storage import Place, for_each


def table_folder(output: Place, table: str, run_id: str) -> Place:
    return output / table / f"run={run_id}"


def files_folder(output: Place, run_id: str) -> Place:
    return output / "files" / run_id


def parquet_files(folder: Place) -> list[Place]:
    return [file for file in folder.children() if file.name.endswith(".parquet") and file.name[0] not in "._"]


def read_folder(folder: Place, where: pc.Expression | None = None) -> pa.Table:
    """The rows of a folder that holds Parquet files. Only those that pass `where` are ever held together."""
    if not (parts := list(read_in_parts(folder, where))):
        raise FileNotFoundError(f"{folder} holds no Parquet file")
    return pa.concat_tables(parts, promote_options="permissive")


def read_in_parts(folder: Place, where: pc.Expression | None, columns: list[str] | None = None) -> Iterator[pa.Table]:
    """Some rows at a time, and for each file an empty table. `columns` must include those of `where`."""
    for file in parquet_files(folder):
        with file.open() as opened:
            stored = pq.ParquetFile(opened, pre_buffer=False, buffer_size=1 << 20)
            yield stored.schema_arrow.empty_table().select(columns or stored.schema_arrow.names)
            groups = list(range(stored.num_row_groups))
            if where is not None and len(groups) > 1:
                # Their statistics rule most row groups out.
                groups = [group.id for group in ParquetFileFormat().make_fragment(opened).subset(where).row_groups]
            for batch in stored.iter_batches(row_groups=groups, columns=columns) if groups else ():
                rows = pa.Table.from_batches([batch])
                yield rows if where is None else rows.filter(where)


def read_across_runs(
    output: Place, table: str, run_ids: list[str], where: pc.Expression | None = None
) -> list[list[dict[str, Any]]]:
    """Each run's rows of a small table. A run that is damaged, or is being replaced just now, has none."""

    def read(run_id: str) -> list[dict[str, Any]]:
        try:
            return list(read_folder(table_folder(output, table, run_id), where).to_pylist())
        except OSError, pa.ArrowException:
            return []

    return for_each(output, read, run_ids)


def finished_runs(output: Place) -> list[dict[str, Any]]:
    """The `runs` rows, oldest first."""
    folders = (output / "runs").children() if (output / "runs").is_folder() else []
    run_ids = [folder.name.removeprefix("run=") for folder in folders if folder.name.startswith("run=")]
    records = [rows[0] for rows in read_across_runs(output, "runs", run_ids) if rows]
    return sorted(records, key=lambda record: (record["finished_at"], record["run_id"]))


def stored_run(output: Place, run_id: str | None) -> tuple[str, dict[str, Place]]:
    """The id and the table folders of a finished run, by default the latest."""
    records = {record["run_id"]: record for record in finished_runs(output)}
    if not records:
        raise UserError(f"There is no finished run in {output}. Give the folder that a job's --output named.")
    run_id = run_id or next(reversed(records))
    if run_id not in records:
        raise UserError(f"There is no finished run {run_id!r} in {output}. {suggestion(run_id, reversed(records))}")
    if records[run_id]["format_version"] > FORMAT_VERSION:
        raise UserError(
            f"Run {run_id!r} was written by treegauge {records[run_id]['version']} in a newer format. "
            "Upgrade treegauge to read it."
        )
    folders = {table: table_folder(output, table, run_id) for table in SCHEMAS}
    return run_id, {table: folder for table, folder in folders.items() if parquet_files(folder)}
