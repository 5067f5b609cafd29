"""How much of a predictor's gain to believe when it has many levels, since some subset of them always fits noise.

The squares between L levels, over what chance gives one level, follow a chi-squared law with v = L - 1 degrees of
freedom. A value x of that law is about as unlikely as x - v - v ln(x / v) with one degree, which is what a split on a
number has. So the gain is multiplied by the ratio of the two, once a hurdle is taken from the second.
"""

import math

import numpy as np
from numba import uint32

from treegauge.kernels.compiled import inlined, step
from treegauge.kernels.growth.scans import class_totals
from treegauge.kernels.growth.state import Cells, Totals

MANY_LEVELS = 10


@inlined
def _credit(between: float, by_chance: float, freedom: int, hurdle: float) -> float:
    if not between > by_chance > 0:
        return 0.0
    ratio = between / by_chance
    return 1 - (1 + math.log(ratio) + hurdle / freedom) / ratio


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
    mean, node_weight, squares = total / weight, 0.0, 0.0
    for i in range(len(terms)):
        node_weight += terms[i, 0]
        squares += (terms[i, 1] * (1.0 if are_sums else terms[i, 0]) - terms[i, 0] * mean) ** 2
    return _credit(between - total * mean, (runs - 1) * squares / node_weight, runs - 1, hurdle)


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
    node_weight, squares = 0.0, 0.0
    for i in range(len(terms)):
        node_weight += terms[i, 0]
        squares += terms[i, 0] ** 2 * (1 - 2 * totals.known[uint32(terms[i, 1])] / weight + purity)
    return _credit(between - weight * purity, (runs - 1) * squares / node_weight, runs - 1, hurdle)
