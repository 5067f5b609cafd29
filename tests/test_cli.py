import os
import shlex
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

from treegauge.cli import execute
from treegauge.run import life as run

GAIN = "gain rows.csv --output new/out --response y --score s"


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("rows.csv").write_text("y,s\n1,.9\n1,.5\n0,.5\n0,.1\n")
    return lambda line: (execute(shlex.split(line)), *capsys.readouterr())


def test_help_loads_no_spark():
    script = "import sys, atexit; atexit.register(lambda: print({'pyspark', 'pandas', 'numba'} & set(sys.modules)));"
    script += "from treegauge.cli import main; main(['forest', '--help'])"
    shown = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert "--trees N" in shown and shown.endswith("set()\n")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("grain rows.csv", "invalid choice: 'grain'"),
        ("gain --tag a=b rows.csv --output out", "INPUT is missing"),
        ("gain rows.csv --response y --score s", "--output is required"),
        ("gain rows.csv --output out --score s", "--response is required"),
        (f"{GAIN} --quantile 5", "Did you mean '--quantiles'"),
        (f"{GAIN} more.csv", "Did not expect 'more.csv'"),
        (f"{GAIN} --quantiles many", "--quantiles: Input should be a valid integer"),
        (f"{GAIN} --fail-if 'acu<1'", "Did you mean 'auc'?\n"),
        (f"{GAIN} --fail-if 'r2<1'", "the gain job has no r2"),
        (f"{GAIN} --run-id ../up", "--run-id: use up to 200 letters"),
        (f"{GAIN} --output rows.csv/out", "Cannot write to"),
        (f"{GAIN} --work-dir rows.csv/work", "Give --work-dir"),
        ("forest rows.csv --output out --response y --trees 100001", "100000"),
        ("score rows.csv --output . --model m --replace", "overlaps the input"),
        ("report .", "There is no finished run"),
    ],
)
def test_a_mistake_is_one_line_before_spark_starts(command, monkeypatch, line, message):
    monkeypatch.setattr(run, "open_session", None)
    status, out, err = command(line)
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert message in err
    assert os.listdir() == ["rows.csv"]


def test_a_mistake_in_the_data_leaves_nothing(spark, command):
    status, out, err = command(f"{GAIN} --event 7 --quiet")
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert os.listdir() == ["rows.csv"]


def test_the_command_line_wins_over_the_config_and_a_check_exits_with_3(spark, command):
    Path("job.toml").write_text('input = "rows.csv"\noutput = "out"\nresponse = "y"\nscore = "s"\nrun-id = "file"\n')
    status, out, err = command("gain --config job.toml --run-id line --fail-if 'auc<0.9' --no-report")
    assert status == 3 and "0.875" in out and err.endswith("auc is 0.875 for the event '1'.\n")
    assert list(pd.read_parquet("out/runs").run_id) == ["line"]
    assert not Path("out/files").exists()
    out = Path("out").absolute()
    assert command("report out")[:2] == (0, f"Report: {out}/files/line/report.html\nAll runs: {out}/index.html\n")


def test_a_crash_exits_with_1_and_shows_no_secret(command, monkeypatch):
    def crash(master, remote, conf, *_):
        raise RuntimeError(f"{conf} at {remote}")

    monkeypatch.setattr(run, "open_session", crash)
    status, _, err = command(f"{GAIN} --conf fs.secret.key=hunter2 --remote 'sc://127.0.0.1/;token=hunter3'")
    assert status == 1 and "Traceback" in err and "hunter" not in err


def test_an_input_that_is_no_path_is_a_mistake(spark, tmp_path, capsys):
    (tmp_path / "job.toml").write_text('input = 5\nresponse = "y"\n')
    assert execute(["forest", "--config", str(tmp_path / "job.toml"), "--output", str(tmp_path / "out")]) == 2
    assert "Give a Spark, pandas or Polars DataFrame, an Arrow table, a path" in capsys.readouterr().err
