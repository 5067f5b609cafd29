"""What a library may not change in the program that calls it, and calls that might."""

import os
import signal
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor

import numba
import numpy as np
import pandas as pd
import psutil
import pytest

ROWS = pd.DataFrame({"x": np.arange(300) % 17 / 17, "z": np.arange(300) % 5, "y": np.arange(300) % 17 // 9})


def process_state():
    return {
        "environment": dict(os.environ),
        "warning filters": list(warnings.filters),
        "signal handlers": [signal.getsignal(number) for number in signal.valid_signals()],
        "numba": {name: value for name, value in vars(numba.config).items() if name.isupper()},
        "streams": (sys.stdout, sys.stderr),
        "descriptors": [(os.fstat(number).st_dev, os.fstat(number).st_ino) for number in (0, 1, 2)],
        "open files": sorted(file.path for file in psutil.Process().open_files()),
    }


def session_state(spark):
    return {"settings": spark.conf.getAll, "tags": spark.getTags(), "views": spark.sql("SHOW VIEWS").collect()}


def three_calls_at_once_and_a_mistake(data, folder, **options):
    import treegauge

    def call(number):
        output = f"{folder}/out-{number}"
        with treegauge.forest(data, response="y", trees=5, save_predictions=True, output=output, **options) as result:
            return result.to_pandas("importance").drop(columns="run_id")

    with ThreadPoolExecutor(3) as pool:
        first, *others = pool.map(call, range(3))
    assert len(first) == 2 and all(first.equals(other) for other in others)
    with pytest.raises(treegauge.UserError, match="no usable rows"):
        treegauge.forest(data, response="y", where="z < 0", output=f"{folder}/no", **options)
