"""Options from a TOML file."""

import tomllib
from pathlib import Path
from typing import Any

from treegauge.errors import UserError


def with_config(options: dict[str, Any]) -> dict[str, Any]:
    """The options laid over those of the file that `config` names."""
    given = {name: value for name, value in options.items() if name != "config" and value is not None}
    path = options.get("config")
    if path is None:
        return given
    try:
        stored = tomllib.loads(Path(path).read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise UserError(f"Cannot read --config {path} as UTF-8 TOML: {error}") from None
    return {name.replace("-", "_"): value for name, value in stored.items()} | given
