"""Curves from each row's own scores."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame

from treegauge.metrics.buckets import Entries
from treegauge.metrics.curves import curve_tables
from treegauge.metrics.mistakes import ClassCosts, Mistakes
from treegauge.metrics.scopes import CurveNames, Scopes, nodes_of, numbers, places, weights_of
from treegauge.metrics.sorting import Ranking
from treegauge.output.schemas import Tables
from treegauge.spark.storage import Place
lazy from treegauge.data.cases import Cases
lazy from treegauge.settings.shared import Analysis


def score_tables(
    work: Callable[[], Place],
    frame: DataFrame,
    cases: Cases,
    settings: Analysis,
    *,
    validations: Sequence[str],
    scores: Mapping[str, str],
    class_costs: ClassCosts | None = None,
    fold: str | None = None,
) -> Tables:
    """`scores` names each event's column. With several validations, the column `validation` holds their places.

    The frame also has `response` and the segments, as labels or keys, and may have `weight`, `predicted` and `node`.
    `fold` names a segment column that test rows do not have.
    """
    scopes, classes, columns = Scopes(tuple(validations), cases.segments), cases.classes, list(scores.values())
    fold_slicing = None if fold is None else 1 + cases.segment_columns.index(fold)
    present = frame.columns
    optional: list[str] = [name for name in ("weight", "predicted") if name in present]
    if len(validations) > 1:
        optional.append("validation")
    if "node" in present:
        optional.append("array(node) AS nodes")
    frame = frame.selectExpr("response", *scopes.columns, *columns, *optional)

    def read(table: pa.Table) -> Entries:
        scope = scopes.of(table, validation_places(table))
        if fold_slicing is not None and "test" in validations:
            scope[fold_slicing, scope[0] // scopes.per_validation == validations.index("test")] = -1
        actual, weights, mistakes = places(table["response"], classes), weights_of(table), None
        if "predicted" in table.column_names:
            predicted = table["predicted"].fill_null(-1).to_numpy()
            mistakes = Mistakes.count(
                scopes, len(classes), class_costs, scope=scope, actual=actual, predicted=predicted, weights=weights
            )
        return Entries(scope, numbers(table, columns), actual, weights, nodes_of(table), mistakes)

    ranking = Ranking(read, class_places(cases, scores), len(scopes), len(scores) * (1 + len(scopes.segments)))
    return curve_tables(
        frame.sparkSession, work, cases, settings, CurveNames(scopes, list(scores)), frame, cases.rows_used, ranking
    )


def validation_places(table: pa.Table) -> np.ndarray:
    return table["validation"].to_numpy() if "validation" in table.column_names else np.zeros(1, np.int32)


def class_places(cases: Cases, events: Sequence[str] | Mapping[str, str]) -> np.ndarray:
    return np.array([cases.classes.index(event) for event in events], np.int32)
