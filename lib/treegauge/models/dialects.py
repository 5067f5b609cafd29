"""A predictor's column and its values, as each SQL engine spells them. sqlglot does the quoting and names the types."""

import math
from functools import cache, cached_property

import numpy as np
from pyspark.sql import types
lazy import sqlglot

from treegauge.data.predictors import Predictor
from treegauge.data.sql import kind_of, sql_name, sql_string

DIALECTS = frozendict(
    {
        "spark": "Spark SQL",
        "duckdb": "DuckDB",
        "postgres": "PostgreSQL",
        "snowflake": "Snowflake",
        "bigquery": "BigQuery",
        "trino": "Trino",
    }
)
# sqlglot would leave these to a session's settings, or lose the microseconds.
_OWN_TYPES = frozendict(
    {
        ("spark", "timestamptz"): "TIMESTAMP_LTZ",
        ("trino", "timestamptz"): "TIMESTAMP(6) WITH TIME ZONE",
        ("trino", "timestampntz"): "TIMESTAMP(6)",
    }
)
# Every engine reads a decimal of so many digits as the nearest double.
_SAFE_DIGITS = 15


def moment(microseconds: float, kind: str) -> str:
    """The last date or time that is not after a threshold."""
    exact = np.datetime64(math.floor(microseconds), "us")
    return str(exact.astype("M8[D]") if kind == "date" else exact).replace("T", " ").removesuffix(".000000")


@cache
def _type(name: str, dialect: str) -> str:
    return _OWN_TYPES.get((dialect, name)) or sqlglot.exp.DataType.build(name).sql(dialect)


class SqlColumn:
    def __init__(self, predictor: Predictor, held: types.DataType, dialect: str) -> None:
        self._predictor, self._held, self._dialect = predictor, held, dialect

    @cached_property
    def value(self) -> str:
        """What is compared. It may be NaN."""
        name, held = self._predictor.name, self._held
        sql = sql_name(name) if self._dialect == "spark" else sqlglot.exp.column(name, quoted=True).sql(self._dialect)
        # The tree saw doubles, and an engine might compare these with more digits or fewer.
        if isinstance(held, types.DecimalType) and held.precision > _SAFE_DIGITS and not self._predictor.levels:
            # DuckDB finds the nearest double only by way of text.
            return self._cast(self._cast(sql, "text"), "double")
        return self._cast(sql, "double") if isinstance(held, types.FloatType) else sql

    @cached_property
    def known(self) -> str:
        """`value`, but null for NaN."""
        if not isinstance(self._held, types.DoubleType | types.FloatType):
            return self.value
        if self._dialect == "spark":
            return f"NANVL({self.value}, NULL)"
        if self._dialect in ("postgres", "snowflake"):
            return f"NULLIF({self.value}, {self._number(math.nan)})"
        # Elsewhere NaN does not equal itself, or DuckDB rules it out by a Parquet file's statistics.
        return f"IF({sqlglot.exp.IsNan(this=sqlglot.exp.Var(this=self.value)).sql(self._dialect)}, NULL, {self.value})"

    @cached_property
    def levels(self) -> list[str]:
        return list(map(self._level, self._predictor.levels))

    def bound(self, threshold: float) -> str:
        kind = self._predictor.kind
        if threshold == math.inf:
            # No known value is above itself, whatever its type.
            return self.value
        return self._number(threshold) if kind == "number" else self._moment(moment(threshold, kind))

    def _level(self, label: str) -> str:
        if isinstance(self._held, types.DoubleType | types.FloatType):
            return self._number(float(np.float32(label) if isinstance(self._held, types.FloatType) else label))
        if (kind := kind_of(self._held)) in ("number", "boolean"):
            return label.upper()
        return self._text(label) if kind == "text" else self._moment(label)

    def _number(self, number: float) -> str:
        digits = repr(number).removesuffix(".0")
        if len(bare := digits.lstrip("-").replace(".", "")) <= _SAFE_DIGITS and bare.isdigit():
            return digits
        return self._cast(f"'{digits.replace('inf', 'Infinity').replace('nan', 'NaN')}'", "double")

    def _moment(self, text: str) -> str:
        if isinstance(self._held, types.DateType):
            return self._cast(f"'{text}'", "date")
        if " " not in text:
            text += " 00:00:00"
        if isinstance(self._held, types.TimestampType):
            return self._cast(f"'{text}+00:00'", "timestamptz")
        return self._cast(f"'{text}'", "timestampntz")

    def _text(self, text: str) -> str:
        return sql_string(text) if self._dialect == "spark" else sqlglot.exp.Literal.string(text).sql(self._dialect)

    def _cast(self, sql: str, name: str) -> str:
        return f"CAST({sql} AS {_type(name, self._dialect)})"
