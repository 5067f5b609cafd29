"""A model's predictors, found by name in a table."""

from collections.abc import Sequence
from contextlib import suppress

from treegauge.errors import UserError, listed, suggestion
from treegauge.inputs.classes import as_number, find_class
from treegauge.inputs.predictors import Predictor, carried_predictors
lazy from treegauge.inputs.columns import Columns
lazy from treegauge.progress import Progress

_FITS = frozendict({"number": ("number", "boolean"), "date": ("date", "timestamp"), "timestamp": ("date", "timestamp")})


def needed_column(table: Columns, name: str) -> str:
    if name not in table.names and name.casefold() not in map(str.casefold, table.names):
        raise UserError(f"The table lacks {name!r}, which the model needs. {suggestion(name, table.names)}")
    return table.resolve(name, "--model")


def predictor_sql(table: Columns, predictors: Sequence[Predictor]) -> list[str]:
    """For each predictor, its labels if it has levels, and else its numbers."""
    return [_matched(table, needed_column(table, predictor.name), predictor) for predictor in predictors]


def input_sql(table: Columns, predictors: Sequence[Predictor]) -> list[str]:
    """What to select for `carried_values`."""
    carried = carried_predictors(predictors, predictor_sql(table, predictors))
    return [f"{sql} AS {alias}" for alias, sql in carried.items()]


def _matched(table: Columns, name: str, predictor: Predictor) -> str:
    kind = table.kind(name)
    if predictor.kind == "level":
        # Codes in the place of labels would all be unseen levels, and so silently missing.
        numbered = not predictor.levels or any(as_number(level) is not None for level in predictor.levels)
        if kind != "other" and (kind != "number" or numbered):
            return table.label(name)
        wanted, remedy = f"labels such as {listed(predictor.levels, 3)}", "Give it those labels"
    elif kind in _FITS[predictor.kind]:
        return table.predictor_number(name)
    else:
        wanted, remedy = f"{predictor.kind}s", "Cast it"
        if table.source.from_text and predictor.kind == "number":
            remedy = f"Add --numbers {name} to read it as numbers"
    # A column with no value at all has whatever type its reader guessed.
    if table.frame.where(f"{table.raw(name)} IS NOT NULL").isEmpty():
        return f"CAST(NULL AS {'STRING' if predictor.kind == 'level' else 'DOUBLE'})"
    raise UserError(f"The model takes {name!r} as {wanted}, but it holds {table.type(name).simpleString()}. {remedy}.")


def class_labels(own: Sequence[str], present: Sequence[str], progress: Progress, guess: bool) -> tuple[str, ...]:
    """A model's classes in its own order, spelt as the response's `present` classes are."""
    folded = tuple(label.casefold() for label in present)
    if guess and tuple(own) == ("0", "1") and sorted(folded) in (["false", "true"], ["no", "yes"]):
        no, yes = sorted(present, key=str.casefold)
        progress.note(f"The model's class 1 is taken to be {yes!r}. If it is {no!r}, give --classes {yes} {no}.")
        return no, yes
    spelt = {}
    for label in present:
        with suppress(UserError):
            spelt[find_class(label, own, "")] = label
    if unknown := [label for label in present if label not in spelt.values()]:
        is_numbered = list(own) == [str(number) for number in range(len(own))]
        remedy = (
            "List the label of each, in order, with --classes" if is_numbered else "Leave those rows out with --where"
        )
        raise UserError(f"The response has {listed(unknown)}, but the model's classes are {listed(own)}. {remedy}.")
    return tuple(spelt.get(label, label) for label in own)
