"""Every job gives the same results on every engine, installed as users install it."""

import shutil
import signal
import socket
import sys
import time
from contextlib import suppress

import psutil
import pyspark
import pytest

from .support import (
    BIN,
    DRIVE,
    ROOT,
    TREEGAUGE,
    arguments,
    assert_same,
    environment,
    every_job,
    family,
    read_until,
    run,
    started,
    wait_for,
)

pytestmark = pytest.mark.cluster

READ_ONLY_PYTHON = """#!/bin/sh
here=$(cd "$(dirname "$0")/.." && pwd -P)
exec unshare --map-root-user --mount sh -c '
    mount --bind "$0" "$0" && mount -o remount,bind,ro "$0" && ! touch "$0/probe" 2>/dev/null &&
    test ! -e "{checkout}/pyproject.toml" && HOME=/dev/null XDG_CACHE_HOME= exec "$0/bin/python" "$@"' "$here" "$@"
"""


def install(folder, *requirements):
    run([BIN / "uv", "venv", "--python", sys.executable, "--no-project", folder], folder.parent)
    run([BIN / "uv", "pip", "install", "--python", folder / "bin/python", *requirements], folder.parent)
    return folder / "bin"


@pytest.fixture(scope="module")
def connect_server(tmp_path_factory):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]

    def listens():
        assert server.poll() is None, (folder / "log").read_text()
        with socket.socket() as client:
            return client.connect_ex(("127.0.0.1", port)) == 0

    folder = tmp_path_factory.mktemp("connect")
    command = ["spark-submit", "--class", "org.apache.spark.sql.connect.service.SparkConnectServer"]
    command += ["--master", "local[2]", "--driver-memory", "2g", "--conf", "spark.ui.enabled=false"]
    for key, value in {"address": "127.0.0.1", "port": port}.items():
        command += ["--conf", f"spark.connect.grpc.binding.{key}={value}"]
    with started(["sh", "-c", 'exec "$@" >log 2>&1', "sh", *command], folder) as server:
        wait_for(listens, 180)
        yield f"sc://127.0.0.1:{port}"


def test_each_job_has_a_file_for_spark_submit(reference, tmp_path):
    for job in ("gain", "tree", "forest", "importance", "score"):
        assert f"usage: treegauge {job} " in run([sys.executable, ROOT / f"jobs/{job}.py", "--help"], tmp_path)[0]
    submit = ["spark-submit", "--master", "local[1]", "--properties-file", ROOT / "conf/local.conf"]
    submit += ["--driver-java-options", f"-Dlog4j.configurationFile={ROOT}/conf/log4j2.properties"]
    options = arguments("gain", reference.data, tmp_path / "out", "--fail-if", "auc<1")[1:]
    out, err = run([*submit, ROOT / "jobs/gain.py", *options], tmp_path, status=3)
    assert "AUC" in out and " INFO " not in out + err
    assert_same(tmp_path / "out", reference.out, ["gain"])


def test_spark_connect(reference, connect_server, tmp_path):
    run([sys.executable, DRIVE, every_job(reference.data, tmp_path / "out", "--remote", connect_server)], tmp_path)
    assert_same(tmp_path / "out", reference.out)
    assert not list(tmp_path.glob("*/_staging"))


def test_a_connect_server_that_refuses_settings_and_caching(connect_server, tmp_path):
    script = f"""
import sys
sys.path.append({str(ROOT / "tests")!r})
from pyspark.errors import AnalysisException
from pyspark.sql import SparkSession
from pyspark.sql.connect.client import SparkConnectClient as Client
from host import *
import treegauge

refused = []

def refusing(method, is_forbidden):
    def call(client, *given, **named):
        if is_forbidden(*given, **named):
            refused.append(given)
            raise AnalysisException("[CONFIG_NOT_AVAILABLE] This is not supported on serverless compute.")
        return method(client, *given, **named)
    return call

Client.config = refusing(Client.config, lambda operation: operation.WhichOneof("op_type") in ("set", "unset"))
Client._analyze = refusing(Client._analyze, lambda method, **_: method in ("persist", "unpersist"))
Client.execute_command = refusing(Client.execute_command, lambda command, *_: command.HasField("checkpoint_command"))
spark = SparkSession.builder.remote({connect_server!r}).getOrCreate()
for forbidden in (lambda: spark.conf.set("a", "b"), spark.range(1).persist, spark.range(1).localCheckpoint):
    with pytest.raises(AnalysisException, match="not supported"):
        forbidden()
refused.clear()

before = session_state(spark)
rows, options = spark.createDataFrame(ROWS), {{"response": "y", "output": {str(tmp_path / "out")!r}}}
treegauge.gain(rows, score="x", **options)
model = treegauge.tree(rows, folds=2, **options).model
treegauge.importance(rows, model=model, **options)
scored = treegauge.score(rows, model=model, output={str(tmp_path / "scores")!r})
three_calls_at_once_and_a_mistake(rows, {str(tmp_path)!r})
assert not refused and session_state(spark) == before
print(scored.predictions.count())
"""
    assert run([sys.executable, "-c", script], tmp_path)[0] == "300\n"


