"""What the release at commit 10faa1a stored must open whole in every later one. `write.py` made the files."""

import shutil
from pathlib import Path

import duckdb
import pandas as pd
import pyarrow.parquet as pq
import pytest
from pandas.testing import assert_frame_equal

import treegauge
from tests.released.write import RUNS, run

pytestmark = pytest.mark.usefixtures("spark")

STORED = Path(__file__).parent / "format_1"
MODELS = ["tree", "regression", "classification"]
TABLES = sorted(folder.name for folder in (STORED / "runs").iterdir() if folder.name != "files")


def by_customer(rows):
    return rows.sort_values("customer", ignore_index=True)


def parts(folder):
    return {path.relative_to(folder) for path in folder.rglob("part-????????????????????????????????.parquet")}


@pytest.fixture
def copy(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(STORED, tmp_path / "copy"))
    return tmp_path / "copy"


@pytest.fixture(scope="module")
def old_and_new(spark, tmp_path_factory):
    folder = shutil.copytree(STORED, tmp_path_factory.mktemp("released") / "copy")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        for name, line in RUNS.items():
            run(f"{line} --output runs --run-id new-{name} --no-report")
    return folder / "runs"


@pytest.mark.parametrize("name", MODELS)
def test_a_model_predicts_the_same_values(name):
    model = STORED / "runs/files" / name / "model"
    with treegauge.score(STORED / "new_rows.parquet", model=model, id="customer", quiet=True) as result:
        found = result.to_pandas("predictions")
    assert_frame_equal(by_customer(found), by_customer(pd.read_parquet(STORED / "scores" / name)), check_exact=True)


@pytest.mark.parametrize(
    ("name", "shown"),
    [("gain", "O&#39;Brien"), ("tree", "calls"), ("regression", "R²"), ("classification", "joined")],
)
def test_report_draws_a_run(copy, name, shown):
    page = copy / "runs/files" / name / "report.html"
    page.unlink()
    assert treegauge.report("runs", run_id=name) == str(page)
    assert shown in page.read_text() and "<svg" in page.read_text()


@pytest.mark.parametrize("name", RUNS)
def test_replace_replaces_a_run_and_no_other(copy, name):
    before = parts(copy / "runs")
    own = {path for path in before if {name, f"run={name}"} & set(path.parts[1:])}
    run(f"{RUNS[name]} --output runs --run-id {name} --replace --no-report")
    assert own and parts(copy / "runs") & before == before - own
    assert not (copy / "runs/files" / name / "report.html").exists()
    assert sorted(pd.read_parquet("runs/runs", partitioning=None).run_id) == sorted(RUNS)


def test_replace_replaces_a_data_set_of_scores(copy):
    before = parts(copy / "scores/tree")
    run("score rows.parquet --model runs/files/tree/model --id customer --output scores/tree --replace")
    assert before and not before & parts(copy / "scores/tree")
    assert len(pd.read_parquet("scores/tree")) == 240


@pytest.mark.parametrize("table", TABLES)
def test_duckdb_pandas_and_spark_union_old_and_new_runs(spark, old_and_new, table):
    folder = old_and_new / table
    files = list(folder.glob("*/*.parquet"))
    assert len({pq.read_schema(file).to_string() for file in files}) == 1
    assert {file.parent.name.startswith("run=new-") for file in files} == {False, True}
    expected = sorted(name for file in files for name in pq.ParquetFile(file).read()["run_id"].to_pylist())
    for rows in (
        duckdb.sql(f"FROM read_parquet('{folder}/*/*.parquet', hive_partitioning = false)").df(),
        pd.read_parquet(folder, partitioning=None),
        spark.read.parquet(f"{folder}/*/*.parquet").toArrow().to_pandas(),
    ):
        assert list(rows.columns) == pq.read_schema(files[0]).names
        assert sorted(rows.run_id) == expected
