"""Options from a TOML file."""

import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from treegauge.errors import UserError
from treegauge.redaction import redact
from treegauge.settings.fields import as_label, as_list


def with_config(options: dict[str, Any]) -> dict[str, Any]:
    """Merge the options with those in the `config` file. The given options win."""
    given = {name: value for name, value in options.items() if name != "config" and value is not None}
    if options.get("config") is None:
        return given
    stored = _read(str(options["config"]))
    for name in ("conf", "tag"):
        if name in stored and name in given:
            given[name] = _merged(stored[name], given[name])
    return stored | given


def _read(path: str) -> dict[str, Any]:
    named = f"--config {redact(path)}"
    try:
        document = tomllib.loads(Path(path).expanduser().read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise UserError(f"Cannot open {named}: {error.strerror}. Give the path of a local TOML file.") from None
    except UnicodeDecodeError:
        raise UserError(f"{named} is not UTF-8, as TOML must be. Save it as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        raise UserError(
            f'{named} is not valid TOML: {error}. Write each line like response = "churned", '
            "with plain spaces and quotes, and put a path with backslashes in single quotes."
        ) from None
    stored: dict[str, Any] = {}
    for key, value in document.items():
        name = key.replace("-", "_")
        if name in stored:
            raise UserError(f"{named} sets {name!r} twice, with - and with _. Keep one.")
        stored[name] = dict(_dotted(value)) if name in ("conf", "tag") and isinstance(value, dict) else value
    return stored


def _dotted(table: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """TOML reads an unquoted `spark.executor.memory` as nested tables."""
    for key, value in table.items():
        yield from _dotted(value, f"{prefix}{key}.") if isinstance(value, dict) else [(prefix + key, value)]


def _merged(stored: Any, given: Any) -> dict[str, Any] | list[str]:
    """One `--conf` or `--tag` replaces its own key, not the file's whole table."""
    if isinstance(stored, dict) and isinstance(given, dict):
        return stored | given
    older, newer = _as_texts(stored), _as_texts(given)
    replaced = {text.partition("=")[0] for text in newer}
    return [text for text in older if text.partition("=")[0] not in replaced] + newer


def _as_texts(pairs: Any) -> list[str]:
    if isinstance(pairs, dict):
        return [f"{key}={as_label(value)}" for key, value in pairs.items()]
    return [str(text) for text in as_list(pairs)]
