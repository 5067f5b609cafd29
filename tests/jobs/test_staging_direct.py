"""`tree` and `forest` read large local files with Arrow where that gives the rows that Spark would."""

import datetime

import numpy as np
import pandas as pd
import pytest

import treegauge
from tests.conftest import session_conf
from treegauge.data.direct import DirectScan
from treegauge.data.formats import splits, text
from treegauge.spark import tasks


def untidy_rows(count=600):
    random = np.random.default_rng(0)
    x = random.normal(size=count).round(1)
    rows = pd.DataFrame(
        {
            "x": x,
            "single": np.where(x > 1, np.inf, x / 3).astype("float32"),
            "long": pd.array(random.integers(2**60, 2**60 + 2**12, count), "Int64"),
            "day": [datetime.date(1969, 12, 1) + datetime.timedelta(int(days)) for days in 10 * x + 30],
            "shop": pd.Categorical(random.choice(["größe", "b", "c"], count)),
            "flag": pd.array(x + random.normal(size=count) > 0, "boolean"),
            "week": pd.array(random.integers(-2, 3, count), "Int8"),
            "y": (x + random.normal(size=count)).round(),
        }
    )
    rows = rows.mask(random.random(rows.shape) < 0.05)
    return pd.concat([rows, rows[:50]], ignore_index=True)


ROWS = untidy_rows()
TAKEN = {
    "numbers": {"response": "y", "categorical": ["week"]},
    "whole numbers": {"response": "week"},
    "booleans": {"response": "flag", "predictors": ["x", "day"]},
    "labels": {"response": "shop", "predictors": ["flag"], "test_fraction": 0.3},
}
LEFT_TO_SPARK = {
    "classes that are doubles": {"response": "y", "task": "classification"},
    "levels that are dates": {"response": "y", "categorical": ["day"]},
    "a filter": {"response": "y", "where": "week > 0"},
    "segments": {"response": "y", "by": "shop"},
}


@pytest.fixture
def scans(monkeypatch):
    """Tasks do all the work, and each direct read is listed."""
    found, plain = [], DirectScan.rows
    monkeypatch.setattr(DirectScan, "rows", lambda *given: found.append(1) or plain(*given))
    monkeypatch.setattr(tasks, "LIGHT_STEPS", 0)
    return found


def tables(data, **options):
    with treegauge.forest(data, trees=5, min_split=5, predictors_per_split=1, quiet=True, **options) as result:
        return [result.to_pandas(name).drop(columns="run_id") for name in ("importance", "metrics")]


def assert_same(found, expected):
    for one, other in zip(found, expected, strict=True):
        pd.testing.assert_frame_equal(one, other, rtol=1e-12)


@pytest.mark.parametrize("name", [*TAKEN, *LEFT_TO_SPARK])
def test_parquet_gives_the_forest_of_its_dataframe(spark, tmp_path, request, name):
    options = (TAKEN | LEFT_TO_SPARK)[name]
    ROWS.to_parquet(path := tmp_path / "rows.parquet", row_group_size=200)
    expected, scans = tables(spark.read.parquet(str(path)), **options), request.getfixturevalue("scans")
    assert_same(tables(path, **options), expected)
    assert bool(scans) == (name in TAKEN)


@pytest.mark.parametrize("response", ["y", "shop"])
def test_a_large_text_file_gives_the_forest_of_a_small_one(spark, tmp_path, monkeypatch, request, response):
    ROWS.to_csv(path := tmp_path / "rows.csv", index=False)
    expected, scans = tables(path, response=response), request.getfixturevalue("scans")
    monkeypatch.setattr(text, "SMALL_BYTES", 0)
    monkeypatch.setattr(splits, "_RANGE_BYTES", 5_000)
    assert_same(tables(path, response=response), expected)
    assert scans


def test_dates_in_the_old_calendar_are_left_to_spark(spark, tmp_path, scans):
    rows = spark.range(100).selectExpr("date_add(DATE'1000-01-01', int(id)) AS day", "id % 7 AS y")
    with session_conf(spark, {"spark.sql.parquet.datetimeRebaseModeInWrite": "LEGACY"}):
        rows.write.parquet(path := str(tmp_path / "rows"))
    assert_same(tables(path, response="y"), tables(rows, response="y"))
    assert not scans
