"""Loads a saved MLlib model, once sure that doing so runs only Spark's own code."""

import importlib
import json
import re
from typing import Any

from treegauge.data.formats.files import first_line
from treegauge.errors import UserError
from treegauge.spark.storage import Place

# Spark imports whatever class the metadata names, in Python and in the JVM.
_SPARKS_OWN = re.compile(
    r"(?:org\.apache\.spark|pyspark)\.ml(\.(?:classification|regression|feature|clustering|evaluation|pipeline|tuning))?"
    r"\.([A-Z]\w+)",
    re.ASCII,
)
_LOAD_IT_YOURSELF = "If you trust it, load it in Python and pass the object as model=."


def load_saved(folder: Place) -> Any:
    files = [file for file, _ in folder.files_below() if _is_metadata(file, folder)]
    classes = {file.parent.path: _checked_class(file, folder) for file in files}
    try:
        module, name = classes[(folder / "metadata").path]
        return getattr(importlib.import_module(f"pyspark.ml{module or ''}"), name).load(folder.uri)
    except Exception as error:
        raise _damaged(folder, first_line(error)) from None


def _is_metadata(file: Place, folder: Place) -> bool:
    steps = file.path.removeprefix(folder.path).split("/")
    return "metadata" in steps and not file.name.startswith(".") and file.name != "_SUCCESS"


def _checked_class(file: Place, folder: Place) -> tuple[str | None, str]:
    """Spark reads the first line of any of these files, so every line must pass."""
    try:
        records = [json.loads(line) for line in file.read_bytes().splitlines()] or [None]
        named = [(str(r["class"]), r["paramMap"].get("stageUids", [])) for r in records if r is not None]
    except ValueError, KeyError, TypeError, AttributeError:
        raise _damaged(folder, f"{file} is not MLlib's plain JSON.") from None
    found: tuple[str | None, str] = (None, "")
    for name, stages in named:
        match = _SPARKS_OWN.fullmatch(name)
        # SQL can call any method of the JVM.
        if match is None or match[2] == "SQLTransformer":
            raise UserError(f"The model holds a {name!r}, and using it would run the model's code. {_LOAD_IT_YOURSELF}")
        # A stage's name is part of a path, which must not lead out of the folder that was checked.
        if not all(isinstance(stage, str) and re.fullmatch(r"[\w-]+", stage) for stage in stages):
            raise _damaged(folder, "a stage's name is not a plain word.")
        found = (match[1], match[2])
    return found


def _damaged(folder: Place, reason: str) -> UserError:
    return UserError(f"Cannot load the MLlib model in {folder}: {reason} Save it again, or copy the whole folder.")
