"""Comparisons, profit, amounts and drift, from real runs, on the page and in the summary."""

import io
from contextlib import redirect_stdout

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import treegauge
from treegauge.render.wording import threshold

PRICES = {"benefit": 10, "cost": 3}


def customers(seed, size=1500):
    random = np.random.default_rng(seed)
    risk = random.random(size).round(3)
    rows = pd.DataFrame(
        {"risk": risk, "old": (risk + random.random(size)) / 2, "y": 1 * (random.random(size) < risk**2)}
    )
    rows["region"], rows["part"] = random.choice(["east", "west"], size), random.choice(["train", "test"], size)
    return rows.assign(spend=rows.y * random.gamma(2, 50, size).round(2))


JANUARY, FEBRUARY, MARCH = map(customers, range(3))
FEBRUARY["risk"] = FEBRUARY.risk.mask(FEBRUARY.region == "west", np.random.default_rng(9).random(len(FEBRUARY)))
MARCH["risk"], MARCH["y"] = MARCH.risk.mask(MARCH.region == "west", MARCH.risk**4), np.nan


@pytest.fixture(scope="module")
def runs(spark, tmp_path_factory):
    """By run id, its page and its summary."""
    output, found = tmp_path_factory.mktemp("decisions"), {}
    monthly = {"response": "y", "event": 1, "by": "region"}
    for run_id, rows, options in [
        ("jan", JANUARY, monthly | PRICES | {"period": "2026-01", "versus": "old"}),
        ("feb", FEBRUARY, monthly | {"period": "2026-02", "baseline": "jan"}),
        ("mar", MARCH, monthly | {"period": "2026-03", "baseline": "jan"}),
        ("spend", JANUARY, {"response": "spend", "by": "region", "benefit": 0.1, "cost": 3}),
        ("split", JANUARY.assign(won=JANUARY.y), PRICES | {"response": "won", "event": 1, "split": "part"}),
    ]:
        with treegauge.gain(rows, score="risk", output=output, run_id=run_id, quiet=True, **options) as result:
            with redirect_stdout(io.StringIO()) as printed:
                result.summary()
            found[run_id] = output / "files" / run_id / "report.html", " ".join(printed.getvalue().split())
    return found


def opened(show, run, *sentences, **options):
    page, summary = run
    shown = show(page, **options)
    for text in shown.page.locator("header").inner_text(), summary:
        assert [sentence for sentence in sentences if sentence not in text] == []
    assert "None" not in shown.page.locator("body").inner_text() + summary
    return shown


def best(rows):
    return max(((10 * rows.y - 3)[rows.risk >= cut].sum(), cut) for cut in rows.risk.unique())


def test_a_comparison_and_the_best_threshold(show, screen, runs):
    first, second = (roc_auc_score(JANUARY.y, JANUARY[score]) for score in ("risk", "old"))
    profit, cut = best(JANUARY)
    share = 100 * (JANUARY.risk >= cut).mean()
    shown = opened(
        show,
        runs["jan"],
        f"risk ranks better than old: AUC {first:.3f} against {second:.3f}",
        "p < 0.001",
        f"act on scores of {cut} or more, the top {share:.1f}% of cases, for a profit of {profit:,}",
        **screen,
    )
    shown.page.get_by_label("Take the top").fill(str(share))
    read = shown.read(".cutoff")
    assert read[""] == ["risk", "old"]
    assert (read["Threshold"][0], read["Profit"][0]) == (str(cut), f"{profit:,}")
    top = max(shown.lines("Profit, y = 1")[0].tolist(), key=lambda corner: corner[1])
    assert top[0] == pytest.approx(share, abs=0.01)
    shown.check()


def test_a_test_set_is_judged_at_the_training_threshold(show, runs):
    _, cut = best(JANUARY.query("part == 'train'"))
    earned = (10 * JANUARY.y - 3)[(JANUARY.risk >= cut) & (JANUARY.part == "test")].sum()
    opened(show, runs["split"], f"scores of {cut} or more", f"On the test rows, that threshold earns {earned:,}")


def test_a_region_that_turns_to_noise_is_named(show, runs):
    change = roc_auc_score(FEBRUARY.y, FEBRUARY.risk) - roc_auc_score(JANUARY.y, JANUARY.risk)
    sentences = "AUC in region = west fell by more", "no better than chance in region = west", f"by {change:+.3f}"
    shown = opened(show, runs["feb"], "Against run jan, the scores have held steady", *sentences)
    assert "east" not in " ".join(shown.cautions())
    assert shown.page.title() == "Gain: y · 2026-02 · feb"


def test_a_run_without_labels_shows_its_drift_and_the_earlier_quality(show, screen, runs):
    shown = opened(show, runs["mar"], "No row has its label yet", "shifted a lot in region = west (PSI", **screen)
    shown.figure("Drift, y = 1").locator(".drawing").press("Home")
    top = 100 * (MARCH.risk >= JANUARY.risk.nlargest(150).min()).mean()
    assert shown.read()["This run"] == [f"{top:.1f}%"]
    assert [label[:7] for label, *_ in shown.points("AUC over time")] == ["2026-01", "2026-02"]
    assert [label[:7] for label, *_ in shown.points("PSI over time")] == ["2026-02", "2026-03"]
    shown.check()


def test_an_amount_has_its_share_of_the_total_and_no_figure_of_classes(show, runs):
    by_score = JANUARY.groupby("risk").spend.agg(["size", "sum"]).iloc[::-1].cumsum()
    reached = np.interp([150, 300], by_score["size"], by_score["sum"]) / JANUARY.spend.sum()
    shown = opened(show, runs["spend"], f"The top 20% of cases hold {reached[1]:.0%} of the total spend", "Gini")
    assert shown.read(".cutoff")["Gain"] == [f"{reached[0]:.1%}"]
    titles = ["Gain, spend", "Profit, spend", "Lift, spend", "Gini by region", "Gain by region"]
    assert shown.page.locator("figure h3").all_inner_texts() == titles
    assert "event" not in (shown.page.locator("body").inner_text() + runs["spend"][1]).lower()


def test_a_printed_threshold_keeps_the_cases_at_it():
    values = 0.35, 2 / 3, -2 / 3, 12345678.916, 1e-9 / 3
    assert list(map(threshold, values)) == ["0.35", "0.666666", "-0.666667", "12345678.91", "3.33333e-10"]
