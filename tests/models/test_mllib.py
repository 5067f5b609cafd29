"""MLlib's models and pipelines score as they do themselves, and loading one runs none of its code."""

import json
import shutil

import numpy as np
import pytest
import xgboost as xgb
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal
from pyspark.ml import Pipeline, PipelineModel
from pyspark.ml.classification import DecisionTreeClassifier, GBTClassifier, LinearSVC, RandomForestClassifier
from pyspark.ml.feature import OneHotEncoder, RFormula, StringIndexer, VectorAssembler
from pyspark.ml.regression import GBTRegressor, LinearRegression, RandomForestRegressor
from xgboost.spark import SparkXGBClassifierModel

import treegauge
from tests.models.made_up import figure, importances, made_up, probabilities, scored
from treegauge.data.columns import Columns
from treegauge.data.predictors import carried_values
from treegauge.data.sources import Source
from treegauge.errors import UserError
from treegauge.models.foreign.mllib.trees import converted
from treegauge.models.foreign.request import Request
from treegauge.models.loading import open_model
from treegauge.models.matching import input_sql
from treegauge.spark.storage import locate


def frame_of(spark, table):
    table = table.astype({"colour": object, "shop id": int}).rename(columns={"shop id": "shop"})
    return spark.createDataFrame(table.replace({np.nan: None})).coalesce(1).cache()


@pytest.fixture(scope="module")
def whole(spark):
    return frame_of(spark, made_up(gaps=False))


@pytest.fixture(scope="module")
def gappy(spark):
    return frame_of(spark, made_up(300, seed=1).astype({"colour": object}).replace({"green": "mauve"}))


@pytest.fixture(scope="module")
def forest(whole):
    return Pipeline(
        stages=[
            StringIndexer(inputCols=["colour", "answer"], outputCols=["c", "label"], handleInvalid="keep"),
            VectorAssembler(inputCols=["size", "noise", "c"], outputCol="features", handleInvalid="keep"),
            RandomForestClassifier(numTrees=5, maxDepth=4, seed=1),
        ]
    ).fit(whole)


@pytest.fixture(scope="module")
def folder(forest, tmp_path_factory):
    path = tmp_path_factory.mktemp("mllib") / "model"
    forest.save(str(path))
    return path


def own(model, frame, column):
    return [row[0] for row in model.transform(frame).orderBy("row").select(column).collect()]


def test_a_saved_pipeline_needs_no_response_and_names_its_classes(forest, folder, gappy):
    found = scored(gappy.drop("answer"), folder, keep=["colour"])
    labels = [*forest.stages[0].labelsArray[1], "__unknown"]
    assert list(found) == ["row", "colour", "predicted_class", *(f"probability_{label}" for label in labels)]
    assert_array_equal(probabilities(found), own(forest, gappy, "probability"))
    assert found.predicted_class.tolist() == [labels[int(place)] for place in own(forest, gappy, "prediction")]


def test_a_bare_model_takes_a_vector_or_its_columns(whole):
    vectors = VectorAssembler(inputCols=["size", "noise"], outputCol="features").transform(whole)
    model = LinearSVC(labelCol="bought", maxIter=3).fit(vectors)
    expected = own(model, vectors, "prediction")
    assert scored(vectors, model).probability_1.tolist() == expected
    assert scored(whole, model, predictors=["size", "noise"]).probability_1.tolist() == expected
    with pytest.raises(UserError, match="no vector column 'features'"):
        scored(whole, model)


def test_a_stage_that_does_not_name_its_inputs(whole):
    model = Pipeline(stages=[RFormula(formula="amount ~ size + colour"), LinearRegression()]).fit(whole)
    assert scored(whole, model).prediction.tolist() == own(model, whole, "prediction")


