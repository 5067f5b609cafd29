"""A model's answers for every row, in Python tasks, a block of rows at a time."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from pyspark.sql.types import DoubleType, StringType, StructField, StructType

from treegauge.data.predictions import answer_names, likeliest, store_predictions
from treegauge.data.predictors import carried_values
from treegauge.data.staging.blocks import Blocks, Rows
from treegauge.errors import UserError
from treegauge.kernels.flat import Tree
from treegauge.models.ensemble import Ensemble
from treegauge.models.foreign.estimator import Estimator, with_levels_of
from treegauge.models.matching import input_sql
from treegauge.models.model import Model
from treegauge.models.reasons import Explanation, Reasons
from treegauge.spark.budget import Budget
from treegauge.spark.tasks import PythonStep, gathered
lazy from treegauge.data.columns import Columns

SCORED = "scored"
# A forest's trees stream past each block, so blocks are as large as a worker can comfortably hold.
_BLOCK_ROWS = 262_144
_ANSWER_CELLS = 1_000_000
_TEXTS = ("predicted_class", "terminal_node", "reason_")


class Answers(NamedTuple):
    outputs: np.ndarray
    choices: np.ndarray
    """The place of each row's class."""
    nodes: pa.Array | None


def has_nodes(model: object) -> bool:
    return isinstance(model, Ensemble) and model.leaf_numbers is not None


def block_rows(model: Model, budget: Budget) -> int:
    return max(min(_BLOCK_ROWS, budget.batch_bytes // (20 * len(model.predictors) + 32 * len(model.classes or "0"))), 1)


def answers_for(model: Model, values: np.ndarray, explanation: Explanation | None = None) -> Answers:
    if not isinstance(model, Ensemble):
        outputs, decides = model.predict(values), isinstance(model, Estimator) and model.decides
        return Answers(outputs, model.decide(values) if decides else likeliest(outputs), None)  # type: ignore[attr-defined]
    leaves = np.empty(0, np.uint32)

    def follow(tree: Tree, codes: np.ndarray, reached: np.ndarray) -> None:
        nonlocal leaves
        leaves = reached
        if explanation:
            explanation.follow(tree, codes, reached)

    outputs = model.predict(values, follow)
    choices = likeliest(outputs) if model.leaf_classes is None else model.leaf_classes[leaves]
    nodes = None if model.leaf_numbers is None else pa.array(model.leaf_numbers[leaves]).cast(pa.string())
    return Answers(outputs, choices, nodes)


def predict_blocks(blocks: Blocks, model: Model, numbers: range) -> str:
    """In a task: store the predictions for some staged rows."""
    outputs, choices, nodes = answers_for(model, blocks.values(numbers))
    if not np.isfinite(outputs).all():
        raise UserError("The model's prediction is NaN or infinite for some rows. Leave them out with --where.")
    return store_predictions(
        blocks, numbers, blocks.rows(numbers), outputs, (SCORED, SCORED), predicted=choices, nodes=nodes
    )


def every_row(rows: Rows) -> np.ndarray:
    return np.ones(len(rows.key), bool)


def predicted(model: Model, table: Columns, carried: list[str], budget: Budget, reasons: Reasons | None) -> PythonStep:
    """The carried columns, then those of `answer_names`, and then the reasons'."""
    frame = table.frame.selectExpr(
        *(f"{sql} AS c{place}" for place, sql in enumerate(carried)), *input_sql(table, model.predictors)
    )
    names = [*answer_names(model.classes, has_nodes(model)), *(reasons.names if reasons else ())]
    fields = [
        StructField(f"a{place}", StringType() if name.startswith(_TEXTS) else DoubleType())
        for place, name in enumerate(names)
    ]
    count, from_text = len(carried), table.source.from_text
    schema = StructType([*frame.schema.fields[:count], *fields])

    def score(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for block in gathered(batches, rows=block_rows(model, budget), size=budget.batch_bytes // 2):
            answers = _answer_columns(model, block, from_text, reasons)
            scored = pa.table([*block.columns[:count], *answers], schema.names)
            yield from scored.to_batches(max(_ANSWER_CELLS // len(schema), 1))

    return PythonStep(frame, score, schema, width=count + len(model.predictors))


def _answer_columns(model: Model, block: pa.Table, from_text: bool, reasons: Reasons | None) -> list[pa.Array]:
    if isinstance(model, Estimator):
        model = with_levels_of(model, block)
    values = carried_values(block, dict(enumerate(model.predictors)), from_text)
    explanation = Explanation(reasons, values) if reasons else None
    outputs, choices, nodes = answers_for(model, values, explanation)
    labels = [] if model.classes is None else [pa.array(model.classes, pa.string()).take(choices)]
    numbers = [pa.array(output, mask=~np.isfinite(output)) for output in np.ascontiguousarray(outputs.T)]
    return [
        *labels,
        *numbers,
        *([] if nodes is None else [nodes]),
        *(explanation.columns(choices) if explanation else ()),
    ]
