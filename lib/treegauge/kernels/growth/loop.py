"""The loop that grows one tree, depth first and without recursion."""

from typing import NamedTuple

import numpy as np
from numba import int64, uint64

from treegauge.kernels.compiled import lean_kernel
from treegauge.kernels.draws import mix
from treegauge.kernels.flat import MISSING_LEFT, SUBSET
from treegauge.kernels.growth.nodes import copy_near, count_repeats, describe, mark_sides, partition, write_mixture
from treegauge.kernels.growth.search import search
from treegauge.kernels.growth.state import FEW, MARGIN, MISSING, Cells, Flat, Node, Rules, Totals
from treegauge.kernels.growth.surrogates import Surrogates, find_surrogates, surrogate_side
from treegauge.kernels.instructions import span
from treegauge.kernels.routing import LEFT, RIGHT, UNPLACED


class Space(NamedTuple):
    splits: np.ndarray
    subsets: np.ndarray
    pending: np.ndarray
    """Nodes to visit: number, first row, row after the last, depth, seed, and number in the guide."""
    order: np.ndarray
    rows: np.ndarray
    cases: np.ndarray
    """The rows that the tree takes, and their weights and responses. The second half of each is scratch."""
    sides: np.ndarray
    by_row: np.ndarray
    """The codes as rows × predictors, from which `near` is filled."""
    near: Flat
    """A copy of the rows of one branch, small enough to stay in the processor's cache."""
    near_repeats: np.ndarray
    is_unweighted: bool
    """A node's weight is then its tally."""


