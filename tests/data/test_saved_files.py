"""The jobs give a clean file's results for the same values, however they were saved."""

import numpy as np
import pandas as pd
import pytest

import treegauge

_random = np.random.default_rng(0)
ROWS = pd.DataFrame(
    {
        "calls": _random.integers(0, 3_000, 60),
        "change": _random.integers(-3, 4, 60) / 2,
        "region": _random.choice(["North, East", "Zürich"], 60),
        "score": _random.random(60).round(2),
        "churned": _random.choice(["yes", "no"], 60),
    }
)
RETYPED = ROWS.assign(calls=ROWS.calls * 1.0, change=ROWS.change.replace(0.0, -0.0))[ROWS.columns[::-1]]
SAVED = {
    "german.csv": lambda path: RETYPED.to_csv(path, index=False, sep=";", decimal=",", encoding="cp1252"),
    "titled.xlsx": lambda path: RETYPED.to_excel(path, index=False, startrow=2, startcol=1),
    "records.jsonl": lambda path: RETYPED.to_json(path, orient="records", lines=True),
}


def tables(data):
    shared = {"response": "churned", "event": "yes", "quiet": True}
    with treegauge.gain(data, score="score", **shared) as gain, treegauge.forest(data, trees=5, **shared) as forest:
        return [table.drop(columns="run_id") for table in (gain.to_pandas("gain"), forest.to_pandas("importance"))]


@pytest.fixture(scope="module")
def clean(spark):
    return tables(ROWS)


@pytest.mark.parametrize("name", SAVED)
def test_gain_and_forest_give_the_clean_results(clean, tmp_path, name):
    SAVED[name](tmp_path / name)
    for found, expected in zip(tables(tmp_path / name), clean, strict=True):
        pd.testing.assert_frame_equal(found, expected, rtol=1e-9)


def test_a_stray_word_stops_a_forest_that_would_use_its_column(spark, tmp_path):
    ROWS.assign(calls=[*ROWS.calls[:-1], "about 7"]).to_csv(tmp_path / "rows.csv", index=False)
    with pytest.raises(treegauge.UserError, match=r"'calls'.*'about 7'.*numbers='calls'"):
        treegauge.forest(tmp_path / "rows.csv", response="churned", quiet=True)
