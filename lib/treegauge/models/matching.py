"""A model's predictors, found by name in a table."""

import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from difflib import get_close_matches

from pyspark.sql import types

from treegauge.data.classes import as_number, find_class
from treegauge.data.formats.cells.spelling import missing_words
from treegauge.data.predictors import Predictor, carried_predictors
from treegauge.data.sql import label_sql, number_sql
from treegauge.errors import UserError, listed, suggestion
lazy from treegauge.data.columns import Columns, find_name
lazy from treegauge.progress import Progress
lazy from treegauge.settings.reading import Reading

_FITS = frozendict({"number": ("number", "boolean"), "date": ("date", "timestamp"), "timestamp": ("date", "timestamp")})
# The labels that values of each kind have. Levels like these lose nothing if `1,5` or `31/01/2024` is read as a value.
_MOMENT = r"\d{4}-\d\d-\d\d( [\d:.]+)?"
_OWN_LABELS = frozendict(
    {"number": r"-?(0|[1-9]\d*)(\.\d*[1-9])?", "boolean": "true|false", "date": _MOMENT, "timestamp": _MOMENT}
)


def needed_columns(table: Columns, names: Sequence[str]) -> list[str]:
    return needed_names(dict.fromkeys(table.names), names)


def needed_names(present: Collection[str], names: Sequence[str]) -> list[str]:
    found = [find_name(name, present) for name in names]
    if absent := [name for name, column in zip(names, found, strict=True) if column is None]:
        others = [name for name in present if name not in found]
        close = [name for name in absent[:1] if get_close_matches(name.casefold(), list(map(str.casefold, others)))]
        hint = f"{suggestion(close[0], others)} " if close else ""
        them = "it" if len(absent) == 1 else "them"
        raise UserError(
            f"The table lacks {listed(absent)}, which the model needs. {hint}Add {them}, or rename what holds {them}."
        )
    return [column for column in found if column is not None]


def misread(table: Columns, predictor: Predictor) -> bool:
    """Whether the way that a text file's column was read may have lost what tells the predictor's levels apart."""
    if not table.source.from_text or predictor.kind != "level" or (name := table.find(predictor.name)) is None:
        return False
    if {level.strip() for level in predictor.levels} & {*missing_words(Reading()).to_pylist()} - {""}:
        return True
    if (pattern := _OWN_LABELS.get(table.kind(name))) is not None:
        return not all(re.fullmatch(pattern, level) for level in predictor.levels)
    # The reader leaves a note where it makes one label of several spellings.
    return table.kind(name) == "text" and (name in table.source.faults or bool(table.source.notes))


def predictor_sql(table: Columns, predictors: Sequence[Predictor]) -> list[str]:
    """For each predictor, its labels if it has levels, and else its numbers."""
    pairs = zip(needed_columns(table, [predictor.name for predictor in predictors]), predictors, strict=True)
    return [_matched(table, table.resolve(name, "--model"), predictor) for name, predictor in pairs]


def input_sql(table: Columns, predictors: Sequence[Predictor]) -> list[str]:
    """What to select for `carried_values`."""
    carried = carried_predictors(predictors, predictor_sql(table, predictors))
    return [f"{sql} AS {alias}" for alias, sql in carried.items()]


def _matched(table: Columns, name: str, predictor: Predictor) -> str:
    kind = table.kind(name)
    if predictor.clock is not None and table.clock(name) is not None:
        return (label_sql if predictor.kind == "level" else number_sql)(*_cast_as_trained(table, name, predictor))
    if predictor.kind == "level" and kind != "other":
        return table.label(name)
    if kind in _FITS.get(predictor.kind, ()):
        return table.predictor_number(name)
    # A column with no value at all has whatever type its reader guessed.
    if table.frame.where(f"{table.raw(name)} IS NOT NULL").isEmpty():
        return f"CAST(NULL AS {'STRING' if predictor.kind == 'level' else 'DOUBLE'})"
    raise wrong_type(predictor, name, table.type(name).simpleString(), table.source.from_text)


def wrong_type(predictor: Predictor, name: str, held: str, from_text: bool = False) -> UserError:
    wanted, remedy = f"{predictor.kind}s", "Cast it"
    if predictor.kind == "level":
        wanted, remedy = f"labels such as {listed(predictor.levels, 3)}", "Give it those labels"
    elif from_text and predictor.kind == "number":
        remedy = f"Add --numbers {name} to read it as numbers"
    return UserError(f"The model takes {name!r} as {wanted}, but it holds {held}. {remedy}.")


def _cast_as_trained(table: Columns, name: str, predictor: Predictor) -> tuple[str, types.DataType]:
    """A date or time in the type that training had. The session's zone relates instants to the wall clock."""
    held: types.DataType = types.TimestampNTZType()
    if predictor.clock == "instant":
        held = types.TimestampType()
    elif predictor.kind == "date":
        held = types.DateType()
    # Plain TIMESTAMP means what the session says.
    spelt = "timestamp_ltz" if predictor.clock == "instant" else held.simpleString()
    return f"CAST({table.raw(name)} AS {spelt})", held


def zone_notes(table: Columns, predictors: Sequence[Predictor]) -> list[str]:
    """A model of format 1 takes an instant at its time in UTC, even where it was trained on dates."""
    dated = [table.find(one.name) for one in predictors if one.kind == "date" and one.clock is None]
    names = [name for name in dated if name is not None and table.clock(name) == "instant"]
    if not names:
        return []
    return [f"The model was trained on dates, and takes {listed(names)} in UTC. For local days, cast to date."]


def refuse_codes(table: Columns, predictors: Sequence[Predictor]) -> None:
    """Codes in the place of labels can match no level, however few the rows."""
    for predictor, name in zip(predictors, needed_columns(table, [one.name for one in predictors]), strict=True):
        if (
            table.kind(name) == "number"
            and has_text_levels(predictor)
            and not table.frame.where(f"{table.label(name)} IS NOT NULL").isEmpty()
        ):
            raise given_codes(predictor, name, table.type(name).simpleString())


def has_text_levels(predictor: Predictor) -> bool:
    return bool(predictor.levels) and all(as_number(level) is None for level in predictor.levels)


def given_codes(predictor: Predictor, name: str, held: str) -> UserError:
    refusal = str(wrong_type(predictor, name, held)).removesuffix(".")
    return UserError(f"{refusal}, or go on without them with --allow-unseen {name!r}.")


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
