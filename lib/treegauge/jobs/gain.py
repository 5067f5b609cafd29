"""The `gain` job: curves from scores, probabilities or terminal nodes that exist already."""

import math
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from treegauge.data.classes import as_number, find_class
from treegauge.data.sql import label_sql
from treegauge.data.steadiness import changed
from treegauge.errors import UserError, listed
from treegauge.metrics.nodes import node_tables
from treegauge.metrics.scores import score_tables
from treegauge.output.schemas import Tables
from treegauge.spark.storage import Place
lazy from treegauge.data.cases import Cases, select_cases
lazy from treegauge.data.columns import Columns
lazy from treegauge.jobs.job import Job, Outcome
lazy from treegauge.settings.jobs import GainSettings

_OBVIOUS_EVENTS = {(0, 1), ("false", "true"), ("no", "yes")}


def run_gain(job: Job, settings: GainSettings) -> Outcome:
    columns = Columns(job.source, settings.where)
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

    cases = select_cases(
        columns,
        job.progress,
        settings,
        task="classification",
        required=required,
        finite=finite,
        work=partial(_any_work_folder, job),
    )
    with cases:
        tables = _by_scores(job, cases, settings, list(scores)) if scores else _by_nodes(job, cases, settings)
    if not _agree(tables["metrics"], cases):
        raise changed(job.source.name)
    return Outcome(tables, cases.rows_read, cases.rows_used)


def _any_work_folder(job: Job) -> Place | None:
    """A cluster may have none. Then the input is not copied, and `_agree` catches a change between scans."""
    try:
        return job.work()
    except UserError:
        return None


def _agree(metrics: pa.Table, cases: Cases) -> bool:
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
    return tables | {"metrics": tables["metrics"].filter(pc.field("metric") != "misclassification_rate")}


def _by_scores(job: Job, cases: Cases, settings: GainSettings, aliases: list[str]) -> Tables:
    scores = (
        {_scored_event(cases, settings): aliases[0]} if settings.score else _probabilities(cases, settings, aliases)
    )
    frame, validations = cases.keyed, ["kfold" if cases.folds else "training" if cases.has_test else "scored"]
    if cases.has_test:
        frame, validations = frame.selectExpr("*", "CAST(is_test AS TINYINT) AS validation"), [*validations, "test"]
    with job.progress.stage("Ranking the cases"):
        return score_tables(
            job.work, frame, cases, settings, validations=validations, scores=scores, fold=settings.fold
        )


def _scored_event(cases: Cases, settings: GainSettings) -> str:
    if settings.event is not None:
        return cases.events[0]
    plain = {label.casefold() if as_number(label) is None else as_number(label): label for label in cases.classes}
    for other, event in _OBVIOUS_EVENTS:
        if len(cases.classes) == 2 and set(plain) == {other, event}:
            return plain[event]  # type: ignore[index]
    raise UserError(
        f"--score needs --event, the class that a high score points to. Choose from {listed(cases.classes)}."
    )


def _probabilities(cases: Cases, settings: GainSettings, aliases: list[str]) -> dict[str, str]:
    """The column of each event, in the order of the classes."""
    classes = [find_class(label, cases.classes, "--probability") for label in settings.probability]
    if len(set(classes)) < len(classes):
        raise UserError(f"--probability names one class twice among {listed(settings.probability)}. Keep one column.")
    columns = dict(zip(classes, aliases, strict=True))
    if not set(cases.events) & set(columns):
        raise UserError(f"--event {settings.event!r} has no probabilities. Add --probability {settings.event}=COL.")
    return {event: columns[event] for event in cases.events if event in columns}
