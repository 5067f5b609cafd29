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


class Layer(NamedTuple):
    """Shuffles that share no predictor, and so can be followed in one walk. Not for trees with surrogates."""

    donated: np.ndarray
    """Rows × predictors: the codes under the shuffles."""
    shuffle_of: np.ndarray
    """For each predictor, the shuffle that moves it, if any does."""
    shifts: np.ndarray
    """Rows × shuffles × outputs: how far the shuffle has moved the row's sums."""
    parted: np.ndarray
    detours: np.ndarray
    arrived: np.ndarray


def new_layer(donated: np.ndarray, shuffle_of: np.ndarray, shuffles: int, outputs: int) -> Layer:
    # `shuffles` stands for no shuffle, so every array by shuffle has room for one more.
    detours, arrived = np.empty((2, _LANES * shuffles + 1, 4), np.uint32)
    shifts, parted = np.zeros((len(donated), shuffles, outputs)), np.zeros((_LANES, shuffles + 1), np.uint8)
    return Layer(donated, shuffle_of.astype(np.uint32), shifts, parted, detours, arrived)


def walk(
    packed: tuple[np.ndarray, Extras | None],
    values: np.ndarray,
    codes: np.ndarray,
    rows: np.ndarray,
    sums: np.ndarray | None,
    layer: Layer | None = None,
) -> np.ndarray:
    """The leaves that `rows` of `codes` (rows × predictors) reach. Their values are added to `sums` (rows × outputs).

    Where `values` has one column and there are more outputs, it holds the output to add 1 to.
    """
    leaves, lanes = np.empty(len(rows), np.uint32), np.empty((_LANES, 2), np.uint32)
    sums = np.empty((0, 1)) if sums is None else sums
    _walk(*packed, values, codes, np.iinfo(codes.dtype).max, rows, leaves, sums, lanes, layer)
    return leaves


@lean_kernel
def _walk(
    nodes: np.ndarray,
    extras: Extras | None,
    values: np.ndarray,
    codes: np.ndarray,
    missing: int,
    rows: np.ndarray,
    all_leaves: np.ndarray,
    sums: np.ndarray,
    lanes: np.ndarray,
    layer: Layer | None,
) -> None:
    for first in range(0, len(rows), _LANES):
        batch, leaves = rows[first : first + _LANES], all_leaves[first : first + _LANES]
        active, queued = uint64(len(batch)), uint64(0)
        for lane in range(len(batch)):
            lanes[lane, 0], lanes[lane, 1] = lane, 0
        while active:
            kept = uint64(0)
            for i in range(active):
                lane, at = lanes[i, 0], lanes[i, 1]
                node, row = nodes[at], codes[batch[lane]]
                left, predictor = uint64(node.link) & uint64(CHILD), node.predictor
                side = turn(node, at, row[predictor], missing, extras, row)
                if layer is not None:
                    other = turn(node, at, layer.donated[batch[lane], predictor], missing, extras, row)
                    shuffle = layer.shuffle_of[predictor]
                    parted = uint64(layer.parted[lane, shuffle])
                    parts = uint64(left != 0) & (side ^ other) & ~parted
                    layer.parted[lane, shuffle] = parted | parts
                    detour = layer.detours[queued]
                    detour[0], detour[1], detour[2] = lane, left + other, shuffle
                    queued += parts
                leaves[lane] = at
                lanes[kept, 0], lanes[kept, 1] = lane, left + side
                kept += uint64(left != 0)
            active = kept
        for lane in range(len(batch) if len(sums) else 0):
            _add(sums[batch[lane]], values[leaves[lane]], 1.0)
        if layer is not None:
            for i in range(_follow_detours(nodes, extras, codes, missing, batch, layer, queued)):
                lane, at, shuffle = layer.arrived[i, 0], layer.arrived[i, 1], layer.arrived[i, 2]
                layer.parted[lane, shuffle] = 0
                shifts = layer.shifts[batch[lane], shuffle]
                if len(shifts) == 1:
                    shifts[0] += values[at, 0] - values[leaves[lane], 0]
                else:
                    _add(shifts, values[at], 1.0)
                    _add(shifts, values[leaves[lane]], -1.0)


@inlined
def _follow_detours(
    nodes: np.ndarray,
    extras: Extras | None,
    codes: np.ndarray,
    missing: int,
    batch: np.ndarray,
    layer: Layer,
    queued: int,
) -> np.uint64:
    detours, arrived, done = layer.detours, layer.arrived, uint64(0)
    while queued:
        kept = uint64(0)
        for i in range(queued):
            lane, at, shuffle = detours[i, 0], detours[i, 1], detours[i, 2]
            node, row = nodes[at], codes[batch[lane]]
            left, predictor = uint64(node.link) & uint64(CHILD), node.predictor
            own, donated = uint64(row[predictor]), uint64(layer.donated[batch[lane], predictor])
            code = own ^ ((own ^ donated) * uint64(layer.shuffle_of[predictor] == shuffle))
            side = turn(node, at, np.int64(code), missing, extras, row)
            detours[kept, 0], detours[kept, 1], detours[kept, 2] = lane, left + side, shuffle
            arrived[done, 0], arrived[done, 1], arrived[done, 2] = lane, at, shuffle
            kept += uint64(left != 0)
            done += uint64(left == 0)
        queued = kept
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
