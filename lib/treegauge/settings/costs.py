"""The forms that --priors and --costs take. Which classes exist is known only once the rows are read."""

import math
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator

from treegauge.settings.fields import Takes, as_label, as_list, pairs

# So that 0.33 three times will do.
_SUM_WITHIN = 0.0101
_LARGEST_COST = 1e12
_split: Any = pairs(at_last_equals=True).func


def _number(value: Any, remedy: str) -> float:
    try:
        number = float(value)
    except TypeError, ValueError:
        number = math.nan
    if not math.isfinite(number):
        raise ValueError(f"{value!r} is not a number. {remedy}")
    return number


def _priors(value: Any) -> str | list[float] | dict[str, float]:
    remedy = "Give equal, data, a number for each class, or CLASS=NUMBER for each"
    given = value if isinstance(value, dict) else list(map(str, as_list(value)))
    if given in (["equal"], ["data"]):
        return given[0]
    priors: list[float] | dict[str, float]
    if isinstance(given, dict) or any("=" in text for text in given):
        priors = {as_label(label): _number(prior, remedy) for label, prior in _split(given).items()}
    else:
        priors = [_number(prior, remedy) for text in given for prior in text.split(",")]
    numbers = list(priors.values()) if isinstance(priors, dict) else priors
    if min(numbers, default=1) <= 0:
        raise ValueError("each prior must be above 0. To leave a class out, use --where")
    if abs(sum(numbers) - 1) > _SUM_WITHIN:
        raise ValueError(f"they sum to {sum(numbers):g}. Give one for each class, summing to 1")
    return priors


def _costs(value: Any) -> dict[str, float]:
    remedy = "Write each as ACTUAL:PREDICTED=COST, such as yes:no=5"
    if not isinstance(value, dict) and not all("=" in str(text) for text in as_list(value)):
        raise ValueError(f"a cost must name its classes. {remedy}")
    costs = {}
    for key, item in _split(value).items():
        # A mapping may have the keys "yes:no" or ("yes", "no"), or hold a mapping for each actual class.
        cells = {(key, predicted): cost for predicted, cost in item.items()} if isinstance(item, dict) else {key: item}
        for cell, cost in cells.items():
            pair = ":".join(map(as_label, cell)) if isinstance(cell, tuple) else str(cell)
            if ":" not in pair:
                raise ValueError(f"{pair!r} does not name two classes. {remedy}")
            costs[pair] = _number(cost, remedy)
            if not 0 <= costs[pair] <= _LARGEST_COST:
                raise ValueError(f"{pair!r} costs {costs[pair]:g}. Give a cost from 0 to {_LARGEST_COST:g}")
    return costs


Priors = Annotated[
    Annotated[Literal["equal", "data"] | list[float] | dict[str, float], BeforeValidator(_priors)] | None,
    Takes("PRIOR", several=True),
]
Costs = Annotated[
    Annotated[dict[str, float], BeforeValidator(_costs)] | None, Takes("ACTUAL:PREDICTED=COST", several=True)
]
