"""Spreads the growing of trees over the executors."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np
from pyspark.sql import SparkSession

from treegauge.kernels.growth.grower import Grown
from treegauge.models.ensemble import STEPS_PER_TREE
from treegauge.spark.budget import Budget
from treegauge.spark.tasks import STEPS_PER_CELL, even_ranges, fan_out, task_count
from treegauge.trees.large import grow_large_trees
from treegauge.trees.plan import Plan
lazy from treegauge.progress import Progress

_TASK_STEPS = 30_000_000
# A task holds a row's codes up to three times, and the grower's own arrays.
_BYTES_PER_CODE, _BYTES_PER_ROW = 6, 120


def within_memory(plan: Plan, budget: Budget, progress: Progress) -> Plan:
    """The plan with limits under which one task can hold a node's rows, and a whole tree."""
    most, reason = plan.task_rows, "--task-rows"
    if _fitting_rows(plan, budget) < most:
        most, reason = _fitting_rows(plan, budget), "what --task-memory holds at this width"
    if plan.rows_each > most:
        progress.note(f"A node with over {most:,} rows ({reason}) chooses its split from a sample of its rows.")
    least = int(plan.rows_each * plan.bytes_per_leaf // budget.growing_bytes)
    if least > plan.rules.min_split:
        progress.note(f"--min-split is raised to {least:,}, so that one task can hold a whole tree.")
    return replace(plan, task_rows=most, rules=plan.rules._replace(min_split=max(least, plan.rules.min_split)))


def grow_trees[Answer](
    spark: SparkSession,
    budget: Budget,
    plan: Plan,
    trees: Sequence[int],
    finish: Callable[[Iterator[tuple[int, Grown]]], Answer],
    guide: np.ndarray | None = None,
) -> list[Answer]:
    """Each task passes a run of the trees, in order, through `finish`. The plan is one from `within_memory`."""

    def finished(grown: Iterator[tuple[int, Grown]]) -> Answer:
        return finish((number, plan.weighted_back(tree)) for number, tree in grown)

    if plan.rows_each > plan.task_rows or plan.coded.counts.sum() > _fitting_rows(plan, budget):
        return grow_large_trees(spark, budget, plan, trees, finished, guide)
    steps = len(trees) * (plan.rows_each * (plan.rules.tries or len(plan.coded.bins)) + STEPS_PER_TREE)
    tasks = task_count(spark, steps, _TASK_STEPS, most_rounds=16)
    runs = [trees[some.start : some.stop] for some in even_ranges(len(trees), tasks)]
    loading = STEPS_PER_CELL * plan.coded.blocks.cells
    return fan_out(spark, lambda run: finished(plan.grow(run, guide)), runs, steps + loading)


def _fitting_rows(plan: Plan, budget: Budget) -> int:
    return max(budget.growing_bytes // (_BYTES_PER_CODE * len(plan.coded.bins) + _BYTES_PER_ROW), 100)
