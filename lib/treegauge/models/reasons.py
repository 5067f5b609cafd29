"""Why a row got its prediction: the predictors that moved it most from the baseline."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from treegauge.data.classes import find_class
from treegauge.data.predictions import likeliest
from treegauge.errors import UserError, listed
from treegauge.kernels.contributions import add_contributions, largest
from treegauge.kernels.flat import Tree
from treegauge.kernels.shares import spread_shares
from treegauge.models.ensemble import Ensemble


@dataclass(frozen=True)
class Reasons:
    model: Ensemble
    count: int
    event: int | None
    """The place of the class that is explained. Without one, each row's predicted class is."""

    @classmethod
    def of(cls, model: object, count: int, event: str | None) -> Reasons:
        if not isinstance(model, Ensemble):
            raise UserError(
                "--reasons needs a tree or forest that treegauge grew, and this is another library's model. "
                "Leave it out, or use that library's own explanations."
            )
        if not model.has_inner_values:
            raise UserError(
                "--reasons needs the values of inner nodes, which an earlier treegauge did not save with this model. "
                "Grow and save it again, or leave the option out."
            )
        if event is not None and model.classes is None:
            raise UserError("--event names a class, but the model predicts numbers. Leave it out.")
        place = None
        if event is not None and model.classes is not None:
            try:
                place = model.classes.index(find_class(event, model.classes, ""))
            except UserError:
                raise UserError(f"--event: the model has no class {event!r}. It has {listed(model.classes)}.") from None
        return cls(model, min(count, len(model.predictors)), place)

    @property
    def names(self) -> list[str]:
        ranks = range(1, self.count + 1)
        return ["baseline", *(f"{name}_{rank}" for rank in ranks for name in ("reason", "contribution"))]


class Explanation:
    """The reasons for some rows. It follows the walk that predicts them, and so adds none of its own."""

    def __init__(self, reasons: Reasons, values: np.ndarray) -> None:
        self._reasons, model, rows = reasons, reasons.model, values.shape[1]
        self._classes = len(model.classes or ())
        self._sums, self._roots = np.zeros((rows, len(model.predictors))), np.zeros(self._classes or 1)
        # With two classes, one's contributions are minus the other's. With more, the predicted class is needed first.
        self._explained = np.full(rows, int(self._classes == 2) if reasons.event is None else reasons.event)
        if reasons.event is None and self._classes > 2:
            labels = model.leaf_classes
            self._explained = likeliest(model.predict(values)) if labels is None else labels[model.leaves(values)]
        self._rows = {label: np.flatnonzero(self._explained == label) for label in np.unique(self._explained).tolist()}

    def follow(self, tree: Tree, codes: np.ndarray, leaves: np.ndarray) -> None:
        output = self._reasons.model.output
        shares = spread_shares(tree, self._classes) if output == "shares" else tree.value
        for label, rows in self._rows.items():
            value = tree.value[:, 0] == label if output == "vote" else shares[:, label]
            self._roots[label] += value[0]
            add_contributions(tree, value, codes, rows, leaves, self._sums)

    def columns(self, choices: np.ndarray) -> list[pa.Array]:
        """Those of `Reasons.names`. A predictor that moved nothing is no reason."""
        model, places = self._reasons.model, largest(self._sums, self._reasons.count)
        baseline = self._roots[self._explained] / model.tree_count
        moved = np.take_along_axis(self._sums, places, 1) / model.tree_count
        if self._reasons.event is None and self._classes == 2:
            first = choices == 0
            baseline[first], moved[first] = 1 - baseline[first], 0 - moved[first]
        names, columns = pa.array([predictor.name for predictor in model.predictors]), [pa.array(baseline)]
        for place, contribution in zip(places.T, moved.T, strict=True):
            columns += (names.take(pa.array(place, mask=contribution == 0)), pa.array(contribution))
        return columns
