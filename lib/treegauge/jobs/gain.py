"""The `gain` job: curves from scores, probabilities or terminal nodes that exist already."""

import math
from dataclasses import replace
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame

from treegauge.data.classes import as_number, find_class
from treegauge.data.direct import DirectScan
from treegauge.data.sql import label_sql
from treegauge.data.steadiness import changed
from treegauge.errors import UserError, listed
from treegauge.metrics import sorting
from treegauge.metrics.accuracy import concatenate
from treegauge.metrics.drift import Bins
from treegauge.metrics.nodes import node_tables
from treegauge.metrics.scores import score_curves
from treegauge.metrics.versus import compare
from treegauge.output.baseline import Baseline, open_baseline
from treegauge.output.schemas import VERSUS, Tables
from treegauge.settings.fields import as_label
from treegauge.spark.storage import Place
lazy from treegauge.data.cases import Cases, Task, select_cases, single_class
lazy from treegauge.data.columns import Columns
lazy from treegauge.jobs.job import Job, Outcome
lazy from treegauge.metrics.curves import Curves
lazy from treegauge.settings.jobs import GainSettings

_OBVIOUS_EVENTS = {(0, 1), ("false", "true"), ("no", "yes")}


def run_gain(job: Job, settings: GainSettings) -> Outcome:
    columns, baseline = Columns(job.source, settings.where), open_baseline(settings)
    option = "--probability" if settings.score is None else "--score"
    given = list(settings.probability.values()) if settings.score is None else [settings.score]
    scores = {f"score_{place}": name for place, name in enumerate(given)}
    reason = f"a missing {option.removeprefix('--')}"
    required = {alias: (columns.numeric(name, option), reason) for alias, name in scores.items()}
    if settings.node is not None:
        required["node"] = (label_sql(*columns.plain(settings.node, "--node")), "a missing node")
    if scores and settings.fold is not None:
        settings = settings.model_copy(update={"by": [*settings.by, settings.fold]})
    finite = {alias: f"{option} {name!r}" for alias, name in scores.items()}
    if settings.versus is not None:
        required["versus"] = (columns.numeric(settings.versus, "--versus"), "a missing second score")
        finite["versus"] = f"--versus {settings.versus!r}"
    awaited = None
    if baseline is not None:
        if settings.score is not None and settings.event is None and len(baseline.events) == 1:
            settings = settings.model_copy(update={"event": baseline.events[0]})
        awaited = [*baseline.events, *settings.probability]

    task, scan = _task(columns, settings, baseline), _direct_scan(columns, settings, scores)
    cases = select_cases(
        columns,
        job.progress,
        settings,
        task=task,
        required=required,
        finite=finite,
        work=partial(_any_work_folder, job),
        awaited=awaited,
        scan=scan if scan is not None and scan.stored.row_count > sorting.ON_DRIVER else None,
    )
    with cases:
        if cases.response_range is not None:
            _check_amounts(*cases.response_range, settings)
        if scores:
            tables = _by_scores(job, cases, settings, list(scores), baseline, scan)
        else:
            tables = _by_nodes(job, cases, settings)
    if not _counts_agree(tables["metrics"], cases):
        raise changed(job.source.name)
    return Outcome(tables, cases.rows_read, cases.rows_used)


def _task(columns: Columns, settings: GainSettings, baseline: Baseline | None) -> Task | None:
    """None means that `select_cases` decides, from the number of distinct responses."""
    if baseline is not None:
        return "classification" if baseline.events else "regression"
    if settings.task == "regression":
        columns.numeric(settings.response, "--response")
    is_number = columns.kind(columns.resolve(settings.response, "--response")) == "number"
    may_be_amount = is_number and settings.score is not None and settings.event is None
    return settings.task or (None if may_be_amount else "classification")


def _check_amounts(lowest: float, highest: float, settings: GainSettings) -> None:
    is_guessed = settings.task is None and settings.baseline is None
    if is_guessed and lowest == highest:
        raise single_class(settings.response, as_label(lowest))
    if lowest < 0:
        raise UserError(
            f"The gain of an amount needs values from 0 up, but --response {settings.response!r} goes down to "
            f"{lowest:g}. Correct them, or leave those rows out with --where."
            + (" If the values are classes, add --event." if is_guessed else "")
        )


def _any_work_folder(job: Job) -> Place | None:
    """A cluster may have none. Then the input is not copied, and `_counts_agree` catches a change between scans."""
    try:
        return job.work()
    except UserError:
        return None


def _counts_agree(metrics: pa.Table, cases: Cases) -> bool:
    """Whether the scan that ranked the cases found as many as the one that counted them."""
    found = metrics.filter((pc.field("metric") == "cases") & pc.field("segment_column").is_null()).to_pydict()
    return bool(found["estimate"]) and all(
        math.isclose(
            ranked, sum(count.weight for (side, _), count in cases.counts.items() if side == name.startswith("test"))
        )
        for name, ranked in zip(found["validation"], found["estimate"], strict=True)
    )


