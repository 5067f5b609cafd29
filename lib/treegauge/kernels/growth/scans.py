"""The best place to cut a range of cells, under each criterion.

Each scan returns the last cell on the left, or -1 if no cut gains more than `bar`, and the gain to beat from then on.
A gain is the fall in weighted impurity. `whole` says that the range holds all of the node's rows.
"""

import math

import numpy as np
from numba import int64, uint32, uint64
from numba.cpython.unsafe.numbers import trailing_zeros

from treegauge.kernels.compiled import inlined, step
from treegauge.kernels.growth.state import GINI, MARGIN, STRETCH, TWOING, Cells, Node, Rules, Totals
from treegauge.kernels.instructions import span
from treegauge.kernels.lanes import (
    LANES,
    as_bits,
    is_rising,
    lane_numbers,
    lanes,
    larger,
    largest,
    last,
    load,
    running_pairs,
    store,
    where,
)

# Under less than this share of a node's weight, a side is only rounding.
_SLIVER = 1e-13


@inlined
def scan_squared(
    cells: Cells, first: int, stop: int, whole: bool, node: Node, tallies: np.ndarray | None, rules: Rules, bar: float
) -> tuple[int, float]:
    """Squared error, and so also Gini for two classes. Of cuts within the margin of the best, the first wins."""
    weight, deviation = node.weight, node.deviation
    if not whole:
        weight, deviation = 0.0, 0.0
        for cell in range(uint64(first), uint64(stop)):
            weight, deviation = weight + cells.terms[cell, 0], deviation + cells.terms[cell, 1]
    low, high = (first, stop - 1) if tallies is None else _cuts_between_leaves(cells, first, stop, rules.min_leaf)
    centre, sliver = deviation / weight, weight * _SLIVER
    weight_before, deviation_before, top = lanes(0.0), lanes(0.0), lanes(0.0)
    places = lane_numbers() + first
    for at in range(first, high, LANES):
        weights, deviations = running_pairs(cells.terms, at)
        left_weight, left_deviation = weight_before + weights, deviation_before + deviations
        weight_before, deviation_before = weight_before + last(weights), deviation_before + last(deviations)
        right_weight, shift = weight - left_weight, left_deviation - left_weight * centre
        fits = is_rising(cells.code, at) & (right_weight > sliver) & (high > places)
        if tallies is not None:
            fits = fits & (places >= low)
        gains = where(fits, shift * shift / (left_weight * right_weight)) * weight
        store(cells.gains, at - first, gains)
        top, places = larger(top, gains), places + LANES
    best = largest(top)
    if best > bar:
        for at in range(0, high - first, LANES):
            gains = load(cells.gains, at)
            hits = as_bits((gains * MARGIN >= best) & (gains > bar))
            if hits:
                found = at + int64(trailing_zeros(hits))
                return first + found, cells.gains[found] * MARGIN
    return -1, bar


@inlined
def _cuts_between_leaves(cells: Cells, first: int, stop: int, min_leaf: int) -> tuple[int, int]:
    """The range of cells after which a cut leaves enough rows on both sides."""
    low, high, left, right = first, stop - 1, cells.tally[first], cells.tally[stop - 1]
    while left < min_leaf and low < high:
        low += 1
        left += cells.tally[low]
    while right < min_leaf and low < high:
        high -= 1
        right += cells.tally[high]
    return low, high


@inlined
def class_totals(cells: Cells, first: int, stop: int, into: np.ndarray) -> tuple[float, int]:
    into[:] = 0.0
    weight, tally = 0.0, 0
    for at in range(first, stop):
        into[uint32(cells.terms[at, 1])] += cells.terms[at, 0]
        weight, tally = weight + cells.terms[at, 0], tally + cells.tally[at]
    return weight, tally


@step
def class_gain(criterion: int, left: np.ndarray, total: np.ndarray, left_weight: float, weight: float) -> float:
    right_weight, gain = weight - left_weight, 0.0
    if min(left_weight, right_weight) <= weight * _SLIVER:
        return 0.0
    for label in range(len(total)):
        on_left, on_right = left[label], total[label] - left[label]
        apart = on_left / left_weight - on_right / right_weight
        if criterion == GINI:
            gain += apart * apart
        elif criterion == TWOING:
            gain += abs(apart)
        else:
            if on_left > total[label] * _SLIVER:
                gain += on_left * math.log(on_left * weight / (left_weight * total[label]))
            if on_right > total[label] * _SLIVER:
                gain += on_right * math.log(on_right * weight / (right_weight * total[label]))
    balance = left_weight * right_weight / weight
    return balance * gain if criterion == GINI else balance * gain * gain / 4 if criterion == TWOING else gain


