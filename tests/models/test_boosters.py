"""XGBoost's and LightGBM's models score as they do themselves."""

import json
import sys

import lightgbm as lgb
import numpy as np
import pandas as pd
import pytest
import xgboost as xgb
from numpy.testing import assert_allclose, assert_array_equal

import treegauge
from tests.models.made_up import INPUTS, made_up, probabilities, scored
from treegauge.cli import execute
from treegauge.errors import UserError

TRAIN, NEW = made_up(), made_up(300, seed=1)
X, NEW_X = TRAIN[INPUTS], NEW[INPUTS]
XGB = {"n_estimators": 8, "enable_categorical": True, "n_jobs": 1}
LGB = {"n_estimators": 8, "verbose": -1, "n_jobs": 1, "min_data_per_group": 5, "cat_smooth": 1}


@pytest.fixture(scope="module")
def table(spark):
    """In another column order, with plain labels in the place of the categories."""
    plain = NEW.astype({"colour": object, "shop id": int})
    return spark.createDataFrame(plain[plain.columns[::-1]].replace({np.nan: None})).coalesce(1)


def saved(model, path):
    getattr(model, "booster_", model).save_model(path)
    return path


@pytest.mark.parametrize(
    ("model", "response", "file"),
    [
        (xgb.XGBClassifier(**XGB), "bought", "m.json"),
        (xgb.XGBClassifier(**XGB), "band", "m.ubj"),
        (xgb.XGBClassifier(**XGB, booster="dart", rate_drop=0.3), "bought", None),
        (lgb.LGBMClassifier(**LGB), "bought", "m.txt"),
        (lgb.LGBMClassifier(**LGB), "band", "m.txt"),
        (lgb.LGBMClassifier(**LGB), "answer", None),
    ],
)
def test_classifiers(table, tmp_path, model, response, file):
    model.fit(X, TRAIN[response])
    found = scored(table, saved(model, tmp_path / file) if file else model)
    assert list(found) == ["row", "predicted_class", *(f"probability_{label}" for label in model.classes_)]
    assert_array_equal(probabilities(found), model.predict_proba(NEW_X))
    assert_array_equal(found.predicted_class, model.predict(NEW_X).astype(str))


@pytest.mark.parametrize("model", [xgb.XGBRegressor(**XGB, objective="count:poisson"), lgb.LGBMRegressor(**LGB)])
def test_regressors_and_unseen_levels(spark, model):
    model.fit(X, TRAIN.amount.abs())
    unseen = NEW.assign(colour=NEW.colour.cat.add_categories("mauve").fillna("mauve"))
    assert_array_equal(scored(unseen, model).prediction, model.predict(NEW_X))


def test_objectives_that_give_no_probabilities_themselves(table):
    softmax = xgb.XGBClassifier(**XGB, objective="multi:softmax").fit(X, TRAIN.band)
    assert_allclose(probabilities(scored(table, softmax.get_booster())), softmax.predict_proba(NEW_X), atol=1e-6)
    raw = xgb.XGBClassifier(**XGB, objective="binary:logitraw").fit(X, TRAIN.bought)
    margins = raw.predict(NEW_X, output_margin=True)
    assert_allclose(scored(table, raw).probability_1, 1 / (1 + np.exp(-margins)), atol=1e-6)


def test_early_stopping_counts_as_it_does_in_the_library(table, tmp_path):
    model = xgb.XGBRegressor(**XGB | {"n_estimators": 200}, early_stopping_rounds=5)
    model.fit(X, TRAIN.amount, eval_set=[(NEW_X, NEW.amount)], verbose=False)
    booster = model.get_booster()
    assert not np.array_equal(model.predict(NEW_X), booster.inplace_predict(NEW_X))
    assert_array_equal(scored(table, saved(model, tmp_path / "m.json")).prediction, model.predict(NEW_X))
    assert_array_equal(scored(table, booster).prediction, booster.inplace_predict(NEW_X))
    light = lgb.LGBMRegressor(**LGB | {"n_estimators": 200}, learning_rate=0.5)
    light.fit(X, TRAIN.amount, eval_set=[(NEW_X, NEW.amount)], callbacks=[lgb.early_stopping(5, verbose=False)])
    assert_array_equal(scored(table, light).prediction, light.predict(NEW_X))


@pytest.mark.parametrize(
    "model", [xgb.XGBRegressor(booster="gblinear", n_estimators=3, n_jobs=1), lgb.LGBMRegressor(**LGB)]
)
def test_unnamed_inputs_come_from_predictors(table, model):
    numbers = ["size", "noise"]
    model.fit(TRAIN[numbers].to_numpy(), TRAIN.amount)
    assert_array_equal(scored(table, model, predictors=numbers).prediction, model.predict(NEW[numbers].to_numpy()))
    with pytest.raises(UserError, match="does not name its inputs"):
        scored(table, model)
    with pytest.raises(UserError, match="takes 2 inputs"):
        scored(table, model, predictors=["size"])


