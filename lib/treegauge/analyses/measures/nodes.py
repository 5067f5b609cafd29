"""Curves from terminal nodes, whose probabilities are their event rates in one set of rows or another."""

import math
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from treegauge.analyses.measures import sorting
from treegauge.analyses.measures.buckets import Entries
from treegauge.analyses.measures.curves import Curves, check_size
from treegauge.analyses.measures.mistakes import Mistakes, Stakes
from treegauge.analyses.measures.points import Names
from treegauge.analyses.measures.scopes import Scopes, places, weights_of
from treegauge.analyses.measures.scores import class_places, too_many_nodes
from treegauge.inputs.classes import in_order
from treegauge.settings import limits
lazy from treegauge.analyses.job import Job, Tables
lazy from treegauge.inputs.cases import Cases
lazy from treegauge.settings.shared import Analysis

_MOST_CELLS = 2_000_000
_MOST_RATES = 20_000_000


@dataclass(frozen=True)
class Rates:
    """The class probabilities that one validation gives to groups of rows: nodes, or under `kfold` nodes in folds."""

    judges_test: bool
    groups: np.ndarray
    """Sorted: node * folds + fold."""
    folds: tuple[str, ...]
    probabilities: np.ndarray
    """Events × groups."""
    labels: np.ndarray | None
    """Each group's likeliest class under equal priors, unless the validation is one that predicts nothing."""


def node_tables(job: Job, frame: DataFrame, cases: Cases, settings: Analysis, stakes: Stakes | None = None) -> Tables:
    """`gain`, `gain_quantiles`, `metrics` and `confusion` under `training`, and as the columns allow under
    `test` and `test_as_trained` (`is_test`) and `kfold` (`fold`: leave it out unless all folds share one tree).

    The frame has `node` (a string), and `response`, the segments and any `weight` as in `Cases.frame` or `.keyed`.
    The confusion matrix and its metrics come from `predicted`, a class's place, or else from equal priors.
    `stakes` are for `relative_cost`, and equal by default.
    """
    has_test, has_folds = "is_test" in frame.columns, "fold" in frame.columns
    validations = ("training", *["kfold"] * has_folds, *["test", "test_as_trained"] * has_test)
    check_size(cases, settings, len(validations), len(cases.events))
    scopes, classes, stakes = (
        Scopes(validations, cases.segments),
        cases.classes,
        stakes or Stakes.equal(len(cases.classes)),
    )
    keys = ["node", "response", *(name for name in ("is_test", "fold", "predicted") if name in frame.columns)]
    frame = frame.select(*keys, *scopes.columns, *["weight"] * ("weight" in frame.columns))
    per_row = len(cases.events) * (1 + len(scopes.segments)) * (1 + (has_folds or has_test))

    # Rows that agree in everything become one. Only if even those are too many are the rows themselves ranked.
    most = sorting.ON_DRIVER // per_row if scopes.segments else _MOST_CELLS
    cells = _cells(frame, [*keys, *scopes.columns], cases, most)
    data = cells if len(cells) * per_row <= sorting.ON_DRIVER else frame
    if len(cells) > most and scopes.segments:
        cells = _cells(frame, keys, cases, _MOST_CELLS)
    nodes = in_order(cells["node"].unique().to_pylist())
    if len(cells) > _MOST_CELLS or len(nodes) > limits.NODES:
        raise too_many_nodes()
    all_rates = _rates(cells, nodes, cases, validations)

    def read(table: pa.Table) -> Entries:
        node, is_test, judged = places(table["node"], nodes), _is_test(table), []
        for place, rates in enumerate(all_rates):
            rows = np.flatnonzero(is_test == rates.judges_test)
            group = np.searchsorted(rates.groups, _groups(table, node, rates.folds)[rows])
            predicted = np.full(len(rows), -1)
            if rates.labels is not None:
                predicted = table["predicted"].to_numpy()[rows] if "predicted" in keys else rates.labels[group]
            judged.append((rows, np.full(len(rows), place), rates.probabilities[:, group], predicted))
        rows, validation, scores, predicted = map(np.hstack, zip(*judged, strict=True))
        table = table.take(rows)
        scope, actual, weights = scopes.of(table, validation), places(table["response"], classes), weights_of(table)
        mistakes = Mistakes.count(
            scopes, len(classes), stakes, scope=scope, actual=actual, predicted=predicted, weights=weights
        )
        return Entries(scope, np.ascontiguousarray(scores), actual, weights, node[rows], mistakes)

    ranking = sorting.Ranking(read, class_places(cases, cases.events), len(scopes), per_row)
    rows = len(data) if isinstance(data, pa.Table) else cases.rows_used
    return Curves(job, cases, settings, Names(scopes, cases.events, nodes)).tables(data, rows, ranking)


