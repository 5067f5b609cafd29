"""Input, output and the work folder on S3: a moto server on this machine, which Spark has no connector for."""

import json
import sys
from threading import Thread
from urllib.parse import parse_qs, unquote

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import write_deltalake
from moto.server import DomainDispatcherApplication, ThreadedMotoServer, create_backend_app
from pyarrow import csv, fs
from werkzeug.serving import make_server

from .support import DRIVE, JOBS, TREEGAUGE, arguments, assert_same, environment, every_job, run, snapshot

pytestmark = pytest.mark.cluster

SECRET = "dummy-secret-of-the-store"

# The JVM and its workers take the endpoint from their environment, so they need a process of their own.
READER = """
import json, sys
from treegauge.errors import UserError
from treegauge.data.formats import columnar
from treegauge.data.formats import text
from treegauge.data.sources import open_source
from treegauge.spark.startup import open_session
from treegauge.settings.reading import Reading

spark = open_session("local[2]", None, {"spark.driver.memory": "1g"})
for location in sys.argv[1:]:
    for columnar.SMALL_BYTES in (1 << 20, 0):
        text.SMALL_BYTES = columnar.SMALL_BYTES
        try:
            source = open_source(spark, location, Reading())
            print(json.dumps([source.name, source.frame.toArrow().sort_by("n").to_pydict()]))
        except UserError as error:
            print(json.dumps([str(error), None]))
"""


@pytest.fixture(scope="module")
def endpoint():
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    yield f"127.0.0.1:{server.get_host_and_port()[1]}"
    server.stop()


@pytest.fixture(scope="module")
def env(endpoint):
    return environment(
        AWS_ENDPOINT_URL=f"http://{endpoint}",
        AWS_ACCESS_KEY_ID="dummy",
        AWS_SECRET_ACCESS_KEY=SECRET,
        AWS_REGION="us-east-1",
        AWS_DEFAULT_REGION="us-east-1",
        AWS_EC2_METADATA_DISABLED="true",
        AWS_ALLOW_HTTP="true",
    )


@pytest.fixture(scope="module")
def store(endpoint, reference):
    reach = {"endpoint_override": endpoint, "scheme": "http", "region": "us-east-1"}
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        store = fs.S3FileSystem(access_key="dummy", secret_key=SECRET, allow_bucket_creation=True, **reach)
    store.create_dir("store/data")
    fs.copy_files(str(reference.data), "store/data", destination_filesystem=store)
    return store


def download(store, path, folder):
    for file in store.get_file_info(fs.FileSelector(path, recursive=True)):
        if file.is_file:
            target = folder / file.path.removeprefix(f"{path}/")
            target.parent.mkdir(parents=True, exist_ok=True)
            target.write_bytes(store.open_input_file(file.path).read())


def test_every_job_reads_works_and_writes_on_s3(reference, store, env, tmp_path):
    commands = every_job("s3a://store/data", "s3://store/all/out", "--work-dir", "s3a://store/all/work")
    run([sys.executable, DRIVE, commands], tmp_path, env)
    download(store, "store/all", tmp_path / "all")
    assert_same(tmp_path / "all/out", reference.out, JOBS)
    assert not [path for path in snapshot(tmp_path / "all") if {"work", "_staging"} & set(path.parts)]

    again = [*TREEGAUGE, *arguments("gain", "s3://store/data", "s3://store/all/out")]
    assert "finished already" in run(again, tmp_path, env, status=2)[1]
    assert "Cannot write to" in run([*again, "--output", "s3://absent/out"], tmp_path, env, status=2)[1]
    assert "report.html" in run([*TREEGAUGE, "report", "s3://store/all/out"], tmp_path, env)[0]


