"""How much of a predictor's gain to believe when it has many levels, since some subset of them always fits noise.

Let F be the squares between v + 1 levels over what chance gives them. By chance, v·F follows a chi-squared law with v
degrees of freedom, and is then about as unlikely as v·(F - 1 - ln F) with one degree. That must pass a hurdle.
"""

import math

import numpy as np
from numba import uint32

from treegauge.kernels.compiled import inlined, step
from treegauge.kernels.growth.scans import class_totals
from treegauge.kernels.growth.state import Cells, Totals

MANY_LEVELS = 10


@inlined
def _credit(between: float, freedom: int, in_large: float, in_small: float, hurdle: float) -> float:
    """Under unequal weights, chance gives a large level and a level of one row different squares. The larger counts."""
    by_chance = freedom * max(in_large, in_small)
    if not between > by_chance > 0:
        return 0.0
    ratio = between / by_chance
    return 1 - 0.5 / ratio if freedom * (ratio - 1 - math.log(ratio)) > hurdle else 0.0


@step
def credit_of_means(cells: Cells, runs: int, terms: np.ndarray, are_sums: bool, hurdle: float) -> float:
    """From cells and rows that hold a weight and a number, or under `are_sums` the product of the two."""
    weight, total, between = 0.0, 0.0, 0.0
    for run in range(runs):
        own_weight, own_total = 0.0, 0.0
        for at in range(cells.run_start[run], cells.run_start[run + 1]):
            own_weight += cells.terms[at, 0]
            own_total += cells.terms[at, 1] * (1.0 if are_sums else cells.terms[at, 0])
        weight, total, between = weight + own_weight, total + own_total, between + own_total**2 / own_weight
    mean, node_weight, in_large, in_small = total / weight, 0.0, 0.0, 0.0
    for i in range(len(terms)):
        own = terms[i, 0]
        square = (terms[i, 1] * (1.0 if are_sums else own) - own * mean) ** 2
        node_weight, in_large, in_small = node_weight + own, in_large + square, in_small + square / own
    return _credit(between - total * mean, runs - 1, in_large / node_weight, in_small / len(terms), hurdle)


@step
def credit_of_classes(cells: Cells, runs: int, terms: np.ndarray, totals: Totals, hurdle: float) -> float:
    """From a cell for each level and class, and rows that hold a weight and a class."""
    weight, _ = class_totals(cells, 0, cells.run_start[runs], totals.known)
    purity, between = 0.0, 0.0
    for total in totals.known:
        purity += (total / weight) ** 2
    for run in range(runs):
        own_weight, own_squares = 0.0, 0.0
        for at in range(cells.run_start[run], cells.run_start[run + 1]):
            own_weight, own_squares = own_weight + cells.terms[at, 0], own_squares + cells.terms[at, 0] ** 2
        between += own_squares / own_weight
    node_weight, in_large, in_small = 0.0, 0.0, 0.0
    for i in range(len(terms)):
        own = terms[i, 0]
        square = own * (1 - 2 * totals.known[uint32(terms[i, 1])] / weight + purity)
        node_weight, in_large, in_small = node_weight + own, in_large + own * square, in_small + square
    return _credit(between - weight * purity, runs - 1, in_large / node_weight, in_small / len(terms), hurdle)
