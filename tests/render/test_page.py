"""The report, in a real browser."""

import json

import numpy as np
import pytest

from treegauge.render.page import draw_page, notebook_html
from treegauge.spark.storage import locate

from . import made_up
from .made_up import joined, run_tables

GAIN = "Gain, churn = yes"


def cells(table):
    return [row.locator("td").all_text_contents() for row in table.locator("tbody tr").all()]


@pytest.fixture(scope="module")
def tree_page():
    return draw_page(run_tables("tree", made_up.classification_tree(5)), None)


def test_it_opens_with_the_findings_in_plain_words(show):
    tables = run_tables("gain", made_up.four_nodes(validation="kfold"), notes=["10 rows had no response."])
    header = show(draw_page(tables, None)).page.locator("header").inner_text()
    # 20% of 189 cases are node 4's 30 and 7.8 of node 1's 67: 18 + 2.9 of the 59 events.
    assert "The top 20% of cases hold 35% of the events (churn = yes)" in header
    assert "Judged on cross-validation" in header
    assert "Used 1,000 of the 1,010 rows of customers.csv; 10 left out." in header
    assert "10 rows had no response." in header
    assert "0.700" in header


@pytest.mark.parametrize(("title", "x"), [(GAIN, "cum_data_pct"), ("ROC, churn = yes", "false_positive_pct")])
def test_the_drawn_points_are_the_tables(show, title, x):
    frames = joined(made_up.scored_curve(40, validation="test"), made_up.four_nodes(validation="training"))
    drawn = show(draw_page(run_tables("gain", frames), None)).points(title)
    for validation, rows in frames["gain"].groupby("validation"):
        places = [place for label, *place in drawn if label.lower().startswith(validation)]
        np.testing.assert_allclose(places, rows[[x, "gain_pct"]], atol=0.3)


def test_the_hover_gives_the_threshold_the_nodes_and_the_two_by_two_table(show):
    shown = show(draw_page(run_tables("gain", made_up.four_nodes()), None))
    hover = shown.hover(shown.marks(GAIN).nth(1))
    assert hover.is_visible()
    assert hover.locator("div").all_text_contents() == [
        "Scored rows: threshold 0.373134",
        "Node 1",
        "51.3% of cases, 72.9% of events, lift 1.42",
    ]
    assert cells(hover) == [["Predicted", "event", "non-event"], ["Events", "43", "16"], ["Non-events", "54", "76"]]
    shown.page.mouse.move(2, 2)
    assert not hover.is_visible()


def test_importance_bars_have_the_tables_lengths_and_error_bars(show):
    shown = show(draw_page(run_tables("forest", made_up.regression_forest(["a", "b", "c"])), None))
    title = "Importance (out of bag)"
    widths = np.array([bar.bounding_box()["width"] for bar in shown.marks(title).all()])
    np.testing.assert_allclose(100 * widths / widths[0], [100, 70, 49], atol=0.1)
    spans = (
        shown.figure(title).locator(".role-mark.mark-rule line").evaluate_all("ls => ls.map(l => l.getBBox().width)")
    )
    np.testing.assert_allclose(8 * np.array(spans) / widths[0], 4 * np.array([0.42, 0.3, 0.216]), rtol=0.01)
    assert shown.page.locator("figure h3").all_text_contents() == [
        title,
        "Dependence on a",
        "Dependence on b",
        "Accuracy by number of trees",
        "The largest residuals (out of bag)",
    ]


@pytest.mark.parametrize("leaves", [1, 5, 14])
def test_every_node_has_a_box_of_its_own(show, leaves):
    shown = show(draw_page(run_tables("tree", made_up.tree(leaves)), None))
    boxes = shown.marks("Tree for churn").evaluate_all("marks => marks.map(m => m.getBoundingClientRect().toJSON())")
    assert len(boxes) == 2 * leaves - 1
    for place, a in enumerate(boxes):
        assert all(abs(a["x"] - b["x"]) >= a["width"] or abs(a["y"] - b["y"]) >= a["height"] for b in boxes[:place])


