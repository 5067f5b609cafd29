from pathlib import Path

from pyarrow import fs
from pyspark import SparkFiles

from treegauge.spark.executor_cache import open_cached
from treegauge.spark.session import OWN_WORKERS
from treegauge.spark.storage import Place


def test_a_remote_file_is_fetched_once_and_kept_until_the_next_run(tmp_path, monkeypatch):
    monkeypatch.setattr(SparkFiles, "getRootDirectory", lambda: str(tmp_path / "executor"))
    monkeypatch.setenv(OWN_WORKERS, "1")
    store = fs.SubTreeFileSystem(str(tmp_path), fs.LocalFileSystem())
    for run in ("first", "second"):
        (tmp_path / run).mkdir()
        (tmp_path / run / "trees").write_text(run)
        file = Place(f"s3://{run}/trees", f"{run}/trees", store)
        for _ in range(2):
            with open_cached(file) as stream:
                assert stream.read() == run.encode()
            (tmp_path / run / "trees").unlink(missing_ok=True)
        assert [*map(Path.read_text, (tmp_path / "executor").rglob("trees"))] == [run]
