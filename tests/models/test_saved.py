"""A saved model scores as it did when it was grown, and a damaged one is refused before any work."""

import hashlib
import json
import pickle
import re
import shutil
from pathlib import Path

import duckdb
import joblib
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pandas.testing import assert_frame_equal

import treegauge
from tests.conftest import session_conf
from tests.models.made_up import INPUTS, made_up, scored
from treegauge.cli import execute
from treegauge.errors import UserError
from treegauge.models import saved
from treegauge.models.manifest import digest

pytestmark = pytest.mark.usefixtures("spark")

STORED = Path(__file__).parent / "format_1"
TABLE = made_up().assign(part=lambda rows: np.where(rows.row % 3, "train", "test"))
SPLITS, LEVELS = "splits/part-00000.parquet", "levels/part-00000.parquet"


@pytest.mark.parametrize(
    ("job", "options"),
    [
        (treegauge.forest, {"response": "amount", "trees": 12}),
        (treegauge.forest, {"response": "band", "task": "classification", "trees": 12}),
        (treegauge.tree, {"response": "answer", "costs": ["sale:walked=4"]}),
    ],
)
def test_a_saved_model_scores_exactly_as_in_its_run(tmp_path, monkeypatch, job, options):
    common = {"id": "row", "split": "part", "run_id": "r", "no_report": True, "quiet": True, "output": tmp_path}
    run = job(TABLE, predictors=INPUTS, save_model=True, save_predictions=True, **common, **options)
    in_run = pd.read_parquet(tmp_path / "files/r/predictions").sort_values("row")
    in_run = in_run[in_run.validation.str.startswith("test")].reset_index(drop=True)
    rows = TABLE[TABLE.part == "test"]
    from_result = scored(rows, run)
    run.close()
    assert_frame_equal(from_result, in_run[from_result.columns], check_exact=True, check_dtype=False)
    # As a large one is: checked and copied by tasks.
    monkeypatch.setattr(saved, "_SMALL_BYTES", 0)
    assert_frame_equal(scored(rows, tmp_path / "files/r/model"), from_result, check_exact=True)


@pytest.mark.parametrize("name", ["tree", "forest"])
def test_models_in_format_1_score_as_they_always_have(name):
    expected = pd.read_parquet(STORED / f"{name}.predictions.parquet")
    assert_frame_equal(scored(STORED / "rows.parquet", STORED / name), expected, check_exact=True)


@pytest.fixture
def model(tmp_path):
    return shutil.copytree(STORED / "tree", tmp_path / "model")


def refusal(model, tmp_path, capsys, data=STORED / "rows.parquet"):
    """The command's one message."""
    assert execute(["score", str(data), "--model", str(model), "--output", str(tmp_path / "out"), "--quiet"]) == 2
    assert not (tmp_path / "out").exists()
    (message,) = capsys.readouterr().err.strip().splitlines()
    return message


@pytest.mark.parametrize("name", ["model.json", SPLITS, LEVELS, "cuts.parquet", "leaves.parquet"])
def test_a_truncated_or_missing_file(model, tmp_path, capsys, name):
    (model / name).write_bytes((model / name).read_bytes()[:-20])
    assert f"{name} is cut short" in refusal(model, tmp_path, capsys)
    (model / name).unlink()
    assert f"{name} is missing" in refusal(model, tmp_path, capsys)


def test_a_task_finds_the_damage_in_a_large_forest(tmp_path, capsys, monkeypatch):
    model = shutil.copytree(STORED / "forest", tmp_path / "model")
    content = bytearray((model / SPLITS).read_bytes())
    content[100] ^= 1
    (model / SPLITS).write_bytes(content)
    monkeypatch.setattr(saved, "_SMALL_BYTES", 0)
    assert f"{SPLITS} was altered" in refusal(model, tmp_path, capsys)


@pytest.mark.parametrize(("change", "message"), [({"format_version": 3}, "Upgrade"), ({"classes": ["a"]}, "altered")])
def test_a_newer_or_altered_manifest(model, tmp_path, capsys, change, message):
    (model / "model.json").write_text(json.dumps(json.loads((model / "model.json").read_text()) | change))
    assert message in refusal(model, tmp_path, capsys)