def _cells(frame: DataFrame, keys: list[str], cases: Cases, most: int) -> pa.Table:
    """Up to `most` + 1 groups with their `weight`, and with that as `exact`, in some unit and without rounding."""
    exact, weight = "count(1)", "CAST(exact AS DOUBLE)"
    if "weight" in frame.columns:
        # As decimals, 0.1 + 0.2 is 0.3 in any order, so rates that are equal come out equal.
        digits = math.floor(math.log10(sum(count.weight for count in cases.counts.values()))) + 2
        shift = 0 if 0 <= digits <= 25 else max(min(-digits, 300), -300)
        exact = f"sum(CAST(weight * 1e{shift}D AS DECIMAL(38, {min(37 - digits - shift, 37)})))"
        weight += f" / 1e{shift}D"
    groups = frame.groupBy(*keys).agg(F.expr(f"{exact} AS exact"))
    return groups.selectExpr("*", f"{weight} AS weight").where("weight > 0").limit(most + 1).toArrow()


def _is_test(table: pa.Table) -> np.ndarray:
    return table["is_test"].to_numpy() if "is_test" in table.column_names else np.zeros(len(table), bool)


def _groups(table: pa.Table, node: np.ndarray, folds: tuple[str, ...]) -> np.ndarray:
    return node.astype(np.int64) * len(folds) + places(table["fold"], folds) if folds else node


def _rates(cells: pa.Table, nodes: tuple[str, ...], cases: Cases, validations: tuple[str, ...]) -> list[Rates]:
    node, actual, is_test = places(cells["node"], nodes), places(cells["response"], cases.classes), _is_test(cells)
    exact = cells["exact"]
    if pa.types.is_decimal(exact.type):
        # Python's integers divide with a single rounding.
        digits = pa.chunked_array([chunk.view(pa.decimal128(38, 0)) for chunk in exact.chunks])
        exact = np.array(list(map(int, pc.cast(digits, pa.string()).to_pylist())), object)
    exact, events = np.asarray(exact), class_places(cases, cases.events)

    def summed(groups: np.ndarray, count: int, rows: np.ndarray) -> np.ndarray:
        if count * len(cases.classes) > _MOST_RATES:
            raise too_many_nodes()
        sums = np.zeros((count, len(cases.classes)), exact.dtype)
        np.add.at(sums, (groups, actual[rows]), exact[rows])
        return sums

    def rates(validation: str) -> Rates:
        rows = is_test == (validation == "test")
        sums, groups = summed(node[rows], len(nodes), rows), np.arange(len(nodes))
        folds = cases.folds if validation == "kfold" else ()
        totals = np.broadcast_to(sums.sum(axis=0), sums.shape)
        if folds:
            groups, group = np.unique(_groups(cells, node, folds)[rows], return_inverse=True)
            in_folds = summed(groups[group] % len(folds), len(folds), rows)
            sums = sums[groups // len(folds)] - summed(group, len(groups), rows)
            totals = totals[0] - in_folds[groups % len(folds)]
        sums = np.where(sums.sum(axis=1, keepdims=True) > 0, sums, totals)
        probabilities = (sums[:, events] / np.maximum(sums.sum(axis=1, keepdims=True), 1)).astype(float).T
        labels = None if validation == "test" else (sums / np.maximum(totals, 1)).astype(float).argmax(axis=1)
        return Rates(validation.startswith("test"), groups, folds, probabilities, labels)

    return [rates(validation) for validation in validations]
