"""Trees that stay in memory, packed, so that a call for one row pays only for its walk."""

from collections.abc import Iterable
from dataclasses import dataclass, field, fields, replace

import numpy as np

from treegauge.kernels.flat import Tree
from treegauge.kernels.packing import Packed, Slots, lay_out
from treegauge.models.ensemble import Ensemble, InMemory


def in_memory(model: Ensemble) -> Ensemble:
    return replace(model, edges=list(model.edges), parts=[InMemory(list(model.trees()))])


@dataclass(frozen=True, eq=False)
class Resident(Ensemble):
    _packings: dict[int, list[tuple[Tree, Packed]]] = field(default_factory=dict, repr=False)

    @classmethod
    def of(cls, model: Ensemble) -> Resident:
        held = in_memory(model)
        return cls(**{own.name: getattr(held, own.name) for own in fields(held)})

    def _slots(self, values: np.ndarray) -> Slots:
        """Packed trees depend on which predictors have missing values. Assuming all or none needs just two sets."""
        codes = self._codes(values)
        missing, level_counts = np.iinfo(codes.dtype).max, self._level_counts()
        if codes.max(initial=0) < missing:
            return lay_out(codes, level_counts)
        slots = lay_out(np.column_stack([codes, np.full(len(codes), missing, codes.dtype)]), level_counts)
        return slots._replace(codes=slots.codes[:-1])

    def _packed(self, slots: Slots) -> Iterable[tuple[Tree, Packed]]:
        if (width := slots.codes.shape[1]) not in self._packings:
            self._packings[width] = list(super()._packed(slots))
        return self._packings[width]
