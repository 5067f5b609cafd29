"""What the forest's defaults cost, and a very rare event: python tests/benchmarks/defaults.py [--only PART...]"""

import argparse
import time

import numpy as np
import pandas as pd
from forest_tables import TABLES
from harness import cached, clock_stages, print_header, print_row
from sklearn.metrics import roc_auc_score

import treegauge

OPTIONS = {"response": "y", "quiet": True, "conf": {"spark.driver.memory": "2g"}}


def losses(stages):
    """The seconds of permuting under each loss, on the same 100 trees."""
    print_header("table", "margin, s", "auc, s", "ratio")
    for name in ("binary", "classes"):
        seconds = {"margin": [], "auc": []}
        for loss in ("auc", "margin") * 2:
            stages.clear()
            treegauge.forest(TABLES[name](), trees=100, min_split=10, loss=loss, **OPTIONS).close()
            seconds[loss].append(stages["Shuffling the predictors"])
        margin, auc = map(min, seconds.values())
        print_row(name, margin, auc, f"{auc / margin:.2f}")


def pilot(stages):
    print_header("table", "run, s", "pilot, s", "share", "chosen")
    for name in ("tall", "binary", "claims"):
        stages.clear()
        started = time.perf_counter()
        with treegauge.forest(TABLES[name](), **OPTIONS) as result:
            seconds, own = time.perf_counter() - started, stages["Growing a pilot"]
            print_row(name, seconds, own, f"{own / seconds:.1%}", result.notes[-1])


def rare_rows(rows=20_000_000):
    random = np.random.default_rng(0)
    x = random.standard_normal((6, rows), np.float32)
    risk = 1 / (1 + np.exp(8.35 - x[0] - 0.5 * x[1] - 1.5 * (x[2] > 1.5)))
    return pd.DataFrame(x.T).add_prefix("x").assign(y=random.random(rows) < risk, risk=risk)


def rare(_):
    """0.05% events, where the bags and the importance sample each take a tenth of the rows."""
    path = cached("rare-20m.parquet", lambda path: rare_rows().to_parquet(path))
    truth = pd.read_parquet(path, columns=["y", "risk"])
    print(f"Events: {truth.y.sum():,}. AUC of the true risk: {roc_auc_score(truth.y, truth.risk):.4f}.")
    with treegauge.forest(path, exclude="risk", event=True, trees=30, **OPTIONS) as result:
        print(*result.notes, result.to_pandas("metrics").set_index("metric").estimate, sep="\n")
        print(result.to_pandas("importance")[["predictor", "raw_importance", "std_error"]])


if __name__ == "__main__":
    parts = {part.__name__: part for part in (losses, pilot, rare)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    stages = clock_stages()
    for name in parser.parse_args().only:
        parts[name](stages)
        print()
