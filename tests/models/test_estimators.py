"""Objects with predict or predict_proba score as they do themselves."""

import numpy as np
import pandas as pd
import pytest
import xgboost as xgb
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.svm import LinearSVC

from tests.models.made_up import INPUTS, made_up, probabilities, scored
from treegauge.errors import UserError

pytestmark = pytest.mark.usefixtures("spark")

PLAIN = {"colour": object, "shop id": int}
TRAIN, NEW = made_up().astype(PLAIN), made_up(300, seed=1).astype(PLAIN)


def fitted(final, response):
    prepare = make_column_transformer(
        (SimpleImputer(), ["size", "noise"]), (OneHotEncoder(handle_unknown="ignore"), ["colour", "shop id"])
    )
    return make_pipeline(prepare, final).fit(TRAIN[INPUTS], TRAIN[response])


def test_a_pipeline_gets_text_gaps_and_unseen_levels_as_they_are_and_decides_for_itself():
    model = fitted(FixedThresholdClassifier(LogisticRegression(), threshold=0.9), "answer")
    new = NEW.replace({"green": "mauve"})
    found = scored(new, model)
    assert_allclose(probabilities(found), model.predict_proba(new[INPUTS]), rtol=1e-12)
    assert_array_equal(found.predicted_class, model.predict(new[INPUTS]))
    assert ((found.probability_walked > 0.5) & (found.predicted_class == "sale")).any()


def test_a_classifier_without_probabilities_is_certain():
    model = fitted(LinearSVC(), "band")
    found = scored(NEW, model, classes=["low", "middle", "high"])
    assert_array_equal(found.probability_high, model.predict(NEW[INPUTS]) == 2)


def test_a_pipeline_that_wants_categories():
    train, new = made_up()[["size", "colour"]], made_up(300, seed=1)
    model = make_pipeline(xgb.XGBRegressor(n_estimators=3, enable_categorical=True)).fit(train, TRAIN.amount)
    assert_array_equal(scored(new, model).prediction, model.predict(new[["size", "colour"]]))


def test_any_object_with_predict():
    class Rule:
        def predict(self, rows):
            return rows.day.dt.day + 100 * rows.flag

    table = pd.DataFrame({"row": [0, 1], "day": pd.to_datetime(["2020-01-05", "2021-03-09"]), "flag": [True, False]})
    assert scored(table, Rule(), predictors=["day", "flag"]).prediction.tolist() == [105, 9]


def test_rows_that_the_model_cannot_take_are_one_message():
    model = LinearRegression().fit(TRAIN[["size"]].fillna(0), TRAIN.amount)
    with pytest.raises(UserError, match=r"predict fails on the table's rows.*NaN"):
        scored(NEW, model)
    with pytest.raises(UserError, match="several targets"):
        scored(NEW, LinearRegression().fit(TRAIN[["noise"]], np.ones((len(TRAIN), 2))))
    with pytest.raises(UserError, match="is not a model"):
        scored(NEW, {"a": 1})
