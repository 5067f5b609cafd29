"""--baseline and --period, against NumPy."""

import json
import re
import shlex
import shutil
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import treegauge
from tests.jobs.gain_reference import (
    check_curve,
    close,
    figures_of,
    gain,
    in_many_buckets,
    random_rows,
    rows_of,
    segments_of,
)
from treegauge import cli
from treegauge.errors import CheckFailed, UserError

PAST = random_rows(1, 600).assign(spend=lambda rows: rows.y * rows.week)
NOW = random_rows(2, 500).assign(p=lambda rows: rows.p**1.5, spend=lambda rows: rows.y * rows.week)
OPTIONS = {"response": "y", "score": "p", "quiet": True, "no_report": True}


@pytest.fixture(scope="module")
def out(spark, tmp_path_factory):
    folder = str(tmp_path_factory.mktemp("out"))
    gain(PAST, **OPTIONS, by="shop", weight="w", output=folder, run_id="past")
    gain(PAST, **OPTIONS | {"response": "spend"}, output=folder, run_id="amount", quantiles=5)
    gain(NOW.drop(columns="y"), **OPTIONS, output=folder, run_id="early", baseline="past")
    return folder


def psi(past, now, quantiles=10):
    """Each is (scores, weights)."""
    reached = pd.Series(np.asarray(past[1]), past[0]).groupby(level=0).sum()[::-1].cumsum()
    reached = (reached / reached.iloc[-1])[-2::-1]
    cuts = sorted({(reached - edge / quantiles).abs().round(12).idxmin() for edge in range(1, quantiles)})
    shares = [np.histogram(p, [-np.inf, *cuts, np.inf], weights=w)[0] / np.sum(w) for p, w in (past, now)]
    before, after = (np.where(share > 0, share, 0.0001) for share in shares)
    return (after - before) @ np.log(after / before)


@pytest.mark.parametrize(
    ("way", "options"),
    [(nullcontext, {"weight": "w"}), (in_many_buckets, {"versus": "week", "benefit": 2, "cost": 1, "split": "part"})],
)
def test_unlabelled_rows_count_in_psi_and_nowhere_else(out, way, options):
    rows = NOW.assign(y=NOW.y.mask(NOW.p > 0.8), shop=NOW.shop.replace("O'Brien", "new"), one=1.0)
    with way():
        tables = gain(rows, **OPTIONS, by="shop", output=out, baseline="past", **options)
    past = {"metrics": pd.read_parquet(f"{out}/metrics/run=past")}
    rows, validation = (rows[rows.part == "test"], "test") if "split" in options else (rows, "scored")
    for segment, part in segments_of(rows, "shop"):
        found, labelled = figures_of(tables, validation, "1", segment), part.dropna(subset="y")
        check_curve(
            tables, (validation, "1", segment), labelled.p, labelled.y == 1, labelled.get(options.get("weight"))
        )
        assert found["unlabelled_cases"] == len(part) - len(labelled)
        drift, before = rows_of(tables["drift"], validation, "1", segment), dict(segments_of(PAST, "shop")).get(segment)
        if before is None:
            assert np.isnan([found["psi"], found["auc_change"]]).all() and drift.empty
            continue
        close(found["psi"], psi((before.p, before.w), (part.p, part[options.get("weight", "one")])))
        close(found["auc_change"], found["auc"] - figures_of(past, segment=segment)["auc"])
        close(drift[["psi", "baseline_pct", "data_pct"]].sum(), [found["psi"], 100, 100])


@pytest.mark.parametrize(
    ("response", "labels", "baseline"),
    [("y", None, "past"), ("y", np.where(NOW.y == 0, 0, np.nan), "past"), ("spend", None, "amount")],
)
def test_a_table_whose_labels_are_still_to_come_is_a_valid_run(out, response, labels, baseline):
    tables = gain(NOW.assign(**{response: labels}), **OPTIONS | {"response": response}, output=out, baseline=baseline)
    found, ones = figures_of(tables), np.ones(len(NOW))
    past = (PAST.p, PAST.w) if baseline == "past" else (PAST.p, np.ones(len(PAST)))
    close([found["psi"], found["auc_change"]], [psi(past, (NOW.p, ones), 10 if baseline == "past" else 5), np.nan])
    assert found["cases"] == (0 if labels is None else (NOW.y == 0).sum())


def test_two_scores_without_any_label_pass_through_the_buckets(out):
    with in_many_buckets():
        tables = gain(NOW.assign(y=None), **OPTIONS, versus="w", benefit=2, cost=1, output=out, baseline="past")
    found = figures_of(tables, "scored")
    close(found["psi"], psi((PAST.p, PAST.w), (NOW.p, np.ones(len(NOW)))))
    assert np.isnan([found["auc_difference_p"], found["best_profit"]]).all() and tables["gain"].empty


def test_a_table_needs_no_response_column_yet(out):
    found = figures_of({"metrics": pd.read_parquet(f"{out}/metrics/run=early")})
    close(found["psi"], psi((PAST.p, PAST.w), (NOW.p, np.ones(len(NOW)))))
    assert (found["cases"], found["unlabelled_cases"]) == (0, len(NOW))
    assert "No row has a response yet" in pd.read_parquet(f"{out}/runs/run=early").notes[0]


