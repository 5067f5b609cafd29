"""The report, in a real browser."""

import json

import numpy as np
import pytest

from treegauge.render.page import draw_page, notebook_html
from treegauge.render.wording import label
from treegauge.spark.storage import locate

from . import made_up
from .made_up import joined, run_tables

GAIN = "Gain, churn = yes"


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
    drawn = show(draw_page(run_tables("gain", frames), None)).lines(title)
    for line, (_, rows) in zip(drawn, frames["gain"].groupby("validation"), strict=False):
        np.testing.assert_allclose(line[1:], rows[[x, "gain_pct"]], atol=0.01)
    assert len(drawn) > 2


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


def test_pruning_names_the_chosen_tree_and_a_cell_of_the_confusion_matrix_its_cases(show):
    shown = show(draw_page(run_tables("tree", made_up.classification_tree(5)), None))
    assert "Chosen: 5 leaves" in shown.figure("Pruning").text_content()
    shown.hover(shown.marks("Confusion matrix (cross-validation)").nth(1))
    assert shown.cells("#readout")[:3] == [["Actual", "no"], ["Predicted", "yes"], ["Cases", "2"]]


def test_a_notebook_gets_a_working_report_that_leaves_its_styles_alone(show):
    page = show("<h1>Notebook</h1>" + notebook_html(run_tables("gain", made_up.four_nodes()))).page
    frame = page.frame_locator("iframe")
    frame.locator(".drawing").first.press("End")
    assert "The top 100% of cases" in frame.locator("#readout").inner_text()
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
    assert shown.page.title() == f"Tree: {text} · r1"
    assert shown.page.locator("h1").text_content() == f"Tree: {text} r1"
    for title in "Importance (training)", f"AUC by {text}", f"Dependence on {text}":
        assert text in shown.figure(title).locator("svg text").all_text_contents()
    shown.figure(f"Gain by {text}").locator(".drawing").press("Home")
    assert (shown.read()[""], shown.read()["Leaves"]) == ([label(text, 20)], [text])
    assert shown.page.locator("#rule-1 code").text_content().endswith(f"`{text}` BETWEEN 0 AND 1")
    assert shown.page.locator("script").count() == 2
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
        (lambda: made_up.tree(600), ["the top 999 nodes of 1,199", "the 200 largest leaves of 600", "of 1,799"]),
        (lambda: made_up.tree(3000, chain=True), ["2,940 leaves, not drawn", "the 60 largest leaves of 3,000"]),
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
