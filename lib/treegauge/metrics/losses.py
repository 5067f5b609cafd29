"""What permutation importance measures: each row's loss, or its part in the AUC."""

from dataclasses import dataclass

import numpy as np

from treegauge.data.staging.blocks import Rows
from treegauge.errors import UserError
from treegauge.kernels.placements import placements
lazy from treegauge.data.cases import Cases

_OF_CLASSES, _OF_NUMBERS = ("auc", "brier", "log_loss", "margin"), ("mse", "mad")
_SMALLEST_PROBABILITY = 1e-15


@dataclass(frozen=True)
class Loss:
    name: str
    event: int | None = None
    """The place of the class of interest, if there is one."""

    @classmethod
    def of(cls, asked: str | None, cases: Cases) -> Loss:
        known = _OF_CLASSES if cases.classes else _OF_NUMBERS
        if asked not in (None, *known):
            raise UserError(f"--loss {asked} does not suit {cases.task}. Choose from {', '.join(known)}.")
        return cls(asked or known[0], cases.classes.index(cases.events[0]) if len(cases.events) == 1 else None)

    def strata(self, rows: Rows) -> np.ndarray:
        """Each row's stratum for the standard error: its class under AUC, else 0."""
        return rows.response.astype(np.intp) if self.name == "auc" else np.zeros(len(rows.key), np.intp)

    def measure(self, outputs: np.ndarray, rows: Rows, shares: np.ndarray) -> tuple[np.ndarray, float]:
        """Each row's term, whose scatter gives the standard error, and the loss times the rows' weight.

        `shares` is each class's share of all the weight that is judged.
        """
        if self.name == "auc":
            return self._auc(outputs, rows, shares)
        terms = self._by_row(outputs, rows.response)
        return terms, float((terms * rows.weight).sum())

    def _by_row(self, outputs: np.ndarray, response: np.ndarray) -> np.ndarray:
        if self.name == "mse":
            return (outputs[:, 0] - response) ** 2
        if self.name == "mad":
            return np.abs(outputs[:, 0] - response)
        if self.name == "margin":
            # The largest other share, less the true class's.
            true, other = np.zeros(len(outputs)), np.full(len(outputs), -np.inf)
            for place, share in enumerate(outputs.T):
                is_true = response == place
                true, other = np.where(is_true, share, true), np.where(is_true, other, np.maximum(other, share))
            return other - true
        if self.event is None:
            true = outputs[np.arange(len(outputs)), response.astype(np.intp)]
            squares = (np.einsum("ij,ij->i", outputs, outputs) - 2 * true + 1) / outputs.shape[1]
        else:
            true = np.where(response == self.event, outputs[:, self.event], 1 - outputs[:, self.event])
            squares = (1 - true) ** 2
        return squares if self.name == "brier" else -np.log(true.clip(_SMALLEST_PROBABILITY, 1 - _SMALLEST_PROBABILITY))

    def ranked_classes(self, shares: np.ndarray) -> list[int]:
        """The classes whose AUCs are averaged. Two classes have the same AUC, and the rarer is quicker to sort."""
        if len(shares) == 2:
            labels = [int(shares.argmin())]
        else:
            labels = list(range(len(shares))) if self.event is None else [self.event]
        return [label for label in labels if shares[label] > 0 and np.count_nonzero(shares) > 1]

    def _auc(self, outputs: np.ndarray, rows: Rows, shares: np.ndarray) -> tuple[np.ndarray, float]:
        """Minus the AUC, which is the events' mean placement. DeLong's variance is that of both sides' placements."""
        labels = self.ranked_classes(shares)
        terms, total = np.zeros(len(outputs)), 0.0 if labels else np.nan
        for label in labels:
            is_event = rows.response == label
            events = np.flatnonzero(is_event)
            if 0 < len(events) < len(is_event):
                found = placements(np.ascontiguousarray(outputs[:, label]), is_event, rows.weight)
                of_events = found[events] / (shares[label] * len(labels))
                found *= 1 / ((1 - shares[label]) * len(labels))
                found[events] = of_events
                terms -= found
                total -= float((of_events * rows.weight[events]).sum())
        return terms, total
