"""The tree job beside scikit-learn and MLlib: python tests/benchmarks/tree.py [--rows N] [--task T...] [--no-peers]

Each time is a whole process, on Friedman #1 with 30 predictors; the classes are whether its response is above 14.4.
treegauge grows, prunes and cross-validates 11 trees, and writes all its tables and the report. scikit-learn grows the
same 11 trees with their pruning paths, on every core. MLlib grows one tree, on 32 bins and unpruned.
"""

import argparse
import json
import sys
import tempfile
from pathlib import Path

import numpy as np
import pyarrow.compute as pc
import pyarrow.parquet as pq

sys.path.insert(0, str(Path(__file__).parent))
from harness import cached, friedman, print_header, print_row, timed

PREDICTORS, FOLDS, MEDIAN = 30, 10, 14.4
TASKS = ("classification", "regression")
TOOLS = {"treegauge": "11 trees, pruned and validated", "sklearn": "11 trees with pruning paths", "mllib": "1 tree"}


def table(task, rows):
    def write(path):
        numbers = pq.ParquetFile(friedman(rows, PREDICTORS))
        groups = (numbers.read_row_group(group) for group in range(numbers.num_row_groups))
        classed = (group.set_column(PREDICTORS, "y", pc.greater(group["y"], MEDIAN).cast("int32")) for group in groups)
        first = next(classed)
        with pq.ParquetWriter(path, first.schema, use_dictionary=["y"]) as writer:
            writer.write_table(first)
            for group in classed:
                writer.write_table(group)

    return friedman(rows, PREDICTORS) if task == "regression" else cached(f"classes-{rows}x{PREDICTORS}.parquet", write)


def with_treegauge(path, task, _):
    import treegauge

    options = {"response": "y", "folds": FOLDS, "conf": {"spark.driver.memory": "2g"}, "quiet": True}
    options |= {"event": 1, "priors": "data"} if task == "classification" else {}
    with tempfile.TemporaryDirectory() as output, treegauge.tree(path, output=output, **options) as result:
        figures = result.to_pandas("metrics").query("validation == 'kfold'").set_index("metric").estimate
    name = "r2" if task == "regression" else "auc"
    return f"{figures.leaves:,.0f} leaves chosen, K-fold {name} {figures[name]:.4f}"


def with_sklearn(path, task, _):
    from joblib import Parallel, delayed
    from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

    rows = pq.read_table(path)
    y, x = rows["y"].to_numpy(), np.asfortranarray(rows.drop_columns("y").to_pandas(), np.float32)
    kind = DecisionTreeRegressor if task == "regression" else DecisionTreeClassifier

    def pruning_path(fold):
        taken = np.arange(len(y)) % FOLDS != fold
        # It grows the tree itself, so that each is grown once.
        tree = kind(min_samples_split=10, min_samples_leaf=3, random_state=0)
        return tree.cost_complexity_pruning_path(np.asfortranarray(x[taken]), y[taken]).ccp_alphas

    paths = Parallel(n_jobs=-1, prefer="threads")(delayed(pruning_path)(fold) for fold in range(-1, FOLDS))
    return f"{len(paths[0]):,} steps in the path"


def with_mllib(path, task, depth):
    from pyspark.ml.classification import DecisionTreeClassifier
    from pyspark.ml.feature import VectorAssembler
    from pyspark.ml.regression import DecisionTreeRegressor
    from pyspark.sql import SparkSession

    spark = SparkSession.builder.master("local[*]").config("spark.driver.memory", "8g").getOrCreate()
    rows = spark.read.parquet(path)
    rows = VectorAssembler(inputCols=rows.drop("y").columns, outputCol="features").transform(rows)
    kind = DecisionTreeRegressor if task == "regression" else DecisionTreeClassifier
    model = kind(labelCol="y", maxDepth=int(depth), minInstancesPerNode=3).fit(rows)
    return f"{(model.numNodes + 1) // 2:,} leaves, depth {model.depth}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=2_000_000)
    parser.add_argument("--task", nargs="+", choices=TASKS, default=TASKS)
    parser.add_argument("--only", nargs="+", choices=TOOLS, default=list(TOOLS))
    parser.add_argument("--no-peers", dest="only", action="store_const", const=["treegauge"])
    parser.add_argument("--mllib-depth", type=int, default=30, help="at most 30, which is MLlib's limit")
    parser.add_argument("--stop-at", type=float, default=np.inf, help="stop a peer at this multiple of our time")
    parser.add_argument("--work", nargs=4, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.work:
        return print(json.dumps(globals()[f"with_{arguments.work[0]}"](*arguments.work[1:])))

    def run(tool, task, rows, limit=np.inf):
        command = [sys.executable, __file__, "--work", tool, table(task, rows), task, arguments.mllib_depth]
        return timed(command, limit=limit)

    print_header(
        "task", "tool", "work", "rows", "s", "× treegauge's", "JVM, MiB", "worker, MiB", "driver, MiB", "result"
    )
    for task in arguments.task:
        ours = None
        for tool in (tool for tool in TOOLS if tool in arguments.only):
            if tool == "treegauge":
                # Numba compiles once for each machine, which is not what is measured here.
                run(tool, task, 1_000)
            limit = (ours or np.inf) * arguments.stop_at
            timing = run(tool, task, arguments.rows, limit)
            ours = timing.seconds if tool == "treegauge" else ours
            peaks = map(round, (timing.jvm_mib, timing.worker_mib, timing.driver_mib))
            ratio = timing.seconds / ours if ours else ""
            result = "stopped" if timing.seconds >= limit else json.loads(timing.stdout.splitlines()[-1])
            print_row(task, tool, TOOLS[tool], arguments.rows, timing.seconds, ratio, *peaks, result)


if __name__ == "__main__":
    main()
