"""What the cautions and the report share about a model without skill and an importance that may be noise."""

from collections.abc import Mapping
from typing import Any

NO_SKILL = "The model does no better than"
"""Starts the caution after which no predictor is announced as a leader."""


def stands_out(importance: Mapping[str, Any]) -> bool:
    """Whether a row of `importance` lies more than two standard errors above zero."""
    return bool(importance["importance"]) and importance["raw_importance"] > 2 * (importance["std_error"] or 0)
