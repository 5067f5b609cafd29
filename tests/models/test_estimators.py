"""Objects with predict or predict_proba score as they do themselves."""

import lightgbm as lgb
import numpy as np
import pandas as pd
import pytest
import xgboost as xgb
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier, GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder
from sklearn.svm import LinearSVC

import treegauge
from tests.models.made_up import INPUTS, figure, made_up, probabilities, scored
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


@pytest.mark.parametrize("imputed", [False, True])
def test_each_text_column_gets_the_kind_of_gap_that_it_was_fitted_with(imputed):
    table = pd.DataFrame({"a": ["x", None, "y"] * 4, "b": ["u", np.nan] * 6}, dtype=object)
    steps = [SimpleImputer(strategy="constant")] * imputed + [OneHotEncoder(handle_unknown="ignore")]
    model = make_pipeline(*steps, LinearRegression()).fit(table, 9 * table.a.isna() + table.b.isna())
    assert_allclose(scored(table.assign(row=range(12)), model).prediction, model.predict(table), atol=1e-9)


def test_an_encoders_levels_decide_how_a_text_file_is_read(tmp_path):
    table = pd.DataFrame({"term": [" 36 months", " 60 months"] * 3, "version": ["1.1", "1.10", "2.0"] * 2})
    model = make_pipeline(OneHotEncoder(handle_unknown="ignore"), LinearRegression()).fit(table, [0, 3, 4, 1, 2, 5])
    table.assign(row=range(6)).to_csv(tmp_path / "new.csv", index=False)
    assert_allclose(scored(tmp_path / "new.csv", model).prediction, model.predict(table), atol=1e-9)
    with pytest.raises(UserError, match="'term' matches the model's levels in none of 120 rows"):
        scored(pd.concat([table] * 20).assign(row=0, term="3 years"), model)


def test_levels_are_not_held_against_a_column_that_is_changed_before_its_encoder():
    table = pd.DataFrame({"postcode": ["N1 9GU", "E8 3RL"] * 50})
    districts = FunctionTransformer(lambda rows: rows.apply(lambda column: column.str[:2]))
    model = make_pipeline(districts, OneHotEncoder(), LinearRegression()).fit(table, [0, 1] * 50)
    assert_allclose(scored(table.assign(row=range(100)), model).prediction, model.predict(table), atol=1e-9)


def test_an_encoder_gets_the_intervals_that_it_was_fitted_on():
    table = pd.DataFrame({"band": pd.cut(TRAIN.noise, [-9, 0, 1, 9])})
    model = make_pipeline(OneHotEncoder(handle_unknown="ignore"), LinearRegression()).fit(table, TRAIN.noise)
    assert_allclose(scored(table.assign(row=TRAIN.row), model).prediction, model.predict(table))


def test_an_array_holds_the_numbers_that_an_encoder_knows():
    model = make_pipeline(OneHotEncoder(), LinearRegression()).fit(TRAIN[["shop id"]].to_numpy(), TRAIN.amount)
    assert_allclose(scored(NEW, model, predictors="shop id").prediction, model.predict(NEW[["shop id"]].to_numpy()))


@pytest.mark.parametrize("converts", [False, True])
def test_categories_have_the_same_codes_in_every_block(spark, converts):
    class ByCode:
        def predict(self, rows):
            return 1.0 * (rows.colour.astype("category") if converts else rows.colour).cat.codes

    # The rows on which the model is tried hold a single level.
    table = made_up(1_000, gaps=False)[["row", "colour"]]
    plain = table.astype({"colour": str})
    frame = spark.createDataFrame(plain.sort_values("colour"))
    assert_array_equal(scored(frame, ByCode(), predictors="colour").prediction, pd.Categorical(plain.colour).codes)
    assert_array_equal(scored(table, ByCode(), predictors="colour").prediction, table.colour.cat.codes)


LIGHT = lgb.LGBMClassifier(n_estimators=4, verbose=-1, n_jobs=1, min_data_per_group=5, cat_smooth=1)
BOOSTED = xgb.XGBClassifier(n_estimators=4, enable_categorical=True, n_jobs=1)


@pytest.mark.parametrize(
    "model",
    [
        GridSearchCV(LIGHT, {"num_leaves": [8]}, cv=2),
        CalibratedClassifierCV(BOOSTED, cv=2),
        make_pipeline(make_column_transformer(("passthrough", INPUTS)).set_output(transform="pandas"), LIGHT),
        make_pipeline(HistGradientBoostingClassifier(max_iter=4)),
    ],
)
def test_a_wrapper_round_a_model_with_integer_categories(model):
    train, new = made_up(), made_up(300, seed=1)
    model.fit(train[INPUTS], train.bought)
    assert_allclose(probabilities(scored(NEW, model)), model.predict_proba(new[INPUTS]), rtol=1e-6)


@pytest.mark.parametrize(
    ("response", "rule"),
    [
        ("bought", lambda size: 1.0 * (size > 0)),
        ("bought", lambda size: size > 0),
        ("band", lambda size: np.digitize(size, [-0.5, 0.5])),
        ("answer", lambda size: np.where(size > 0, "sale", "walked")),
    ],
)
def test_a_classifier_that_has_only_predict_is_judged_on_classes(response, rule):
    class Rule:
        def predict(self, rows):
            return rule(rows[:, 0])

    table = NEW.dropna()
    result = treegauge.importance(table, model=Rule(), predictors="size", response=response, dependence=0, quiet=True)
    assert figure(result, "misclassification_rate") == pytest.approx((rule(table["size"]) != table[response]).mean())


@pytest.mark.parametrize(
    "model",
    [
        LinearRegression(),
        LinearRegression,
        make_pipeline(SimpleImputer(), LogisticRegression()),
        GridSearchCV(LinearSVC(), {}),
        xgb.XGBClassifier(),
        xgb.Booster(),
        lgb.LGBMRegressor(),
    ],
)
def test_a_model_that_is_not_fitted(model):
    for options in ({}, {"predictors": "noise"}):
        with pytest.raises(UserError, match=r"not (a )?fitted"):
            scored(NEW.head(2), model, **options)
