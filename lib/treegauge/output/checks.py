"""--fail-if: conditions on a run's metrics."""

from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from treegauge.errors import UserError
from treegauge.output.schemas import headline_validation
from treegauge.settings.conditions import Condition
lazy from treegauge.settings.shared import Analysis

_OF_NUMBERS = {"r2", "mse", "rmse", "mad", "mape"}
_OF_ANY_RESPONSE = {"cases", "unlabelled_cases", "leaves", "min_split"}
_MOST_NAMED = 5


def refuse_inapplicable(job: str, settings: Analysis) -> None:
    """Refuse a condition on a metric that the options alone rule out."""
    task = "classification" if job == "gain" or settings.event is not None else getattr(settings, "task", None)
    for text in settings.fail_if:
        metric = Condition.parse(text).metric
        if metric == "leaves" and job in ("forest", "importance"):
            reason = f"the {job} job has no leaves"
        elif metric == "min_split" and job != "forest":
            reason = "only the forest job has min_split"
        elif task and metric not in _OF_ANY_RESPONSE and (metric in _OF_NUMBERS) != (task == "regression"):
            reason = f"{task} has no {metric}"
        elif metric in ("auc_lower", "auc_upper") and settings.weight is not None:
            reason = f"{metric} is not defined under --weight"
        else:
            continue
        raise UserError(f"--fail-if {text!r} could never pass: {reason}. Test another metric.")


def failed_checks(conditions: list[str], metrics: pa.Table) -> list[str]:
    """A sentence for each condition that holds."""
    failures = []
    for text in conditions:
        condition = Condition.parse(text)
        rows = metrics.filter(pc.field("metric") == condition.metric)
        # A tree has one size, whichever validation it is written under.
        among = rows if condition.metric == "leaves" and rows.num_rows else metrics
        validation = headline_validation({"training", *among["validation"].unique().to_pylist()})
        tried = rows.filter(pc.field("validation") == validation).to_pylist()
        found = [_describe(row) for row in tried if _fails(condition, row)]
        if not any(row["segment_column"] is None for row in tried):
            found.insert(0, f"this run has no {condition.metric}")
        if found:
            more = f"; and {len(found) - _MOST_NAMED:,} more" if len(found) > _MOST_NAMED else ""
            failures.append(f"--fail-if {text!r} holds ({validation}): {'; '.join(found[:_MOST_NAMED])}{more}.")
    return failures


def _fails(condition: Condition, row: dict[str, Any]) -> bool:
    if row["segment_column"] is None:
        return row["estimate"] is None or condition.holds(row["estimate"])
    return condition.each_segment and row["estimate"] is not None and condition.holds(row["estimate"])


def _describe(row: dict[str, Any]) -> str:
    value = "null" if row["estimate"] is None else f"{row['estimate']:.6g}"
    event = "" if row["event"] is None else f" for the event {row['event']!r}"
    segment = "" if row["segment_column"] is None else f" where {row['segment_column']} is {row['segment_value']!r}"
    return f"{row['metric']} is {value}{event}{segment}"
