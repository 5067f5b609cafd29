"""Reading the charts by keyboard, touch and pointer, on a phone and at a desk."""

import numpy as np
import pytest

from treegauge.render.page import draw_page

from . import made_up
from .made_up import joined, run_tables

GAIN = "Gain, churn = yes"
CURVES = joined(made_up.scored_curve(20_000, validation="test"), made_up.scored_curve(700, 1, 2, validation="oob"))


@pytest.fixture(scope="module")
def forest():
    frames = joined(CURVES, made_up.importance(["a", "b", "c"]), made_up.confusion(["no", "yes"], "test"))
    return draw_page(run_tables("forest", frames, settings={"benefit": 30, "cost": 4}), None)


def truth(share):
    """By a plain search of every point."""
    found = {name: [] for name in ("Gain", "Lift", "Threshold", "Profit")}
    for validation in "test", "oob":
        rows = CURVES["gain"][CURVES["gain"].validation == validation]
        gain = np.interp(share, [0, *rows.cum_data_pct], [0, *rows.gain_pct])
        found["Gain"].append(pytest.approx(gain, abs=0.051))
        found["Lift"].append(pytest.approx(gain / share, abs=0.0051))
        found["Threshold"].append(pytest.approx(rows.threshold[rows.cum_data_pct >= share - 1e-9].iloc[0], rel=1e-5))
        found["Profit"].append(pytest.approx((30 * gain * rows.events.sum() - 4 * share * len(rows)) / 100, abs=0.51))
    return found


def numbers(readout):
    return {name: [float(cell.strip("%").replace(",", "")) for cell in readout[name]] for name in truth(1)}


def test_tab_reaches_every_chart_the_arrows_step_and_escape_closes(show, forest, screen):
    shown = show(forest, **screen)
    page, readout, reached = shown.page, shown.page.locator("#readout"), []
    for _ in range(30):
        page.keyboard.press("Tab")
        if page.evaluate("document.activeElement.matches('.drawing')"):
            reached.append(page.evaluate("document.activeElement.ariaLabel"))
            page.keyboard.press("Home")
            first = readout.inner_text()
            page.keyboard.press("ArrowRight")
            assert first and readout.inner_text() not in ("", first)
            page.keyboard.press("Escape")
            assert not readout.is_visible()
    assert list(dict.fromkeys(reached)) == page.locator("figure h3").all_inner_texts()

    for key in "Home", "PageDown", "ArrowRight", "ArrowRight", "ArrowRight", "ArrowLeft":
        shown.figure(GAIN).locator(".drawing").press(key)
    assert readout.inner_text().startswith("The top 13% of cases")
    assert numbers(shown.read()) == truth(13)
    shown.check()


@pytest.mark.parametrize("title", [GAIN, "Lift, churn = yes", "Profit, churn = yes"])
def test_a_tap_or_the_pointer_at_any_height_reads_all_curves(show, forest, screen, title):
    shown = show(forest, **screen)
    point = shown.page.touchscreen.tap if screen.get("has_touch") else shown.page.mouse.move
    point(*shown.spot(title, 37, 5))
    assert shown.read()[""] == ["Test", "Out of bag"]
    assert numbers(shown.read()) == truth(37)
    box, view = shown.page.locator("#readout").bounding_box(), screen["viewport"]
    assert 0 <= box["x"] <= view["width"] - box["width"] and 0 <= box["y"] <= view["height"] - box["height"]
    for dot, line in zip(shown.page.locator(".cursor.dot").all(), shown.lines(title), strict=False):
        box, (x, y) = dot.bounding_box(), shown.spot(title, 37, np.interp(37, *line.T))
        assert (box["x"] + box["width"] / 2, box["y"] + box["height"] / 2) == pytest.approx((x, y), abs=3)
    assert shown.page.locator(".cursor.dot").count() == 2
    heading = shown.figure(title).locator("h3").bounding_box()
    point(heading["x"] + 20, heading["y"] + 5)
    assert not shown.page.locator("#readout").is_visible()


def test_a_reader_enters_any_share(show, forest, screen):
    shown = show(forest, **screen)
    entry = shown.page.get_by_label("Take the top")
    for share in 0.1, 7.3, 50, 99.9, 100:
        entry.fill(str(share))
        assert numbers(shown.read(".cutoff")) == truth(share)
    entry.fill("12.345")
    assert [cell.startswith("≈") for cell in shown.read(".cutoff")["Gain"]] == [True, False]
    for wrong in "0", "101", "":
        entry.fill(wrong)
        assert shown.page.locator(".cutoff .answer").inner_text() == "Enter a share above 0, up to 100."


def test_the_pointer_finds_a_node_and_its_two_by_two_table(show):
    shown = show(draw_page(run_tables("gain", made_up.four_nodes()), None))
    for title in GAIN, "ROC, churn = yes":
        readout = shown.hover(shown.marks(title).nth(1))
        assert readout.locator("div").all_inner_texts() == ["The top 51.3% of cases"]
        assert [cells[0] for cells in shown.read().values()][1:] == ["72.9%", "1.42", "0.373134", "1", "43", "16", "54"]


def test_without_scripts_the_charts_show_and_no_dead_control_does(show, forest, screen):
    shown = show(forest, java_script_enabled=False, **screen)
    assert shown.figure(GAIN).locator("svg").bounding_box()["height"] > 250
    assert shown.page.locator("input:visible, button:visible").count() == 0
    assert len(forest.encode()) < 1_000_000
