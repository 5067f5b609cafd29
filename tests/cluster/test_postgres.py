"""A real PostgreSQL puts each row where `score` does."""

import os
import pwd
import shutil
import subprocess
import tempfile
from pathlib import Path

import psycopg
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from psycopg import sql

from tests.jobs.sql_support import awkward_tree, deep_tree

from .support import ROOT

pytestmark = pytest.mark.cluster

TYPES = {
    "double": "float8",
    "float": "real",
    "int64": "bigint",
    "string": "text",
    "large_string": "text",
    "bool": "boolean",
    "date32[day]": "date",
}


def column_type(kind):
    if pa.types.is_timestamp(kind):
        return "timestamptz" if kind.tz else "timestamp"
    return f"numeric({kind.precision}, {kind.scale})" if pa.types.is_decimal(kind) else TYPES[str(kind)]


@pytest.fixture(scope="module")
def postgres():
    """A server of the test's own, which listens only on a socket in its folder."""
    places = [*Path("/usr/lib/postgresql").glob("*/bin"), ROOT / ".tools/postgres/bin", os.environ["PATH"]]
    control = shutil.which("pg_ctl", path=os.pathsep.join(map(str, places)))
    assert control, "PostgreSQL is not installed. `make postgres` gets it."
    with tempfile.TemporaryDirectory() as folder:
        # PostgreSQL will not run as root.
        user = pwd.getpwnam("nobody").pw_uid if os.getuid() == 0 else None
        if user is not None:
            os.chown(folder, user, -1)

        def pg_ctl(*words):
            subprocess.run([control, "-D", "data", *words], cwd=folder, user=user, check=True, timeout=120)

        pg_ctl("init", "-o", "--username test --auth trust --encoding UTF8 --no-locale --no-sync")
        pg_ctl("start", "-l", "log", "-o", f"-h '' -k {folder} -p 5432 -c timezone=Pacific/Auckland")
        try:
            with psycopg.connect(host=folder, port=5432, user="test", dbname="postgres", autocommit=True) as connection:
                yield connection
        finally:
            pg_ctl("stop", "-m", "immediate")


@pytest.mark.parametrize("grown", [awkward_tree, deep_tree])
def test_postgres_places_every_row(spark, postgres, tmp_path, grown):
    tree, name = grown(spark, tmp_path), grown.__name__
    rows = pq.read_table(tree.rows)
    columns = ", ".join(f"{sql.Identifier(field.name).as_string()} {column_type(field.type)}" for field in rows.schema)
    postgres.execute(f"CREATE TABLE {name} ({columns})")
    with postgres.cursor().copy(f"COPY {name} FROM STDIN") as copy:
        for row in rows.to_pylist():
            copy.write_row(list(row.values()))
    placed = postgres.execute(f'SELECT {tree.sql("postgres")} FROM {name} ORDER BY "row"').fetchall()
    assert [node for (node,) in placed] == tree.nodes