def test_ties_are_not_cut_and_hide_no_drift(out):
    def scores(zeros):
        return np.r_[np.zeros(zeros), np.linspace(0.5, 1, 200 - zeros)]

    def table(**parts):
        rows = pd.DataFrame(parts).melt(var_name="name", value_name="p")
        return rows.assign(y=rows.index % 2)

    options = OPTIONS | {"by": "name", "output": out}
    gain(table(same=scores(190), fewer=scores(190), none=scores(190), constant=0.0), **options, run_id="ties")
    now = table(same=scores(190), fewer=scores(100), none=0.0, constant=0.0)
    with pytest.raises(CheckFailed, match="where name is 'fewer'") as failure:
        treegauge.gain(now, **options, baseline="ties", fail_if="each:psi>1", period="2026-W09")
    result = failure.value.result
    tables = {"metrics": result.to_pandas("metrics")}
    found = [figures_of(tables, segment=("name", name))["psi"] for name in ("same", "fewer", "none", "constant")]
    close(found, [0, 0.45 * np.log(10 * 0.95 / 0.5), 0.0499 * np.log(500) + 0.05 * np.log(1 / 0.95), np.nan])
    assert "could not judge 1 of the 4 segments, which have no psi: where name is 'constant'" in result.notes[-1]
    assert json.loads(result.to_pandas("runs").tags[0]) == {"period": "2026-W09"}


def test_a_tree_is_the_baseline_of_its_own_scores(out):
    options = {"response": "y", "output": out, "quiet": True, "no_report": True}
    with treegauge.tree(PAST, predictors="p", weight="w", leaves=6, folds=2, run_id="tree", **options) as tree:
        scored = treegauge.score(PAST, model=tree.model, keep=["y", "w"], quiet=True).to_pandas("predictions")
    tables = gain(scored, probability={0: "probability_0", 1: "probability_1"}, weight="w", baseline="tree", **options)
    close(tables["metrics"].query("metric == 'psi'").estimate, [0, 0])
    assert tables["drift"].bin_number.max() > 3


def test_the_manuals_way_from_a_scored_table_to_a_nightly_check(spark, tmp_path, monkeypatch, capsys):
    def customers(seed):
        random = np.random.default_rng(seed)
        score = random.random(3_000)
        churned, region = np.where(random.random(3_000) < score, "yes", "no"), random.choice(["north", "south"], 3_000)
        return pd.DataFrame(
            {"score": score, "old_score": score + random.random(3_000), "churned": churned, "region": region}
        )

    page = (Path(__file__).parents[2] / "docs/decisions.md").read_text().replace("\\\n", "")
    launch, nightly, matured = (shlex.split(line)[1:] for line in re.findall(r"```sh\n(.*)", page))
    monkeypatch.chdir(tmp_path)
    Path("data").mkdir()
    customers(1).to_parquet("data/holdout.parquet")
    day = customers(2)
    day.to_parquet("data/matured.parquet")
    day.drop(columns="churned").to_parquet("data/tonight.parquet")
    assert [cli.execute(command) for command in (launch, nightly, matured)] == [0, 0, 0]
    found = figures_of({"metrics": pd.read_parquet("out/metrics/run=launch")}, "scored")
    assert found["best_threshold"] == pytest.approx(0.4, abs=0.1)
    assert len(list(Path("out").glob("files/*/report.html"))) == 2

    day.assign(churned=None, score=day.score.mask(day.region == "south", day.score**3)).to_parquet(
        "data/tonight.parquet"
    )
    assert cli.execute([*nightly, "--replace"]) == 3
    said = capsys.readouterr().err
    assert (
        "where region is 'south'" in said and "'north'" not in said and "failed" not in said and "not drawn" not in said
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"baseline": "pasta"}, "no finished run of that id .* Did you mean 'past'"),
        ({"baseline": "unfinished"}, "has not finished"),
        ({"baseline": "amount"}, "a run on the response 'spend', not 'y'"),
        ({"baseline": "early"}, "had no labels yet"),
        ({"baseline": "past", "event": 0}, "has curves for '1', not for '0'"),
        ({"baseline": "past", "task": "regression"}, "on classes, not on an amount"),
        ({"baseline": "amount", "response": "spend", "event": 1}, "on an amount, not on classes"),
        ({"baseline": "past", "run_id": "past", "replace": True}, "its own `baseline`"),
        ({"baseline": "past", "output": None}, "needs `output`"),
        ({"baseline": "past", "score": None, "node": "leaf"}, "compares scores"),
    ],
)
def test_a_bad_baseline_is_refused_before_the_input_is_opened(out, tmp_path, options, message):
    shutil.copytree(out, tmp_path, dirs_exist_ok=True)
    shutil.copytree(tmp_path / "metrics/run=past", tmp_path / "metrics/run=unfinished")
    before = set(tmp_path.rglob("*"))
    with pytest.raises(UserError, match=message):
        treegauge.gain("no such file.parquet", **OPTIONS | {"output": tmp_path} | options)
    assert set(tmp_path.rglob("*")) == before
