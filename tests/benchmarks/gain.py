"""The gain job beside MLlib, scikit-learn and DuckDB: python tests/benchmarks/gain.py [--rows N] [--only CASE...]

Cold is the whole process. Warm is the same work again in that process, with Spark started and the libraries loaded.
treegauge has a 2 GiB heap, and writes all its tables and the report;
the others read the same file and compute only the exact AUC.
"""

import argparse
import json
import sys
import tempfile
import time

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from harness import TREEGAUGE, cached, print_header, print_row, timed

HEAP = {"spark.driver.memory": "2g"}
CLASSES = 20
# The tool, the table, its rows as a multiple of --rows, and treegauge's options.
CASES = {
    "distinct": ("treegauge", "distinct", 1, {}),
    "mllib": ("mllib", "distinct", 1, {}),
    "sklearn": ("sklearn", "distinct", 1, {}),
    "duckdb": ("duckdb", "distinct", 1, {}),
    "tied": ("treegauge", "tied", 1, {}),
    "sorted": ("treegauge", "sorted", 1, {}),
    "weighted": ("treegauge", "distinct", 1, {"weight": "w"}),
    "nodes": ("treegauge", "distinct", 1, {"score": None, "node": "segment"}),
    "segments": ("treegauge", "distinct", 1, {"by": "segment"}),
    "segments-thinned": ("treegauge", "distinct", 1, {"by": "segment", "max_points": 100}),
    "classes": ("treegauge", "classes", 1, {"score": None, "probability": {k: f"p{k}" for k in range(CLASSES)}}),
    "every-point": ("treegauge", "distinct", 1, {"max_points": 0}),
    "small": ("treegauge", "distinct", 0, {}),
    "tenfold": ("treegauge", "distinct", 10, {}),
}
RATIOS = [
    ("mllib, cold", "distinct, cold"),
    *((f"{peer}, warm", "distinct, warm") for peer in ("mllib", "sklearn", "duckdb")),
    *(("tenfold, " + start, "distinct, " + start) for start in ("cold", "warm")),
]


def chunk(shape, random, start, size, rows):
    if shape == "classes":
        p = random.dirichlet(np.ones(CLASSES), size).T
        y = (p.cumsum(axis=0) < random.random(size)).sum(axis=0).clip(max=CLASSES - 1)
        return {"y": y.astype(np.int32)} | {f"p{k}": p[k] for k in range(CLASSES)}
    p = random.random(size)
    if shape == "sorted":
        p = (np.arange(start, start + size) + p) / rows
    elif shape == "tied":
        p[random.random(size) < 0.95] = 0.25
    y, segment = random.random(size) < p**2, random.integers(1_000, size=size, dtype=np.int32)
    return {"y": y.astype(np.int32), "p": p, "segment": segment, "w": random.integers(1, 100, size) / 10}


def table(shape, rows):
    def write(path):
        random, step = np.random.default_rng(0), 500_000
        schema = pa.table(chunk(shape, random, 0, 1, rows)).schema
        with pq.ParquetWriter(path, schema, use_dictionary=["y", "segment", "w"]) as writer:
            for start in range(0, rows, step):
                writer.write_table(pa.table(chunk(shape, random, start, min(step, rows - start), rows)))

    return cached(f"scores-{shape}-{rows}.parquet", write)


def with_treegauge(path, options):
    import treegauge

    with tempfile.TemporaryDirectory() as output:
        options = {"response": "y", "score": "p", "output": output, "conf": HEAP, "quiet": True, **options}
        with treegauge.gain(path, **options) as result:
            metrics = result.to_pandas("metrics")
    return metrics[metrics.segment_column.isna() & (metrics.metric == "auc")].estimate.mean()


def with_mllib(path, _):
    from pyspark.ml.evaluation import BinaryClassificationEvaluator
    from pyspark.sql import SparkSession

    spark = SparkSession.builder.master("local[*]").config("spark.driver.memory", "8g").getOrCreate()
    evaluator = BinaryClassificationEvaluator(rawPredictionCol="p", labelCol="y", numBins=0)
    return evaluator.evaluate(spark.read.parquet(path))


def with_sklearn(path, _):
    from sklearn.metrics import roc_auc_score

    scores = pq.read_table(path, columns=["y", "p"])
    return roc_auc_score(scores["y"].to_numpy(), scores["p"].to_numpy())


def with_duckdb(path, _):
    import duckdb

    query = """
        WITH
        points AS (SELECT p, sum(y)::DOUBLE AS events, sum(1 - y)::DOUBLE AS others FROM read_parquet(?) GROUP BY p),
        curve AS (SELECT *, sum(events) OVER (ORDER BY p DESC ROWS UNBOUNDED PRECEDING) AS hits FROM points)
        SELECT sum(others * (hits - events / 2)) / sum(events) / sum(others) FROM curve
    """
    return duckdb.execute(query, [path]).fetchone()[0]


TOOLS = {"treegauge": with_treegauge, "mllib": with_mllib, "sklearn": with_sklearn, "duckdb": with_duckdb}


def work(case, path, times):
    tool, _, _, options = CASES[case]
    for _ in range(times):
        started = time.perf_counter()
        auc = TOOLS[tool](path, options)
    print(json.dumps([time.perf_counter() - started, auc]))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=20_000_000)
    parser.add_argument("--only", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--cold-only", action="store_true")
    parser.add_argument("--work", nargs=3, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.work:
        return work(*arguments.work[:2], int(arguments.work[2]))
    # Numba compiles, and Java archives its classes, once for each machine. That is not what is measured here.
    with tempfile.TemporaryDirectory() as output:
        timed([*TREEGAUGE, "gain", table("distinct", 1_000), "--response", "y", "--score", "p", "--output", output])
    print_header("case", "tool", "rows", "cold, s", "warm, s", "AUC", "JVM, MiB", "largest Python process, MiB")
    seconds = {}
    for case in arguments.only:
        tool, shape, multiple, _ = CASES[case]
        rows = arguments.rows * multiple or 1_000
        command = [sys.executable, __file__, "--work", case, table(shape, rows)]
        cold = timed([*command, 1])
        warm = "" if arguments.cold_only else json.loads(timed([*command, 2]).stdout.splitlines()[-1])[0]
        auc, python = json.loads(cold.stdout.splitlines()[-1])[1], max(cold.worker_mib, cold.driver_mib)
        print_row(case, tool, rows, cold.seconds, warm, f"{auc:.10f}", round(cold.jvm_mib), round(python))
        seconds[f"{case}, cold"], seconds[f"{case}, warm"] = cold.seconds, warm
    print()
    for slower, faster in RATIOS:
        if seconds.get(slower) and seconds.get(faster):
            print(f"- {slower} ÷ {faster}: {seconds[slower] / seconds[faster]:.2f}")


if __name__ == "__main__":
    main()
