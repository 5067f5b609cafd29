"""Curves from each row's own scores."""

from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame

from treegauge.analyses.measures.buckets import Entries
from treegauge.analyses.measures.curves import Curves
from treegauge.analyses.measures.mistakes import Mistakes, Stakes
from treegauge.analyses.measures.points import Names
from treegauge.analyses.measures.scopes import Scopes, numbers, places, weights_of
from treegauge.analyses.measures.sorting import Ranking, is_small
from treegauge.errors import UserError
from treegauge.inputs.classes import in_order
from treegauge.settings import limits
lazy from treegauge.analyses.job import Job, Tables
lazy from treegauge.inputs.cases import Cases
lazy from treegauge.settings.shared import Analysis


def score_tables(
    job: Job,
    frame: DataFrame,
    cases: Cases,
    settings: Analysis,
    *,
    validations: Sequence[str],
    scores: Mapping[str, str],
    stakes: Stakes | None = None,
    fold: str | None = None,
) -> Tables:
    """`scores` names each event's column. With several validations, the column `validation` holds their places.

    The frame also has `response` and the segments, as labels or keys, and may have `weight`, `predicted` and `node`.
    `fold` names a segment column that test rows do not have.
    """
    scopes, classes, columns = Scopes(tuple(validations), cases.segments), cases.classes, list(scores.values())
    fold_slicing = None if fold is None else 1 + cases.segment_columns.index(fold)
    optional = ["weight", "predicted", "node", *(["validation"] if len(validations) > 1 else [])]
    frame = frame.select("response", *scopes.columns, *columns, *(name for name in optional if name in frame.columns))
    nodes: Sequence[str] = ()

    def read(table: pa.Table) -> Entries:
        scope = scopes.of(table, validation_places(table))
        if fold_slicing is not None and "test" in validations:
            scope[fold_slicing, scope[0] // scopes.per_validation == validations.index("test")] = -1
        actual, weights, mistakes = places(table["response"], classes), weights_of(table), None
        if "predicted" in table.column_names:
            predicted = table["predicted"].fill_null(-1).to_numpy()
            mistakes = Mistakes.count(
                scopes, len(classes), stakes, scope=scope, actual=actual, predicted=predicted, weights=weights
            )
        node = places(table["node"], nodes) if nodes else None
        return Entries(scope, numbers(table, columns), actual, weights, node, mistakes)

    ranking = Ranking(read, class_places(cases, scores), len(scopes), len(scores) * (1 + len(scopes.segments)))
    data = frame.toArrow() if is_small(ranking, cases.rows_used) else frame
    if "node" in frame.columns:
        nodes = _nodes(data)
    return Curves(job, cases, settings, Names(scopes, list(scores), nodes)).tables(data, cases.rows_used, ranking)


def validation_places(table: pa.Table) -> np.ndarray:
    return table["validation"].to_numpy() if "validation" in table.column_names else np.zeros(1, np.int32)


def class_places(cases: Cases, events: Sequence[str] | Mapping[str, str]) -> np.ndarray:
    return np.array([cases.classes.index(event) for event in events], np.int32)


def _nodes(data: DataFrame | pa.Table) -> tuple[str, ...]:
    if not isinstance(data, pa.Table):
        data = data.select("node").distinct().limit(limits.NODES + 1).toArrow()
    nodes = data["node"].unique()
    if len(nodes) > limits.NODES:
        raise too_many_nodes()
    return in_order(nodes.to_pylist())


def too_many_nodes() -> UserError:
    return UserError(
        f"There are too many nodes: the limit is {limits.NODES:,}, and fewer with many classes and folds. "
        "Give --node the column of terminal nodes, or rank by --score alone."
    )
