"""Every kind of input, through Spark."""

import gzip
import json
from datetime import UTC, date, datetime
from decimal import Decimal
from uuid import UUID

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from pyarrow import orc, parquet

from treegauge.data.formats import columnar, splits, text, to_spark
from treegauge.data.sources import open_source
from treegauge.errors import UserError
from treegauge.settings.reading import Reading
from treegauge.spark.tasks import dealt

TABLE = pa.table(
    {
        "a.b `c`": ["007", "x, y", None],
        "whole": [2**53 + 1, None, -3],
        "größe": [0.1, 1.234, None],
        "flag": [True, None, False],
        "day": [date(2024, 1, 31), None, date(1999, 2, 1)],
    }
)
TYPES = ["string", "bigint", "double", "boolean", "date"]


def opened(spark, data, **options):
    return open_source(spark, data, Reading(**options))


def rows_of(source):
    return sorted(source.frame.toArrow().to_pylist(), key=repr)


def write_json_lines(table, path):
    path.write_text("".join(json.dumps(row, default=str) + "\n" for row in table.to_pylist()))


def write_csv(table, path):
    table.to_pandas(integer_object_nulls=True).to_csv(path, index=False)


def write_delta(table, path):
    from deltalake import write_deltalake

    write_deltalake(path, table.slice(0, 1))
    write_deltalake(path, table, mode="overwrite")


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("t.parquet", parquet.write_table),
        ("_t.parquet", parquet.write_table),
        ("t.orc", orc.write_table),
        ("t.csv", write_csv),
        ("t.jsonl", write_json_lines),
    ],
)
def test_every_format_gives_the_same_frame(spark, tmp_path, name, write):
    path = tmp_path / "my [files], {2} 100%" / name
    path.parent.mkdir()
    write(TABLE, path)
    source = opened(spark, path)
    assert source.frame.dtypes == list(zip(TABLE.column_names, TYPES, strict=True))
    assert rows_of(source) == sorted(TABLE.to_pylist(), key=repr)
    assert source.name == str(path)


def test_a_delta_table_gives_only_its_current_rows(spark, tmp_path):
    write_delta(TABLE, tmp_path)
    assert rows_of(opened(spark, tmp_path)) == sorted(TABLE.to_pylist(), key=repr)


def test_parquet_folders_keep_every_column(spark, tmp_path):
    for folder, values in {"k=1": {"a": [1]}, "k=2": {"a": [2], "b": ["x"]}}.items():
        (tmp_path / folder).mkdir()
        parquet.write_table(pa.table(values), tmp_path / folder / "part.parquet")
    (tmp_path / "README.md").write_text("notes")
    source = opened(spark, tmp_path)
    assert rows_of(source) == [{"a": 1, "b": None, "k": 1}, {"a": 2, "b": "x", "k": 2}]
    assert "README.md" in source.notes[0]


def test_parquet_with_nanoseconds(spark, tmp_path, monkeypatch):
    monkeypatch.setattr(columnar, "SMALL_BYTES", 0)
    moments = pa.array([1_000, 2_000], pa.timestamp("ns"))
    parquet.write_table(pa.table({"at": moments}), tmp_path / "t.parquet", row_group_size=1)
    assert rows_of(opened(spark, tmp_path)) == [{"at": datetime(1970, 1, 1, 0, 0, 0, micro)} for micro in (1, 2)]


