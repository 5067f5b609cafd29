"""Scoring in Python tasks, a block of rows at a time."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql.types import DoubleType, StringType, StructField, StructType

from treegauge.inputs.columns import Columns
from treegauge.inputs.predictors import value_columns
from treegauge.models.ensemble import Ensemble
from treegauge.models.foreign.estimator import Estimator, with_levels_of
from treegauge.models.matching import predictor_sql
from treegauge.models.model import Model

# A forest's trees stream past each block, so blocks are as large as a worker can comfortably hold.
_BLOCK_BYTES = 96 << 20
_BLOCK_ROWS = 262_144
_ANSWER_CELLS = 1_000_000


def predicted(model: Model, table: Columns, carried: list[str], names: list[str]) -> DataFrame:
    selected = [*carried, *predictor_sql(table, model.predictors)]
    frame = table.frame.selectExpr(*(f"{sql} AS c{place}" for place, sql in enumerate(selected)))
    fields = [
        StructField(f"a{place}", StringType() if name in ("predicted_class", "terminal_node") else DoubleType())
        for place, name in enumerate(names)
    ]
    schema = StructType([*frame.schema.fields[: len(carried)], *fields])
    count, ignore_case, width = len(carried), table.source.from_text, len(model.predictors) + 2 * len(names)

    def score(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for block in _blocks(batches, width):
            answers = _answers(model, block.columns[count:], ignore_case)
            scored = pa.table([*block.columns[:count], *answers], schema.names)
            yield from scored.to_batches(max(_ANSWER_CELLS // len(schema), 1))

    return frame.mapInArrow(score, schema)


def _blocks(batches: Iterable[pa.RecordBatch], width: int) -> Iterator[pa.Table]:
    """Joins small batches and cuts large ones."""
    most = max(min(_BLOCK_ROWS, _BLOCK_BYTES // (16 * width)), 1)
    held: list[pa.RecordBatch] = []
    rows = size = 0
    for batch in batches:
        for start in range(0, batch.num_rows, most):
            piece = batch.slice(start, most)
            if held and (rows + piece.num_rows > most or size > _BLOCK_BYTES):
                yield pa.Table.from_batches(held)
                held, rows, size = [], 0, 0
            held.append(piece)
            rows, size = rows + piece.num_rows, size + piece.nbytes
    if held:
        yield pa.Table.from_batches(held)


def _answers(model: Model, columns: Sequence[pa.ChunkedArray], ignore_case: bool) -> list[pa.Array]:
    if isinstance(model, Estimator):
        model = with_levels_of(model, columns)
    values = value_columns(columns, model.predictors, ignore_case)
    outputs = model.predict(values)
    answers = [pa.array(output, mask=~np.isfinite(output)) for output in np.ascontiguousarray(outputs.T)]
    choices = model.decide(values) if isinstance(model, Estimator) and model.decides else outputs.argmax(axis=1)
    if isinstance(model, Ensemble) and model.leaf_numbers is not None:
        leaves = model.leaves(values)
        answers.append(pa.array(model.leaf_numbers[leaves]).cast(pa.string()))
        choices = choices if model.leaf_classes is None else model.leaf_classes[leaves]
    if model.classes is not None:
        answers.insert(0, pa.array(model.classes, pa.string()).take(choices))
    return answers
