"""Files whose layout invites a wrong guess are read right, or refused with the option that settles them."""

import csv
import io
import json

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from deltalake import write_deltalake
from openpyxl import Workbook

import treegauge
from treegauge.data.formats import splits, text
from treegauge.data.sources import open_source
from treegauge.errors import UserError
from treegauge.settings.jobs import GainSettings
from treegauge.settings.reading import Reading


@pytest.fixture
def read(spark, tmp_path):
    def read(content, name="data.csv", reading=None, **options):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return open_source(spark, tmp_path / name, reading or Reading(**options))

    return read


def values(source):
    return source.frame.toArrow().to_pydict()


def workbook(**sheets):
    book, content = Workbook(), io.BytesIO()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(content)
    return content.getvalue()


@pytest.mark.parametrize("delimiter", ",;\t|")
def test_a_list_does_not_turn_decimals_into_thousands(read, delimiter):
    content = 'ratio~picks\n1.125~"2,5"\n1.250~"1,4"\n'.replace("~", delimiter)
    with pytest.raises(UserError, match=r"'ratio'.*'1\.125'.*decimal='point' or decimal='comma'"):
        treegauge.gain(read(content).name, response="picks", score="ratio", quiet=True)
    assert values(read(content, decimal="point", text="picks")) == {"ratio": [1.125, 1.25], "picks": ["2,5", "1,4"]}


def test_only_a_sure_mark_settles_another_column(read):
    assert values(read('a,b\n1.125,"1.000,5"\n'))["a"] == [1125]
    assert values(read("a;b\n1,125;2,5\n"))["a"] == [1.125]
    assert "--decimal" in read('a,picks\n"1,125","2,5"\n').faults["a"]
    assert "--decimal" in read("a;version\n1,125;1.2\n").faults["a"]
    assert "--numbers" in read('a,picks\n1.5,"2,5"\n').faults["picks"]
    assert values(read('a,b\n1.5,"2,5"\n', numbers="b")) == {"a": [1.5], "b": [2.5]}


BRANDS = "brand,stations,y\nAlder,12,3.5\nBirch,40,7.25\nCedar,7,2.5\nElm,22,5.5\nFir,31,6.5\n"


@pytest.mark.parametrize(
    ("last", "rows"),
    [("18,4.5", 6), ("400,4.5", 6), ("18,", 6), ("112,25.25", 5), ("112,25.3", 5), ("112,5.7", 5), (",", 5)],
)
def test_a_last_row_is_left_out_only_if_it_holds_totals(read, last, rows):
    content = f"{BRANDS}Total,{last}\n"
    assert len(values(read(content))["y"]) == rows
    assert len(values(read(workbook(Data=csv.reader(io.StringIO(content))), "book.xlsx"))["y"]) == rows


@pytest.mark.parametrize("ending", ["Total,22.4,5.05\n", "North,56,12\nSouth,56,13.25\nTotal,112,25.25\n"])
def test_means_or_subtotals_are_refused(read, ending):
    content = BRANDS + ending
    with pytest.raises(UserError, match=r"last row of data\.csv.*--keep-totals"):
        read(content)
    assert values(read(content, keep_totals=True))["brand"][-1] == "Total"


@pytest.mark.parametrize("small_bytes", [1 << 20, pytest.param(0, marks=pytest.mark.cluster)])
def test_each_file_has_its_own_total(spark, tmp_path, monkeypatch, small_bytes):
    for key, last in ((1, "112,25.25"), (2, "18,4.5")):
        (tmp_path / f"k={key}").mkdir()
        (tmp_path / f"k={key}/t.csv").write_text(f"{BRANDS}Total,{last}\n")
    monkeypatch.setattr(text, "SMALL_BYTES", small_bytes)
    monkeypatch.setattr(splits, "SMALL_BYTES", 2_000)
    rows = open_source(spark, tmp_path, Reading()).frame.where("brand = 'Total'").collect()
    assert [tuple(row) for row in rows] == [("Total", 18, 4.5, 2)]


@pytest.mark.parametrize(
    "content",
    [
        '"dose" "y"\n"1" 3.5 1.8\n"2" 5.5 NA\n',
        '"dose","y"\n"1",3.5,1.8\n"2",5.5,\n',
        "dose y\n1 3.5 1.8\n2 5.5 NA\n",
        "dose\ty\n1\t3.5\t1.8\n2\t5.5\tNA\n",
        ",dose,y\n1,3.5,1.8\n2,5.5,\n",
    ],
)
def test_row_names_are_a_saved_index(read, content):
    source = read(content, "data.txt")
    assert values(source) == {"C1": [1, 2], "dose": [3.5, 5.5], "y": [1.8, None]}
    assert source.saved_index == ("C1",)


