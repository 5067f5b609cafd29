"""Turns the buckets' thresholds into points, and hands them to Spark for the `gain` table.

A curve with too many thresholds is thinned. Its cases are cut into equal steps, and all the thresholds that start in
one step become one point. A bucket merges those that it holds, and Spark merges the rest.
"""

import math
import pickle
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from treegauge.data.staging.scratch import fresh_name
from treegauge.metrics.gain_table import gain_table, long_gain_table
from treegauge.metrics.scopes import CurveNames, labelled_table
from treegauge.metrics.thresholds import Thresholds
from treegauge.output.schemas import SCHEMAS
from treegauge.spark.session import frame_from_arrow, spark_schema
from treegauge.spark.storage import Place
from treegauge.spark.tasks import PythonStep, generate

# The most points, with the nodes that they list, for the driver or for one task.
POINTS_ON_DRIVER = 1_000_000
_NUMBER = r"^\s*[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?\s*$"


class Points(NamedTuple):
    """One bucket's points."""

    rows: pa.Table | Place
    """`curve`, `step`, `threshold`, `events`, `others` and perhaps `nodes`; or the file that holds them."""
    schema: pa.Schema
    curves: np.ndarray
    thresholds: np.ndarray
    """How many each of those curves has in this bucket, before thinning."""
    length: int
    listed_nodes: int
    has_text_nodes: bool

    def read(self) -> pa.Table:
        return pickle.loads(self.rows.read_bytes()) if isinstance(self.rows, Place) else self.rows


def bucket_points(bucket: Thresholds, steps: np.ndarray, most_points: int, folder: Place | None) -> Points:
    """`steps` gives the step in which each threshold starts. With a `folder`, the rows are written there."""
    sizes = np.diff(bucket.starts)
    # If a curve has few thresholds here, only the other buckets can tell whether it is to be thinned.
    opens_point = np.repeat(sizes <= most_points, sizes)
    opens_point[1:] |= steps[1:] != steps[:-1]
    opens_point[bucket.starts[:-1]] = True
    firsts = np.flatnonzero(opens_point)
    threshold, events, others = bucket.table[:, : len(steps)]
    columns = {
        "curve": bucket.curves[np.searchsorted(bucket.starts, firsts, "right") - 1].astype(np.int32),
        "step": steps[firsts],
        "threshold": threshold[np.r_[firsts, len(steps)][1:] - 1],
        "events": np.add.reduceat(events, firsts),
        "others": np.add.reduceat(others, firsts),
    }
    listed_nodes, has_text_nodes = 0, False
    if bucket.nodes is not None:
        point = np.searchsorted(firsts, bucket.nodes["place"].to_numpy(), "right") - 1
        pairs = pa.table({"point": point, "node": bucket.nodes["node"]}).group_by(["point", "node"]).aggregate([])
        pairs = pairs.sort_by("point")
        offsets = np.searchsorted(pairs["point"].to_numpy(), np.arange(len(firsts) + 1))
        columns["nodes"] = pa.ListArray.from_arrays(pa.array(offsets, pa.int32()), pairs["node"].combine_chunks())
        listed_nodes = len(pairs)
        has_text_nodes = not pc.all(pc.match_substring_regex(pairs["node"], _NUMBER), min_count=0).as_py()
    rows = pa.table(columns)
    if folder is None:
        return Points(rows, rows.schema, bucket.curves, sizes, len(rows), listed_nodes, has_text_nodes)
    file = folder / fresh_name("points")
    file.write_bytes(pickle.dumps(rows, 5))
    return Points(file, rows.schema, bucket.curves, sizes, len(rows), listed_nodes, has_text_nodes)