@pytest.mark.parametrize("cells_in_a_plan", [0, 1_000], ids=["packed", "in the plan"])
def test_pandas_dtypes(spark, monkeypatch, cells_in_a_plan):
    monkeypatch.setattr(to_spark, "_CELLS_IN_A_PLAN", cells_in_a_plan)
    columns = {
        0: (pd.Categorical(["b", None]), ["b", None]),
        ("a", "b"): (pd.array([2**53 + 1, None], "Int64"), [2**53 + 1, None]),
        "unsigned": (np.array([2**64 - 1, 0], "uint64"), [Decimal(2**64 - 1), Decimal(0)]),
        "byte": (np.array([255, 0], "uint8"), [255, 0]),
        "half": (np.array([0.5, np.nan], "float16"), [0.5, None]),
        "arrow": (pd.array(["x", None], pd.ArrowDtype(pa.large_string())), ["x", None]),
        "flag": (pd.array([True, None], "boolean"), [True, None]),
        "ns": (pd.to_datetime(["2024-01-31 08:00:00.000001999", None]), [datetime(2024, 1, 31, 8, 0, 0, 1), None]),
        "zoned": (pd.to_datetime(["2024-01-31 08:00+01:00", None]), [datetime(2024, 1, 31, 7, tzinfo=UTC), None]),
        "binned": (pd.cut([1, np.nan], [0, 2]), ["(0, 2]", None]),
        "month": (pd.PeriodIndex(["2024-01", None], freq="M"), ["2024-01", None]),
        "sparse": (pd.arrays.SparseArray([0.0, 1.5]), [0.0, 1.5]),
        "mixed": ([1.5, "?"], [1.5, None]),
        "dates": ([date(2024, 1, 1), datetime(2024, 1, 1, 8)], [datetime(2024, 1, 1), datetime(2024, 1, 1, 8)]),
        "huge": ([10**20, 1], [str(10**20), "1"]),
        "uuid": ([UUID(int=1), None], [str(UUID(int=1)), None]),
        "nothing": ([None, None], [None, None]),
        "NA": (["NA", "na"], ["NA", "na"]),
    }
    data = pd.DataFrame({name: given for name, (given, _) in columns.items()}).set_index(pd.Index([1, 2], name="key"))
    found = opened(spark, data).frame.toArrow().sort_by("key").to_pydict()
    names = ["0", "a_b", *list(columns)[2:]]
    assert found == {"key": [1, 2]} | dict(zip(names, (expected for _, expected in columns.values()), strict=True))


def test_a_table_and_a_spark_frame(spark):
    frame = spark.range(2)
    frame.createOrReplaceTempView("input_rows")
    assert rows_of(opened(spark, "table:input_rows")) == [{"id": 0}, {"id": 1}]
    assert opened(spark, frame).frame is frame


def test_what_cannot_be_opened_says_why(spark, tmp_path):
    (tmp_path / "t.parquet").write_text("a,b\n1,2\n")
    for data, options, message in [
        (tmp_path / "absent.csv", {}, "no file at"),
        (tmp_path / "*.csv", {}, "no file at"),
        (tmp_path / "t.parquet", {}, "as Parquet.*--format"),
        (tmp_path, {"format": "delta"}, "not a Delta table"),
        ("table:no_such_table", {}, "Cannot read the table 'no_such_table'"),
        ("nostore://bucket/t.csv", {}, "no connector for nostore://"),
        ([1, 2], {}, "Cannot read a list"),
        (pd.DataFrame([[1, 2]], columns=["a", "a"]), {}, "named 'a'"),
    ]:
        with pytest.raises(UserError, match=message):
            opened(spark, data, **options)


def test_no_credential_reaches_a_message(spark):
    with pytest.raises(UserError) as raised:
        opened(spark, "nostore://me:hunter2@bucket/t.csv?token=hunter3")
    assert "hunter" not in str(raised.value)


@pytest.fixture(params=["Spark's splits", "byte ranges"])
def either_way(monkeypatch, request):
    if request.param == "byte ranges":
        monkeypatch.setattr(splits, "_RANGE_BYTES", 1_000)


@pytest.fixture
def as_large(spark, monkeypatch):
    """Treats every file as large, and has Spark cut it into several splits."""
    monkeypatch.setattr(text, "SMALL_BYTES", 0)
    monkeypatch.setattr(splits, "SMALL_BYTES", 2_000)
    spark.conf.set("spark.sql.files.maxPartitionBytes", "4096")
    yield
    spark.conf.unset("spark.sql.files.maxPartitionBytes")


ROWS = [{"n": n, "share": n + 0.5, "label": "café; x" if n % 2 else "tea"} for n in range(600)]
LINES = "Report\n\nn;share;label\n" + "".join(f'{row["n"]};{row["n"]},5;"{row["label"]}"\n' for row in ROWS)
LAST = {"n": 600, "share": None, "label": "café; x"}
slow = pytest.mark.cluster


