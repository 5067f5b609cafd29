"""Trees and rows in the form that the walk reads. It is derived from the flat tree, and never saved."""

from typing import Any, NamedTuple

import numpy as np
from numba import int64, uint64
from numba.cpython.unsafe.numbers import leading_zeros

from treegauge.kernels.compiled import inlined, lean_kernel
from treegauge.kernels.flat import MISSING_LEFT, SUBSET, Tree
from treegauge.kernels.routing import UNPLACED, side_of

# A leaf is its own left child and sends every code left, so a row that has arrived stays where it is.
_NARROW = np.dtype([("slot", "u2"), ("cut", "u2"), ("left", "u4")])
_WIDE = np.dtype([("slot", "u2"), ("mask", "u2"), ("cut", "u4"), ("left", "u4"), ("first_bit", "u4")])

_MOST_LEVELS, _MOST_BITS = 1_024, 2**31
# In the place of `mask`: the flat tree has to be asked.
_LOOK_UP = 65_535


class Slots(NamedTuple):
    """A row's codes, and again those of predictors with gaps, with missing as 0. So one comparison settles a split."""

    codes: np.ndarray
    """Rows × slots."""
    missing_left: np.ndarray
    """For each predictor, the slot for splits that send missing values left."""


class Packed(NamedTuple):
    nodes: np.ndarray
    bits: np.ndarray | None
    """For a subset of few levels, a bit for each code under its mask, set where it goes right. The last is missing."""
    tree: Tree | None
    """Only where surrogates or subsets of many levels need it."""


def lay_out(codes: np.ndarray, level_counts: np.ndarray) -> Slots:
    """From predictors × rows."""
    width, missing = len(codes), np.iinfo(codes.dtype).max
    gapped = np.flatnonzero((codes.max(axis=1, initial=0) == missing) & (level_counts == 0))
    by_row, missing_left = np.empty((codes.shape[1], width + len(gapped)), codes.dtype), np.arange(width)
    by_row[:, :width], by_row[:, width:] = codes.T, np.where(codes[gapped] == missing, 0, codes[gapped]).T
    missing_left[gapped] = width + np.arange(len(gapped))
    return Slots(by_row, missing_left)


def pack(tree: Tree, level_counts: np.ndarray, slots: Slots) -> Packed:
    is_narrow = slots.codes.dtype == np.uint16 and not len(tree.subsets) and not len(tree.surrogate)
    nodes = np.empty(len(tree.left), _NARROW if is_narrow else _WIDE)
    _pack_cuts(tree, slots.missing_left, nodes)
    if is_narrow:
        return Packed(nodes, None, None)
    # An entry of `subsets` takes two words at least.
    most = min(len(tree.subsets) // 2, len(nodes)) * 2 * min(level_counts.max(), _MOST_LEVELS)
    bits = np.empty(min(most, _MOST_BITS) // 64 + 2, np.uint64)
    return Packed(nodes, bits, tree if _pack_subsets(tree, level_counts, nodes, bits) else None)


@lean_kernel
def _pack_cuts(tree: Tree, missing_left: np.ndarray, nodes: np.ndarray) -> None:
    for at in range(len(nodes)):
        left, predictor = tree.left[at], tree.predictor[at]
        is_cut = -int64((left != 0) & (tree.flags[at] & SUBSET == 0))
        twin = (missing_left[predictor] - predictor) & is_cut & -int64(tree.flags[at] & MISSING_LEFT)
        nodes[at].slot, nodes[at].cut, nodes[at].left = predictor + twin, tree.cut[at] | ~is_cut, max(left, at)


@lean_kernel
def _pack_subsets(tree: Tree, level_counts: np.ndarray, nodes: np.ndarray, bits: np.ndarray) -> bool:
    """Returns whether any node has to be looked up. An ordered split reads the first bit, which is clear."""
    used, looks_up, bits[0] = 1, False, 0
    for at in range(len(nodes)):
        nodes[at].mask, nodes[at].first_bit = 0, 0
        has_surrogate = len(tree.surrogate) and tree.surrogate[at]
        if not (has_surrogate or tree.flags[at] & SUBSET) or not tree.left[at]:
            continue
        levels, entry = level_counts[tree.predictor[at]], tree.cut[at]
        mask = (1 << 64 - leading_zeros(levels)) - 1
        if has_surrogate or levels > _MOST_LEVELS or used + mask >= _MOST_BITS:
            nodes[at].slot, nodes[at].mask, looks_up = tree.predictor[at], _LOOK_UP, True
            continue
        # Filling whole words runs on into bits that the next subset sets anew.
        usual, kept = uint64(0) - uint64(not tree.flags[at] & MISSING_LEFT), ~(~uint64(0) << uint64(used & 63))
        bits[used >> 6] = bits[used >> 6] & kept | usual & ~kept
        for word in range((used >> 6) + 1, ((used + mask) >> 6) + 1):
            bits[word] = usual
        for item in tree.subsets[entry + 1 : entry + 1 + tree.subsets[entry]]:
            bit = used + (item >> 1)
            bits[bit >> 6] ^= (uint64(item) ^ usual) << uint64(63) >> uint64(63 - (bit & 63))
        nodes[at].mask, nodes[at].first_bit, used = mask, used, used + mask + 1
    return looks_up


@inlined
def turn(
    node: Any, at: int, code: int, bits: np.ndarray | None, tree: Tree | None, codes: np.ndarray, row: np.uint64
) -> np.uint64:
    """1 to go right. `codes[row:]` are the row's own, for surrogates."""
    if tree is not None:  # noqa: SIM102 (Numba drops only a test that stands alone)
        if node.mask == _LOOK_UP:
            split, missing = int64(at), np.iinfo(codes.dtype).max
            side = side_of(code, missing, tree.flags[split], tree.cut[split], tree.subsets)
            while side == UNPLACED and len(tree.surrogate) and tree.surrogate[split]:
                split = int64(tree.surrogate[split])
                standin = codes[row + uint64(tree.predictor[split])]
                side = side_of(standin, missing, tree.flags[split], tree.cut[split], tree.subsets)
            return uint64(not tree.flags[at] & MISSING_LEFT) if side == UNPLACED else uint64(side)
    if bits is None:
        return uint64(code > node.cut)
    bit = uint64(node.first_bit) + (uint64(code) & uint64(node.mask))
    return (bits[bit >> uint64(6)] >> (bit & uint64(63)) & uint64(1)) + uint64(code > node.cut)
