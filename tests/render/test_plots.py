from xml.etree import ElementTree

import numpy as np
import pytest

from treegauge.errors import UserError
from treegauge.render.plots import plot

from . import made_up

TREE = made_up.run_tables(
    "tree",
    made_up.joined(
        made_up.classification_tree(12, predictor="a\x00\x1b<b>"),
        made_up.four_nodes(validation="kfold", segment=("shop", "north")),
    ),
)
DRIFT = {"validation": "scored", "event": "yes", "bin_number": [1, 2], "baseline_pct": 50, "data_pct": [30, 70]}
PRICED = made_up.run_tables("gain", made_up.four_nodes() | {"drift": DRIFT}, settings={"benefit": 5, "cost": 2})
FOREST = made_up.run_tables("forest", made_up.regression_forest(["size", "town", "year"]) | {"confusion": []})


def words(svg):
    return list(ElementTree.fromstring(svg).itertext())


@pytest.mark.parametrize(
    ("tables", "name", "choices", "shown", "absent"),
    [
        (TREE, "gain", {}, "Perfect", "north"),
        (TREE, "gain", {"by": "shop"}, "north", "Training"),
        (TREE, "lift", {"event": "yes"}, "Cumulative lift", "Perfect"),
        (TREE, "roc", {}, "False positive rate", "Perfect"),
        (TREE, "calibration", {}, "Observed event rate", "Random"),
        (TREE, "segments", {}, "AUC by shop", "Random"),
        (TREE, "confusion", {}, "Confusion matrix (cross-validation)", "Training"),
        (TREE, "pruning", {}, "Chosen: 12 leaves", "Random"),
        (TREE, "tree", {}, "a\\x00\\x1b<b> > 11", "6 leaves below"),
        (TREE, "tree", {"depth": 1}, "6 leaves below", "leaf 1"),
        (PRICED, "profit", {}, "Break-even", "Random"),
        (PRICED, "drift", {}, "Baseline", "Random"),
        (FOREST, "importance", {"top": 2}, "town", "year"),
        (FOREST, "dependence", {}, "Dependence on size", "town"),
        (FOREST, "dependence", {"predictor": "town"}, "year", "Dependence on size"),
        (FOREST, "forest_curve", {}, "R²", "MSE"),
        (FOREST, "residuals", {"validation": "oob"}, "Squared error", "Training"),
    ],
)
def test_each_chart_shows_in_a_notebook(tables, name, choices, shown, absent):
    drawn = words(plot(tables, name, **choices)._repr_svg_())
    assert shown in drawn
    assert absent not in drawn


def test_the_diagram_breaks_a_long_name_between_its_words():
    tables = made_up.run_tables("tree", made_up.tree(2, predictor="number_customer_service_calls"))
    assert {"number_customer_", "service_calls <= 1"} <= set(words(plot(tables, "tree").svg()))


def test_lift_bends_between_points_and_leaves_out_the_first_noise():
    def line(frames):
        rows = plot(made_up.run_tables("gain", frames), "lift").spec["data"]["values"]
        return np.array([(row["x"], row["y"]) for row in rows if row["line"] == 0]).T

    # Every event is in the first fifth, so half of the cases have a lift of 2.
    assert np.interp(50, *line(made_up.curve([0.9, 0.1], [20, 80], [20, 0]))) == pytest.approx(2)
    x, lift = line(made_up.curve(np.linspace(1, 0, 100), [1] + [100] * 99, [1] * 100))
    assert x.min() >= 1 and lift.max() < 2


def test_a_chart_is_saved_in_the_format_that_its_name_asks_for(tmp_path):
    chart = plot(TREE, "tree", leaves=3)
    chart.save(tmp_path / "new/tree.PNG")
    chart.save(str(tmp_path / "tree.svg"))
    png, svg = (tmp_path / "new/tree.PNG").read_bytes(), (tmp_path / "tree.svg").read_bytes()
    assert png.startswith(b"\x89PNG")
    assert int.from_bytes(png[16:20]) == 2 * int(ElementTree.fromstring(svg).get("width"))
    assert "Tree for churn" in words(svg)
    with pytest.raises(UserError, match=r"\.png or \.svg"):
        chart.save(tmp_path / "tree.gif")


@pytest.mark.parametrize(
    ("tables", "name", "choices", "message"),
    [
        (TREE, "gian", {}, "Did you mean 'gain'"),
        (TREE, "gain", {"colour": "red"}, "It takes 'event', 'by'"),
        (TREE, "gain", {"event": 1}, "no event 1. Choose from 'yes'"),
        (TREE, "segments", {"by": "shoq"}, "Did you mean 'shop'"),
        (TREE, "importance", {"validation": "oob"}, "Choose from 'training'"),
        (TREE, "importance", {"top": 0}, "whole number from 1"),
        (FOREST, "tree", {}, "This forest run has no nodes table"),
        (FOREST, "confusion", {}, "holds nothing to draw"),
        (FOREST, "segments", {}, "no --by column"),
    ],
)
def test_a_mistaken_choice_gets_its_remedy(tables, name, choices, message):
    with pytest.raises(UserError, match=message):
        plot(tables, name, **choices)
