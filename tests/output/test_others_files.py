"""A run deletes only what treegauge wrote for it, and never writes where its input would read."""

import shutil
from pathlib import Path

import pandas as pd
import pytest

import treegauge
from treegauge import UserError
from treegauge.cli import execute

pytestmark = pytest.mark.usefixtures("spark", "stored")

GAIN = "--response churned --score risk --no-report"
OPTIONS = {"response": "churned", "score": "risk", "no_report": True, "quiet": True}
MODEL = "runs/files/tree/model"
PART = f"part-{'a' * 32}.parquet"


def put(path, source="rows.parquet"):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    shutil.copy(next(Path().glob(source)), path)


def test_an_input_among_the_runs_folders_stays(refusal):
    put("files/2024/in.parquet")
    line = "forest files/2024/in.parquet --response churned --output . --run-id 2024"
    assert "did not write" in refusal(line) and "'files/2024/in.parquet'" in refusal(f"{line} --replace")


@pytest.mark.parametrize("run_id", ["tree", "2024"])
@pytest.mark.parametrize(
    ("path", "source"),
    [
        ("metrics/run={}/mine.parquet", "rows.parquet"),
        (f"metrics/run={{}}/{PART}", "rows.parquet"),
        (f"metrics/run={{}}/{PART}", "runs/metrics/run=gain/*"),
        (f"runs/run={{}}/{PART}", "runs/files/gain/report.html"),
        (f"gain/run={{}}/backup/{PART}", "runs/gain/run=tree/*"),
        ("residuals/run={}", "rows.parquet"),
        ("files/{}/report.html", "runs/files/gain/report.html"),
        ("files/{}/.notes", "rows.parquet"),
        ("files/{}/model/splits/part-00007.parquet", "rows.parquet"),
        (f"files/{{}}/predictions/{PART}", "scores/tree/part-*"),
    ],
)
def test_anothers_file_in_the_way_is_a_refusal(refusal, run_id, path, source):
    put(f"runs/{path.format(run_id)}", source)
    message = refusal(f"tree rows.parquet --response churned --output runs --run-id {run_id} --replace")
    assert "did not write" in message and path.format(run_id) in message


@pytest.mark.parametrize("run_id", ["gain", "kept"])
def test_a_model_that_was_copied_there_is_not_the_runs(refusal, run_id):
    shutil.copytree(MODEL, f"runs/files/{run_id}/model")
    assert "did not write" in refusal(f"gain rows.parquet {GAIN} --output runs --run-id {run_id} --replace")


def test_a_file_that_comes_while_the_run_works_stays(monkeypatch, snapshot):
    before = snapshot("runs")
    monkeypatch.setattr("treegauge.run.result.draw_page", lambda *_: put("runs/files/gain/late") or "")
    with pytest.raises(UserError, match="did not write"):
        treegauge.gain("rows.parquet", **OPTIONS | {"no_report": False}, output="runs", run_id="gain", replace=True)
    assert snapshot("runs") == before | {"runs/files/gain/late": Path("rows.parquet").read_bytes()}


def test_what_an_unfinished_run_of_the_first_release_left_is_cleared():
    shutil.rmtree("runs/runs/run=tree")
    treegauge.gain("rows.parquet", **OPTIONS, output="runs", run_id="tree")
    assert not Path("runs/files/tree").exists() and not Path("runs/nodes/run=tree").exists()


def test_report_keeps_a_page_that_is_not_ours(refusal):
    Path("runs/files/gain/report.html").write_text("<p>My own</p>")
    assert "not the report that treegauge wrote" in refusal("report runs --run-id gain")


@pytest.mark.parametrize(
    ("path", "source"),
    [
        ("data/other.parquet", "rows.parquet"),
        (f"data/{PART}", "rows.parquet"),
        (f"data/{PART}", "runs/files/tree/predictions/*"),
        ("data/_SUCCESS", "scores/tree/_SUCCESS"),
        ("scores/tree/thesis.docx", "rows.parquet"),
        ("scores/tree/copy.parquet", "scores/tree/part-*"),
    ],
)
def test_score_replaces_only_its_own_predictions(refusal, path, source):
    put(path, source)
    assert "did not write" in refusal(f"score new_rows.parquet --model {MODEL} --output {Path(path).parent} --replace")


