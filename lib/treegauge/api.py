"""The jobs as Python functions."""

import inspect
import os
import textwrap
from collections.abc import Callable
from typing import Any

from treegauge.errors import UserError
from treegauge.run.failures import worded, wording
from treegauge.run.fitted import FittedModel
from treegauge.run.life import run_job
from treegauge.run.redrawing import redraw_report
from treegauge.run.result import Result, as_folder
from treegauge.settings.jobs import JOBS
from treegauge.spark.storage import locate
lazy from treegauge.models.loading import read_own_model

__all__ = ["FittedModel", "Result", "forest", "gain", "importance", "load_model", "report", "score", "tree"]


def _documented[Function: Callable[..., Any]](function: Function) -> Function:
    """Give a job the keywords and help of its settings."""
    settings, keyword = JOBS[function.__name__], inspect.Parameter.KEYWORD_ONLY
    signature = inspect.signature(function)
    keywords = [
        inspect.Parameter(name, keyword, default=None if field.is_required() else field.default)
        for name, field in settings.model_fields.items()
    ]
    config = inspect.Parameter("config", keyword, default=None)
    function.__signature__ = signature.replace(parameters=[signature.parameters["data"], *keywords, config])  # type: ignore[attr-defined]
    lines = [f"{name}: {settings.describe(name)}" for name in settings.model_fields]
    lines = [
        "data: a Spark or pandas DataFrame, a path, a URI or table:NAME",
        *lines,
        "config: a TOML file that holds any of these, and `input` for data; keywords win",
    ]
    function.__doc__ = f"{function.__doc__} With `output`, the result is written too.\n\nArgs:\n" + "\n".join(
        textwrap.fill(line, 100, initial_indent=" " * 4, subsequent_indent=" " * 8) for line in lines
    )
    return function


@_documented
def gain(data: object = None, **options: Any) -> Result:
    """Gain tables from terminal nodes, scores or probabilities that exist already."""
    return run_job("gain", data, options)


@_documented
def tree(data: object = None, **options: Any) -> Result:
    """Grow, prune and validate a CART tree."""
    return run_job("tree", data, options)


@_documented
def forest(data: object = None, **options: Any) -> Result:
    """Grow a random forest, with its out-of-bag accuracy and permutation importance."""
    return run_job("forest", data, options)


@_documented
def importance(data: object = None, **options: Any) -> Result:
    """Permutation importance and accuracy of an existing model on a table."""
    return run_job("importance", data, options)


@_documented
def score(data: object = None, **options: Any) -> Result:
    """The predictions of an existing model, in `result.predictions`."""
    return run_job("score", data, options)


def load_model(path: str | os.PathLike[str]) -> FittedModel:
    """The tree or forest that `save_model=True` stored, from its folder's path or URI. It starts no Spark."""
    with worded(wording([path])):
        return FittedModel(read_own_model(locate(as_folder(path))))


def report(output: str | os.PathLike[str], *, run_id: str | None = None) -> str:
    """Draw a finished run again, by default the latest, and return where its report is. It starts no Spark."""
    if isinstance(output, Result):
        raise UserError(
            "report takes the folder of a stored run, not a result. result.write(folder) stores one with its report, "
            "and a notebook shows a result as its report."
        )
    with worded(wording([output])):
        return redraw_report(as_folder(output), run_id)
