"""The importance job, with every kind of model."""

import numpy as np
import pandas as pd
import pytest
import xgboost as xgb
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LinearRegression
from sklearn.metrics import r2_score, roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import treegauge
from tests.models.made_up import INPUTS, figure, importances, made_up
from treegauge.errors import UserError

pytestmark = pytest.mark.usefixtures("spark")

TRAIN, NEW = made_up(gaps=False), made_up(3_000, seed=1, gaps=False)
QUIET = {"quiet": True, "no_report": True}


@pytest.fixture(scope="module")
def booster():
    return xgb.XGBClassifier(n_estimators=10, enable_categorical=True, n_jobs=1).fit(TRAIN[INPUTS], TRAIN.bought)


def test_a_linear_model_has_the_importance_that_theory_gives():
    prepare = make_column_transformer((OneHotEncoder(), ["colour"]), ("passthrough", ["size", "noise"]))
    model = make_pipeline(prepare, LinearRegression()).fit(TRAIN[["size", "noise", "colour"]], TRAIN.amount)
    options = {"repeats": 3, "group": {"both": ["size", "colour"]}, "dependence": 1, "id": "row"}
    result = treegauge.importance(NEW, model=model, response="amount", **options, **QUIET)
    found, own = importances(result), model.predict(NEW)
    # Shuffling a term of an additive model adds twice its variance.
    assert_allclose(found.raw_importance[["size", "colour", "both"]], [18, 1.5, 19.5], rtol=0.15)
    assert found.importance["noise"] < 0.05
    assert set(found.validation) == {"scored"}
    assert figure(result, "r2") == pytest.approx(r2_score(NEW.amount, own), rel=1e-9)
    assert_allclose(result.to_pandas("predictions").sort_values("row").prediction, own, rtol=1e-9)
    curve = result.to_pandas("dependence")
    assert_allclose(np.diff(curve.prediction) / np.diff(curve.predictor_value), model[-1].coef_[-2])


def test_numbered_classes_are_matched_to_labels_or_refused(booster, tmp_path):
    booster.save_model(path := tmp_path / "model.json")
    auc = roc_auc_score(NEW.bought, booster.predict_proba(NEW[INPUTS])[:, 1])
    named = treegauge.importance(NEW, model=path, response="answer", classes=["walked", "sale"], event="sale", **QUIET)
    assert figure(named, "auc") == pytest.approx(auc, rel=1e-9)
    assert list(importances(named).index[:2]) == ["size", "colour"]
    yes_no = NEW.assign(answer=np.where(NEW.bought, "Yes", "No"))
    guessed = treegauge.importance(yes_no, model=path, response="answer", event="Yes", **QUIET)
    assert figure(guessed, "auc") == pytest.approx(auc, rel=1e-9)
    assert "class 1 is taken to be 'Yes'" in guessed.notes[0]
    with pytest.raises(UserError, match=r"'sale', 'walked', but the model's classes are '0', '1'.*`classes`"):
        treegauge.importance(NEW, model=path, response="answer", **QUIET)


def test_a_class_that_the_table_lacks_shifts_no_column():
    model = xgb.XGBClassifier(n_estimators=5, enable_categorical=True, n_jobs=1).fit(TRAIN[INPUTS], TRAIN.band)
    rows = NEW[NEW.band > 0]
    result = treegauge.importance(rows, model=model, response="band", event=2, **QUIET)
    assert figure(result, "auc") == pytest.approx(
        roc_auc_score(rows.band == 2, model.predict_proba(rows[INPUTS])[:, 2])
    )
    cells = result.to_pandas("confusion").set_index(["actual", "predicted"]).cases
    assert cells["1", "0"] == ((rows.band == 1) & (model.predict(rows[INPUTS]) == 0)).sum() > 0


def test_our_forest_is_judged_on_a_table_as_its_run_judged_the_test_set():
    table = pd.concat([TRAIN.assign(part="train"), NEW.assign(part="test", row=NEW.row + len(TRAIN))])
    common = {"response": "amount", "id": "row", **QUIET}
    grown = treegauge.forest(table, predictors=INPUTS, split="part", trees=10, **common)
    shuffled = table.sample(frac=1, random_state=0)
    judged = treegauge.importance(shuffled, model=grown, where="part = 'test'", **common)
    in_run = importances(grown).query("validation == 'test'").assign(validation="scored")
    assert_frame_equal(importances(judged), in_run, rtol=1e-9)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"response": "bought", "task": "regression"}, "predicts classes"),
        ({"response": "noise"}, "one of the model's inputs"),
        ({"response": "bought", "classes": ["a"]}, "has 2 classes"),
        ({"response": "bought", "group": {"g": ["sise"]}}, "Did you mean 'size'"),
    ],
)
def test_mistakes(booster, tmp_path, options, message):
    with pytest.raises(UserError, match=message):
        treegauge.importance(TRAIN, model=booster, output=tmp_path / "out", **options, **QUIET)
    assert not (tmp_path / "out").exists()
