"""Gain charts, CART and random-forest importance on Spark."""

from treegauge.errors import CheckFailed, UserError
from treegauge.version import __version__
lazy from treegauge.api import FittedModel, Result, forest, gain, importance, load_model, report, score, tree

__all__ = [
    "CheckFailed",
    "FittedModel",
    "Result",
    "UserError",
    "__version__",
    "forest",
    "gain",
    "importance",
    "load_model",
    "report",
    "score",
    "tree",
]
