"""Trees and rows in the form that the walk reads. It is derived from the flat tree, and never saved.

The walk waits mostly for nodes to arrive from memory, so a node takes 8 bytes wherever it can. In a tree with subsets,
every split is a run of bits, one for each code, set where it goes right. The ordered splits share one run: as many
clear bits as there are codes, and then as many set ones.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import int64, uint32, uint64

from treegauge.kernels.compiled import inlined, lean_kernel
from treegauge.kernels.flat import MISSING_LEFT, SUBSET, Tree
from treegauge.kernels.routing import UNPLACED, side_of

# A leaf is its own left child and sends every code left, so a row that has arrived stays where it is.
# With bits, a narrow node has no `cut`, and `first_bit` and `left` take three bytes each.
_FIELDS = ["slot", "cut", "first_bit", "left"]
_NARROW = np.dtype({"names": _FIELDS, "formats": ["u2", "u2", "u4", "u4"], "offsets": [0, 2, 2, 4]})
_WIDE = np.dtype({"names": _FIELDS, "formats": ["u4", "u4", "u4", "u4"], "offsets": [0, 4, 4, 8]})

_CODES, _MOST_LEVELS, _THREE_BYTES = 2**16, 1_024, 2**24 - 1
# In the place of `first_bit`: the flat tree has to be asked.
_LOOK_UP = _THREE_BYTES


class Slots(NamedTuple):
    """A row's codes, and again those of predictors with gaps, filled in. So one comparison settles a split."""

    codes: np.ndarray
    """Rows × slots."""
    filled: np.ndarray
    """For each predictor, the slot in which a missing number is 0, and a missing level follows the last."""


class Packed(NamedTuple):
    nodes: np.ndarray
    bits: np.ndarray | None
    tree: Tree | None
    """Only where some splits are looked up: those with surrogates or many levels, or all if there are no bits."""


def lay_out(codes: np.ndarray, level_counts: np.ndarray) -> Slots:
    """From predictors × rows."""
    width, missing = len(codes), np.iinfo(codes.dtype).max
    gapped = np.flatnonzero(codes.max(axis=1, initial=0) == missing)
    by_row, filled = np.empty((codes.shape[1], width + len(gapped)), codes.dtype), np.arange(width)
    fillings = level_counts[gapped, None].astype(codes.dtype)
    by_row[:, :width], by_row[:, width:] = codes.T, np.where(codes[gapped] == missing, fillings, codes[gapped]).T
    filled[gapped] = width + np.arange(len(gapped))
    return Slots(by_row, filled)


def pack(tree: Tree, level_counts: np.ndarray, slots: Slots) -> Packed:
    is_narrow = slots.codes.dtype == np.uint16
    nodes = np.empty(len(tree.left), _NARROW if is_narrow else _WIDE)
    _pack_cuts(tree, slots.filled, nodes)
    if not (len(tree.subsets) or len(tree.surrogate)):
        return Packed(nodes, None, None)
    if not is_narrow or len(nodes) > _THREE_BYTES:
        nodes["slot"] = tree.predictor[: len(nodes)]
        return Packed(nodes, None, tree)
    # An entry of `subsets` takes two words at least.
    most = min(len(tree.subsets) // 2, len(nodes)) * (1 + min(level_counts.max(), _MOST_LEVELS))
    bits = np.empty(min(2 * _CODES + most, _THREE_BYTES) // 64 + 1, np.uint64)
    bits[: _CODES // 64], bits[_CODES // 64 : 2 * _CODES // 64] = 0, 2**64 - 1
    return Packed(nodes, bits, tree if _pack_bits(tree, level_counts, slots.filled, nodes, bits) else None)


@lean_kernel
def _pack_cuts(tree: Tree, filled: np.ndarray, nodes: np.ndarray) -> None:
    for at in range(len(nodes)):
        left, predictor = tree.left[at], tree.predictor[at]
        is_cut = -int64((left != 0) & (tree.flags[at] & SUBSET == 0))
        twin = (filled[predictor] - predictor) & is_cut & -int64(tree.flags[at] & MISSING_LEFT)
        nodes[at].slot, nodes[at].cut, nodes[at].left = predictor + twin, tree.cut[at] | ~is_cut, max(left, at)


@lean_kernel
def _pack_bits(tree: Tree, level_counts: np.ndarray, filled: np.ndarray, nodes: np.ndarray, bits: np.ndarray) -> bool:
    """Returns whether any node has to be looked up."""
    used, looks_up = 2 * _CODES, False
    for at in range(len(nodes)):
        node, has_surrogate = nodes[at], len(tree.surrogate) and tree.surrogate[at]
        first, left = _CODES - 1 - int64(node.cut), int64(node.left)
        if (has_surrogate or tree.flags[at] & SUBSET) and tree.left[at]:
            predictor, entry = tree.predictor[at], tree.cut[at]
            levels = level_counts[predictor]
            if has_surrogate or levels > _MOST_LEVELS or used + levels >= _LOOK_UP:
                node.slot, first, looks_up = predictor, _LOOK_UP, True
            else:
                # Filling whole words runs on into bits that the next subset sets anew.
                usual = uint64(0) - uint64(not tree.flags[at] & MISSING_LEFT)
                kept = ~(~uint64(0) << uint64(used & 63))
                bits[used >> 6] = bits[used >> 6] & kept | usual & ~kept
                for word in range((used >> 6) + 1, ((used + levels) >> 6) + 1):
                    bits[word] = usual
                for item in tree.subsets[entry + 1 : entry + 1 + tree.subsets[entry]]:
                    bit = used + (item >> 1)
                    bits[bit >> 6] ^= (uint64(item) ^ usual) << uint64(63) >> uint64(63 - (bit & 63))
                node.slot, first, used = filled[predictor], used, used + levels + 1
        node.cut, node.left = first, left << 8 | first >> 16
    return looks_up


@inlined
def left_of(node: Any, bits: np.ndarray | None) -> np.uint32:
    return node.left if bits is None else uint32(node.left >> uint32(8))


@inlined
def turn(
    node: Any, at: int, code: int, bits: np.ndarray | None, tree: Tree | None, codes: np.ndarray, row: np.uint64
) -> np.uint64:
    """1 to go right. `codes[row:]` are the row's own, for surrogates."""
    first = uint64(node.first_bit) & uint64(_THREE_BYTES)
    if tree is not None:  # noqa: SIM102 (Numba drops only a test that stands alone)
        if tree.left[at] != 0 if bits is None else first == _LOOK_UP:
            split, missing = int64(at), np.iinfo(codes.dtype).max
            side = side_of(code, missing, tree.flags[split], tree.cut[split], tree.subsets)
            while side == UNPLACED and len(tree.surrogate) and tree.surrogate[split]:
                split = int64(tree.surrogate[split])
                standin = codes[row + uint64(tree.predictor[split])]
                side = side_of(standin, missing, tree.flags[split], tree.cut[split], tree.subsets)
            return uint64(not tree.flags[at] & MISSING_LEFT) if side == UNPLACED else uint64(side)
    if bits is None:
        return uint64(code > node.cut)
    bit = first + uint64(code)
    return bits[bit >> uint64(6)] >> (bit & uint64(63)) & uint64(1)
