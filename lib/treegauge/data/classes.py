"""The order of labels, and which one a user means."""

import math
from collections.abc import Iterable, Sequence
from decimal import Decimal, InvalidOperation

from treegauge.errors import UserError, listed


def as_number(label: str) -> Decimal | None:
    try:
        number = Decimal(label)
    except InvalidOperation:
        return None
    return number if number.is_finite() and math.isfinite(number) and "_" not in label else None


def in_order(labels: Iterable[str]) -> tuple[str, ...]:
    """By value where all are numbers, else by their bytes."""
    numbers = {label: as_number(label) for label in labels}
    if None in numbers.values():
        return tuple(sorted(numbers))
    return tuple(sorted(numbers, key=lambda label: (numbers[label], label)))


def matching_class(wanted: str, classes: Sequence[str]) -> str | None:
    """The class spelt that way, or else the only one that differs in letter case, or is the same number."""
    if wanted in classes:
        return wanted
    for form in (str.casefold, as_number):
        alike = [label for label in classes if form(wanted) is not None and form(label) == form(wanted)]
        if len(alike) == 1:
            return alike[0]
    return None


def find_class(wanted: str, classes: Sequence[str], option: str) -> str:
    if (found := matching_class(wanted, classes)) is None:
        raise UserError(f"{option}: no usable row has the class {wanted!r}. Choose from {listed(classes)}.")
    return found
