"""LightGBM: a text file, a Booster, or one of its scikit-learn wrappers."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from treegauge.errors import UserError
from treegauge.inputs.predictors import Predictor
from treegauge.models.foreign.request import Request
from treegauge.models.foreign.shipped import Shipped, library
from treegauge.models.model import Model
from treegauge.settings.fields import as_label

_DAMAGED = "LightGBM cannot read the model: it is cut short or damaged. Save it again with save_model('model.txt')."


@dataclass(frozen=True)
class LightGBMModel(Model):
    predictors: Sequence[Predictor]
    classes: Sequence[str] | None
    booster: Shipped

    def predict(self, values: np.ndarray) -> np.ndarray:
        found = self.booster.get().predict(np.ascontiguousarray(values.T), num_threads=1).reshape(values.shape[1], -1)
        return np.hstack([1 - found, found]) if self.classes is not None and found.shape[1] == 1 else found


def from_object(model: Any, request: Request) -> Model:
    if hasattr(model, "model_to_string"):
        return from_file(model.model_to_string().encode(), request)
    if not model.__sklearn_is_fitted__():
        raise UserError("The model is not fitted. Call its fit first.")
    return from_file(model.booster_.model_to_string().encode(), request, getattr(model, "classes_", None))


def from_file(content: bytes, request: Request, classes: Any = None) -> Model:
    content = content.replace(b"\r\n", b"\n")
    if b"\nend of parameters\n" not in content:
        raise UserError(_DAMAGED)
    header = dict(re.findall(r"(?m)^(\w+)=(.*)$", content.partition(b"\n\n")[0].decode(errors="replace")))
    # With this line LightGBM parses in threads, where damage ends the process instead of raising an error.
    shipped = Shipped(re.sub(rb"(?m)^tree_sizes=.*\n", b"", content, count=1), _load)
    try:
        booster = shipped.get()
    except library("lightgbm").basic.LightGBMError, ValueError:
        raise UserError(_DAMAGED) from None
    if booster.num_trees() != len(header.get("tree_sizes", "").split()):
        raise UserError(_DAMAGED)
    objective, outputs = header.get("objective", "custom").split()[0], booster.num_model_per_iteration()
    if objective == "custom" and (classes is not None or outputs > 1):
        raise UserError("The LightGBM classifier has a custom objective, so it gives no probabilities to judge.")
    if classes is None and (objective == "binary" or outputs > 1):
        classes = range(max(outputs, 2))
    columns = request.columns(_names(booster.feature_name(), request), booster.num_feature())
    levels = _levels(booster, columns, request)
    predictors = [Predictor(name, "level" if name in levels else "number", levels.get(name, ())) for name in columns]
    return LightGBMModel(predictors, request.labels(classes), shipped)


def _names(stored: list[str], request: Request) -> list[str] | None:
    """LightGBM makes names up where it has none, and writes a space as an underscore."""
    if stored == [f"Column_{place}" for place in range(len(stored))] and stored[0] not in request.table.names:
        return None
    spelled = {column.replace(" ", "_"): column for column in request.table.names}
    spelled |= {column: column for column in request.table.names}
    return [spelled.get(name, name) for name in stored]


def _levels(booster: Any, columns: list[str], request: Request) -> dict[str, tuple[str, ...]]:
    """The model lists the levels of the pandas categories in order, but not which inputs those were."""
    lists = booster.pandas_categorical or []
    if not lists:
        return {}
    text = {place for place, column in enumerate(columns) if request.is_text(column)}
    declared = booster.params.get("categorical_feature")
    declared = {int(place) for place in declared} if isinstance(declared, list) else set()
    # Ordered categories are text but not declared; columns of codes are declared but have no list.
    for places in (text | declared, text):
        if len(places) == len(lists):
            return {columns[at]: tuple(map(as_label, levels)) for at, levels in zip(sorted(places), lists, strict=True)}
    raise UserError(
        f"The LightGBM model was trained on {len(lists)} pandas categories and does not say which inputs they were. "
        f"Give exactly those columns as text; {len(text)} are text now."
    )


def _load(content: bytes) -> Any:
    return library("lightgbm").Booster(model_str=content.decode())
