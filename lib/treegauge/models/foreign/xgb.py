"""XGBoost: a JSON or UBJ file, a Booster, or one of its scikit-learn wrappers."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from treegauge.data.predictors import Predictor
from treegauge.errors import UserError
from treegauge.models.foreign.request import NOT_FITTED, Request
from treegauge.models.foreign.shipped import Shipped, library
from treegauge.models.model import Model
from treegauge.settings.fields import as_label

_USUAL_MISSING = (-999.0, -9999.0, -99999.0)


@dataclass(frozen=True)
class XGBoostModel(Model):
    predictors: Sequence[Predictor]
    classes: Sequence[str] | None
    booster: Shipped
    objective: str
    rounds: int
    """How many boosting rounds count; 0 for all."""
    missing: Sequence[float] | None
    """The numbers that stand for missing. None where neither the model nor the user has told."""
    linear: bool

    @property
    def likely_missing(self) -> Sequence[float]:
        return _USUAL_MISSING if self.missing is None else ()

    def predict(self, values: np.ndarray) -> np.ndarray:
        # These two objectives give a class number and a margin, where we need probabilities.
        margins = self.objective in ("multi:softmax", "binary:logitraw")
        found = self._answers(values.T, margins).reshape(values.shape[1], -1)
        if self.objective == "multi:softmax":
            found = np.exp(found - found.max(axis=1, keepdims=True))
            found /= found.sum(axis=1, keepdims=True)
        elif margins:
            found = np.exp(-np.logaddexp(0, -found))
        if self.classes is not None and found.shape[1] == 1:
            found = np.hstack([1 - found, found])
        return found.astype(np.float64)

    def _answers(self, rows: np.ndarray, margins: bool) -> np.ndarray:
        booster = self.booster.get()
        # XGBoost compares in float32, and is fastest on rows that are already so.
        with np.errstate(over="ignore"):
            rows = np.ascontiguousarray(rows, np.float32)
            if self.missing:
                rows = np.where(np.isin(rows, np.array(self.missing, np.float32)), np.nan, rows)
        if self.linear:
            matrix = library("xgboost").DMatrix(rows, nthread=1)
            return booster.predict(matrix, output_margin=margins, validate_features=False)
        return booster.inplace_predict(
            rows,
            iteration_range=(0, self.rounds),
            predict_type="margin" if margins else "value",
            validate_features=False,
        )


def from_file(content: bytes, request: Request) -> Model:
    unreadable = UserError(
        "XGBoost cannot read the model: it is cut short, damaged or from a newer XGBoost. "
        "Save it again with save_model('model.json')."
    )
    # XGBoost reads past the end of a UBJ file that is cut short, and can crash. A whole one ends with its version.
    if content.startswith(b"{L") and not (content.endswith(b"}") and b"version[" in content[-64:]):
        raise unreadable
    try:
        booster = _load(content)
    except library("xgboost").core.XGBoostError, UnicodeError:
        raise unreadable from None
    model = _describe(booster, request, stops_early=booster.attr("scikit_learn") is not None)
    if b"feature_segments" not in content:
        coded = [
            one.name for one, kind in zip(model.predictors, booster.feature_types or (), strict=False) if kind == "c"
        ]
        request.refuse_lost_categories(coded, "Fit it again with XGBoost 3.1 or later")
    return model


def from_object(model: Any, request: Request) -> Model:
    if not hasattr(model, "get_booster"):
        return _describe(model, request, stops_early=False)
    if not model.__sklearn_is_fitted__():
        raise UserError(NOT_FITTED)
    missing = [] if model.missing is None or np.isnan(model.missing) else [model.missing]
    return _describe(model.get_booster(), request, True, getattr(model, "classes_", None), missing)


def _describe(
    booster: Any, request: Request, stops_early: bool, classes: Any = None, missing: list[float] | None = None
) -> Model:
    """After early stopping a wrapper predicts from its best round, and a Booster from all of them."""
    if not booster.num_features():
        raise UserError("The Booster is not fitted. Give the one that xgboost.train returns.")
    learner = json.loads(booster.save_config())["learner"]
    objective, sizes = learner["objective"]["name"], learner["learner_model_param"]
    if int(sizes.get("num_target", 1)) > 1:
        raise UserError("The XGBoost model predicts several targets at once. Give a model of one response.")
    if classes is None and objective.startswith(("binary:", "multi:")):
        classes = range(max(int(sizes["num_class"]), 2))
    columns = request.columns(booster.feature_names, booster.num_features())
    kinds, stored = booster.feature_types or [None] * len(columns), categories(booster)
    best = booster.attr("best_iteration")
    return XGBoostModel(
        predictors=[_predictor(*input, request) for input in zip(columns, kinds, stored, strict=True)],
        classes=request.labels(classes),
        booster=Shipped(bytes(booster.save_raw("ubj")), _load),
        objective=objective,
        rounds=int(best) + 1 if stops_early and best is not None else 0,
        missing=[*request.missing, *(missing or ())] or missing,
        linear=learner["gradient_booster"]["name"] == "gblinear",
    )


def categories(booster: Any) -> list[pa.Array | None]:
    """For each input, the pandas categories that the model records."""
    stored = booster.get_categories(export_to_arrow=True) if "c" in (booster.feature_types or ()) else None
    return (
        [None] * booster.num_features() if stored is None or stored.empty() else [own for _, own in stored.to_arrow()]
    )


def is_garbled(levels: pa.Array | None) -> bool:
    """XGBoost measures labels in characters and stores as many bytes, which garbles all that follows an accent."""
    return levels is not None and levels.type == pa.string() and not levels.buffers()[2].to_pybytes().isascii()


def _predictor(column: str, kind: str | None, levels: pa.Array | None, request: Request) -> Predictor:
    if levels is not None and not is_garbled(levels):
        return Predictor(column, "level", tuple(map(as_label, levels.to_pylist())))
    if kind == "c" and request.is_text(column):
        why = (
            "it was trained on codes, or before XGBoost 3.1"
            if levels is None
            else "XGBoost garbles labels that are not ASCII"
        )
        raise UserError(
            f"The model does not record the categories of {column!r}: {why}. "
            "Give that column as the category codes that it was trained on."
        )
    return Predictor(column, "number")


def _load(content: bytes) -> Any:
    booster = library("xgboost").Booster(model_file=bytearray(content))
    booster.set_param({"nthread": 1, "device": "cpu"})
    return booster
