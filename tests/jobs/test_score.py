"""The score job, with a stored forest."""

import datetime
from decimal import Decimal
from pathlib import Path

import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from pyspark.sql import functions as F

import treegauge
from tests.models.made_up import scored
from treegauge.errors import UserError
from treegauge.models import scoring

pytestmark = pytest.mark.usefixtures("spark")

STORED = Path(__file__).parents[1] / "models" / "format_1"
MODEL, ROWS = STORED / "forest", pd.read_parquet(STORED / "rows.parquet")
EXPECTED = pd.read_parquet(STORED / "forest.predictions.parquet")


def test_columns_match_by_name_and_levels_by_label():
    other = ROWS[ROWS.columns[::-1]].assign(colour=ROWS.colour.fillna("mauve")).astype({"shop id": float})
    assert ROWS.colour.isna().any()
    assert_frame_equal(scored(other, MODEL), EXPECTED, check_exact=True)
    assert_frame_equal(
        scored(ROWS, MODEL, where="colour = 'red'"), EXPECTED[ROWS.colour == "red"].reset_index(drop=True)
    )


def test_labels_in_a_text_file_match_in_any_case(tmp_path):
    ROWS.assign(colour=ROWS.colour.str.upper()).to_csv(tmp_path / "rows.csv", index=False)
    assert_frame_equal(scored(tmp_path / "rows.csv", MODEL), EXPECTED, check_exact=True)


def test_one_row_whose_gap_has_no_type_and_no_rows():
    row = ROWS[ROWS["size"].isna()].head(1)
    assert scored(row.assign(size=None), MODEL).prediction.item() == EXPECTED.prediction[row.index].item()
    assert list(scored(ROWS, MODEL, where="row < 0")) == ["row", "prediction"]


def test_blocks_of_any_size_give_the_same_answers(monkeypatch):
    monkeypatch.setattr(scoring, "_BLOCK_ROWS", 7)
    assert_frame_equal(scored(ROWS, MODEL), EXPECTED, check_exact=True)


def test_kept_columns_keep_their_values_types_and_names(spark):
    extra = {"a.b": Decimal("1.50"), "x`y": datetime.date(2020, 2, 29), "list": [1, 2], "Prediction": "old"}
    frame = spark.read.parquet(str(STORED / "rows.parquet")).select("*", *(F.lit(v).alias(n) for n, v in extra.items()))
    found = treegauge.score(frame, model=MODEL, keep=[*extra, "size"], quiet=True).predictions
    assert found.columns == ["a.b", "x`y", "list", "input_Prediction", "size", "prediction"]
    assert [kind for _, kind in found.dtypes[:4]] == [kind for _, kind in frame.dtypes[-4:]]
    assert list(found.first()[:4]) == list(extra.values())


def test_data_is_overwritten_only_under_replace(tmp_path):
    options = {"model": MODEL, "id": "row", "output": tmp_path / "out", "quiet": True}
    treegauge.score(ROWS, **options)
    with pytest.raises(UserError, match="replace=True"):
        treegauge.score(ROWS.head(3), **options)
    assert len(pd.read_parquet(tmp_path / "out")) == len(ROWS)
    treegauge.score(ROWS.head(3), replace=True, **options)
    assert len(pd.read_parquet(tmp_path / "out")) == 3
