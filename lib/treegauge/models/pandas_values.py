"""A model's predictors from a pandas DataFrame, read as `score` reads them, but without Spark."""

from collections.abc import Sequence
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from treegauge.data.columns import find_name
from treegauge.data.formats.pandas_frames import arrow_column, named_columns
from treegauge.data.levels import places_of
from treegauge.data.predictors import Predictor
from treegauge.errors import UserError, suggestion
from treegauge.models.coverage import Coverage, Tally, tally_labels
from treegauge.models.matching import given_codes, has_text_levels, needed_names, wrong_type
from treegauge.settings.reading import Reading

_READING = Reading()
_DAY = 86_400_000_000


def pandas_values(
    data: pd.DataFrame, predictors: Sequence[Predictor], allow_unseen: Sequence[str]
) -> tuple[np.ndarray, list[str]]:
    """Predictors × rows, and the notes that `score` would give."""
    columns = named_columns(data, _READING)
    for name in allow_unseen:
        if find_name(name, columns) is None:
            raise UserError(f"--allow-unseen: there is no column {name!r}. {suggestion(name, list(columns))}")
    allowed = {find_name(name, columns) for name in allow_unseen}
    values, tallies, strict = np.empty((len(predictors), len(data))), {}, []
    for row, predictor, name in zip(
        values, predictors, needed_names(columns, [p.name for p in predictors]), strict=True
    ):
        if predictor.kind != "level":
            row[:] = _numbers(columns[name], name, predictor)
            if predictor.is_complete and (missing := int(np.count_nonzero(np.isnan(row)))):
                tallies[predictor] = Tally(missing)
            continue
        column = arrow_column(name, columns[name], _READING)
        labels = _labels(column, name, predictor)
        row[:] = places_of(labels, predictor.levels)
        if np.isnan(row).any():
            tallies[predictor] = tally_labels(labels, predictor.levels, False)
            if name not in allowed:
                if _is_number(column.type) and labels.null_count < len(labels) and has_text_levels(predictor):
                    raise given_codes(predictor, name, str(columns[name].dtype))
                strict.append(predictor)
    coverage = Coverage(len(data), tallies)
    coverage.refuse_unseen(strict)
    return values, coverage.notes()


def _is_number(kind: pa.DataType) -> bool:
    return pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind)


def _is_moment(kind: pa.DataType) -> bool:
    return pa.types.is_date(kind) or pa.types.is_timestamp(kind)


def _numbers(values: pd.Series, name: str, predictor: Predictor) -> np.ndarray | float:
    if predictor.kind == "number" and isinstance(values.dtype, np.dtype) and values.dtype.kind in "fiub":
        return values.to_numpy()
    column = arrow_column(name, values, _READING)
    if column.null_count == len(column):
        return np.nan
    if predictor.kind == "number" and (_is_number(column.type) or column.type == pa.bool_()):
        # Arrow finds a decimal's nearest double only by way of text.
        column = column.cast(pa.string()) if pa.types.is_decimal(column.type) else column
        return column.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
    if predictor.kind == "number" or not _is_moment(column.type):
        raise wrong_type(predictor, name, str(values.dtype))
    moments = column.cast(pa.timestamp("us")).cast(pa.int64()).cast(pa.float64(), safe=False)
    microseconds = moments.to_numpy(zero_copy_only=False)
    return microseconds // _DAY * _DAY if predictor.kind == "date" and predictor.clock else microseconds


def _labels(column: pa.Array | pa.ChunkedArray, name: str, predictor: Predictor) -> pa.Array | pa.ChunkedArray:
    """As `label_sql` gives them."""
    if column.type == pa.string():
        return column
    if column.null_count == len(column):
        return pa.nulls(len(column), pa.string())
    if pa.types.is_timestamp(column.type):
        text = column.cast(pa.timestamp("us")).cast(pa.string())
        return pc.replace_substring_regex(text, r"( 00:00:00)?\.0+$|0+$", "")
    if column.type == pa.float64() or pa.types.is_decimal(column.type):
        distinct = column.drop_null().unique()
        return pa.array(map(_plain_digits, distinct.to_pylist()), pa.string()).take(pc.index_in(column, distinct))
    if column.type in (pa.int64(), pa.bool_(), pa.date32()):
        return column.cast(pa.string())
    raise wrong_type(predictor, name, str(column.type))


def _plain_digits(number: float | Decimal) -> str:
    if -9e18 < number < 9e18 and number == int(number):
        return str(int(number))
    digits = f"{Decimal(str(number)):f}"
    return digits.rstrip("0").removesuffix(".") if "." in digits else digits
