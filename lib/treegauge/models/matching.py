"""A model's predictors, found by name in a table."""

from collections.abc import Sequence

from treegauge.errors import UserError, listed, suggestion
from treegauge.inputs.classes import as_number
from treegauge.inputs.columns import Columns
from treegauge.inputs.predictors import Predictor

_FITS = {"number": ("number", "boolean"), "date": ("date", "timestamp"), "timestamp": ("date", "timestamp")}


def needed_column(table: Columns, name: str) -> str:
    if name not in table.names and name.casefold() not in map(str.casefold, table.names):
        raise UserError(f"The table lacks {name!r}, which the model needs. {suggestion(name, table.names)}")
    return table.resolve(name, "--model")


def predictor_sql(table: Columns, predictors: Sequence[Predictor]) -> list[str]:
    """For each predictor, its labels if it has levels, and else its numbers."""
    return [_matched(table, needed_column(table, predictor.name), predictor) for predictor in predictors]


def _matched(table: Columns, name: str, predictor: Predictor) -> str:
    kind = table.kind(name)
    if predictor.kind == "level":
        # Codes in the place of labels would all be unseen levels, and so silently missing.
        numbered = not predictor.levels or any(as_number(level) is not None for level in predictor.levels)
        if kind != "other" and (kind != "number" or numbered):
            return table.label(name)
        wanted, remedy = f"labels such as {listed(predictor.levels, 3)}", "Give it those labels"
    elif kind in _FITS[predictor.kind]:
        return table.number(name)
    else:
        wanted, remedy = f"{predictor.kind}s", "Cast it"
        if table.source.from_text and predictor.kind == "number":
            remedy = f"Add --numbers {name} to read it as numbers"
    # A column with no value at all has whatever type its reader guessed.
    if table.frame.where(f"{table.raw(name)} IS NOT NULL").isEmpty():
        return f"CAST(NULL AS {'STRING' if predictor.kind == 'level' else 'DOUBLE'})"
    raise UserError(f"The model takes {name!r} as {wanted}, but it holds {table.type(name).simpleString()}. {remedy}.")
