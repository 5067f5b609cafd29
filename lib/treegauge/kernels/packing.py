"""A tree in the form that the walk reads. It is derived from the flat tree, and never saved."""

from typing import Any, NamedTuple

import numpy as np
from numba import int64, uint64

from treegauge.kernels.compiled import inlined, lean_kernel
from treegauge.kernels.flat import MISSING_LEFT, SUBSET, Tree
from treegauge.kernels.routing import UNPLACED, side_of

_NARROW = np.dtype([("predictor", "u2"), ("cut", "u2"), ("link", "u4")])
_WIDE = np.dtype([("predictor", "u4"), ("cut", "u4"), ("link", "u4")])

# A link holds the left child, and above it what kind of split this is.
CHILD = 2**29 - 1
_BY_LOOKUP, _BY_BITS, _WRAPS = 29, 30, 31
_MOST_BITS = 1_024


class Extras(NamedTuple):
    """What subsets and surrogates need. A tree with neither has 8-byte nodes and no extras."""

    tree: Tree
    bits: np.ndarray
    """For a subset of few levels, a bit for missing and then one for each level, set where it goes right."""


def pack(tree: Tree, level_counts: np.ndarray, code_type: np.dtype) -> tuple[np.ndarray, Extras | None]:
    size = len(tree.left)
    is_plain = code_type == np.uint16 and not len(tree.subsets) and not len(tree.surrogate)
    nodes = np.empty(size, _NARROW if is_plain else _WIDE)
    counts = (
        level_counts[tree.predictor[:size][tree.flags[:size] & SUBSET > 0]] if len(tree.subsets) else level_counts[:0]
    )
    bits = np.zeros(min((counts[counts <= _MOST_BITS] + 1).sum(), 2**32 - 2 * _MOST_BITS) // 64 + 2, np.uint64)
    _pack(tree, level_counts, nodes, bits)
    return nodes, None if is_plain else Extras(tree, bits)


@lean_kernel
def _pack(tree: Tree, level_counts: np.ndarray, nodes: np.ndarray, bits: np.ndarray) -> None:
    for at in range(len(nodes)):
        # A leaf sends every code left, so that no shuffle parts there.
        inner, wraps = -int64(tree.left[at] != 0), tree.flags[at] & MISSING_LEFT
        nodes[at].predictor, nodes[at].cut = tree.predictor[at] & inner, (tree.cut[at] + wraps) | ~inner
        nodes[at].link = tree.left[at] | wraps << _WRAPS
    used = 0
    for at in range(len(nodes) if len(tree.subsets) or len(tree.surrogate) else 0):
        has_surrogate = len(tree.surrogate) and tree.surrogate[at]
        if not tree.left[at] or not (has_surrogate or tree.flags[at] & SUBSET):
            continue
        levels, entry = level_counts[tree.predictor[at]], tree.cut[at]
        if has_surrogate or levels > _MOST_BITS or used + levels >= 64 * len(bits):
            nodes[at].link = tree.left[at] | 1 << _BY_LOOKUP
            continue
        nodes[at].link, nodes[at].cut = tree.left[at] | 1 << _BY_BITS | 1 << _WRAPS, used
        usual, first, used = uint64(not tree.flags[at] & MISSING_LEFT), used, used + levels + 1
        bit = first
        while usual and bit < used:
            span = min(64 - bit % 64, used - bit)
            bits[bit >> 6] |= ~uint64(0) >> uint64(64 - span) << uint64(bit % 64)
            bit += span
        for item in tree.subsets[entry + 1 : entry + 1 + tree.subsets[entry]]:
            bit = first + 1 + (item >> 1)
            bits[bit >> 6] ^= (uint64(item & 1) ^ usual) << uint64(bit % 64)


@inlined
def turn(
    node: Any, at: int, code: int, missing: int, extras: Extras | None, codes: np.ndarray, row: np.uint64
) -> np.uint64:
    """1 to go right. Adding 1 wraps the missing code round to 0, which sends it left without a branch."""
    link = uint64(node.link)
    shifted = (uint64(code) + (link >> uint64(_WRAPS))) & uint64(missing)
    if extras is None:
        return uint64(shifted > node.cut)
    if link >> uint64(_BY_LOOKUP) & uint64(1):
        tree, split = extras.tree, int64(at)
        side = side_of(code, missing, tree.flags[split], tree.cut[split], tree.subsets)
        while side == UNPLACED and len(tree.surrogate) and tree.surrogate[split]:
            split = int64(tree.surrogate[split])
            standin = codes[row + uint64(tree.predictor[split])]
            side = side_of(standin, missing, tree.flags[split], tree.cut[split], tree.subsets)
        return uint64(not tree.flags[at] & MISSING_LEFT) if side == UNPLACED else uint64(side)
    by_bits = link >> uint64(_BY_BITS) & uint64(1)
    bit = (node.cut + shifted) * by_bits
    listed = extras.bits[bit >> uint64(6)] >> (bit & uint64(63))
    return (listed & by_bits) | (uint64(shifted > node.cut) & ~by_bits)
