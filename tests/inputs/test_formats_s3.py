"""Input on S3, read by a Spark that has no s3a connector. The store is a moto server on this machine."""

import json
import os
import subprocess
import sys

import pyarrow as pa
import pytest
from pyarrow import csv, fs, parquet

pytestmark = pytest.mark.cluster

TABLE = pa.table({"n": list(range(100)), "label": ["a", "b"] * 50})
SECRET = "dummy-secret"

# The JVM and its workers take the endpoint from their environment, so they need a process of their own.
READER = """
import json, sys
from treegauge.errors import UserError
from treegauge.inputs.formats import columnar, text
from treegauge.inputs.sources import open_source
from treegauge.session import collect_arrow, open_session
from treegauge.settings.reading import Reading

spark = open_session("local[2]", None, {"spark.driver.memory": "1g"})
for location in sys.argv[1:]:
    for columnar.SMALL_BYTES in (1 << 20, 0):
        text.SMALL_BYTES = columnar.SMALL_BYTES
        try:
            source = open_source(spark, location, Reading())
            print(json.dumps([source.name, collect_arrow(source.frame).sort_by("n").to_pydict()]))
        except UserError as error:
            print(json.dumps([str(error), None]))
"""


@pytest.fixture
def endpoint():
    from moto.server import ThreadedMotoServer

    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    yield f"http://127.0.0.1:{server.get_host_and_port()[1]}"
    server.stop()


def test_every_way_to_name_files_on_s3(endpoint, tmp_path, monkeypatch):
    from deltalake import write_deltalake

    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    for name, value in {
        "AWS_ENDPOINT_URL": endpoint,
        "AWS_ACCESS_KEY_ID": "dummy",
        "AWS_SECRET_ACCESS_KEY": SECRET,
        "AWS_REGION": "us-east-1",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_ALLOW_HTTP": "true",
    }.items():
        monkeypatch.setenv(name, value)
    for folder in ("parts", "text"):
        (tmp_path / folder).mkdir()
    for start in (0, 50):
        parquet.write_table(TABLE.slice(start, 50), tmp_path / f"parts/{start}.parquet")
        csv.write_csv(TABLE.slice(start, 50), tmp_path / f"text/{start}.csv")
    write_deltalake(tmp_path / "delta", TABLE)
    write_deltalake(tmp_path / "delta", TABLE, mode="overwrite")
    store = fs.S3FileSystem(
        access_key="dummy",
        secret_key=SECRET,
        region="us-east-1",
        endpoint_override=endpoint,
        allow_bucket_creation=True,
    )
    store.create_dir("bucket")
    for path in filter(lambda path: path.is_file(), tmp_path.rglob("*")):
        with store.open_output_stream(f"bucket/{path.relative_to(tmp_path)}") as file:
            file.write(path.read_bytes())

    present = ["s3a://bucket/parts", "s3://bucket/text/*.csv", "s3://bucket/delta", f"s3://dummy:{SECRET}@bucket/text"]
    run = subprocess.run(
        [sys.executable, "-c", READER, *present, "s3a://bucket/absent.csv"], capture_output=True, text=True, timeout=300
    )
    assert run.returncode == 0, run.stderr
    answers = [json.loads(line) for line in run.stdout.splitlines()]
    assert [values for _, values in answers] == [TABLE.to_pydict()] * 2 * len(present) + [None, None]
    assert answers[-1][0].startswith("There is no file at s3a://bucket/absent.csv")
    assert SECRET not in run.stdout + run.stderr
