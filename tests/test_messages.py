"""What a Python caller is told, and what no one is told."""

import json

import pandas as pd
import pytest
from pyspark.sql import functions as F

import treegauge
from treegauge import UserError
from treegauge.cli import execute
from treegauge.redaction import redact
from treegauge.settings.keywords import as_keywords

pytestmark = pytest.mark.usefixtures("spark")

ROWS = pd.DataFrame({"y": [1, 1, 0, 0], "s": [0.9, 0.5, 0.5, 0.1]})
GAIN = {"response": "y", "score": "s", "quiet": True, "no_report": True}


@pytest.mark.parametrize(
    ("message", "worded"),
    [
        ("Give another --run-id, or --replace.", "Give another `run_id`, or replace=True."),
        ("Add --task regression, or leave --event out.", "Add task='regression', or leave `event` out."),
        ("--importance-rows 0 uses all; --bag-size 1.0 too.", "importance_rows=0 uses all; bag_size=1.0 too."),
        ("The model's --by 'a --seed b' isn't --score COL.", "The model's by='a --seed b' isn't score=COL."),
        ('"it\'s --seed" in /a/--seed or x--seed; spark-submit --archives.', None),
    ],
)
def test_options_become_keywords(message, worded):
    assert as_keywords(message) == (worded or message)


def test_errors_and_notes_name_keywords_and_keep_the_users_text(tmp_path):
    with pytest.raises(UserError, match=r"^`trees`: "):
        treegauge.forest(ROWS, response="y", trees=0)
    with pytest.raises(UserError, match=r"/a --seed b\.csv"):
        treegauge.gain(tmp_path / "a --seed b.csv", **GAIN)
    with pytest.raises(UserError, match=r"`event`.* '--seed'|event='--seed'"):
        treegauge.gain(ROWS, **GAIN, event="--seed")
    with pytest.raises(treegauge.CheckFailed, match=r"^fail_if='auc<1' holds") as failure:
        treegauge.gain(ROWS, **GAIN, fail_if="auc<1", output=tmp_path)
    with pytest.raises(UserError, match=r"`run_id`, or replace=True"):
        failure.value.result.write(tmp_path)
    with pytest.raises(UserError, match=r"a job's `output` named"):
        treegauge.report(tmp_path / "gain")
    notes = " ".join(treegauge.tree(ROWS, response="y", no_validation=True, quiet=True).notes)
    assert "`min_split`" in notes and "--" not in notes


@pytest.mark.parametrize(
    ("theirs", "ours"), [("n_estimators", "trees"), ("random_state", "seed"), ("target", "response")]
)
def test_other_libraries_names_point_to_ours(theirs, ours, capsys):
    with pytest.raises(UserError, match=f"called '{ours}'"):
        treegauge.forest(ROWS, **{theirs: 1})
    assert execute(["forest", "in", f"--{theirs.replace('_', '-')}", "1"]) == 2
    assert f"called --{ours}" in capsys.readouterr().err


def test_a_column_is_given_by_its_name():
    for value in (ROWS.y, ROWS.y[:1], ROWS.y.to_numpy(), ROWS[["y"]], F.col("y")):
        with pytest.raises(UserError, match=f"`response` takes a column's name, not the {type(value).__name__}"):
            treegauge.forest(ROWS, response=value)
    for options in ({"predictors": [F.col("s")]}, {"by": F.col("s")}, {"where": F.col("s") > 0}):
        with pytest.raises(UserError, match="not the Column itself"):
            treegauge.forest(ROWS, response="y", **options)


def test_what_is_no_path_or_a_bad_one(tmp_path):
    result = treegauge.gain(ROWS, **GAIN)
    with pytest.raises(UserError, match=r"result\.write"):
        treegauge.report(result)
    with pytest.raises(UserError, match="no path"):
        result.write(None)
    (tmp_path / "file").touch()
    (tmp_path / "folder.svg").mkdir()
    chart = result.plot("gain")
    for path in (tmp_path / "file/a.svg", tmp_path / "folder.svg", tmp_path / "a.gif", None):
        with pytest.raises(UserError, match=r"Give|End the name"):
            chart.save(path)


def test_only_secrets_are_hidden_in_a_run(tmp_path):
    (tmp_path / "d1/year=2024").mkdir(parents=True)
    ROWS.to_parquet(tmp_path / "d1/year=2024/a.parquet")
    glob = f"file://{tmp_path}/d?/year=2024/*.parquet"
    conf = {"x.secret": "true", "x.auth.type": "construed", "x.password": "hunter2"}
    run = treegauge.gain(glob, **GAIN, conf=conf, tag={"a": "true construed hunter2"}).to_pandas("runs").iloc[0]
    assert run.source == glob and json.loads(run.tags) == {"a": "true construed ***"}


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("s3://b/part-?/year=2024/*.parquet", None),
        ("s3://b/da?e=2024/a;b=1/x", None),
        ("hdfs://host:8020/user/a@b/x", None),
        ("s3://b/part-?/a=1?region=r&scheme=http", "s3://b/part-?/a=1?***"),
        ("abfss://c@a.dfs.core.windows.net/x?sv=1&sig=a/b", "abfss://c@a.dfs.core.windows.net/x?***"),
        ("s3://me:a/b@store/x?session_token=t", "s3://***@store/x?***"),
        ("sc://host/;anything=t", "sc://host/;***"),
    ],
)
def test_a_wildcard_is_no_parameter(text, shown):
    assert redact(text) == (shown or text)