def test_a_leaf_shows_its_rule_and_classes(show, tree_page):
    shown = show(tree_page)
    hover = shown.hover(shown.marks("Tree for churn").nth(3))
    assert hover.locator("div").all_text_contents()[:2] == ["Leaf 2 (node_id 4)", "age <= 2 and age > 1"]
    assert cells(hover)[1:] == [["no", "17 (85.0%)"], ["yes", "3 (15.0%)"]]
    shown.page.locator(".sql summary").nth(1).click()
    assert shown.page.locator(".sql code").nth(1).inner_text() == "`age` BETWEEN 1 AND 2"
    assert "Chosen: 5 leaves" in shown.figure("Pruning").text_content()
    assert cells(shown.hover(shown.marks("Confusion matrix (cross-validation)").nth(1)))[:3] == [
        ["Actual", "no"],
        ["Predicted", "yes"],
        ["Cases", "2"],
    ]


def test_a_phone_needs_no_sideways_scrolling_and_a_tap_shows_a_point(show, tree_page):
    shown = show(tree_page, viewport={"width": 360, "height": 740}, has_touch=True, is_mobile=True)
    assert shown.page.evaluate("document.documentElement.scrollWidth") == 360
    shown.marks(GAIN).nth(5).tap()
    box = shown.page.locator("#hover").bounding_box()
    assert 0 <= box["x"] <= 360 - box["width"]


def test_charts_show_where_scripts_do_not_run(show, tree_page):
    assert show(tree_page, java_script_enabled=False).figure(GAIN).locator("svg").bounding_box()["height"] > 250


def test_printing_unfolds_every_section_and_then_folds_them_again(show, tree_page):
    page = show(tree_page).page
    page.evaluate(
        "addEventListener('beforeprint', () => window.left = document.querySelectorAll('.section:not([open])').length)"
    )
    assert page.pdf().startswith(b"%PDF")
    assert page.evaluate("window.left") == 0
    assert page.locator(".section:not([open])").count() == 1


def test_a_notebook_gets_a_working_report_that_leaves_its_styles_alone(show):
    page = show("<h1>Notebook</h1>" + notebook_html(run_tables("gain", made_up.four_nodes()))).page
    frame = page.frame_locator("iframe")
    frame.locator('[aria-label*="Node 3"]').first.hover()
    assert "Node 3" in frame.locator("#hover").inner_text()
    assert page.evaluate("getComputedStyle(document.body).maxWidth") == "none"


@pytest.mark.parametrize(
    "text",
    [
        "<img src=x onerror=a()>",
        "</svg><script>a()",
        "\"'><b>O'Brien&amp;",
        "{{7*7}}\\'+a()+'",
        "__proto__",
        "=1+1 größe 年",
    ],
)
def test_hostile_labels_and_names_stay_text(show, tmp_path, text):
    frames = joined(
        made_up.classification_tree(3, classes=("constructor", text), predictor=text),
        made_up.four_nodes(nodes=[text, "1", "2", "3"], event=text, validation="kfold", segment=(text, text)),
        {"dependence": [{"predictor": text, "event": text, "predictor_level": text, "prediction": 0.5}]},
    )
    about = {"response": text, "source": text, "notes": [text], "settings": {"by": [text]}}
    tables = run_tables("tree", frames, tags=json.dumps({text: text}), **about)
    made_up.store(run_tables("tree", frames, run_id="earlier", day=-1, **about), tmp_path)
    shown = show(draw_page(tables, locate(str(tmp_path))))
    assert shown.page.title() == shown.page.locator("h1").text_content() == f"Tree: {text}"
    for title in "Importance (training)", f"AUC by {text}", f"Dependence on {text}":
        assert text in shown.figure(title).locator("svg text").all_text_contents()
    assert shown.hover(shown.marks(f"Gain by {text}").first).locator("div").nth(1).text_content() == f"Leaf {text}"
    assert shown.page.locator("script").count() == 1
    assert shown.page.locator("img, b").count() == 0


