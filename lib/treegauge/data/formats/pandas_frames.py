"""A pandas DataFrame, of any ordinary dtype."""

from typing import Any

import pandas as pd
import pyarrow as pa
from pyspark.sql import SparkSession

from treegauge.data.formats.cells.inference import infer_types
from treegauge.data.formats.cells.profile import Profile
from treegauge.data.formats.cells.spelling import cell_text
from treegauge.data.formats.header import distinct_names
from treegauge.data.formats.text_tables import Opened
from treegauge.data.formats.to_spark import for_spark, frame_of
from treegauge.errors import UserError
lazy from treegauge.settings.reading import Reading


def open_pandas(spark: SparkSession, data: pd.DataFrame, reading: Reading) -> Opened:
    named = named_columns(data, reading)
    columns = {name: _as_arrow(values) for name, values in named.items()}
    plan, typed = _typed({name: named[name] for name in named if columns[name] is None}, list(named), reading)
    return Opened(frame_of(spark, pa.table(columns | typed)), plan.notes, plan.faults)


def named_columns(data: pd.DataFrame, reading: Reading) -> dict[str, Any]:
    """A named index becomes a column."""
    levels = [at for at, name in enumerate(data.index.names) if name is not None and name not in data.columns]
    named = [(data.index.names[at], data.index.get_level_values(at)) for at in levels] + list(data.items())
    if not named:
        raise UserError("The pandas DataFrame has no columns.")
    names = distinct_names([_name(name) for name, _ in named], "The pandas DataFrame", reading)
    return {name: values for name, (_, values) in zip(names, named, strict=True)}


def arrow_column(name: str, values: Any, reading: Reading) -> Any:
    """One column, as `open_pandas` would hand it to Spark."""
    if (column := _as_arrow(values)) is not None:
        return column
    plan, typed = _typed({name: values}, [name], reading)
    if name in plan.faults:
        raise UserError(plan.faults[name])
    return for_spark(typed[name])


def _typed(mixed: dict[str, Any], names: list[str], reading: Reading) -> tuple[Any, dict[str, Any]]:
    """Columns of mixed objects are typed as a workbook's would be."""
    texts = pa.table(
        {name: pa.array([cell_text(value, reading) for value in own], pa.string()) for name, own in mixed.items()}
    )
    reading = reading.model_copy(update={"exact_labels": True})
    profile = Profile()
    profile.add(texts, reading)
    plan = infer_types(profile, reading, other_names=names)
    return plan, dict(zip(plan.schema.names, plan.convert(texts).columns, strict=True))


def _name(label: Any) -> str:
    return "_".join(str(part) for part in label if part != "") if isinstance(label, tuple) else str(label)


def _as_arrow(values: Any) -> Any:
    """None where the values have no type in common."""
    if isinstance(values.dtype, pd.SparseDtype):
        values = values.astype(object).infer_objects() if isinstance(values, pd.Index) else values.sparse.to_dense()
    kind = values.dtype.categories.dtype if isinstance(values.dtype, pd.CategoricalDtype) else values.dtype
    if isinstance(kind, pd.IntervalDtype | pd.PeriodDtype):
        coded = pd.Categorical(values)
        return pa.array(map(str, coded.categories), pa.string()).take(pa.array(coded.codes, mask=coded.codes < 0))
    # Arrow would take True for 1.0, and cut the time off a datetime that follows a date.
    if kind == "object" and len({_family(kind) for kind in set(map(type, values.dropna()))}) > 1:
        return None
    try:
        column = pa.array(values, from_pandas=True)
        return None if values.dtype == "object" and isinstance(column.type, pa.BaseExtensionType) else for_spark(column)
    except pa.ArrowException, OverflowError, TypeError:
        return None


def _family(kind: type) -> object:
    return float if kind is int else kind
