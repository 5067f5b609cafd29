"""The gain chart's steps, in Spark: order the thresholds, accumulate their counts, and turn the counts into rates.

A point is a row of `curve`, `threshold`, and the `events` and `others` (non-events) that have that threshold. Its
threshold is a node's event rate or a score. A column `nodes` is passed through. In the curve of an amount, `events` is
the sum of that amount, and `others` is all the cases.
"""

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

_SO_FAR = "ROWS BETWEEN UNBOUNDED PRECEDING AND CURRENT ROW"
_EARLIER = "ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING"
_ALL = "ROWS BETWEEN UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING"


def gain_table(points: DataFrame, *, of_amount: bool) -> DataFrame:
    return _rates(_two_by_two(_accumulated(points)), of_amount)


def long_gain_table(points: DataFrame, tasks: int, *, of_amount: bool) -> DataFrame:
    """For curves too long for one task. The points' `bucket` numbers ranges of falling thresholds."""
    return _rates(_two_by_two(_accumulated_by_bucket(points, tasks)), of_amount)


def _accumulated(points: DataFrame) -> DataFrame:
    """From the highest threshold down, the cases at or above each are predicted to be events."""
    curve = "PARTITION BY curve ORDER BY threshold DESC"
    return points.selectExpr(
        "*",
        f"row_number() OVER ({curve} {_SO_FAR}) AS point_number",
        f"sum(events) OVER ({curve} {_SO_FAR}) AS cum_events",
        f"sum(others) OVER ({curve} {_SO_FAR}) AS cum_others",
        f"sum(events) OVER ({curve} {_ALL}) AS all_events",
        f"sum(others) OVER ({curve} {_ALL}) AS all_others",
    )


def _accumulated_by_bucket(points: DataFrame, tasks: int) -> DataFrame:
    """The same sums: those within a bucket, plus the totals of the curve's earlier buckets."""
    curve, bucket = "PARTITION BY curve ORDER BY bucket", "PARTITION BY curve, bucket ORDER BY threshold DESC"
    totals = points.groupBy("curve", "bucket").agg(
        F.expr("count(1) AS points"), F.expr("sum(events) AS events"), F.expr("sum(others) AS others")
    )
    offsets = totals.selectExpr(
        "curve",
        "bucket",
        f"coalesce(sum(points) OVER ({curve} {_EARLIER}), 0) AS points_before",
        f"coalesce(sum(events) OVER ({curve} {_EARLIER}), 0) AS events_before",
        f"coalesce(sum(others) OVER ({curve} {_EARLIER}), 0) AS others_before",
        f"sum(events) OVER ({curve} {_ALL}) AS all_events",
        f"sum(others) OVER ({curve} {_ALL}) AS all_others",
    )
    spread = points.repartition(tasks, "curve", "bucket")
    return spread.join(F.broadcast(offsets), ["curve", "bucket"]).selectExpr(
        "*",
        f"points_before + row_number() OVER ({bucket} {_SO_FAR}) AS point_number",
        f"events_before + sum(events) OVER ({bucket} {_SO_FAR}) AS cum_events",
        f"others_before + sum(others) OVER ({bucket} {_SO_FAR}) AS cum_others",
    )


def _two_by_two(counts: DataFrame) -> DataFrame:
    # Sums of fractional weights differ in their last digits, but a curve must end at exactly 100%.
    return counts.selectExpr(
        "*",
        "IF(cum_events > all_events * (1 - 1e-12), all_events, cum_events) AS true_positives",
        "IF(cum_others > all_others * (1 - 1e-12), all_others, cum_others) AS false_positives",
        "all_events - true_positives AS false_negatives",
        "all_others - false_positives AS true_negatives",
    )


def _rates(counts: DataFrame, of_amount: bool) -> DataFrame:
    """The chart plots `gain_pct`, the true positive rate, against `cum_data_pct`. An undefined rate is null."""
    of_classes = ["true_positives", "false_negatives", "false_positives", "true_negatives"]
    of_classes.append("100 * try_divide(false_positives, all_others) AS false_positive_pct")
    # For an amount, `others` already counts all the cases, and `events` is no count.
    is_case = 0 if of_amount else 1
    return counts.selectExpr(
        "*",
        f"{is_case} * events + others AS cases",
        f"{is_case} * true_positives + false_positives AS cum_cases",
        f"{is_case} * all_events + all_others AS all_cases",
    ).selectExpr(
        *("curve", "point_number", "threshold", "cases", "events"),
        *(["nodes"] if "nodes" in counts.columns else []),
        *([] if of_amount else of_classes),
        "100 * (cases / all_cases) AS data_pct",
        "100 * (cum_cases / all_cases) AS cum_data_pct",
        "100 * try_divide(true_positives, all_events) AS gain_pct",
        "try_divide(events / cases, all_events / all_cases) AS lift",
        "try_divide(true_positives / cum_cases, all_events / all_cases) AS cum_lift",
    )
