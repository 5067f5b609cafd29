"""Surrogates: the splits on other predictors that best mimic a node's own, and do better than its larger side."""

from typing import Any, NamedTuple

import numpy as np
from numba import int64

from treegauge.kernels.compiled import inlined, step
from treegauge.kernels.flat import REVERSED, SUBSET
from treegauge.kernels.growth.cells import few_cells, known_cells, merged_cells
from treegauge.kernels.growth.chance import MANY_LEVELS, credit_of_means
from treegauge.kernels.growth.levels import find_runs
from treegauge.kernels.growth.state import FEW, MARGIN, MISSING, Cells, Flat, Node, Rules
from treegauge.kernels.routing import LEFT, UNPLACED, side_of


class Surrogates(NamedTuple):
    splits: np.ndarray
    """The tree's surrogates, from place 1. A surrogate's `value` is the weight on which it agrees."""
    candidates: np.ndarray
    rows: np.ndarray
    terms: np.ndarray
    column: np.ndarray


@step
def find_surrogates(
    table: Flat,
    node: Node,
    sides: np.ndarray,
    split: Any,
    rules: Rules,
    cells: Cells,
    standins: Surrogates,
    first: int,
    subsets: np.ndarray,
    used: int,
) -> tuple[int, int]:
    """Write them from `first`, best first, and link them to `split`. Returns the next free split and subset entry."""
    placed, weight, lean = 0, 0.0, 0.0
    for i in range(len(node.rows)):
        if sides[i] != UNPLACED:
            signed = node.cases[i, 0] if sides[i] == LEFT else -node.cases[i, 0]
            standins.rows[placed], standins.terms[placed, 0], standins.terms[placed, 1] = (
                node.rows[i],
                abs(signed),
                signed,
            )
            placed, weight, lean = placed + 1, weight + abs(signed), lean + signed
    rows, terms, candidates = standins.rows[:placed], standins.terms[:placed], standins.candidates
    for predictor in range(len(candidates)):
        candidates[predictor].value = 0.0
        if predictor != split.predictor:
            levels = _mimic(table, predictor, rows, terms, lean, cells, candidates[predictor], subsets[used:])
            if rules.hurdle >= 0 and levels > MANY_LEVELS:
                credit = credit_of_means(cells, find_runs(cells, levels), terms, True, rules.hurdle)
                candidates[predictor].value *= credit > 0
    free, last = first, split
    while free - first < rules.surrogates:
        best, bar = -1, (weight + abs(lean)) / 2
        for predictor in range(len(candidates)):
            if candidates[predictor].value > bar * MARGIN:
                best, bar = predictor, candidates[predictor].value
        if best < 0:
            break
        chosen, candidate = standins.splits[free], candidates[best]
        chosen.value, chosen.predictor, chosen.flags = candidate.value, best, candidate.flags
        chosen.cut, chosen.above, chosen.surrogate = candidate.cut, candidate.above, 0
        if table.is_level[best]:
            # Its entry was not kept, since most candidates lose.
            _mimic(table, best, rows, terms, lean, cells, candidate, subsets[used:])
            chosen.cut, used = used, used + 1 + int64(subsets[used])
        candidate.value = 0.0
        last.surrogate, last, free = free, chosen, free + 1
    return free, used


@step
def _mimic(
    table: Flat,
    predictor: int,
    rows: np.ndarray,
    terms: np.ndarray,
    lean: float,
    cells: Cells,
    found: Any,
    entry: np.ndarray,
) -> int:
    """Returns how many levels the rows have. A row's term is its weight, negative if it goes right.

    A row whose value is missing never agrees.
    """
    column, is_level = table.codes[predictor * table.stride :], table.is_level[predictor]
    if len(rows) <= FEW and not is_level:
        count = few_cells(column, rows, terms, None, cells)
    else:
        count = merged_cells(column, table.bins[predictor], rows, terms, None, cells)
    count = known_cells(cells, count)
    weight, total, agreed, left = 0.0, 0.0, 0.0, 0.0
    for at in range(count):
        weight, total = weight + cells.terms[at, 0], total + cells.terms[at, 1]
    if is_level:
        entry[0] = count
        for at in range(count):
            term = cells.terms[at, 1]
            goes_right = lean < 0 if abs(term) < cells.terms[at, 0] * (MARGIN - 1) else term < 0
            entry[at + 1] = 2 * cells.code[at] + goes_right
            agreed += (cells.terms[at, 0] + abs(term)) / 2
        found.flags = SUBSET
    else:
        for at in range(count - 1):
            left += cells.terms[at, 1]
            if cells.code[at] < cells.code[at + 1] and (weight + abs(2 * left - total)) / 2 > agreed * MARGIN:
                agreed = (weight + abs(2 * left - total)) / 2
                found.cut, found.above, found.flags = cells.code[at], cells.code[at + 1], REVERSED * (2 * left < total)
    found.value = agreed
    return count if is_level else 0


@inlined
def surrogate_side(table: Flat, row: int, split: Any, subsets: np.ndarray) -> int:
    """A row that did not help choose it may lie between its two codes, so this is the finished tree's own cut."""
    cut = split.cut if split.flags & SUBSET else (split.cut + split.above - 1) // 2
    return side_of(table.codes[split.predictor * table.stride + row], MISSING, split.flags, int64(cut), subsets)
