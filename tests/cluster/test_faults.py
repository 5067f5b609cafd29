"""After any fault, earlier runs are unchanged and a rerun gives the undisturbed result."""

import json
import os
import re
import shutil
import signal
import sys
import time
from contextlib import ExitStack, suppress
from hashlib import sha256
from pathlib import Path

import psutil
import pyspark
import pytest

from .support import (
    DRIVE,
    TREEGAUGE,
    arguments,
    assert_same,
    environment,
    every_job,
    family,
    have_ended,
    read_until,
    run,
    snapshot,
    started,
    wait_for,
)

pytestmark = pytest.mark.cluster

SECOND_HOST = """#!/bin/bash
words=("$@")
for at in "${{!words[@]}}"; do
    [[ ${{words[at]}} = --hostname && $* = *"--executor-id 1 "* ]] && words[at + 1]=127.0.0.2
done
exec {java} "${{words[@]}}"
"""


@pytest.fixture
def out(reference, tmp_path):
    """An output that holds finished runs, which must stay as they are."""
    shutil.copytree(reference.out, tmp_path / "out")
    before = snapshot(tmp_path / "out")
    yield tmp_path / "out"
    assert snapshot(tmp_path / "out").items() >= before.items()
    assert not (tmp_path / "out/_staging").exists()


@pytest.fixture
def forest(reference, out):
    return arguments("forest", reference.data, out, "--run-id", "again")


@pytest.fixture
def temporary(tmp_path_factory):
    return tmp_path_factory.mktemp("t")


def test_kill_9_at_each_stage(reference, out, forest, tmp_path, temporary):
    env = environment(TMPDIR=str(temporary))
    logs = reference.log.split("Opening the input...\n")
    stages = ["Opening the input", *re.findall(r"(?m)^(.*)\.\.\.$", logs[2])]
    assert len(stages) >= 4 and stages[-1] == "Writing the results"
    # However late the kill comes, the run does not get past its move.
    doomed = [sys.executable, DRIVE, json.dumps([forest]), "die_while_moving"]
    for stage in dict.fromkeys(stages):
        with started(doomed, tmp_path, env) as process:
            read_until(process, stage)
            time.sleep(0.2)
            others = family(process)
            process.kill()
            wait_for(lambda others=others: have_ended(others), 120)
        assert not (out / "runs/run=again").exists()
    run(doomed, tmp_path, env, -signal.SIGKILL)
    assert len(list(out.glob("*/run=again"))) == 2 and not (out / "runs/run=again").exists()
    assert list(temporary.glob("treegauge-work-*"))

    run([*TREEGAUGE, *forest], tmp_path, env)
    assert_same(out, reference.out, ["forest"], "again")
    assert not list(temporary.glob("treegauge-work-*"))


@pytest.mark.parametrize(("stop", "stage"), [(signal.SIGINT, "Growing"), (signal.SIGTERM, "Checking")])
def test_a_signal_stops_within_seconds_and_leaves_nothing(reference, out, tmp_path, temporary, stop, stage):
    command = [*TREEGAUGE, "forest", reference.data / "scored.parquet", "--response", "churned", "--trees", "5000"]
    command += ["--min-split", "2"]
    before = snapshot(out)
    with started([*command, "--output", out], tmp_path, environment(TMPDIR=str(temporary))) as process:
        read_until(process, stage)
        time.sleep(3 if stage == "Growing" else 0.5)
        others = family(process)
        # A terminal signals the whole group, and a scheduler only the process.
        (os.killpg if stop == signal.SIGINT else os.kill)(process.pid, stop)
        assert process.wait(10) == 1
        assert re.fullmatch(r"(.*\.\.\.\n)*Stopped\.\n", process.stderr.read())
        assert others and have_ended(others)
    assert snapshot(out) == before and not list(temporary.glob("treegauge-work-*"))


def test_every_task_fails_once(reference, tmp_path):
    commands = every_job(reference.data, tmp_path / "out", "--master", "local[2,2]")
    run([sys.executable, DRIVE, commands, "fail_every_task_once"], tmp_path)
    assert len((tmp_path / "failed-tasks").read_text()) > 10
    assert_same(tmp_path / "out", reference.out)


