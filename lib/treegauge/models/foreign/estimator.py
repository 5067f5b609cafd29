"""Any Python object with `predict` or `predict_proba`, such as a scikit-learn pipeline."""

import importlib
import pickle
import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pyspark import cloudpickle
from pyspark.taskcontext import TaskContext

from treegauge.data.classes import in_order
from treegauge.data.predictors import Predictor, carried_values
from treegauge.errors import UserError, listed
from treegauge.models.foreign import lgbm
from treegauge.models.foreign.fitted import fitted_columns, is_named_by_lightgbm
from treegauge.models.foreign.handing import Handed, table_categories
from treegauge.models.foreign.request import NOT_FITTED, Request
from treegauge.models.foreign.shipped import Shipped
from treegauge.models.matching import input_sql
from treegauge.models.model import Model
from treegauge.settings import limits
from treegauge.settings.fields import as_label

_TRIAL_ROWS = 200
# A response with more values than this is taken to be a count, unless the options say otherwise.
_USUAL_CLASSES = 20
_UNFITTED = re.compile(r"NotFitted|NotTrained|(?i:\bnot (yet |been )*(fitted|trained)|no trained model)")


@dataclass(frozen=True)
class Estimator(Model):
    """The object handles unseen levels itself, so each block of rows passes its own levels through."""

    predictors: Sequence[Predictor]
    classes: Sequence[str] | None
    estimator: Shipped
    inputs: Sequence[Handed]
    takes_array: bool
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
            raise UserError(
                f"The model predicts {listed(sorted(unknown))}, but its classes are {listed(self.own_classes)}. "
                "List them all with --classes."
            )
        return np.array([self.own_classes.index(label) for label in labels])[codes]

    @property
    def decides(self) -> bool:
        return bool(self.own_classes) and hasattr(self.estimator.get(), "predict")

    @property
    def _method(self) -> str:
        return "predict_proba" if hasattr(self.estimator.get(), "predict_proba") else "predict"

    def _call(self, method: str, values: np.ndarray) -> np.ndarray:
        is_plain = self.takes_array and all(predictor.kind == "number" for predictor in self.predictors)
        rows: Any = values.T if is_plain else self._frame(values)
        rows = np.ascontiguousarray(rows, np.float64) if self.takes_array else rows
        try:
            with _one_thread():
                return np.asarray(getattr(self.estimator.get(), method)(rows)).reshape(len(rows), -1)
        except MemoryError:
            raise
        except Exception as error:
            _refuse_unfitted(error)
            reason = str(error).strip().partition("\n")[0]
            raise UserError(
                f"The model's {method} fails on the table's rows, with {type(error).__name__}: {reason} "
                "Give it columns like those that it was fitted on, or leave rows out with --where."
            ) from error

    def _frame(self, values: np.ndarray) -> pd.DataFrame:
        inputs = zip(self.inputs, values, self.predictors, strict=True)
        return pd.DataFrame({input.name: input.column(row, known) for input, row, known in inputs})


def from_object(model: Any, request: Request) -> Estimator:
    known, count = getattr(model, "feature_names_in_", None), getattr(model, "n_features_in_", None)
    names = None if known is None else [str(name) for name in known]
    try:
        shipped = Shipped(cloudpickle.dumps(model), _load)
    except Exception as error:
        raise UserError(f"The model cannot be sent to Spark's executors, since it cannot be pickled: {error}") from None
    if not (names or count or request.predictors):
        # It may name no inputs only because it has seen none.
        try:
            with _one_thread():
                shipped.get().predict(np.zeros((1, 1)))
        except Exception as error:
            _refuse_unfitted(error)
    if names and is_named_by_lightgbm(model):
        names = lgbm.as_spelt(names, request)
    columns = request.columns(names, count)
    fitted = fitted_columns(model, names or columns, columns, request)
    leveled = {
        at: Predictor(at, "level", tuple(own.values)) for at, own in zip(columns, fitted, strict=True) if own.values
    }
    request.read_for(list(leveled.values()))
    table = request.table
    predictors = [leveled.get(column) or request.predictor(column) for column in columns]
    inputs = [
        Handed(name, table.type(column), own, table.source.from_text)
        for name, column, own in zip(names or columns, columns, fitted, strict=True)
    ]
    is_numeric = all(table.kind(column) in ("number", "boolean") for column in columns)
    has_labels = any(isinstance(value, str) for own in fitted for value in own.values.values())
    ours = Estimator(predictors, None, shipped, inputs, names is None and is_numeric and not has_labels)
    with table.running_users_sql():
        rows = table.frame.selectExpr(*input_sql(table, predictors)).limit(_TRIAL_ROWS).toArrow()
    if not len(rows):
        if getattr(model, "classes_", None) is None and not hasattr(model, "predict_proba"):
            return ours
        return replace(ours, classes=request.labels(getattr(model, "classes_", request.classes)))
    ours = with_levels_of(ours, rows)
    values = carried_values(rows, dict(enumerate(ours.predictors)))
    return replace(_with_classes(*_find_input_form(ours, values, request), request), predictors=predictors)


def _refuse_unfitted(error: Exception) -> None:
    if _UNFITTED.search(f"{type(error).__name__} {error}"):
        raise UserError(NOT_FITTED) from None


