from contextlib import nullcontext

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

import treegauge
from tests.jobs.gain_reference import (
    check_curve,
    close,
    figures_of,
    gain,
    in_many_buckets,
    random_rows,
    rows_of,
    segments_of,
    tables_of,
)
from treegauge.errors import CheckFailed, UserError

pytestmark = pytest.mark.usefixtures("spark")
WAYS = pytest.mark.parametrize("way", [nullcontext, in_many_buckets])


@WAYS
@pytest.mark.parametrize(
    ("seed", "options"),
    [
        (1, {"max_points": 0}),
        (2, {"max_points": 25, "weight": "w", "quantiles": 7}),
        (3, {"max_points": 6, "node": "leaf"}),
        (4, {"max_points": 200, "node": "leaf", "weight": "w"}),
    ],
)
def test_every_table_agrees_with_the_reference(spark, way, seed, options):
    rows = random_rows(seed)
    with way():
        tables = gain(rows, score="p", by=["shop", "week"], split="part", **options)
    for validation, side in (("training", rows[rows.part != "test"]), ("test", rows[rows.part == "test"])):
        for segment, part in segments_of(side, "shop", "week"):
            check_curve(
                tables,
                (validation, "1", segment),
                part.p,
                part.y == 1,
                part.get(options.get("weight")),
                nodes=part.get(options.get("node")),
                most=options["max_points"],
                quantiles=options.get("quantiles", 10),
            )


@WAYS
def test_each_class_has_its_curve_even_where_a_fold_lacks_it(way):
    random = np.random.default_rng(5)
    rows = pd.DataFrame(random.dirichlet([1, 1, 1], 400), columns=list("abc"))
    rows["y"], rows["f"] = (rows + random.random((400, 3))).idxmax(axis=1), np.arange(400) % 3
    rows.loc[(rows.f == 0) & (rows.y == "a"), "y"] = "b"
    rows.loc[rows.f == 2, "y"] = "c"
    with way():
        tables = gain(rows, probability={"c": "c", "A": "a", "b": "b"}, fold="f")
    for segment, part in segments_of(rows, "f"):
        for event in "abc":
            check_curve(tables, ("kfold", event, segment), part[event], part.y == event)
        overall = figures_of(tables, "kfold", "no event", segment)["log_loss"]
        close(overall, metrics.log_loss(part.y, part[list("abc")], labels=list("abc")))
    assert np.isnan(figures_of(tables, "kfold", "c", ("f", "2"))["auc"])


def test_row_order_partitions_and_buckets_change_nothing(spark):
    rows, options = random_rows(6), {"score": "p", "weight": "w", "by": "week", "max_points": 40}
    expected = gain(rows, **options)
    with in_many_buckets(25):
        found = gain(spark.createDataFrame(rows.sort_values("p")[["y", "p", "w", "week"]]).repartition(5), **options)
    for name, table in expected.items():
        pd.testing.assert_frame_equal(found[name], table, rtol=1e-9)


def test_points_that_tasks_write_are_those_of_the_result(tmp_path):
    with in_many_buckets():
        result = treegauge.gain(random_rows(10), response="y", score="p", by="week", quiet=True)
    order = ["segment_value", "point_number"]
    expected = result.to_pandas("gain").sort_values(order, ignore_index=True)
    result.write(tmp_path).close()
    assert len(list(tmp_path.glob("gain/*/*.parquet"))) > 1
    stored = pd.read_parquet(tmp_path / "gain", partitioning=None).sort_values(order, ignore_index=True)
    pd.testing.assert_frame_equal(stored, expected, check_exact=True)


@pytest.mark.parametrize(("is_steady", "scans"), [(True, 3), (False, 1)])
def test_scans_do_not_grow_with_classes_and_segments(spark, monkeypatch, is_steady, scans):
    monkeypatch.setattr("treegauge.data.sources.is_steady_frame", lambda frame: is_steady)
    rows_read = spark.sparkContext.accumulator(0)

    def counted(batches):
        for batch in batches:
            rows_read.add(len(batch))
            yield batch

    frame = spark.range(0, 300, 1, 1).selectExpr("id % 3 AS y", "id / 300 AS p", "id % 7 AS a", "id % 11 AS b")
    with in_many_buckets(300):
        gain(frame.mapInArrow(counted, frame.schema), probability=dict.fromkeys("012", "p"), by=["a", "b"])
    assert rows_read.value == scans * 300


