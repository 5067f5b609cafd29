"""A single tree's nodes in words, and as Spark SQL conditions."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from pyspark.sql import types

from treegauge.data.sql import kind_of, label_sql, number_sql, sql_name, sql_string
from treegauge.kernels.flat import MISSING_LEFT, REVERSED, SUBSET, Tree
from treegauge.models.ensemble import Ensemble

_MOST_NAMED_LEVELS = 30
_DAY = 86_400_000_000


def preorder(left: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The nodes, each before its left branch and then its right; and each node's depth."""
    children, order, depth, waiting = left.tolist(), [], [0] * len(left), [0]
    while waiting:
        order.append(node := waiting.pop())
        if child := children[node]:
            depth[child] = depth[child + 1] = depth[node] + 1
            waiting += (child + 1, child)
    return np.array(order), np.array(depth)


def terminal_numbers(left: np.ndarray) -> np.ndarray:
    """For each node: its place among the leaves from the left, from 1; or 0."""
    order, numbers = preorder(left)[0], np.zeros(len(left), np.int64)
    leaves = order[left[order] == 0]
    numbers[leaves] = np.arange(1, len(leaves) + 1)
    return numbers


def conditions(model: Ensemble) -> list[str]:
    """For each node, the side of its parent's split that leads to it."""
    tree = next(model.trees())
    found = ["all rows"] * len(tree.left)
    for node in np.flatnonzero(tree.left).tolist():
        place, child = tree.predictor[node], tree.left[node]
        predictor = model.predictors[place]
        if _parts_missing(model, tree, node):
            sides = ["is known", "is missing"]
        elif tree.flags[node] & SUBSET:
            sides = [_levels_in_words(labels) for labels in _sides(tree, node, predictor.levels)]
        else:
            bound = _bound_in_words(float(model.thresholds[place][tree.cut[node]]), predictor.kind)
            sides = [f"<= {bound}", f"> {bound}"]
        found[child : child + 2] = (f"{predictor.name} {side}" for side in sides)
    return found


def _parts_missing(model: Ensemble, tree: Tree, split: int) -> bool:
    """Whether every known value goes left."""
    place = tree.predictor[split]
    if tree.flags[split] & SUBSET:
        return not _sides(tree, split, model.predictors[place].levels)[1]
    return bool(model.thresholds[place][tree.cut[split]] == np.inf)


def _sides(tree: Tree, split: int, levels: Sequence[str]) -> tuple[list[str], list[str]]:
    start = tree.cut[split] + 1
    sides: tuple[list[str], list[str]] = [], []
    for item in tree.subsets[start : start + tree.subsets[start - 1]].tolist():
        sides[item & 1].append(levels[item >> 1])
    return sides


def _levels_in_words(labels: list[str]) -> str:
    more = f" and {len(labels) - _MOST_NAMED_LEVELS:,} more" if len(labels) > _MOST_NAMED_LEVELS else ""
    return f"= {labels[0]}" if len(labels) == 1 else f"in {{{', '.join(labels[:_MOST_NAMED_LEVELS])}{more}}}"


def _bound_in_words(bound: float, kind: str) -> str:
    if kind == "date":
        return str(np.datetime64(int(bound // _DAY), "D"))
    if kind == "timestamp":
        return str(np.datetime64(int(bound // 1), "us")).replace("T", " ").removesuffix(".000000")
    # Few digits, unless they would pass for a round number that it is not.
    short, exact = f"{bound:.7g}", f"{bound:.15g}"
    return exact if len(exact) <= 11 or abs(bound) >= 1e5 or len(short.lstrip("-0.")) < 5 else short


@dataclass(frozen=True)
class RuleWriter:
    model: Ensemble
    held: Sequence[types.DataType]
    """The type of each predictor's column."""
    always_places: np.ndarray
    """For each predictor, whether its splits may be taken to place every row, so that no surrogate need follow."""

    def rules(self) -> Iterator[tuple[int, str]]:
        """Each node and its rule, by depth."""
        tree = self._tree
        level: list[tuple[int, dict[object, str]]] = [(0, {})]
        while level:
            above, level = level, []
            for node, terms in above:
                yield node, " AND ".join(terms.values()) or "true"
                if child := int(tree.left[node]):
                    place = int(tree.predictor[node])
                    for side in (0, 1):
                        # A later test of this kind implies the earlier one, and so takes its place.
                        kind = (place, None if tree.flags[node] & SUBSET else side)
                        key = kind if self.always_places[place] else node
                        level.append((child + side, terms | {key: self._goes(node, side)}))

    def _goes(self, node: int, side: int) -> str:
        tree, tests, split = self._tree, [], node
        if not tree.flags[node] & SUBSET and _parts_missing(self.model, tree, node):
            return f"{self._columns[tree.predictor[node]][0]} IS {'NULL' if side else 'NOT NULL'}"
        while True:
            is_last = self.always_places[tree.predictor[split]]
            tests.append(self._test(split, side, is_last))
            if is_last:
                return f"coalesce({', '.join(tests)})" if len(tests) > 1 else tests[0]
            if not len(tree.surrogate) or not (split := int(tree.surrogate[split])):
                is_default = bool(tree.flags[node] & MISSING_LEFT) != side
                return f"coalesce({', '.join(tests)}, {str(is_default).lower()})"

    def _test(self, split: int, side: int, is_last: bool) -> str:
        """Null where the split cannot place the row."""
        tree = self._tree
        place, flags = int(tree.predictor[split]), int(tree.flags[split])
        value, levels = self._columns[place]
        if not flags & SUBSET:
            bound = float(self.model.thresholds[place][tree.cut[split]])
            return f"{value} {'>' if side != bool(flags & REVERSED) else '<='} {_double(bound)}"
        tests = [f"{value} IN ({', '.join(own)})" if own else "false" for own in _sides(tree, split, levels)]
        return tests[side] if is_last else f"CASE WHEN {tests[side]} THEN true WHEN {tests[1 - side]} THEN false END"

    @cached_property
    def _tree(self) -> Tree:
        return next(self.model.trees())

    @cached_property
    def _columns(self) -> list[tuple[str, list[str]]]:
        pairs = zip(self.model.predictors, self.held, strict=True)
        return [_column(sql_name(own.name), held, own.kind == "level", own.levels) for own, held in pairs]


def _column(name: str, held: types.DataType, is_level: bool, levels: Sequence[str]) -> tuple[str, list[str]]:
    """The SQL of a predictor's value, and of each of its levels."""
    if isinstance(held, types.DoubleType) or (isinstance(held, types.FloatType) and not is_level):
        return f"nanvl({name}, NULL)", [_double(float(label)) for label in levels]
    if isinstance(held, types.IntegralType | types.BooleanType):
        return name, list(levels)
    if not is_level:
        return name if kind_of(held) == "number" else number_sql(name, held), []
    return name if kind_of(held) == "text" else label_sql(name, held), list(map(sql_string, levels))


def _double(number: float) -> str:
    return f"{number!r}D" if abs(number) < np.inf else f"double('{number}')"
