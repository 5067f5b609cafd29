"""The rows to stage, read by Arrow where a job takes nothing but plain predictors and the response."""

from collections.abc import Sequence

import pyarrow as pa

from treegauge.data.direct import DirectScan, as_doubles
from treegauge.data.staging.roles import Candidate
from treegauge.spark.tasks import PythonStep
lazy from treegauge.data.cases import Cases
lazy from treegauge.data.columns import Columns
lazy from treegauge.settings.shared import Growing

# Each column of each batch has a fixed cost in Python.
_MOST_PREDICTORS = 1_000


def direct_scan(columns: Columns, settings: Growing, chosen: Sequence[Candidate]) -> DirectScan | None:
    if len(chosen) > _MOST_PREDICTORS or not settings.takes_plain_columns:
        return None
    predictors = {f"x_{place}": one.predictor for place, one in enumerate(chosen)}
    labels = {alias: own.name for alias, own in predictors.items() if own.kind == "level"}
    numbers = {alias: own.name for alias, own in predictors.items() if own.kind != "level"}
    return DirectScan.of(columns, settings.response, labels, numbers, ["response"])


def direct_rows(scan: DirectScan | None, cases: Cases) -> PythonStep | None:
    """The rows of `cases.frame`. None where the classes are doubles, which only Spark turns into labels."""
    if scan is None or (cases.classes and "response" in scan.numbers):
        return None
    is_regression = not cases.classes

    def labelled(batch: pa.RecordBatch) -> pa.RecordBatch:
        columns = dict(zip(batch.column_names, batch.columns, strict=True))
        labels = {alias: columns[alias].cast(pa.string()) for alias in scan.labels}
        return pa.record_batch(
            columns | labels | ({"response": as_doubles(batch["response"])} if is_regression else {})
        )

    return scan.rows(cases.frame.sparkSession).then(lambda batches: map(labelled, batches))
