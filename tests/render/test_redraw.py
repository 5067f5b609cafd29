import pytest

from treegauge.errors import UserError
from treegauge.output.schemas import FORMAT_VERSION
from treegauge.render.page import draw_page, redraw
from treegauge.spark.storage import Place, locate

from . import made_up


def stored(folder, run_id, **about):
    tables = made_up.run_tables("gain", made_up.four_nodes(), run_id=run_id, **about)
    made_up.store(tables, folder)
    return tables


def test_the_latest_run_is_drawn_as_it_was_at_first(tmp_path):
    stored(tmp_path, "b", day=1)
    latest, output = stored(tmp_path, "007", day=2), locate(str(tmp_path))
    assert redraw(output, None).path == str(tmp_path / "files/007/report.html")
    assert (tmp_path / "files/007/report.html").read_text(encoding="utf-8") == draw_page(latest, output)
    assert b"Run b, finished 2026-03-02" in redraw(output, "b").read_bytes()


def test_a_failed_write_leaves_the_old_report_and_nothing_else(tmp_path, monkeypatch):
    stored(tmp_path, "a")
    report = redraw(locate(str(tmp_path)), None)
    before, write = report.read_bytes(), Place.write_bytes

    def fill_the_disk(place, content):
        write(place, content[:100])
        raise OSError("No space left on device")

    monkeypatch.setattr(Place, "write_bytes", fill_the_disk)
    with pytest.raises(OSError, match="No space"):
        redraw(locate(str(tmp_path)), None)
    assert report.parent.children() == [report]
    assert report.read_bytes() == before


@pytest.mark.parametrize("name", ["absent", "unfinished", "file.txt"])
def test_there_must_be_a_finished_run(tmp_path, name):
    (tmp_path / "file.txt").write_text("text")
    (tmp_path / "unfinished/runs/run=a").mkdir(parents=True)
    before = set(tmp_path.rglob("*"))
    with pytest.raises(UserError, match="no finished run in"):
        redraw(locate(str(tmp_path / name)), None)
    assert set(tmp_path.rglob("*")) == before


def test_an_unknown_id_and_a_newer_format_are_refused(tmp_path):
    stored(tmp_path, "march", format_version=FORMAT_VERSION + 1)
    with pytest.raises(UserError, match="Did you mean 'march'"):
        redraw(locate(str(tmp_path)), "marhc")
    with pytest.raises(UserError, match="Upgrade treegauge"):
        redraw(locate(str(tmp_path)), None)
