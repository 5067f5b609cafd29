"""The gain job beside other tools: python tests/benchmarks/gain.py [--rows N] [--only CASE...]

Cold is the whole process. Warm is the same work again in that process, with Spark started and the libraries loaded.
treegauge is called as a function, and for `distinct` also as a command.
It has a 2 GiB heap, and writes all its tables and the report;
the others read the same file and compute only the exact AUC.
"""

import argparse
import json
import shutil
import sys
import tempfile
from collections import defaultdict
from pathlib import Path
from statistics import median

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from gain_peers import repeat
from harness import TREEGAUGE, cached, median_run, print_header, print_row, python_3_14, timed

HEAP = {"spark.driver.memory": "2g"}
CLASSES = 20
PEERS = ("mllib", "sklearn", "duckdb", "polars", "rapidstats")
PEER = (
    f"import sys; sys.path.insert(0, {str(Path(__file__).parent)!r}); import gain_peers; gain_peers.run(*sys.argv[1:])"
)
PRICES = {"benefit": 3, "cost": 1}
# The tool, the table, its rows as a multiple of --rows, and treegauge's options.
CASES = {
    "distinct": ("treegauge", "distinct", 1, {}),
    **{peer: (peer, "distinct", 1, {}) for peer in PEERS},
    "versus": ("treegauge", "decisions", 1, {"versus": "q"}),
    "profit": ("treegauge", "distinct", 1, PRICES),
    "test-set": ("treegauge", "distinct", 1, {"test_where": "segment < 300"}),
    "test-profit": ("treegauge", "distinct", 1, {"test_where": "segment < 300", **PRICES}),
    "claims": ("treegauge", "decisions", 1, {"response": "claims"}),
    "spend": ("treegauge", "decisions", 1, {"response": "spend"}),
    "baseline": ("treegauge", "distinct", 1, {"baseline": "baseline"}),
    "tied-versus": ("treegauge", "tied", 1, {"versus": "w"}),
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
    *((case, "distinct") for case in (*PEERS, "versus", "profit", "claims", "spend", "baseline", "tenfold")),
    ("test-profit", "test-set"),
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
    if shape == "decisions":
        # One row in twenty has a claim, and every row some spend.
        spend = random.lognormal(3 + p)
        claims = spend * (random.random(size) < p / 10)
        return {"y": y.astype(np.int32), "p": p, "q": p + random.normal(0, 0.1, size), "claims": claims, "spend": spend}
    return {"y": y.astype(np.int32), "p": p, "segment": segment, "w": random.integers(1, 100, size) / 10}


def table(shape, rows):
    def write(path):
        random, step = np.random.default_rng(0), 500_000
        schema = pa.table(chunk(shape, random, 0, 1, rows)).schema
        with pq.ParquetWriter(path, schema, use_dictionary=["y", "segment", "w"]) as writer:
            for start in range(0, rows, step):
                writer.write_table(pa.table(chunk(shape, random, start, min(step, rows - start), rows)))

    return cached(f"scores-{shape}-{rows}.parquet", write)


def baseline(path):
    """The folder of a finished run on that table."""
    options = ["--response", "y", "--score", "p", "--run-id", "baseline"]
    return cached(f"{Path(path).stem}-runs", lambda out: timed([*TREEGAUGE, "gain", path, *options, "--output", out]))


def with_treegauge(path, options):
    """The AUC, or for an amount its Gini."""
    import treegauge

    with tempfile.TemporaryDirectory() as output:
        if "baseline" in options:
            shutil.copytree(baseline(path), output, dirs_exist_ok=True)
        options = {"response": "y", "score": "p", "output": output, "conf": HEAP, "quiet": True, **options}
        with treegauge.gain(path, **options) as result:
            metrics = result.to_pandas("metrics")
    headline = metrics.metric.isin(["auc", "gini"]) & metrics.validation.isin(["scored", "training"])
    return metrics[headline & metrics.segment_column.isna()].estimate.mean()


def command_seconds(path):
    with tempfile.TemporaryDirectory() as output:
        options = ["--response", "y", "--score", "p", "--conf", *map("=".join, HEAP.items())]
        return timed([*TREEGAUGE, "gain", path, *options, "--output", output]).seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=20_000_000)
    parser.add_argument("--only", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--repeats", type=int, default=1, help="each time is the median of so many runs")
    parser.add_argument("--cold-only", action="store_true")
    parser.add_argument("--work", nargs=3, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.work:
        case, path, times = arguments.work
        return repeat(lambda: with_treegauge(path, CASES[case][3]), times)
    # Numba compiles, and Java archives its classes, once for each machine. That is not what is measured here.
    command_seconds(table("distinct", 1_000))
    commands, rows = {}, {}
    for case in arguments.only:
        tool, shape, multiple, options = CASES[case]
        rows[case] = arguments.rows * multiple or 1_000
        path = table(shape, rows[case])
        if "baseline" in options:
            baseline(path)
        commands[case] = [sys.executable, __file__, "--work", case, path]
        if tool in PEERS:
            commands[case] = [python_3_14() if tool == "rapidstats" else sys.executable, "-c", PEER, tool, path]
    # The cases take turns, so that a slow spell of the machine does not fall on one alone.
    colds, warms, as_command = defaultdict(list), defaultdict(list), []
    for _ in range(arguments.repeats):
        if "distinct" in commands:
            as_command.append(command_seconds(table("distinct", arguments.rows)))
        for case, command in commands.items():
            colds[case].append(timed([*command, 1]))
            if not arguments.cold_only:
                warms[case].append(json.loads(timed([*command, 2]).stdout.splitlines()[-1])[0])
    print_header("case", "tool", "rows", "cold, s", "warm, s", "AUC or Gini", "JVM, MiB", "largest Python process, MiB")
    seconds = {}
    for case in commands:
        cold, warm = median_run(colds[case]), median(warms[case]) if warms else ""
        auc, python = json.loads(cold.stdout.splitlines()[-1])[1], max(cold.worker_mib, cold.driver_mib)
        print_row(
            case, CASES[case][0], rows[case], cold.seconds, warm, f"{auc:.10f}", round(cold.jvm_mib), round(python)
        )
        seconds[case] = {"cold": cold.seconds, "warm": warm}
    if as_command:
        print_row("distinct", "the command", arguments.rows, median(as_command))
    print()
    for one, other in RATIOS:
        if one in seconds and other in seconds:
            ratios = (f"{taken / seconds[other][start]:.2f} {start}" for start, taken in seconds[one].items() if taken)
            print(f"- {one} ÷ {other}: {', '.join(ratios)}")


if __name__ == "__main__":
    main()