def test_log_loss_is_scikit_learns_and_null_for_other_scores():
    rows = random_rows(7).query("0 < p < 1").assign(logit=lambda rows: np.log(rows.p / (1 - rows.p)))
    close(
        figures_of(gain(rows, score="p", weight="w"))["log_loss"],
        metrics.log_loss(rows.y, rows.p, sample_weight=rows.w),
    )
    check_curve(gain(rows, score="logit"), ("scored", "1"), rows.logit, rows.y == 1, proper=False)


@pytest.fixture(scope="module")
def known(spark):
    """Small tables with known answers, each a segment of one run."""
    cases = {
        "tie": ([0.9, 0.5, 0.5, 0.1], [1, 1, 0, 0]),
        "tie reversed": ([0.1, 0.5, 0.5, 0.9], [0, 0, 1, 1]),
        "mostly equal": ([0.9, 0.8, 0.7, 0.2, 0.1] + [0.5] * 95, [1, 1, 0, 0] * 25),
        "all equal": ([0.3] * 7, [1, 0, 0, 1, 0, 0, 0]),
        "zeros": ([0.0, -0.0], [1, 0]),
        "tiny": ([0, 1e-8], [0, 1]),
        "past float32": ([16777216, 16777217], [0, 1]),
        "huge": ([-1.7e308, 1.7e308], [0, 1]),
        "one class": ([0.2, 0.4], [0, 0]),
        "late labels": ([0.2, 0.4, 0.5], [None] * 3),
    }
    rows = [(name, float(p), y) for name, case in cases.items() for p, y in zip(*case, strict=True)]
    frame = spark.createDataFrame([*rows, ("tie", float("nan"), 1)], "name string, p double, y int")
    result = treegauge.gain(frame, response="y", score="p", by="name", quiet=True)
    return tables_of(result) | {"runs": result.to_pandas("runs")}


@pytest.mark.parametrize(
    ("name", "points", "auc"),
    [
        ("tie", 3, 0.875),
        ("tie reversed", 3, 0.875),
        ("all equal", 1, 0.5),
        ("zeros", 1, 0.5),
        ("tiny", 2, 1),
        ("past float32", 2, 1),
        ("huge", 2, 1),
        ("one class", 2, np.nan),
        ("late labels", 0, np.nan),
    ],
)
def test_equal_scores_are_one_point_and_no_others(known, name, points, auc):
    assert len(rows_of(known["gain"], segment=("name", name))) == points
    close(figures_of(known, segment=("name", name))["auc"], auc)


def test_ties_leave_the_quantiles_equal(known):
    assert list(rows_of(known["gain_quantiles"], segment=("name", "mostly equal")).cases) == [10] * 10
    for table in ("gain", "gain_quantiles"):
        close(rows_of(known[table], segment=("name", "all equal"))[["lift", "cum_lift"]], 1)


def test_rows_left_out_are_counted(known):
    run = known["runs"].iloc[0]
    assert run.rows_read - run.rows_used == 4
    assert "3 with a missing response, 1 with a missing score" in run.notes
    late, tie = (figures_of(known, segment=("name", name)) for name in ("late labels", "tie"))
    assert (late["unlabelled_cases"], late["cases"], tie["unlabelled_cases"], tie["cases"]) == (3, 0, 0, 4)
    assert figures_of(known)["unlabelled_cases"] == 3


def test_weights_count_as_repeated_rows():
    rows = {"p": [0.9, 0.8, 0.7, 0.1], "y": [1, 0, 1, 0], "w": [0.5, 0.25, 0.25, 0.5]}
    close(figures_of(gain(rows, score="p", weight="w"))["auc"], 8 / 9)
    rows = random_rows(8, 200).assign(w=lambda rows: rows.week + 1)
    weighted, repeated = gain(rows, score="p", weight="w"), gain(rows.loc[rows.index.repeat(rows.w)], score="p")
    pd.testing.assert_frame_equal(weighted["gain"], repeated["gain"], check_exact=True)


