"""A table's values reach a model as the levels and times that it was trained on, or the run says that they do not."""

from datetime import date, timedelta

import lightgbm as lgb
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from pyspark.sql import functions as F

import treegauge
from tests.conftest import session_conf
from tests.models.made_up import figure, scored
from treegauge.cli import execute
from treegauge.data.levels import places_of
from treegauge.errors import UserError

pytestmark = pytest.mark.usefixtures("spark")

QUIET = {"quiet": True, "no_report": True}
EXACT = {"response": "y", "task": "regression", "no_validation": True, "min_split": 2, "min_leaf": 1, **QUIET}


def rows(**columns):
    return pd.DataFrame(columns).rename_axis("row").reset_index()


def tree_on(labels, **options):
    """It predicts ten times the place of a row's label."""
    table = pd.DataFrame({"x": labels * 4, "y": [10.0 * place for place in range(len(labels))] * 4})
    return treegauge.tree(table, **EXACT, **options)


def csv(folder, text):
    (folder / "new.csv").write_text(text)
    return folder / "new.csv"


@pytest.mark.parametrize(
    ("levels", "matches"),
    [
        ([" 36 months", "Größe"], {"36 months": 0, "36 MONTHS\xa0": 0, "GRÖSSE": 1, "36months": None}),
        (["red", "Red", "blue"], {"red": 0, "Red": 1, "RED": None, " Blue": 2}),
        (["001", "010", "1.50", "2", "02"], {"1": 0, "10": 1, "1.5": 2, "2": 3, "2.0": None, "0_1": None}),
        (["9007199254740993", "9007199254740992"], {"9007199254740993.0": 0, "9007199254740994": None}),
        (["False", "True"], {"true": 1, "FALSE": 0, "1": None}),
    ],
)
def test_a_value_matches_the_only_level_that_spells_it(levels, matches):
    found = places_of(pa.chunked_array([[*matches], [None]], pa.string()), levels)
    assert_array_equal(found, np.array([*matches.values(), None], float))


def test_versions_in_a_text_file_stay_as_written(tmp_path):
    train = tmp_path / "train.csv"
    train.write_text("version,y\n" + "1.0,0\n1.10,10\n2.0,20\n1.1,30\n" * 30)
    new = csv(tmp_path, "row,version\n1,1.0\n2,1.10\n3,2.0\n")
    grow = f"forest {train} --response y --text version --trees 3 --save-model --run-id r --output {tmp_path}/runs"
    assert execute([*grow.split(), "--quiet", "--no-report"]) == 0
    model = tmp_path / "runs/files/r/model"
    assert scored(new, model).prediction.tolist() == [0, 10, 20]
    assert figure(treegauge.importance(train, model=model, response="y", **QUIET), "r2") == 1


def test_labels_with_spaces_from_a_text_file(tmp_path):
    terms = [" 36 months", " 60 months"]
    table = pd.DataFrame({"x": pd.Categorical(terms * 50), "y": [0.0, 10.0] * 50})
    booster = lgb.LGBMRegressor(n_estimators=2, verbose=-1, min_data_per_group=5).fit(table[["x"]], table.y)
    new = csv(tmp_path, "row,x\n0, 36 months\n1, 60 months\n")
    assert scored(new, tree_on(terms)).prediction.tolist() == [0, 10]
    assert scored(new, booster).prediction.tolist() == booster.predict(table[["x"]][:2]).tolist()


def test_numbers_and_booleans_match_the_text_that_spells_them():
    assert scored(rows(x=[10, 1, 100]), tree_on(["001", "010", "100"])).prediction.tolist() == [10, 0, 20]
    assert scored(rows(x=["True", "False"]), tree_on([False, True])).prediction.tolist() == [10, 0]


