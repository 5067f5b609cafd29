"""What bounds the forest job: python tests/benchmarks/bounds.py [--only TABLE...] [--repeats N]

The first row is a process that starts Spark as the command does, runs one empty Python task on each core, and ends.
Each other row is the median run of the forest benchmark's command, cut into stages at its lines of progress.
"""

import argparse
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter

from forest import same_nodes
from forest_tables import TABLES
from harness import TREEGAUGE, median_run, print_header, print_row, timed

EMPTY = """
from treegauge.spark import session, startup, tasks
spark = startup.open_session(None, None, {"spark.driver.memory": "2g"}, is_brief=True)
tasks.fan_out(spark, abs, range(session.cores(spark)))
"""
# Each part of a run, by the first word of the line that begins it.
PARTS = {"": "start, check", "Reading": "stage", "Growing": "grow", "Shuffling": "walk", "Predicting": "judge, write"}


def parts(path):
    seconds, part, since = Counter(), PARTS[""], time.perf_counter()
    with tempfile.TemporaryDirectory() as output:
        options = ["--response", "y", *same_nodes(path), "--conf", "spark.driver.memory=2g", "--output", output]
        command = map(str, [*TREEGAUGE, "forest", path, *options])
        with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as run:
            for line in run.stderr:
                seconds[part] += time.perf_counter() - since
                part, since = PARTS.get(line.partition(" ")[0].strip(".\n") or None, part), time.perf_counter()
        if run.returncode:
            raise RuntimeError(f"The forest on {path} ended with {run.returncode}.")
    seconds[part] += time.perf_counter() - since
    return seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=TABLES, default=["tall", "wide", "mixed", "classes", "flights"])
    parser.add_argument("--repeats", type=int, default=1)
    arguments = parser.parse_args()
    print_header("table", *PARTS.values(), "all")
    print_row("no work", statistics.median(timed([sys.executable, "-c", EMPTY]).seconds for _ in range(3)))
    for name in arguments.only:
        seconds = median_run([parts(TABLES[name]()) for _ in range(arguments.repeats)], Counter.total)
        print_row(name, *(seconds[part] for part in PARTS.values()), seconds.total())


if __name__ == "__main__":
    main()
