import inspect
import json

import pandas as pd
import pytest

import treegauge

ROWS = pd.DataFrame({"y": [1, 1, 0, 0, None], "s": [0.9, 0.5, 0.5, 0.1, 0.3]})


@pytest.fixture(scope="module")
def result(spark):
    with treegauge.gain(ROWS, response="y", score="s", run_id="007", tag={"team": "risk"}, fail_if="auc<0.9") as result:
        yield result


def test_tables_are_spark_frames_and_pandas_alike(result):
    assert result.tables == ["runs", "gain", "gain_quantiles", "metrics"]
    frame, table = result.gain, result.to_pandas("gain")
    assert frame.columns == list(table.columns) and frame.columns[0] == "run_id"
    assert sorted(row.threshold for row in frame.collect()) == sorted(table.threshold) == [0.1, 0.5, 0.9]
    run = result.runs.first()
    assert (run.run_id, run.rows_read, run.rows_used, json.loads(run.tags)) == ("007", 5, 4, {"team": "risk"})
    assert json.loads(run.notes) == result.notes != []
    with pytest.raises(AttributeError, match="no importance table"):
        _ = result.importance


def test_a_result_draws_itself(result):
    assert result.plot("gain").svg().startswith("<svg")
    assert "<iframe" in result._repr_html_()


def test_a_failed_check_is_raised_after_writing(result, tmp_path):
    with pytest.raises(treegauge.CheckFailed, match=r"auc is 0\.875") as failure:
        result.write(tmp_path)
    assert failure.value.result is result and len(result.failed_checks) == 1
    assert sorted(path.name for path in tmp_path.iterdir()) == ["files", "gain", "gain_quantiles", "metrics", "runs"]
    assert treegauge.report(tmp_path) == str(tmp_path / "files/007/report.html")
    with pytest.raises(treegauge.UserError, match="finished already"):
        result.write(tmp_path)


def test_a_failure_to_draw_loses_no_results(result, tmp_path, monkeypatch):
    monkeypatch.setattr("treegauge.run.result.draw_page", lambda *_: 1 / 0)
    with pytest.raises(treegauge.CheckFailed):
        result.write(tmp_path)
    [notes] = pd.read_parquet(tmp_path / "runs", partitioning=None).notes
    assert "The report was not drawn: division by zero" in notes
    assert len(pd.read_parquet(tmp_path / "gain")) == 3


def test_the_functions_show_their_keywords():
    assert inspect.signature(treegauge.forest).parameters["trees"].default == 300
    assert "trees: trees to grow (default: 300)" in treegauge.forest.__doc__
    with pytest.raises(treegauge.UserError, match="Did you mean 'trees'"):
        treegauge.forest(ROWS, response="y", tres=3)
