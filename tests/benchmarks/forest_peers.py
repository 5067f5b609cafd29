"""Other libraries' forests with out-of-bag importance. Each gives its OOB R², or its share of right classes."""

import json
import math
import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd

CORES = os.cpu_count()


def as_numbers(path):
    table = pd.read_parquet(path)
    y = table.pop("y")
    is_number = y.dtype.kind in "fi"
    y = y.to_numpy(float) if is_number else pd.factorize(y, sort=True)[0]
    x = table.apply(lambda c: c if c.dtype.kind in "fi" else c.astype("category").cat.codes).to_numpy(np.float32)
    return np.ascontiguousarray(x), y, is_number


def onedal(path, trees):
    import daal4py

    x, y, is_number = as_numbers(path)
    # It takes no missing values.
    x = np.where(np.isnan(x), np.nanmedian(x, axis=0), x)
    shared = {"fptype": "float", "method": "hist", "nTrees": trees, "featuresPerNode": math.isqrt(x.shape[1])}
    shared |= {"bootstrap": True, "varImportance": "MDA_Raw", "resultsToCompute": "computeOutOfBagError"}
    shared |= {"minObservationsInLeafNode": 1, "minObservationsInSplitNode": 5 if is_number else 2}
    if is_number:
        training = daal4py.decision_forest_regression_training(**shared)
    else:
        training = daal4py.decision_forest_classification_training(nClasses=int(y.max()) + 1, **shared)
    result = training.compute(x, y.astype(np.float32)[:, None])
    print(result.variableImportance)
    return 1 - float(result.outOfBagError[0, 0]) / (y.var() if is_number else 1)


def sklearn(path, trees):
    from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

    x, y, is_number = as_numbers(path)
    shared = {"max_features": "sqrt", "n_jobs": CORES, "random_state": 0}
    forest = (
        RandomForestRegressor(trees, min_samples_split=5, **shared)
        if is_number
        else RandomForestClassifier(trees, **shared)
    ).fit(x, y)
    (rows, width), outputs = x.shape, 1 if is_number else y.max() + 1
    donors, bags = np.random.default_rng(0).permuted(x.T, axis=1), forest.estimators_samples_

    def judge(numbers):
        met, sums, shifts = np.zeros(rows), np.zeros((rows, outputs)), np.zeros((width, rows, outputs), np.float32)
        for number in numbers:
            tree, out = forest.estimators_[number].tree_, np.flatnonzero(np.bincount(bags[number], minlength=rows) == 0)
            answers, own = tree.value[:, 0, 0] if is_number else tree.value[:, 0].argmax(axis=1), x[out]
            paths = tree.decision_path(own)
            base = answers[paths.indices[paths.indptr[1:] - 1]]
            met[out] += 1
            sums[out, 0 if is_number else base] += base if is_number else 1
            # Only rows whose path asks about a predictor are predicted again. Leaves fall into the spare lines.
            asks = np.zeros((width + 2, len(out)), bool)
            asks[tree.feature[paths.indices], np.repeat(np.arange(len(out)), np.diff(paths.indptr))] = True
            for predictor in range(width):
                some = np.flatnonzero(asks[predictor])
                changed, at = own.take(some, 0), out[some]
                changed[:, predictor] = donors[predictor, at]
                found = answers[tree.apply(changed)]
                if is_number:
                    shifts[predictor, at, 0] += found - base[some]
                else:
                    moved = np.flatnonzero(found != base[some])
                    shifts[predictor, at[moved], found[moved]] += 1
                    shifts[predictor, at[moved], base[some[moved]]] -= 1
        return met, sums, shifts

    def loss(sums):
        shares = sums[judged] / met[judged, None]
        if is_number:
            return np.mean((shares[:, 0] - y[judged]) ** 2)
        true = np.arange(len(shares)), y[judged]
        own, shares[true] = shares[true], 0
        return np.mean(shares.max(axis=1) - own)

    with ThreadPoolExecutor(CORES) as pool:
        met, sums, shifts = map(sum, zip(*pool.map(judge, np.array_split(range(trees), CORES)), strict=True))
        judged = met > 0
        print(np.array(list(pool.map(lambda shift: loss(sums + shift), shifts))) - loss(sums))
    return 1 - loss(sums) / y[judged].var() if is_number else np.mean(sums[judged].argmax(axis=1) == y[judged])


def ydf(path, trees):
    import ydf

    table = pd.read_parquet(path)
    is_number = table.y.dtype.kind in "fi"
    columns = {name: c.to_numpy() if c.dtype.kind in "fi" else c.fillna("").to_numpy(str) for name, c in table.items()}
    model = ydf.RandomForestLearner(
        label="y",
        task=ydf.Task.REGRESSION if is_number else ydf.Task.CLASSIFICATION,
        num_trees=trees,
        max_depth=-1,
        min_examples=2 if is_number else 1,
        num_candidate_attributes=math.isqrt(table.shape[1] - 1),
        compute_oob_variable_importances=True,
        num_threads=CORES,
    ).train(columns, verbose=0)
    judged = model.self_evaluation()
    return 1 - judged.rmse**2 / table.y.var() if is_number else judged.accuracy


def mllib(path, trees):
    """Growth alone, and to depth 30 at most: it has no out-of-bag rows."""
    from pyspark.ml import Pipeline
    from pyspark.ml.classification import RandomForestClassifier
    from pyspark.ml.feature import StringIndexer, VectorAssembler
    from pyspark.ml.regression import RandomForestRegressor
    from pyspark.sql import SparkSession

    spark = SparkSession.builder.master("local[*]").config("spark.driver.memory", "12g").getOrCreate()
    table = spark.read.parquet(path).fillna(0).fillna("none")
    texts = [name for name, kind in table.dtypes if kind == "string"]
    names = {name: f"{name}_index" if name in texts else name for name in table.columns}
    stages = [StringIndexer(inputCols=texts, outputCols=[names[name] for name in texts])] if texts else []
    label, learner = names.pop("y"), RandomForestClassifier if "y" in texts else RandomForestRegressor
    options = {"maxDepth": 30, "maxBins": 256, "featureSubsetStrategy": "sqrt", "maxMemoryInMB": 1024}
    stages += [VectorAssembler(inputCols=list(names.values()), outputCol="features")]
    Pipeline(stages=[*stages, learner(labelCol=label, numTrees=trees, **options)]).fit(table)


def run(peer, path, trees):
    print(json.dumps(globals()[peer](path, int(trees))))
