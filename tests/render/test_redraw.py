from pathlib import Path

import pytest

import treegauge
from treegauge.errors import UserError
from treegauge.output.schemas import FORMAT_VERSION
from treegauge.render.page import draw_page
from treegauge.spark.storage import Place, locate

from . import made_up


def redraw(output, run_id):
    return locate(treegauge.report(output.path, run_id=run_id))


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
    with pytest.raises(UserError, match="No space"):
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


def test_the_index_lists_every_run_and_links_those_with_a_report(show, screen, tmp_path):
    made_up.half_year(tmp_path)
    made_up.store(made_up.run_tables("forest", made_up.figures("oob", r2=0.5), response="<b>price", day=-1), tmp_path)
    stored(tmp_path, "newer", day=-2, response="other", format_version=FORMAT_VERSION + 1)
    for run_id in "2026-02", "2026-06":
        treegauge.report(tmp_path, run_id=run_id)
    shown = show(tmp_path / "index.html", **screen)
    assert shown.page.locator("h2").all_inner_texts() == ["Gain: churn", "Random forest: <b>price", "Gain: other"]
    assert [row[0] for row in shown.cells("tbody")] == [*(f"2026-0{n}" for n in range(6, 0, -1)), "r1", "newer"]
    links = shown.page.locator("td a").evaluate_all("links => links.map(link => link.href)")
    assert links == [(tmp_path / "files" / run_id / "report.html").as_uri() for run_id in ("2026-06", "2026-02")]
    assert "2026-06: AUC in region = west fell" in shown.text()
    shown.check()


@pytest.mark.parametrize(
    "put", [lambda file: file.write_text("<p>My own</p>"), Path.touch, Path.mkdir], ids=["page", "empty", "folder"]
)
def test_an_index_that_is_not_ours_is_a_refusal_before_anything_is_written(tmp_path, put):
    stored(tmp_path, "a")
    put(tmp_path / "index.html")
    before = {path: path.is_file() and path.read_bytes() for path in tmp_path.rglob("*")}
    with pytest.raises(UserError, match="not the index of runs that treegauge writes"):
        treegauge.report(tmp_path)
    assert {path: path.is_file() and path.read_bytes() for path in tmp_path.rglob("*")} == before
