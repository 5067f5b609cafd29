"""--fail-if: conditions on a run's metrics."""

from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from treegauge.errors import UserError
from treegauge.output.schemas import headline_validation
from treegauge.settings.conditions import OF_BASELINE, OF_PROFIT, OF_VERSUS, Condition
lazy from treegauge.settings.shared import Analysis

_OF_NUMBERS = {"r2", "mse", "rmse", "mad", "mape"}
_OF_ANY_RESPONSE = {"cases", "unlabelled_cases", "leaves", "min_split"}
_OF_AMOUNTS = {"events", "gini", "top_decile_lift", "psi", *OF_PROFIT}
_UNWEIGHTED = {"auc_lower", "auc_upper", *OF_VERSUS[1:]}
_NEEDS = {"versus": OF_VERSUS, "benefit": OF_PROFIT, "baseline": OF_BASELINE}
_MOST_NAMED = 5


def refuse_inapplicable(job: str, settings: Analysis) -> None:
    """Refuse a condition on a metric that the options alone rule out."""
    for text in settings.fail_if:
        if reason := _ruled_out(job, dict(settings), Condition.parse(text).metric):
            raise UserError(f"--fail-if {text!r} could never pass: {reason}. Test another metric.")


def _ruled_out(job: str, options: dict[str, Any], metric: str) -> str | None:
    if metric == "leaves" and job in ("forest", "importance"):
        return f"the {job} job has no leaves"
    if metric == "min_split" and job != "forest":
        return "only the forest job has min_split"
    if metric in (_OF_NUMBERS if job == "gain" else ("gini", *OF_VERSUS, *OF_BASELINE)):
        return f"the {job} job has no {metric}"
    for option, metrics in _NEEDS.items():
        if metric in metrics and options[option] is None:
            return f"{metric} needs --{option}"
    if metric == "profit" and not any(options.get(name) for name in ("split", "test_where", "test_fraction")):
        return "profit needs a test set, without which there is only best_profit"
    if metric in _UNWEIGHTED and options["weight"] is not None:
        return f"{metric} is not defined under --weight"
    has_classes = options["event"] is not None or (job == "gain" and options["score"] is None)
    task = "classification" if has_classes else options["task"]
    if task == "classification" and metric in {*_OF_NUMBERS, "gini"}:
        return f"classification has no {metric}"
    if task == "regression" and metric not in _OF_ANY_RESPONSE | (_OF_AMOUNTS if job == "gain" else _OF_NUMBERS):
        return f"regression has no {metric}"
    return None


def failed_checks(conditions: list[str], metrics: pa.Table) -> list[str]:
    """A sentence for each condition that holds."""
    failures = []
    for text in conditions:
        condition = Condition.parse(text)
        validation, tried = _tried(condition, metrics)
        found = [_describe(row) for row in tried if _fails(condition, row)]
        if not any(row["segment_column"] is None for row in tried):
            found.insert(0, f"this run has no {condition.metric}")
        if found:
            failures.append(f"--fail-if {text!r} holds ({validation}): {_first_few(found)}.")
    return failures


def unjudged_segments(conditions: list[str], metrics: pa.Table) -> list[str]:
    """A sentence for each `each:` condition that had to pass over some segments, or had none to judge."""
    notes = []
    for text in conditions:
        if not (condition := Condition.parse(text)).each_segment:
            continue
        validation, tried = _tried(condition, metrics)
        rows = metrics.filter((pc.field("metric") == "cases") & (pc.field("validation") == validation)).to_pylist()
        segments = [_segment(row) for row in rows if row["segment_column"] is not None]
        judged = {_segment(row) for row in tried} - {_segment(row) for row in tried if row["estimate"] is None}
        if missed := [f"{column} is {value!r}" for column, value in segments if (column, value) not in judged]:
            notes.append(
                f"--fail-if {text!r} could not judge {len(missed):,} of the {len(segments):,} segments, which have no "
                f"{condition.metric}: where {_first_few(missed)}."
            )
        elif not segments:
            notes.append(f"--fail-if {text!r} has no segments to judge without --by, and judges only all cases.")
    return notes


def _tried(condition: Condition, metrics: pa.Table) -> tuple[str, list[dict[str, Any]]]:
    """The headline validation, and its rows of the condition's metric."""
    rows = metrics.filter(pc.field("metric") == condition.metric)
    # A tree has one size, whichever validation it is written under.
    among = rows if condition.metric == "leaves" and rows.num_rows else metrics
    validation = headline_validation({"training", *among["validation"].unique().to_pylist()})
    return validation, rows.filter(pc.field("validation") == validation).to_pylist()


def _segment(row: dict[str, Any]) -> tuple[str | None, str | None]:
    return row["segment_column"], row["segment_value"]


def _first_few(findings: list[str]) -> str:
    more = f"; and {len(findings) - _MOST_NAMED:,} more" if len(findings) > _MOST_NAMED else ""
    return "; ".join(findings[:_MOST_NAMED]) + more


def _fails(condition: Condition, row: dict[str, Any]) -> bool:
    if row["segment_column"] is None:
        return row["estimate"] is None or condition.holds(row["estimate"])
    return condition.each_segment and row["estimate"] is not None and condition.holds(row["estimate"])


def _describe(row: dict[str, Any]) -> str:
    value = "null" if row["estimate"] is None else f"{row['estimate']:.6g}"
    event = "" if row["event"] is None else f" for the event {row['event']!r}"
    segment = "" if row["segment_column"] is None else f" where {row['segment_column']} is {row['segment_value']!r}"
    return f"{row['metric']} is {value}{event}{segment}"
