"""Gain charts, CART and random-forest importance on Spark."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from treegauge.errors import CheckFailed, UserError
from treegauge.version import __version__

if TYPE_CHECKING:
    from treegauge.api import Result, forest, gain, importance, report, score, tree

__all__ = [
    "CheckFailed",
    "Result",
    "UserError",
    "__version__",
    "forest",
    "gain",
    "importance",
    "report",
    "score",
    "tree",
]


def __getattr__(name: str) -> Any:
    # Lazy, so that `--help` and executors import only what they use.
    if name in __all__:
        return getattr(import_module("treegauge.api"), name)
    raise AttributeError(f"module 'treegauge' has no attribute {name!r}")