@pytest.mark.parametrize(
    ("name", "column", "row", "value", "fault"),
    [
        (SPLITS, "left_child", 0, 10**6, "children do not follow"),
        (SPLITS, "left_child", 0, -1, "children do not follow"),
        (SPLITS, "left_child", 0, 0, "no single parent"),
        (SPLITS, "predictor", 0, 4, "names no predictor"),
        (SPLITS, "cut", 0, 70_000, "names no threshold"),
        (SPLITS, "on_levels", 0, True, "does not suit"),
        (SPLITS, "surrogate", -1, 1, "surrogate does not follow"),
        (SPLITS, "surrogate", 0, 10**6, "surrogate does not follow"),
        (SPLITS, "value_0", 0, np.inf, "not finite"),
        (LEVELS, "level", -1, 99, "names no level"),
        (LEVELS, "split", 0, -1, "has no split"),
        ("cuts.parquet", "threshold", 1, -np.inf, "out of order"),
        ("leaves.parquet", "predicted_class", 0, 2, "names no class"),
    ],
)
def test_bad_indices_are_found_even_under_matching_digests(model, name, column, row, value, fault):
    table = pq.read_table(model / name)
    values = table[column].to_pylist()
    values[row] = value
    field = table.schema.field(column)
    pq.write_table(
        table.set_column(table.column_names.index(column), field, pa.array(values, field.type)), model / name
    )
    record, content = json.loads((model / "model.json").read_text()), (model / name).read_bytes()
    record["files"][name] = {"bytes": len(content), "sha256": hashlib.sha256(content).hexdigest()}
    del record["sha256"]
    (model / "model.json").write_text(json.dumps(record | {"sha256": digest(record)}))
    with pytest.raises(UserError, match=fault):
        treegauge.load_model(model)


class LeavesAMark:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


@pytest.mark.parametrize(
    "write",
    [
        lambda item, path: path.write_bytes(pickle.dumps(item)),
        lambda item, path: joblib.dump(item, path, compress=3),
        lambda item, path: path.write_bytes(pickle.dumps(item, protocol=0)),
    ],
)
def test_a_pickle_is_never_opened(tmp_path, capsys, write):
    write(LeavesAMark(tmp_path / "ran"), tmp_path / "model.json")
    message = refusal(tmp_path / "model.json", tmp_path, capsys)
    assert "pickle" in message
    assert not (tmp_path / "ran").exists()


def test_a_table_that_lacks_a_predictor_or_has_it_in_another_type(tmp_path, capsys):
    rows, data = pd.read_parquet(STORED / "rows.parquet"), tmp_path / "rows.parquet"
    for changed, message in [
        (rows.rename(columns={"noise": "noisy"}), "lacks 'noise', which the model needs. Did you mean 'noisy'?"),
        (rows.assign(noise="loud"), "takes 'noise' as numbers, but it holds string"),
        (rows.assign(colour=1), "takes 'colour' as labels"),
    ]:
        changed.to_parquet(data)
        assert message in refusal(STORED / "forest", tmp_path, capsys, data)


def test_the_manuals_query_reads_a_model():
    manual = (Path(__file__).parents[2] / "docs" / "models.md").read_text()
    query = manual.split("```sql\n")[1].split("```")[0].replace("MODEL", str(STORED / "forest"))
    roots = duckdb.sql(query).df()
    assert roots.tree.tolist() == [0, 1, 2]
    assert set(roots.name) <= set(INPUTS)


def test_a_model_without_thresholds_is_saved_whole(spark, tmp_path):
    table = pd.DataFrame({"colour": ["red", "blue"] * 10, "y": [1.0, 3.0, 1.5, 3.5] * 5})
    result = treegauge.forest(
        table, response="y", trees=3, quiet=True, save_model=True, run_id="levels", output=tmp_path, no_report=True
    )
    scored = [
        treegauge.score(table, model=model, quiet=True).to_pandas("predictions")
        for model in (result, tmp_path / "files/levels/model")
    ]
    pd.testing.assert_frame_equal(*scored)


def test_a_run_that_saved_no_model(tmp_path, capsys):
    runs = tmp_path / "runs"
    treegauge.forest(TABLE.head(30), response="amount", trees=2, run_id="r", output=runs, no_report=True, quiet=True)
    for model in (runs, runs / "files/r", runs / "files/r/model"):
        assert re.search(r"saved (no|a) model\. .*--save-model", refusal(model, tmp_path, capsys))


def test_format_1_takes_an_instant_in_utc_as_it_always_has(spark):
    stored = Path(__file__).parents[1] / "released/format_1"
    model, rows = stored / "runs/files/regression/model", pd.read_parquet(stored / "new_rows.parquet")
    rows = rows.assign(row=rows.customer, joined=pd.to_datetime(rows.joined, utc=True))
    with session_conf(spark, {"spark.sql.session.timeZone": "America/New_York"}):
        found = scored(rows, model)
    expected = pd.read_parquet(stored / "scores/regression").sort_values("customer")
    assert found.prediction.tolist() == expected.prediction.tolist()
