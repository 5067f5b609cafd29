"""Every job through every way in, beside a bare Spark job: python tests/benchmarks/entries.py [--rows N] [--first-run]

Each time is a whole process that reads 10 predictors and writes its results. The bare job starts Spark with its own
defaults, reads the table, passes it through one `mapInArrow` and writes it. --first-run starts from empty caches.
"""

import argparse
import json
import os
import statistics
import sys
import tempfile
from pathlib import Path

from harness import TREEGAUGE, cached, friedman, print_header, print_row, timed

BIN, JOBS = Path(sys.executable).parent, Path(__file__).parents[2] / "jobs"
ENVIRONMENT = {"PATH": f"{BIN}:{os.environ['PATH']}", "SPARK_LOCAL_IP": "127.0.0.1"}
START = "import sys; from pyspark.sql import SparkSession; "
READ = "SparkSession.builder.getOrCreate().read.parquet(sys.argv[1])"
BARE = f"{START}rows = {READ}; rows.mapInArrow(lambda batches: batches, rows.schema).write.parquet(sys.argv[2])"
CALL = "import json, treegauge; getattr(treegauge, sys.argv[2])({}, **json.loads(sys.argv[3]))"
CALLS = {
    "pandas": "import sys, pandas; " + CALL.format("pandas.read_parquet(sys.argv[1])"),
    "Spark": START + CALL.format(READ),
}


def table(rows):
    import pandas as pd

    def write(path):
        pd.read_parquet(friedman(rows, 10)).assign(y=lambda own: (own.y > 14).astype(int)).to_parquet(path)

    return cached(f"classes-{rows}x10.parquet", write)


def commands(job, path, options):
    words = [word for name, value in options.items() for word in (f"--{name}", value)]
    yield [*TREEGAUGE, job, path, *words]
    yield [BIN / "spark-submit", "--properties-file", JOBS.parent / "conf/local.conf", JOBS / f"{job}.py", path, *words]
    for script in CALLS.values():
        yield [sys.executable, "-c", script, path, job, json.dumps(options)]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=3_000)
    parser.add_argument("--repeats", type=int, default=1)
    parser.add_argument("--first-run", action="store_true")
    arguments = parser.parse_args()
    path = table(arguments.rows)
    with tempfile.TemporaryDirectory() as folder:

        def seconds(command, **more):
            with tempfile.TemporaryDirectory() as output:
                return timed(
                    [str(word).replace("OUTPUT", f"{output}/out") for word in command], ENVIRONMENT | more
                ).seconds

        def median(command):
            return statistics.median(seconds(command) for _ in range(arguments.repeats))

        judged, model = {"output": "OUTPUT", "response": "y"}, {"model": f"{folder}/files/saved/model"}
        jobs = {"gain": judged | {"score": "x3"}, "tree": judged, "forest": judged, "importance": judged | model}
        jobs["score"] = {"output": "OUTPUT"} | model
        timed([*TREEGAUGE, "forest", path, "--output", folder, "--response", "y", "--run-id", "saved", "--save-model"])
        seconds(next(commands("tree", path, judged)))
        first = ["first run"] * arguments.first_run
        print_header("job", "command", "spark-submit", *(f"function, from {name}" for name in CALLS), *first)
        Path(bare := f"{folder}/bare.py").write_text(BARE)
        print_row("bare", *(median([start, bare, path, "OUTPUT"]) for start in (sys.executable, BIN / "spark-submit")))
        for job, options in jobs.items():
            cells = [median(command) for command in commands(job, path, options)]
            for _ in first:
                empty = {"NUMBA_CACHE_DIR": f"{folder}/{job}", "TREEGAUGE_CLASS_ARCHIVE": "0"}
                cells.append(seconds(next(commands(job, path, options)), **empty))
            print_row(job, *cells)


if __name__ == "__main__":
    main()
