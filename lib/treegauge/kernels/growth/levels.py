"""Orders and subsets of a predictor's levels. A run is the cells of one level."""

import numpy as np
from numba import int64, uint32, uint64
from numba.cpython.unsafe.numbers import trailing_zeros

from treegauge.kernels.compiled import inlined, step
from treegauge.kernels.growth.cells import copy_cells
from treegauge.kernels.growth.scans import class_gain, class_totals
from treegauge.kernels.growth.state import ABSOLUTE, FEW, MARGIN, MISSING, Cells, Rules, Totals
from treegauge.kernels.instructions import copy_pair, count_bits, span
from treegauge.kernels.lanes import LANES, as_bits, load

EVERY_SUBSET_UP_TO = 10


@inlined
def find_runs(cells: Cells, count: int) -> int:
    runs = 0
    for at in range(count):
        cells.run_start[runs] = at
        runs += at == 0 or cells.code[at] != cells.code[at - 1]
    cells.run_start[runs] = count
    return runs


@step
def merge_classes(cells: Cells, count: int, totals: Totals) -> int:
    """Leave one cell for each level and class."""
    kept, first = 0, 0
    totals.left[:] = 0.0
    for at in range(count):
        label = uint32(cells.terms[at, 1])
        if totals.left[label] == 0:
            # `counts` remembers the cell that this class has in this run.
            totals.left[label], totals.counts[label] = 1.0, kept
            kept = copy_cells(cells, at, at + 1, kept)
        else:
            cell = uint32(totals.counts[label])
            cells.terms[cell, 0] += cells.terms[at, 0]
            cells.tally[cell] += cells.tally[at]
        if at + 1 == count or cells.code[at + 1] != cells.code[at]:
            for cell in range(first, kept):
                totals.left[uint32(cells.terms[cell, 1])] = 0.0
            first = kept
    return kept


@inlined
def arrange_runs(cells: Cells, runs: int, criterion: int, label: int) -> None:
    """Copy the runs to the second half, by their median or their share of a class. A copy's code is its run's rank."""
    for run in range(runs):
        terms = cells.terms[cells.run_start[run] : cells.run_start[run + 1]]
        weight, key, at = 0.0, 0.0, 0
        for cell in range(len(terms)):
            weight += terms[cell, 0]
            key += terms[cell, 0] * (terms[cell, 1] == label)
        key /= weight
        if criterion == ABSOLUTE:
            below = terms[0, 0]
            while below < weight / 2:
                at += 1
                below += terms[at, 0]
            key = terms[at, 1]
        cells.run_key[run], cells.run_order[run] = key, run
    _sort_by_key(cells.run_key[:runs], cells.run_order)
    to = int64(cells.run_start[runs])
    for rank in range(runs):
        run, first = cells.run_order[rank], to
        to = copy_cells(cells, cells.run_start[run], cells.run_start[run + 1], to)
        cells.code[first:to] = rank


@inlined
def arrange_cells(cells: Cells, runs: int, tallies: np.ndarray | None) -> None:
    """As `arrange_runs` by their means, where each run is one cell."""
    keys = span(cells.run_key, 0, runs)
    for run in range(len(keys)):
        keys[run], cells.run_order[run], cells.run_start[run] = cells.terms[run, 1] / cells.terms[run, 0], run, run
    if runs <= FEW:
        _rank_by_key(cells.run_key, runs, cells.run_order)
    else:
        _sort_by_key(keys, cells.run_order)
    for rank in range(uint64(runs)):
        run, to = cells.run_order[rank], uint64(runs) + rank
        cells.code[to] = rank
        copy_pair(cells.terms, to, cells.terms, run)
        if tallies is not None:
            cells.tally[to] = cells.tally[run]


@inlined
def _rank_by_key(keys: np.ndarray, count: int, order: np.ndarray) -> None:
    """For few keys: each counts those below it, which needs no branch. Equal keys keep their order."""
    taken = uint64(0)
    for at in range(uint64(count)):
        below = uint64(0)
        for first in range(0, count, LANES):
            below |= as_bits(keys[at] > load(keys, first)) << uint64(first)
        least = count_bits(below & (uint64(1) << uint64(count)) - uint64(1))
        rank = least + uint64(trailing_zeros(~(taken >> least)))
        order[rank], taken = at, taken | uint64(1) << rank


@step
def _sort_by_key(keys: np.ndarray, order: np.ndarray) -> None:
    """Shell sort, since NumPy's sorts allocate."""
    gap = 1
    while gap * 6 < len(keys):
        gap = gap * 3 + 1
    while gap:
        for at in range(gap, len(keys)):
            key, item, to = keys[at], order[at], at
            while to >= gap and keys[to - gap] > key:
                keys[to], order[to] = keys[to - gap], order[to - gap]
                to -= gap
            keys[to], order[to] = key, item
        gap //= 3


@step
def scan_subsets(
    cells: Cells, runs: int, counted: bool, rules: Rules, totals: Totals, bar: float
) -> tuple[bool, float]:
    """Try every subset, each one run away from the last. The best is left in `sides`."""
    weight, tally = class_totals(cells, 0, cells.run_start[runs], totals.known)
    totals.left[:] = 0.0
    subset, best, left_weight, left_tally = 0, 0, 0.0, 0
    for number in range(1, 1 << (runs - 1)):
        run = trailing_zeros(number)
        subset ^= 1 << run
        sign = 1 if subset >> run & 1 else -1
        for at in range(cells.run_start[run], cells.run_start[run + 1]):
            totals.left[uint32(cells.terms[at, 1])] += sign * cells.terms[at, 0]
            left_weight, left_tally = left_weight + sign * cells.terms[at, 0], left_tally + sign * cells.tally[at]
        if not counted or min(left_tally, tally - left_tally) >= rules.min_leaf:
            gain = class_gain(rules.criterion, totals.left, totals.known, left_weight, weight)
            if gain > bar:
                best, bar = subset, gain * MARGIN
    for run in range(runs):
        cells.sides[run] = not best >> run & 1
    return best != 0, bar


@inlined
def write_subset(cells: Cells, runs: int, entry: np.ndarray) -> bool:
    """Write the runs' `sides` as an entry of a tree's subsets. Returns whether a run of missing values goes left."""
    has_missing = cells.code[cells.run_start[runs - 1]] == MISSING
    entry[0] = runs - has_missing
    for run in range(runs - has_missing):
        entry[run + 1] = 2 * cells.code[cells.run_start[run]] + cells.sides[run]
    return has_missing and not cells.sides[runs - 1]
