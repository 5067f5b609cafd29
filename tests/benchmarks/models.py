"""Whole-process times of `importance` and `score` beside MLlib's own ways, and worker memory as the rows grow.
Also `score --reasons` beside a plain `score`, and `predict` on pandas beside scikit-learn's.

python tests/benchmarks/models.py [--prepare] [--only importance score memory reasons predict] [--scale 0.1]
"""

import argparse
import sys
import tempfile
import timeit
from functools import partial
from pathlib import Path

import pandas as pd
import pyarrow.parquet as pq
from harness import TREEGAUGE, cached, friedman, print_header, print_row, timed

lazy import treegauge

PREDICTORS, DEPTH, TRAINING_ROWS = 30, 12, 20_000
ROWS = {"importance": 200_000, "score": 4_000_000, "reasons": 20_000_000, "predict": 1_000_000}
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


def time_reasons(table, model):
    print_header("job, with a 2 GiB heap", "rows", "s", "times a plain score", "largest worker, MiB")
    plain = None
    for more in ([], ["--reasons", "3"]):
        with tempfile.TemporaryDirectory() as scratch:
            command = ["score", table, "--model", model, "--keep", "y", "--conf", "spark.driver.memory=2g"]
            mine = timed([*TREEGAUGE, *command, "--output", f"{scratch}/scores", *more])
        plain, rows = plain or mine, pq.read_metadata(table).num_rows
        print_row(" ".join(["score", *more]), rows, mine.seconds, mine.seconds / plain.seconds, round(mine.worker_mib))


def time_predict(table, folder, trees):
    """Each on one thread, once warm. scikit-learn's trees are grown to as many leaves as ours have."""
    from sklearn.ensemble import RandomForestRegressor

    ours, training = treegauge.load_model(folder), pd.read_parquet(friedman(TRAINING_ROWS, PREDICTORS, seed=1))
    leaves = nodes(folder, "splits/*.parquet") // (2 * trees) + 1
    theirs = RandomForestRegressor(
        trees, max_features="sqrt", max_leaf_nodes=leaves, max_samples=BAG_SIZE, random_state=0
    )
    theirs.fit(training[NAMES], training.y)
    print(f"scikit-learn's forest has {sum(tree.tree_.node_count for tree in theirs):,} nodes.\n")
    print_header("`predict` on pandas, rows", "treegauge, ms", "scikit-learn, ms", "times faster")
    rows = pd.read_parquet(table, columns=NAMES)
    for some, repeats in ((rows[:1], 200), (rows, 3)):
        mine, peer = (
            1_000 * min(timeit.repeat(partial(model.predict, some), number=1, repeat=repeats))
            for model in (ours, theirs)
        )
        print_row(len(some), mine, peer, peer / mine)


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
    needed = {*options.only, *(["tenth", "score"] if "memory" in options.only else [])}
    tables = {name: friedman(count, PREDICTORS) for name, count in rows.items() if name in needed}
    if options.prepare:
        return
    sizes = nodes(ours, "splits/*.parquet"), nodes(theirs, "stages/1_*/data/*.parquet")
    print(
        f"{options.trees} trees on {PREDICTORS} predictors: ours have {sizes[0]:,} nodes, and MLlib's {sizes[1]:,}.\n"
    )
    if "predict" in needed:
        time_predict(tables["predict"], ours, options.trees)
        print()
    if "reasons" in needed:
        time_reasons(tables["reasons"], ours)
        print()
    if not needed & {"importance", "score"}:
        return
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
