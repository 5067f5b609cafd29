"""The tree's SQL files put each row where `score` does. PostgreSQL has its turn among the cluster tests."""

import duckdb
import numpy as np
import pandas as pd
import pytest
import sqlglot

import treegauge
from tests.conftest import session_conf
from tests.jobs.sql_support import awkward_tree, deep_tree
from tests.jobs.tree_support import grow, leaves, table

pytestmark = pytest.mark.usefixtures("spark")

DIALECTS = ["spark", "duckdb", "postgres", "snowflake", "bigquery", "trino"]


@pytest.fixture(scope="module", params=[awkward_tree, pytest.param(deep_tree, marks=pytest.mark.cluster)])
def tree(request, spark, tmp_path_factory):
    return request.param(spark, tmp_path_factory.mktemp("sql"))


def test_spark_places_every_row(spark, tree):
    with session_conf(spark, {"spark.sql.session.timeZone": "Pacific/Auckland"}):
        placed = spark.read.parquet(str(tree.rows)).selectExpr("row", f"{tree.sql('spark')} AS node").toPandas()
    assert placed.sort_values("row").node.tolist() == tree.nodes


def test_duckdb_places_every_row(tree):
    with duckdb.connect() as engine:
        engine.execute("SET TimeZone = 'America/New_York'")
        placed = engine.sql(f"SELECT {tree.sql('duckdb')} FROM '{tree.rows}' ORDER BY row").fetchall()
    assert [node for (node,) in placed] == tree.nodes


@pytest.mark.parametrize("dialect", ["snowflake", "bigquery", "trino"])
def test_other_dialects_parse_to_the_same_names_and_labels(tree, dialect):
    def texts(dialect):
        parsed = sqlglot.parse_one(tree.sql(dialect), dialect)
        assert isinstance(parsed, sqlglot.exp.Case)
        # No name in BigQuery holds a dot.
        names = {part for own in parsed.find_all(sqlglot.exp.Identifier) for part in own.name.split(".")}
        return names | {own.name for own in parsed.find_all(sqlglot.exp.Literal)} - {"NaN", "6"}

    assert texts(dialect) == texts("duckdb")


def test_a_leaf_reads_well():
    minutes, plan = np.tile([41.5, 41.51], 60), np.repeat([f"plan {n:02}" for n in range(40)], 30)
    data = pd.DataFrame({"minutes": minutes, "twin": minutes.round(2) * 100 // 1, "y": 9.0 * (minutes > 41.5)})
    leaf = leaves(grow(data, response="y", task="regression", no_validation=True)).loc["1"]
    assert (41.5 + 41.51) / 2 != 41.505 and leaf.condition == "minutes <= 41.505"
    assert leaf.rule.splitlines() == [
        "/* Leaf 1, in Spark SQL */",
        "CASE",
        "  WHEN `minutes` <= 41.505",
        "  THEN TRUE",
        "  /* Fallbacks: the same path for a row with a missing value or a new level */",
        "  ELSE COALESCE(NANVL(`minutes`, NULL) <= 41.505, NANVL(`twin`, NULL) <= 4150.5, TRUE)",
        "END",
    ]
    data = pd.DataFrame({"plan": plan, "y": plan >= "plan 35"})
    nodes = table(grow(data, response="y", no_validation=True), "nodes")
    assert f"plan in {{{', '.join(plan[:1050:30])}}}" in nodes.condition.tolist()
    assert max(len(line) for rule in nodes.rule for line in rule.splitlines()) <= 100


def test_replace_takes_our_sql_and_no_one_elses(tmp_path):
    data = pd.DataFrame({"x": np.arange(40), "y": np.arange(40) // 20})
    options = {"response": "y", "no_validation": True, "output": tmp_path, "run_id": "t", "replace": True}
    files = tmp_path / "files/t"
    grow(data, **options)
    grow(data, leaves=1, **options)
    assert sorted(file.name for file in files.iterdir()) == sorted(f"tree.{dialect}.sql" for dialect in DIALECTS)
    assert duckdb.sql(f"SELECT {(files / 'tree.duckdb.sql').read_text()}").fetchall() == [("1",)]
    (files / "tree.trino.sql").write_text("SELECT 'my own'")
    with pytest.raises(treegauge.UserError, match=r"tree\.trino\.sql"):
        grow(data, **options)
    assert (files / "tree.trino.sql").read_text() == "SELECT 'my own'"
