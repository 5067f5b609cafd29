"""Large local Parquet files are read by Arrow where that gives the rows that Spark would."""

from decimal import Decimal

import numpy as np
import pandas as pd
import pytest

from tests.jobs.gain_reference import gain, in_many_buckets, random_rows
from treegauge.data.direct import DirectScan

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
}
LEFT_TO_SPARK = {
    "a missing score": (ROWS.assign(p=ROWS.p.mask(ROWS.week == 0)), {}),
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
    assert bool(scans) == (name in TAKEN) and sorted(found) == sorted(expected)
    for table, own in found.items():
        keys = list(own.select_dtypes(exclude="float"))
        both = (frame.sort_values(keys, ignore_index=True) for frame in (own, expected[table]))
        pd.testing.assert_frame_equal(*both, rtol=1e-9, atol=1e-9)


def test_a_column_that_one_file_lacks_is_a_missing_segment(spark, tmp_path):
    ROWS[:500].to_parquet(tmp_path / "0.parquet", index=False)
    ROWS[500:].drop(columns="week").to_parquet(tmp_path / "1.parquet", index=False)
    with in_many_buckets(300):
        metrics = gain(tmp_path, score="p", by="week")["metrics"]
    missing = metrics[(metrics.segment_column == "week") & metrics.segment_value.isna()]
    assert missing[missing.metric == "cases"].estimate.tolist() == [400]