def test_a_python_call_on_connect_asks_for_a_work_folder(reference, connect_server, tmp_path):
    script = f"""
import treegauge, pytest
from pyspark.sql import SparkSession
rows = SparkSession.builder.remote({connect_server!r}).getOrCreate().read.parquet("{reference.data}/customers.parquet")
with pytest.raises(treegauge.UserError, match="work_dir"):
    treegauge.forest(rows, response="minutes", trees=3).predictions.count()
with treegauge.forest(rows, response="minutes", trees=3, work_dir="work") as result:
    print(result.importance.count(), treegauge.score(rows, model=result.model, work_dir="work").predictions.count())
"""
    # Of five other columns, `customer_id` only numbers the rows.
    assert run([sys.executable, "-c", script], tmp_path)[0] == "4 1500\n"
    assert list((tmp_path / "work").iterdir()) == []


def test_a_python_call_on_connect_knows_its_input_and_its_own_jobs(reference, connect_server, tmp_path):
    shutil.copytree(reference.out / "files/forest/predictions", tmp_path / "sales")
    script = f"""
import os, signal, threading, time, pathlib, treegauge, pytest
from concurrent.futures import ThreadPoolExecutor
from pyspark.sql import SparkSession
spark, here = SparkSession.builder.remote({connect_server!r}).getOrCreate(), pathlib.Path.cwd()
cached = spark.read.parquet(f"{{here}}/sales").cache()
cached.count()
spark.sql(f"CREATE TABLE sales USING parquet LOCATION '{{here}}/sales'")
for data in (cached.where("true"), "table:sales"):
    with pytest.raises(treegauge.UserError, match="overlaps the input"):
        treegauge.forest(data, response="churned", output="sales/out")

def slow(name):
    def wait(batches):
        (here / name).touch()
        while not (here / f"{{name}}-gate").exists():
            time.sleep(0.1)
        yield from batches
    return spark.range(50, numPartitions=1).selectExpr("id % 2 AS y", "id").mapInArrow(wait, "y long, id long")

def interrupt():
    while not ((here / "ours").exists() and (here / "theirs").exists()):
        time.sleep(0.1)
    os.kill(os.getpid(), signal.SIGINT)

theirs = ThreadPoolExecutor().submit(slow("theirs").collect)
threading.Thread(target=interrupt, daemon=True).start()
with pytest.raises(KeyboardInterrupt):
    treegauge.gain(slow("ours"), response="y", score="id")
# This needs the core that our task held.
print(spark.range(3).count(), spark.getTags())
(here / "theirs-gate").touch()
print(len(theirs.result()))
"""
    assert run([sys.executable, "-c", script], tmp_path)[0] == "3 set()\n50\n"


def test_ctrl_c_stops_the_connect_servers_tasks(reference, connect_server, tmp_path):
    def workers_are_busy():
        def seconds():
            spent = {}
            for child in psutil.Process().children(recursive=True):
                with suppress(psutil.Error):
                    spent |= {child.pid: child.cpu_times().user} if "pyspark.daemon" in child.cmdline() else {}
            return spent

        before = seconds()
        time.sleep(2)
        return any(spent - before.get(pid, 0) > 0.05 for pid, spent in seconds().items())

    command = [*TREEGAUGE, "forest", reference.data / "scored.parquet", "--response", "churned", "--trees", "20000"]
    with started([*command, "--output", "out", "--remote", connect_server], tmp_path) as process:
        read_until(process, "Growing")
        wait_for(workers_are_busy, 120)
        process.send_signal(signal.SIGINT)
        assert process.wait(20) == 1 and process.stderr.read().endswith("Stopped.\n")
    wait_for(lambda: not workers_are_busy(), 30)
    assert not (tmp_path / "out").exists()


