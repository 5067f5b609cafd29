"""Each row's prediction: kept in the work folder, judged from there, and shown to users under their own names."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.types import BooleanType, DoubleType, IntegerType, StringType, StructField, StructType

from treegauge.data.sql import sql_name, sql_string
from treegauge.data.staging.blocks import Blocks, Rows
from treegauge.data.staging.scratch import fresh_name, read_arrow, write_arrow
from treegauge.spark.session import cores, frame_from_arrow
from treegauge.spark.tasks import PythonStep, even_ranges, generating_step, is_light

# Spark copies a table from the driver into each plan, cell by cell.
_STEPS_PER_COPIED_CELL = 50


def store_predictions(
    blocks: Blocks,
    numbers: Sequence[int],
    rows: Rows,
    outputs: np.ndarray,
    validations: tuple[str, str],
    *,
    predicted: np.ndarray | None = None,
    nodes: pa.Array | None = None,
) -> str:
    """In a task: store the outputs (NaN for none) for all the rows of some blocks, and return the file's name.

    `validations` names the training rows and then the test rows. `predicted` is by default the likeliest class.
    """
    columns = {"validation": pa.array(validations).take(rows.is_test.view(np.uint8)), "is_test": rows.is_test}
    if blocks.classes:
        columns["response"] = pa.array(blocks.classes).take(rows.response.astype(np.int32))
        unknown = np.isnan(outputs[:, 0])
        predicted = likeliest(outputs) if predicted is None else predicted
        columns["predicted"] = pa.array(predicted.astype(np.int32), mask=unknown)
        columns |= {f"probability_{place}": pa.array(share, mask=unknown) for place, share in enumerate(outputs.T)}
    else:
        columns |= {"response": rows.response, "prediction": pa.array(outputs[:, 0], from_pandas=True)}
    columns |= {"weight": rows.weight} if blocks.is_weighted else {}
    columns |= {} if nodes is None else {"node": nodes}
    if blocks.carried_fields:
        carried = blocks.carried(numbers)
        columns |= dict(zip(carried.column_names, carried.columns, strict=True))
    return write_arrow(blocks.folder, fresh_name("predictions"), pa.table(columns))


def likeliest(outputs: np.ndarray) -> np.ndarray:
    """A tie goes to the earlier class."""
    return outputs.argmax(axis=1)


def stored_predictions(
    spark: SparkSession, blocks: Blocks, names: Sequence[str], *, with_nodes: bool = False, with_kept: bool = False
) -> DataFrame:
    """As `metrics.accuracy.judge` takes them, with `is_test` too."""
    step = predictions_step(blocks, names, spark, with_nodes=with_nodes, with_kept=with_kept)
    if not with_kept and is_light(spark, _STEPS_PER_COPIED_CELL * blocks.row_count * len(step.schema)):
        tables = (read_arrow(blocks.folder / name).select(step.schema.names) for name in names)
        return frame_from_arrow(spark, pa.concat_tables(tables))
    return step.frame()


def predictions_step(
    blocks: Blocks, names: Sequence[str], spark: SparkSession, *, with_nodes: bool = False, with_kept: bool = False
) -> PythonStep:
    columns = {
        "validation": StringType(),
        "is_test": BooleanType(),
        "response": StringType() if blocks.classes else DoubleType(),
    }
    columns |= {"predicted": IntegerType()} if blocks.classes else {"prediction": DoubleType()}
    columns |= {f"probability_{place}": DoubleType() for place in range(len(blocks.classes))}
    columns |= ({"weight": DoubleType()} if blocks.is_weighted else {}) | ({"node": StringType()} if with_nodes else {})
    carried = [field for field in blocks.carried_fields if with_kept or not field.name.startswith("kept_")]
    schema, folder = StructType([*(StructField(*column) for column in columns.items()), *carried]), blocks.folder

    def read(some: range) -> Iterator[pa.RecordBatch]:
        for place in some:
            yield from (read_arrow(folder / names[place]).select(schema.names).to_batches())

    tasks = max(blocks.row_count // 2_000_000, min(cores(spark), blocks.row_count // 100_000))
    return generating_step(spark, read, even_ranges(len(names), tasks), schema)


def answer_names(classes: Sequence[str] | None, with_nodes: bool) -> list[str]:
    answers = ["predicted_class", *(f"probability_{label}" for label in classes)] if classes else ["prediction"]
    return [*answers, "terminal_node"] if with_nodes else answers


def free_name(name: str, taken: Iterable[str]) -> str:
    """An input column's name in the output, prefixed if a prediction column has that name."""
    return f"input_{name}" if name.lower() in map(str.lower, taken) else name


def shown_predictions(stored: DataFrame, classes: Sequence[str], kept: Sequence[str], response: str) -> DataFrame:
    """From stored predictions that have their kept columns."""
    answers = ["prediction"]
    if classes:
        label = f"get(array({', '.join(map(sql_string, classes))}), predicted)"
        answers = [label, *(f"probability_{place}" for place in range(len(classes)))]
    with_nodes = "node" in stored.columns
    own = dict(zip(answer_names(classes, with_nodes), [*answers, "node"], strict=False)) | {"validation": "validation"}
    copied = {free_name(name, own): f"kept_{place}" for place, name in enumerate(kept)}
    outcome = {} if response in kept else {free_name(response, own): "response"}
    validation = {"validation": own.pop("validation")}
    return stored.selectExpr(
        *(f"{sql} AS {sql_name(name)}" for name, sql in (copied | own | outcome | validation).items())
    )