def test_replace_takes_only_a_run_of_the_same_job(refusal):
    assert "is of the tree job" in refusal(f"gain rows.parquet {GAIN} --output runs --run-id tree --replace")
    with pytest.raises(UserError, match="is of the tree job"):
        treegauge.gain("rows.parquet", **OPTIONS, run_id="tree").write("runs", replace=True)


@pytest.mark.parametrize(
    ("source", "what"),
    [
        (f"rows.parquet --model {MODEL}", "model"),
        (f"rows.parquet --model {MODEL}/model.json", "model"),
        ("rows.parquet --model link/model", "model"),
        ("runs/files/tree/predictions --model m", "input"),
        ("runs/files/t*/predictions/*.parquet --model m", "input"),
        ("links --model m", "input"),
    ],
)
def test_replace_keeps_its_own_input_and_model(refusal, source, what):
    Path("link").symlink_to("runs/files/tree")
    Path("links").mkdir()
    Path("links/a.parquet").symlink_to(next(Path("runs/files/tree/predictions").absolute().iterdir()))
    line = f"importance {source} --response churned --output runs --run-id tree --replace"
    assert "is of the tree job" in refusal(line)
    # Without its record the run is unfinished, and any job may clear it.
    shutil.rmtree("runs/runs/run=tree")
    assert f"own {what}" in refusal(line)


@pytest.mark.parametrize(
    "job",
    [
        f"gain {GAIN}",
        "tree --response y",
        "forest --response y",
        "importance --response y --model m",
        "score --model m",
    ],
)
@pytest.mark.parametrize(
    ("source", "output"),
    [
        ("sales", "sales"),
        ("sales/", "sales/out"),
        ("link", "sales/_out"),
        ("sales", "link/deep/out"),
        ("sales/*", "sales/out"),
        ("sal?s/**/*.parquet", "sales/out"),
        ("{sales,other}", "sales/out"),
    ],
)
def test_no_job_writes_into_its_input(refusal, job, source, output):
    put("sales/a.parquet")
    Path("link").symlink_to("sales")
    name, options = job.split(" ", 1)
    assert "overlaps the input" in refusal(f"{name} {source} {options} --output {output}")


def test_an_output_beside_the_input_is_fine():
    put("sales/a.parquet")
    assert execute(f"gain sales/*.parquet {GAIN} --output sales/out --quiet".split()) == 0
    earlier = "runs/files/t*/predictions"
    assert execute(f"gain {earlier} --response churned --node terminal_node --no-report --output runs".split()) == 0


def test_tables_and_dataframes_are_inputs_too(spark, stored, snapshot):
    put("sales 1/a.parquet")
    before, folder = snapshot(), str(stored / "sales 1")
    cached = spark.read.parquet(folder).cache()
    cached.count()
    spark.read.parquet(folder).createTempView("sales_view")
    try:
        joined = spark.range(1).crossJoin(cached.where("risk > 0"))
        inner = spark.sql("SELECT * FROM range(9) WHERE id IN (SELECT calls FROM sales_view)")
        for data in (cached, joined, inner, "table:sales_view"):
            with pytest.raises(UserError, match="overlaps the input"):
                treegauge.gain(data, **OPTIONS, output="sales 1/out")
        for data in (cached, "sales 1"):
            result = treegauge.gain(data, **OPTIONS)
            with pytest.MonkeyPatch.context() as patch, pytest.raises(UserError, match="overlaps the input"):
                patch.chdir("sales 1")
                result.write("out")
    finally:
        cached.unpersist()
        spark.catalog.dropTempView("sales_view")
    assert snapshot() == before


def test_cached_predictions_are_not_replaced_by_their_own_scores(spark, stored, snapshot):
    rows = pd.read_parquet("rows.parquet")
    treegauge.score(rows, model=MODEL, keep=list(rows), output="s", quiet=True)
    before, cached = snapshot(), spark.read.parquet(str(stored / "s")).cache()
    cached.count()
    with pytest.raises(UserError, match="overlaps the input"):
        treegauge.score(cached, model=MODEL, output="s", replace=True, quiet=True)
    cached.unpersist()
    assert snapshot() == before
