"""The forest job beside its peers, whole process: python tests/benchmarks/forest.py [--only TABLE...] [--peers PEER...]

Each peer first grows a tenth of the trees, and is stopped once it has taken 1.5 times as long as the quickest so far.
The quickest then grows them all. YDF needs `pip install ydf`, and ranger conda-forge's `r-ranger` and `r-arrow`.
"""

import argparse
import importlib.util
import json
import shutil
import sys
import tempfile
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from forest_tables import TABLES
from harness import TREEGAUGE, median_run, print_header, print_row, python_3_14, timed

HERE = Path(__file__).parent
PEER = f"import sys; sys.path.insert(0, {str(HERE)!r}); import forest_peers; forest_peers.run(*sys.argv[1:])"
PEERS = {name: [sys.executable, "-c", PEER, name] for name in ("sklearn", "ydf", "mllib")}
PEERS["onedal"] = [python_3_14(), "-c", PEER, "onedal"]
PEERS["ranger"] = ["Rscript", HERE / "ranger.R"]


def ours(path, trees, *options):
    with tempfile.TemporaryDirectory() as output:
        options = ["--response", "y", "--trees", trees, "--conf", "spark.driver.memory=2g", *options]
        timing = timed([*TREEGAUGE, "forest", path, "--output", output, *options])
        metrics = pd.read_parquet(f"{output}/metrics", partitioning=None).groupby("metric").estimate.first()
    return timing, metrics["r2"] if "r2" in metrics else 1 - metrics["misclassification_rate"]


def same_nodes(path):
    """The node size that the peers are given."""
    return "--min-split", 5 if pa.types.is_floating(pq.read_schema(path).field("y").type) else 2


def trials(path, trees, peers):
    seconds = {}
    for peer in peers:
        limit = 1.5 * min(seconds.values(), default=1e9)
        seconds[peer] = timed([*PEERS[peer], path, trees // 10], limit=limit).seconds
        yield peer, seconds[peer], f"over {limit:.0f}" if seconds[peer] >= limit else f"{seconds[peer]:.1f}"


def main():
    absent = {"ydf": not importlib.util.find_spec("ydf"), "ranger": not shutil.which("Rscript")}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=TABLES, default=list(TABLES))
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=[peer for peer in PEERS if not absent.get(peer)])
    parser.add_argument("--trees", type=int, default=300)
    parser.add_argument("--repeats", type=int, default=1, help="our time is the median of so many runs")
    arguments = parser.parse_args()
    # Numba compiles once for each machine, which is not what is measured here.
    for name in arguments.only:
        with tempfile.NamedTemporaryFile(suffix=".parquet") as few:
            next(pq.ParquetFile(TABLES[name]()).iter_batches(2_000)).to_pandas().to_parquet(few.name)
            ours(few.name, 2)
    print_header(
        *("table", "rows × predictors", "treegauge, s", "accuracy", "JVM, MiB", "worker, MiB"),
        *("by default, s", "accuracy", "with as many nodes, s", "accuracy"),
        *("a tenth of the trees, s", "fastest peer", "s", "accuracy", "times faster"),
    )
    for name in arguments.only:
        path = TABLES[name]()
        runs = [ours(path, arguments.trees, *same_nodes(path)) for _ in range(arguments.repeats)]
        shape, (own, accuracy) = pq.read_metadata(path), median_run(runs, lambda run: run[0].seconds)
        cells = [name, f"{shape.num_rows:,} × {shape.num_columns - 1}", own.seconds, f"{accuracy:.4f}"]
        default, default_accuracy = ours(path, arguments.trees)
        cells += [round(own.jvm_mib), round(own.worker_mib), default.seconds, f"{default_accuracy:.4f}"]
        if same_nodes(path)[1] == 5:
            # The peers count a row once however often it is drawn, so their 5 rows are about 8 of ours.
            matched, matched_accuracy = ours(path, arguments.trees, "--min-split", 8)
            cells += [matched.seconds, f"{matched_accuracy:.4f}"]
        else:
            cells += ["", ""]
        if arguments.peers:
            tried = list(trials(path, arguments.trees, arguments.peers)) if len(arguments.peers) > 1 else []
            fastest = min(tried, key=lambda trial: trial[1])[0] if tried else arguments.peers[0]
            peer = timed([*PEERS[fastest], path, arguments.trees])
            cells += [", ".join(f"{peer} {shown}" for peer, _, shown in tried), fastest, peer.seconds]
            cells += [f"{json.loads(peer.stdout.splitlines()[-1]) or 0:.4f}", peer.seconds / own.seconds]
        print_row(*cells)


if __name__ == "__main__":
    main()
