import os
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

import treegauge
from treegauge.spark.session import cores


def slow_rows(spark, started, gate):
    def wait(batches):
        started.touch()
        for _ in range(1200):
            if gate.exists():
                break
            time.sleep(0.05)
        yield from batches

    rows = spark.range(50, numPartitions=1).selectExpr("id % 2 AS y", "id AS x")
    return rows.mapInArrow(wait, rows.schema)


@pytest.mark.parametrize("handler", ["a notebook's", "Spark's"])
def test_one_interrupt_cancels_our_jobs_and_no_others(spark, tmp_path, request, caplog, handler):
    def interrupt():
        while not ((tmp_path / "ours").exists() and (tmp_path / "theirs").exists()):
            time.sleep(0.05)
        times.append(time.monotonic())
        os.kill(os.getpid(), signal.SIGINT)

    def cancel_all(number, frame):
        context.cancelAllJobs()
        raise KeyboardInterrupt

    # As PySpark installs it in a program that starts Spark itself.
    cancel_all.__module__ = "pyspark.core.context"
    before, context, times = signal.getsignal(signal.SIGINT), spark.sparkContext, []
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, before))
    signal.signal(signal.SIGINT, own := cancel_all if handler == "Spark's" else signal.default_int_handler)
    context.setLocalProperty("the.users", "own")
    with ThreadPoolExecutor(1) as pool:
        theirs = pool.submit(slow_rows(spark, tmp_path / "theirs", tmp_path / "gate").collect)
        threading.Thread(target=interrupt, daemon=True).start()
        rows = slow_rows(spark, tmp_path / "ours", tmp_path / "never")
        with pytest.raises(KeyboardInterrupt):
            treegauge.forest(rows, response="y", output=tmp_path / "out", quiet=True)
        assert time.monotonic() - times[0] < 10
        (tmp_path / "gate").touch()
        assert len(theirs.result()) == 50
    assert spark.range(3).count() == 3
    while context.statusTracker().getActiveJobsIds():
        assert time.monotonic() - times[0] < 30
    assert signal.getsignal(signal.SIGINT) is own and not context.getJobTags()
    assert context.getLocalProperty("the.users") == "own" and "KeyboardInterrupt" not in caplog.text
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("conf", "expected"),
    [
        ({"dynamicAllocation.enabled": "false"}, 2),
        ({}, 200),
        ({"dynamicAllocation.maxExecutors": "10", "executor.cores": "8", "task.cpus": "2"}, 40),
        ({"default.parallelism": "2"}, 2),
    ],
)
def test_tasks_are_counted_for_the_cluster_that_may_come(conf, expected):
    conf = {f"spark.{key}": value for key, value in ({"dynamicAllocation.enabled": "true"} | conf).items()}
    idle = SimpleNamespace(master="yarn", defaultParallelism=2, getConf=lambda: conf)
    assert cores(SimpleNamespace(sparkContext=idle)) == expected
