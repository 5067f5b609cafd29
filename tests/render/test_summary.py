import io
import sys

import pytest

from treegauge.render.summary import print_summary
from treegauge.render.wording import label, natural_order, number

from . import made_up


@pytest.fixture
def summary(capsys):
    def lines(job, frames, **about):
        print_summary(made_up.run_tables(job, frames, **about))
        return [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()]

    return lines


def test_few_points_are_listed_with_their_nodes(summary):
    lines = summary("gain", made_up.four_nodes(), notes=["A note."])
    assert "4 0.6 30 18 60.0% 15.9% 30.5% 1.92" in lines
    assert "2 0.1111 36 4 11.1% 100.0% 100.0% 1.00" in lines
    assert "A note." not in " ".join(lines)


def test_many_points_give_way_to_deciles(summary):
    lines = summary("gain", made_up.scored_curve(1000))
    table = lines[lines.index("Deciles for churn = yes (scored rows)") + 3 :]
    assert [line.split()[0] for line in table] == [str(decile) for decile in range(1, 11)]


@pytest.mark.parametrize(
    ("settings", "validation", "warned"),
    [
        ({"node": "n"}, "training", True),
        ({"node": "n"}, "kfold", False),
        ({"node": "n", "score": "s"}, "scored", False),
    ],
)
def test_it_says_when_nodes_were_ranked_on_the_rows_judged(summary, settings, validation, warned):
    lines = summary("gain", made_up.four_nodes(validation=validation), settings=settings)
    assert ("ranked on the very rows" in " ".join(lines)) == warned


def test_the_headline_is_the_test_set_as_trained_and_the_rarer_class(summary):
    frames = made_up.joined(
        made_up.figures("test", "a", auc=0.9, events=10),
        made_up.figures("test_as_trained", "a", auc=0.8, events=10, top_decile_lift=3),
        made_up.figures("test_as_trained", "b", auc=0.8, events=90, top_decile_lift=1.1),
    )
    lines = summary("tree", frames)
    assert any(line.startswith("AUC 0.800") for line in lines)
    assert any(line.startswith("Top-decile lift 3.00") for line in lines)


def test_a_forest_advises_its_out_of_bag_threshold_and_not_the_test_sets_own(summary):
    frames = made_up.joined(
        made_up.figures("oob", "yes", best_profit=900, best_threshold=0.4, best_data_pct=20),
        made_up.figures("test", "yes", best_profit=350, best_threshold=0.3, best_data_pct=25, profit=300),
    )
    text = " ".join(summary("forest", frames, settings={"benefit": 10, "cost": 4}))
    assert "0.4 or more, the top 20.0% of cases out of bag. On the test rows, that threshold earns 300.00." in text
    assert "350" not in text


@pytest.mark.parametrize(
    ("p", "said"),
    [
        (0.01, "new ranks worse than old"),
        (0.3, "The data cannot tell new from old"),
        (None, "no test of the difference"),
    ],
)
def test_a_comparison_claims_no_more_than_its_test(summary, p, said):
    ends = {"auc_difference_lower": p and -0.2, "auc_difference_upper": p and 0.1 - 0.002 / p}
    frames = made_up.joined(
        made_up.figures("scored", "yes", auc=0.7, auc_difference=-0.1, auc_difference_p=p, **ends),
        made_up.figures("scored_versus", "yes", auc=0.8),
    )
    assert said in " ".join(summary("gain", frames, settings={"score": "new", "versus": "old"}))


def test_leading_predictors_have_bars(summary):
    lines = summary("forest", made_up.regression_forest([f"x{number}" for number in range(50)]))
    assert "x0 100.0 " + "█" * 24 in lines
    assert "x2 49.0 " + "█" * 12 in lines
    assert lines[-1] == "Shows the leading 12 of 50; the importance table has them all."


def test_a_tree_is_indented_rules_with_counts(capsys):
    print_summary(made_up.run_tables("tree", made_up.tree(3)))
    assert capsys.readouterr().out.splitlines()[-5:] == [
        "all rows",
        "  age <= 1  -> leaf 1: 20 cases, 91.7% are no, predicts no",
        "  age > 1",
        "    age <= 2  -> leaf 2: 20 cases, 75.0% are no, predicts no",
        "    age > 2  -> leaf 3: 20 cases, 58.3% are no, predicts no",
    ]


def test_a_very_deep_tree_stays_short(summary):
    lines = summary("tree", made_up.tree(5000, chain=True))
    assert len(lines) < 40
    assert lines[-2].startswith("age > 10 -> 4,990 leaves below")


def test_labels_are_neither_markup_nor_escapes(summary):
    name = "[/b]:smile:\x1b[2J\n"
    text = "\n".join(summary("tree", made_up.classification_tree(2, ("no", name), name), response=name))
    assert "\x1b" not in text
    assert "Tree: [/b]:smile:\\x1b[2J\\n" in text
    assert "[/b]:smile:\\x1b[2J\\n 100.0" in text


def test_an_ascii_log_still_gets_a_summary(monkeypatch):
    log = io.TextIOWrapper(io.BytesIO(), encoding="ascii")
    monkeypatch.setattr(sys, "stdout", log)
    print_summary(made_up.run_tables("forest", made_up.regression_forest(["größe", "b"])))
    assert b"gr??e  100.0  ####" in log.buffer.getvalue()


def test_wording():
    assert [number(v) for v in (-0.0, 1234567.8, 999.99, 1e-8, None)] == ["0", "1,234,568", "1,000", "1e-08", "–"]
    assert sorted(["b10", None, "10", "b2", "-1.5", "9"], key=natural_order) == ["-1.5", "9", "10", "b2", "b10", None]
    assert label("x" * 50 + "_2024", 15) == "xxxxxxxxx…_2024"
