import copy
import gc
import os
import shutil
import stat
import subprocess
import sys
import tempfile
import time
import uuid
from contextlib import suppress
from pathlib import Path

import pandas as pd
import pytest

import treegauge
from treegauge import UserError
from treegauge.output import attempts
from treegauge.spark import sharing

pytestmark = pytest.mark.usefixtures("spark", "stored")

GAIN = {"response": "churned", "score": "risk", "quiet": True, "no_report": True}
NOBODY = 65534


def grow(**options):
    return treegauge.forest("rows.parquet", response="spend", trees=2, quiet=True, **{"work_dir": "work"} | options)


def mode(path):
    return stat.S_IMODE(os.stat(path).st_mode)


def holds(file, mark, since):
    with suppress(OSError):
        return file.stat().st_mtime >= since and mark.encode() in file.read_bytes()


def test_the_rows_are_private_and_a_dropped_result_frees_them():
    result = grow()
    [folder] = Path("work").iterdir()
    assert {mode(path) for path in (folder, *folder.rglob("*")) if path.is_dir()} == {0o700}
    del result
    assert not folder.exists()


def test_local_sparks_shuffle_folder_is_private(spark):
    temporary = spark.sparkContext._jvm.java.lang.System.getProperty("java.io.tmpdir")
    mark = uuid.uuid4().hex
    rows = spark.range(9).selectExpr(f"concat('{mark}', id)").repartition(2)
    started = time.time() - 2
    rows.collect()
    fresh = [file for file in Path(temporary).glob("*/blockmgr-*/*/*.data") if holds(file, mark, started)]
    assert {mode(file.parents[2]) for file in fresh} == {0o700}


def test_a_model_keeps_its_folder_until_it_is_dropped():
    model = grow().model
    gc.collect()
    scored = treegauge.score("rows.parquet", model=model, quiet=True)
    del model
    assert len(scored.to_arrow("predictions")) == 240
    del scored
    gc.collect()
    assert os.listdir("work") == []


def test_a_copy_of_a_model_outlives_the_folder():
    model = copy.copy(grow().model)
    gc.collect()
    assert os.listdir("work") == [] and len(model.predict(pd.read_parquet("rows.parquet"))) == 240


def test_frames_outlive_their_results():
    own = grow().predictions.select("prediction")
    scored = treegauge.score("rows.parquet", model=grow().model, quiet=True).predictions.select("prediction")
    gc.collect()
    assert len(own.union(scored).toArrow()) == 480


def test_a_closed_result_says_so():
    with grow() as result:
        model, predictions = result.model, result.predictions
    for use in (
        lambda: result.model,
        lambda: result.predictions,
        lambda: model.predict(pd.read_parquet("rows.parquet")),
        lambda: result.to_pandas("predictions"),
        lambda: treegauge.score("rows.parquet", model=model),
        lambda: treegauge.score("rows.parquet", model=result, quiet=True),
    ):
        with pytest.raises(UserError, match=r"was closed.*save_model=True"):
            use()
    with pytest.raises(Exception, match="was closed"):
        predictions.toArrow()
    assert result.importance.count() == len(result.to_pandas("importance")) > 0


def test_any_run_clears_what_the_dead_left_and_no_more(snapshot):
    with subprocess.Popen([sys.executable, "-c", ""]) as process:
        pass
    live = attempts.new_attempt()
    dead, far = live.replace(f"-p{os.getpid()}-", f"-p{process.pid}-"), "h00000000-p1-00000000"
    places = ["work/treegauge-work-12345678-{}/x", "out/_staging/b/{}/x", "out/_staging/c/treegauge-work-12345678-{}/x"]
    kept = [place.format(owner) for place in places for owner in (live, far)] + [f"out/_staging/b/my-{dead}/x"]
    for path in (*kept, *(place.format(dead) for place in places), f"out/_staging/d/{dead}/x"):
        Path(path).parent.mkdir(parents=True)
        Path(path).touch()
    treegauge.gain("rows.parquet", **GAIN, output="out", work_dir="work")
    assert sorted(snapshot("work") | snapshot("out/_staging")) == sorted(kept)
    assert not Path("out/_staging/d").exists()


@pytest.mark.skipif(os.geteuid() != 0, reason="Only root can act as another user.")
@pytest.mark.parametrize(
    ("group", "parent", "opened"), [(0, 0o755, 0o710), (NOBODY, 0o755, 0o711), (NOBODY, 0o700, None)]
)
def test_executors_of_another_user_get_no_more_than_they_need(monkeypatch, request, group, parent, opened):
    def as_another_user(spark, work, items):
        groups, own = os.getgroups(), os.getegid()
        os.setgroups([])
        os.setegid(group)
        os.seteuid(NOBODY)
        try:
            return list(map(work, items))
        finally:
            os.seteuid(0)
            os.setegid(own)
            os.setgroups(groups)

    monkeypatch.setattr(sharing, "shares_our_disk", lambda spark: False)
    monkeypatch.setattr(sharing, "fan_out", as_another_user)
    work = Path(tempfile.mkdtemp(dir="/tmp"))
    request.addfinalizer(lambda: shutil.rmtree(work))
    work.chmod(parent)
    if opened is None:
        with pytest.raises(UserError, match=r"executors cannot write to.*work_dir"):
            grow(work_dir=work)
        assert os.listdir(work) == []
        return
    with grow(work_dir=work):
        [folder] = work.iterdir()
        assert mode(folder) == opened
        inner = [path for path in folder.rglob("*") if path.is_dir()]
        as_another_user(None, lambda path: (path / "theirs").touch(), inner)
        with pytest.raises(PermissionError):
            as_another_user(None, os.listdir, [folder])
