"""The failures that users can act on."""

from collections.abc import Iterable
from difflib import get_close_matches
from typing import Any


class UserError(ValueError):
    """A mistake in the input or the options. The message names the cause and the remedy; the command exits with 2."""


class CheckFailed(Exception):
    """A `fail_if` condition held. The results were written first; the command exits with 3."""

    def __init__(self, message: str, result: Any = None) -> None:
        super().__init__(message)
        self.result = result


def listed(values: Iterable[object], most: int = 8) -> str:
    """The first few values, quoted, for a message."""
    values = list(values)
    shown = ", ".join(repr(value) for value in values[:most])
    return shown if len(values) <= most else f"{shown} and {len(values) - most:,} more"


def suggestion(wanted: str, known: Iterable[str]) -> str:
    """A sentence that offers the known names closest to a mistyped one."""
    by_folded = {name.casefold(): name for name in known}
    close = get_close_matches(wanted.casefold(), by_folded, n=3)
    if close:
        return f"Did you mean {' or '.join(repr(by_folded[name]) for name in close)}?"
    return f"Choose from {listed(by_folded.values())}."
