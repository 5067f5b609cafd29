"""A single tree as SQL: a condition for each node, and one CASE expression for them all.

What joins the tests is the same in every dialect, and is laid out here, since sqlglot recurses and a tree may be
thousands deep.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from pyspark.sql import types

from treegauge.kernels.flat import MISSING_LEFT, REVERSED, SUBSET
from treegauge.kernels.shape import sum_upward
from treegauge.models.dialects import DIALECTS, SqlColumn
from treegauge.models.ensemble import Ensemble
from treegauge.models.rules import level_sides, parts_missing, preorder

type Words = list[str]
"""SQL in pieces, between which a line may break. A user's text is never broken."""

_WIDTH = 96


class _Path(NamedTuple):
    """The conditions that lead to a node. One that implies an earlier one has its key, and so takes its place."""

    plain: dict[object, str]
    """Enough to reach the node, for a row that needs no fallback."""
    exact: dict[object, str]
    levels: dict[int, set[int]]
    """By predictor, the levels that pass every plain condition."""


class TreeSql:
    def __init__(self, model: Ensemble, held: Sequence[types.DataType], dialect: str) -> None:
        """`held` is the type of each predictor's column."""
        assert model.leaf_numbers is not None
        self._model, self._tree, self._numbers, self._dialect = model, next(model.trees()), model.leaf_numbers, dialect
        self._columns = [SqlColumn(*pair, dialect) for pair in zip(model.predictors, held, strict=True)]

    def rules(self, always_places: np.ndarray) -> Iterator[tuple[int, str]]:
        """Each node and its condition, by depth. The predictors that are marked get no fallbacks."""
        ids, level = np.argsort(preorder(self._tree.left)[0]) + 1, [(0, _Path({}, {}, {}))]
        while level:
            above, level = level, []
            for node, path in above:
                name = f"Leaf {self._numbers[node]}" if self._numbers[node] else f"Node {ids[node]}"
                yield node, f"/* {name}, in {DIALECTS[self._dialect]} */\n{_rule(path)}" if node else "true"
                if child := int(self._tree.left[node]):
                    level += [(child + side, self._extended(path, node, side, always_places)) for side in (0, 1)]

    def case(self) -> str:
        """Each row's terminal node. Only a split's smaller branch is nested, so that no parser runs out of depth."""
        left, no_predictor = self._tree.left, np.zeros(len(self._columns), bool)
        leaves = 1.0 * (left == 0)[:, None]
        sum_upward(left, leaves)

        def lines(node: int, indent: str) -> Iterator[str]:
            yield f"{indent}CASE"
            while child := int(left[node]):
                side = int(leaves[child + 1, 0] < leaves[child, 0])
                when = f"{indent}  WHEN {_wrapped(self._goes(node, side, no_predictor), indent + ' ' * 7)} THEN"
                if left[child + side]:
                    yield when
                    yield from lines(child + side, indent + "    ")
                else:
                    yield f"{when} '{self._numbers[child + side]}'"
                node = child + 1 - side
            yield f"{indent}  {'ELSE' if node else 'WHEN TRUE THEN'} '{self._numbers[node]}'\n{indent}END"

        return "\n".join(lines(0, ""))

    def _extended(self, path: _Path, node: int, side: int, always_places: np.ndarray) -> _Path:
        place, levels = int(self._tree.predictor[node]), path.levels
        column = self._columns[place]
        key: object
        if parts_missing(self._model, self._tree, node) and (side or not self._tree.flags[node] & SUBSET):
            key, test = node, [f"{column.known} IS {'NULL' if side else 'NOT NULL'}"]
        elif self._tree.flags[node] & SUBSET:
            own = set(level_sides(self._tree, node)[side])
            levels = levels | {place: own & levels.get(place, own)}
            key, test = (place, None), _among(column, sorted(levels[place]))
        else:
            key, test = (place, side), self._test(node, side, unplaced=False)
        plain = {key: _wrapped(test, " " * 6)}
        exact = plain if always_places[place] else {node: _wrapped(self._goes(node, side, always_places), " " * 6)}
        return _Path(path.plain | plain, path.exact | exact, levels)

    def _goes(self, node: int, side: int, always_places: np.ndarray) -> Words:
        """Whether a row at the node goes to that side: by its split, or else a surrogate, or else by default."""
        tree, splits = self._tree, [node]
        if not tree.flags[node] & SUBSET and parts_missing(self._model, tree, node):
            return [f"{self._columns[tree.predictor[node]].known} IS {'NULL' if side else 'NOT NULL'}"]
        while not always_places[tree.predictor[splits[-1]]] and len(tree.surrogate) and tree.surrogate[splits[-1]]:
            splits.append(int(tree.surrogate[splits[-1]]))
        is_default = bool(tree.flags[node] & MISSING_LEFT) != side
        tests = [self._test(split, side, is_default if split == splits[-1] else None) for split in splits]
        return _list("COALESCE(", [*tests, [str(is_default).upper()]])

    def _test(self, split: int, side: int, unplaced: bool | None) -> Words:
        """Where the split cannot place the row, this is null or else `unplaced`. Allowing that makes it shorter."""
        place, flags = int(self._tree.predictor[split]), int(self._tree.flags[split])
        column = self._columns[place]
        if not flags & SUBSET:
            bound = column.bound(float(self._model.thresholds[place][self._tree.cut[split]]))
            is_above = side != bool(flags & REVERSED)
            # Spark puts NaN above every number.
            is_safe = self._dialect == "spark" and unplaced is False and not is_above and bound != column.value
            return [f"{column.value if is_safe else column.known} {'>' if is_above else '<='} {bound}"]
        sides = level_sides(self._tree, split)
        if unplaced is not None:
            return _among(column, sides[side ^ unplaced], negated=unplaced)
        own, other = _among(column, sides[side]), _among(column, sides[1 - side])
        return [f"CASE WHEN {own[0]}", *own[1:], "THEN TRUE", f"WHEN {other[0]}", *other[1:], "THEN FALSE END"]


def _rule(path: _Path) -> str:
    if path.plain == path.exact:
        return "\nAND ".join(path.plain.values())
    plain, exact = ("\n    AND ".join(terms.values()) for terms in (path.plain, path.exact))
    return (
        f"CASE\n  WHEN {plain}\n  THEN TRUE\n"
        f"  /* Fallbacks: the same path for a row with a missing value or a new level */\n  ELSE {exact}\nEND"
    )


def _among(column: SqlColumn, places: list[int], negated: bool = False) -> Words:
    if len(places) < 2:
        return [
            f"{column.value} {'<>' if negated else '='} {column.levels[places[0]]}" if places else str(negated).upper()
        ]
    return _list(f"{column.value} {'NOT IN' if negated else 'IN'} (", [[column.levels[place]] for place in places])


def _list(opening: str, items: list[Words]) -> Words:
    words = [word for item in items for word in (*item[:-1], item[-1] + ",")]
    words[0] = opening + words[0]
    words[-1] = words[-1][:-1] + ")"
    return words


def _wrapped(words: Words, indent: str) -> str:
    pieces, used = [words[0]], len(indent) + len(words[0])
    for word in words[1:]:
        fits = used + len(word) < _WIDTH
        pieces += (" " if fits else f"\n{indent}", word)
        used = (used + 1 if fits else len(indent)) + len(word)
    return "".join(pieces)
