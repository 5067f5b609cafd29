"""Gain charts, CART and random-forest importance on Spark."""

from treegauge.errors import CheckFailed, UserError
from treegauge.version import __version__
lazy from treegauge.api import Result, forest, gain, importance, report, score, tree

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
