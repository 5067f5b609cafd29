from contextlib import nullcontext

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from sklearn import metrics

from tests.jobs.gain_reference import check_curve, close, figures_of, in_many_buckets, segments_of
from treegauge.data.cases import select_cases
from treegauge.data.columns import Columns
from treegauge.data.sources import Source
from treegauge.metrics.accuracy import concatenate, judge
from treegauge.metrics.mistakes import ClassCosts
from treegauge.progress import Progress
from treegauge.settings.jobs import ForestSettings
from treegauge.spark.session import frame_from_arrow
from treegauge.spark.storage import locate

WAYS = pytest.mark.parametrize("way", [nullcontext, in_many_buckets])


@pytest.fixture
def judged(spark, tmp_path):
    def judged(rows, validations=("oob", "test"), class_costs=None, **options):
        source = Source(frame_from_arrow(spark, pa.Table.from_pandas(rows)).repartition(2), "rows")
        progress = Progress(spark, quiet=True)
        settings = ForestSettings.checked({"response": "y", "by": "g", **options})
        carried = {name: name for name in rows if name.startswith(("pr", "validation"))}
        cases = select_cases(Columns(source), progress, settings, carried=carried)
        tables = concatenate(
            judge(lambda: locate(str(tmp_path)), cases.frame, cases, settings, validations, class_costs=class_costs), {}
        )
        return {name: (t if isinstance(t, pa.Table) else t.toArrow()).to_pandas() for name, t in tables.items()}

    return judged


def base_rows(random, size=700):
    validation = random.choice(["oob", "test"], size)
    return pd.DataFrame({"g": random.integers(3, size=size), "w": random.random(size) + 0.1, "validation": validation})


def number_rows(shift=0.0, scale=1.0):
    random = np.random.default_rng(1)
    rows = base_rows(random)
    rows["y"] = random.integers(-3, 20, len(rows)).astype(float)
    rows["prediction"] = (rows.y + (random.standard_t(3, len(rows)) * 8).round() / 8).mask(rows.index % 9 == 0)
    return rows.assign(y=rows.y * scale + shift, prediction=rows.prediction * scale + shift)


@WAYS
@pytest.mark.parametrize("weight", [None, "w"])
def test_regression_errors_and_largest_residuals(judged, way, weight):
    rows = number_rows()
    with way():
        tables = judged(rows, weight=weight)
    for validation, side in rows.dropna().groupby("validation"):
        for segment, part in segments_of(side, "g"):
            y, guess, weights = part.y, part.prediction, part.w if weight else part.w * 0 + 1
            expected = {
                "cases": weights.sum(),
                "r2": metrics.r2_score(y, guess, sample_weight=weights),
                "mse": metrics.mean_squared_error(y, guess, sample_weight=weights),
                "rmse": metrics.root_mean_squared_error(y, guess, sample_weight=weights),
                "mad": metrics.mean_absolute_error(y, guess, sample_weight=weights),
                "mape": np.average(abs(1 - guess / y)[y != 0], weights=weights[y != 0]),
                "unlabelled_cases": 0,
            }
            assert figures_of(tables, validation, None, segment) == pytest.approx(expected, rel=1e-9)
        side = side.assign(miss=abs(side.y - side.prediction), w=side.w if weight else 1).sort_values("miss")[::-1]
        found = tables["residuals"][tables["residuals"].validation == validation]
        shares = np.array([1, 2, 2.5, 3, 4, 5, 7.5, 10, 15]) * side.w.sum() / 100
        close(found.cases, shares if weight else np.ceil(shares))
        for column, errors in (("mse_pct", side.w * side.miss**2), ("mad_pct", side.w * side.miss)):
            close(
                found[column], np.interp(found.cases, [0, *side.w.cumsum()], [0, *errors.cumsum()]) * 100 / sum(errors)
            )


def test_r2_ignores_the_units_and_is_null_for_a_constant(judged):
    plain = figures_of(judged(number_rows()), "oob")["r2"]
    with in_many_buckets():
        close(figures_of(judged(number_rows(shift=1e9)), "oob")["r2"], plain)
    close(figures_of(judged(number_rows(scale=1e-6), None), "oob")["r2"], plain)
    assert np.isnan(figures_of(judged(number_rows().assign(y=0.1), weight="w"), "oob")["r2"])


def class_rows():
    random = np.random.default_rng(2)
    rows, votes = base_rows(random), random.multinomial(20, [0.5, 0.3, 0.2], 700) / 20
    rows["y"], rows["predicted"] = (votes + random.random(votes.shape)).argmax(axis=1), votes.argmax(axis=1)
    return rows.assign(**{f"probability_{k}": np.where(rows.index % 7, votes[:, k], np.nan) for k in range(3)})


@WAYS
def test_classes_get_curves_confusion_and_costs(judged, way):
    rows, class_costs = class_rows(), ClassCosts(np.array([0.2, 0.3, 0.5]), np.array([[0, 1, 4], [2, 0, 1], [1, 3, 0]]))
    with way():
        tables = judged(rows, class_costs=class_costs, weight="w", task="classification")
    for validation, side in rows.dropna().groupby("validation"):
        for segment, part in segments_of(side, "g"):
            check_curve(tables, (validation, "2", segment), part.probability_2, part.y == 2, part.w)
            cells = metrics.confusion_matrix(part.y, part.predicted, sample_weight=part.w)
            cost = class_costs.priors @ ((cells * class_costs.costs).sum(axis=1) / cells.sum(axis=1))
            figures = figures_of(tables, validation, "2", segment)
            close(figures["misclassification_rate"], 1 - cells.trace() / cells.sum())
            close(figures["relative_cost"], cost / min(class_costs.priors @ class_costs.costs))
            if segment == (None, None):
                close(tables["confusion"][tables["confusion"].validation == validation].cases, cells.ravel())


@WAYS
def test_with_no_row_out_of_bag_the_figures_are_null(judged, way):
    with way():
        numbers = judged(number_rows().assign(prediction=np.nan))
        classes = judged(class_rows().assign(probability_0=np.nan), task="classification")
    close([figures_of(numbers, "oob")[name] for name in ("cases", "r2")], [0, np.nan])
    close([figures_of(classes, "oob")[name] for name in ("cases", "auc")], [0, np.nan])
    assert len(numbers["residuals"]) == len(classes["gain"]) == len(classes["confusion"]) == 0
