"""Random draws. Each is a hash of a seed, a purpose and a row's key, so none needs stored state."""

import hashlib
import math
from functools import cache
from typing import NamedTuple

import numpy as np
from numba import uint64
from numba.extending import register_jitable

from treegauge.kernels.compiled import lean_kernel


@register_jitable
def mix(bits: np.ndarray) -> np.ndarray:
    """SplitMix64's step, on uint64 arrays in Python and on single numbers in kernels."""
    bits = bits + uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> uint64(30))) * uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> uint64(27))) * uint64(0x94D049BB133111EB)
    return bits ^ (bits >> uint64(31))


def salt(seed: int, *purpose: object) -> np.uint64:
    return np.uint64(int.from_bytes(hashlib.blake2b(" ".join(map(str, (seed, *purpose))).encode()).digest()[:8]))


def draws(keys: np.ndarray, seed: int, *purpose: object) -> np.ndarray:
    """A uniform uint64 for each key."""
    return mix(keys ^ salt(seed, *purpose))


def warm_up() -> None:
    """Numba loads much of itself at the first call of any kernel."""
    row_hashes(np.zeros((1, 1)), np.zeros(1))


def row_hashes(values: np.ndarray, response: np.ndarray | None = None) -> np.ndarray:
    """Of predictors × rows, and of the response if it is given. Every NaN counts the same."""
    hashes = np.zeros(values.shape[1], np.uint64)
    _mix_in(values, hashes)
    if response is not None:
        _mix_in(response[None].copy(), hashes)
    return hashes


@lean_kernel
def _mix_in(columns: np.ndarray, hashes: np.ndarray) -> None:
    for column in range(len(columns)):
        for row in range(len(hashes)):
            value = columns[column, row]
            hashes[row] = mix(hashes[row] ^ (np.float64(value).view(np.uint64) if value == value else ~uint64(0)))


def donors(keys: np.ndarray, seed: int, *purpose: object) -> np.ndarray:
    """A uniform permutation of rows that are in the order of their keys."""
    place_bits = np.uint64(2 ** max(len(keys) - 1, 1).bit_length() - 1)
    # Sorting numbers that carry their own place is several times faster than an argsort.
    ranked = np.sort((draws(keys, seed, *purpose) & ~place_bits) | np.arange(len(keys), dtype=np.uint64))
    return (ranked & place_bits).astype(np.uint32)


class Bags(NamedTuple):
    """Tree t's bag holds a row Poisson(`rate`) times."""

    seed: int
    rate: float

    def repeats(self, tree: int, keys: np.ndarray) -> np.ndarray:
        found = np.empty(len(keys), np.uint8)
        _count_repeats(keys, salt(self.seed, "bag", tree), _poisson_steps(self.rate), found)
        return found

    def left_out(self, tree: int, keys: np.ndarray) -> np.ndarray:
        """The places of the rows that are out of the bag."""
        places = np.empty(len(keys) + 1, np.uint32)
        return places[: _list_left_out(keys, salt(self.seed, "bag", tree), _poisson_steps(self.rate)[0], places)]

    def ever_left_out(self, trees: int, keys: np.ndarray) -> np.ndarray:
        always_in = np.arange(len(keys))
        for tree in range(trees):
            if not len(always_in := np.delete(always_in, self.left_out(tree, keys[always_in]))):
                break
        return np.isin(np.arange(len(keys)), always_in, invert=True)


@cache
def _poisson_steps(rate: float) -> np.ndarray:
    """The distribution function, in 53 bits."""
    terms = np.cumprod([math.exp(-rate), *(rate / count for count in range(1, 64))])
    return (np.append(np.cumsum(terms), 2) * 2**53).astype(np.uint64)


@lean_kernel
def _count_repeats(keys: np.ndarray, bag: np.uint64, steps: np.ndarray, repeats: np.ndarray) -> None:
    for row in range(len(keys)):
        draw = mix(keys[row] ^ bag) >> uint64(11)
        count = (draw >= steps[0]) + (draw >= steps[1]) + (draw >= steps[2]) + (draw >= steps[3])
        while draw >= steps[count]:
            count += 1
        repeats[row] = count


@lean_kernel
def _list_left_out(keys: np.ndarray, bag: np.uint64, first_step: np.uint64, places: np.ndarray) -> int:
    count = 0
    for row in range(len(keys)):
        places[count] = row
        count += (mix(keys[row] ^ bag) >> uint64(11)) < first_step
    return count
