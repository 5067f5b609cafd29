"""Slow, plain versions of the kernels, and random tables to try them on."""

from itertools import combinations

import numpy as np

from treegauge.kernels.flat import MISSING_LEFT, REVERSED, SUBSET
from treegauge.kernels.growth.state import ABSOLUTE, ENTROPY, GINI, MISSING, SQUARED, TWOING, Table


def random_table(random, rows, *, missing, levels):
    bins = np.array([2, 7, 300, 4096, 65_535, *levels])
    codes = np.stack([random.integers(0, count, rows) for count in bins]).astype(np.uint16)
    signal = (codes / bins[:, None]).sum(axis=0) + codes[-1] % 2 + random.normal(0, 0.5, rows)
    codes[random.random(codes.shape) < missing] = MISSING
    return Table(codes, bins, np.arange(len(bins)) >= 5), signal


def side(tree, split, code, missing=MISSING):
    """0 for left, 1 for right, None if the split cannot place the code."""
    if code == missing:
        return None
    cut, flags = int(tree.cut[split]), tree.flags[split]
    if flags & SUBSET:
        return {item >> 1: item & 1 for item in tree.subsets[cut + 1 : cut + 1 + tree.subsets[cut]].tolist()}.get(code)
    return int((code > cut) != bool(flags & REVERSED))


def turn(tree, node, row, missing=MISSING):
    split = node
    while (found := side(tree, split, int(row[tree.predictor[split]]), missing)) is None:
        if not len(tree.surrogate) or not (split := tree.surrogate[split]):
            return 0 if tree.flags[node] & MISSING_LEFT else 1
    return found


def leaf(tree, row, missing=MISSING):
    node = 0
    while tree.left[node]:
        node = int(tree.left[node]) + turn(tree, node, row, missing)
    return node


def rows_by_node(tree, codes, rows):
    members = {0: rows}
    for node in np.flatnonzero(tree.left):
        right = np.array([turn(tree, node, codes[:, row]) for row in members[node]], bool)
        members[tree.left[node]], members[tree.left[node] + 1] = members[node][~right], members[node][right]
    return members


def impurity(criterion, response, weight):
    if criterion == SQUARED:
        return weight @ (response - np.average(response, weights=weight)) ** 2
    if criterion == ABSOLUTE:
        return (np.abs(response[:, None] - response) @ weight).min()
    shares = np.bincount(response.astype(int), weight) / weight.sum()
    shares = shares[shares > 0]
    return weight.sum() * (-shares @ np.log(shares) if criterion == ENTROPY else 1 - shares @ shares)


def gain(criterion, response, weight, left):
    if criterion == TWOING:
        totals = [np.bincount(response[s].astype(int), weight[s], int(response.max()) + 1) for s in (left, ~left)]
        apart = np.abs(totals[0] / totals[0].sum() - totals[1] / totals[1].sum()).sum()
        return totals[0].sum() * totals[1].sum() / weight.sum() / 4 * apart**2
    parts = sum(impurity(criterion, response[s], weight[s]) for s in (left, ~left))
    return impurity(criterion, response, weight) - parts


def every_split(column, is_level):
    distinct, missing = np.unique(column), column == MISSING
    if is_level:
        for size in range(1, len(distinct)):
            yield from (np.isin(column, (distinct[0], *rest)) for rest in combinations(distinct[1:], size - 1))
        return
    for cut in distinct[:-1]:
        yield column <= cut
        if missing.any():
            yield (column <= cut) | missing


def best_gain(table, rows, response, weight, repeats, rules):
    best = 0.0
    for column, is_level in zip(table.codes, table.is_level, strict=True):
        known = rows[column[rows] != MISSING] if rules.skips_missing else rows
        for left in every_split(column[known], is_level):
            if min(repeats[known][left].sum(), repeats[known][~left].sum()) >= rules.min_leaf:
                best = max(best, gain(rules.criterion, response[known], weight[known], left))
    return best


def classes_of(signal, classes):
    return (
        np.digitize(signal, np.quantile(signal, np.arange(1, classes) / classes)).astype(float) if classes else signal
    )


CRITERIA = [(SQUARED, 0), (ABSOLUTE, 0), (GINI, 2), (GINI, 4), (ENTROPY, 2), (ENTROPY, 3), (TWOING, 4)]