def gain_rows(
    spark: SparkSession, buckets: Sequence[Points], names: CurveNames, most_points: int
) -> pa.Table | PythonStep:
    """The `gain` table, which is on the driver if it is small."""
    thresholds = np.zeros(len(names), np.int64)
    for bucket in buckets:
        thresholds[bucket.curves] += bucket.thresholds
    if not thresholds.any():
        return SCHEMAS["gain"].empty_table()
    is_thinned, lengths = thresholds > most_points, np.minimum(thresholds, most_points)
    listed_nodes, has_nodes = sum(bucket.listed_nodes for bucket in buckets), "nodes" in buckets[0].schema.names
    tasks = math.ceil((sum(bucket.length for bucket in buckets) + listed_nodes) / POINTS_ON_DRIVER)
    by_bucket = lengths.max() > POINTS_ON_DRIVER

    points = _frame(spark, buckets, is_thinned, tasks)
    if tasks == 1:
        # One partition needs no shuffle, which would take longer than the work.
        points = points.coalesce(1)
    elif not by_bucket:
        points = points.repartition(tasks, "curve")
    if len(buckets) > 1 and is_thinned.any():
        points = _merged_by_step(points, has_nodes=has_nodes)
    if has_nodes:
        points = _with_nodes_listed(points, as_text=any(bucket.has_text_nodes for bucket in buckets))
    of_amount = names.of_amount
    gain = long_gain_table(points, tasks, of_amount=of_amount) if by_bucket else gain_table(points, of_amount=of_amount)

    def labelled(rows: pa.Table) -> pa.Table:
        columns = dict(zip(rows.column_names, rows.columns, strict=True))
        return labelled_table("gain", names.of(rows["curve"].to_numpy()) | columns, {})

    def labelled_batches(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for batch in batches:
            yield from labelled(pa.table(batch)).to_batches()

    if lengths.sum() + listed_nodes <= POINTS_ON_DRIVER:
        return labelled(gain.toArrow().sort_by([("curve", "ascending"), ("point_number", "ascending")]))
    return PythonStep(gain, labelled_batches, spark_schema(SCHEMAS["gain"]), len(gain.columns))


def _frame(spark: SparkSession, buckets: Sequence[Points], is_thinned: np.ndarray, tasks: int) -> DataFrame:
    def rows(number: int) -> pa.Table:
        table = buckets[number].read()
        # In a curve that is not thinned, each point has a step to itself.
        own_steps = (number << 32) + np.arange(len(table))
        steps = np.where(is_thinned[table["curve"].to_numpy()], table["step"].to_numpy(), own_steps)
        table = table.set_column(table.schema.get_field_index("step"), "step", pa.array(steps))
        return table.append_column("bucket", pa.array(np.full(len(table), number, np.int32)))

    numbers = range(len(buckets))
    if tasks == 1 or isinstance(buckets[0].rows, pa.Table):
        return frame_from_arrow(spark, pa.concat_tables(map(rows, numbers)).combine_chunks())
    return generate(
        spark,
        lambda share: (batch for number in share for batch in rows(number).to_batches(max_chunksize=65_536)),
        [numbers[task::tasks] for task in range(min(tasks, len(buckets)))],
        spark_schema(buckets[0].schema.append(pa.field("bucket", pa.int32()))),
    )


def _merged_by_step(points: DataFrame, *, has_nodes: bool) -> DataFrame:
    merged = ["min(threshold) AS threshold", "sum(events) AS events", "sum(others) AS others", "max(bucket) AS bucket"]
    if has_nodes:
        merged.append("array_distinct(flatten(collect_list(nodes))) AS nodes")
    return points.groupBy("curve", "step").agg(*map(F.expr, merged))


def _with_nodes_listed(points: DataFrame, *, as_text: bool) -> DataFrame:
    """In order of value if all nodes are numbers. The decimal tells apart long integers that are equal as doubles."""
    keyed = "transform(nodes, node -> struct(try_cast(node AS DOUBLE), try_cast(node AS DECIMAL(38, 0)), node AS node))"
    in_order = "sort_array(nodes)" if as_text else f"sort_array({keyed}).node"
    return points.withColumn("nodes", F.expr(f"array_join({in_order}, ',')"))
