"""`predict`, `predict_proba` and `transform` answer as `score` does."""

import os
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from pyspark.ml.feature import VectorAssembler

import treegauge
from tests.jobs.sql_support import LEVELS, awkward
from tests.jobs.tree_support import grow, mixed
from tests.models.made_up import probabilities, scored
from treegauge.models import saved

pytestmark = [pytest.mark.usefixtures("spark"), pytest.mark.filterwarnings("ignore:.*(levels|in training)")]

NEW, OLD = mixed(150, seed=1), Path(__file__).with_name("format_1")


def assert_answers(model, data, expected):
    if model.classes is None:
        assert model.predict(data).tolist() == expected.prediction.tolist()
    else:
        assert model.predict(data).tolist() == expected.predicted_class.tolist()
        assert model.predict_proba(data).tolist() == probabilities(expected).tolist()


@pytest.mark.parametrize("name", ["forest of numbers", "forest of three classes", "tree of two classes"])
def test_pandas_gets_the_answers_of_score(grown, name):
    result, folder = grown(name)
    expected, is_whole = scored(NEW, result), NEW.notna().all(axis=1)
    for model in (result.model, treegauge.load_model(folder), pickle.loads(pickle.dumps(result.model))):
        # Rows with and without gaps take turns, since each kind has its own packing of the trees.
        for chosen in (is_whole, ~is_whole, NEW.row < 0, *(NEW.row == row for row in range(12))):
            assert_answers(model, NEW[chosen], expected[chosen])


def test_every_type_and_other_spellings_are_read_as_score_reads_them():
    train, new = (awkward(600, seed).to_pandas() for seed in (0, 1))
    result = grow(train, response="y", id="row", exclude="label", categorical=LEVELS, no_validation=True, min_split=2)
    assert_answers(result.model, new, scored(new, result))
    other = new.assign(
        **{"x`y": (" " + new["x`y"].str.upper()).replace(" <SCRIPT>", "never seen").astype("category")},
        flag=new.flag.map({True: "True", False: "FALSE"}),
        code=new.code.map("{:03.0f}".format, na_action="ignore"),
        day=pd.to_datetime(new.day) + pd.Timedelta(hours=23),
        wall=new.wall.dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo"),
        grade=new.grade.astype(object).mask(new.row % 2 == 0, new.grade.astype(str)),
    )
    other = other.rename(columns={"Order": "ORDER"}).set_index("big")[::-1].iloc[:, ::-1]
    with pytest.warns(UserWarning, match="'x`y' matches none of the model's levels in .* 'never seen'"):
        assert_answers(result.model, other, scored(other, result)[::-1])


@pytest.mark.parametrize("name", ["tree", "forest"])
def test_models_of_format_1(name):
    expected = pd.read_parquet(OLD / f"{name}.predictions.parquet")
    assert_answers(treegauge.load_model(OLD / name), pd.read_parquet(OLD / "rows.parquet"), expected)


def test_pandas_needs_no_java(grown, tmp_path):
    result, folder = grown("forest of numbers")
    NEW.to_pickle(tmp_path / "rows")
    script = (
        "import sys, pandas, psutil, treegauge;"
        "print(treegauge.load_model(sys.argv[1]).predict(pandas.read_pickle(sys.argv[2])).tolist());"
        "assert not psutil.Process().children()"
    )
    command, env = [sys.executable, "-c", script, folder, tmp_path / "rows"], os.environ | {"JAVA_HOME": "/nowhere"}
    assert subprocess.check_output(command, env=env, text=True).strip() == str(result.model.predict(NEW).tolist())


def test_mistakes_get_one_clear_error(grown, spark):
    result, folder = grown("forest of numbers")
    model, strange = result.model, NEW.assign(**{"x`y": "new"})
    for call, message in [
        (lambda: model.predict(NEW.drop(columns="day")), "lacks 'day'"),
        (lambda: model.predict(NEW.assign(Order="many")), "takes 'Order' as numbers"),
        (lambda: model.predict(NEW.assign(day=3)), "takes 'day' as dates"),
        (lambda: model.predict(NEW[:1].assign(**{"x`y": 3})), "takes 'x`y' as labels.*allow_unseen='x`y'"),
        (lambda: model.predict(strange), "in none of 150 rows.*allow_unseen='x`y'"),
        (lambda: model.predict(NEW.to_numpy()), "takes a pandas DataFrame"),
        (lambda: model.predict_proba(NEW), "no probabilities"),
        (lambda: model.transform(NEW), "takes a Spark DataFrame"),
        (lambda: treegauge.load_model(folder.parents[2]), "holds runs. Name one"),
        (lambda: treegauge.load_model(folder / "nothing"), "holds no tree or forest"),
    ]:
        with pytest.raises(treegauge.UserError, match=message):
            call()
    unseen, missing = (model.predict(rows, allow_unseen="x`y") for rows in (strange, NEW.assign(**{"x`y": None})))
    assert unseen.tolist() == missing.tolist() != model.predict(NEW).tolist()


def test_transform_appends_the_columns_of_score(grown, spark, monkeypatch):
    result, folder = grown("forest of three classes")
    # As a large forest is, it is handed to the tasks through the work folder.
    monkeypatch.setattr(saved, "_SMALL_BYTES", 0)
    frame, expected = spark.createDataFrame(NEW), scored(NEW, result, reasons=1)
    found = treegauge.load_model(folder).transform(frame, reasons=1)
    assert found.dtypes[: len(frame.columns)] == frame.dtypes
    assert found.columns[len(frame.columns) :] == list(expected)[1:]
    assert_frame_equal(found.toArrow().to_pandas()[list(expected)].sort_values("row", ignore_index=True), expected)


def test_a_vector_column_is_kept(spark, tmp_path):
    rows = spark.range(60).selectExpr("id AS row", "id / 7 AS x", "id % 2 * 1.0D AS z", "id * 2.0D AS y")
    frame = VectorAssembler(inputCols=["x", "z"], outputCol="features").transform(rows)
    vectors, kept = [row.features for row in frame.collect()], {"id": "row", "keep": "features"}
    stored = {"output": tmp_path, "run_id": "t", "save_predictions": True}
    result = grow(frame, response="y", predictors="x", no_validation=True, **kept, **stored)
    treegauge.score(frame, model=result, output=tmp_path / "scores", quiet=True, **kept)
    for found in (result.predictions, result.model.transform(frame)):
        assert [row.features for row in found.orderBy("row").collect()] == vectors
    for table in (
        result.to_pandas("predictions"),
        *map(pd.read_parquet, (tmp_path / "scores", tmp_path / "files/t/predictions")),
    ):
        assert np.array_equal(table.sort_values("row").features.iloc[-1]["values"], vectors[-1].toArray())
