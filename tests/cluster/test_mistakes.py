"""A platform that is set up wrongly gets one line that says how."""

import sys

import pytest

from .support import TREEGAUGE, environment, run

pytestmark = pytest.mark.cluster


@pytest.fixture
def refusal(tmp_path):
    def refusal(*options, **variables):
        (tmp_path / "rows.csv").write_text("y,x\n1,.9\n1,.5\n0,.5\n0,.1\n")
        command = [*TREEGAUGE, "forest", "rows.csv", "--response", "y", "--output", "out", "--quiet", *options]
        out, err = run(command, tmp_path, environment(**variables), status=2)
        assert (out, err.count("\n")) == ("", 1) and not (tmp_path / "out").exists()
        return err

    return refusal


@pytest.mark.parametrize(
    ("option", "value", "message"),
    [
        ("--master", "locl", "--master is not one"),
        ("--master", "local[two]", "--master is not one"),
        ("--remote", "http://127.0.0.1", "Write it as sc://"),
        ("--conf", "spark.driver.memory=plenty", "'plenty', which is no size"),
    ],
)
def test_an_option_that_spark_refuses(refusal, option, value, message):
    assert message in refusal(option, value)


def test_executors_without_the_libraries(refusal, tmp_path):
    # With few trees, the driver would need no executor.
    python, trees = str(tmp_path / "bare/bin/python"), ("--trees", "10000")
    assert "executors cannot start" in refusal(*trees, PYSPARK_PYTHON=python)
    run([sys.executable, "-m", "venv", "--without-pip", "bare"], tmp_path)
    assert "packed environment" in refusal(*trees, PYSPARK_PYTHON=python)