@pytest.mark.parametrize(
    ("name", "content", "last"),
    [
        ("t.csv", (LINES + '\n;;\n600;NA; "Café; X"\nTotal;180300;\n').replace("\n", "\r\n").encode("cp1252"), LAST),
        ("t.csv", (LINES + '600;;"a\nb"\n').encode(), LAST | {"label": "a\nb"}),
        pytest.param("t.csv", (LINES + "600;;é\n").encode("utf-16"), LAST | {"label": "é"}, marks=slow),
        pytest.param(
            "t.csv.gz", gzip.compress((LINES + "600;;é").encode("utf-8-sig")), LAST | {"label": "é"}, marks=slow
        ),
        pytest.param("t.jsonl", "\n".join(map(json.dumps, [*ROWS, LAST])).encode(), LAST, marks=slow),
        pytest.param("t.json", json.dumps([*ROWS, LAST], indent=1).encode(), LAST, marks=slow),
    ],
    ids=["split", "line break in a value", "utf-16", "gzip", "json lines", "json array"],
)
def test_a_large_file_is_read_by_tasks(spark, tmp_path, as_large, either_way, name, content, last):
    path = tmp_path / "a [b], 1%" / name
    path.parent.mkdir()
    path.write_bytes(content)
    assert rows_of(opened(spark, path)) == sorted([*ROWS, last], key=repr)


@pytest.mark.parametrize(
    ("name", "content", "last"),
    [
        ("t.json", json.dumps([*ROWS, LAST], indent=1), LAST),
        ("t.csv", LINES + '600;;"' + "a\n" * 2_000 + 'b"\n', LAST | {"label": "a\n" * 2_000 + "b"}),
    ],
    ids=["json array", "line breaks in a value"],
)
def test_a_task_may_meet_the_middle_of_a_record_first(spark, tmp_path, as_large, monkeypatch, name, content, last):
    monkeypatch.setattr(splits, "_RANGE_BYTES", 1_000)
    monkeypatch.setattr(splits, "dealt", lambda spark, parts, _: dealt(spark, parts[::-1], 1))
    (tmp_path / name).write_text(content, encoding="utf-8")
    assert rows_of(opened(spark, tmp_path / name)) == sorted([*ROWS, last], key=repr)


def test_a_ragged_row_in_a_late_split(spark, tmp_path, as_large, either_way):
    (tmp_path / "t.csv").write_text(LINES + "600;1\n")
    with pytest.raises(UserError, match=r"A row of t\.csv has 2 values for 3 columns.*'600 \| 1'"):
        opened(spark, tmp_path / "t.csv")


@slow
@pytest.mark.parametrize("large", [False, True])
@pytest.mark.parametrize("last", ["z", '"y\nz"'])
def test_files_that_only_spark_can_reach(spark, tmp_path, request, large, last):
    if large:
        request.getfixturevalue("as_large")
    for key in (1, 2):
        (tmp_path / f"a b/k={key}").mkdir(parents=True)
        (tmp_path / f"a b/k={key}/t.csv").write_text(LINES + f"600;;{last}\n")
    expected = [row | {"k": key} for key in (1, 2) for row in [*ROWS, LAST | {"label": last.strip('"')}]]
    # With one slash, the location goes to Spark as any store's URI does.
    assert rows_of(opened(spark, f"file:{tmp_path}/a b")) == sorted(expected, key=repr)


@slow
def test_parquet_and_delta_that_only_spark_can_reach(spark, tmp_path):
    parquet.write_to_dataset(TABLE, tmp_path / "plain", partition_cols=["whole"])
    assert sorted(opened(spark, f"file:{tmp_path}/plain").frame.columns) == sorted(TABLE.column_names)
    write_delta(TABLE, tmp_path / "delta")
    assert rows_of(opened(spark, f"file:{tmp_path}/delta")) == sorted(TABLE.to_pylist(), key=repr)