@inlined
def scan_classes(
    cells: Cells,
    first: int,
    stop: int,
    whole: bool,
    node: Node,
    tallies: np.ndarray | None,
    rules: Rules,
    totals: Totals,
    bar: float,
) -> tuple[int, float]:
    total, left, weight = totals.node, totals.left, node.weight
    if not whole:
        total = totals.known
        weight, _ = class_totals(cells, first, stop, total)
    for label in range(len(left)):
        left[label] = 0.0
    low, high = (first, stop - 1) if tallies is None else _cuts_between_leaves(cells, first, stop, rules.min_leaf)
    if rules.criterion == GINI:
        return _scan_gini(cells, first, low, high, total, left, weight, bar)
    left_weight, found = 0.0, -1
    for at in range(first, high):
        left[uint32(cells.terms[at, 1])] += cells.terms[at, 0]
        left_weight += cells.terms[at, 0]
        if at >= low and cells.code[at] < cells.code[at + 1]:
            gain = class_gain(rules.criterion, left, total, left_weight, weight)
            if gain > bar:
                found, bar = at, gain * MARGIN
    return found, bar


@inlined
def _scan_gini(
    cells: Cells, first: int, low: int, high: int, total: np.ndarray, left: np.ndarray, weight: float, bar: float
) -> tuple[int, float]:
    """Gini follows from two running sums, whatever the number of classes: Σ left², and Σ left · total."""
    squares = 0.0
    for own in total:
        squares += own * own
    left_weight, left_squares, products, found = 0.0, 0.0, 0.0, -1
    # The sums are taken for a stretch of cells, and then judged four at a time.
    for start in range(first, high, STRETCH):
        terms = span(cells.terms, start, min(start + STRETCH, high))
        for cell in range(uint64(len(terms))):
            moved, label = terms[cell, 0], uint32(terms[cell, 1])
            left_squares += moved * (2 * left[label] + moved)
            products += moved * total[label]
            left[label] += moved
            left_weight += moved
            cells.running[cell], cells.running[cell + uint64(STRETCH)] = left_weight, left_squares
            cells.running[cell + uint64(2 * STRETCH)] = products
        for at in range(0, len(terms), LANES):
            on_left, places = load(cells.running, at), lane_numbers() + (start + at)
            mixed = weight * load(cells.running, at + STRETCH) - 2 * on_left * load(cells.running, at + 2 * STRETCH)
            apart, balance = weight * mixed + on_left * on_left * squares, weight * on_left * (weight - on_left)
            fits = is_rising(cells.code, start + at) & (places >= low) & (high > places)
            # Without the last test, rounding in `apart` could pass for a gain.
            hits = as_bits(fits & (apart > bar * balance) & (apart > _SLIVER * on_left * on_left * squares))
            if hits:
                store(cells.gains, 0, apart / balance)
            while hits:
                lane = int64(trailing_zeros(hits))
                hits &= hits - uint64(1)
                if cells.gains[lane] > bar:
                    found, bar = start + at + lane, cells.gains[lane] * MARGIN
    return found, bar


@step
def scan_absolute(
    cells: Cells, first: int, stop: int, cases: np.ndarray, min_leaf: int, totals: Totals, bar: float
) -> tuple[int, float]:
    """The node's rows are in the order of their response, so a row's place is its rank."""
    ranked, costs, centre = totals.ranked[: len(cases) + 1], totals.costs, cases[len(cases) // 2, 1]
    found, left_tally, tally = -1, 0, 0
    for forward in (False, True):
        ranked[:] = 0.0
        weight, deviation = 0.0, 0.0
        for taken in range(stop - first):
            at = first + taken if forward else stop - 1 - taken
            moved, rank = cells.terms[at, 0], int64(cells.terms[at, 1])
            term = moved * (cases[rank, 1] - centre)
            weight, deviation = weight + moved, deviation + term
            slot = rank + 1
            while slot < len(ranked):
                ranked[slot, 0] += moved
                ranked[slot, 1] += term
                slot += slot & -slot
            if not forward:
                tally += cells.tally[at]
                if at == first or cells.code[at - 1] != cells.code[at]:
                    costs[at] = _cost_about_median(ranked, cases, centre, weight, deviation)
                continue
            left_tally += cells.tally[at]
            is_cut = at + 1 < stop and cells.code[at] < cells.code[at + 1]
            if is_cut and min(left_tally, tally - left_tally) >= min_leaf:
                gain = costs[first] - costs[at + 1] - _cost_about_median(ranked, cases, centre, weight, deviation)
                if gain > bar:
                    found, bar = at, gain + costs[first] * (MARGIN - 1)
    return found, bar


@inlined
def _cost_about_median(ranked: np.ndarray, cases: np.ndarray, centre: float, weight: float, deviation: float) -> float:
    """Descends a Fenwick tree of weights and weighted deviations to the weighted median."""
    rank, below_weight, below_deviation, stride = 0, 0.0, 0.0, 1
    while 2 * stride < len(cases):
        stride *= 2
    while stride:
        if rank + stride < len(cases) and below_weight + ranked[rank + stride, 0] < weight / 2:
            rank += stride
            below_weight, below_deviation = below_weight + ranked[rank, 0], below_deviation + ranked[rank, 1]
        stride //= 2
    return deviation - 2 * below_deviation - (cases[rank, 1] - centre) * (weight - 2 * below_weight)
