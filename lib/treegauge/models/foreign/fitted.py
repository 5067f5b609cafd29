"""What the fitted parts of a scikit-learn object show of the columns that it was fitted on."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from treegauge.errors import UserError
from treegauge.models.foreign import lgbm, xgb
from treegauge.models.foreign.request import Request
from treegauge.settings.fields import as_label

# Where searches, calibrators, ensembles and the like keep what they hand their input on to.
_INNER = (
    "best_estimator_",
    "calibrated_classifiers_",
    "estimators_",
    "estimator_",
    "regressor_",
    "_preprocessor",
    "estimator",
)
_LABELLED = (str, int, float, np.number, np.bool_, pd.Interval, pd.Period)


@dataclass
class Fitted:
    """Of one column."""

    values: dict[str, Any] = field(default_factory=dict)
    """By label, those known to a part that takes the column unchanged."""
    is_category: bool = False
    """Some part takes it as a pandas category."""
    had_none: bool | None = None
    """Whether its gaps were None and not NaN, which scikit-learn tells apart. None where no part shows it."""


def fitted_columns(model: Any, names: Sequence[str], columns: Sequence[str], request: Request) -> list[Fitted]:
    """For each input: `names` are the model's for them, and `columns` the table's."""
    found = {name: Fitted() for name in names}
    column_of = dict(zip(names, columns, strict=True))
    as_named = {name.replace(" ", "_"): name for name in names} | {name: name for name in names}
    has_stray_none = False
    for part, own_names, is_direct in _parts(model, list(names), True, set()):
        inputs = [as_named.get(name, name) for name in own_names]
        if _is_imputer(part) and part.missing_values is None:
            for name in found.keys() & inputs:
                found[name].had_none = True
        lists, is_booster = _categories(part, [column_of.get(name) for name in inputs], request)
        for place, values in lists.items():
            has_none = any(value is None for value in values)
            if (own := found.get(inputs[place]) if place < len(inputs) else None) is None:
                has_stray_none |= has_none
                continue
            own.is_category |= is_booster
            if len(known := [value for value in values if not pd.isna(value)]) < len(values):
                own.had_none = own.had_none or has_none
            if is_direct and all(isinstance(value, _LABELLED) for value in known):
                own.values |= {_label(value): value for value in known}
    for own in found.values():
        own.had_none = has_stray_none if own.had_none is None else own.had_none
    return list(found.values())


def is_named_by_lightgbm(model: Any) -> bool:
    """A wrapper gives its inputs the names that the model within has for them."""
    parts = _parts(model, _own_names(model) or [], True, set())
    return any(is_direct and type(part).__module__.startswith("lightgbm.") for part, _, is_direct in parts)


def _label(value: Any) -> str:
    # By way of its digits, a float32's 0.1 stays 0.1.
    return as_label(float(str(value)) if isinstance(value, np.floating) else value)


def _parts(part: Any, inputs: list[str], is_direct: bool, seen: set[int]) -> Iterator[tuple[Any, list[str], bool]]:
    """Each part, the names of its inputs if they can be told, and whether those are the table's values unchanged."""
    if id(part) in seen or not hasattr(part, "__dict__") or isinstance(part, type):
        return
    seen.add(id(part))
    held = vars(part)
    if not is_direct and (names := _own_names(part)) is not None:
        # A ColumnTransformer puts its step's name in front.
        inputs = [name.partition("__")[2] or name for name in names]
    elif held.get("n_features_in_", len(inputs)) != len(inputs):
        inputs, is_direct = [], False
    yield part, inputs, is_direct
    # Any other class may do anything to its input before it hands it on.
    is_direct &= type(part).__module__.startswith(("sklearn.", "imblearn.")) and "estimators_features_" not in held
    if "transformers_" in held:
        for name, inner, _ in held["transformers_"]:
            places = held.get("_transformer_to_input_indices", {}).get(name, ()) if inputs else ()
            yield from _parts(inner, [inputs[place] for place in places], is_direct and len(places) > 0, seen)
    elif isinstance(held.get("steps"), list):
        for _, step in held["steps"]:
            yield from _parts(step, inputs, is_direct, seen)
            if step not in (None, "passthrough"):
                is_direct &= _is_imputer(step) and pd.isna(step.missing_values)
                # The order of columns is lost where a step picks among them.
                inputs = [] if hasattr(step, "transformers_") or hasattr(step, "transformer_list") else inputs
    elif "transformer_list" in held:
        for _, inner in held["transformer_list"]:
            yield from _parts(inner, inputs, is_direct, seen)
    else:
        name = next((name for name in _INNER if name in held), None)
        for inner in _flattened(held[name] if is_direct and name else list(held.values())):
            if hasattr(inner, "get_params") or hasattr(inner, "predict") or hasattr(inner, "predict_proba"):
                yield from _parts(inner, inputs if is_direct else [], is_direct and name is not None, seen)


def _flattened(value: Any) -> Iterator[Any]:
    if isinstance(value, list | tuple):
        for item in value:
            yield from _flattened(item)
    else:
        yield value


def _is_imputer(part: Any) -> bool:
    return type(part).__name__ == "SimpleImputer"


def _own_names(part: Any) -> list[str] | None:
    names = getattr(part, "feature_names_in_", None)
    return None if names is None else [str(name) for name in names]


def _categories(part: Any, columns: list[str | None], request: Request) -> tuple[dict[int, Sequence[Any]], bool]:
    """By the place of the part's input; and whether it needs them as pandas categories."""
    held, package = vars(part), type(part).__module__.partition(".")[0]
    if package == "sklearn" and isinstance(held.get("categories_"), list):
        return dict(enumerate(held["categories_"])), False
    if (booster := held.get("_Booster")) is None:
        return {}, False
    if package == "lightgbm":
        with suppress(UserError):
            return dict(lgbm.categories(booster, columns, request)), True
    if package == "xgboost":
        stored = enumerate(xgb.categories(booster))
        return {at: [] if xgb.is_garbled(own) else own.to_pylist() for at, own in stored if own is not None}, True
    return {}, False
