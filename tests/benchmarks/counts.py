"""What growing one tree costs, as Valgrind counts it: python tests/benchmarks/counts.py [--only TABLE...]

Unlike times, the counts repeat on a busy machine. They are for each row at each level of the tree, on a processor
with AVX2, a 32 KiB first cache and a 512 KiB second.
"""

import argparse
import math
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from forest_tables import TABLES
from harness import print_header, print_row

from treegauge.kernels.growth.grower import Grower
from treegauge.kernels.growth.state import GINI, MISSING, SQUARED, Rules, Table

VALGRIND = (
    "valgrind -q --tool=callgrind --instr-atstart=no --branch-sim=yes --cache-sim=yes --D1=32768,8,64 --LL=524288,8,64"
)
# Valgrind shows Numba another processor, so both are told one, and the kernels are compiled beforehand.
PROCESSOR = {"NUMBA_CPU_NAME": "x86-64-v3", "NUMBA_CPU_FEATURES": ""}
BINS = 4_096


def prepare(path, file):
    rows = pd.read_parquet(path)
    y, codes, bins = rows.pop("y"), [], []
    for _, column in rows.items():
        ranks, distinct = pd.factorize(column, sort=True)
        bins.append(min(len(distinct), BINS))
        codes.append(np.where(ranks < 0, MISSING, ranks * bins[-1] // len(distinct)))
    response = y if y.dtype.kind == "f" else pd.factorize(y)[0]
    is_level, classes = [kind.kind not in "fi" for kind in rows.dtypes], 0 if y.dtype.kind == "f" else y.nunique()
    np.savez(file, np.array(codes, np.uint16), bins, is_level, np.array(response, float), classes)


def grow(file, is_counted):
    codes, bins, is_level, response, classes = np.load(file).values()
    classes = int(classes)
    rules = Rules(GINI if classes else SQUARED, classes, 2 if classes else 5, 1, 2**31, math.isqrt(len(bins)), False, 0)
    grower = Grower(Table(codes, bins, is_level), response, None, rules._replace(hurdle=4.0, keeps_shares=classes > 0))
    repeats = np.random.default_rng(0).poisson(size=len(response)).astype(np.uint8)
    grown = grower.grow(repeats)
    if is_counted:
        subprocess.run(["callgrind_control", "-i", "on", str(os.getpid())], capture_output=True, check=True)
        grower.grow(repeats)
        subprocess.run(["callgrind_control", "-d", str(os.getpid())], capture_output=True, check=True)
        subprocess.run(["callgrind_control", "-i", "off", str(os.getpid())], capture_output=True, check=True)
    print(grown.tally[grown.tree.left > 0].sum())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=TABLES, default=["tall", "wide", "mixed", "classes", "flights"])
    parser.add_argument("--grow", nargs=2, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.grow:
        return grow(arguments.grow[0], arguments.grow[1] == "counted")
    print_header("table", "instructions", "first-cache misses", "second-cache misses", "mispredicted branches")
    for name in arguments.only:
        with tempfile.TemporaryDirectory() as folder:
            prepare(TABLES[name](), file := f"{folder}/table.npz")
            command, env = [sys.executable, __file__, "--grow", file], os.environ | PROCESSOR
            visits = int(subprocess.check_output([*command, "plain"], env=env))
            counting = [*VALGRIND.split(), f"--callgrind-out-file={folder}/counts", *command, "counted"]
            subprocess.run(counting, env=env, capture_output=True, check=True)
            lines = dict(
                line.split(": ", 1) for line in Path(folder, "counts.1").read_text().splitlines() if ": " in line
            )
        found = dict(zip(lines["events"].split(), map(int, lines["summary"].split()), strict=False))
        counts = found["Ir"], found["D1mr"] + found["D1mw"], found["DLmr"] + found["DLmw"], found["Bcm"]
        print_row(name, *(f"{count / visits:.3g}" for count in counts))


if __name__ == "__main__":
    main()
