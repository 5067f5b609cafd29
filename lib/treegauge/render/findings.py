"""What a run found, in figures and plain sentences."""

from itertools import takewhile
from typing import NamedTuple

from treegauge.output.verdicts import stands_out
from treegauge.render.run import Row, Run, in_headline_order
from treegauge.render.wording import (
    JOB_TITLES,
    METRIC_TERMS,
    VALIDATION_TERMS,
    counted,
    label,
    metric_value,
    number,
    percent,
    share,
)

_HEADLINE = ("auc", "top_decile_lift", "ks", "r2", "rmse", "mad", "misclassification_rate", "relative_cost", "leaves")


class Headline(NamedTuple):
    metric: str
    name: str
    value: str
    meaning: str


def title(run: Run) -> str:
    return f"{JOB_TITLES.get(run.job, label(run.job))}: {label(run.response)}"


def subject(run: Run) -> str:
    """What was analysed."""
    read, used = run.record["rows_read"], run.record["rows_used"]
    article = "a " if run.record["source"] in ("pandas DataFrame", "Spark DataFrame") else ""
    source = f" of {article}{label(run.record['source'], 160)}" if run.record["source"] else ""
    if used == read:
        return f"Used all {counted(read, 'row')}{source}."
    return f"Used {used:,} of the {counted(read, 'row')}{source}; {read - used:,} left out."


def event_name(run: Run, event: str) -> str:
    return f"{label(run.response, 40)} = {label(event, 40)}"


def validation_name(run: Run, validation: str) -> str:
    if validation == "test" and "test_as_trained" in run.validations:
        return "Test, re-ranked"
    return VALIDATION_TERMS[validation].name


def method(run: Run) -> str:
    """How the headline figures were validated, and how far to trust them."""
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
    for metric in (*_HEADLINE, *(["log_loss"] if len(run.events) > 2 else []), "cases"):
        value = run.figure(metric, run.lead_event)
        if value is not None:
            name, meaning = METRIC_TERMS[metric]
            lower, upper = (run.figure(end, run.lead_event) for end in ("auc_lower", "auc_upper"))
            if metric == "auc" and lower is not None:
                meaning = f"95% interval {metric_value(metric, lower)} to {metric_value(metric, upper)}"
            found.append(Headline(metric, name, metric_value(metric, value), meaning))
    return found


def capture(run: Run, event: str) -> str:
    """How many of the events the best-ranked fifth of the cases holds, or the nearest share that was computed."""
    quantiles = run.rows("gain_quantiles", segment_column=None, validation=run.validation, event=event)
    quantiles = [row for row in quantiles if row["gain_pct"] is not None and row["cum_data_pct"] < 99]
    if not quantiles:
        return ""
    row = min(quantiles, key=lambda row: abs(row["cum_data_pct"] - 20))
    return (
        f"The top {percent(row['cum_data_pct'], 0)} of cases hold {percent(row['gain_pct'], 0)} of the events "
        f"({event_name(run, event)}), {row['cum_lift']:.1f} times what a random choice would."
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
    said = []
    if run.lead_event is not None:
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
