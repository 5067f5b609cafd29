"""The best split of one node on one predictor."""

from typing import Any

import numpy as np

from treegauge.kernels.compiled import inlined
from treegauge.kernels.flat import MISSING_LEFT, SUBSET
from treegauge.kernels.growth.cells import copy_cells, few_cells, known_cells, merged_cells, sorted_cells
from treegauge.kernels.growth.chance import MANY_LEVELS, credit_of_classes, credit_of_means
from treegauge.kernels.growth.levels import (
    EVERY_SUBSET_UP_TO,
    arrange_cells,
    arrange_runs,
    find_runs,
    merge_classes,
    scan_subsets,
    write_subset,
)
from treegauge.kernels.growth.scans import scan_absolute, scan_classes, scan_squared
from treegauge.kernels.growth.state import ABSOLUTE, FEW, MARGIN, MISSING, Cells, Node, Rules, Totals


@inlined
def search(
    column: np.ndarray,
    bins: int,
    is_level: bool,
    node: Node,
    tallies: np.ndarray | None,
    rules: Rules,
    cells: Cells,
    totals: Totals | None,
    bar: float,
    split: Any,
    entry: np.ndarray,
) -> float:
    """Returns the gain to beat. If that has risen, `split` holds the new cut and its gain, and `entry` any subset."""
    if len(node.rows) <= FEW and not (is_level and totals is None):
        count = few_cells(column, node.rows, node.terms, tallies, cells)
    elif totals is None:
        count = merged_cells(column, bins, node.rows, node.terms, tallies, cells)
    else:
        count = sorted_cells(column, bins, node.rows, node.terms, tallies, cells)
    known = known_cells(cells, count)
    if rules.parts_missing and 0 < known < count:
        copy_cells(cells, 0, count, count)
        cells.code[count : count + known] = 0
        at, bar = _scan(cells, count, 2 * count, True, node, tallies, rules, totals, bar)
        if at >= 0:
            split.cut, split.above, split.flags, split.gain = cells.code[known - 1], MISSING, 0, bar / MARGIN
            if is_level:
                split.flags, entry[0] = SUBSET, bins
                for level in range(bins):
                    entry[level + 1] = 2 * level
    whole = known == count or not rules.skips_missing
    count = count if whole else known
    if count < 2 or cells.code[0] == cells.code[count - 1]:
        return bar

    # An ordered predictor is scanned with its missing values last, and then first. Levels are ordered anew each time.
    runs, orders, credit = 0, 1 if known == count else 2, 1.0
    if is_level:
        orders = 1
        if totals is not None and rules.criterion != ABSOLUTE:
            count = merge_classes(cells, count, totals)
            orders = rules.classes if rules.classes > 2 else 1
        runs = count if totals is None else find_runs(cells, count)
        if totals is not None and orders > 1 and runs <= EVERY_SUBSET_UP_TO:
            is_better, bar = scan_subsets(cells, runs, tallies is not None, rules, totals, bar)
            if is_better:
                split.flags = SUBSET | MISSING_LEFT * write_subset(cells, runs, entry)
                split.above, split.gain = 0, bar / MARGIN
            return bar
        if rules.hurdle >= 0 and runs > MANY_LEVELS:
            if totals is None:
                find_runs(cells, count)
                credit = credit_of_means(cells, runs, node.terms, True, rules.hurdle)
            elif rules.criterion == ABSOLUTE:
                credit = credit_of_means(cells, runs, node.terms, False, rules.hurdle)
            else:
                credit = credit_of_classes(cells, runs, node.terms, totals, rules.hurdle)
            if not credit > 0:
                return bar
    for order in range(orders):
        first = count if is_level else known * order
        if is_level:
            if totals is not None and orders > 1 and totals.node[order] == 0:
                continue
            if totals is None:
                arrange_cells(cells, runs, tallies)
            else:
                arrange_runs(cells, runs, rules.criterion, order)
        elif order:
            copy_cells(cells, 0, known, count)
        at, gain = _scan(cells, first, first + count, whole, node, tallies, rules, totals, bar / credit)
        if at < 0:
            continue
        bar, split.gain = gain * credit, gain / MARGIN
        if is_level:
            for rank in range(runs):
                cells.sides[cells.run_order[rank]] = rank > cells.code[at]
            split.above, split.flags = 0, SUBSET | MISSING_LEFT * write_subset(cells, runs, entry)
        else:
            split.cut, split.above, split.flags = cells.code[at], cells.code[at + 1], MISSING_LEFT * order
    return bar


@inlined
def _scan(
    cells: Cells,
    first: int,
    stop: int,
    whole: bool,
    node: Node,
    tallies: np.ndarray | None,
    rules: Rules,
    totals: Totals | None,
    bar: float,
) -> tuple[int, float]:
    if totals is None:
        return scan_squared(cells, first, stop, whole, node, tallies, rules, bar)
    elif rules.criterion == ABSOLUTE:
        return scan_absolute(cells, first, stop, node.cases, rules.min_leaf, totals, bar)
    else:
        return scan_classes(cells, first, stop, whole, node, tallies, rules, totals, bar)
