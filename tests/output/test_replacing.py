"""Whenever a move fails or dies, the old result or the new one is whole. Stores differ in how they move."""

import itertools
import shutil
from pathlib import Path

import pandas as pd
import pytest
from pyarrow import fs

import treegauge
from treegauge.output import parts
from treegauge.spark.storage import Place

pytestmark = pytest.mark.usefixtures("spark", "stored")

GAIN = {"response": "churned", "score": "risk", "quiet": True}
MODEL = "runs/files/tree/model"


class Store(fs.FSSpecHandler):
    """Local files behind the rules of a store. Each change to them is a step, which may fail."""

    def __init__(self, can_move=True):
        self.local, self.can_move, self.steps, self.fails = fs.LocalFileSystem(), can_move, 0, lambda step: False

    def step(self):
        self.steps += 1
        if self.fails(self.steps):
            raise OSError("the store is down")

    def get_type_name(self):
        return "store"

    def get_file_info(self, paths):
        return self.local.get_file_info(paths)

    get_file_info_selector = get_file_info

    def create_dir(self, path, recursive):
        self.local.create_dir(path)

    def open_input_file(self, path):
        return self.local.open_input_file(path)

    def open_output_stream(self, path, metadata):
        return self.local.open_output_stream(path, compression=None)

    def move(self, source, target):
        if not self.can_move:
            raise NotImplementedError("Move() is not implemented without Hierarchical Namespace support")
        self.change("move", source, target)

    def copy_file(self, source, target):
        self.change("copy_file", source, target)

    def delete_file(self, path):
        self.change("delete_file", path)

    def delete_dir(self, path):
        self.change("delete_dir", path)

    def change(self, how, *paths):
        self.step()
        getattr(self.local, how)(*paths)


def on(store, monkeypatch):
    def locate(location):
        path = str(Path(location).absolute())
        return Place(f"file://{path}", path, fs.PyFileSystem(store))

    monkeypatch.setattr("treegauge.run.result.locate", locate)


def published(files):
    return {path: content for path, content in files.items() if "_staging" not in path}


@pytest.mark.parametrize(("can_move", "dies"), [(True, True), (False, True), (False, False)])
def test_a_run_is_whole_whichever_step_fails(monkeypatch, snapshot, can_move, dies):
    """After a death nothing more is done, as when every later step fails."""
    monkeypatch.setattr("treegauge.run.result.draw_page", lambda *_: "<p>Run a, finished again</p>")
    result = treegauge.gain("rows.parquet", **GAIN, run_id="a").write("old")
    Path("old/files/a/report.html").write_text("<p>Run a, finished early</p>")
    other = treegauge.gain("rows.parquet", **GAIN, run_id="b", no_report=True)
    outcomes = set()
    for doomed in itertools.count(1):
        shutil.rmtree("out", ignore_errors=True)
        old = snapshot(shutil.copytree("old", "out"))
        store = Store(can_move)
        store.fails = lambda step, doomed=doomed: step >= doomed if dies else step == doomed
        with monkeypatch.context() as patch:
            on(store, patch)
            try:
                result.write("out", replace=True)
            except (OSError, treegauge.UserError) as error:
                assert "the store is down" in str(error)
        if dies:
            for lease in Path("out/_staging").glob("*/*.lease"):
                lease.unlink()
            other.write("out")
        found = {path: content for path, content in published(snapshot("out")).items() if "run=b" not in path}
        outcomes.add(is_old := found == old)
        if not is_old:
            assert sorted(Path(path).parent for path in found) == sorted(Path(path).parent for path in old)
            assert not found.items() & old.items()
        if store.steps < doomed:
            break
    assert outcomes == {True, False} and doomed > 10


@pytest.mark.parametrize("doomed", range(4))
def test_predictions_are_whole_after_a_failed_move(monkeypatch, snapshot, doomed):
    before, plain, moves = snapshot("scores"), Place.move_to, itertools.count()

    def move_to(source, target):
        if ("_staging" in source.path) != ("_staging" in target.path) and next(moves) == doomed:
            raise OSError("the disk is gone")
        plain(source, target)

    monkeypatch.setattr(Place, "move_to", move_to)
    with pytest.raises(OSError, match="the disk is gone"):
        treegauge.score("rows.parquet", model=MODEL, output="scores/tree", replace=True, quiet=True)
    assert snapshot("scores") == before


def test_a_late_task_changes_nothing_that_is_published(monkeypatch):
    """Just before the move, each try writes its file once more, and another beside it."""
    plain_move, plain_list, tried = Place.move_to, Place.files_below, []

    def move_to(source, target):
        tried.extend([Path(source.path)] * ("_tries" in source.path))
        plain_move(source, target)

    def files_below(folder):
        for file in tried if folder.name == "new" else ():
            file.parent.mkdir(parents=True, exist_ok=True)
            for name in (file.name, f"part-{'b' * 32}.parquet"):
                file.with_name(name).write_bytes(b"cut short")
        return plain_list(folder)

    monkeypatch.setattr(Place, "move_to", move_to)
    monkeypatch.setattr(Place, "files_below", files_below)
    options = {"trees": 3, "save_model": True, "save_predictions": True, "no_report": True, "quiet": True}
    treegauge.forest("rows.parquet", response="churned", output="out", run_id="a", **options)
    assert {"model", "predictions"} == {file.parents[2].name for file in tried}
    assert not [file for file in Path("out").rglob("*") if file.is_file() and file.read_bytes() == b"cut short"]
    assert len(pd.read_parquet("out/files/a/predictions")) == 240
    assert len(treegauge.score("new_rows.parquet", model="out/files/a/model", quiet=True).to_arrow("predictions")) == 80


def test_a_large_partition_becomes_several_files(monkeypatch):
    monkeypatch.setattr(
        parts, "each_partition", lambda frame, work: [work(iter(frame.frame().toArrow().to_batches(1)))]
    )
    monkeypatch.setattr(parts, "_ROW_GROUP_BYTES", 1)
    treegauge.score("new_rows.parquet", model=MODEL, id="customer", output="s", quiet=True)
    assert len(list(Path("s").glob("part-*"))) == 3
    assert sorted(pd.read_parquet("s").customer) == list(range(80))
