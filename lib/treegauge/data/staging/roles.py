"""Which columns are predictors, and which others travel with the rows."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from treegauge.data.predictors import Predictor, carried_predictors
from treegauge.errors import UserError, listed
from treegauge.settings import limits
lazy from treegauge.data.columns import Columns
lazy from treegauge.progress import Progress
lazy from treegauge.settings.shared import Growing


class Candidate(NamedTuple):
    predictor: Predictor
    sql: str
    most_levels: int = 0
    """Above 0, its levels are to be found in the table, and there may be this many."""


def candidates(columns: Columns, settings: Growing, progress: Progress) -> list[Candidate]:
    roles = {
        columns.resolve(name, f"--{role}"): role
        for role in ("weight", "id", "together", "fold", "split", "response")
        if (name := getattr(settings, role, None)) is not None
    }
    # A column that cannot be read can still be excluded.
    excluded = {name if name in columns.names else columns.resolve(name, "--exclude") for name in settings.exclude}
    categorical = {columns.resolve(name, "--categorical") for name in settings.categorical}
    named = list(dict.fromkeys(columns.resolve(name, "--predictors") for name in settings.predictors))
    for name in named:
        if roles.get(name) == "response":
            raise UserError(f"--predictors names the response {name!r}, which would predict itself. Leave it out.")
        if columns.kind(name) == "other":
            held = columns.type(name).simpleString()
            raise UserError(f"--predictors: {name!r} holds {held}. A predictor holds numbers, text or dates.")
    names = [name for name in named or sorted(set(columns.names) - set(roles)) if name not in excluded]
    if unusable := [name for name in names if columns.kind(name) == "other"]:
        progress.note(f"Not predictors, since they are nested or binary: {listed(unusable)}.")
    names = [columns.resolve(name, "--predictors") for name in names if columns.kind(name) != "other"]
    indexes = [name for name in names if name in columns.source.saved_index]
    if indexes and not named and len(indexes) < len(names):
        progress.note(f"Not predictors, since they are a saved index: {listed(indexes)}. --predictors can name them.")
        names = [name for name in names if name not in indexes]
    if len(names) > limits.PREDICTORS:
        raise UserError(
            f"There are {len(names):,} predictors, and the limit is {limits.PREDICTORS:,}. "
            "Choose some with --predictors or --exclude."
        )
    if not names:
        raise no_predictors()
    return [_candidate(columns, name, name in categorical, bool(named)) for name in names]


def no_predictors() -> UserError:
    return UserError("No column is left to serve as a predictor. Check --exclude, or name some with --predictors.")


def _candidate(columns: Columns, name: str, categorical: bool, named: bool) -> Candidate:
    kind: Any = columns.kind(name)
    if categorical or kind in ("text", "boolean"):
        most = limits.NAMED_LEVELS if named or categorical else limits.LEVELS
        return Candidate(Predictor(name, "level", clock=columns.clock(name)), columns.label(name), most)
    return Candidate(Predictor(name, kind, clock=columns.clock(name)), columns.predictor_number(name))


def kept_columns(columns: Columns, settings: Any) -> list[str]:
    """The --id and --keep columns, which go into the predictions."""
    named = [("--id", settings.id), *(("--keep", name) for name in settings.keep)]
    return list(dict.fromkeys(columns.resolve(name, option) for option, name in named if name is not None))


def carried_sql(columns: Columns, settings: Any, chosen: Sequence[Candidate]) -> dict[str, str]:
    """What `select_cases` must carry for `stage`, by alias."""
    carried = carried_predictors([one.predictor for one in chosen], [one.sql for one in chosen])
    carried |= {f"kept_{place}": columns.raw(name) for place, name in enumerate(kept_columns(columns, settings))}
    for role in ("id", "together"):
        if (name := getattr(settings, role, None)) is not None:
            columns.plain(name, f"--{role}")
            carried[role] = columns.label(columns.resolve(name, f"--{role}"))
    return carried
