"""From scored cases to the table of thresholds, and the sums that are read off it.

A slot is a range of one curve's scores: from its top, inclusive, down to the next slot's top. An entry's code is
4 * slot + 2 * (it is no event) + (its score is the slot's top). A run is the entries of one slot and kind.

In the curve of an amount, a threshold's events are the sum of that amount, and its others are all its cases.
"""

import math

import numpy as np

from treegauge.kernels.compiled import inlined, kernel
from treegauge.kernels.instructions import either

SUMS = ("area", "event_squares", "other_squares", "ks", "top_decile", "event_loss", "other_loss", "brier")
_SMALLEST_PROBABILITY = 1e-15
# Rounding in a sum of weights must not decide on which side of an edge a point lies.
_NUDGE = 1e-11
_ABREAST = 256


@inlined
def _bisect(slots: np.ndarray, lasts: np.ndarray, scores: np.ndarray, tops: np.ndarray, longest: int) -> None:
    """Many binary searches at once, without branches. A single search would mispredict half of its branches."""
    while longest > 1:
        half = longest >> 1
        for row in range(len(slots)):
            slot = slots[row]
            further = min(slot + np.uint64(half), lasts[row])
            slots[row] = either(scores[row] <= tops[further], further, slot)
        longest -= half


@kernel
def locate(
    scopes: np.ndarray, scores: np.ndarray, classes: np.ndarray, events: np.ndarray, first: np.ndarray, tops: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The codes of slicings × events × rows, -1 where the scope is, and the number of entries with each code."""
    codes = np.empty((len(scopes), len(events), len(classes)), np.int32)
    counts = np.zeros(4 * len(tops), np.int64)
    longest = 0
    for curve in range(len(first) - 1):
        longest = max(longest, first[curve + 1] - first[curve])
    slots, lasts = np.empty(_ABREAST, np.uint64), np.empty(_ABREAST, np.uint64)
    for slicing in range(len(scopes)):
        for event in range(len(events)):
            for start in range(0, len(classes), _ABREAST):
                rows = slice(start, start + _ABREAST)
                scope, score, actual = scopes[slicing, rows], scores[event, rows], classes[rows]
                for row in range(len(scope)):
                    own = np.uint64(max(scope[row], 0) * len(events) + event)
                    slots[row], lasts[row] = first[own], first[own + np.uint64(1)] - 1
                _bisect(slots[: len(scope)], lasts, score, tops, longest)
                for row in range(len(scope)):
                    slot = slots[row]
                    code = 4 * np.int64(slot) + 2 * (actual[row] != events[event]) + (score[row] == tops[slot])
                    codes[slicing, event, start + row] = code if scope[row] >= 0 else -1
                    counts[np.uint64(code)] += scope[row] >= 0
    return codes, counts


@kernel
def scatter(codes: np.ndarray, values: np.ndarray, starts: np.ndarray, into: np.ndarray) -> None:
    """Put the entries' values (events × rows, or one row for all events) in order of run, but for those at a top."""
    ends = starts.copy()
    for slicing in range(codes.shape[0]):
        for event in range(codes.shape[1]):
            source = values[min(event, len(values) - 1)]
            for row in range(codes.shape[2]):
                code = codes[slicing, event, row]
                if not code & 1:
                    run = np.uint64(code >> 1)
                    into[np.uint64(ends[run])] = source[row]
                    ends[run] += 1


@kernel
def append_runs(values: np.ndarray, sizes: np.ndarray, ends: np.ndarray, into: np.ndarray) -> None:
    """Add each run of one chunk to that of all chunks, and advance `ends`."""
    start = 0
    for run in range(len(sizes)):
        for column in range(len(values)):
            source, target = values[column, start:], into[column, ends[run] :]
            for entry in range(sizes[run]):
                target[entry] = source[entry]
        start += sizes[run]
        ends[run] += sizes[run]


@kernel
def merge_runs(
    scores: np.ndarray,
    weights: np.ndarray,
    amounts: np.ndarray,
    starts: np.ndarray,
    tops: np.ndarray,
    at_top: np.ndarray,
    table: np.ndarray,
    places: np.ndarray,
) -> np.ndarray:
    """Fill the table (threshold, events, others) from ascending runs of scores, and `places` with each entry's place.

    `weights`, `amounts` and `places` may be empty. Returns where each slot's thresholds start.
    """
    size = 0
    firsts = np.empty(len(tops) + 1, np.int64)
    for slot in range(len(tops)):
        firsts[slot] = size
        threshold, events, others = tops[slot], at_top[slot, 0], at_top[slot, 1]
        event, other = starts[2 * slot + 1], starts[2 * slot + 2]
        event_start, other_start = starts[2 * slot], event
        for _ in range(other - event_start):
            event_score = scores[np.uint64(event - 1)] if event > event_start else -np.inf
            other_score = scores[np.uint64(other - 1)] if other > other_start else -np.inf
            is_event = np.int64(event_score > other_score)
            event -= is_event
            other -= 1 - is_event
            entry = np.uint64(other + is_event * (event - other))
            if scores[entry] != threshold:
                if events + others > 0:
                    table[0, size], table[1, size], table[2, size] = threshold, events, others
                    size += 1
                threshold, events, others = scores[entry] + 0.0, 0.0, 0.0
            weight = weights[entry] if len(weights) else 1.0
            if len(amounts):
                events += weight * amounts[entry]
                others += weight
            else:
                events += weight * is_event
                others += weight * (1 - is_event)
            if len(places):
                places[entry] = size
        if events + others > 0:
            table[0, size], table[1, size], table[2, size] = threshold, events, others
            size += 1
    firsts[-1] = size
    return firsts


@inlined
def _cases(events: float, others: float, of_amount: bool) -> float:
    return others if of_amount else events + others


@inlined
def _loss(probability: float) -> float:
    return -math.log(min(max(probability, _SMALLEST_PROBABILITY), 1 - _SMALLEST_PROBABILITY))


@kernel
def trace(
    table: np.ndarray, starts: np.ndarray, above: np.ndarray, totals: np.ndarray, most_points: int, of_amount: bool
) -> tuple[np.ndarray, np.ndarray]:
    """For parts of curves: their shares of SUMS, and the step in which each threshold starts.

    A curve's cases are cut into `most_points` - 1 equal steps. Its first threshold has the step -1 to itself.
    """
    sums = np.zeros((len(above), len(SUMS)))
    steps = np.empty(starts[-1], np.int64)
    for part in range(len(above)):
        hits, alarms = above[part, 0], above[part, 1]
        all_events, all_others = totals[part, 0], totals[part, 1]
        all_cases, reached = _cases(all_events, all_others, of_amount), _cases(hits, alarms, of_amount)
        per_event, per_other, decile = 1 / all_events, 1 / all_others, all_cases / 10
        steps_per_case = (most_points - 1) / all_cases * (1 + _NUDGE)
        step = min(int(reached * steps_per_case), most_points - 2) if reached > 0 else -1
        area = event_squares = other_squares = ks = top_decile = event_loss = other_loss = brier = 0.0
        for point in range(starts[part], starts[part + 1]):
            score, events, others = table[0, point], table[1, point], table[2, point]
            # DeLong's placements: the share of the others below an event, and of the events above another case.
            below_event = (all_others - alarms - others / 2) * per_other
            above_other = (hits + events / 2) * per_event
            area += others * (hits + events / 2)
            event_squares += events * below_event * below_event
            other_squares += others * above_other * above_other
            if reached < decile:
                top_decile += events * min((decile - reached) / _cases(events, others, of_amount), 1.0)
            if not of_amount:
                # Most thresholds hold one kind of case, so one logarithm serves. A branch on it would mispredict.
                has_events = np.float64(events > 0)
                loss = _loss(has_events * score + (1 - has_events) * (1 - score))
                event_loss += events * loss
                other_loss += others * (_loss(1 - score) if min(events, others) > 0 else loss)
            brier += events * (1 - score) ** 2 + others * score**2
            hits += events
            alarms += others
            ks = max(ks, hits * per_event - alarms * per_other)
            steps[point] = step
            reached = _cases(hits, alarms, of_amount)
            step = min(int(reached * steps_per_case), most_points - 2)
        for place, value in enumerate(
            (area, event_squares, other_squares, ks, top_decile, event_loss, other_loss, brier)
        ):
            sums[part, place] = value
    return sums, steps


@kernel
def most_profitable(
    table: np.ndarray, starts: np.ndarray, above: np.ndarray, benefit: float, cost: float, of_amount: bool
) -> np.ndarray:
    """Parts × (merit, threshold, events, cases) at each part's best threshold; zeros if none makes a profit.

    The merit is the profit at a slightly higher cost, so that of equal profits the one with fewer cases wins.
    """
    best = np.zeros((len(above), 4))
    for part in range(len(above)):
        hits, alarms = above[part, 0], above[part, 1]
        for point in range(starts[part], starts[part + 1]):
            hits += table[1, point]
            alarms += table[2, point]
            cases = _cases(hits, alarms, of_amount)
            merit = benefit * hits - cost * (1 + _NUDGE) * cases
            if merit > best[part, 0] and table[1, point] > 0:
                best[part, 0], best[part, 1], best[part, 2], best[part, 3] = merit, table[0, point], hits, cases
    return best


@kernel
def slice_up(
    table: np.ndarray, starts: np.ndarray, before: np.ndarray, edges: np.ndarray, of_amount: bool
) -> np.ndarray:
    """Cut parts of curves where the cumulative cases reach their edges, sharing out a threshold that lies across.

    Gives 4 × parts × edges: the highest threshold here that reaches the edge, and the slice's sums of events, scores
    and squared scores.
    """
    slices = np.zeros((4, edges.shape[0], edges.shape[1]))
    slices[0] = -np.inf
    for part in range(len(edges)):
        reached, edge = before[part], 0
        events = scores = squares = 0.0
        for point in range(starts[part], starts[part + 1]):
            score, cases = table[0, point], _cases(table[1, point], table[2, point], of_amount)
            left = cases
            while edge < edges.shape[1] and reached + left >= edges[part, edge] * (1 - _NUDGE):
                taken = min(max(edges[part, edge] - reached, 0.0), left)
                slices[0, part, edge] = score
                slices[1, part, edge] = events + table[1, point] * taken / cases
                slices[2, part, edge] = scores + taken * score
                slices[3, part, edge] = squares + taken * score * score
                events = scores = squares = 0.0
                reached, left, edge = reached + taken, left - taken, edge + 1
            events += table[1, point] if left == cases else table[1, point] * left / cases
            scores += left * score
            squares += left * score * score
            reached += left
        if edge < edges.shape[1]:
            slices[1, part, edge], slices[2, part, edge], slices[3, part, edge] = events, scores, squares
    return slices
