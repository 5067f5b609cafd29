"""Times reading a clean CSV against Spark's own reader. Exits with 1 if it takes over 1.5 times as long.

python tests/benchmarks/csv_reading.py [--megabytes 1000] [--repeats 2] [--columns 20] [--quoted]
"""

import argparse
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
from harness import CACHE
from pyarrow import csv

from treegauge.data.sources import open_source
from treegauge.settings.reading import Reading
from treegauge.spark.startup import open_session

BOUND = 1.5


def block(random, rows, columns):
    """Of every ten columns, five are decimals, two whole numbers, two labels and one a date."""
    labels = np.array(["north", "south", "east", "west", "central", "overseas"])
    makers = [
        *[lambda: pa.array(random.normal(100, 50, rows).round(4), mask=random.random(rows) < 0.02)] * 5,
        *[lambda: random.integers(0, 100_000, rows)] * 2,
        *[lambda: random.choice(labels, rows)] * 2,
        lambda: np.datetime64("2020-01-01") + random.integers(0, 1_500, rows).astype("timedelta64[D]"),
    ]
    return pa.table({f"c{at}": makers[at % 10]() for at in range(columns)})


def write_file(path, megabytes, columns, quoted):
    random = np.random.default_rng(0)
    with path.open("wb") as file:
        while file.tell() < megabytes * 1_000_000:
            options = csv.WriteOptions(include_header=not file.tell(), quoting_style="needed" if quoted else "none")
            csv.write_csv(block(random, max(200_000 // columns, 10), columns), file, options)


def scan(frame):
    frame.write.format("noop").mode("overwrite").save()


def with_spark(spark, path):
    schema = spark.read.csv(str(path), header=True, inferSchema=True).schema
    scan(spark.read.csv(str(path), header=True, schema=schema))


def with_treegauge(spark, path):
    scan(open_source(spark, path, Reading()).frame)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--megabytes", type=int, default=1_000)
    parser.add_argument("--repeats", type=int, default=2)
    parser.add_argument("--columns", type=int, default=20)
    parser.add_argument("--quoted", action="store_true", help="put quotes round the labels")
    options = parser.parse_args()
    CACHE.mkdir(parents=True, exist_ok=True)
    spark = open_session(None, None, {})
    seconds = {with_spark: [], with_treegauge: []}
    with tempfile.TemporaryDirectory(dir=CACHE) as folder:
        path = Path(folder).absolute() / "clean.csv"
        write_file(path, options.megabytes, options.columns, options.quoted)
        scan(spark.range(1))
        for _ in range(options.repeats):
            for read, times in seconds.items():
                start = time.perf_counter()
                read(spark, path)
                times.append(time.perf_counter() - start)
                print(f"{read.__name__}: {times[-1]:.1f} s", flush=True)
    ratio = min(seconds[with_treegauge]) / min(seconds[with_spark])
    print(f"treegauge takes {ratio:.2f} times as long as Spark; the bound is {BOUND}")
    return int(ratio > BOUND)


if __name__ == "__main__":
    sys.exit(main())