@pytest.mark.parametrize(
    ("labels", "options", "written"),
    [
        # Alone, the reader would merge these, refuse the next for a stray word, and take the third for dates.
        (["red", "Red"], {}, ["red", "Red"]),
        (["1.5", "2.5", "other"], {}, ["1.5", "2.5", "other"]),
        (["31/01/2024", "28/02/2024"], {}, ["31/01/2024", "28/02/2024"]),
        # Alone, it would take these for missing.
        (["NA", "?", "ZA"], {}, ["NA", "?", "ZA"]),
        # These were values in training, and are again.
        ([1.5, 2.25], {"categorical": "x"}, ["1,5", "2,25"]),
        ([date(2024, 1, 31), date(2024, 2, 28)], {"categorical": "x"}, ["31/01/2024", "28/02/2024"]),
        (["New York", "St Louis"], {}, ["New  York", "St Louis."]),
    ],
)
def test_the_model_decides_how_a_text_file_is_read(tmp_path, labels, options, written):
    new = csv(tmp_path, "row;x\n" + "".join(f"{row};{text}\n" for row, text in enumerate(written * 2)))
    result = treegauge.score(new, model=tree_on(labels, **options), id="row", quiet=True)
    assert result.to_pandas("predictions").sort_values("row").prediction.tolist() == [0, 10, 20][: len(labels)] * 2
    assert result.notes == []


@pytest.mark.parametrize("job", ["score", "importance"])
def test_unmatched_values_are_noted_and_a_predictor_without_any_match_is_refused(tmp_path, job):
    def run(labels, **options):
        own = {"response": "y", "no_report": True} if job == "importance" else {}
        table = rows(x=labels, y=np.arange(len(labels)) / 2)
        return getattr(treegauge, job)(table, model=model, quiet=True, **own, **options)

    model = tree_on(["red", "blue"])
    notes = run(["RED"] * 150 + ["mauve", "teal"] * 25).notes
    assert [note for note in notes if "no better than the mean" not in note] == [
        "'x' matches none of the model's levels in 25% of rows (50 of 200), with values such as 'mauve', 'teal'."
    ]
    with pytest.raises(UserError, match=r"none of 100 rows.*'mauve'.*'blue', 'red'.*allow.unseen"):
        run(["mauve"] * 100, output=tmp_path / "out")
    assert not (tmp_path / "out").exists()
    assert "100% of rows" in run(["mauve"] * 99).notes[0]
    assert "100% of rows" in run([7] * 100, allow_unseen="X").notes[0]
    with pytest.raises(UserError, match="no column 'z'"):
        run(["red"], allow_unseen="z")


def test_gaps_are_noted_where_training_had_none(tmp_path):
    table = rows(whole=np.arange(40.0), kind=["a", "b"] * 20, gappy=[1, np.nan] * 20, y=np.arange(40.0))
    treegauge.tree(table, id="row", save_model=True, run_id="r", output=tmp_path, **EXACT)
    table.loc[:3, "whole"], table.loc[:9, "kind"] = np.nan, None
    assert treegauge.score(table, model=tmp_path / "files/r/model", quiet=True).notes == [
        "'kind' is missing in 25% of rows (10 of 40), and never was in training.",
        "'whole' is missing in 10% of rows (4 of 40), and never was in training.",
    ]


@pytest.mark.parametrize("options", [{}, {"categorical": "x"}])
def test_a_date_is_the_same_day_as_a_timestamp(spark, tmp_path, options):
    days = [date(2024, 1, 1) + timedelta(day) for day in range(6)]
    tree_on(days, save_model=True, run_id="r", output=tmp_path, **options)
    with session_conf(spark, {"spark.sql.session.timeZone": "Pacific/Auckland"}):
        # A numeric date stays on its day until midnight.
        later = F.expr(f"INTERVAL {0 if options else 23} HOURS")
        new = spark.createDataFrame(rows(x=days)).select("row", (F.col("x").cast("timestamp") + later).alias("x"))
        assert scored(new, tmp_path / "files/r/model").prediction.tolist() == [0, 10, 20, 30, 40, 50]


def test_naive_times_are_the_wall_clock_and_instants_are_instants(spark):
    times = pd.date_range("2024-07-01", periods=6, freq="h")
    aware, expected = times.tz_localize("America/New_York"), [0, 10, 20, 30, 40, 50]
    with session_conf(spark, {"spark.sql.session.timeZone": "America/New_York"}):
        assert scored(spark.createDataFrame(rows(x=times)), tree_on(list(times))).prediction.tolist() == expected
        on_instants = tree_on(list(aware))
        assert scored(rows(x=times), on_instants).prediction.tolist() == expected
    assert scored(rows(x=aware.tz_convert("Asia/Tokyo")), on_instants).prediction.tolist() == expected
