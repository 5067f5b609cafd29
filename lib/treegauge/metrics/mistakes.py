"""How often the predicted class is wrong, and what that costs."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from treegauge.metrics.scopes import Scopes, labelled_table


class ClassCosts(NamedTuple):
    """In the order of the classes."""

    priors: np.ndarray
    costs: np.ndarray
    """Actual × predicted."""

    @classmethod
    def equal(cls, classes: int) -> ClassCosts:
        return cls(np.full(classes, 1 / classes), 1 - np.eye(classes))


@dataclass(frozen=True)
class Mistakes:
    cells: np.ndarray
    """Validations × actual × predicted, over all cases."""
    sums: np.ndarray
    """(Cases, wrong cases, cost) × scopes × actual."""
    class_costs: ClassCosts | None

    @classmethod
    def count(
        cls,
        scopes: Scopes,
        classes: int,
        class_costs: ClassCosts | None,
        *,
        scope: np.ndarray,
        actual: np.ndarray,
        predicted: np.ndarray,
        weights: np.ndarray | None,
    ) -> Mistakes:
        """`scope` is slicings × rows. A row whose predicted class is -1 is passed over."""
        weights = (predicted >= 0) * (1.0 if weights is None else weights)
        predicted, validations = np.maximum(predicted, 0), len(scopes.validations)
        cell = (scope[0].astype(np.int64) // scopes.per_validation * classes + actual) * classes + predicted
        cells = np.bincount(cell, weights, validations * classes**2).reshape(validations, classes, classes)
        wrong = weights * (actual != predicted)
        costs = wrong if class_costs is None else weights * class_costs.costs[actual, predicted]
        # The first row of the sums takes the rows that have no scope.
        places = ((scope.astype(np.int64) + 1) * classes + actual).ravel()
        sums = [
            np.bincount(places, np.tile(values, len(scope)), (len(scopes) + 1) * classes)[classes:]
            for values in (weights, wrong, costs)
        ]
        return cls(cells, np.reshape(sums, (3, len(scopes), classes)), class_costs)

    def __add__(self, other: Mistakes) -> Mistakes:
        return Mistakes(self.cells + other.cells, self.sums + other.sums, self.class_costs)

    def metrics(self, scopes: Scopes) -> pa.Table:
        cases, wrong, costs = self.sums
        figures = {"misclassification_rate": wrong.sum(axis=1) / cases.sum(axis=1)}
        if self.class_costs is not None:
            priors = self.class_costs.priors * (cases > 0)
            expected = np.nansum(priors * costs / cases, axis=1)
            figures["relative_cost"] = expected / (priors @ self.class_costs.costs).min(axis=1)
        return scopes.metrics(np.flatnonzero(cases.any(axis=1)), figures)

    def confusion(self, scopes: Scopes, classes: Sequence[str]) -> pa.Table:
        judged = np.broadcast_to(self.cells.any(axis=(1, 2), keepdims=True), self.cells.shape)
        validation, actual, predicted = np.nonzero(judged)
        labels = {
            "validation": pa.array(scopes.validations).take(validation),
            "actual": pa.array(classes).take(actual),
            "predicted": pa.array(classes).take(predicted),
        }
        return labelled_table("confusion", labels, {"cases": self.cells[judged]})
