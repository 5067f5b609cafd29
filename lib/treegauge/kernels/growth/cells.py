"""A node's rows in the order of one predictor, missing last, at a cost that follows the rows and not the bins.

Rows are counted in slots. In a dense node, which has rows for most bins, a code is its own slot. In any other the slot
is the code's rank among those present, so that no empty bin is visited and the slots stay in the processor's cache.
"""

import numpy as np
from numba import int64, uint32, uint64
from numba.cpython.unsafe.numbers import trailing_zeros

from treegauge.kernels.compiled import inlined
from treegauge.kernels.growth.state import FEW, MISSING, Cells
from treegauge.kernels.instructions import add_pair, copy_pair, count_below, count_bits, prefetch

_FEW_BINS, _AHEAD = 512, 16


@inlined
def few_cells(column: np.ndarray, rows: np.ndarray, terms: np.ndarray, tallies: np.ndarray | None, cells: Cells) -> int:
    """A cell for each of at most FEW rows."""
    keys = cells.gathered
    for i in range(FEW):
        keys[i] = 2**31 - 1
    for i in range(len(rows)):
        keys[i] = column[rows[i]] * FEW + i
    for i in range(len(rows)):
        key = keys[i]
        if len(rows) <= 8:
            place = count_below(keys, key, 8)
        else:
            place = count_below(keys, key, 16) if len(rows) <= 16 else count_below(keys, key, FEW)
        cells.code[place] = uint32(key) // FEW
        copy_pair(cells.terms, place, terms, i)
        if tallies is not None:
            cells.tally[place] = tallies[i]
    return len(rows)


@inlined
def merged_cells(
    column: np.ndarray, bins: int, rows: np.ndarray, terms: np.ndarray, tallies: np.ndarray | None, cells: Cells
) -> int:
    """A cell for each code, with the sums of its rows' terms."""
    is_dense = 2 * len(rows) > bins
    slots = bins + 1 if is_dense else _rank_codes(column, bins, rows, cells)
    for slot in range(uint64(slots)):
        cells.terms[slot, 0] = cells.terms[slot, 1] = 0.0
        if tallies is not None:
            cells.tally[slot] = 0
    if not is_dense:
        for i in range(len(rows)):
            code = uint64(uint32(cells.gathered[i]))
            slot = _rank(cells, code)
            cells.code[slot] = code
            add_pair(cells.terms, slot, terms, i)
            if tallies is not None:
                cells.tally[slot] += tallies[i]
        return slots

    for i in range(len(rows)):
        slot = min(uint64(column[rows[i]]), uint64(bins))
        add_pair(cells.terms, slot, terms, i)
        if tallies is not None:
            cells.tally[slot] += tallies[i]
    count = uint64(0)
    for slot in range(uint64(slots)):
        weight, cells.code[count] = cells.terms[slot, 0], slot if slot < uint64(bins) else uint64(MISSING)
        copy_pair(cells.terms, count, cells.terms, slot)
        if tallies is not None:
            cells.tally[count] = cells.tally[slot]
        count += uint64(weight > 0)
    return int64(count)


@inlined
def sorted_cells(
    column: np.ndarray, bins: int, rows: np.ndarray, terms: np.ndarray, tallies: np.ndarray | None, cells: Cells
) -> int:
    """A cell for each row, by a stable counting sort."""
    is_dense = 2 * len(rows) > bins
    counts = cells.counts[: bins + 1 if is_dense else _rank_codes(column, bins, rows, cells)]
    counts[:] = 0
    for i in range(len(rows)):
        code = uint64(column[rows[i]]) if is_dense else uint64(uint32(cells.gathered[i]))
        slot = min(code, uint64(bins)) if is_dense else _rank(cells, code)
        # The slot and the code share one word.
        cells.gathered[i] = slot << uint64(16) | code
        counts[slot] += 1
    before = 0
    for slot in range(len(counts)):
        counts[slot], before = before, before + counts[slot]
    for i in range(len(rows)):
        # Writes that miss the cache wait for one another, but their prefetches do not.
        later = counts[uint32(cells.gathered[min(i + _AHEAD, len(rows) - 1)]) >> 16]
        prefetch(cells.terms, 2 * later)
        prefetch(cells.code, later)
        both = uint64(uint32(cells.gathered[i]))
        place = counts[both >> uint64(16)]
        counts[both >> uint64(16)] = place + 1
        cells.code[place] = both
        copy_pair(cells.terms, place, terms, i)
        if tallies is not None:
            cells.tally[place] = tallies[i]
    return len(rows)


@inlined
def _rank_codes(column: np.ndarray, bins: int, rows: np.ndarray, cells: Cells) -> int:
    """Gather the rows' codes, prepare `_rank` for them, and return how many differ."""
    occupied, count = cells.occupied, uint64(0)
    for i in range(len(rows)):
        cells.gathered[i] = column[rows[i]]
    for i in range(len(rows)):
        code = uint64(uint32(cells.gathered[i]))
        occupied[code >> uint64(6)] |= uint64(1) << (code & uint64(63))
    # Of many words, only those that have a bit set are visited, 64 words to a page.
    if bins <= _FEW_BINS:
        for word in range(uint64((bins + 63) >> 6)):
            count = _rank_word(cells, word, count)
    else:
        for page in range((bins + 4095) >> 12):
            first, words = uint64(page * 64), uint64(0)
            for bit in range(64):
                words |= uint64(occupied[first + uint64(bit)] != 0) << uint64(bit)
            while words:
                count = _rank_word(cells, first + uint64(trailing_zeros(words)), count)
                words &= words - uint64(1)
    if occupied[MISSING >> 6]:
        count = _rank_word(cells, uint64(MISSING >> 6), count)
    return int64(count)


@inlined
def _rank_word(cells: Cells, word: np.uint64, before: np.uint64) -> np.uint64:
    bits, cells.occupied[word] = cells.occupied[word], 0
    cells.ranks[word + word], cells.ranks[word + word + uint64(1)] = bits, before
    return before + count_bits(bits)


@inlined
def _rank(cells: Cells, code: np.uint64) -> np.uint64:
    """How many of the node's distinct codes are lower."""
    at, lower = code >> uint64(6) << uint64(1), (uint64(1) << (code & uint64(63))) - uint64(1)
    return cells.ranks[at + uint64(1)] + count_bits(cells.ranks[at] & lower)


@inlined
def known_cells(cells: Cells, count: int) -> int:
    while count and cells.code[count - 1] == MISSING:
        count -= 1
    return count


@inlined
def copy_cells(cells: Cells, first: int, stop: int, to: int) -> int:
    """Returns the place after the last copy."""
    for at in range(first, stop):
        cells.code[to], cells.tally[to] = cells.code[at], cells.tally[at]
        copy_pair(cells.terms, to, cells.terms, at)
        to += 1
    return to
