"""Which rows are usable, which are left out, and which are mistakes."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from pyspark.sql import DataFrame
from pyspark.sql.types import DataType, DoubleType

from treegauge.data.classes import as_number
from treegauge.data.counts import UNLABELLED, USABLE
from treegauge.data.sql import kind_of, label_sql, missing_sql, sql_name, sql_string
from treegauge.errors import UserError, listed
lazy from treegauge.data.columns import Columns
lazy from treegauge.settings.shared import Analysis


class Flaw(NamedTuple):
    sql: str
    wording: str
    remedy: str | None = None
    """Only a mistake has one. Any other flaw leaves its row out."""


@dataclass(frozen=True)
class Screening:
    rows: DataFrame
    """Every row, under canonical names."""
    labelled: dict[str, DataType]
    """The columns that are to become labels, which still have their own types."""
    others: list[str]
    flaws: list[Flaw]
    """A row's state is the number, from 1, of its first mistake or else its first flaw; 0 if it has none."""
    checked: DataFrame
    """`rows`, perhaps without the columns that are only carried. Or kinds of row, with their `copies`."""
    keeps_unlabelled: bool
    """Whether a row that lacks only its response is of use. That flaw then comes last."""

    def usable_sql(self, *, unlabelled: bool) -> str:
        # The first flaw is the missing response.
        flaws = self.flaws[1:] if unlabelled else self.flaws
        return " AND ".join(f"NOT ({flaw.sql})" for flaw in flaws if flaw.remedy is None)

    def states(self) -> DataFrame:
        numbered = sorted(
            enumerate(self.flaws, 1),
            key=lambda pair: (pair[1].remedy is None, self.keeps_unlabelled and pair[0] == UNLABELLED),
        )
        state = " ".join(f"WHEN {flaw.sql} THEN {number}" for number, flaw in numbered)
        copies = "copies" if "copies" in self.checked.columns else "1L"
        return self.checked.selectExpr(
            f"CASE {state} ELSE 0 END AS state",
            f"{copies} AS copies",
            "weight" if "weight" in self.others else f"double({copies}) AS weight",
            "is_test" if "is_test" in self.others else "false AS is_test",
            *self.labelled,
        )

    def verdict(self, rows_by_state: Counter[int]) -> str | None:
        """Refuse mistakes and a table with nothing to use. Otherwise, the note on the rows left out, if any are."""
        kept = {USABLE, UNLABELLED} if self.keeps_unlabelled else {USABLE}
        found = [(self.flaws[state - 1], rows) for state, rows in sorted(rows_by_state.items()) if state not in kept]
        for flaw, rows in found:
            if flaw.remedy:
                raise UserError(f"{flaw.wording} in {_rows(rows)}. {flaw.remedy}")
        reasons = ", ".join(f"{rows:,} with {flaw.wording}" for flaw, rows in found)
        if not rows_by_state.total():
            raise UserError("There are no usable rows: the input is empty, or --where keeps none of it.")
        if not kept & set(rows_by_state):
            raise UserError(f"There are no usable rows: {reasons}. Check the columns named, and any --where.")
        if not found:
            return None
        why = f": {reasons}" if len(found) > 1 else f" with {found[0][0].wording}"
        return f"Left out {_rows(sum(rows for _, rows in found))}{why}."


def _rows(count: int) -> str:
    return "1 row" if count == 1 else f"{count:,} rows"


def screen(
    columns: Columns,
    settings: Analysis,
    required: Mapping[str, tuple[str, str]],
    finite: Mapping[str, str],
    carried: Mapping[str, str],
    *,
    keeps_unlabelled: bool,
) -> Screening:
    is_absent = keeps_unlabelled and columns.find(settings.response) is None
    labelled = {
        "response": ("double(NULL)", DoubleType()) if is_absent else columns.plain(settings.response, "--response")
    }
    if (fold := getattr(settings, "fold", None)) is not None:
        labelled["fold"] = columns.plain(fold, "--fold")
    labelled |= {f"segment_{place}": columns.value(by, "--by") for place, by in enumerate(dict.fromkeys(settings.by))}
    types = {name: held for name, (_, held) in labelled.items()}
    others = {} if settings.weight is None else {"weight": columns.numeric(settings.weight, "--weight")}
    if test := _test_sql(columns, settings):
        others["is_test"] = f"coalesce({test}, false)"

    flaws = [Flaw(missing_sql("response", types["response"]), "a missing response")]
    flaws += [Flaw(f"{sql_name(alias)} IS NULL", reason) for alias, (_, reason) in required.items()]
    if fold is not None:
        flaws.append(Flaw(missing_sql("fold", types["fold"]) + (" AND NOT is_test" if test else ""), "a missing fold"))
    never_infinite = dict(finite)
    if types["response"].typeName() in ("double", "float"):
        never_infinite["response"] = f"--response {settings.response!r}"
    mend = "Correct the values, or leave those rows out with --where."
    if settings.weight is not None:
        never_infinite["weight"] = weight = f"--weight {settings.weight!r}"
        flaws += [Flaw("weight IS NULL", "a missing weight"), Flaw("weight = 0", "a zero weight")]
        flaws.append(Flaw("weight < 0", f"{weight} is negative", mend))
    for alias, wording in never_infinite.items():
        flaws.append(Flaw(f"abs({sql_name(alias)}) = double('inf')", f"{wording} is infinite", mend))

    aliases = {**{alias: sql for alias, (sql, _) in required.items()}, **carried}
    others |= {sql_name(alias): sql for alias, sql in aliases.items()}
    selected = {name: sql for name, (sql, _) in labelled.items()} | others
    rows = columns.frame.selectExpr(*(f"{sql} AS {name}" for name, sql in selected.items()))
    return Screening(rows, types, list(others), flaws, rows, keeps_unlabelled)


def _test_sql(columns: Columns, settings: Analysis) -> str | None:
    if (where := getattr(settings, "test_where", None)) is not None:
        return columns.condition(where, "--test-where")
    if (split := getattr(settings, "split", None)) is None:
        return None
    value, held = columns.plain(split, "--split")
    label, wanted = label_sql(value, held), getattr(settings, "test_value", "test")
    if kind_of(held) == "number" and (number := as_number(wanted)) is not None:
        wanted = f"{number:f}".rstrip("0").rstrip(".") if number % 1 else str(int(number))
    if columns.source.from_text or kind_of(held) == "boolean":
        return f"lower({label}) = lower({sql_string(wanted)})"
    return f"{label} = {sql_string(wanted)}"


def no_test_rows(columns: Columns, settings: Analysis) -> UserError:
    if (split := getattr(settings, "split", None)) is None:
        return UserError(f"No usable row meets --test-where {getattr(settings, 'test_where', '')!r}. Check it.")
    labels = columns.frame.selectExpr(f"{columns.expression(split, '--split')} AS label").dropna().distinct()
    seen = [row.label for row in labels.orderBy("label").limit(8).collect()]
    return UserError(
        f"No usable row has {getattr(settings, 'test_value', '')!r} in --split {split!r}, whose values include "
        f"{listed(seen) or 'none'}. Name the one that marks the test set with --test-value."
    )
