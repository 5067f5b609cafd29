"""The splitting criterion, priors and misclassification costs, and each node's label and cost under them."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from treegauge.data.classes import find_class
from treegauge.errors import UserError, listed
from treegauge.kernels.growth.grower import Grown
from treegauge.kernels.growth.state import ABSOLUTE, ENTROPY, GINI, SQUARED, TWOING
from treegauge.metrics.mistakes import ClassCosts
lazy from treegauge.data.cases import Cases
lazy from treegauge.settings.jobs import TreeSettings

_OF_CLASSES = frozendict({"gini": GINI, "entropy": ENTROPY, "twoing": TWOING, "probability": GINI})
_OF_NUMBERS = frozendict({"squared": SQUARED, "absolute": ABSOLUTE})
# A standard error sums fourth powers. They overflow above this, and underflow in a range below its inverse.
_LARGEST_RESPONSE = 1e70


class NodeCosts(NamedTuple):
    """For each node of a tree."""

    value: np.ndarray
    """Its prediction, or the plain share of each class."""
    labels: np.ndarray
    cost: np.ndarray
    """Its part of the expected cost, were it a leaf."""
    losses: np.ndarray
    """What a row of each class loses there; nothing for regression."""


@dataclass(frozen=True)
class CostModel:
    """`totals` is always the weight of each class among the rows in question."""

    criterion: str
    priors: np.ndarray | None
    """None takes them from the data."""
    costs: np.ndarray
    """Actual × predicted."""

    @classmethod
    def of(cls, settings: TreeSettings, cases: Cases) -> CostModel:
        if cases.classes:
            if settings.criterion in _OF_NUMBERS:
                raise UserError(
                    f"--criterion {settings.criterion} is for regression, but --response {settings.response!r} is "
                    f"taken as classes. Choose from {listed(_OF_CLASSES)}, or add --task regression."
                )
            priors, costs = _priors(settings.priors, cases.classes), _costs(settings.costs or {}, cases.classes)
            return cls(settings.criterion or "gini", priors, costs)
        asked = {
            "--priors": settings.priors,
            "--costs": settings.costs,
            f"--criterion {settings.criterion}": settings.criterion in _OF_CLASSES,
        }
        if option := next((option for option, given in asked.items() if given), None):
            raise UserError(
                f"{option} is for classes, but --response {settings.response!r} is taken as numbers to predict. "
                "Leave it out, or add --task classification."
            )
        low, high = map(float, cases.response_range or (0, 0))
        if (is_vast := max(-low, high) > _LARGEST_RESPONSE) or 0 < high - low < 1 / _LARGEST_RESPONSE:
            raise UserError(
                f"--response {settings.response!r} runs from {low:g} to {high:g}, too "
                f"{'large' if is_vast else 'narrow'} for its errors to be summed. Give it in other units."
            )
        return cls(settings.criterion or "squared", None, np.ones((1, 1)))

    @property
    def splitting(self) -> int:
        return (_OF_CLASSES | _OF_NUMBERS)[self.criterion]

    @property
    def power(self) -> int:
        """The exponent of a regression's errors in its loss; 0 for classes."""
        return {"squared": 2, "absolute": 1}.get(self.criterion, 0)

    def class_costs(self, totals: np.ndarray) -> ClassCosts:
        return ClassCosts(totals / totals.sum() if self.priors is None else self.priors, self.costs)

    def class_factors(self, totals: np.ndarray) -> np.ndarray | None:
        """Trees × classes. Costs reach the splits as altered priors: each prior times the cost of missing its class."""
        if self.priors is None and np.ptp(self.costs.sum(axis=1)) == 0:
            return None
        altered = np.array([_among(self.class_costs(own).priors * self.costs.sum(axis=1), own) for own in totals])
        return np.divide(altered * totals.sum(axis=1, keepdims=True), totals, np.ones(totals.shape), where=totals > 0)

    def class_shares(self, training: np.ndarray, held_out: np.ndarray) -> np.ndarray:
        """How much each class's mean loss counts in the validation cost."""
        priors = self.class_costs(training).priors * (self.costs.sum(axis=1) if self.criterion == "probability" else 1)
        return _among(priors if priors @ held_out > 0 else held_out, held_out)

    def node_costs(self, grown: Grown) -> NodeCosts:
        totals = grown.totals
        assert totals is not None
        impurity = grown.risk / totals[0].sum()
        if self.power:
            return NodeCosts(grown.tree.value, np.zeros(0, np.uint8), impurity, np.zeros((0, 1)))
        priors = _among(self.class_costs(totals[0]).priors, totals[0])
        reached = totals * np.divide(priors, totals[0], np.zeros(len(priors)), where=totals[0] > 0)
        by_label = reached @ self.costs
        cost = by_label.min(axis=1)
        # A tie goes to the earlier class, whatever the rounding.
        labels = (by_label <= cost[:, None] * (1 + 1e-12)).argmax(axis=1).astype(np.uint8)
        shares = totals / totals.sum(axis=1, keepdims=True)
        if self.criterion != "probability":
            return NodeCosts(shares, labels, cost, self.costs.T[labels])
        altered = reached * self.costs.sum(axis=1)
        altered /= altered.sum(axis=1, keepdims=True)
        return NodeCosts(shares, labels, impurity, 1 - 2 * altered + (altered**2).sum(axis=1, keepdims=True))


def _among(priors: np.ndarray, totals: np.ndarray) -> np.ndarray:
    """The priors of the classes that have rows, summing to 1."""
    return priors * (totals > 0) / priors[totals > 0].sum()


def _priors(given: str | list[float] | dict[str, float] | None, classes: Sequence[str]) -> np.ndarray | None:
    if given is None or isinstance(given, str):
        return None if given == "data" else np.full(len(classes), 1 / len(classes))
    if isinstance(given, dict):
        by_class = {find_class(label, classes, "--priors"): prior for label, prior in given.items()}
        if len(by_class) < len(given):
            raise UserError("--priors names one class twice. Give each class once.")
        if lacking := [label for label in classes if label not in by_class]:
            raise UserError(f"--priors has no number for {listed(lacking)}. Give one for every class.")
        given = [by_class[label] for label in classes]
    if len(given) != len(classes):
        raise UserError(
            f"--priors needs {len(classes)} numbers and has {len(given)}. "
            f"Give one for each class, in the order {listed(classes)}."
        )
    return np.array(given) / sum(given)


def _costs(given: dict[str, float], classes: Sequence[str]) -> np.ndarray:
    costs, seen = 1 - np.eye(len(classes)), set()
    for pair, cost in given.items():
        actual, predicted = cell = _cell(pair, classes)
        if actual == predicted and cost:
            raise UserError(f"--costs {pair!r} is a right answer, which costs 0. Name two different classes.")
        if cell in seen:
            raise UserError(f"--costs gives {pair!r} twice. Give each mistake once.")
        costs[cell] = cost
        seen.add(cell)
    if free := [label for label, row in zip(classes, costs, strict=True) if not row.any()]:
        raise UserError(f"--costs makes every mistake about {listed(free)} free. Give one a cost above 0.")
    return costs


def _cell(pair: str, classes: Sequence[str]) -> tuple[int, int]:
    """A label may hold a colon itself, so each colon is tried."""

    def parted(at: int) -> tuple[int, int]:
        actual, predicted = (find_class(label, classes, "--costs") for label in (pair[:at], pair[at + 1 :]))
        return classes.index(actual), classes.index(predicted)

    first, *later = (at for at, letter in enumerate(pair) if letter == ":")
    for at in later:
        with suppress(UserError):
            return parted(at)
    return parted(first)
