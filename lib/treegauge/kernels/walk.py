"""The one walk: for predictions, leaves and permutation importance.

Many rows advance in lock step, so that their cache misses overlap, and those that have arrived are set aside only every
few steps. A shuffled value matters only from the first node where it turns the other way. There a detour is queued, and
the detours then advance in lock step too.
"""

from typing import NamedTuple

import numpy as np
from numba import uint16, uint64

from treegauge.kernels.compiled import inlined, lean_kernel, step
from treegauge.kernels.flat import Tree
from treegauge.kernels.instructions import prefetch
from treegauge.kernels.packing import Packed, left_of, turn

_LANES, _STRIDE, _DETOUR_STRIDE = 128, 4, 3

# A walker is a node and a ticket. The ticket holds the shuffle that it follows, its lane, and where its row starts.
_LANE_BITS, _ROW_BITS = uint64(16), uint64(24)
_SHUFFLE, _LANE = uint64(65_535), uint64(255)
_WALKER = np.dtype([("ticket", "u8"), ("at", "u4"), ("slot", "u4")])


class Layer(NamedTuple):
    """Shuffles that share no predictor, and so can be followed in one walk. Not for trees with surrogates."""

    shuffle_of: np.ndarray
    """For each slot, the shuffle that moves it, if any does."""
    shifts: np.ndarray
    """Rows × shuffles × outputs: how far the shuffle has moved the row's sums."""
    parted: np.ndarray
    detours: np.ndarray
    arrived: np.ndarray


def new_layer(rows: int, shuffle_of: np.ndarray, shuffles: int, outputs: int) -> Layer:
    detours, arrived = np.empty((2, _LANES * (shuffles + _STRIDE) + 1), _WALKER)
    parted = np.zeros((shuffles, _LANES), np.uint8)
    return Layer(shuffle_of.astype(np.uint16), np.zeros((rows, shuffles, outputs)), parted, detours, arrived)


def walk(
    packed: Packed,
    tree: Tree,
    codes: np.ndarray,
    rows: np.ndarray,
    sums: np.ndarray | None,
    layer: Layer | None = None,
) -> np.ndarray:
    """The leaves that `rows` reach. Their values are added to `sums` (rows × outputs).

    `codes` is rows × slots; with a layer, × 2 again for each code and its donor's.
    """
    leaves, (walkers, arrived) = np.empty(len(rows), np.uint32), np.empty((2, _LANES + 1), _WALKER)
    sums = np.empty((0, 1)) if sums is None else sums
    flat, row_size = codes.reshape(-1), codes[:1].size
    _walk(*packed, tree.value, tree.mixtures, flat, row_size, rows, leaves, sums, walkers, arrived, layer)
    return leaves


@lean_kernel
def _walk(
    nodes: np.ndarray,
    bits: np.ndarray | None,
    tree: Tree | None,
    values: np.ndarray,
    mixtures: np.ndarray,
    codes: np.ndarray,
    row_size: int,
    rows: np.ndarray,
    all_leaves: np.ndarray,
    sums: np.ndarray,
    walkers: np.ndarray,
    arrived: np.ndarray,
    layer: Layer | None,
) -> None:
    for first in range(0, len(rows), _LANES):
        batch, leaves = rows[first : first + _LANES], all_leaves[first : first + _LANES]
        active, queued = uint64(len(batch)), uint64(0)
        for row in rows[first + _LANES : first + 2 * _LANES]:
            for place in range(0, row_size, 32):
                prefetch(codes, row * row_size + place)
        for lane in range(active):
            walkers[lane].at, walkers[lane].ticket = 0, uint64(batch[lane] * row_size) << _ROW_BITS | lane << _LANE_BITS
        while active:
            if layer is None:
                _advance(nodes, bits, tree, codes, walkers[:active])
            else:
                offered = _advance_offering(nodes, bits, tree, codes, walkers[:active], layer.detours, queued)
                queued = _keep_first_partings(nodes, layer, queued, offered, batch)
            active = _set_aside(nodes, bits, values, walkers[:active], arrived[uint64(len(batch)) - active :])
        for walker in arrived[: len(batch)]:
            lane = walker.ticket >> _LANE_BITS & _LANE
            leaves[lane] = walker.at
            if len(sums):
                add_value(sums[batch[lane]], values[walker.at], mixtures, 1.0)
        if layer is not None:
            active = queued
            while active:
                _advance_detours(nodes, bits, tree, codes, layer.detours[:active], layer.shuffle_of)
                active = _set_aside(nodes, bits, values, layer.detours[:active], layer.arrived[queued - active :])
            _shift(layer, layer.arrived[:queued], values, mixtures, batch, leaves)


@step
def _advance(
    nodes: np.ndarray, bits: np.ndarray | None, tree: Tree | None, codes: np.ndarray, walkers: np.ndarray
) -> None:
    for _ in range(_STRIDE):
        for walker in walkers:
            node, row = nodes[walker.at], walker.ticket >> _ROW_BITS
            walker.at = left_of(node, bits) + turn(node, walker.at, codes[row + node.slot], bits, tree, codes, row)
            prefetch(nodes, walker.at)