def test_values_that_a_pipeline_refuses_or_skips(whole, gappy):
    def fitted(handling):
        stages = [
            StringIndexer(inputCol="colour", outputCol="c", handleInvalid=handling),
            VectorAssembler(inputCols=["noise", "c"], outputCol="features"),
            LinearRegression(labelCol="amount"),
        ]
        return Pipeline(stages=stages).fit(whole)

    with pytest.raises(UserError, match="no missing or unseen value of 'colour'"):
        scored(gappy, fitted("error"))
    model = fitted("skip")
    result, kept = treegauge.score(gappy, model=model, quiet=True), model.transform(gappy).count()
    assert result.predictions.count() == kept
    assert f"Left out {300 - kept} rows" in result.notes[0]
    with pytest.raises(UserError, match="lacks 'noise'"):
        scored(gappy.drop("noise"), model)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"class": "harmless_marker.Stage"}, "would run the model's code"),
        ({"class": "pyspark.ml.util.os.Stage"}, "would run the model's code"),
        ({"class": "org.apache.spark.ml.feature.SQLTransformer"}, "would run the model's code"),
        ({"paramMap": {"stageUids": ["x/../../elsewhere"]}}, "not a plain word"),
    ],
)
def test_a_folder_that_names_other_code_is_not_loaded(folder, whole, tmp_path, monkeypatch, change, message):
    (tmp_path / "harmless_marker.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    monkeypatch.syspath_prepend(tmp_path)
    copy = shutil.copytree(folder, tmp_path / "model", ignore=shutil.ignore_patterns("*.crc"))
    (file,) = copy.glob("stages/1_*/metadata/part-*")
    file.write_text(json.dumps(json.loads(file.read_text()) | change))
    with pytest.raises(UserError, match=message):
        scored(whole, copy)
    assert not (tmp_path / "ran").exists()


def test_a_truncated_folder(folder, whole, tmp_path):
    copy = shutil.copytree(folder, tmp_path / "model")
    shutil.rmtree(next(copy.glob("stages/0_*/data")))
    with pytest.raises(UserError, match="Cannot load the MLlib model"):
        scored(whole, copy)


def assert_converts(model, frame, tmp_path, column):
    table = Columns(Source(frame.orderBy("row"), "rows"))
    pipeline = open_model(model, Request(table), None)
    spread, predictors = pipeline.spread(table.frame)
    ours = converted(pipeline, predictors, lambda: locate(str(tmp_path)))
    rows = spread.selectExpr(*input_sql(Columns(Source(spread, "rows")), ours.predictors)).toArrow()
    found = ours.predict(carried_values(rows, dict(enumerate(ours.predictors))))
    expected = np.array(own(PipelineModel([*pipeline.stages, pipeline.final]), frame, column))
    assert_allclose(found, expected.reshape(found.shape), rtol=1e-12, atol=1e-14)
    assert len(np.unique(found)) > 8


@pytest.fixture(scope="module")
def encoder(whole):
    stages = [
        StringIndexer(inputCols=["colour", "shop"], outputCols=["c", "s"], handleInvalid="keep"),
        OneHotEncoder(inputCol="s", outputCol="hot"),
        VectorAssembler(inputCols=["size", "noise", "c", "hot"], outputCol="features", handleInvalid="keep"),
    ]
    return Pipeline(stages=stages).fit(whole)


@pytest.mark.parametrize(
    ("learner", "options", "column"),
    [
        (RandomForestRegressor, {"labelCol": "amount", "numTrees": 4, "maxDepth": 6}, "prediction"),
        (GBTRegressor, {"labelCol": "amount", "maxIter": 2, "maxDepth": 3}, "prediction"),
        (GBTClassifier, {"labelCol": "bought", "maxIter": 2, "maxDepth": 3}, "probability"),
        (DecisionTreeClassifier, {"labelCol": "band"}, "probability"),
    ],
)
def test_converted_trees_predict_as_transform_does(whole, gappy, encoder, tmp_path, learner, options, column):
    model = PipelineModel([encoder, learner(**options).fit(encoder.transform(whole))])
    assert_converts(model, gappy, tmp_path, column)


def test_a_saved_forest_converts_with_its_pipeline_or_on_a_vector(forest, folder, gappy, tmp_path):
    assert_converts(folder, gappy, tmp_path, "probability")
    assert_converts(forest.stages[-1], PipelineModel(forest.stages[:-1]).transform(gappy), tmp_path, "probability")


def test_importance_is_the_same_by_our_walk_and_by_transform(forest, gappy, monkeypatch):
    options = {"response": "answer", "event": "sale", "id": "row", "dependence": 1, "repeats": 2, "quiet": True}
    walked = treegauge.importance(gappy, model=forest, **options)
    monkeypatch.setattr("treegauge.jobs.importance.converted", lambda *_: None)
    transformed = treegauge.importance(gappy, model=forest, **options)
    assert importances(walked).index[0] == "size"
    for name in ("importance", "dependence", "confusion"):
        assert_frame_equal(*(run.to_pandas(name).drop(columns="run_id") for run in (walked, transformed)), rtol=1e-9)


def test_importance_of_a_model_that_takes_a_vector(whole):
    vectors = VectorAssembler(inputCols=["size", "noise"], outputCol="features").transform(whole)
    model = LinearRegression(labelCol="amount").fit(vectors)
    result = treegauge.importance(vectors, model=model, response="amount", repeats=3, quiet=True)
    assert figure(result, "r2") == pytest.approx(model.summary.r2, rel=1e-9)
    assert importances(result).importance.to_dict() == pytest.approx(
        {"features[size]": 18, "features[noise]": 0}, rel=0.2, abs=0.1
    )


def test_an_indexer_gets_values_as_it_spells_them(spark, tmp_path):
    values = [
        (row, [" 36 months", " 60 months"][row % 2], ["1.1", "1.10"][row // 2], 1.0 + row % 2) for row in range(4)
    ]
    frame = spark.createDataFrame(values, "row long, term string, version string, grade double").coalesce(1)
    stages = [
        StringIndexer(inputCols=["term", "version", "grade"], outputCols=["t", "v", "g"]),
        VectorAssembler(inputCols=["t", "v", "g"], outputCol="features"),
        LinearRegression(labelCol="row", regParam=1e-9),
    ]
    model = Pipeline(stages=stages).fit(frame)
    frame.toPandas().astype({"grade": int}).to_csv(path := tmp_path / "new.csv", index=False)
    assert scored(path, model).prediction.tolist() == own(model, frame, "prediction")
    judged = treegauge.importance(path, model=model, response="row", dependence=0, quiet=True)
    assert figure(judged, "r2") == pytest.approx(1)


def test_a_classifier_of_xgboost_spark(whole):
    def fitted(response, **options):
        local = xgb.XGBClassifier(n_estimators=2, n_jobs=1).fit(rows[["size", "noise"]].to_numpy(), rows[response])
        return SparkXGBClassifierModel(local)._set(labelCol=response, device="cpu", **options)

    rows = made_up(gaps=False)
    assembler = VectorAssembler(inputCols=["size", "noise"], outputCol="features")
    for model in (PipelineModel([assembler, fitted("band")]), fitted("bought", features_cols=["size", "noise"])):
        assert_array_equal(probabilities(scored(whole, model)), own(model, whole, "probability"))
    judged = treegauge.importance(whole, model=model, response="bought", dependence=0, quiet=True)
    assert figure(judged, "misclassification_rate") == pytest.approx(
        (rows.bought != own(model, whole, "prediction")).mean()
    )


def test_an_estimator_or_a_frame_is_no_model(whole):
    with pytest.raises(UserError, match="not fitted"):
        scored(whole, Pipeline(stages=[LinearRegression()]))
    with pytest.raises(UserError, match="is not a model"):
        scored(whole, whole)