@lean_kernel
def grow_nodes(
    whole_table: Flat,
    taken: int,
    all_repeats: np.ndarray,
    tallies: np.ndarray | None,
    rules: Rules,
    root_seed: np.uint64,
    guide: np.ndarray,
    space: Space,
    cells: Cells,
    totals: Totals | None,
    standins: Surrogates | None,
) -> tuple[int, int, int, int]:
    """Returns how many nodes, surrogates, subset words and mixture numbers it wrote; no nodes if room ran out."""
    pending, order, subsets, width = space.pending, space.order, space.subsets, len(space.order)
    all_rows, all_cases, scratch = space.rows, space.cases, len(space.rows) // 2
    room = len(subsets) - (rules.surrogates + 2) * (MISSING + 2)
    pending[0, :] = 0
    pending[0, 2], pending[0, 4] = taken, root_seed
    waiting, size, surrogates, used, near_stop = 1, 1, int64(1), int64(0), 0
    mixed = int64(0)
    while waiting:
        waiting -= 1
        visit = pending[waiting]
        split, start, stop, depth, seed, guided = (
            space.splits[visit[0]],
            visit[1],
            visit[2],
            visit[3],
            visit[4],
            visit[5],
        )
        rows, cases = span(all_rows, start, stop), span(all_cases, start, stop)
        terms = span(all_cases, scratch, scratch + stop - start)
        split.left, split.cut, split.above, split.predictor, split.flags, split.surrogate = 0, 0, 0, 0, 0, 0
        split.gain, split.tally, mixed_before = 0.0, len(rows), mixed
        weight, deviation, is_pure = describe(cases, terms, rules, totals, uint64(seed), split)
        if totals is not None:  # noqa: SIM102 (Numba drops only a test that stands alone)
            if rules.keeps_shares and not is_pure:
                if mixed + 2 * rules.classes + 3 > len(totals.mixtures):
                    return 0, 0, 0, 0
                split.value, mixed = -1 - mixed, write_mixture(totals, weight, mixed)
        if is_pure or depth >= rules.max_depth or (len(guide) and not guide[guided].left):
            continue
        if start >= near_stop and FEW * width < len(rows) * width <= len(space.near_repeats):
            copy_near(space.by_row, all_repeats, rows, space.near.codes, space.near_repeats)
            near_stop = stop
        table, repeats = (space.near, space.near_repeats) if start < near_stop else (whole_table, all_repeats)
        tally = len(rows)
        if tallies is not None or tally < rules.min_split or rules.describes_inner:
            tally = int64(weight) if tallies is None and space.is_unweighted else count_repeats(rows, repeats, tallies)
        if tally < rules.min_split:
            continue
        if used > room:
            return 0, 0, 0, 0

        node = Node(rows, cases, terms, weight, deviation, tally)
        entry = span(subsets, used, len(subsets))
        floor = split.risk * (MARGIN - 1)
        bar, draw = floor, uint64(seed)
        known = guide[guided].predictor if len(guide) else -1
        for tried in range(max(known, 0), width if known < 0 else known + 1):
            if rules.tries:
                if tried >= rules.tries and bar > floor:
                    break
                draw = mix(draw)
                pick = tried + int64(((draw >> uint64(32)) * uint64(width - tried)) >> uint64(32))
                order[tried], order[pick] = order[pick], order[tried]
            predictor = order[tried]
            column = span(table.codes, predictor * table.stride, len(table.codes))
            bins, is_level = table.bins[predictor], table.is_level[predictor]
            gain = search(column, bins, is_level, node, tallies, rules, cells, totals, bar, split, entry)
            if gain > bar:
                bar, split.predictor = gain, predictor
        if not bar > floor:
            continue
        split.tally = tally
        if mixed > mixed_before and not rules.describes_inner:
            split.value, mixed = 0.0, mixed_before
        # Such a split places every row: a surrogate or the larger side would take the missing ones back.
        parts_missing = rules.parts_missing and split.above == MISSING
        if split.flags & SUBSET:
            split.cut, used = used, used + 1 + int64(subsets[used])

        sides = span(space.sides, 0, len(rows))
        column = span(table.codes, split.predictor * table.stride, len(table.codes))
        unplaced = mark_sides(column, rows, split, subsets, cells, sides)
        if standins is not None:
            first = surrogates
            if rules.surrogates and not parts_missing:
                surrogates, used = find_surrogates(
                    table, node, sides, split, rules, cells, standins, first, subsets, used
                )
            for standin in standins.splits[first:surrogates]:
                for i in range(len(rows) if unplaced or len(guide) else 0):
                    side = surrogate_side(table, rows[i], standin, subsets)
                    standins.column[rows[i]] = MISSING if side == UNPLACED else side
                    if sides[i] == UNPLACED and side != UNPLACED:
                        sides[i], unplaced = side, unplaced - 1
                standin.gain = 0.0
                if len(guide):
                    # What it would gain as the node's split is the best gain of a predictor that holds its sides.
                    free_rules = Rules(rules.criterion, rules.classes, 0, 1, 0, 0, True, 0, -1.0, False, False, False)
                    spare, entry = standins.candidates[0], subsets[used:]
                    standin.gain = search(
                        standins.column, 2, False, node, tallies, free_rules, cells, totals, 0.0, spare, entry
                    )
        if unplaced:
            if rules.skips_missing and not parts_missing:
                lean = 0
                for side in sides:
                    lean += (side == LEFT) - (side == RIGHT)
                split.flags |= MISSING_LEFT * (lean >= 0)
            for i in range(len(rows)):
                sides[i] = sides[i] if sides[i] != UNPLACED else LEFT if split.flags & MISSING_LEFT else RIGHT
        middle = partition(all_rows, all_cases, start, scratch, sides)
        if not unplaced:
            split.flags |= MISSING_LEFT * (middle - start >= stop - middle)

        split.left = size
        for side in (RIGHT, LEFT):
            visit = pending[waiting]
            visit[0], visit[1], visit[2] = size + side, middle if side else start, stop if side else middle
            visit[3], visit[4] = depth + 1, mix(uint64(seed) ^ uint64(side + 1))
            visit[5] = guide[guided].left + side if len(guide) else 0
            waiting += 1
        size += 2
    return size, surrogates, used, mixed
