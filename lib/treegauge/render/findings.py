"""What a run found, in figures and plain sentences."""

from itertools import takewhile
from typing import NamedTuple

from treegauge.output.schemas import VERSUS
from treegauge.output.verdicts import stands_out
from treegauge.render.decisions import decisions
from treegauge.render.run import Row, Run, in_headline_order
from treegauge.render.wording import (
    AMOUNT_TERMS,
    JOB_TITLES,
    METRIC_TERMS,
    VALIDATION_TERMS,
    Term,
    counted,
    label,
    metric_value,
    number,
    percent,
    share,
)

_HEADLINE: tuple[str, ...] = (
    "auc",
    "gini",
    "top_decile_lift",
    "ks",
    "r2",
    "rmse",
    "mad",
    "auc_difference",
    "profit",
    "best_profit",
)
_HEADLINE += ("psi", "auc_change", "misclassification_rate", "relative_cost", "leaves")


class Headline(NamedTuple):
    metric: str
    name: str
    value: str
    meaning: str


def title(record: Row) -> str:
    return f"{JOB_TITLES.get(record['job'], label(record['job']))}: {label(record['response'])}"


def terms(run: Run) -> dict[str, Term]:
    return AMOUNT_TERMS if run.is_amount else METRIC_TERMS


def subject(run: Run) -> str:
    """What was analysed."""
    read, used = run.record["rows_read"], run.record["rows_used"]
    article = "a " if run.record["source"] in ("pandas DataFrame", "Spark DataFrame") else ""
    source = f" of {article}{label(run.record['source'], 160)}" if run.record["source"] else ""
    if used == read:
        return f"Used all {counted(read, 'row')}{source}."
    return f"Used {used:,} of the {counted(read, 'row')}{source}; {read - used:,} left out."


def event_name(run: Run, event: str | None) -> str:
    return label(run.response, 40) + ("" if event is None else f" = {label(event, 40)}")


def validation_name(run: Run, validation: str) -> str:
    """With --versus, this names the score as well."""
    if run.settings.get("versus"):
        score = label(run.settings["versus" if validation.endswith(VERSUS) else "score"], 24)
        return score if len(run.validations) <= 2 else f"{_rows_name(run, validation)}, {score}"
    return _rows_name(run, validation)


def in_brackets(run: Run, validation: str) -> str:
    name, rows = validation_name(run, validation), _rows_name(run, validation)
    return f"({name.replace(rows, rows.lower(), 1) if name.startswith(rows) else name})"


def _rows_name(run: Run, validation: str) -> str:
    validation = validation.removesuffix(VERSUS)
    if validation == "test" and "test_as_trained" in run.validations:
        return "Test, re-ranked"
    return VALIDATION_TERMS[validation].name


def method(run: Run) -> str:
    """How the headline figures were validated, and how far to trust them."""
    if not run.has_labels:
        return "No row has its label yet, so only the drift of the scores is judged."
    ranks_nodes = run.settings.get("node") and not (run.settings.get("score") or run.settings.get("probability"))
    if run.validation == "training" and ranks_nodes:
        return (
            "The nodes were ranked on the very rows that are judged here, so expect less on new rows. "
            "Give --split or --fold to validate, or the tree's own probabilities to judge it as deployed."
        )
    caution = " The model has seen them, so expect less on new rows." if run.validation == "training" else ""
    return f"Judged on {VALIDATION_TERMS[run.validation].meaning}.{caution}"


def headlines(run: Run) -> list[Headline]:
    found = []
    metrics = [*_HEADLINE, *["log_loss"] * (len(run.events) > 2), "cases" if run.has_labels else "unlabelled_cases"]
    if run.figure("profit", run.lead_event) is not None:
        metrics.remove("best_profit")
    for metric in metrics:
        value, lower, upper = (run.figure(metric + end, run.lead_event) for end in ("", "_lower", "_upper"))
        if value is not None and (run.has_labels or metric in ("psi", "unlabelled_cases")):
            name, meaning = terms(run)[metric]
            if lower is not None:
                meaning = f"95% interval {metric_value(metric, lower)} to {metric_value(metric, upper)}"
            found.append(Headline(metric, name, metric_value(metric, value), meaning))
    return found


def capture(run: Run, event: str | None) -> str:
    """How many of the events the best-ranked fifth of the cases holds, or the nearest share that was computed."""
    quantiles = run.rows("gain_quantiles", segment_column=None, validation=run.validation, event=event)
    quantiles = [row for row in quantiles if row["gain_pct"] is not None and row["cum_data_pct"] < 99]
    if not quantiles:
        return ""
    row = min(quantiles, key=lambda row: abs(row["cum_data_pct"] - 20))
    whole = f"total {event_name(run, event)}" if event is None else f"events ({event_name(run, event)})"
    return (
        f"The top {percent(row['cum_data_pct'], 0)} of cases hold {percent(row['gain_pct'], 0)} of the {whole}, "
        f"{row['cum_lift']:.1f} times what a random choice would."
    )


def ranked_predictors(run: Run, validation: str | None = None) -> list[Row]:
    """Predictors and groups, the most important first, by default under the most trustworthy validation."""
    rows = run.rows("importance")
    validation = validation or next(iter(in_headline_order(rows)), None)
    return sorted(
        (row for row in rows if row["validation"] == validation),
        key=lambda row: (-(row["relative_importance"] or 0), row["importance_rank"] or 0),
    )


def sentences(run: Run) -> list[str]:
    """The findings for a reader who looks at nothing else."""
    said = list(decisions(run))
    if run.is_amount:
        said.append(capture(run, None))
    elif run.lead_event is not None:
        events, cases = run.figure("events", run.lead_event), run.figure("cases", run.lead_event)
        said.append(capture(run, run.lead_event))
        if events is not None and cases:
            said.append(f"Of the {number(cases)} cases judged, {number(events)} ({share(events, cases)}) are events.")
    elif areas := sorted((auc, event) for event in run.events if (auc := run.figure("auc", event)) is not None):
        said.append(
            f"Among {len(run.events):,} classes, AUC runs from {areas[0][0]:.3f} ({label(areas[0][1])}) "
            f"to {areas[-1][0]:.3f} ({label(areas[-1][1])})."
        )
    if (r2 := run.figure("r2")) is not None:
        explains = f"explains {share(r2)} of the variation in" if r2 > 0 else "does no better than the mean of"
        miss = f", and is off by {number(mad)} on average" if (mad := run.figure("mad")) is not None else ""
        said.append(f"The model {explains} {label(run.response)}{miss}.")
    predictors = [row for row in ranked_predictors(run) if row["importance_rank"] is not None]
    if run.figure("leaves") == 1:
        said.append("The tree has no split, so it gives every case the same prediction.")
    elif predictors and run.has_skill:
        names = [label(row["predictor"]) for row in takewhile(stands_out, predictors[:3])]
        runners_up = f", followed by {' and '.join(names[1:])}" if names[1:] else ""
        said.append(f"The most important predictor is {names[0]}{runners_up}." if names else "No predictor stands out.")
    return [sentence for sentence in said if sentence]
