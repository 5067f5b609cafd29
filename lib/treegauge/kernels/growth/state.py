"""What the grower is told, what it writes, and its scratch space."""

from typing import NamedTuple

import numpy as np

MISSING = 65_535

SQUARED, GINI, ENTROPY, TWOING, ABSOLUTE = range(5)

# So that rounding cannot pick a split, a new one must beat the best by this much.
MARGIN = 1 + 1e-12

# Up to this many rows are sorted by comparing every pair, which needs no branch.
FEW = 32
# So many cells' running sums stay in the nearest cache.
STRETCH = 256

SPLIT = np.dtype(
    [
        ("value", "f8"),
        ("risk", "f8"),
        ("gain", "f8"),
        ("left", "u4"),
        ("cut", "u4"),
        ("surrogate", "u4"),
        ("tally", "u4"),
        ("predictor", "u2"),
        ("above", "u2"),
        ("flags", "u1"),
    ],
    align=True,
)
"""A node and its split, or a surrogate. `cut` and `above` are the codes on each side of an ordered split."""

GUIDE = np.dtype([("left", "u4"), ("predictor", "i4")])
"""A node of a pruning of the tree that is being grown: its left child or 0, and its predictor or -1 for any."""


class Rules(NamedTuple):
    criterion: int
    classes: int
    min_split: int
    min_leaf: int
    max_depth: int
    tries: int
    """Predictors to draw at each node; 0 tries all, in order."""
    skips_missing: bool
    """Choose splits from the known values alone, rather than give the missing ones the better side."""
    surrogates: int
    hurdle: float = -1.0
    """The chi-squared that a split on many levels must pass, as in `chance`. Below 0, its gain is taken as it is."""
    parts_missing: bool = False
    """Under `skips_missing`, also try the missing values against the known ones."""
    keeps_shares: bool = False
    """A node's value is its classes' shares, and not its vote."""
    describes_inner: bool = False
    """Give inner nodes their shares and their tally too, so that the tree can be cut short."""


class Table(NamedTuple):
    codes: np.ndarray
    """uint16, predictors × rows."""
    bins: np.ndarray
    """How many codes each predictor has."""
    is_level: np.ndarray


class Flat(NamedTuple):
    """A table in either order: a predictor's code for a row is `codes[predictor * stride + row]`."""

    codes: np.ndarray
    stride: int
    bins: np.ndarray
    is_level: np.ndarray


class Node(NamedTuple):
    rows: np.ndarray
    cases: np.ndarray
    """Each row's weight and response."""
    terms: np.ndarray
    """Each row's weight, and what the criterion needs of it: a weighted deviation, a class or a rank."""
    weight: float
    deviation: float
    """The sum of the weighted deviations, which only rounding keeps from 0."""
    tally: int


class Cells(NamedTuple):
    """A node's rows in the order of one predictor, perhaps merged by code. The second half holds other orders."""

    code: np.ndarray
    terms: np.ndarray
    tally: np.ndarray
    occupied: np.ndarray
    """A bit for each code, all clear between uses."""
    ranks: np.ndarray
    """For each word of those bits: a copy, and how many bits are set in the words before it."""
    # Free for any step.
    counts: np.ndarray
    gathered: np.ndarray
    gains: np.ndarray
    running: np.ndarray
    run_start: np.ndarray
    run_key: np.ndarray
    run_order: np.ndarray
    sides: np.ndarray


class Totals(NamedTuple):
    """Scratch for the criteria that two sums cannot serve."""

    node: np.ndarray
    known: np.ndarray
    left: np.ndarray
    counts: np.ndarray
    ranked: np.ndarray
    costs: np.ndarray
    mixtures: np.ndarray


def new_cells(rows: int) -> Cells:
    codes, room = MISSING + 9, 2 * max(rows, FEW) + 8
    return Cells(
        code=np.empty(room, np.uint16),
        terms=np.zeros((room, 2)),
        tally=np.empty(room, np.uint32),
        occupied=np.zeros(1024, np.uint64),
        ranks=np.empty(2048, np.uint64),
        counts=np.empty(codes, np.uint32),
        gathered=np.empty(room, np.int32),
        gains=np.empty(codes),
        running=np.zeros(3 * STRETCH),
        run_start=np.empty(codes, np.uint32),
        run_key=np.empty(codes),
        run_order=np.empty(codes, np.uint32),
        sides=np.empty(codes, np.uint8),
    )


def new_totals(rows: int, classes: int) -> Totals:
    node, known, left, counts = np.zeros((4, classes))
    mixtures = np.empty(8 * rows + 4 * classes + 2)
    return Totals(node, known, left, counts, np.empty((rows + 1, 2)), np.empty(2 * rows + 1), mixtures)
