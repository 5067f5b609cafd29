"""Spreads the growing of trees over the executors."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from treegauge.analyses.growing.large import grow_large_trees
from treegauge.analyses.growing.plan import Plan
from treegauge.kernels.growth.grower import Grown
from treegauge.models.ensemble import STEPS_PER_TREE
from treegauge.tasks import STEPS_PER_CELL, fan_out, shares, task_count
lazy from treegauge.analyses.job import Job

_TASK_STEPS = 30_000_000
# A task holds a row's codes up to three times, and the grower's own arrays.
_TASK_BYTES, _BYTES_PER_CODE, _BYTES_PER_ROW = 1_250_000_000, 6, 120
_TREE_BYTES = 1_250_000_000


def grow_trees[Answer](
    job: Job,
    plan: Plan,
    trees: Sequence[int],
    finish: Callable[[Iterator[tuple[int, Grown]]], Answer],
    task_rows: int,
    rows_each: float,
    guide: np.ndarray | None = None,
) -> list[Answer]:
    """Each task passes a run of the trees, in order, through `finish`. `rows_each` is the most that a tree takes."""
    fitting = _TASK_BYTES // (_BYTES_PER_CODE * len(plan.coded.bins) + _BYTES_PER_ROW)
    most, reason = (task_rows, "--task-rows") if task_rows <= fitting else (fitting, "a task's fill at this width")
    if rows_each > most:
        _note(job, f"A node with over {most:,} rows ({reason}) chooses its split from a sample of its rows.")
    if rows_each > most or plan.coded.counts.sum() > fitting:
        return grow_large_trees(job.spark, plan, trees, finish, most, rows_each, guide)
    steps = len(trees) * (rows_each * (plan.rules.tries or len(plan.coded.bins)) + STEPS_PER_TREE)
    tasks = task_count(job.spark, steps, _TASK_STEPS, most_rounds=16)
    runs = [trees[some.start : some.stop] for some in shares(len(trees), tasks)]
    loading = STEPS_PER_CELL * plan.coded.blocks.cells
    return fan_out(job.spark, lambda run: finish(plan.grow(run, guide)), runs, steps + loading)


def within_memory(job: Job, plan: Plan, rows_each: float) -> Plan:
    """The plan with a --min-split at which one task can hold a whole tree."""
    if (least := int(rows_each * plan.twig_bytes // _TREE_BYTES)) <= plan.rules.min_split:
        return plan
    job.progress.note(f"--min-split is raised to {least:,}, so that one task can hold a whole tree.")
    return replace(plan, rules=plan.rules._replace(min_split=least))


def _note(job: Job, text: str) -> None:
    if text not in job.progress.notes:
        job.progress.note(text)