def test_decimal_commas_do_not_pass_for_row_names(read):
    with pytest.raises(UserError, match="3 values for 2 columns"):
        read("id,x\n1,2,5\n2,3,5\n")


def test_which_columns_are_a_saved_index(spark, read):
    rows = pd.DataFrame({"a": [1, 2, 4]}, index=[7, 3, 9])
    book = io.BytesIO()
    rows.to_excel(book, startcol=1)
    assert read(book.getvalue(), "book.xlsx").saved_index == ("C2",)
    assert read(rows.to_parquet(), "t.parquet").saved_index == ("__index_level_0__",)
    assert read(rows.rename_axis("key").to_parquet(), "t.parquet").saved_index == ()
    assert read("Unnamed: 0,a\n1,2\n").saved_index == ("Unnamed: 0",)
    assert read("a,,b\n1,2,3\n").saved_index == read("1,2\n3,4\n", header_row=0).saved_index == ()


@pytest.mark.parametrize("options", [{}, {"header_row": 0}])
def test_spaces_and_a_tab_in_a_file_without_a_header(read, options):
    content = '25.0   4   247.0      4318.\t"make 0"\n28.0   8   91.00      4450.\t"make\t1"\n'
    assert list(values(read(content, "cars.data", **options)).items()) == [
        ("C1", [25, 28]),
        ("C2", [4, 8]),
        ("C3", [247, 91]),
        ("C4", [4318, 4450]),
        ("C5", ["make 0", "make\t1"]),
    ]


@pytest.mark.parametrize(
    ("content", "names", "rows"),
    [
        ("5.1,3.5,1.4,setosa\n4.9,3.0,1.4,setosa\n", "C1 C2 C3 C4", 2),
        ("0,1,2\n5,3,4\n6,2,1\n", "0 1 2", 2),
        ("0,1,2\nx,3,4\ny,2,1\n", "0 1 2", 2),
        ("shop,2024,2023,2022\nx,3,4,5\n", "shop 2024 2023 2022", 1),
        ("1,2,3\nshop,a,b\nx,3,4\n", "shop a b", 1),
        ("shop,a,b\n1,2,3\nx,3,4\ny,5,6\n", "shop a b", 2),
        ("shop,a,b\n1,2,3\n2,3,4\n3,5,6\n", "shop a b", 3),
        ("a\tb\n1 234\tAnn Lee\n2 345\tBo Ray\n", "a b", 2),
    ],
)
def test_which_row_names_the_columns(read, content, names, rows):
    frame = read(content, "data.txt").frame
    assert (frame.columns, frame.count()) == (names.split(), rows)


DATA = [["age", "city", "y"], *([20 + n, "Bern", n % 2] for n in range(12))]


@pytest.mark.parametrize(
    "sheets",
    [
        {"Data": [[1, 2, 3], *DATA]},
        {"Data": [["Survey"], [], ["(1)", "(2)", "(3)"], *DATA]},
        {
            "About": [["No.", "Column", "Means"], [1, "age", "years"], [2, "city", "home"], [3, "y", "left"]],
            "Data": DATA,
        },
        {"About": [["A line of prose."]] * 300, "Data": DATA},
    ],
)
def test_a_workbook_with_column_numbers_or_a_description(read, sheets):
    assert values(read(workbook(**sheets), "book.xlsx")) == {name: cells for name, *cells in zip(*DATA, strict=True)}


def test_the_response_or_the_user_chooses_between_sheets(read):
    content = workbook(About=[[f"Topic {n}", "Some words"] for n in range(150)], Data=DATA + DATA[1:] * 6)
    with pytest.raises(UserError, match=r"'About', 'Data'.*--sheet"):
        read(content, "book.xlsx")
    job = GainSettings.checked({"response": "y", "score": "age"})
    assert read(content, "book.xlsx", job).frame.columns == DATA[0]


def test_a_long_value_leaves_the_limit_of_the_host_alone(read):
    before = csv.field_size_limit()
    assert values(read("a,b\n" + "1,x\n" * 6_000 + f"2,{'y' * (before + 1)}\n"))["b"][-1] == "y" * (before + 1)
    assert csv.field_size_limit() == before == 131_072


ROWS = pa.table({"n": [1, 2], "k": ["a", "b"]})
# With one slash, a location goes to Spark as any store's URI does.
both_ways = pytest.mark.parametrize("scheme", ["", pytest.param("file:", marks=pytest.mark.cluster)])