def test_a_role_limited_to_a_prefix_and_a_limit_on_copies(reference, store, env, tmp_path):
    """A front to the store refuses what S3 would: anything outside the prefix, and a copy of a large object."""
    refused, fetched = [], []

    def front(request, respond):
        path, query = request["PATH_INFO"], parse_qs(request["QUERY_STRING"], keep_blank_values=True)
        key = path.removeprefix("/store").lstrip("/") or query.get("prefix", [""])[0]
        source = unquote(request.get("HTTP_X_AMZ_COPY_SOURCE", "")).lstrip("/")
        is_large = source and store.get_file_info(source).size > 4_000
        if request["REQUEST_METHOD"] == "GET" and "/trees-" in path:
            fetched.append(path)
        if is_large or not (key.startswith("team/") or "delete" in query):
            refused.append(key)
            respond("403 Forbidden", [("Content-Length", "0")])
            return [b""]
        return backend(request, respond)

    backend = DomainDispatcherApplication(create_backend_app)
    server = make_server("127.0.0.1", 0, front, threaded=True)
    Thread(target=server.serve_forever, daemon=True).start()
    forest = arguments("forest", reference.data, "s3://store/team", "--work-dir", "s3://store/team/work", "--replace")
    try:
        command = [sys.executable, DRIVE, json.dumps([forest, forest]), "copy_little"]
        run(command, tmp_path, env | {"AWS_ENDPOINT_URL": f"http://127.0.0.1:{server.port}"})
    finally:
        server.shutdown()
    download(store, "store/team", tmp_path / "out")
    assert_same(tmp_path / "out", reference.out, ["forest"])
    assert set(refused) == {"team"}
    # Predicting, permuting and saving each read the whole forest, from the executor's own copy.
    assert fetched and len(fetched) == len(set(fetched))


def test_secrets_reach_no_result_and_no_log(reference, store, env, endpoint, tmp_path):
    def uri(path):
        return f"s3://dummy:{SECRET}@store/{path}?endpoint_override={endpoint}&scheme=http&region=us-east-1"

    command = [*TREEGAUGE, "gain", uri("data/customers.csv"), "--response", "churned", "--node", "region"]
    command += ["--work-dir", uri("secret/work"), "--conf", f"spark.hadoop.fs.s3a.secret.key={SECRET}"]
    logs = [*run([*command, "--output", uri("secret/out")], tmp_path, env)]
    logs += run([*command, "--output", uri("data/customers.csv")], tmp_path, env, status=2)
    download(store, "store/secret", tmp_path)
    [runs] = tmp_path.glob("out/runs/*/*.parquet")
    [report] = tmp_path.glob("out/files/*/report.html")
    shown = str([*logs, pq.read_table(runs, partitioning=None).to_pylist(), report.read_text()])
    assert "s3://***@store/data/customers.csv" in shown and SECRET not in shown


def test_every_way_to_name_files_on_s3(store, env, tmp_path):
    table = pa.table({"n": list(range(100)), "label": ["a", "b"] * 50})
    for folder in ("parts", "text"):
        (tmp_path / folder).mkdir()
    for start in (0, 50):
        pq.write_table(table.slice(start, 50), tmp_path / f"parts/{start}.parquet")
        csv.write_csv(table.slice(start, 50), tmp_path / f"text/{start}.csv")
    write_deltalake(tmp_path / "delta", table)
    write_deltalake(tmp_path / "delta", table, mode="overwrite")
    for path, content in snapshot(tmp_path).items():
        with store.open_output_stream(f"store/{path}") as file:
            file.write(content)

    present = [
        "s3a://store/parts",
        "s3://store/text/*.csv",
        "s3://store/te?t/*.csv",
        "s3://store/delta",
        f"s3://dummy:{SECRET}@store/text",
    ]
    out, err = run([sys.executable, "-c", READER, *present, "s3a://store/absent.csv"], tmp_path, env)
    answers = [json.loads(line) for line in out.splitlines()]
    assert [values for _, values in answers] == [table.to_pydict()] * 2 * len(present) + [None, None]
    assert answers[-1][0].startswith("There is no file at s3a://store/absent.csv")
    assert SECRET not in out + err