def _find_input_form(model: Estimator, values: np.ndarray, request: Request) -> tuple[Estimator, np.ndarray]:
    """Try an array, a frame and categoricals on a few rows. Returns the form that works, and its predictions."""
    columns, framed = [predictor.name for predictor in model.predictors], replace(model, takes_array=False)
    needed = [at for at, input in enumerate(model.inputs) if input.fitted.is_category]
    possible = [
        at
        for at, column in enumerate(columns)
        if at in needed or request.is_text(column) or request.categories(column) is not None
    ]

    def categorical(places: list[int], in_rows: bool = False) -> Estimator:
        inputs = list(model.inputs)
        for at in places:
            own = inputs[at]
            if own.fitted.is_category and own.fitted.values:
                held = pd.CategoricalDtype(list(own.fitted.values.values()))
            elif (given := request.categories(columns[at])) is not None:
                held = given
            elif in_rows:
                held = pd.Series(own.column(values[at], model.predictors[at])).astype("category").dtype
            else:
                held = table_categories(request.table, columns[at])
            inputs[at] = replace(own, categories=held)
        return replace(framed, inputs=inputs)

    def answers(tried: Estimator) -> np.ndarray | None:
        try:
            return tried._call(tried._method, values)
        except UserError as error:
            errors.append(error)
            return None

    def reads_codes(places: list[int]) -> bool:
        tried = categorical(places, in_rows=True)
        if (first := answers(tried)) is None:
            return False
        # The first rows may hold a single level, so the codes are moved as well as reversed.
        recoded = (replace(tried, inputs=[input.recoded(shift) for input in tried.inputs]) for shift in (0, 1, 64))
        return not all(other is not None and _are_alike(first, other) for other in map(answers, recoded))

    errors: list[UserError] = []
    plain = [model, framed] if model.takes_array else [model]
    for tried in [categorical(needed), *plain] if needed else plain:
        if (found := answers(tried)) is not None:
            break
    # An object may make categories of what it gets, whose codes would then differ from one block of rows to the next.
    others = [at for at in possible if at not in needed]
    by_codes = bool(others) and not (found is not None and tried.takes_array) and reads_codes(possible)
    if by_codes or (found is None and others):
        found = answers(tried := categorical(possible))
    if found is None:
        raise errors[0]
    if by_codes and (guessed := [columns[at] for at in others if request.categories(columns[at]) is None]):
        request.note(
            f"The model reads the codes of categories. Those of {listed(guessed)} number the input's own levels in "
            "sorted order. If it was fitted on others, give a pandas frame that has its categories."
        )
    return tried, found


def _are_alike(first: np.ndarray, second: np.ndarray) -> bool:
    return np.allclose(first, second, equal_nan=True) if first.dtype.kind == "f" else np.array_equal(first, second)


def _with_classes(model: Estimator, found: np.ndarray, request: Request) -> Estimator:
    classes = getattr(model.estimator.get(), "classes_", None)
    named = () if classes is None else tuple(map(as_label, classes))
    if model._method == "predict_proba":
        if found.shape[1] != (max(found.shape[1], 2) if classes is None else len(classes)):
            raise UserError("The model's predict_proba must give one column for each class of one response.")
        return replace(model, classes=request.labels(named or range(found.shape[1])), own_classes=named)
    if found.shape[1] != 1:
        raise UserError("The model predicts several targets at once. Give a model of one response.")
    if not (named := named or _unlisted_classes(model.estimator.get(), found[:, 0], request)):
        return model
    labels = request.labels(named)
    if labels == ("false", "true") and request.response and request.table.kind(request.response.column) == "number":
        labels = ("0", "1")
    return replace(model, classes=labels, own_classes=named)


def _unlisted_classes(model: Any, found: np.ndarray, request: Request) -> tuple[str, ...]:
    """Of an object that has only `predict`, from what it predicted and the response. Empty for regression."""
    found = pd.Series(found).infer_objects().to_numpy()
    predicted, is_number = set(map(as_label, pd.unique(found))), found.dtype.kind in "iuf"
    if found.dtype.kind == "b":
        return "false", "true"
    if request.classes:
        numbered = tuple(map(str, range(len(request.classes))))
        is_renamed = predicted <= set(numbered) and not predicted <= set(request.classes)
        return numbered if is_renamed else tuple(request.classes)
    if request.response is None:
        if not is_number:
            raise UserError("The model predicts labels but does not list them. List them with --classes.")
        return ()
    table, (column, task) = request.table, request.response
    if is_number and (task == "regression" or (found % 1).any() or _says_regressor(model)):
        return ()
    labels = table.frame.selectExpr(table.label(column)).dropna().distinct().limit(limits.CLASSES + 1)
    present = set(labels.toArrow().column(0).to_pylist())
    if is_number and table.kind(column) != "number":
        return in_order(predicted | present if predicted & present else predicted | {"0", "1"})
    most = 2 if found.dtype.kind == "f" else _USUAL_CLASSES
    if is_number and task is None and not (len(present) <= most and predicted <= present):
        return ()
    spelt = {label.casefold() for label in predicted}
    return in_order(predicted | {label for label in present if label.casefold() not in spelt})


def _says_regressor(model: Any) -> bool:
    with suppress(AttributeError):
        return bool(model.__sklearn_tags__().estimator_type == "regressor")
    return getattr(model, "_estimator_type", None) == "regressor"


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
    """A task has one core, and no reader for warnings. The driver's limits and filters belong to the user's threads."""
    with ExitStack() as stack:
        if TaskContext.get() is not None:
            stack.enter_context(warnings.catch_warnings(action="ignore"))
            with suppress(ImportError):
                stack.enter_context(importlib.import_module("threadpoolctl").threadpool_limits(1))
        yield
