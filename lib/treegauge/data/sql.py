"""Spark SQL that reads a value of any type as a number or a label, whatever the session's zone and ANSI mode.

These are strings, for `selectExpr`: building Column objects takes several calls to the JVM for each column.
"""

import re
from typing import Literal

from pyspark.sql import types

type Kind = Literal["number", "boolean", "text", "date", "timestamp", "other"]
type Clock = Literal["wall", "instant"]
"""A date or a time without a zone is what a wall clock shows. A time with a zone is an instant."""

_KINDS: dict[Kind, tuple[type, ...]] = {
    "number": (types.NumericType,),
    "boolean": (types.BooleanType,),
    "text": (types.StringType, types.CharType, types.VarcharType, types.NullType),
    "date": (types.DateType,),
    "timestamp": (types.TimestampType, types.TimestampNTZType),
}
# Every digit, and no exponent.
_PLAIN_DIGITS = "concat('0.', repeat('#', 340))"


def sql_string(text: str) -> str:
    """A string literal. Spark would replace `${name}` even inside one."""
    return "'" + re.sub(r"['\\]|(?<=\$)\{", r"\\\g<0>", text) + "'"


def sql_name(name: str) -> str:
    """Spark would replace `${name}` even between backticks, where nothing escapes it."""
    return f"IDENTIFIER({sql_string(quoted(name))})" if "${" in name else quoted(name)


def quoted(name: str) -> str:
    return "`" + name.replace("`", "``") + "`"


def kind_of(held: types.DataType) -> Kind:
    return next((kind for kind, members in _KINDS.items() if isinstance(held, members)), "other")


def clock_of(held: types.DataType) -> Clock | None:
    if isinstance(held, types.TimestampType):
        return "instant"
    return "wall" if isinstance(held, types.DateType | types.TimestampNTZType) else None


def number_sql(value: str, held: types.DataType) -> str:
    """A double that is never NaN or -0.0. A date or timestamp counts microseconds since 1970, UTC."""
    if isinstance(held, types.DoubleType | types.FloatType):
        return f"(nanvl(CAST({value} AS DOUBLE), NULL) + 0D)"
    if isinstance(held, types.DateType):
        return f"(unix_date({value}) * 86400000000D)"
    if isinstance(held, types.TimestampType):
        value = f"unix_micros({value})"
    elif isinstance(held, types.TimestampNTZType):
        minutes = f"(unix_date(CAST({value} AS DATE)) * 1440L + hour({value}) * 60 + minute({value}))"
        value = f"{minutes} * 60000000L + CAST(extract(SECOND FROM {value}) * 1000000 AS BIGINT)"
    return f"CAST({value} AS DOUBLE)"


def label_sql(value: str, held: types.DataType) -> str:
    """The value as people write it. Equal values have one label, whichever type holds them."""
    if isinstance(held, types.DoubleType | types.FloatType):
        # By way of its digits, a float's 0.1 stays 0.1.
        digits = value if isinstance(held, types.DoubleType) else f"CAST(CAST({value} AS STRING) AS DOUBLE)"
        return (
            f"CASE WHEN isnan({value}) THEN NULL"
            f" WHEN {value} = rint({value}) AND abs({value}) < 9e18D THEN CAST(CAST({value} AS BIGINT) AS STRING)"
            f" WHEN abs({value}) = double('inf') THEN CAST({value} AS STRING)"
            f" ELSE format_number({digits}, {_PLAIN_DIGITS}) END"
        )
    if isinstance(held, types.DecimalType) and held.scale:
        return f"format_number({value}, {_PLAIN_DIGITS})"
    if isinstance(held, types.TimestampType):
        value = f"TIMESTAMP_NTZ'1970-01-01 00:00:00' + INTERVAL '0.000001' SECOND * unix_micros({value})"
    if kind_of(held) == "timestamp":
        return f"regexp_replace(CAST({value} AS STRING), ' 00:00:00$', '')"
    return f"CAST({value} AS STRING)"


def key_sql(value: str, held: types.DataType) -> str:
    """The label, or the value itself where formatting is costly and Arrow can cast the label back to the value."""
    if isinstance(held, types.IntegralType | types.BooleanType | types.DateType):
        return value
    return number_sql(value, held) if isinstance(held, types.DoubleType) else label_sql(value, held)


def missing_sql(value: str, held: types.DataType) -> str:
    can_be_nan = isinstance(held, types.DoubleType | types.FloatType)
    return f"({value} IS NULL OR isnan({value}))" if can_be_nan else f"({value} IS NULL)"
