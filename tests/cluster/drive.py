"""Runs several commands on one Spark session, under a fault if one is named. It stops at the first that fails.

python drive.py COMMANDS_AS_JSON [FAULT]
"""

import json
import os
import signal
import sys
import time
from pathlib import Path

from treegauge import cli


def fail_every_task_once():
    """A Python task's first attempt does all its work, files included, and then fails."""
    from pyspark import TaskContext
    from pyspark.sql.classic.dataframe import DataFrame

    from treegauge.spark import tasks

    plain, tasks.LIGHT_STEPS = DataFrame.mapInArrow, 0

    def map_in_arrow(frame, work, schema):
        def failing(batches):
            yield from work(batches)
            # A task may hold a chain of these, and each must let the second attempt pass.
            if TaskContext.get().attemptNumber() == 0:
                with open("failed-tasks", "a") as log:
                    log.write("x")
                raise OSError("a passing fault")

        return plain(frame, failing, schema)

    DataFrame.mapInArrow = map_in_arrow


def die_while_moving():
    from treegauge.spark.storage import Place

    plain, moved = Place.move_to, []

    def move_to(source, target):
        plain(source, target)
        moved.extend([target] if target.parent.name.startswith("run=") and "_staging" not in target.path else [])
        if len(moved) == 2:
            os.kill(os.getpid(), signal.SIGKILL)

    Place.move_to = move_to


def copy_little():
    from treegauge.spark import storage, tasks

    storage.MOST_COPIED_BYTES, tasks.LIGHT_STEPS = 4_000, 0


def straggle():
    """While the results are written, a task's first attempt is so slow that Spark starts a copy, and both write."""
    from pyspark import TaskContext

    from treegauge.spark import tasks

    plain, here = tasks.mapped, Path.cwd()

    def mapped(frame, work, schema):
        def slow(batches):
            task = TaskContext.get()
            made = list(work(batches))
            if list(here.glob("out/_staging/*/*/new/files/*/*/_tries*/*/part-*")):
                if task.attemptNumber():
                    (here / "copied-tasks").touch()
                elif task.partitionId() == 0:
                    time.sleep(10)
            yield from made

        return plain(frame, slow, schema)

    tasks.mapped = mapped


def main():
    commands, fault = json.loads(sys.argv[1]), "".join(sys.argv[2:])
    if fault == "go_on":
        for command in commands:
            started = time.monotonic()
            print(json.dumps([cli.execute(command), time.monotonic() - started]), flush=True)
        return
    if fault:
        globals()[fault]()
    for command in commands[:-1]:
        if status := cli.execute(command):
            sys.exit(status)
    cli.main(commands[-1])


if __name__ == "__main__":
    main()
