"""The manual's examples, and the readers that it promises, on the runs of all jobs."""

import json
import re
import sys

import duckdb
import pandas as pd
import pyarrow.parquet as pq
import pytest

from treegauge.output.schemas import SCHEMAS

from .support import DRIVE, ROOT, run

pytestmark = pytest.mark.cluster


def examples(page, language):
    found = re.findall(rf"(?s)```{language}\n(.*?)```", (ROOT / "docs" / page).read_text())
    assert found
    return found


@pytest.mark.parametrize("table", SCHEMAS)
def test_duckdb_pandas_and_spark_read_a_table_across_runs(spark, reference, table):
    folder = reference.out / table
    files = list(folder.glob("*/*.parquet"))
    assert len({pq.read_schema(file).to_string() for file in files}) == 1
    expected = sorted(name for file in files for name in pq.ParquetFile(file).read()["run_id"].to_pylist())
    readings = [
        duckdb.sql(f"FROM read_parquet('{folder}/*/*.parquet', hive_partitioning = false)").df(),
        pd.read_parquet(folder, partitioning=None),
        spark.read.parquet(f"{folder}/*/*.parquet").toArrow().to_pandas(),
    ]
    for rows in readings:
        assert list(rows.columns) == ["run_id", *SCHEMAS[table].names]
        assert sorted(rows.run_id) == expected != []


@pytest.mark.parametrize("table", SCHEMAS)
def test_every_column_is_described(table):
    section = re.search(rf"(?s)### {table}\n(.*?)\n##", (ROOT / "docs/results.md").read_text())[1]
    assert [name for name in SCHEMAS[table].names if f"`{name}`" not in section] == []


def test_the_queries_give_the_same_rows_in_duckdb_and_spark(spark, reference):
    blocks = [block.replace("'out/", f"'{reference.out}/") for block in examples("results.md", "sql")]
    duck_views, spark_views, *queries, catalog = blocks
    duck, session = duckdb.connect(), spark.newSession()
    duck.execute(duck_views)
    for statement in (spark_views + catalog).split(";")[:-1]:
        session.sql(statement)
    for query in queries:
        rows = duck.sql(query).fetchall()
        assert rows and rows == [tuple(row) for row in session.sql(query).collect()]
    listed = session.sql("SELECT * FROM treegauge_metrics WHERE run = 'tree'").drop("run").collect()
    assert listed and set(listed) == set(session.sql("SELECT * FROM metrics WHERE run_id = 'tree'").collect())


def test_the_python_example(reference, tmp_path):
    (tmp_path / "data").symlink_to(reference.data)
    run([sys.executable, "-c", "\n".join(examples("python.md", "python"))], tmp_path)
    assert len(pd.read_parquet(tmp_path / "out/scores")) == 1_500
    assert (tmp_path / "importance.png").exists() and len(pd.read_parquet(tmp_path / "out/churn/runs")) == 1


def test_the_example_settings(reference, tmp_path):
    (tmp_path / "data").symlink_to(reference.data)
    (tmp_path / "gain.toml").write_text(*examples("options.md", "toml"))
    files = [*sorted(ROOT.glob("conf/*.toml")), tmp_path / "gain.toml"]
    run([sys.executable, DRIVE, json.dumps([[file.stem, "--config", str(file)] for file in files])], tmp_path)
    assert sorted(pd.read_parquet(tmp_path / "out/churn/runs").job) == ["forest", "gain", "gain", "tree"]


def test_the_scheduler_line_can_be_run_again(reference, tmp_path):
    (tmp_path / "data").symlink_to(reference.data)
    (tmp_path / "conf").symlink_to(ROOT / "conf")
    line = examples("cluster.md", "sh")[-1].strip()
    run(["sh", "-c", f"{line} && {line}"], tmp_path)
    assert pd.read_parquet(tmp_path / "out/churn/runs").run_id.str.fullmatch(r"\d{4}-\d\d-\d\d").all()


def test_the_demo(tmp_path):
    out, _ = run([sys.executable, ROOT / "docs/demo.py"], tmp_path)
    assert re.search(r"ames-forest.*oob.*r2 .* 0\.9", out) and re.search(r"births-tree.*training.*auc .* 0\.7 ", out)