def test_lightgbm_with_ordered_categories(table):
    def ordered(rows):
        return rows.assign(colour=rows.colour.cat.as_ordered())

    model = lgb.LGBMRegressor(**LGB).fit(ordered(X), TRAIN.amount)
    assert_array_equal(scored(table, model).prediction, model.predict(ordered(NEW_X)))


def test_labels_that_xgboost_did_not_record_are_not_guessed(table):
    codes = X.assign(colour=X.colour.cat.codes.replace(-1, np.nan))[["size", "colour"]]
    matrix = xgb.DMatrix(
        codes.to_numpy(), TRAIN.amount, feature_names=list(codes), feature_types=["q", "c"], enable_categorical=True
    )
    with pytest.raises(UserError, match="does not record the categories of 'colour'"):
        scored(table, xgb.train({"nthread": 1}, matrix, 2))
    accented = X.assign(colour=X.colour.cat.rename_categories({"red": "rosé"}))
    with pytest.raises(UserError, match="garbles labels"):
        scored(table, xgb.XGBRegressor(**XGB).fit(accented, TRAIN.amount))


@pytest.mark.parametrize(
    ("model", "file"),
    [(xgb.XGBRegressor(**XGB), "m.json"), (xgb.XGBRegressor(**XGB), "m.ubj"), (lgb.LGBMRegressor(**LGB), "m.txt")],
)
def test_a_truncated_file_or_a_missing_library(table, tmp_path, monkeypatch, model, file):
    path = saved(model.fit(X, TRAIN.amount), tmp_path / file)
    whole = path.read_bytes()
    for size in (len(whole) // 3, len(whole) // 2, len(whole) - 9):
        path.write_bytes(whole[:size])
        with pytest.raises(UserError, match="cut short"):
            scored(table, path)
    path.write_bytes(whole)
    name = type(model).__module__.partition(".")[0]
    monkeypatch.setitem(sys.modules, name, None)
    with pytest.raises(UserError, match=rf"pip install 'treegauge\[{name}\]'"):
        scored(table, path)


def test_a_lightgbm_file_that_lost_its_categories_takes_only_codes(table, tmp_path):
    inputs = ["size", "shop id"]
    model = lgb.LGBMRegressor(**LGB).fit(X[inputs], TRAIN.amount)
    (path := tmp_path / "m.txt").write_text(model.booster_.model_to_string().partition("pandas_categorical")[0])
    with pytest.raises(UserError, match="takes 'shop id' as category codes"):
        scored(table, path)
    codes = NEW.assign(**{"shop id": NEW["shop id"].cat.codes})
    assert_array_equal(scored(codes, path, allow_unseen="shop id").prediction, model.predict(NEW_X[inputs]))
    # Saved once more, it says that it never had any.
    with pytest.raises(UserError, match="matches the model's levels in none"):
        scored(table, lgb.Booster(model_file=path))


def test_lightgbm_on_codes_and_with_gaps_that_it_never_met(spark):
    train, new = (rows[["size", "noise", "shop id"]].astype(float) for rows in (X, NEW_X))
    model = lgb.LGBMRegressor(**LGB).fit(train, TRAIN.amount + 3 * X.noise, categorical_feature=["shop id"])
    new.loc[:29, "noise"], new.loc[:2, "shop id"] = np.nan, 40
    result = treegauge.score(new.assign(row=NEW.row), model=model, id="row", quiet=True)
    assert_array_equal(result.to_pandas("predictions").sort_values("row").prediction, model.predict(new))
    assert [note.partition(" of rows")[0] for note in result.notes] == [
        "'noise' is missing in 10%",
        "'shop id' matches none of the model's levels in 1%",
    ]


def test_the_number_that_stood_for_missing_in_xgboost(spark, tmp_path):
    train, new = (rows[["size"]].fillna(-999) for rows in (X, NEW_X))
    model = xgb.XGBRegressor(**XGB, missing=-999).fit(train, TRAIN.amount.where(X["size"].notna(), 9))
    path, table = saved(model, tmp_path / "m.json"), new.assign(row=NEW.row)
    assert_array_equal(scored(table, model).prediction, model.predict(new))
    table.to_parquet(data := tmp_path / "new.parquet")
    assert execute(f"score {data} --model {path} --id row --missing -999 --output {tmp_path}/out --quiet".split()) == 0
    assert_array_equal(pd.read_parquet(tmp_path / "out").sort_values("row").prediction, model.predict(new))
    assert "missing=-999" in treegauge.score(table, model=path, quiet=True).notes[0]


def test_an_xgboost_file_from_before_it_recorded_categories(table, tmp_path):
    path = saved(xgb.XGBRegressor(**XGB).fit(X[["size", "shop id"]], TRAIN.amount), tmp_path / "m.json")
    record = json.loads(path.read_text())
    del record["learner"]["gradient_booster"]["model"]["cats"]
    path.write_text(json.dumps(record | {"version": [3, 0, 0]}))
    with pytest.raises(UserError, match="takes 'shop id' as category codes"):
        scored(table, path)