def _many_classes():
    classes = [f"class {number}" for number in range(100)]
    validations = "test_as_trained", "test", "training"
    curves = [made_up.scored_curve(300, event="class 0", validation=name) for name in validations]
    copies = [
        {name: rows.replace({"event": {"class 0": event}}) for name, rows in joined(*curves).items()}
        for event in classes
    ]
    return joined(*copies, made_up.confusion(classes), made_up.tree(30, classes=classes))


def _many_segments():
    segments = [
        made_up.figures(
            event="yes", scope={"segment_column": "shop", "segment_value": f"shop {n}"}, cases=2000 - n, auc=auc
        )
        for n in range(1000)
        for auc in [0.31 if n == 777 else 0.7]
    ]
    return joined(made_up.four_nodes(), {"metrics": [row for segment in segments for row in segment["metrics"]]})


@pytest.mark.parametrize(
    ("frames", "said"),
    [
        (lambda: made_up.regression_forest([f"x{n}" for n in range(1000)]), ["the leading 25 of 1,000"]),
        (_many_classes, ["charts for the 8 largest classes of 100", "the 12 largest classes of 100", "class 99"]),
        (_many_segments, ["the 20 largest of 1,000 segments", "shop 777"]),
        (lambda: made_up.tree(500), ["the top 39 nodes of 999", "the 100 largest leaves of 500", "of 1,499"]),
        (lambda: made_up.tree(3000, chain=True), ["2,995 leaves below", "(88 earlier conditions)"]),
    ],
    ids=["predictors", "classes", "segments", "leaves", "depth"],
)
def test_a_huge_run_gives_a_small_page_that_says_what_it_left_out(show, frames, said):
    html = draw_page(run_tables("tree", frames()), None)
    assert len(html.encode()) < 5_000_000
    shown = show(html)
    assert [words for words in said if words not in shown.text()] == []
    shrinkage = "svgs => svgs.map(svg => svg.getBoundingClientRect().width / svg.viewBox.baseVal.width)"
    assert min(shown.page.locator(".section[open] svg").evaluate_all(shrinkage)) > 0.8


def test_history_holds_the_finished_runs_of_this_job_and_response(show, tmp_path):
    def forest(r2, job="forest", **about):
        return run_tables(job, made_up.figures("oob", r2=r2), **about)

    made_up.store(forest(0.5, run_id="z-first", day=-9), tmp_path)
    made_up.store(forest(0.6, run_id="second", day=-5), tmp_path)
    made_up.store(forest(0.1, run_id="now", day=-1), tmp_path)  # about to be replaced
    made_up.store(forest(0.1, run_id="other-response", response="price"), tmp_path)
    made_up.store(forest(0.1, "tree", run_id="other-job"), tmp_path)
    made_up.store({"metrics": forest(0.1, run_id="unfinished")["metrics"]}, tmp_path)
    made_up.store(forest(0.1, run_id="damaged"), tmp_path)
    (tmp_path / "runs/run=damaged/part.parquet").write_bytes(b"cut short")

    shown = show(draw_page(forest(0.7, run_id="now"), locate(str(tmp_path))))
    listed = cells(shown.page.locator(".section", has_text="Over time"))
    assert [(row[0], row[-1]) for row in listed] == [
        ("now (this run)", "70.0%"),
        ("second", "60.0%"),
        ("z-first", "50.0%"),
    ]
    places = [place for _, *place in shown.points("R² over time")]
    np.testing.assert_allclose(places, [(0, 0), (100 * 4 / 9, 50), (100, 100)], atol=0.3)


def test_undefined_figures_and_empty_tables_are_left_out(show):
    undefined = made_up.four_nodes(validation="test")
    for name in "gain", "gain_quantiles":
        undefined[name][["gain_pct", "lift", "cum_lift", "mean_probability"]] = None
    undefined["metrics"] = made_up.figures("test", "yes", auc=None, events=0, cases=189)["metrics"]
    empty = {name: [] for name in ("importance", "dependence", "confusion", "forest_curve", "residuals", "nodes")}
    shown = show(draw_page(run_tables("forest", undefined | empty), None))
    assert shown.page.locator("figure").count() == 0
    assert "Of the 189 cases judged, 0 (0.0%) are events." in shown.text()
    assert "None" not in shown.text()
