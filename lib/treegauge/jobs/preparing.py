"""From the input of `tree` or `forest` to staged rows."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from treegauge.data.predictors import Predictor
from treegauge.data.staging.blocks import Blocks
from treegauge.data.staging.copies import tie_copies
from treegauge.data.staging.direct import direct_rows, direct_scan
from treegauge.data.staging.roles import candidates, carried_sql, kept_columns
from treegauge.data.staging.stage import stage
from treegauge.data.steadiness import changed
from treegauge.settings import limits
from treegauge.spark.budget import Budget
lazy from treegauge.data.cases import Cases, select_cases
lazy from treegauge.data.columns import Columns
lazy from treegauge.jobs.job import Job
lazy from treegauge.settings.shared import Growing


class Prepared(NamedTuple):
    columns: Columns
    cases: Cases
    blocks: Blocks
    kept: list[str]
    response: str


def prepare(job: Job, settings: Growing, check: Callable[[Cases, Sequence[Predictor]], object]) -> Prepared:
    """`check` runs before the full read, to refuse bad options early. Its predictors have no levels yet."""
    columns = Columns(job.source, settings.where)
    chosen = candidates(columns, settings, job.progress)
    carried = carried_sql(columns, settings, chosen)
    with select_cases(
        columns,
        job.progress,
        settings,
        task=settings.task,
        carried=carried,
        most_classes=limits.TREE_CLASSES,
        work=job.work,
        # The check of a text file would otherwise copy it through the JVM.
        scan=None if job.source.is_steady else direct_scan(columns, settings, []),
    ) as cases:
        check(cases, [candidate.predictor for candidate in chosen])
        rows = direct_rows(direct_scan(columns, settings, chosen), cases)
        blocks = stage(cases, chosen, settings, job.work(), Budget(settings.task_memory), job.progress, direct=rows)
    if blocks.row_count != cases.rows_used:
        raise changed(job.source.name)
    if cases.response_range and cases.response_range[0] == cases.response_range[1]:
        job.progress.note("The response is constant, so R² is undefined and no predictor matters.")
    blocks = tie_copies(job.spark, blocks, settings.copies, settings.seed, job.progress)
    response = columns.resolve(settings.response, "--response")
    return Prepared(columns, cases, blocks, kept_columns(columns, settings), response)
