import numpy as np
import pytest

from treegauge.render.curves import load_curves
from treegauge.render.run import Run
from treegauge.spark.session import frame_from_arrow
from treegauge.spark.storage import locate

from . import made_up

KEY = ("yes", "scored", None)


def points_of(frames, most):
    return load_curves(Run(made_up.run_tables("gain", frames)), ["yes"], most)[KEY].points


def test_a_short_curve_keeps_even_its_closest_points():
    frames = made_up.curve([0.9, 0.8, 0.7, 0.1], [1, 1, 1, 100_000], [1, 0, 1, 9_000])
    assert [point["point_number"] for point in points_of(frames, 4)] == [1, 2, 3, 4]


@pytest.mark.parametrize("power", [1, 2_000], ids=["common event", "rare event"])
def test_a_long_curve_is_thinned_to_true_points_that_follow_it_closely(power):
    thresholds = np.linspace(1, 0, 50_000)
    events = np.random.default_rng(0).random(50_000) < thresholds**power
    frames = made_up.curve(thresholds, np.ones(50_000), events)
    kept, every = points_of(frames, 100), frames["gain"].set_index("point_number")
    assert len(kept) <= 101
    assert (kept[0]["point_number"], kept[-1]["point_number"]) == (1, 50_000)
    x, y = ([point[column] for point in kept] for column in ("cum_data_pct", "gain_pct"))
    assert y == list(every.gain_pct[[point["point_number"] for point in kept]])
    assert np.abs(np.interp(every.cum_data_pct, x, y) - every.gain_pct).max() <= 200 / 100 + 100 / events.sum()


def test_spark_and_stored_tables_give_the_points_that_arrow_does(spark, tmp_path):
    segments = [made_up.scored_curve(300, seed, segment=("shop", name)) for seed, name in enumerate(["a", "b", None])]
    tables = made_up.run_tables("gain", made_up.joined(made_up.scored_curve(3_000), *segments))
    made_up.store(tables, tmp_path)
    others = frame_from_arrow(spark, tables["gain"]).repartition(3), locate(str(tmp_path / "gain/run=r1"))
    for scope, keys in ((), {KEY}), (("shop", ["a", None]), {KEY, ("yes", "scored", "a")}), (("shop", ["b"]), None):
        expected = load_curves(Run(tables), ["yes"], 50, *scope)
        assert set(expected) == (keys or {("yes", "scored", "b")})
        assert {point["segment_column"] for curve in expected.values() for point in curve.points} == {
            "shop" if scope else None
        }
        for gain in others:
            assert load_curves(Run(tables | {"gain": gain}), ["yes"], 50, *scope) == expected
