"""What is done once for each node: summing it up, and sending its rows to its children."""

from typing import Any

import numpy as np
from numba import int64, uint32, uint64

from treegauge.kernels.compiled import inlined, step
from treegauge.kernels.flat import SUBSET
from treegauge.kernels.growth.state import ABSOLUTE, MISSING, Cells, Rules, Totals
from treegauge.kernels.instructions import copy_pair, prefetch
from treegauge.kernels.lanes import LANES, as_bits, lane_numbers, lanes, load_pairs, store_pairs, total, where
from treegauge.kernels.routing import UNPLACED


@inlined
def describe(
    cases: np.ndarray, terms: np.ndarray, rules: Rules, totals: Totals | None, seed: np.uint64, split: Any
) -> tuple[float, float, bool]:
    """Set the node's value and risk and its rows' terms. Returns its weight, its deviation and whether it is pure."""
    weights, sums, differs, first = lanes(0.0), lanes(0.0), uint64(0), cases[0, 1]
    remaining = len(cases) - lane_numbers()
    for at in range(0, len(cases), LANES):
        (own, response), is_inside = load_pairs(cases, at), remaining > at
        weights, sums = weights + where(is_inside, own), sums + where(is_inside, own * response)
        differs |= as_bits(is_inside & (response != first))
    weight, deviation, risk, is_pure = total(weights), 0.0, 0.0, not differs
    if is_pure:
        split.value, split.risk = first, 0.0
        return weight, deviation, is_pure
    # Tied classes are settled by the node's seed, so that no class is favoured.
    if totals is None:
        value, deviations, squares = total(sums) / weight, lanes(0.0), lanes(0.0)
        for at in range(0, len(cases), LANES):
            own, response = load_pairs(cases, at)
            apart = where(remaining > at, response - value)
            store_pairs(terms, at, own, own * apart)
            deviations, squares = deviations + own * apart, squares + own * apart * apart
        deviation, risk = total(deviations), total(squares)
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
    split.value, split.risk = value, risk
    return weight, deviation, is_pure


@inlined
def count_repeats(rows: np.ndarray, repeats: np.ndarray, tallies: np.ndarray | None) -> int:
    tally = 0
    for i in range(len(rows)):
        tally += repeats[rows[i]]
        if tallies is not None:
            tallies[i] = repeats[rows[i]]
    return tally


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
        return unplaced
    highest = uint32(0)
    for i in range(len(rows)):
        code = column[rows[i]]
        sides[i], highest = code > cut, max(highest, code)
    if highest == MISSING:
        for i in range(len(rows)):
            is_missing = column[rows[i]] == MISSING
            sides[i], unplaced = sides[i] + is_missing, unplaced + is_missing
    return unplaced


@inlined
def partition(rows: np.ndarray, cases: np.ndarray, start: int, scratch: int, sides: np.ndarray) -> int:
    """Move the node's left rows before its right ones, which wait from `scratch` on. Returns where those start.

    It is stable and has no branch: rows stay in order, so later gathers run forward through memory.
    """
    left, right = uint64(start), uint64(scratch)
    for i in range(uint64(len(sides))):
        at, side = uint64(start) + i, uint64(sides[i])
        to = right if side else left
        rows[to] = rows[at]
        copy_pair(cases, to, cases, at)
        left, right = left + (side ^ uint64(1)), right + side
    for i in range(right - uint64(scratch)):
        rows[left + i] = rows[uint64(scratch) + i]
        copy_pair(cases, left + i, cases, uint64(scratch) + i)
    return int64(left)