@pytest.mark.parametrize(
    ("labels", "options", "event"),
    [
        ([True, True, False], {}, "true"),
        (["Yes", "Yes", "No"], {}, "Yes"),
        ([1.0, 1.0, 0.0], {}, "1"),
        ([0, 0, 1], {"event": 0}, "0"),
    ],
)
def test_the_event_may_be_the_commoner_class(labels, options, event):
    tables = gain({"y": labels, "p": [3, 2, 1]}, score="p", **options)
    assert set(tables["gain"].event) == {event}
    assert figures_of(tables)["auc"] == 1


def test_odd_names_types_and_expressions_work(spark):
    frame = spark.range(40).selectExpr(
        "CAST(id % 2 AS DECIMAL(10, 2)) AS `a.b`",
        "CAST(id / 100 AS DECIMAL(10, 2)) AS `x``y`",
        "1.5 AS `größe m²`",
        "date_add(DATE'2025-01-20', int(id)) AS Order",
    )
    by = ["trunc(Order, 'month')", "größe m²"]
    tables = gain(frame, response="a.b", score="x`y", weight="größe m²", by=by, test_where="Order >= '2025-02-19'")
    assert figures_of(tables, "training", "1", (by[0], "2025-01-01"))["cases"] == 18
    assert figures_of(tables, "test", "1", (by[1], "1.5"))["cases"] == 15


def test_folds_are_segments_of_the_training_rows_only():
    rows = random_rows(9, 200)
    tables = gain(rows, score="p", fold="week", split="part")
    scopes = tables["gain"].groupby("validation").segment_value.nunique()
    assert scopes.to_dict() == {"kfold": 3, "test": 0}


def test_a_failed_check_comes_after_the_run_is_written(tmp_path):
    rows = pd.DataFrame({"y": [1, 0, 1, 0, 0, 1], "p": [0.9, 0.1, 0.8, 0.2, 0.6, 0.5], "g": list("aaaabb")})
    options = {"response": "y", "score": "p", "by": "g", "quiet": True, "no_report": True, "output": str(tmp_path)}
    treegauge.gain(rows, fail_if="auc<0.7", run_id="passes", **options)
    with pytest.raises(CheckFailed, match="auc"):
        treegauge.gain(rows, fail_if="each:auc<0.7", run_id="fails", tag={"model": "v7"}, **options)
    assert pd.read_parquet(tmp_path / "runs" / "run=fails").tags[0] == '{"model": "v7"}'


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"score": "word"}, "`score` needs numbers, but 'word' holds string"),
        ({"score": "wild"}, "score='wild' is infinite in 1 row"),
        ({"score": "p", "weight": "debt"}, "weight='debt' is negative"),
        ({"score": "pp"}, "no column 'pp'. Did you mean 'p'"),
        ({"score": "p", "response": "word"}, "`score` needs `event`"),
        ({"score": "p", "event": "2"}, "no usable row has the class '2'"),
        ({"probability": {"2": "p"}}, "`probability`: no usable row has the class '2'"),
        ({"probability": {"1": "p", "1.0": "p"}}, "one class twice"),
        ({"probability": {"1": "p"}, "event": "0"}, "has no probabilities"),
        ({"score": "p", "response": "id", "event": 1}, "more than 1,000 classes"),
        ({"score": "p", "by": "id"}, "more than 10,000 segments"),
        ({"score": "p", "fold": "id"}, "more than 1,000 folds"),
        ({"node": "y", "response": "many", "by": "id % 3000"}, "3,001,000 curves"),
    ],
)
def test_bad_input_is_refused_and_nothing_is_written(spark, tmp_path, options, message):
    frame = spark.range(10_001).selectExpr(
        *("id", "id % 2 AS y", "id / 2e4 AS p", "IF(id % 2 = 0, 'a', 'b') AS word", "id - 1 AS debt"),
        *("IF(id = 5, double('-inf'), 0) AS wild", "id % 1000 AS many"),
    )
    with pytest.raises(UserError, match=message):
        gain(frame, output=str(tmp_path / "out"), **options)
    assert not list(tmp_path.iterdir())
