"""A run's row in `runs`."""

import json
import math
import os
import secrets
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

import pyarrow as pa

from treegauge.output.schemas import FORMAT_VERSION, SCHEMAS
from treegauge.redaction import HIDDEN, redact
from treegauge.version import __version__
lazy from treegauge.settings.shared import Analysis


def new_run_id() -> str:
    return f"{datetime.now(UTC):%Y%m%dT%H%M%SZ}-{secrets.token_hex(3)}"


@dataclass(frozen=True)
class Record:
    """What is known of a run before its analysis starts."""

    job: str
    run_id: str
    source: str
    started_at: datetime
    spark_version: str

    def row(self, settings: Analysis, rows_read: int, rows_used: int, notes: list[str]) -> pa.Table:
        def as_json(value: Any) -> str:
            return json.dumps(_plain(value, settings.conf), ensure_ascii=False)

        row = {
            **vars(self),
            "source": _plain(self.source, settings.conf),
            "response": settings.response,
            "rows_read": rows_read,
            "rows_used": rows_used,
            "seed": settings.seed,
            "settings": as_json(dict(settings) | {"conf": dict.fromkeys(settings.conf, HIDDEN)}),
            "tags": as_json(settings.tag),
            "notes": as_json(notes),
            "finished_at": datetime.now(UTC),
            "version": __version__,
            "format_version": FORMAT_VERSION,
        }
        return pa.Table.from_pylist([row], SCHEMAS["runs"])


def _plain(value: Any, conf: dict[str, str]) -> Any:
    """The value as JSON can hold it, without credentials. A model object is only named: its text could be anything."""
    if isinstance(value, str | os.PathLike):
        return redact(os.fspath(value), conf).encode(errors="replace").decode()
    if value is None or isinstance(value, int | float):
        return None if isinstance(value, float) and not math.isfinite(value) else value
    if isinstance(value, dict):
        return {_plain(str(key), conf): _plain(item, conf) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item, conf) for item in value]
    return _plain(value.tolist(), conf) if hasattr(type(value), "tolist") else type(value).__name__
