"""Any Python object with `predict` or `predict_proba`, such as a scikit-learn pipeline."""

import importlib
import pickle
import warnings
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import pandas as pd
import pyarrow as pa
from pyspark import cloudpickle
from pyspark.sql import types

from treegauge.errors import UserError, listed
from treegauge.inputs.predictors import Predictor, carried_values
from treegauge.models.foreign.request import Request
from treegauge.models.foreign.shipped import Shipped
from treegauge.models.matching import input_sql
from treegauge.models.model import Model
from treegauge.settings.fields import as_label

_TRIAL_ROWS = 200

type Form = Literal["array", "frame", "categories"]
"""How the rows are handed over: as numbers, as a pandas frame, or as one whose text columns are categories."""


@dataclass(frozen=True)
class Estimator(Model):
    """It knows its levels only in its own way, so the predictors' levels are those of the rows at hand."""

    predictors: Sequence[Predictor]
    classes: Sequence[str] | None
    estimator: Shipped
    names: Sequence[str]
    kinds: Sequence[types.DataType]
    form: Form
    own_classes: Sequence[str] = ()
    """What `predict` calls the classes, before --classes renames them."""

    def predict(self, values: np.ndarray) -> np.ndarray:
        if self.classes is not None and not hasattr(self.estimator.get(), "predict_proba"):
            return np.eye(len(self.classes))[self.decide(values)]
        return self._call("predict" if self.classes is None else "predict_proba", values).astype(np.float64)

    def decide(self, values: np.ndarray) -> np.ndarray:
        """The place of each row's class. It need not be the likeliest, as with a tuned threshold."""
        codes, found = pd.factorize(self._call("predict", values)[:, 0], use_na_sentinel=False)
        labels = [as_label(label) for label in found]
        if unknown := set(labels) - set(self.own_classes):
            raise UserError(f"The model predicts {listed(unknown)}, but its classes are {listed(self.own_classes)}.")
        return np.array([self.own_classes.index(label) for label in labels])[codes]

    @property
    def decides(self) -> bool:
        return bool(self.own_classes) and hasattr(self.estimator.get(), "predict")

    def tried_on(self, values: np.ndarray, request: Request) -> Estimator:
        """The model, with the form of input that it takes and its classes, as a few real rows show them."""
        own = self.estimator.get()
        method = "predict_proba" if hasattr(own, "predict_proba") else "predict"
        model, found = self._first_form_that_works(method, values)
        classes = getattr(own, "classes_", None)
        if method == "predict_proba":
            if found.shape[1] != (max(found.shape[1], 2) if classes is None else len(classes)):
                raise UserError("The model's predict_proba must give one column for each class of one response.")
            named = () if classes is None else tuple(map(as_label, classes))
            labels = request.labels(range(found.shape[1]) if classes is None else classes)
            return replace(model, classes=labels, own_classes=named)
        if found.shape[1] != 1:
            raise UserError("The model predicts several targets at once. Give a model of one response.")
        if classes is None and not request.classes:
            if found.dtype.kind not in "iufb":
                raise UserError("The model predicts labels but does not list them. List them with --classes.")
            return model
        named = tuple(request.classes if classes is None else map(as_label, classes))
        return replace(model, classes=request.labels(named), own_classes=named)

    def _first_form_that_works(self, method: str, values: np.ndarray) -> tuple[Estimator, np.ndarray]:
        errors = []
        others: dict[Form, Form] = {"array": "frame", "frame": "categories"}
        for model in (self, replace(self, form=others[self.form])):
            try:
                return model, model._call(method, values)
            except UserError as error:
                errors.append(error)
        raise errors[0]

    def _call(self, method: str, values: np.ndarray) -> np.ndarray:
        rows = np.ascontiguousarray(values.T) if self.form == "array" else self._frame(values)
        try:
            with _one_thread():
                return np.asarray(getattr(self.estimator.get(), method)(rows)).reshape(len(rows), -1)
        except MemoryError:
            raise
        except Exception as error:
            reason = str(error).strip().partition("\n")[0]
            raise UserError(
                f"The model's {method} fails on the table's rows, with {type(error).__name__}: {reason} "
                "Give it columns like those that it was fitted on, or leave rows out with --where."
            ) from error

    def _frame(self, values: np.ndarray) -> pd.DataFrame:
        inputs = zip(self.names, values, self.predictors, self.kinds, strict=True)
        return pd.DataFrame({name: self._column(row, known, kind) for name, row, known, kind in inputs})

    def _column(self, values: np.ndarray, predictor: Predictor, kind: types.DataType) -> Any:
        """The values as pandas would read them from the table."""
        missing = np.isnan(values)
        if predictor.kind == "level":
            levels = pd.Categorical.from_codes(np.where(missing, -1, values).astype(int), list(predictor.levels))
            return levels if self.form == "categories" else pd.Series(levels, dtype=object)
        if predictor.kind != "number":
            return np.where(missing, np.iinfo(np.int64).min, values).astype(np.int64).view("datetime64[us]")
        if isinstance(kind, types.FloatType):
            return values.astype(np.float32)
        if isinstance(kind, types.BooleanType | types.IntegralType) and not missing.any():
            return values.astype(bool if isinstance(kind, types.BooleanType) else np.int64)
        return values


def from_object(model: Any, request: Request) -> Estimator:
    known = getattr(model, "feature_names_in_", None)
    names = None if known is None else [str(name) for name in known]
    columns = request.columns(names, getattr(model, "n_features_in_", None))
    try:
        content = cloudpickle.dumps(model)
    except Exception as error:
        raise UserError(f"The model cannot be sent to Spark's executors, since it cannot be pickled: {error}") from None
    predictors = [request.predictor(column) for column in columns]
    plain = names is None and all(predictor.kind == "number" for predictor in predictors)
    kinds = [request.table.type(column) for column in columns]
    ours = Estimator(predictors, None, Shipped(content, _load), names or columns, kinds, "array" if plain else "frame")
    rows = request.table.frame.selectExpr(*input_sql(request.table, predictors)).limit(_TRIAL_ROWS).toArrow()
    if not len(rows):
        if getattr(model, "classes_", None) is None and not hasattr(model, "predict_proba"):
            return ours
        return replace(ours, classes=request.labels(getattr(model, "classes_", request.classes)))
    ours = with_levels_of(ours, rows)
    return replace(
        ours.tried_on(carried_values(rows, dict(enumerate(ours.predictors))), request), predictors=predictors
    )


def with_levels_of(model: Estimator, rows: pa.Table) -> Estimator:
    predictors = [
        replace(known, levels=tuple(sorted(rows[f"x_{place}"].unique().drop_null().to_pylist())))
        if known.kind == "level"
        else known
        for place, known in enumerate(model.predictors)
    ]
    return replace(model, predictors=predictors)


def _load(content: bytes) -> Any:
    """The bytes are those of an object that the caller handed us, never those of a file."""
    model = pickle.loads(content)
    # Spark gives each task one core.
    with suppress(AttributeError, TypeError, ValueError):
        wide = [name for name, value in model.get_params().items() if name.endswith("n_jobs") and value is not None]
        model.set_params(**dict.fromkeys(wide, 1))
    return model


@contextmanager
def _one_thread() -> Iterator[None]:
    with ExitStack() as stack:
        stack.enter_context(warnings.catch_warnings(action="ignore"))
        with suppress(ImportError):
            stack.enter_context(importlib.import_module("threadpoolctl").threadpool_limits(1))
        yield
