"""Curves from each row's own scores."""

from collections.abc import Callable, Iterable, Mapping, Sequence

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame

from treegauge.metrics.buckets import Entries
from treegauge.metrics.curves import Curves
from treegauge.metrics.mistakes import ClassCosts, Mistakes
from treegauge.metrics.scopes import CurveNames, Scopes, nodes_of, numbers, places, weights_of
from treegauge.metrics.sorting import Ranking
from treegauge.spark.storage import Place
from treegauge.spark.tasks import Scan
lazy from treegauge.data.cases import Cases
lazy from treegauge.settings.shared import Analysis


def score_curves(
    work: Callable[[], Place],
    frame: DataFrame,
    cases: Cases,
    settings: Analysis,
    *,
    validations: Sequence[str],
    scores: Mapping[str | None, str],
    class_costs: ClassCosts | None = None,
    fold: str | None = None,
    carried: str | None = None,
    scan: Scan | None = None,
) -> Curves:
    """`scores` names each event's column, or under None the column that ranks an amount.

    The frame also has `response` and the segments, as labels or keys, and may have `weight`, `predicted` and `node`.
    With several validations, `validation` holds their places. `fold` names a segment column that test rows do not have,
    and `carried` a column that stays with each entry. A `scan` gives the same rows as the frame.
    """
    scopes, classes, columns = Scopes(tuple(validations), cases.segments), cases.classes, list(scores.values())
    fold_slicing = None if fold is None else 1 + cases.segment_columns.index(fold)
    names, present = CurveNames(scopes, list(scores)), frame.columns
    test = next((place for place, name in enumerate(validations) if name.startswith("test")), -1)
    optional: list[str] = [name for name in ("weight", "predicted", carried) if name in present]
    if len(validations) > 1:
        optional.append("validation")
    if "node" in present:
        optional.append("array(node) AS nodes")
    frame = frame.selectExpr("response", *scopes.columns, *columns, *optional)

    def read(table: pa.Table) -> Entries:
        scope, weights, mistakes, amounts = scopes.of(table, validation_places(table)), weights_of(table), None, None
        if fold_slicing is not None:
            scope[fold_slicing, scope[0] // scopes.per_validation == test] = -1
        values = numbers(table, [*columns, "response"] if names.of_amount else columns)
        if names.of_amount:
            # Rows with an amount of 0 count as non-events, so they are sorted separately, which is quicker.
            amounts = values[1]
            actual = (amounts == 0).astype(np.int32) - np.isnan(amounts)
        else:
            actual = places(table["response"], classes)
        if "predicted" in table.column_names:
            predicted = table["predicted"].fill_null(-1).to_numpy()
            mistakes = Mistakes.count(
                scopes, len(classes), class_costs, scope=scope, actual=actual, predicted=predicted, weights=weights
            )
        kept = None if carried is None else numbers(table, [carried])[0]
        return Entries(scope, values, actual, weights, nodes_of(table), mistakes, amounts, kept)

    # An amount has two curves: the score's, and that of the perfect ranking, by the amount itself.
    events = np.zeros(2, np.int32) if names.of_amount else class_places(cases, scores)
    ranking = Ranking(read, events, len(scopes), len(events) * (1 + len(scopes.segments)), scan)
    return Curves(
        frame.sparkSession, work, cases, settings, names, frame, cases.rows_used, ranking, f"validation = {test}"
    )


def validation_places(table: pa.Table) -> np.ndarray:
    return table["validation"].to_numpy() if "validation" in table.column_names else np.zeros(1, np.int32)


def class_places(cases: Cases, events: Iterable[str | None]) -> np.ndarray:
    return np.array([cases.classes.index(event) for event in events], np.int32)
