"""Whole-process times of `importance` and `score` beside MLlib's own ways, and worker memory as the rows grow.

python tests/benchmarks/models.py [--prepare] [--only importance score memory] [--scale 0.1] [--trees 10]
"""

import argparse
import sys
import tempfile
from pathlib import Path

import pyarrow.parquet as pq
from harness import TREEGAUGE, cached, friedman, print_header, print_row, timed

PREDICTORS, DEPTH, TRAINING_ROWS = 30, 12, 20_000
ROWS = {"importance": 200_000, "score": 4_000_000}
# Gives our unpruned trees about as many nodes as MLlib's have.
BAG_SIZE = 5_200
NAMES = [f"x{number}" for number in range(PREDICTORS)]
PEER = [sys.executable, __file__, "--peer"]


def session():
    """As treegauge sets it up, so that neither side gains from its settings."""
    from treegauge.spark.startup import open_session

    return open_session(None, None, {})


def train(data, folder, trees):
    from pyspark.ml import Pipeline
    from pyspark.ml.feature import VectorAssembler
    from pyspark.ml.regression import RandomForestRegressor

    rows = session().read.parquet(data).repartition(2)
    forest = RandomForestRegressor(
        labelCol="y", numTrees=int(trees), maxDepth=DEPTH, featureSubsetStrategy="sqrt", seed=0
    )
    stages = [VectorAssembler(inputCols=NAMES, outputCol="features"), forest]
    Pipeline(stages=stages).fit(rows).save(folder)


def shuffle_and_transform(data, folder):
    from pyspark.ml import PipelineModel
    from pyspark.sql import Window
    from pyspark.sql import functions as F

    spark = session()
    model = PipelineModel.load(folder)

    def numbered(frame, seed):
        return frame.withColumn("row", F.row_number().over(Window.orderBy(F.rand(seed))))

    def error(frame):
        return model.transform(frame).select(F.avg((F.col("prediction") - F.col("y")) ** 2)).first()[0]

    table = numbered(spark.read.parquet(data), 0).repartition(spark.sparkContext.defaultParallelism).cache()
    before = error(table)
    for seed, name in enumerate(NAMES, start=1):
        shuffled = table.drop(name).join(F.broadcast(numbered(table.select(name), seed)), "row")
        print(name, error(shuffled) - before)


def transform(data, folder, output):
    from pyspark.ml import PipelineModel

    rows = session().read.parquet(data)
    PipelineModel.load(folder).transform(rows).select("y", "prediction").write.parquet(output)


def forests(trees):
    data = friedman(TRAINING_ROWS, PREDICTORS, seed=1)
    theirs = cached(f"mllib-forest-{trees}-{DEPTH}", lambda path: timed([*PEER, "train", data, path, trees]))
    grow = [*TREEGAUGE, "forest", data, "--response", "y", "--trees", trees, "--bag-size", BAG_SIZE, "--save-model"]
    ours = cached(f"forest-{trees}-{BAG_SIZE}", lambda path: timed([*grow, "--run-id", "r", "--output", path]))
    return theirs, ours / "files" / "r" / "model"


def nodes(folder: Path, pattern):
    return sum(pq.read_metadata(file).num_rows for file in folder.glob(pattern))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=[*ROWS, "memory"], default=[*ROWS, "memory"])
    parser.add_argument("--prepare", action="store_true", help="only make the tables and the forests")
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies the rows")
    parser.add_argument("--trees", type=int, default=100)
    parser.add_argument("--peer", nargs="+", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.peer:
        {"train": train, "loop": shuffle_and_transform, "transform": transform}[options.peer[0]](*options.peer[1:])
        return
    theirs, ours = forests(options.trees)
    rows = {name: int(count * options.scale) for name, count in ROWS.items()}
    rows["tenth"] = rows["score"] // 10
    tables = {name: friedman(count, PREDICTORS) for name, count in rows.items()}
    if options.prepare:
        return
    sizes = nodes(ours, "splits/*.parquet"), nodes(theirs, "stages/1_*/data/*.parquet")
    print(
        f"{options.trees} trees on {PREDICTORS} predictors: ours have {sizes[0]:,} nodes, and MLlib's {sizes[1]:,}.\n"
    )
    print_header("job", "rows", "treegauge, s", "MLlib, s", "times faster", "largest worker, MiB")

    def report(job, table, mine, peer=None):
        compared = (peer.seconds, peer.seconds / mine.seconds) if peer else ("", "")
        print_row(job, rows[table], mine.seconds, *compared, round(mine.worker_mib))

    with tempfile.TemporaryDirectory() as scratch:

        def score(table):
            command = ["score", tables[table], "--model", ours, "--keep", "y", "--output", f"{scratch}/{table}"]
            return timed([*TREEGAUGE, *command])

        if "importance" in options.only:
            command = ["importance", tables["importance"], "--model", theirs, "--response", "y", "--output", scratch]
            mine = timed([*TREEGAUGE, *command])
            report("importance of MLlib's forest", "importance", mine, timed([*PEER, "loop", command[1], theirs]))
        if "memory" in options.only:
            report("score", "tenth", score("tenth"))
        if "score" in options.only:
            report(
                "score", "score", score("score"), timed([*PEER, "transform", tables["score"], theirs, f"{scratch}/m"])
            )
        elif "memory" in options.only:
            report("score", "score", score("score"))


if __name__ == "__main__":
    main()
