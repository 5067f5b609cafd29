"""The source's columns by name, and the SQL that users write about them."""

import re
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from copy import copy

from pyspark.errors import AnalysisException
from pyspark.sql import DataFrame
from pyspark.sql.types import BooleanType, DataType, DoubleType

from treegauge.data.formats.files import first_line
from treegauge.data.sql import Clock, Kind, clock_of, kind_of, label_sql, number_sql, sql_name
from treegauge.errors import UserError, suggestion
lazy from treegauge.data.sources import Source

# How Spark words a value that an expression cannot take.
_BAD_VALUE = re.compile(
    r"\[(?:CAST_\w+|\w*_BY_ZERO|\w*OVERFLOW\w*|CANNOT_PARSE_\w+|INVALID_(?:ARRAY_INDEX|PARAMETER_VALUE|FORMAT)[\w.]*"
    r"|NUMERIC_VALUE_OUT_OF_RANGE[\w.]*|DATETIME_[\w.]+|INCONSISTENT_BEHAVIOR_CROSS[\w.]+|USER_RAISED_EXCEPTION)\].*"
)


def find_name(name: str, names: Collection[str]) -> str | None:
    """The column of that name. Letter case matters only where it tells columns apart."""
    if name in names:
        return name
    alike = [known for known in names if known.casefold() == name.casefold()]
    return alike[0] if len(alike) == 1 else None


class Columns:
    """`frame` is the source after --where. The methods give SQL to run on it, as with `selectExpr`."""

    def __init__(self, source: Source, where: str | None = None) -> None:
        self.source = source
        fields = source.frame.schema.fields
        self.names: list[str] = [field.name for field in fields]
        self._types = {field.name: field.dataType for field in fields}
        self._repeated = {name for name, count in Counter(self.names).items() if count > 1}
        self._users_sql: list[str] = []
        # Spark cannot tell apart names that differ only in case, nor quote an empty one.
        spellings = Counter(name.lower() for name in self.names)
        held = [
            name if name and spellings[name.lower()] == 1 else f"treegauge column {place}"
            for place, name in enumerate(self.names)
        ]
        self._held = dict(zip(self.names, held, strict=True))
        self.frame: DataFrame = source.frame if held == self.names else source.frame.toDF(*held)
        if where is not None:
            condition = self.condition(where, "--where")
            with _explained(where, "--where"):
                self.frame = self.frame.where(condition)
                self.frame.schema  # noqa: B018  Connect analyses only now.

    def find(self, name: str) -> str | None:
        return find_name(name, self._types)

    def resolve(self, name: str, option: str) -> str:
        """The name of a column that a job is about to use."""
        if (found := self.find(name)) is None:
            raise UserError(f"{option}: there is no column {name!r}. {suggestion(name, self.names)}")
        name = found
        if name in self._repeated:
            raise UserError(f"{option}: several columns are named {name!r}. Rename or drop all but one.")
        if name in self.source.faults:
            raise UserError(self.source.faults[name])
        return name

    def with_rows(self, frame: DataFrame) -> Columns:
        """The same columns, of some of the rows."""
        table = copy(self)
        table.frame = frame
        return table

    def type(self, name: str) -> DataType:
        return self._types[name]

    def kind(self, name: str) -> Kind:
        return kind_of(self._types[name])

    def clock(self, name: str) -> Clock | None:
        return clock_of(self._types[name])

    def raw(self, name: str) -> str:
        return sql_name(self._held[name])

    def number(self, name: str) -> str:
        """A double, null where missing. For any kind but text and other."""
        return number_sql(self.raw(name), self._types[name])

    def predictor_number(self, name: str) -> str:
        """Like `number`, but NaN and -0.0 are left in, since NumPy handles them more cheaply than Spark."""
        held, raw = self._types[name], self.raw(name)
        return (
            raw
            if isinstance(held, DoubleType)
            else f"double({raw})"
            if kind_of(held) == "number"
            else self.number(name)
        )

    def label(self, name: str) -> str:
        """A string, null where missing."""
        return label_sql(self.raw(name), self._types[name])

    def numeric(self, name: str, option: str) -> str:
        """`number`, for an option that names a column of numbers."""
        name = self.resolve(name, option)
        if self.kind(name) not in ("number", "boolean"):
            remedy = f"Add --numbers {name} to read it as numbers" if self.source.from_text else "Cast it to a number"
            held = self._types[name].simpleString()
            raise UserError(f"{option} needs numbers, but {name!r} holds {held}. {remedy}, or name another column.")
        return self.number(name)

    def plain(self, name: str, option: str) -> tuple[str, DataType]:
        """The SQL and type of a column whose values can serve as labels."""
        name = self.resolve(name, option)
        return _plain(self.raw(name), self._types[name], name, option)

    def value(self, text: str, option: str) -> tuple[str, DataType]:
        """`plain`, for a column or else a Spark SQL expression."""
        if text in self._types or any(text.casefold() == name.casefold() for name in self._types):
            return self.plain(text, option)
        return _plain(*self._analysed(text, option), text, option)

    def expression(self, text: str, option: str) -> str:
        """The label of a column, or else of a Spark SQL expression."""
        return label_sql(*self.value(text, option))

    def condition(self, text: str, option: str) -> str:
        sql, held = self.value(text, option)
        if not isinstance(held, BooleanType):
            raise UserError(
                f'{option} needs a condition, but {text!r} gives {held.simpleString()}. Write it like "year >= 2024".'
            )
        return sql

    @contextmanager
    def running_users_sql(self) -> Iterator[None]:
        """Wraps the first Spark job on `frame`, to raise a UserError if the user's SQL fails on some value."""
        try:
            yield
        except Exception as error:
            found = _BAD_VALUE.search(str(error)) if self._users_sql else None
            if found is None:
                raise
            raise UserError(
                f"{' or '.join(self._users_sql)} fails on some row: {first_line(Exception(found[0]))} "
                "Guard it, as with try_cast or try_divide."
            ) from None

    def _analysed(self, text: str, option: str) -> tuple[str, DataType]:
        # The line break ends any comment, and the column beside it makes Spark refuse an aggregate.
        sql = f"({text}\n)"
        with _explained(text, option, self.names):
            held = self.frame.selectExpr(f"{sql} AS value", self.raw(self.names[0])).schema.fields[0].dataType
        for name, fault in self.source.faults.items():
            if name.casefold() in text.replace("``", "`").casefold():
                try:
                    self.frame.drop(self._held[name]).selectExpr(sql).schema  # noqa: B018
                except AnalysisException:
                    raise UserError(fault) from None
        self._users_sql.append(f"{option} {text!r}")
        return sql, held


def _plain(sql: str, held: DataType, text: str, option: str) -> tuple[str, DataType]:
    if kind_of(held) == "other":
        raise UserError(f"{option} needs numbers, text or dates, but {text!r} holds {held.simpleString()}.")
    return sql, held


@contextmanager
def _explained(text: str, option: str, names: list[str] | None = None) -> Iterator[None]:
    try:
        yield
    except AnalysisException as error:
        if names and re.fullmatch(r"[\w .]*", text):
            raise UserError(f"{option}: there is no column {text!r}. {suggestion(text, names)}") from None
        raise UserError(
            f"{option}: Spark cannot use {text!r}: {first_line(error)} "
            "Put text in 'quotes', and unusual column names in `backticks`."
        ) from None