def is_executor(process):
    with suppress(psutil.Error):
        return "CoarseGrainedExecutorBackend" in str(process.cmdline())
    return False


def with_spark_home(folder):
    # The workers of a local cluster write into Spark's home.
    home = folder / "home"
    home.mkdir()
    for name in ("bin", "jars", "python"):
        (home / name).symlink_to(Path(pyspark.__file__).with_name(name))
    return environment(SPARK_HOME=str(home), SPARK_SCALA_VERSION="2.13")


def test_speculative_copies_of_tasks_publish_nothing(reference, out, forest, tmp_path):
    # Spark starts a copy only on another host, so the second executor goes by another name for this machine.
    java = tmp_path / "java/bin/java"
    java.parent.mkdir(parents=True)
    java.write_text(SECOND_HOST.format(java=shutil.which("java")))
    java.chmod(0o755)
    quick = ["spark.speculation=true", "spark.speculation.quantile=0.1", "spark.speculation.multiplier=1"]
    quick += ["spark.speculation.efficiency.enabled=false", "spark.speculation.task.duration.threshold=1s"]
    forest += ["--master", "local-cluster[2,1,1024]", "--no-report", "--conf", *quick, "spark.locality.wait=0"]
    env = with_spark_home(tmp_path) | {"JAVA_HOME": str(tmp_path / "java")}
    run([sys.executable, DRIVE, json.dumps([forest]), "straggle"], tmp_path, env)
    assert (tmp_path / "copied-tasks").exists()
    assert_same(out, reference.out, ["forest"], "again")
    model = out / "files/again/model"
    stamps = json.loads((model / "model.json").read_text())["files"]
    found = {
        str(path): sha256(content).hexdigest() for path, content in snapshot(model).items() if path.suffix != ".json"
    }
    assert found == {name: stamp["sha256"] for name, stamp in stamps.items()}


def test_an_executor_is_killed(reference, out, forest, tmp_path):
    env = with_spark_home(tmp_path)
    with started([*TREEGAUGE, *forest, "--master", "local-cluster[2,1,1024]"], tmp_path, env) as process:
        read_until(process, "Growing")
        next(filter(is_executor, family(process))).kill()
        _, err = process.communicate(timeout=900)
    assert process.returncode == 0, err
    assert_same(out, reference.out, ["forest"], "again")


def test_a_full_disk(reference, out, forest, own_mounts, tmp_path):
    """The small disk holds the earlier runs, and room for the start of another."""
    before = snapshot(out)
    script = """
        cp -a out earlier && mount -t tmpfs -o size=$(($(du -sk out | cut -f1) + 100))k none out && cp -a earlier/. out
        "$@"; status=$?; cp -a out after; exit $status"""
    for more in ([], ["--work-dir", out]):
        _, err = run([*own_mounts, "sh", "-c", script, "sh", *TREEGAUGE, *forest, *more], tmp_path, status=1)
        assert "Error: No space left on device" in err and "Traceback" not in err
        assert snapshot(tmp_path / "after") == before
        for copy in ("earlier", "after"):
            shutil.rmtree(tmp_path / copy)
    run([*TREEGAUGE, *forest], tmp_path)
    assert_same(out, reference.out, ["forest"], "again")


def test_runs_at_once(reference, out, tmp_path):
    gain = [*TREEGAUGE, *arguments("gain", reference.data, out, "--quiet", "--conf", "spark.driver.memory=1g")]
    with ExitStack() as stack:
        processes = [stack.enter_context(started([*gain, "--run-id", name], tmp_path)) for name in "abb"]
        logs = [process.communicate(timeout=600)[1] for process in processes]
    alone, *rivals = [(process.returncode, log) for process, log in zip(processes, logs, strict=True)]
    winner, loser = sorted(rivals)
    assert alone == winner == (0, "")
    assert loser[0] == 2 and re.fullmatch(r"Error: Another run with the id 'b' finished.*\n", loser[1])
    for name in "ab":
        assert_same(out, reference.out, ["gain"], name)
