"""A Delta table on a moto server, whose endpoint and keys only the URI gives."""

import pyarrow as pa
import pytest
from deltalake import DeltaTable, write_deltalake
from pyarrow import fs

import treegauge

pytestmark = pytest.mark.cluster


def test_the_parameters_of_the_uri_reach_a_delta_table(spark, tmp_path, monkeypatch):
    from moto.server import ThreadedMotoServer

    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    rows = pa.table({"x": [0.1, 0.9, 0.4], "y": [0, 1, 0], "k": ["a", "b", "b"]})
    for _ in range(2):
        write_deltalake(tmp_path, rows, partition_by="k", mode="overwrite")
    DeltaTable(tmp_path).create_checkpoint()
    write_deltalake(tmp_path, rows.slice(1), mode="append")
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    try:
        reach = f"endpoint_override=127.0.0.1:{server.get_host_and_port()[1]}&scheme=http&region=us-east-1"
        store, path = fs.FileSystem.from_uri(f"s3://dummy:hunter2@lake/t?{reach}&allow_bucket_creation=true")
        store.create_dir(path)
        fs.copy_files(str(tmp_path), path, destination_filesystem=store)
        with treegauge.gain(
            f"s3://dummy:hunter2@lake/t?{reach}", response="y", score="x", by="k", quiet=True
        ) as result:
            runs = result.to_pandas("runs")
        assert runs.rows_used[0] == 5
        assert "hunter2" not in runs.to_csv()
        with pytest.raises(treegauge.UserError, match="a Delta table"):
            treegauge.gain(f"s3://dummy:hunter2@lake/t/k=b?{reach}", response="y", score="x", quiet=True)
    finally:
        server.stop()
