"""Large local files are read by Arrow where that gives the rows that Spark would."""

from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.jobs.gain_reference import assert_same_tables, gain, in_many_buckets, random_rows
from treegauge.data.direct import DirectScan
from treegauge.data.formats import splits, text
from treegauge.errors import UserError

ROWS = random_rows(5).assign(q=lambda rows: rows.p + rows.week / 3)
TAKEN = {
    "segments and weights": (ROWS, {"by": ["SHOP", "week"], "weight": "w", "benefit": 3, "cost": 1}),
    "other types": (
        ROWS.astype({"p": "float32", "y": bool, "shop": "category", "week": "uint8"}),
        {"by": "shop", "fold": "week"},
    ),
    "a negative zero": (ROWS.assign(y=np.where(ROWS.y, 1.0, -0.0), p=ROWS.p * (ROWS.week - 1)), {}),
    "two scores": (ROWS.assign(y=ROWS.y.map({0: "no", 1: "yes"})), {"versus": "q"}),
    "an amount": (ROWS.assign(y=ROWS.y * ROWS.leaf), {}),
    "a missing score": (ROWS.assign(p=ROWS.p.mask(ROWS.week == 0)), {}),
    "rows left out for every reason": (
        ROWS.assign(
            y=ROWS.y.mask(ROWS.leaf == 0),
            q=ROWS.q.mask(ROWS.leaf == 1),
            w=ROWS.w.mask(ROWS.leaf == 2).mask(ROWS.leaf == 3, 0),
            week=ROWS.week.astype("Int8").mask(ROWS.leaf == 4),
        ),
        {"versus": "q", "weight": "w", "fold": "week", "by": "shop"},
    ),
}
LEFT_TO_SPARK = {
    "a filter": (ROWS, {"where": "week > 0"}),
    "an expression": (ROWS, {"by": "week % 2"}),
    "decimals": (ROWS.assign(p=[Decimal(f"{p:.3f}") for p in ROWS.p]), {}),
    "a test set": (ROWS, {"split": "part"}),
}


@pytest.mark.parametrize("name", [*TAKEN, *LEFT_TO_SPARK])
def test_files_give_the_tables_of_their_dataframe(spark, tmp_path, monkeypatch, name):
    rows, options = (TAKEN | LEFT_TO_SPARK)[name]
    for part in range(2):
        rows[part::2].to_parquet(tmp_path / f"{part}.parquet", index=False, row_group_size=200)
    expected, scans, plain = gain(spark.read.parquet(str(tmp_path)), score="p", **options), [], DirectScan.rows
    monkeypatch.setattr(DirectScan, "rows", lambda *given: scans.append(1) or plain(*given))
    with in_many_buckets(300):
        found = gain(tmp_path, score="p", **options)
    assert bool(scans) == (name in TAKEN)
    assert_same_tables(found, expected)


@pytest.mark.parametrize("name", ["segments and weights", "two scores", "rows left out for every reason"])
def test_a_large_text_file_gives_the_tables_of_a_small_one(spark, tmp_path, monkeypatch, name):
    rows, options = TAKEN[name]
    rows = rows.assign(shop=rows.shop.mask(rows.index % 7 == 0, rows.shop.str.upper()))
    (path := tmp_path / "rows.csv").write_text(
        "Report\n\n" + rows.to_csv(sep=";", decimal=",", index=False) + "Total\n"
    )
    expected, scans, plain = gain(path, score="p", ragged="pad", **options), [], DirectScan.rows
    monkeypatch.setattr(DirectScan, "rows", lambda *given: scans.append(1) or plain(*given))
    monkeypatch.setattr(text, "SMALL_BYTES", 0)
    monkeypatch.setattr(splits, "_RANGE_BYTES", 5_000)
    with in_many_buckets(300):
        assert_same_tables(gain(path, score="p", ragged="pad", **options), expected)
    assert scans


@pytest.mark.parametrize(
    ("column", "value", "message"),
    [
        ("p", -np.inf, "is infinite in 3 rows"),
        ("w", -2.0, "is negative in 3 rows"),
        ("w", np.inf, "infinite in 3 rows"),
    ],
)
def test_a_mistake_is_counted_as_spark_counts_it(spark, tmp_path, column, value, message):
    ROWS.assign(**{column: ROWS[column].mask(ROWS.index % 300 == 7, value)}).to_parquet(tmp_path / "rows.parquet")
    with in_many_buckets(300), pytest.raises(UserError, match=message):
        gain(tmp_path / "rows.parquet", score="p", weight="w")


def test_nan_is_missing_and_unlabelled_rows_count_in_the_drift(spark, tmp_path):
    later = pa.table({name: ROWS[name].mask(ROWS.leaf == at).to_numpy() for at, name in enumerate("ypq")})
    pq.write_table(later, tmp_path / "later.parquet")
    gain(ROWS, score="p", output=tmp_path / "out", run_id="first", no_report=True)
    options = {"score": "p", "versus": "q", "baseline": "first", "output": tmp_path / "out", "no_report": True}
    expected = gain(later.to_pandas(), **options)["metrics"]
    with in_many_buckets(300):
        pd.testing.assert_frame_equal(gain(tmp_path / "later.parquet", **options)["metrics"], expected, rtol=1e-9)


def test_an_amount_of_many_values_is_checked_by_spark(spark, tmp_path):
    rows = random_rows(6, 30_000).assign(y=lambda own: own.p + own.index / 7)
    rows.to_parquet(tmp_path / "rows.parquet", row_group_size=4_000)
    expected = gain(rows, score="p")["metrics"]
    with in_many_buckets(10_000):
        pd.testing.assert_frame_equal(gain(tmp_path / "rows.parquet", score="p")["metrics"], expected, rtol=1e-9)


def test_a_column_that_one_file_lacks_is_a_missing_segment(spark, tmp_path):
    ROWS[:500].to_parquet(tmp_path / "0.parquet", index=False)
    ROWS[500:].drop(columns="week").to_parquet(tmp_path / "1.parquet", index=False)
    with in_many_buckets(300):
        metrics = gain(tmp_path, score="p", by="week")["metrics"]
    missing = metrics[(metrics.segment_column == "week") & metrics.segment_value.isna()]
    assert missing[missing.metric == "cases"].estimate.tolist() == [400]
