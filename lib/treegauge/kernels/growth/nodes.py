"""What is done once for each node: summing it up, and sending its rows to its children."""

from typing import Any

import numpy as np
from numba import int64, uint32, uint64

from treegauge.kernels.compiled import inlined, step
from treegauge.kernels.flat import SUBSET
from treegauge.kernels.growth.state import ABSOLUTE, MISSING, Cells, Rules, Totals
from treegauge.kernels.instructions import copy_pair, prefetch
from treegauge.kernels.routing import UNPLACED


@inlined
def describe(
    cases: np.ndarray, terms: np.ndarray, rules: Rules, totals: Totals | None, seed: np.uint64, split: Any
) -> tuple[float, float, bool]:
    """Set the node's value and risk and its rows' terms. Returns its weight, its deviation and whether it is pure."""
    weight, total, deviation, risk, is_pure = 0.0, 0.0, 0.0, 0.0, True
    for i in range(len(cases)):
        weight, total = weight + cases[i, 0], total + cases[i, 0] * cases[i, 1]
        is_pure &= cases[i, 1] == cases[0, 1]
    # Tied classes are settled by the node's seed, so that no class is favoured.
    if totals is None:
        value = cases[0, 1] if is_pure else total / weight
        for i in range(len(cases)):
            term = cases[i, 0] * (cases[i, 1] - value)
            terms[i, 0], terms[i, 1] = cases[i, 0], term
            deviation, risk = deviation + term, risk + term * (cases[i, 1] - value)
        if not rules.classes:
            value, risk = value + deviation / weight, risk - deviation * deviation / weight
        elif not rules.keeps_shares:
            value = np.float64(seed & uint64(1)) if value == 0.5 else np.float64(value > 0.5)
    elif rules.criterion == ABSOLUTE:
        at, below = 0, cases[0, 0]
        while below < weight / 2:
            at += 1
            below += cases[at, 0]
        value = (cases[at, 1] + cases[at + 1, 1]) / 2 if below == weight / 2 else cases[at, 1]
        for i in range(len(cases)):
            terms[i, 0], terms[i, 1] = cases[i, 0], i
            risk += cases[i, 0] * abs(cases[i, 1] - value)
    else:
        totals.node[:] = 0.0
        for i in range(len(cases)):
            copy_pair(terms, i, cases, i)
            totals.node[uint32(cases[i, 1])] += cases[i, 0]
        value, most, label = 0.0, 0.0, int64(seed % uint64(rules.classes))
        for _ in range(rules.classes):
            label = label + 1 if label + 1 < rules.classes else 0
            risk += totals.node[label] * (weight - totals.node[label])
            if totals.node[label] > most:
                value, most = np.float64(label), totals.node[label]
        risk /= weight
    split.value, split.risk = value, 0.0 if is_pure else risk
    return weight, deviation, is_pure


@inlined
def write_mixture(totals: Totals, weight: float, start: int) -> int:
    """Write the node's entry in `mixtures`. Returns the place after it."""
    stop = start + 1
    for label in range(len(totals.node)):
        totals.mixtures[stop], totals.mixtures[stop + 1] = label, totals.node[label] / weight
        stop += 2 * (totals.node[label] > 0)
    totals.mixtures[start] = (stop - start) // 2
    return stop


@step
def copy_near(
    by_row: np.ndarray, repeats: np.ndarray, rows: np.ndarray, near_codes: np.ndarray, near_repeats: np.ndarray
) -> None:
    """Copy these rows end to end, and number each by where it starts."""
    width = by_row.shape[1]
    for i in range(len(rows)):
        prefetch(by_row, rows[min(i + 16, len(rows) - 1)] * width)
        row, near = by_row[rows[i]], near_codes[i * width :]
        for predictor in range(width):
            near[predictor] = row[predictor]
        near_repeats[i * width], rows[i] = repeats[rows[i]], i * width


@inlined
def mark_sides(
    column: np.ndarray, rows: np.ndarray, split: Any, subsets: np.ndarray, cells: Cells, sides: np.ndarray
) -> int:
    """Each row's side under the node's own split. Returns how many are unplaced."""
    unplaced, cut = 0, split.cut
    if split.flags & SUBSET:
        for item in subsets[cut + 1 : cut + 1 + subsets[cut]]:
            cells.sides[item >> 1] = item & 1
        cells.sides[MISSING] = UNPLACED
        for i in range(len(rows)):
            side = cells.sides[column[rows[i]]]
            sides[i], unplaced = side, unplaced + (side >> 1)
    else:
        for i in range(len(rows)):
            code = column[rows[i]]
            sides[i], unplaced = (code > cut) + (code == MISSING), unplaced + (code == MISSING)
    return unplaced


@inlined
def partition(
    rows: np.ndarray, cases: np.ndarray, sides: np.ndarray, spare_rows: np.ndarray, spare_cases: np.ndarray
) -> int:
    """Stable and without a branch: rows stay in order, so later gathers run forward through memory."""
    left, right = uint64(0), uint64(0)
    for i in range(len(rows)):
        row, side = rows[i], uint64(sides[i])
        rows[left] = spare_rows[right] = row
        copy_pair(spare_cases, right, cases, i)
        copy_pair(cases, left, cases, i)
        left, right = left + (side ^ uint64(1)), right + side
    for i in range(right):
        rows[left + i] = spare_rows[i]
        copy_pair(cases, left + i, spare_cases, i)
    return int64(left)
