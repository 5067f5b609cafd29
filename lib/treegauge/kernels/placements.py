"""DeLong's placements, from which the AUC and the error of a difference of AUCs both follow."""

import math

import numpy as np
from numba import int64, uint64

from treegauge.kernels.compiled import inlined, lean_kernel

# Probabilities that agree to about 12 decimals tie, so that the order of a sum's terms cannot rank two rows.
_UNITS = 2.0**40


def placements(scores: np.ndarray, is_event: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """For an event, the share of the others that score lower; for another row, that of the events that score higher.

    A tie counts half. Only the events are sorted, and the other rows are looked up among them.
    """
    units = np.empty(len(scores))
    _round(scores, units)
    distinct = np.unique(units[is_event])
    index = np.empty(4 * len(distinct) + 2, np.uint32)
    found, slots = np.empty(len(scores)), np.empty(len(scores), np.uint32)
    _place(units, is_event, weight, np.append(distinct, np.inf), index, slots, np.zeros(4 * len(distinct) + 2), found)
    return found


@lean_kernel
def _round(scores: np.ndarray, units: np.ndarray) -> None:
    for row in range(len(scores)):
        units[row] = np.rint(scores[row] * _UNITS)


@inlined
def _bucket(units: float, buckets: int) -> np.uint64:
    """The root spreads the small probabilities of a rare event."""
    return uint64(int64(math.sqrt(min(max(units / _UNITS, 0.0), 1.0)) * buckets))


@lean_kernel
def _place(
    units: np.ndarray,
    is_event: np.ndarray,
    weight: np.ndarray,
    distinct: np.ndarray,
    index: np.ndarray,
    slots: np.ndarray,
    sums: np.ndarray,
    found: np.ndarray,
) -> None:
    """A row's slot is twice the events' scores below its own, plus 1 if it ties one. A slot sums others and events."""
    buckets, below = len(index) - 2, 0
    for bucket in range(len(index)):
        while below < len(distinct) - 1 and _bucket(distinct[below], buckets) < bucket:
            below += 1
        index[bucket] = below
    others, events = 0.0, 0.0
    for row in range(len(units)):
        own = units[row]
        bucket = _bucket(own, buckets)
        low, high = uint64(index[bucket]), uint64(index[bucket + uint64(1)])
        while low + uint64(2) < high:
            middle = (low + high) >> uint64(1)
            low, high = (middle + uint64(1), high) if distinct[middle] < own else (low, middle)
        low += uint64(distinct[low] < own)
        low += uint64(distinct[low] < own)
        slots[row] = slot = uint64(4) * low + uint64(2) * uint64(distinct[low] == own) + uint64(is_event[row])
        sums[slot] += weight[row]
        others, events = others + weight[row] * (not is_event[row]), events + weight[row] * is_event[row]
    others_below, events_above = 0.0, events
    for slot in range(0, len(sums), 2):
        tied_others, tied_events = sums[slot], sums[slot + 1]
        sums[slot] = (events_above - tied_events / 2) / events
        sums[slot + 1] = (others_below + tied_others / 2) / others
        others_below, events_above = others_below + tied_others, events_above - tied_events
    for row in range(len(units)):
        found[row] = sums[slots[row]]