def _by_nodes(job: Job, cases: Cases, settings: GainSettings) -> Tables:
    with job.progress.stage("Ranking the nodes"):
        tables = node_tables(job.work, cases.keyed, cases, settings)
    # The table does not say which class the tree gives each node, so there is no confusion matrix or error rate.
    del tables["confusion"]
    metrics: pa.Table = tables["metrics"]
    return tables | {"metrics": metrics.filter(pc.field("metric") != "misclassification_rate")}


def _direct_scan(columns: Columns, settings: GainSettings, scores: dict[str, str]) -> DirectScan | None:
    if not settings.ranks_plain_columns:
        return None
    labels = {f"segment_{place}": by for place, by in enumerate(dict.fromkeys(settings.by))}
    numbers = scores | {alias: name for alias in ("weight", "versus") if (name := getattr(settings, alias)) is not None}
    required = list(numbers)
    if settings.fold is not None:
        labels["fold"] = settings.fold
        required.append("fold")
    # Under a baseline, a row without a response counts in the drift.
    if settings.baseline is None:
        required.append("response")
    return DirectScan.of(columns, settings.response, labels, numbers, required)


def _by_scores(
    job: Job,
    cases: Cases,
    settings: GainSettings,
    aliases: list[str],
    baseline: Baseline | None,
    scan: DirectScan | None,
) -> Tables:
    is_one = settings.score is not None
    scores = {_scored_event(cases, settings): aliases[0]} if is_one else _probabilities(cases, settings, aliases)
    has_test = settings.split is not None or settings.test_where is not None
    # The scan leaves the response in its own type.
    if cases.has_awaited_class:
        scan = None
    validations = ["kfold" if settings.fold is not None else "training" if has_test else "scored"]
    if has_test:
        validations.append("test")

    def curves(frame: DataFrame, scores: dict[str | None, str], suffix: str = "", carried: str | None = None) -> Curves:
        frame = frame.selectExpr("*", "CAST(is_test AS TINYINT) AS validation") if has_test else frame
        names = [name + suffix for name in validations]
        return score_curves(
            job.work,
            frame,
            cases,
            settings,
            validations=names,
            scores=scores,
            fold=settings.fold,
            carried=carried,
            scan=scan.rows if scan else None,
        )

    # DeLong's test is of unweighted classes.
    is_paired = settings.versus is not None and settings.weight is None and bool(cases.classes)
    frame = cases.with_unlabelled if cases.rows_awaiting else cases.keyed
    first, bins = curves(frame, scores, carried="versus" if is_paired else None), None
    if baseline is not None:
        _note_drift_limits(job, cases, baseline)
        bins = Bins.of(baseline, first.names)
        first = bins.counting(first)
    with job.progress.stage("Ranking the cases"):
        if settings.versus is None:
            measured, other = first.measure(), None
        else:
            scan = scan and replace(scan, required=[*scan.required, "response"])
            second = curves(cases.keyed.drop("node"), dict.fromkeys(scores, "versus"), VERSUS)
            measured, other = compare(first, second, paired=is_paired)
    if bins is not None:
        measured = bins.with_drift(measured)
    return concatenate(measured.tables, other.tables if other else {})


def _note_drift_limits(job: Job, cases: Cases, baseline: Baseline) -> None:
    if not cases.counts:
        job.progress.note("No row has a response yet, so only the drift of the scores is measured.")
    elif cases.rows_awaiting:
        job.progress.note(f"Rows with no response yet count only in psi: {cases.rows_awaiting:,} of them.")
    if baseline.unlabelled:
        job.progress.note(
            f"The baseline's scores are those of its labelled rows, which leaves out {baseline.unlabelled:,.0f}."
        )
    if absent := [column for column in cases.segments if column not in baseline.segment_columns]:
        job.progress.note(f"The baseline was not sliced by {listed(absent)}, so those segments have no drift figures.")


def _scored_event(cases: Cases, settings: GainSettings) -> str | None:
    if cases.task == "regression":
        return None
    if settings.event is not None:
        return cases.events[0]
    plain = {label.casefold() if as_number(label) is None else as_number(label): label for label in cases.classes}
    for other, event in _OBVIOUS_EVENTS:
        if len(cases.classes) == 2 and set(plain) == {other, event}:
            return plain[event]  # type: ignore[index]
    raise UserError(
        f"--score needs --event, the class that a high score points to. Choose from {listed(cases.classes)}."
    )


def _probabilities(cases: Cases, settings: GainSettings, aliases: list[str]) -> dict[str | None, str]:
    """The column of each event, in the order of the classes."""
    classes = [find_class(label, cases.classes, "--probability") for label in settings.probability]
    if len(set(classes)) < len(classes):
        raise UserError(f"--probability names one class twice among {listed(settings.probability)}. Keep one column.")
    columns = dict(zip(classes, aliases, strict=True))
    if not set(cases.events) & set(columns):
        raise UserError(f"--event {settings.event!r} has no probabilities. Add --probability {settings.event}=COL.")
    return {event: columns[event] for event in cases.events if event in columns}
