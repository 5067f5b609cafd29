"""The exact AUC of `p` against `y` by other tools. It imports nothing of ours, so that any Python can run it."""

import json
import time

import pyarrow.parquet as pq


def with_mllib(path):
    from pyspark.ml.evaluation import BinaryClassificationEvaluator
    from pyspark.sql import SparkSession

    spark = SparkSession.builder.master("local[*]").config("spark.driver.memory", "8g").getOrCreate()
    evaluator = BinaryClassificationEvaluator(rawPredictionCol="p", labelCol="y", numBins=0)
    return evaluator.evaluate(spark.read.parquet(path))


def with_sklearn(path):
    from sklearn.metrics import roc_auc_score

    scores = pq.read_table(path, columns=["y", "p"])
    return roc_auc_score(scores["y"].to_numpy(), scores["p"].to_numpy())


def with_duckdb(path):
    import duckdb

    query = """
        WITH
        points AS (SELECT p, sum(y)::DOUBLE AS events, sum(1 - y)::DOUBLE AS others FROM read_parquet(?) GROUP BY p),
        curve AS (SELECT *, sum(events) OVER (ORDER BY p DESC ROWS UNBOUNDED PRECEDING) AS hits FROM points)
        SELECT sum(others * (hits - events / 2)) / sum(events) / sum(others) FROM curve
    """
    duckdb.execute("SET enable_progress_bar = false")
    return duckdb.execute(query, [path]).fetchone()[0]


def with_polars(path):
    """Mann and Whitney's statistic, from the events' mean ranks."""
    import polars as pl

    is_event = pl.col("y") == 1
    sums = pl.scan_parquet(path).select(
        ranks=pl.col("p").rank().filter(is_event).sum(), events=is_event.sum(), n=pl.len()
    )
    ranks, events, cases = sums.collect().row(0)
    return (ranks - events * (events + 1) / 2) / events / (cases - events)


def with_rapidstats(path):
    import polars as pl
    from rapidstats.metrics import roc_auc

    scores = pl.read_parquet(path, columns=["y", "p"])
    return roc_auc(scores["y"], scores["p"])


def repeat(work, times):
    """Prints the seconds that the last time took, and its answer."""
    for _ in range(int(times)):
        started = time.perf_counter()
        answer = work()
    print(json.dumps([time.perf_counter() - started, answer]))


def run(tool, path, times):
    repeat(lambda: globals()[f"with_{tool}"](path), times)
