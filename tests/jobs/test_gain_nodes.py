import re
from contextlib import nullcontext
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest

import treegauge
from tests.jobs.gain_reference import check_curve, figures_of, in_many_buckets, rows_of, segments_of, tables_of

pytestmark = pytest.mark.usefixtures("spark")


def gain(rows, **options):
    return treegauge.gain(rows, response="y", node="leaf", quiet=True, **options)


def counted(nodes):
    rows = [(node, int(case < events)) for node, (events, cases) in nodes.items() for case in range(cases)]
    return pd.DataFrame(rows, columns=["leaf", "y"])


def test_minitabs_four_node_chart(capsys):
    result = gain(counted({1: (25, 67), 2: (4, 36), 3: (12, 56), 4: (18, 30)}), event=1)
    tables = tables_of(result)
    digits = {"threshold": 3, "gain_pct": 2, "cum_data_pct": 2, "lift": 4, "cum_lift": 4}
    cells = ["true_positives", "false_negatives", "false_positives", "true_negatives"]
    assert tables["gain"].round(digits)[["nodes", "events", "cases", *cells, *digits]].to_numpy().tolist() == [
        ["4", 18, 30, 18, 41, 12, 118, 0.600, 30.51, 15.87, 1.9220, 1.9220],
        ["1", 25, 67, 43, 16, 54, 76, 0.373, 72.88, 51.32, 1.1953, 1.4201],
        ["3", 12, 56, 55, 4, 98, 32, 0.214, 93.22, 80.95, 0.6864, 1.1515],
        ["2", 4, 36, 59, 0, 130, 0, 0.111, 100, 100, 0.3559, 1],
    ]
    figures = figures_of(tables, "training")
    assert [round(figures[name], 4) for name in ("auc", "auc_lower", "auc_upper")] == [0.7000, 0.6239, 0.7761]
    assert [round(figures[name], 6) for name in ("log_loss", "relative_cost")] == [0.561403, 0.686571]
    result.summary()
    assert "ranked on the very rows" in " ".join(capsys.readouterr().out.split())


def rates(judged, basis, event):
    """Each judged row's event rate in its node among other rows, or among them all where it has none."""

    def rate(rows):
        weights = rows.w.map(lambda weight: Fraction(str(weight)))
        return float(weights[rows.y == event].sum() / weights.sum())

    return judged.leaf.map({leaf: rate(rows) for leaf, rows in basis.groupby("leaf")}).fillna(rate(basis))


@pytest.mark.parametrize(("way", "weight"), [(nullcontext, None), (nullcontext, "w"), (in_many_buckets, "w")])
def test_each_validation_takes_its_probabilities_from_its_own_rows(way, weight):
    random, size = np.random.default_rng(3), 400
    rows = pd.DataFrame(
        {
            "y": random.choice(list("abc"), size),
            "leaf": random.geometric(0.15, size),
            "w": random.choice([0.1, 0.2, 0.3], size) if weight else 1,
            "f": random.integers(4, size=size),
            "g": random.integers(2, size=size),
            "held": random.random(size) < 0.3,
        }
    )
    with way():
        tables = tables_of(gain(rows, weight=weight, fold="f", split="held", test_value=True, by="g"))
    train, test = rows[~rows.held], rows[rows.held]
    assert set(test.leaf) - set(train.leaf)
    for event in "abc":
        scores = {
            "training": rates(train, train, event),
            "test": rates(test, test, event),
            "test_as_trained": rates(test, train, event),
            "kfold": pd.concat(rates(train[train.f == fold], train[train.f != fold], event) for fold in range(4)),
        }
        for validation, score in scores.items():
            for segment, part in segments_of(rows.assign(p=score).dropna(), "g"):
                where = (validation, event, segment)
                check_curve(tables, where, part.p, part.y == event, part.get(weight), nodes=part.leaf)


@pytest.mark.parametrize("unit", ["1", "1e-30", "1e40"])
def test_equal_rates_are_one_point_and_unequal_ones_two(unit):
    rows = counted({2: (1, 3), 10: (7, 21), 3: (9, 10), 4: (8, 10)})
    rows["w"] = np.where(rows.leaf == 2, 0.7, 0.1) * float(unit)
    assert list(rows_of(tables_of(gain(rows, weight="w"))["gain"], event="1").nodes) == ["3", "4", "2,10"]


@pytest.mark.parametrize(
    ("labels", "listed"),
    [
        (["10", "9", "-1.5", "100000000000000000", "99999999999999999"], [2, 1, 0, 4, 3]),
        (["10", "9", "b", "é", "B"], [0, 1, 4, 2, 3]),
    ],
)
def test_a_points_nodes_are_in_order_of_value_if_all_are_numbers(labels, listed):
    found = tables_of(gain(counted(dict.fromkeys(labels, (1, 2))), event=1))["gain"]
    assert list(found.nodes) == [",".join(labels[place] for place in listed)]


def test_results_are_the_same_in_ansi_mode_and_out_of_it(spark):
    rows = counted({1: (1, 3), 2: (0, 2), 3: (2, 2), 4: (1, 3)})
    rows = rows.assign(w=0.1, f=rows.index % 2, held=rows.leaf == 4, g=rows.y)
    found, before = [], spark.conf.get("spark.sql.ansi.enabled")
    try:
        for mode in ("true", "false"):
            spark.conf.set("spark.sql.ansi.enabled", mode)
            found.append(tables_of(gain(rows, weight="w", fold="f", split="held", test_value=True, by="g", event=1)))
    finally:
        spark.conf.set("spark.sql.ansi.enabled", before)
    assert found[0]["gain"].gain_pct.isna().any()
    for name, table in found[0].items():
        pd.testing.assert_frame_equal(found[1][name], table)


def test_many_nodes_stay_in_spark_and_every_window_has_a_partition(spark, monkeypatch, capsys):
    # Node n has n + 1 events among 401 cases, so that each has a rate of its own.
    frame = spark.range(0, 800, 1, 2).selectExpr("id DIV 2 AS leaf", "id % 2 AS y", "IF(y = 1, leaf + 1, 400 - leaf) w")
    plans, fetch = [], type(frame).toArrow

    def explained(self):
        self.explain()
        plans.append(capsys.readouterr().out)
        return fetch(self)

    monkeypatch.setattr(type(frame), "toArrow", explained)
    with in_many_buckets(300), gain(frame, weight="w", event=1, max_points=0) as result:
        result.gain.explain()
        assert "Window" in capsys.readouterr().out
        tables = tables_of(result)
    rows = frame.toPandas()
    check_curve(tables, ("training", "1"), (rows.leaf + 1) / 401, rows.y == 1, rows.w, nodes=rows.leaf)
    # A window's partition comes first in its definition. An order would have a direction, and a frame a bracket.
    first_keys = re.findall(r"windowspecdefinition\(([^,]*),", "".join(plans))
    assert {re.sub(r"#\d+", "", key) for key in first_keys} == {"node", "curve"}
    assert re.search(r"windowspecdefinition\(curve#\d+, bucket#\d+, threshold#\d+ DESC", "".join(plans))
