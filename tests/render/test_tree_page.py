"""The tree on the page: its branches, its leaves and their rules."""

import pytest

from treegauge.render.page import draw_page

from . import made_up
from .made_up import run_tables

NAME = "number_of_customer_service_calls"


@pytest.fixture(scope="module")
def tree():
    return draw_page(run_tables("tree", made_up.classification_tree(37, predictor=NAME)), None)


def visible_leaves(page):
    return page.locator(".leaf").evaluate_all("leaves => leaves.filter(leaf => leaf.checkVisibility()).length")


@pytest.mark.parametrize("scripts", [True, False])
def test_branches_open_and_a_leaf_leads_to_its_rule_and_back(show, tree, screen, scripts):
    page = show(tree, java_script_enabled=scripts, **screen).page
    assert page.locator(".leaf").count() == 37
    assert not page.locator("#leaf-1").is_visible()
    page.locator(".tree details:not([open]) > summary").first.click()
    page.locator("#leaf-1 a").click()
    assert page.locator(":target p").inner_text() == f"{NAME} <= 1"

    assert not page.locator("#leaf-20").is_visible()
    page.locator("#rule-20 a").press("Enter")
    page.locator("#leaf-20:target").wait_for()
    box = page.locator("#leaf-20").bounding_box()
    assert 0 <= box["y"] < screen["viewport"]["height"] and box["x"] + box["width"] <= screen["viewport"]["width"]
    page.locator(".tree summary").first.press("Enter")
    assert visible_leaves(page) == 0


def test_the_leaves_sort_and_a_rule_is_copied(show, tree, screen):
    shown = show(tree, permissions=["clipboard-read", "clipboard-write"], **screen)
    page, numbers = shown.page, [str(number) for number in range(1, 38)]

    def order():
        return [row[0] for row in shown.cells(".leaves tbody")]

    assert order() == numbers[::-1]
    page.get_by_role("button", name="Leaf", exact=True).click()
    assert order() == numbers
    for expected in numbers[::-1], numbers:
        page.get_by_role("button", name="Event rate").first.press("Enter")
        assert order() == expected

    assert page.locator("#rule-20 p").inner_text().split() == f"{NAME} <= 20 and {NAME} > 19".split()
    page.locator("#rule-20").get_by_role("button", name="Copy SQL").click()
    page.get_by_text("Copied").wait_for()
    assert page.evaluate("navigator.clipboard.readText()") == f"/* Leaf 20, in Spark SQL */\n`{NAME}` BETWEEN 19 AND 20"
    for button, count in ("Fold all", 0), ("Open all", 37):
        page.get_by_role("button", name=button).click()
        assert visible_leaves(page) == count
    page.locator("#rule-20 summary").click()
    shown.check()


@pytest.mark.parametrize("scripts", [True, False])
def test_print_unfolds_all_and_cuts_nothing_off(show, tree, scripts):
    page = show(tree, java_script_enabled=scripts, viewport={"width": 688, "height": 1000}).page
    page.emulate_media(media="print")
    assert visible_leaves(page) == 37
    assert page.get_by_text("Versions").is_visible()
    assert page.locator("nav:visible, .copy:visible, .controls:visible").count() == 0
    cut = "all => all.filter(box => box.scrollHeight > box.clientHeight + 1 || box.scrollWidth > box.clientWidth + 1)"
    assert page.locator(".scroll, html > body").evaluate_all(cut) == []
    assert page.pdf().startswith(b"%PDF")


@pytest.mark.parametrize("leaves", [1, 6])
def test_every_node_of_a_small_tree_has_a_box_of_its_own(show, screen, leaves):
    page = show(draw_page(run_tables("tree", made_up.tree(leaves, predictor=NAME)), None), **screen).page
    boxes = [node.bounding_box() for node in page.locator(".node").all()]
    assert len(boxes) == 2 * leaves - 1
    for place, a in enumerate(boxes):
        assert 0 <= a["x"] <= screen["viewport"]["width"] - a["width"]
        assert all(a["x"] >= b["x"] + b["width"] or abs(a["y"] - b["y"]) >= 40 for b in boxes[:place])


def test_long_rules_are_whole_and_fewer_leaves_are_listed(show):
    frames = made_up.tree(150)
    levels = f"shop in {{{', '.join(f'shop {number}' for number in range(45))}}}"
    frames["nodes"][1]["condition"] = levels
    for node in frames["nodes"]:
        node["rule"] = "/* Leaf */\r\n" + "'a' < 'b' AND " * 1400 + "true"
    html = draw_page(run_tables("tree", frames), None)
    assert len(html.encode()) < 5_000_000
    shown = show(html)
    rules = shown.page.locator("code").all_text_contents()
    assert set(rules) == {node["rule"]} and f"the {len(rules)} largest leaves of 150" in shown.text()
    assert levels in shown.page.locator("#rule-1 p").text_content()
