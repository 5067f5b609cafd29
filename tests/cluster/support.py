"""The commands that every engine runs, and ways to start, watch and compare them."""

import json
import os
import shlex
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pyarrow.parquet as pq

ROOT = Path(__file__).parents[2]
DRIVE = Path(__file__).with_name("drive.py")
BIN = Path(sys.executable).parent
TREEGAUGE = [sys.executable, "-m", "treegauge"]

_ABOUT = "--response churned --event yes"
_MODEL = "--model {out}/files/forest/model --id customer_id"
JOBS = {
    "gain": f"{{data}}/scored.parquet {_ABOUT} --score churn_score --by region --max-points 0",
    "forest": f"{{data}}/customers.parquet {_ABOUT} --id customer_id --trees 20 --dependence 1 --test-fraction 0.2"
    " --save-model --save-predictions",
    "tree": "{data}/customers.csv --response minutes --exclude customer_id --folds 3",
    "tree-classes": f"{{data}}/customers.parquet {_ABOUT} --id customer_id --test-fraction 0.3 --save-predictions"
    " --task-rows 700",
    "gain-decisions": f"{{data}}/scored.parquet {_ABOUT} --score churn_score --by region --versus old_score"
    " --baseline gain --benefit 3 --cost 1 --period 2025-03 --test-where 'month(scored_on) = 3'",
    "importance": f"{{data}}/customers.parquet {_ABOUT} {_MODEL}",
    "score": f"{{data}}/customers.csv {_MODEL} --keep region",
}


def arguments(job, data, out, *more):
    """A run is named for its job, then anything after a dash. `score` writes beside the others' output."""
    words = [word.format(data=data, out=out) for word in shlex.split(JOBS[job])]
    where = ["--output", f"{out}-scores"] if job == "score" else ["--output", str(out), "--run-id", job]
    return [job.partition("-")[0], *words, *where, *map(str, more)]


def every_job(data, out, *more):
    return json.dumps([arguments(job, data, out, *more) for job in JOBS])


def write_data(folder):
    random, rows = np.random.default_rng(0), 1_500
    calls = random.poisson(4, rows)
    risk = 1 / (1 + np.exp(2 - 0.4 * calls - random.normal(size=rows)))
    customers = pd.DataFrame(
        {
            "customer_id": np.arange(rows),
            "calls": calls,
            "minutes": (30 * calls + random.normal(200, 40, rows)).round(2),
            "region": random.choice(["north", "south", "O'Brien", "größe"], rows),
            "age.years": np.where(random.random(rows) < 0.1, np.nan, random.integers(18, 80, rows)),
            "churned": np.where(random.random(rows) < risk, "yes", "no"),
        }
    )
    customers.to_parquet(folder / "customers.parquet", row_group_size=400)
    customers.to_csv(folder / "customers.csv", index=False)
    # Enough rows that tasks, not the driver, rank them and write their points.
    rows = 520_000
    scores = random.random(rows)
    scored = {
        "churn_score": scores,
        "churned": np.where(random.random(rows) < scores**2, "yes", "no"),
        "region": random.choice(["north", "south"], rows),
        "scored_on": (pd.Timestamp("2025-01-01") + pd.to_timedelta(random.integers(0, 90, rows), "D")).date,
    }
    scored["old_score"] = np.maximum(scores + random.normal(0, 0.2, rows), 0.8)
    pd.DataFrame(scored).to_parquet(folder / "scored.parquet")


def environment(folder=BIN, **more):
    """As in a shell where the Python environment of `folder` is active."""
    kept = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(("SPARK_", "PYSPARK_", "AWS_", "PYTHONDONT"))
    }
    own = {"PATH": f"{folder}:{os.environ['PATH']}", "SPARK_LOCAL_IP": "127.0.0.1"}
    # These JVMs are too short-lived to gain from the optimising compiler.
    return kept | own | {"SPARK_SUBMIT_OPTS": "-XX:TieredStopAtLevel=1 -XX:ReservedCodeCacheSize=240m"} | more


@contextmanager
def started(command, cwd, env=None):
    """A process in a group of its own. Whatever is left of it is killed afterwards."""
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    words = list(map(str, command))
    process = subprocess.Popen(words, cwd=cwd, env=env or environment(), start_new_session=True, **pipes)
    try:
        yield process
    finally:
        for member in (*family(process), process):
            with suppress(psutil.Error):
                member.kill()
        process.communicate()


def run(command, cwd, env=None, status=0):
    with started(command, cwd, env) as process:
        out, err = process.communicate(timeout=900)
    assert process.returncode == status, f"{out[-3000:]}\n{err[-6000:]}"
    return out, err


def family(process):
    with suppress(psutil.Error):
        return psutil.Process(process.pid).children(recursive=True) if process.poll() is None else []
    return []


def read_until(process, text):
    seen = []
    for line in process.stderr:
        seen.append(line)
        if text in line:
            return
    raise AssertionError(f"The process ended without {text!r}:\n{''.join(seen)}")


def wait_for(condition, seconds):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, f"Waited {seconds} s in vain."
        time.sleep(0.1)


def have_ended(processes):
    def has_ended(process):
        with suppress(psutil.NoSuchProcess):
            return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
        return True

    return all(map(has_ended, processes))


def snapshot(folder):
    return {path.relative_to(folder): path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def results(out, job, run_id=None):
    """A job's tables and predictions, in an order that their own values fix."""
    out, run_id = Path(out), run_id or job
    folders = {folder.parent.name: folder for folder in out.glob(f"*/run={run_id}")}
    folders |= {folder.name: folder for folder in out.glob(f"files/{run_id}/predictions")}
    if job == "score":
        folders = {"predictions": Path(f"{out}-scores")}
    tables = {name: pq.read_table(folder, partitioning=None).to_pandas() for name, folder in folders.items()}
    if "runs" in tables:
        tables["runs"] = tables["runs"][["job", "response", "rows_read", "rows_used", "seed", "format_version"]]
    for name, table in tables.items():
        table = table.drop(columns="run_id", errors="ignore")
        keys = [*table.select_dtypes(exclude="float"), *table.select_dtypes("float")]
        tables[name] = table.sort_values(keys, ignore_index=True)
    return tables


def assert_same(out, reference, jobs=JOBS, run_id=None):
    for job in jobs:
        found, expected = results(out, job, run_id), results(reference, job)
        assert expected and sorted(found) == sorted(expected)
        for name in expected:
            pd.testing.assert_frame_equal(found[name], expected[name], rtol=1e-9, atol=1e-12, obj=f"{job}: {name}")
