"""Tells the files that treegauge wrote from anyone else's, by what they hold. Nothing else is ever deleted."""

import json
import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from treegauge.spark.storage import Place

_PART = re.compile(r"part-[0-9a-f]{32}\.parquet")


def _part_is(file: Place, holds: Callable[[pq.ParquetFile], object]) -> bool:
    if _PART.fullmatch(file.name):
        with file.open() as opened, suppress(pa.ArrowException, OSError):
            stored = pq.ParquetFile(opened)
            # pandas, Spark and their like sign their files here.
            return not stored.schema_arrow.metadata and bool(holds(stored))
    return False


def is_table_part(file: Place, run_id: str) -> bool:
    def holds(stored: pq.ParquetFile) -> bool:
        if stored.schema_arrow.names[:1] != ["run_id"]:
            return False
        first = next(stored.iter_batches(1, columns=["run_id"]), None) if stored.metadata.num_rows else None
        return first is None or first["run_id"].to_pylist() == [run_id]

    return _part_is(file, holds)


def is_prediction_part(file: Place, *, of_a_run: bool) -> bool:
    """A run's predictions end in `validation`, and those of `score` never do."""

    def holds(stored: pq.ParquetFile) -> bool:
        names = stored.schema_arrow.names
        return bool({"prediction", "predicted_class"} & set(names)) and (names[-1] == "validation") == of_a_run

    return _part_is(file, holds)


def is_report(file: Place, run_id: str) -> bool:
    if re.fullmatch(r"\.report-[0-9a-f]{32}", file.name):
        return True
    return file.name == "report.html" and f">Run {run_id}, finished ".encode() in file.read_bytes()


def sql_heading(run_id: str) -> str:
    return f"/* The terminal node of each row, by the tree of treegauge's run {run_id} */\n"


def is_tree_sql(file: Place, run_id: str) -> bool:
    return bool(re.fullmatch(r"tree\.\w+\.sql", file.name)) and file.read_bytes().startswith(
        sql_heading(run_id).encode()
    )


def model_files(folder: Place) -> list[Place]:
    """A saved model lists its own files."""
    manifest: Any = None
    with suppress(FileNotFoundError, ValueError, RecursionError):
        manifest = json.loads((folder / "model.json").read_bytes())
    if not isinstance(manifest, dict) or manifest.get("format") != "treegauge-model":
        return []
    return [folder / name for name in ("model.json", *manifest.get("files", ()))]
