"""Every job through every way in, beside a bare Spark job: python tests/benchmarks/entries.py [--rows N] [--first-run]

Each time is a whole process that reads 10 predictors and writes its results. The model that is scored was grown on
3,000 rows. The bare job starts Spark with its own defaults, reads the table, passes it through one `mapInArrow` and
writes it. --first-run starts from empty caches.
"""

import argparse
import json
import os
import statistics
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from harness import TREEGAUGE, cached, print_header, print_row, timed

BIN, JOBS = Path(sys.executable).parent, Path(__file__).parents[2] / "jobs"
ENVIRONMENT = {"PATH": f"{BIN}:{os.environ['PATH']}", "SPARK_LOCAL_IP": "127.0.0.1"}
START = "import sys; from pyspark.sql import SparkSession; "
FORMAT = "sys.argv[1].rpartition('.')[2]"
READ = f"SparkSession.builder.getOrCreate().read.load(sys.argv[1], {FORMAT}, header=True, inferSchema=True)"
BARE = f"{START}rows = {READ}; rows.mapInArrow(lambda batches: batches, rows.schema).write.parquet(sys.argv[2])"
CALL = "import json, treegauge; getattr(treegauge, sys.argv[2])({}, **json.loads(sys.argv[3]))"
READ_IN_PANDAS = (
    f"pandas.read_csv(sys.argv[1], parse_dates=['joined']) if {FORMAT} == 'csv' else pandas.read_parquet(sys.argv[1])"
)
CALLS = {
    "pandas": "import sys, pandas; " + CALL.format(READ_IN_PANDAS),
    "Spark": START + CALL.format(READ),
}


def table(rows, suffix):
    """Made-up customers. No code was tuned on them."""

    def write(path):
        random = np.random.default_rng(16)
        held = pd.DataFrame(random.lognormal(3, 1, (rows, 4)).round(2)).add_prefix("spend")
        held["score"], held["calls"] = random.random(rows).round(6), random.poisson(3, rows)
        held["age"] = np.where(random.random(rows) < 0.1, np.nan, random.integers(18, 90, rows))
        held["plan"] = random.choice(["basic", "family", "business", "student"], rows)
        held["town"] = pd.Series(random.zipf(1.5, rows) % 60).map("town {}".format)
        held["joined"] = (pd.Timestamp("2015-01-01") + pd.to_timedelta(random.integers(0, 3_650, rows), "D")).date
        risk = 3 * held.score + 0.3 * held.calls + (held.plan == "basic") - np.log(held.spend0) - 2
        held["y"] = (random.logistic(size=rows) < risk).astype(int)
        held.to_csv(path, index=False) if suffix == "csv" else held.to_parquet(path)

    return cached(f"customers-{rows}.{suffix}", write)


def commands(job, path, options):
    words = [word for name, value in options.items() for word in (f"--{name}", value)]
    yield [*TREEGAUGE, job, path, *words]
    yield [BIN / "spark-submit", "--properties-file", JOBS.parent / "conf/local.conf", JOBS / f"{job}.py", path, *words]
    for script in CALLS.values():
        yield [sys.executable, "-c", script, path, job, json.dumps(options)]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=3_000)
    parser.add_argument("--format", choices=["parquet", "csv"], default="parquet")
    parser.add_argument("--trees", type=int, default=300)
    parser.add_argument("--command-only", action="store_true")
    parser.add_argument("--repeats", type=int, default=1)
    parser.add_argument("--first-run", action="store_true")
    arguments = parser.parse_args()
    path = table(arguments.rows, arguments.format)
    with tempfile.TemporaryDirectory() as folder:

        def seconds(command, **more):
            with tempfile.TemporaryDirectory() as output:
                return timed(
                    [str(word).replace("OUTPUT", f"{output}/out") for word in command], ENVIRONMENT | more
                ).seconds

        def median(command):
            return statistics.median(seconds(command) for _ in range(arguments.repeats))

        judged, model = {"output": "OUTPUT", "response": "y"}, {"model": f"{folder}/files/saved/model"}
        jobs = {"gain": judged | {"score": "score"}, "tree": judged, "forest": judged | {"trees": arguments.trees}}
        jobs |= {"importance": judged | model, "score": {"output": "OUTPUT"} | model}
        few = table(3_000, arguments.format)
        timed([*TREEGAUGE, "forest", few, "--output", folder, "--response", "y", "--run-id", "saved", "--save-model"])
        seconds(next(commands("tree", few, judged)))
        first = ["first run"] * arguments.first_run
        print_header("job", "command", "spark-submit", *(f"function, from {name}" for name in CALLS), *first)
        Path(bare := f"{folder}/bare.py").write_text(BARE)
        print_row("bare", *(median([start, bare, path, "OUTPUT"]) for start in (sys.executable, BIN / "spark-submit")))
        for job, options in jobs.items():
            cells = [
                median(command) for command in [*commands(job, path, options)][: 1 if arguments.command_only else None]
            ]
            for _ in first:
                empty = {"NUMBA_CACHE_DIR": f"{folder}/{job}", "TREEGAUGE_CLASS_ARCHIVE": "0"}
                cells.append(seconds(next(commands(job, path, options)), **empty))
            print_row(job, *cells)


if __name__ == "__main__":
    main()