def test_installed_from_a_git_url(reference, repository, tmp_path):
    env = environment(install(tmp_path / "env", f"treegauge @ git+{repository.as_uri()}"))
    assert run(["treegauge", "--version"], tmp_path, env)[0].startswith("treegauge ")
    run(["python", repository / "drive.py", every_job(reference.data, tmp_path / "out")], tmp_path, env)
    assert_same(tmp_path / "out", reference.out)
    assert "Spark 4." in (tmp_path / "out/files/forest/report.html").read_text()
    assert "report.html" in run(["treegauge", "report", "out"], tmp_path, env)[0]
    shutil.rmtree(tmp_path / "env")


def test_executors_with_a_packed_wheel_and_no_checkout(reference, repository, own_mounts, tmp_path):
    run([BIN / "uv", "build", "--wheel", "--out-dir", tmp_path, repository], tmp_path)
    driver = install(tmp_path / "env", *tmp_path.glob("*.whl"), f"pyspark=={pyspark.__version__}")
    (driver / "read-only-python").write_text(READ_ONLY_PYTHON.format(checkout=ROOT))
    (driver / "read-only-python").chmod(0o755)
    # Spark brings its own pyspark to the executors.
    run(["tar", "-I", "gzip -1", "-cf", "env.tar.gz", "--exclude", "site-packages/pyspark", "-C", "env", "."], tmp_path)
    [home] = tmp_path.glob("env/lib/*/site-packages/pyspark")
    env = environment(driver, SPARK_HOME=str(home), SPARK_SCALA_VERSION="2.13", TMPDIR=str(tmp_path))
    hidden = [*own_mounts, "sh", "-c", 'mount -t tmpfs none "$0" && exec "$@"', ROOT]
    submit = ["spark-submit", "--master", "local-cluster[2,1,1024]", "--archives", "env.tar.gz#environment"]
    submit += ["--properties-file", repository / "conf/spark-defaults.conf"]
    submit += ["--conf", "spark.executor.memory=1g", "--conf", "spark.executor.cores=1"]
    submit += ["--conf", "spark.pyspark.python=./environment/bin/read-only-python"]
    submit += ["--conf", f"spark.pyspark.driver.python={driver}/python", "--conf", "spark.ui.enabled=false"]
    try:
        run([*hidden, *submit, repository / "drive.py", every_job(reference.data, tmp_path / "out")], tmp_path, env)
    finally:
        for bulky in (tmp_path / "env", *tmp_path.glob("treegauge-cache-*")):
            shutil.rmtree(bulky)
        (tmp_path / "env.tar.gz").unlink()
    assert_same(tmp_path / "out", reference.out)


def test_kernels_that_are_compiled_ahead_are_those_that_a_job_uses(reference, tmp_path):
    env = environment(NUMBA_CACHE_DIR=str(tmp_path / "cache"))
    with started([*TREEGAUGE, *arguments("tree-classes", reference.data, tmp_path / "out")], tmp_path, env) as job:
        read_until(job, "Opening the input")
        ahead = []
        for process in family(job):
            with suppress(psutil.Error):
                ahead += [command] if "warm_up" in " ".join(command := process.cmdline()) else []
        assert job.wait(600) == 0
    compiled = set(tmp_path.glob("cache/**/*.nbc"))
    for command in ahead:
        run(command, tmp_path, env)
    assert ahead and set(tmp_path.glob("cache/**/*.nbc")) == compiled


def test_warm_fills_both_caches(reference, tmp_path):
    env = environment(XDG_CACHE_HOME=str(tmp_path))
    run([*TREEGAUGE, "warm"], tmp_path, env)
    [archive] = tmp_path.glob("treegauge/java/*.jsa")
    cached = set(tmp_path.glob("treegauge/**/*.nbc"))
    loaded = f"spark.driver.extraJavaOptions=-XX:+UseParallelGC -Xlog:class+load:file={tmp_path}/classes"
    run([sys.executable, DRIVE, every_job(reference.data, tmp_path / "out", "--conf", loaded)], tmp_path, env)
    assert "org.apache.spark.SparkContext source: shared objects file" in (tmp_path / "classes").read_text()
    assert cached and set(tmp_path.glob("treegauge/**/*.nbc")) == cached
    archive.unlink()
