"""A program that has no Spark session yet, or a plain one of its own, is left as it was."""

import sys

import pytest

from .support import ROOT, environment, run

pytestmark = pytest.mark.cluster

START = f"""
import sys
sys.path.append({str(ROOT / "tests")!r})
# These add warning filters of their own when they are imported.
import numba.core.runtime, pandas, pyspark.sql, scipy.special
from host import *
"""


def test_importing_and_starting_spark_from_three_threads_change_nothing(tmp_path):
    script = f"""{START}
before = process_state()
import treegauge.api
assert process_state() == before
three_calls_at_once_and_a_mistake(ROWS, ".", quiet=True)
after = process_state()
assert after == before, [(after[key], before[key]) for key in before if after[key] != before[key]]

# A session that was stopped is replaced, this time from the main thread, where PySpark sets a signal handler.
pyspark.sql.SparkSession.active().stop()
treegauge.gain(ROWS, response="y", score="x", quiet=True)
assert process_state() == before and len(psutil.Process().children()) == 1
print("unchanged")
"""
    env = environment()
    del env["SPARK_LOCAL_IP"]
    out, err = run([sys.executable, "-W", "ignore::FutureWarning", "-c", script], tmp_path, env)
    assert (out, err) == ("unchanged\n", "")


def test_a_plain_session_takes_2000_columns_and_its_workers_stay_as_they_were(tmp_path):
    script = f"""{START}
import gc, treegauge
spark = pyspark.sql.SparkSession.builder.master("local[1]").config("spark.ui.enabled", "false").getOrCreate()
wide = pd.DataFrame(np.random.default_rng(0).normal(size=(3_000, 2_000))).add_prefix("x")
wide.assign(y=wide.x7).to_parquet("wide.parquet")
before = session_state(spark)
del type(spark.conf).set
options = {{"response": "y", "trees": 5, "min_split": 200, "predictors_per_split": 2_000}}
result = treegauge.forest(spark.read.parquet("wide.parquet"), **options)
assert session_state(spark) == before
frozen = spark.sparkContext.parallelize([0], 1).map(lambda _: gc.get_freeze_count()).first()
print(result.importance.orderBy("importance_rank").first().predictor, frozen)
"""
    assert run([sys.executable, "-c", script], tmp_path)[0] == "x7 0\n"
