"""Runs over time: their order, their gaps, and what fell."""

import shutil

import numpy as np
import pytest

from treegauge.render.falls import find_fall
from treegauge.render.history import History
from treegauge.render.page import draw_page
from treegauge.render.periods import gaps, period_of
from treegauge.render.run import Run
from treegauge.render.segments import segment_warnings
from treegauge.render.summary import print_summary
from treegauge.spark.storage import locate

from . import made_up
from .made_up import month, run_tables

MONTHS = [f"2026-0{number}" for number in range(1, 7)]


def history(folder, *runs):
    for tables in runs[:-1]:
        made_up.store(tables, folder)
    return History(Run(runs[-1]), locate(str(folder)))


def test_a_month_that_is_run_late_takes_its_place(show, screen, tmp_path):
    shown = show(draw_page(made_up.half_year(tmp_path)[4], locate(str(tmp_path))), **screen)
    assert shown.page.title() == "Gain: churn · 2026-04"
    assert [label[:7] for label, *_ in sorted(shown.points("AUC over time"), key=lambda point: point[1])] == MONTHS
    assert set(MONTHS) <= set(shown.figure("AUC over time").locator("svg text").all_text_contents())
    assert "As of 2026-03-06 00:00 UTC: 6 runs, in order of period." in shown.text()
    assert shown.cautions() == []

    shown.figure("AUC over time, by region").locator(".drawing").press("End")
    assert shown.read() == {"east": ["0.786"], "north": ["0.806"], "west": ["0.496"]}
    assert shown.figure("PSI over time, by region").is_visible()
    figures = shown.page.locator(".section", has_text="Over time").locator("th", has_text="Cases").bounding_box()
    assert figures["x"] + figures["width"] <= screen["viewport"]["width"]
    shown.check()


def test_the_opening_and_the_summary_say_what_fell_and_where(show, tmp_path, capsys):
    june, output = made_up.half_year(tmp_path)[6], locate(str(tmp_path))
    shutil.rmtree(tmp_path / "runs/run=2026-04")
    shown = show(draw_page(june, output), java_script_enabled=False)
    since = "It has been lower since 2026-05."
    assert shown.cautions() == [
        f"AUC fell by more than its noise, from 0.800 (2026-01 to 2026-03) to 0.706. {since}",
        f"AUC in region = west fell by more than its noise, from 0.800 (2026-01 to 2026-03) to 0.496. {since}",
        "The ranking is no better than chance in region = west (AUC 0.496).",
    ]
    assert "There was no run between 2026-03 and 2026-05." in shown.text()
    assert sorted(map(len, shown.lines("AUC over time"))) == [2, 3]
    print_summary(june, output=output)
    printed = " ".join(capsys.readouterr().out.split())
    assert all(caution in printed for caution in shown.cautions())


@pytest.mark.parametrize(
    ("runs", "names"),
    [
        ([("x", "week 9"), ("b", "week 10"), ("a", "week 11")], ["week 9", "week 10", "week 11"]),
        ([("2026-09", "2026-01"), ("2026-02", None)], ["2026-01", "2026-02"]),
        ([("z_2025.12.31", None), ("20260101", None), ("a-2026-Q2", None)], ["2025.12.31", "2026-01-01", "2026-Q2"]),
        ([("2026-W02", None), ("2026-13", None), ("2026-04", None)], ["2026-W02", "2026-02-28 00:00", "2026-04"]),
    ],
)
def test_the_period_orders_runs_else_a_date_in_the_id_else_the_time(runs, names):
    tables = [month(period, {None: 0.8}, run_id=run_id, day=-day) for day, (run_id, period) in enumerate(runs)]
    assert [period.name for period in sorted(period_of(Run(own).record) for own in tables)] == names


def test_months_of_different_lengths_and_reruns_leave_no_gap():
    def found(*days):
        return gaps([period_of(Run(month(day, {None: 0.8}, day=0)).record) for day in days])

    assert found("2026-01-31", "2026-02-28", "2026-02-28", "2026-03-31") == []
    assert found("2026-01-05", "2026-01-12", "2026-01-26") == [2]


def test_history_holds_the_finished_runs_of_this_job_and_response(tmp_path):
    def forest(r2, job="forest", **about):
        return run_tables(job, made_up.figures("oob", r2=r2), **about)

    made_up.store({"metrics": forest(0.1, run_id="unfinished")["metrics"]}, tmp_path)
    made_up.store(forest(0.1, run_id="damaged"), tmp_path)
    (tmp_path / "runs/run=damaged/part.parquet").write_bytes(b"cut short")
    found = history(
        tmp_path,
        forest(0.5, run_id="z-first", day=-9),
        forest(0.6, run_id="second", day=-5),
        forest(0.1, run_id="now", day=-1),  # about to be replaced
        forest(0.1, run_id="other-response", response="price"),
        forest(0.1, "tree", run_id="other-job"),
        forest(0.7, run_id="now"),
    )
    assert [past.figure("r2", None) for past in found.runs] == [0.5, 0.6, 0.7]


def test_an_old_period_among_many_keeps_its_neighbours(tmp_path):
    runs = [month(f"{1900 + year}-01", {None: 0.8}, day=year) for year in range(80)]
    found = history(tmp_path, *runs[:5], *runs[6:], runs[5])
    assert [past.period.name for past in found.runs] == [f"{year}-01" for year in range(1900, 1960)]
    assert "60 of 80 runs" in found.standing()


def test_another_score_has_not_fallen_and_neither_has_one_that_recovered(tmp_path):
    first, low = (month(f"2026-0{day}", {None: auc}, day=day) for day, auc in [(1, 0.9), (2, 0.6)])
    assert history(tmp_path / "a", first, low).warnings()
    assert not history(tmp_path / "b", first, low, month("2026-03", {None: 0.9}, day=3)).warnings()
    other = history(tmp_path / "c", first, month("2026-02", {None: 0.6}, day=2, settings={"score": "other"}))
    assert not other.warnings() and "not all judged alike" in other.standing()


def test_a_small_segment_is_not_said_to_be_at_chance():
    found = History(Run(month("2026-01", {None: 0.8, "small": 0.62}, day=0, error=0.08)), None)
    assert segment_warnings(found.run, found.slicings) == []


@pytest.mark.parametrize("error", [0.02, None], ids=["standard errors", "spread alone"])
def test_noise_seldom_passes_for_a_fall_and_a_real_one_is_found(error):
    noise = np.random.default_rng(0).normal(0.8, 0.02, (400, 8))
    assert sum(find_fall(list(values), [error] * 8, 1) is not None for values in noise) <= 0.025 * 400
    falls = [find_fall(list(values - 0.2 * (np.arange(8) >= 6)), [error] * 8, 1) for values in noise[:100]]
    assert sum(fall is not None and fall.start == 6 for fall in falls) >= 97