@step
def _advance_offering(
    nodes: np.ndarray,
    bits: np.ndarray | None,
    tree: Tree | None,
    codes: np.ndarray,
    walkers: np.ndarray,
    detours: np.ndarray,
    offered: np.uint64,
) -> np.uint64:
    for _ in range(_STRIDE):
        for walker in walkers:
            at, ticket = walker.at, walker.ticket
            node, row = nodes[at], ticket >> _ROW_BITS
            slot, left, offer = node.slot, left_of(node, bits), detours[offered]
            side = turn(node, at, codes[row + slot + slot], bits, tree, codes, row)
            other = turn(node, at, codes[row + slot + slot + uint64(1)], bits, tree, codes, row)
            walker.at, offer.at, offer.slot, offer.ticket = left + side, left + other, slot, ticket
            offered += side ^ other
            prefetch(nodes, left + side)
    return offered


@step
def _keep_first_partings(
    nodes: np.ndarray, layer: Layer, queued: np.uint64, offered: np.uint64, batch: np.ndarray
) -> np.uint64:
    for offer in layer.detours[queued:offered]:
        at, ticket, shuffle = offer.at, offer.ticket, uint64(layer.shuffle_of[offer.slot])
        detour, lane = layer.detours[queued], ticket >> _LANE_BITS & _LANE
        detour.at, detour.ticket = at, ticket | shuffle
        queued += uint64(1) ^ uint64(layer.parted[shuffle, lane])
        layer.parted[shuffle, lane] = 1
        prefetch(nodes, at)
        prefetch(layer.shifts, (batch[lane] * uint64(layer.shifts.shape[1]) + shuffle) * uint64(layer.shifts.shape[2]))
    return queued


@step
def _advance_detours(
    nodes: np.ndarray,
    bits: np.ndarray | None,
    tree: Tree | None,
    codes: np.ndarray,
    detours: np.ndarray,
    shuffle_of: np.ndarray,
) -> None:
    for _ in range(_DETOUR_STRIDE):
        for walker in detours:
            node, row = nodes[walker.at], walker.ticket >> _ROW_BITS
            is_donated = uint64(shuffle_of[node.slot] == uint16(walker.ticket))
            code = codes[row + node.slot + node.slot + is_donated]
            walker.at = left_of(node, bits) + turn(node, walker.at, code, bits, tree, codes, row)
            prefetch(nodes, walker.at)


@step
def _set_aside(
    nodes: np.ndarray, bits: np.ndarray | None, values: np.ndarray, walkers: np.ndarray, arrived: np.ndarray
) -> np.uint64:
    """Move those at a leaf to `arrived`, and return how many remain."""
    kept = uint64(0)
    for i in range(uint64(len(walkers))):
        at, ticket = walkers[i].at, walkers[i].ticket
        walkers[kept].at, walkers[kept].ticket, arrived[i - kept].at, arrived[i - kept].ticket = at, ticket, at, ticket
        is_inner = uint64(left_of(nodes[at], bits) != at)
        prefetch(values, at * uint64(values.shape[1]) & is_inner - uint64(1))
        kept += is_inner
    return kept


@step
def _shift(
    layer: Layer, arrived: np.ndarray, values: np.ndarray, mixtures: np.ndarray, batch: np.ndarray, leaves: np.ndarray
) -> None:
    # Many detours end in the same vote. Dropping them first spares their misses in `shifts`.
    changed = uint64(0)
    for walker in arrived:
        at, ticket = walker.at, walker.ticket
        lane = ticket >> _LANE_BITS & _LANE
        layer.parted[ticket & _SHUFFLE, lane] = 0
        arrived[changed].at, arrived[changed].ticket = at, ticket
        changed += uint64((values[at, 0] != values[leaves[lane], 0]) | (values.shape[1] > 1))
    for walker in arrived[:changed]:
        lane = walker.ticket >> _LANE_BITS & _LANE
        shifts = layer.shifts[batch[lane], walker.ticket & _SHUFFLE]
        if len(shifts) == 1:
            shifts[0] += values[walker.at, 0] - values[leaves[lane], 0]
        else:
            add_value(shifts, values[walker.at], mixtures, 1.0)
            add_value(shifts, values[leaves[lane]], mixtures, -1.0)


@inlined
def add_value(sums: np.ndarray, value: np.ndarray, mixtures: np.ndarray, sign: float) -> None:
    """Add one node's value, in any of a tree's forms, to one row's outputs."""
    if len(sums) == 1:
        sums[0] += sign * value[0]
    elif len(value) == 1 and value[0] >= 0:
        sums[np.uint32(value[0])] += sign
    elif len(value) == 1:
        start = uint64(-value[0])
        for pair in range(uint64(mixtures[start - uint64(1)])):
            at = start + pair + pair
            sums[np.uint32(mixtures[at])] += sign * mixtures[at + uint64(1)]
    else:
        for output in range(len(value)):
            sums[output] += sign * value[output]
