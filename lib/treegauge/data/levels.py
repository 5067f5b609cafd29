"""Which of a model's levels a value matches."""

import unicodedata
from collections import Counter
from collections.abc import Callable, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from treegauge.data.classes import as_number
lazy from treegauge.data.formats.cells.labels import same_labels
lazy from treegauge.data.formats.cells.spelling import BLANKS


def places_of(labels: pa.ChunkedArray | pa.Array, levels: Sequence[str], from_text: bool = False) -> np.ndarray:
    """The place of each label's level, or NaN. A label that equals no level is tried in other spellings."""
    places = pc.index_in(labels, pa.array(levels, labels.type))
    if places.null_count > labels.null_count:
        others = labels.filter(places.is_null()).drop_null().unique()
        found = pa.array(_spelt_otherwise(others.to_pylist(), levels, from_text), places.type)
        places = pc.coalesce(places, found.take(pc.index_in(labels, others)))
    return places.to_numpy(zero_copy_only=False).astype(np.float64)


def _spelt_otherwise(labels: list[str], levels: Sequence[str], from_text: bool) -> list[int | None]:
    forms: list[Callable[[str], object]] = [_folded, as_number]
    if from_text:
        # Training on a text file made one level of these spellings.
        groups = same_labels(Counter(2 * [*levels, *labels]), exact=False)
        forms.append({spelling: group[0] for group in groups for spelling in group}.get)
    found: dict[str, int | None] = dict.fromkeys(labels)
    for form in forms:
        only: dict[object, int | None] = {}
        for place, key in enumerate(map(form, levels)):
            if key is not None:
                only[key] = None if key in only else place
        if only:
            found |= {label: only.get(form(label)) for label, place in found.items() if place is None}
    return list(found.values())


def _folded(label: str) -> str:
    return unicodedata.normalize("NFC", label.strip(BLANKS).casefold())
