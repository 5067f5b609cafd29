"""Trees from a table that no task can hold, or with more rows than one task may take.

The one grower picks the top splits from a sample, Spark sends every row to the leaf that it reaches, and a leaf that
fits is finished in one task. A leaf that still does not fit is sampled in the next round.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
from pyspark.sql import SparkSession

from treegauge.data.staging.scratch import fresh_name
from treegauge.kernels.growth.grower import Grown
from treegauge.kernels.growth.state import ABSOLUTE
from treegauge.kernels.shares import packed_shares
from treegauge.spark.budget import Budget
from treegauge.spark.session import cores
from treegauge.spark.shuffle import MapStage, shuffle
from treegauge.spark.storage import Place
from treegauge.spark.tasks import even_ranges, fan_out, release_memory
from treegauge.trees.branches import Branch, Round
from treegauge.trees.grafts import graft, read_grown, recompute_inner_nodes, single_leaf, vote_and_risk
from treegauge.trees.plan import Plan

_ROUTED_ROWS = 2_000_000
_ROWS_AT_ONCE = 50_000_000


@dataclass
class _Top:
    grown: Grown = field(default_factory=single_leaf)
    waiting: dict[int, tuple[int, int]] = field(default_factory=lambda: {0: (0, 0)})
    """The leaves yet to be grown, with their depth and their node in the guide."""
    unsplit: list[int] = field(default_factory=list)
    """Leaves whose sample gave no split. The next round counts all their rows to give them a value."""
    finished: dict[int, Grown | str] = field(default_factory=dict)


def grow_large_trees[Answer](
    spark: SparkSession,
    budget: Budget,
    plan: Plan,
    trees: Sequence[int],
    finish: Callable[[Iterator[tuple[int, Grown]]], Answer],
    guide: np.ndarray | None,
) -> list[Answer]:
    # A batch of trees is enough to fill the cluster, and bounds what one shuffle holds.
    at_once, answers = max(int(max(_ROWS_AT_ONCE, 2 * cores(spark) * plan.task_rows) // plan.rows_each), 1), []
    for first in range(0, len(trees), at_once):
        tops = {tree: _Top() for tree in trees[first : first + at_once]}
        pieces = plan.coded.blocks.folder / fresh_name("pieces")
        pieces.make_folder()
        while any(top.waiting or top.unsplit for top in tops.values()):
            growing = {tree: top.grown.tree for tree, top in tops.items() if top.waiting or top.unsplit}
            _grow_round(spark, budget, Round(plan, growing, guide, pieces), tops)
        answers += fan_out(spark, partial(_assemble, plan, pieces, finish), list(tops.items()))
        pieces.delete()
    return answers


def _grow_round(spark: SparkSession, budget: Budget, this: Round, tops: dict[int, _Top]) -> None:
    plan, trees, blocks = this.plan, this.tops, this.plan.coded.blocks
    # The runs follow the table and not the cluster, so that sums which reach a result are added in one order.
    runs = even_ranges(len(blocks), max(blocks.row_count // _ROUTED_ROWS, 4))
    counted, branches = fan_out(spark, this.count, runs), []
    for tree in trees:
        top, sums = tops[tree], np.sum([counts[tree] for counts in counted], axis=0)
        top.finished |= {leaf: _whole_leaf(plan, tree, top.grown, leaf, sums[leaf]) for leaf in top.unsplit}
        branches += [Branch(tree, leaf, *at, sums[leaf, :, 0].astype(np.int64)) for leaf, at in top.waiting.items()]
        top.waiting, top.unsplit = {}, []
    if not branches:
        return
    this = replace(this, branches=_with_partitions(branches, plan.task_rows, cores(spark)))
    sent_bytes = int(plan.rows_each) * (2 * len(blocks.predictors) + 17) * len(trees)
    runs = even_ranges(len(blocks), max(sent_bytes // budget.batch_bytes + 1, len(runs)))
    sending = MapStage(lambda start, _: this.send(runs[start]), this.branches[-1].partition + 1)
    grown = shuffle(spark, len(runs), [sending], this.grow)
    for number, piece in sorted(pair for pieces in grown.values() for pair in pieces.items()):
        _add_piece(tops[branches[number].tree], branches[number], piece, this.guide)


def _with_partitions(branches: list[Branch], task_rows: int, cores: int) -> list[Branch]:
    """Small branches share a task."""
    sizes = [min(branch.rows.sum(), task_rows) for branch in branches]
    room, partition, held, assigned = min(sum(sizes) // (2 * cores), 1_000_000), 0, 0, []
    for branch, size in zip(branches, sizes, strict=True):
        if held and held + size > room:
            partition, held = partition + 1, 0
        assigned.append(branch._replace(partition=partition))
        held += size
    return assigned


def _add_piece(top: _Top, branch: Branch, piece: Grown | str, guide: np.ndarray | None) -> None:
    if isinstance(piece, str):
        top.finished[branch.leaf] = piece
        return
    top.grown, placed = graft(top.grown, {branch.leaf: piece})
    if len(piece.tree.left) == 1:
        top.unsplit.append(branch.leaf)
        return
    reached = {0: (branch.depth, branch.guided)}
    for node in np.flatnonzero(piece.tree.left).tolist():
        depth, guided = reached.pop(node)
        for side in (0, 1):
            in_guide = 0 if guide is None else int(guide["left"][guided]) + side
            reached[int(piece.tree.left[node]) + side] = depth + 1, in_guide
    top.waiting |= {int(placed[branch.leaf][node]): at for node, at in reached.items()}


def _whole_leaf(plan: Plan, tree: int, top: Grown, leaf: int, sums: np.ndarray) -> Grown:
    value, risk, (_, weight, deviation, squares) = top.tree.value[leaf, 0], top.risk[leaf], sums[0]
    if plan.rules.classes:
        value, risk = vote_and_risk(sums[:, 1], _factors(plan, tree))
    elif plan.rules.criterion != ABSOLUTE:
        value, risk = value + deviation / weight, max(squares - deviation**2 / weight, 0.0)
    grown = single_leaf()._replace(totals=sums[None, :, 1] if plan.with_totals else None)
    grown.tree.value[0], grown.risk[0] = value, risk
    grown.tally[0] = sums[:, 0].sum()
    if plan.rules.keeps_shares:
        weights = sums[None, :, 1] * (1 if (factors := _factors(plan, tree)) is None else factors)
        return grown._replace(tree=packed_shares(grown.tree, weights / weights.sum()))
    return grown


def _factors(plan: Plan, tree: int) -> np.ndarray | None:
    return None if plan.class_factors is None else plan.class_factors[tree]


def _assemble[Answer](
    plan: Plan, folder: Place, finish: Callable[[Iterator[tuple[int, Grown]]], Answer], item: tuple[int, _Top]
) -> Answer:
    tree, top = item
    release_memory()
    whole, _ = graft(
        top.grown,
        {leaf: read_grown(folder, own) if isinstance(own, str) else own for leaf, own in top.finished.items()},
    )
    recompute_inner_nodes(whole, np.flatnonzero(top.grown.tree.left), plan.rules, _factors(plan, tree))
    return finish(iter([(tree, whole)]))
