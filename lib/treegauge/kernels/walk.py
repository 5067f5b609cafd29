"""The one walk: for predictions, leaves and permutation importance.

Many rows advance in lock step, so that their cache misses overlap. A shuffled value matters only from the first node
where it turns the other way. There a detour is queued, and the detours then advance in lock step too.
"""

from typing import NamedTuple

import numpy as np
from numba import uint64

from treegauge.kernels.compiled import inlined, lean_kernel
from treegauge.kernels.packing import CHILD, Extras, turn

_LANES = 128

# A walker is one word, which one store moves: its node, then its lane, then the shuffle that it follows.
_NODE, _LANE, _LANE_BITS, _SHUFFLE_BITS = uint64(2**32 - 1), uint64(255), uint64(32), uint64(40)


class Layer(NamedTuple):
    """Shuffles that share no predictor, and so can be followed in one walk. Not for trees with surrogates."""

    shuffle_of: np.ndarray
    """For each predictor, the shuffle that moves it, if any does."""
    shifts: np.ndarray
    """Rows × shuffles × outputs: how far the shuffle has moved the row's sums."""
    parted: np.ndarray
    detours: np.ndarray
    arrived: np.ndarray


def new_layer(rows: int, shuffle_of: np.ndarray, shuffles: int, outputs: int) -> Layer:
    detours, arrived = np.empty((2, _LANES * (shuffles + 1) + 1), np.uint64)
    parted = np.zeros((int(_LANE) + 1) * shuffles, np.uint8)
    return Layer(shuffle_of.astype(np.uint32), np.zeros((rows, shuffles, outputs)), parted, detours, arrived)


def walk(
    packed: tuple[np.ndarray, Extras | None],
    values: np.ndarray,
    codes: np.ndarray,
    rows: np.ndarray,
    sums: np.ndarray | None,
    layer: Layer | None = None,
) -> np.ndarray:
    """The leaves that `rows` reach. Their values are added to `sums` (rows × outputs).

    `codes` is rows × predictors; with a layer, × 2 again for each code and its donor's.
    Where `values` has one column and there are more outputs, it holds the output to add 1 to.
    """
    leaves, (walkers, offsets) = np.empty(len(rows), np.uint32), np.empty((2, _LANES), np.uint64)
    sums = np.empty((0, 1)) if sums is None else sums
    row_size, missing = codes[:1].size, np.iinfo(codes.dtype).max
    _walk(*packed, values, codes.reshape(-1), row_size, missing, rows, leaves, sums, walkers, offsets, layer)
    return leaves


@lean_kernel
def _walk(
    nodes: np.ndarray,
    extras: Extras | None,
    values: np.ndarray,
    codes: np.ndarray,
    row_size: int,
    missing: int,
    rows: np.ndarray,
    all_leaves: np.ndarray,
    sums: np.ndarray,
    walkers: np.ndarray,
    offsets: np.ndarray,
    layer: Layer | None,
) -> None:
    for first in range(0, len(rows), _LANES):
        batch, leaves = rows[first : first + _LANES], all_leaves[first : first + _LANES]
        active, queued = uint64(len(batch)), uint64(0)
        for lane in range(len(batch)):
            walkers[lane], offsets[lane] = uint64(lane) << _LANE_BITS, batch[lane] * row_size
        while active:
            kept, offered = uint64(0), queued
            for i in range(active):
                at, lane = walkers[i] & _NODE, walkers[i] >> _LANE_BITS
                node, row = nodes[at], offsets[lane]
                left, predictor = uint64(node.link) & uint64(CHILD), uint64(node.predictor)
                place = row + predictor if layer is None else row + predictor + predictor
                side = turn(node, at, codes[place], missing, extras, codes, row)
                onward = lane << _LANE_BITS | left
                if layer is not None:
                    other = turn(node, at, codes[place + uint64(1)], missing, extras, codes, row)
                    layer.detours[offered] = (onward + other) | predictor << _SHUFFLE_BITS
                    offered += side ^ other
                leaves[lane], walkers[kept] = at, onward + side
                kept += uint64(left != 0)
            active = kept
            if layer is not None:
                queued = _keep_first_partings(layer, queued, offered)
        for lane in range(len(batch) if len(sums) else 0):
            _add(sums[batch[lane]], values[leaves[lane]], 1.0)
        if layer is not None:
            for walker in layer.arrived[: _follow_detours(nodes, extras, codes, missing, offsets, layer, queued)]:
                at, lane, shuffle = walker & _NODE, walker >> _LANE_BITS & _LANE, walker >> _SHUFFLE_BITS
                layer.parted[walker >> _LANE_BITS] = 0
                shifts = layer.shifts[batch[lane], shuffle]
                if len(shifts) == 1:
                    shifts[0] += values[at, 0] - values[leaves[lane], 0]
                else:
                    _add(shifts, values[at], 1.0)
                    _add(shifts, values[leaves[lane]], -1.0)


@inlined
def _keep_first_partings(layer: Layer, queued: np.uint64, offered: np.uint64) -> np.uint64:
    """An offered detour names its predictor. A kept one names its shuffle, and is the first for that and its lane."""
    for i in range(queued, offered):
        offer = layer.detours[i]
        predictor = offer >> _SHUFFLE_BITS
        detour = offer ^ (predictor ^ uint64(layer.shuffle_of[predictor])) << _SHUFFLE_BITS
        layer.detours[queued] = detour
        queued += uint64(1) ^ uint64(layer.parted[detour >> _LANE_BITS])
        layer.parted[detour >> _LANE_BITS] = 1
    return queued


@inlined
def _follow_detours(
    nodes: np.ndarray,
    extras: Extras | None,
    codes: np.ndarray,
    missing: int,
    offsets: np.ndarray,
    layer: Layer,
    queued: np.uint64,
) -> np.uint64:
    detours, arrived, done = layer.detours, layer.arrived, uint64(0)
    while queued:
        kept = uint64(0)
        for i in range(queued):
            detour = detours[i]
            at = detour & _NODE
            node, row = nodes[at], offsets[detour >> _LANE_BITS & _LANE]
            left, predictor = uint64(node.link) & uint64(CHILD), uint64(node.predictor)
            is_donated = uint64(layer.shuffle_of[predictor] == detour >> _SHUFFLE_BITS)
            side = turn(node, at, codes[row + predictor + predictor + is_donated], missing, extras, codes, row)
            detours[kept], arrived[done + i - kept] = detour - at + left + side, detour
            kept += uint64(left != 0)
        done, queued = done + queued - kept, kept
    return done


@inlined
def _add(sums: np.ndarray, value: np.ndarray, sign: float) -> None:
    if len(sums) == 1:
        sums[0] += sign * value[0]
    elif len(value) == 1:
        sums[np.uint32(value[0])] += sign
    else:
        for output in range(len(value)):
            sums[output] += sign * value[output]