@both_ways
def test_part_of_a_delta_table_is_refused(spark, tmp_path, scheme):
    for _ in range(2):
        write_deltalake(tmp_path / "lake/t", ROWS, partition_by="k", mode="overwrite")
    for inside in ("t/k=a", "t/*/*.parquet", "*/k=a", ""):
        with pytest.raises(UserError, match=r"lake/t, which is a Delta table.*--where"):
            open_source(spark, f"{scheme}{tmp_path}/lake/{inside}", Reading())
    file = next(tmp_path.glob("lake/t/k=a/*.parquet"))
    assert values(open_source(spark, f"{scheme}{file}", Reading()))["n"] == [1]


@both_ways
@pytest.mark.parametrize(
    ("marker", "kind"), [(".hoodie/hoodie.properties", "Hudi"), ("metadata/00001-a.metadata.json", "Iceberg")]
)
def test_the_files_of_other_tables_are_refused(spark, tmp_path, scheme, marker, kind):
    for path in ("data/part.parquet", marker):
        (tmp_path / path).parent.mkdir()
        ROWS.to_pandas().to_parquet(tmp_path / path)
    for inside in ("", "data"):
        with pytest.raises(UserError, match=f"{kind} table.*table:NAME"):
            open_source(spark, f"{scheme}{tmp_path}/{inside}", Reading())


@pytest.mark.cluster
def test_a_stream_gives_only_its_committed_rows(spark, tmp_path):
    (tmp_path / "in").mkdir()
    (tmp_path / "in/rows.json").write_text("\n".join(map(json.dumps, ROWS.to_pylist())))
    stream, sink = spark.readStream.json(str(tmp_path / "in"), "n long, k string"), tmp_path / "a sink"
    writer = stream.coalesce(1).writeStream.trigger(availableNow=True).partitionBy("k")
    writer.start(str(sink), "parquet", checkpointLocation=str(tmp_path / "state")).awaitTermination()
    pd.DataFrame({"n": [9]}).to_parquet(sink / "k=a/part-abandoned.parquet")
    for location, expected in ((sink, [1, 2]), (f"file:{sink}", [1, 2]), (sink / "k=a", [1]), (sink / "*/*", [1, 2])):
        assert sorted(values(open_source(spark, location, Reading()))["n"]) == expected
    with pytest.raises(UserError, match="a stream's output"):
        open_source(spark, f"file:{sink}/k=a", Reading())
    with pytest.raises(UserError, match=r"is a stream.*spark\.read"):
        open_source(spark, stream, Reading())


def test_the_log_of_a_stream_is_read_from_its_last_summary(spark, tmp_path):
    (tmp_path / "_spark_metadata").mkdir()
    for number, entry in enumerate(["0", "1.compact", "2", ".3.tmp"]):
        (tmp_path / f"{number}.csv").write_text(f"n,k\n{number},a\n")
        (tmp_path / "_spark_metadata" / entry).write_text(f'v1\n{{"path": "file:///old/{number}.csv"}}')
    source = open_source(spark, tmp_path, Reading())
    assert values(source)["n"] == [1, 2]
    assert source.notes == ["Files that the stream has not committed were left out: 2."]


def test_polars_and_arrow_are_taken_as_they_are(spark):
    frame = pl.DataFrame(
        {"y": ["a", "b", "a", None], "x": [0.9, 0.2, float("nan"), 0.1], "tags": [["t"], [], None, []]}
    )
    frame = frame.with_columns(kind=pl.col("y").cast(pl.Categorical), raw=pl.col("y").cast(pl.Binary), none=None)
    expected = frame.with_columns(pl.col("x").fill_nan(None)).to_dict(as_series=False)
    for data in (frame, frame.lazy(), frame.to_arrow(), frame.to_arrow().to_reader()):
        assert values(open_source(spark, data, Reading())) == expected
    with treegauge.gain(frame.lazy(), response="kind", event="a", score="x", quiet=True) as result:
        assert result.to_pandas("runs")[["source", "rows_used"]].values.tolist() == [["polars LazyFrame", 2]]
    with pytest.raises(UserError, match="polars Series as a table"):
        open_source(spark, frame["x"], Reading())


def test_a_table_named_without_its_prefix(spark):
    with pytest.raises(UserError, match=r"write table:shop\.sales\.$"):
        treegauge.gain("shop.sales", response="y", score="x", quiet=True)
    with pytest.raises(UserError, match=r"Check the path\.$"):
        treegauge.gain("sales.csv", response="y", score="x", quiet=True)
