"""Large tables under a 2 GiB heap: python tests/benchmarks/scale.py [--only CASE...]

It prints the whole process's time, the peaks of memory and each stage's time. `one` and `two` are single-core executors
in processes of their own, timed after a run with 10 trees has started them all, and each is pinned to a core.
The largest table needs 35 GB of free disk.
"""

import argparse
import json
import os
import sys
import tempfile
from contextlib import suppress

import psutil
from harness import clock_stages, friedman, print_header, print_row, timed

import treegauge

EXECUTORS = "local-cluster[{},1,2048]"
# The job, rows, predictors and options.
CASES = {
    "forest-3m": ("forest", 3_000_000, 30, {"trees": 10}),
    "forest-30m": ("forest", 30_000_000, 30, {"trees": 10}),
    "forest-3m-small-tasks": ("forest", 3_000_000, 30, {"trees": 10, "task_rows": 100_000}),
    "tree-3m": ("tree", 3_000_000, 30, {}),
    "tree-30m": ("tree", 30_000_000, 30, {}),
    "forest-wide": ("forest", 20_000, 10_000, {"trees": 30}),
    "tree-wide": ("tree", 20_000, 10_000, {}),
    "one": ("forest", 1_000_000, 30, {"master": EXECUTORS.format(1)}),
    "two": ("forest", 1_000_000, 30, {"master": EXECUTORS.format(2)}),
    "one-small": ("forest", 200_000, 30, {"master": EXECUTORS.format(1)}),
    "two-small": ("forest", 200_000, 30, {"master": EXECUTORS.format(2)}),
}


def pin_executors():
    """Each executor and its Python workers get one core, so that none can borrow another's."""
    family = psutil.Process().children(recursive=True)
    # A worker that has ended has no command line, which as_dict allows for.
    executors = [process for process in family if "CoarseGrainedExecutorBackend" in str(process.as_dict(["cmdline"]))]
    for core, executor in zip(sorted(os.sched_getaffinity(0)), executors, strict=False):
        for process in (executor, *executor.children(recursive=True)):
            for thread in process.threads():
                with suppress(ProcessLookupError):
                    os.sched_setaffinity(thread.id, {core})


def work(case, path):
    (job, _, _, options) = CASES[case]
    options = options | {"response": "y", "quiet": True, "conf": {"spark.driver.memory": "2g"}}
    options |= {"min_split": 5} if job == "forest" else {}
    if "master" in options:
        treegauge.forest(path, trees=10, **options).close()
        pin_executors()
    stages = clock_stages()
    with tempfile.TemporaryDirectory() as output, getattr(treegauge, job)(path, output=output, **options) as result:
        r2 = result.to_pandas("metrics").query("metric == 'r2' and validation != 'training'").estimate.iloc[0]
    print(json.dumps([r2, stages]))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--work", nargs=2, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.work:
        return work(*arguments.work)
    print_header("case", "rows", "predictors", "s", "in stages, s", "R²", "JVM, MiB", "worker", "driver", "stages")
    for case in arguments.only:
        _, rows, predictors, _ = CASES[case]
        command = [sys.executable, __file__, "--work", case, friedman(rows, predictors)]
        timing = timed(command, {"PYSPARK_PYTHON": sys.executable, "SPARK_LOCAL_IP": "127.0.0.1"})
        r2, stages = json.loads(timing.stdout.splitlines()[-1])
        peaks = map(round, (timing.jvm_mib, timing.worker_mib, timing.driver_mib))
        each = ", ".join(f"{name} {seconds:.1f}" for name, seconds in stages.items())
        print_row(case, rows, predictors, timing.seconds, sum(stages.values()), f"{r2:.4f}", *peaks, each)


if __name__ == "__main__":
    main()
