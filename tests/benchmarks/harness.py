"""What the benchmarks share: their data, whole-process timing and Markdown rows.

Run a benchmark from the checkout's root, as `python tests/benchmarks/NAME.py`, which lets it `import harness`.
"""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.parquet as pq

lazy from treegauge.progress import Progress

CACHE = Path(os.environ.get("TREEGAUGE_BENCHMARK_DATA") or Path.home() / ".cache" / "treegauge-benchmarks")
TREEGAUGE = [sys.executable, "-m", "treegauge"]

_CELLS_PER_GROUP = 8_000_000
_SECONDS_BETWEEN_LOOKS = 0.25


@dataclass(frozen=True)
class Timing:
    seconds: float
    stdout: str
    jvm_mib: float
    """Peak resident memory, as are the next two."""
    worker_mib: float
    """Of the largest Python worker."""
    driver_mib: float


def cached(name: str, write: Callable[[Path], object]) -> Path:
    """A file in the cache, which `write` makes the first time."""
    path = CACHE / name
    if not path.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        draft = path.with_name(f"draft-{os.getpid()}-{name}")
        write(draft)
        draft.rename(path)
    return path


def python_3_14() -> Path:
    """The interpreter of an environment for the peers that have no build for our Python."""
    uv, python = [sys.executable, "-m", "uv", "-q"], CACHE / "peers" / "bin" / "python"
    if not python.exists():
        subprocess.run([*uv, "venv", "--python", "3.14", CACHE / "peers"], check=True)
        peers = ["scikit-learn-intelex>=2026", "rapidstats", "pandas", "pyarrow"]
        subprocess.run([*uv, "pip", "install", "--python", python, *peers], check=True)
    return python


def friedman(rows: int, predictors: int, seed: int = 0) -> Path:
    """Friedman #1 as Parquet: `y` depends on the first five of the uniform predictors `x0`, `x1`..."""
    names = [f"x{number}" for number in range(predictors)]

    def write(path: Path) -> None:
        random, step = np.random.default_rng(seed), max(min(_CELLS_PER_GROUP // predictors, 250_000), 2_000)
        schema = pa.schema([(name, pa.float64()) for name in (*names, "y")])
        with pq.ParquetWriter(path, schema, use_dictionary=False) as writer:
            for start in range(0, rows, step):
                x = random.random((predictors, min(step, rows - start)))
                y = 10 * np.sin(np.pi * x[0] * x[1]) + 20 * (x[2] - 0.5) ** 2 + 10 * x[3] + 5 * x[4]
                writer.write_table(pa.table([*x, y + random.standard_normal(len(y))], schema=schema))

    return cached(f"friedman-{rows}x{predictors}-{seed}.parquet", write)


def timed(command: list[object], env: dict[str, str] | None = None, limit: float = float("inf")) -> Timing:
    """Run a command to its end, or stop it after `limit` seconds. If it fails, raise with its stderr."""
    peaks = {"jvm": 0.0, "worker": 0.0, "driver": 0.0}
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as err:
        started = time.perf_counter()
        process = psutil.Popen(list(map(str, command)), stdout=out, stderr=err, env=os.environ | (env or {}))
        while process.poll() is None:
            _note_peaks(process, peaks)
            if time.perf_counter() - started > limit:
                for own in (*process.children(recursive=True), process):
                    with suppress(psutil.Error):
                        own.kill()
            with suppress(psutil.TimeoutExpired, subprocess.TimeoutExpired):
                process.wait(_SECONDS_BETWEEN_LOOKS)
        seconds = time.perf_counter() - started
        out.seek(0), err.seek(0)
        if process.returncode and seconds < limit:
            raise RuntimeError(f"{command} ended with {process.returncode}:\n{err.read()[-4000:]}")
        return Timing(seconds, out.read(), peaks["jvm"], peaks["worker"], peaks["driver"])


def median_run(runs: list, seconds: Callable = lambda run: run.seconds):
    return sorted(runs, key=seconds)[len(runs) // 2]


def _note_peaks(root: psutil.Process, peaks: dict[str, float]) -> None:
    with suppress(psutil.Error):
        for process in (root, *root.children(recursive=True)):
            with suppress(psutil.Error, OSError, IndexError):
                is_worker = any(word in ("pyspark.daemon", "pyspark.worker") for word in process.cmdline())
                kind = "jvm" if process.name() == "java" else "worker" if is_worker else "driver"
                # A JVM's thread that forks a helper is as large as the JVM for a moment, under the thread's name.
                if kind == "jvm" or "java" not in process.exe():
                    peaks[kind] = max(peaks[kind], _peak_bytes(process) / 2**20)


def _peak_bytes(process: psutil.Process) -> int:
    if sys.platform != "linux":
        return process.memory_info().rss
    # The kernel's own high-water mark misses no peak between two looks.
    return 1024 * int(Path(f"/proc/{process.pid}/status").read_text().split("VmHWM:")[1].split()[0])


def clock_stages() -> dict[str, float]:
    """From now on, adds up the seconds of each stage of a job in this process."""
    seconds, stage = {}, Progress.stage

    @contextmanager
    def clocked(progress, name):
        started = time.perf_counter()
        with stage(progress, name):
            yield
        seconds[name] = seconds.get(name, 0) + time.perf_counter() - started

    Progress.stage = clocked
    return seconds


def print_header(*columns: str) -> None:
    print_row(*columns)
    print("|" + "---|" * len(columns), flush=True)


def print_row(*cells: object) -> None:
    """Floats get one decimal, and whole numbers thousands separators."""
    texts = (f"{c:,.1f}" if isinstance(c, float) else f"{c:,}" if isinstance(c, int) else str(c) for c in cells)
    print(f"| {' | '.join(texts)} |", flush=True)
