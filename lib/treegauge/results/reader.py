"""Stored result tables, read without Spark."""

from treegauge.storage import Place


def table_folder(output: Place, table: str, run_id: str) -> Place:
    return output / table / f"run={run_id}"


def files_folder(output: Place, run_id: str) -> Place:
    return output / "files" / run_id


def parquet_files(folder: Place) -> list[Place]:
    return [file for file in folder.children() if file.name.endswith(".parquet") and file.name[0] not in "._"]


def is_finished(output: Place, run_id: str) -> bool:
    return bool(parquet_files(table_folder(output, "runs", run_id)))
