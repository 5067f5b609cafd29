"""A table's values, as another library's object expects them from pandas."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pyspark.sql import types

from treegauge.data.classes import as_number
from treegauge.data.levels import places_of
from treegauge.data.predictors import Predictor
from treegauge.errors import UserError
from treegauge.models.foreign.fitted import Fitted
from treegauge.settings import limits
lazy from treegauge.data.columns import Columns


@dataclass(frozen=True)
class Handed:
    """One of the object's inputs."""

    name: str
    kind: types.DataType
    fitted: Fitted
    from_text: bool
    categories: pd.CategoricalDtype | None = None
    """They are the same for every block of rows, so that a level always has one code."""

    def column(self, values: np.ndarray, predictor: Predictor) -> Any:
        if predictor.kind == "level":
            levels = [*self._own_levels(predictor), np.nan]
            is_text = not self.fitted.values or self._knows(str)
            if is_text and self.fitted.had_none:
                levels[-1] = None
            column = pd.Series(np.array(levels, object)[np.nan_to_num(values, nan=-1).astype(int)], dtype=object)
            column = column if is_text else column.infer_objects()
        else:
            column = self._numbers(values, predictor)
        if self.categories is None:
            return column
        # Intervals and periods reach us as their text.
        known = self.categories.categories
        known = known.map(str) if predictor.kind == "level" and not self.fitted.values else known
        return pd.Categorical.from_codes(known.get_indexer(column), dtype=self.categories)

    def recoded(self, shift: int) -> Handed:
        """With other codes for the same levels: reversed, and for text moved up by so many."""
        if self.categories is None or self.fitted.is_category:
            return self
        levels = list(self.categories.categories[::-1])
        unused = [f"\uffff{number}" for number in range(shift) if all(isinstance(level, str) for level in levels[:1])]
        return replace(self, categories=pd.CategoricalDtype([*unused, *levels]))

    def _knows(self, kind: type) -> bool:
        return any(isinstance(value, kind) for value in self.fitted.values.values())

    def _own_levels(self, predictor: Predictor) -> list[Any]:
        """Each level of the rows as the object knows it. One that it does not know goes as it is."""
        known, own = list(self.fitted.values.values()), list[Any](predictor.levels)
        if not known:
            return own
        if not self._knows(str):
            own = [np.nan if as_number(label) is None else float(label) for label in own]
        places = places_of(pa.array(predictor.levels, pa.string()), list(self.fitted.values), self.from_text)
        return [value if np.isnan(place) else known[int(place)] for value, place in zip(own, places, strict=True)]

    def _numbers(self, values: np.ndarray, predictor: Predictor) -> np.ndarray:
        missing = np.isnan(values)
        if predictor.kind != "number":
            return np.where(missing, np.iinfo(np.int64).min, values).astype(np.int64).view("datetime64[us]")
        if isinstance(self.kind, types.FloatType):
            return values.astype(np.float32)
        if isinstance(self.kind, types.BooleanType | types.IntegralType) and not missing.any():
            return values.astype(bool if isinstance(self.kind, types.BooleanType) else np.int64)
        return values


def table_categories(table: Columns, column: str) -> pd.CategoricalDtype:
    """Those that pandas would give the column in the whole input, whatever --where keeps of it."""
    whole = Columns(table.source)
    distinct = whole.frame.selectExpr(whole.raw(column)).dropna().distinct().limit(limits.NAMED_LEVELS + 1)
    values = distinct.toArrow().column(0).to_pandas()
    if len(values) > limits.NAMED_LEVELS:
        raise UserError(f"{column!r} has more than {limits.NAMED_LEVELS:,} levels, which is the limit. Group them.")
    # Gaps make floats of whole numbers.
    is_whole = values.dtype.kind == "f" and (values % 1 == 0).all()
    return pd.CategoricalDtype((values.astype(np.int64) if is_whole else values).sort_values())
