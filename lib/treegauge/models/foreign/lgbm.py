"""LightGBM: a text file, a Booster, or one of its scikit-learn wrappers."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from treegauge.data.predictors import Predictor
from treegauge.errors import UserError
from treegauge.models.foreign.request import NOT_FITTED, Request
from treegauge.models.foreign.shipped import Shipped, library
from treegauge.models.model import Model
from treegauge.settings.fields import as_label

_DAMAGED = "LightGBM cannot read the model: it is cut short or damaged. Save it again with save_model('model.txt')."


@dataclass(frozen=True)
class LightGBMModel(Model):
    predictors: Sequence[Predictor]
    classes: Sequence[str] | None
    booster: Shipped
    codes: dict[int, np.ndarray]
    """For an input that was trained on codes, by its place: the code of each level, and NaN."""

    def predict(self, values: np.ndarray) -> np.ndarray:
        rows = np.array(values.T, order="C")
        for place, codes in self.codes.items():
            rows[:, place] = codes[np.nan_to_num(values[place], nan=-1).astype(int)]
        found = self.booster.get().predict(rows, num_threads=1).reshape(len(rows), -1)
        return np.hstack([1 - found, found]) if self.classes is not None and found.shape[1] == 1 else found


def from_object(model: Any, request: Request) -> Model:
    if hasattr(model, "model_to_string"):
        return from_file(model.model_to_string().encode(), request)
    if not model.__sklearn_is_fitted__():
        raise UserError(NOT_FITTED)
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
    levels = {at: tuple(map(as_label, own)) for at, own in categories(booster, columns, request).items()}
    codes = {at: own for at, own in _codes(header).items() if at not in levels}
    for column in (columns[at] for at in codes if request.is_text(columns[at])):
        raise UserError(
            f"The model does not record the categories of {column!r}: it was trained on codes, or its file has lost "
            "the line pandas_categorical. Save it again from Python, or give that column as the codes."
        )
    if b"\npandas_categorical:" not in content:
        request.refuse_lost_categories([columns[at] for at in codes], "Save it again from Python, which adds them")
    levels |= {at: tuple(map(str, own)) for at, own in codes.items()}
    complete = _never_missing(content)
    predictors = [
        Predictor(name, "level" if at in levels else "number", levels.get(at, ()), is_complete=at in complete)
        for at, name in enumerate(columns)
    ]
    by_level = {at: np.append(own, np.nan) for at, own in codes.items()}
    return LightGBMModel(predictors, request.labels(classes), shipped, by_level)


def _codes(header: dict[str, str]) -> dict[int, list[int]]:
    """The codes that each categorical input had in training. Any other goes the way of a missing one."""
    described = enumerate(header.get("feature_infos", "").split())
    return {
        place: sorted(code for code in map(int, text.split(":")) if code >= 0)
        for place, text in described
        if re.fullmatch(r"-?\d+(:-?\d+)*", text)
    }


def _never_missing(content: bytes) -> set[int]:
    """The inputs whose splits on a threshold make no provision for missing values, since training had none."""
    if b"[use_missing: 0]" in content:
        return set()
    inputs, kinds = (
        np.array(b" ".join(re.findall(rb"\n%b=(.*)" % name, content)).split(), int)
        for name in (b"split_feature", b"decision_type")
    )
    # The lowest bit marks a split on categories, and the third and fourth say what counts as missing.
    return set(inputs[kinds & 0b1101 == 0].tolist())


def _names(stored: list[str], request: Request) -> list[str] | None:
    """LightGBM makes names up where it has none."""
    if stored == [f"Column_{place}" for place in range(len(stored))] and stored[0] not in request.table.names:
        return None
    return as_spelt(stored, request)


def as_spelt(stored: list[str], request: Request) -> list[str]:
    """LightGBM writes a space as an underscore."""
    spelled = {column.replace(" ", "_"): column for column in request.table.names}
    spelled |= {column: column for column in request.table.names}
    return [spelled.get(name, name) for name in stored]


def categories(booster: Any, columns: Sequence[str | None], request: Request) -> dict[int, list[Any]]:
    """By input. The model lists the levels of the pandas categories in order, but not which inputs those were."""
    lists = booster.pandas_categorical or []
    if not lists:
        return {}
    text = {place for place, column in enumerate(columns) if column is not None and request.is_text(column)}
    declared = booster.params.get("categorical_feature", booster.params.get("categorical_column"))
    declared = {int(place) for place in declared} if isinstance(declared, list) else set()
    framed = {place for place, column in enumerate(columns) if request.categories(column) is not None}
    # Ordered categories are text but not declared; columns of codes are declared but have no list.
    for places in (text | declared, text, framed, declared):
        if len(places) == len(lists):
            return dict(zip(sorted(places), lists, strict=True))
    raise UserError(
        f"The LightGBM model was trained on {len(lists)} pandas categories and does not say which inputs they were. "
        f"Give exactly those columns as text; {len(text)} are text now."
    )


def _load(content: bytes) -> Any:
    return library("lightgbm").Booster(model_str=content.decode())
