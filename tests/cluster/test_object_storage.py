"""Input, output and the work folder on S3: a moto server on this machine, which Spark has no connector for."""

import sys

import pyarrow.parquet as pq
import pytest
from pyarrow import fs

from .support import DRIVE, JOBS, TREEGAUGE, arguments, assert_same, environment, every_job, run, snapshot

pytestmark = pytest.mark.cluster

SECRET = "dummy-secret-of-the-store"


@pytest.fixture(scope="module")
def endpoint():
    from moto.server import ThreadedMotoServer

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
