"""A node's rows in the order of one predictor, missing last, at a cost that follows the rows and not the bins."""

import numpy as np
from numba import int64, uint32, uint64
from numba.cpython.unsafe.numbers import trailing_zeros

from treegauge.kernels.compiled import inlined
from treegauge.kernels.growth.state import FEW, MISSING, Cells
from treegauge.kernels.instructions import add_pair, copy_pair, count_below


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
        place = count_below(keys, key)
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
    histogram, dense = cells.histogram, 2 * len(rows) > bins
    for i in range(len(rows)):
        code = uint64(column[rows[i]])
        add_pair(histogram, code, terms, i)
        if tallies is not None:
            cells.counts[code] += tallies[i]
        if not dense:
            cells.occupied[code >> uint64(6)] |= uint64(1) << (code & uint64(63))
    listed = bins if dense else _list_occupied(bins, cells)
    count = uint64(0)
    for i in range(listed + 1):
        code = uint64(MISSING if i == listed else i if dense else cells.present[i])
        weight, cells.code[count] = histogram[code, 0], code
        copy_pair(cells.terms, count, histogram, code)
        histogram[code, 0] = histogram[code, 1] = 0.0
        if tallies is not None:
            cells.tally[count], cells.counts[code] = cells.counts[code], 0
        count += uint64(weight > 0)
    return int64(count)


@inlined
def sorted_cells(
    column: np.ndarray, bins: int, rows: np.ndarray, terms: np.ndarray, tallies: np.ndarray | None, cells: Cells
) -> int:
    """A cell for each row, by a stable counting sort."""
    counts = cells.counts
    for i in range(len(rows)):
        code = uint64(column[rows[i]])
        cells.gathered[i] = code
        counts[code] += 1
        cells.occupied[code >> uint64(6)] |= uint64(1) << (code & uint64(63))
    listed = _list_occupied(bins, cells)
    cells.present[listed] = MISSING
    before = 0
    for code in cells.present[: listed + 1]:
        counts[code], before = before, before + counts[code]
    for i in range(len(rows)):
        code = uint64(uint32(cells.gathered[i]))
        place = counts[code]
        counts[code] = place + 1
        cells.code[place] = code
        copy_pair(cells.terms, place, terms, i)
        if tallies is not None:
            cells.tally[place] = tallies[i]
    for code in cells.present[: listed + 1]:
        counts[code] = 0
    return len(rows)


@inlined
def _list_occupied(bins: int, cells: Cells) -> int:
    """Empty the bitmap into `present`, leaving out the missing code."""
    occupied, count = cells.occupied, uint64(0)
    occupied[1023] &= uint64(2**63 - 1)
    for page in range((bins + 4095) >> 12):
        first, words = uint64(page * 64), uint64(0)
        for word in range(64):
            words |= uint64(occupied[first + uint64(word)] != 0) << uint64(word)
        while words:
            at = first + uint64(trailing_zeros(words))
            words &= words - uint64(1)
            bits, occupied[at] = occupied[at], 0
            while bits:
                # Four at a time, wanted or not: a mispredicted branch costs more.
                for _ in range(4):
                    cells.present[count] = at * uint64(64) + uint64(trailing_zeros(bits))
                    count += uint64(bits != 0)
                    bits &= bits - uint64(1)
    return int64(count)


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
