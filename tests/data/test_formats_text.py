"""Text files as people save them. Most cases skip Spark: the driver reads a small file with Arrow alone."""

import bz2
import gzip
import io
import lzma
import zipfile
from datetime import UTC, date, datetime

import pyarrow as pa
import pytest

from treegauge.data.formats import delimited, text_tables
from treegauge.data.sources import open_source
from treegauge.errors import UserError
from treegauge.settings.reading import Reading

CLEAN = 'id,amount,city\n007,1234.5,"Köln, Süd"\n008,-2.25,Orléans\n009,,Orléans\n'
VALUES = {"id": ["007", "008", "009"], "amount": [1234.5, -2.25, None], "city": ["Köln, Süd", "Orléans", "Orléans"]}


@pytest.fixture
def read(tmp_path, monkeypatch):
    """Opens the content as a file. The source's frame is the Arrow table that Spark would be given."""
    monkeypatch.setattr(text_tables, "frame_of", lambda spark, table: table)

    def read(content, name="data.csv", **options):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return open_source(None, tmp_path / name, Reading(**options))

    return read


@pytest.fixture
def column(read):
    def column(*cells, delimiter="\t", **options):
        source = read(
            "".join(f"{cell and chr(34) + cell + chr(34)}{delimiter}k\n" for cell in ("x", *cells)).replace(
                "k", "key", 1
            ),
            **options,
        )
        return source.frame["x"], source

    return column


def zipped(content):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        archive.writestr("data.csv", content)
    return packed.getvalue()


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.rstrip(),
        CLEAN.replace("\n", "\n\n  \n,,\n"),
        CLEAN.replace("\n", ",\n"),
        CLEAN.replace("Orléans\n", "Orléans,\n"),
        CLEAN.replace('"', "'"),
        *(CLEAN.encode(encoding) for encoding in ("utf-8-sig", "utf-16", "utf-16-le", "cp1252")),
        "Sales by city\n\n" + CLEAN,
        "Sales by city,,\n,,\n" + CLEAN,
        "Exported:,2024-01-31\nRows:,3\n" + CLEAN,
        "Keys,Facts,\n" + CLEAN,
        "# made by a script\n" + CLEAN,
        CLEAN + "Total,1232.25,\n",
        CLEAN.replace("009", "id,amount,city\n009"),
        CLEAN.replace("009,,Orléans", "009,#DIV/0!,Orle\u0301ans"),
        'id , amount , city\n 007, 1234.5 , "Köln, Süd"\n008 ,-2.25, Orléans \n009, NA,Orléans\n',
        "sep=;\nid;amount;city\n007;1.234,5;Köln, Süd\n008;-2,25;Orléans\n009;*;Orléans\n",
        "id\tamount\tcity\n007\t$1,234.50\tKöln, Süd\n008\t($2.25)\tOrléans\n009\t?\tOrléans\n",
        "id|amount|city\n007|1 234.5|Köln, Süd\n008|−2.25|Orléans\n009|null|Orléans\n",
    ],
)
def test_a_saved_file_gives_the_clean_values(read, content):
    source = read(content)
    assert source.frame.to_pydict() == VALUES
    assert not source.faults


@pytest.mark.parametrize(
    ("extension", "pack"),
    [("gz", gzip.compress), ("bz2", bz2.compress), ("xz", lzma.compress), ("ZIP", zipped)],
)
def test_a_compressed_file(read, extension, pack):
    assert read(pack(CLEAN.encode()), f"data.csv.{extension}").frame.to_pydict() == VALUES


@pytest.mark.parametrize("label", ["Vona 👩\u200d🔧 ✅", "Москва", "東京", "27 ℃", "é"])
def test_utf8_is_never_taken_for_another_encoding(read, label):
    assert read(f"a,b\n1,{label}\n").frame["b"].to_pylist() == [label]


def test_spaces_separate_values_unless_the_name_says_csv(read):
    content = 'id amount city\n007 1234.5 "Köln, Süd"\n008 -2.25 Orléans\n009 NA Orléans\n'
    assert read(content, "data.txt").frame.to_pydict() == VALUES


@pytest.mark.parametrize("label", ["São Paulo", "5 €", "at 27 °C", "µg", "café", "é", "Conceição"])
@pytest.mark.parametrize("rows", [0, 30_000])
def test_a_few_cp1252_characters(read, label, rows):
    content = "BMI,b\n" + "12.5,abc\n" * rows + f"2,{label}\n"
    assert read(content.encode("cp1252"), text="b").frame["b"][-1].as_py() == label


def test_other_encodings_must_be_named(read):
    russian, japanese = "a,b\n1,Москва\n".encode("cp1251"), "a,b\n1,東京タワー\n".encode("cp932")
    assert "--encoding" in read(russian).notes[0]
    assert read(russian, encoding="cp1251").frame["b"].to_pylist() == ["Москва"]
    with pytest.raises(UserError, match="--encoding"):
        read(japanese)
    assert read(japanese, encoding="cp932").frame["b"].to_pylist() == ["東京タワー"]


def test_a_value_with_line_breaks_may_cross_blocks(read, monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 12)
    content = "a,b\n" + '1,"x\n\ny"\n' * 5
    assert read(content).frame.to_pydict() == {"a": [1] * 5, "b": ["x\n\ny"] * 5}
    with pytest.raises(UserError, match=r"Row 7 .*nothing for 'b'"):
        read(content + "2\n")


def test_quotes_and_line_breaks_inside_values(read):
    assert read('a,b\n1,"x\n""y"""\n2,5" nail\n').frame["b"].to_pylist() == ['x\n"y"', '5" nail']
    assert read('a,b\n1,"say \\"x\\", y"\n2,C\n').frame["b"].to_pylist() == ['say "x", y', "C"]
    assert read("a,b\n1,C:\\temp\\\n2,'tis\n3,'twas'\n").frame["b"].to_pylist() == ["C:\\temp\\", "'tis", "'twas'"]


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1", "-2", "+3"], [1, -2, 3]),
        (["9223372036854775807", "1"], [2**63 - 1, 1]),
        (["9223372036854775808", "1"], ["9223372036854775808", "1"]),
        (["+4915112345678", "+14155550100"], ["+4915112345678", "+14155550100"]),
        (["1", "2.", ".5", "1E3", "-inf"], [1.0, 2.0, 0.5, 1000.0, float("-inf")]),
        (["1.234", "2"], [1.234, 2.0]),
        (["1.234", "2,5"], [1234.0, 2.5]),
        (["1,234", "2.5"], [1234.0, 2.5]),
        (["1,234,567", "1,234", "12,34,567"], [1234567, 1234, 1234567]),
        (["1'234.5", "3-"], [1234.5, -3.0]),
        (["7.3%", "50 %"], [0.073, 0.5]),
        (["1,5E-3", "2"], [0.0015, 2.0]),
        (["12 kg", "13.5 kg"], [12.0, 13.5]),
        (["36 months", "60 months"], ["36 months", "60 months"]),
        (["A", "B", "C", "1"], ["A", "B", "C", "1"]),
        (["TRUE", "false", ""], [True, False, None]),
        (["None", "Some", "NA"], ["None", "Some", None]),
        (["2024-01-31", "2024/2/1"], [date(2024, 1, 31), date(2024, 2, 1)]),
        (["31/01/2024", "01/02/24"], [date(2024, 1, 31), date(2024, 2, 1)]),
        (["1/31/2024", "1/2/2024"], [date(2024, 1, 31), date(2024, 1, 2)]),
        (["4 Sept 2024", "31DEC45"], [date(2024, 9, 4), date(1945, 12, 31)]),
        (["1.2.10", "1.3.11"], ["1.2.10", "1.3.11"]),
        (["1/13/2024 1:05:00 PM +01:00"], [datetime(2024, 1, 13, 12, 5, tzinfo=UTC)]),
        (["01.02.2024"], [date(2024, 2, 1)]),
        (["3-Feb-99", "March 4, 2024"], [date(1999, 2, 3), date(2024, 3, 4)]),
        (
            ["1/31/2024 12:05 AM", "1/31/2024 1:05:09 pm"],
            [datetime(2024, 1, 31, 0, 5), datetime(2024, 1, 31, 13, 5, 9)],
        ),
        (["2024-01-31", "2024-01-31T08:00:00.25"], [datetime(2024, 1, 31), datetime(2024, 1, 31, 8, 0, 0, 250_000)]),
        (
            ["2024-01-31 23:00-03:30", "2024-01-31T08:00:00.123456789Z"],
            [datetime(2024, 2, 1, 2, 30, tzinfo=UTC), datetime(2024, 1, 31, 8, 0, 0, 123_456, tzinfo=UTC)],
        ),
    ],
)
def test_values_and_their_types(column, cells, expected):
    values, source = column(*cells)
    assert values.to_pylist() == expected
    assert [type(value) for value in values.to_pylist()] == [type(value) for value in expected]
    assert not source.faults


@pytest.mark.parametrize(
    ("cells", "named", "option", "settled"),
    [
        (["1", "2", "about 3"], "'about 3'.*--numbers", {"numbers": "x"}, [1, 2, None]),
        (["1", "2", "3+"], r"'3\+'.*--text", {"text": "x"}, ["1", "2", "3+"]),
        (["1.5", "2.5", "-", "-", "-"], "'-'.*--missing", {"missing": "-"}, [1.5, 2.5, None, None, None]),
        (["1,234", "5"], "'1,234'.*--decimal", {"decimal": "comma"}, [1.234, 5]),
        (["1,234", "5"], "'1,234'.*--decimal", {"decimal": "point"}, [1234, 5]),
        (["1,5", "2.5"], "'2.5' and '1,5'", {"text": "x"}, ["1,5", "2.5"]),
        (["$1", "€2"], "one unit", {"text": "x"}, ["$1", "€2"]),
        (["01/02/2024"], "'01/02/2024'.*--date-order", {"date_order": "mdy"}, [date(2024, 1, 2)]),
        (["13/02/2024", "02/13/2024"], "one order", {"text": "x"}, ["13/02/2024", "02/13/2024"]),
        (["2024-01-31", "2024-02-30"], "'2024-02-30'", {"missing": "2024-02-30"}, [date(2024, 1, 31), None]),
        (["AA", "Aa", "aa", "AA"], "--exact-labels", {"exact_labels": True}, ["AA", "Aa", "aa", "AA"]),
    ],
)
def test_an_ambiguous_column_names_the_option_that_settles_it(column, cells, named, option, settled):
    values, source = column(*cells)
    assert values.to_pylist() == cells
    with pytest.raises(UserError, match=f"Column 'x'.*{named}"):
        raise UserError(source.faults["x"])
    values, source = column(*cells, **option)
    assert (values.to_pylist(), source.faults) == (settled, {})


def test_other_columns_settle_the_decimal_mark_and_the_date_order(read):
    source = read("a;b;c;d\n1.234;0,5;01/02/2024;31/01/2024\n")
    assert source.frame.to_pylist() == [{"a": 1234, "b": 0.5, "c": date(2024, 2, 1), "d": date(2024, 1, 31)}]
    assert "--decimal" in read("a;b\n1.234;2\n").faults["a"]


def test_the_last_row_counts_as_much_as_the_first(read):
    source = read("a,b,c\n" + "1,1,1\n" * 50_000 + "1.5,007,oops\n")
    assert source.frame.schema.types == [pa.float64(), pa.string(), pa.string()]
    assert list(source.faults) == ["c"]


def test_labels_take_their_commonest_spelling(column):
    values, source = column("yes", "Yes", "Yes", "NO", "no")
    assert values.to_pylist() == ["Yes", "Yes", "Yes", "NO", "NO"]
    assert "--exact-labels" in source.notes[0]
    assert column("aB3", "Ab3", "zz9")[0].to_pylist() == ["aB3", "Ab3", "zz9"]


def test_missing_replaces_the_usual_words(column):
    assert column("NA", "EU", "-", "", missing=["-"])[0].to_pylist() == ["NA", "EU", None, None]


@pytest.mark.parametrize(
    ("content", "option", "expected"),
    [
        (",a,b\n0,x,y\n", {}, {"C1": [0], "a": ["x"], "b": ["y"]}),
        (",a\nr,x\n", {}, {"C1": ["r"], "a": ["x"]}),
        ("a,,b\n1,2,3\n", {}, {"a": [1], "C2": [2], "b": [3]}),
        ("a,,b\nu,v,w\nx,y,z\n", {}, {"a": ["u", "x"], "C2": ["v", "y"], "b": ["w", "z"]}),
        ("Sales\nshop,2023,2024\nx,1,2\n", {}, {"shop": ["x"], "2023": [1], "2024": [2]}),
        ("full name\nAnn Lee\nBo\nAl B Cy\n", {}, {"full name": ["Ann Lee", "Bo", "Al B Cy"]}),
        ("x\n1.5\n2\n", {}, {"x": [1.5, 2]}),
        ("1,2\n3,4\n", {"header_row": 0}, {"C1": [1, 3], "C2": [2, 4]}),
        ("p,q\na,b\n1,2\n", {"header_row": 2}, {"a": [1], "b": [2]}),
        ("a,a,a_2\n1,2,3\n", {"number_repeats": True}, {"a": [1], "a_3": [2], "a_2": [3]}),
        ("a,b\n1,2\n3\n", {"ragged": "pad"}, {"a": [1, 3], "b": [2, None]}),
        ("a,b\n1,2\n3\n4,5,6\n", {"ragged": "skip"}, {"a": [1], "b": [2]}),
        ("a,b\nx,1\nTotal,1\n", {"keep_totals": True}, {"a": ["x", "Total"], "b": [1, 1]}),
        ("a,b\nTotal,1\nTotal,2\n", {}, {"a": ["Total", "Total"], "b": [1, 2]}),
        ('a\tb\n"x\t1\ny\t2\n', {"quote": "none"}, {"a": ['"x', "y"], "b": [1, 2]}),
        ('a§b\n1§"x§y"\n', {"delimiter": "§"}, {"a": [1], "b": ["x§y"]}),
        ("a:b\n1:2\n", {"delimiter": ":"}, {"a": [1], "b": [2]}),
        ("a,b\n1,Łódź\n".encode("cp1250"), {"encoding": "cp1250"}, {"a": [1], "b": ["Łódź"]}),
    ],
)
def test_layouts(read, content, option, expected):
    assert read(content, **option).frame.to_pydict() == expected


@pytest.mark.parametrize(
    ("content", "note"),
    [("Title\n" + CLEAN, "in row 2"), (CLEAN + "Total,1,\n", "--keep-totals"), (CLEAN.encode("cp1252"), "cp1252")],
)
def test_what_is_left_out_or_guessed_is_noted(read, content, note):
    assert any(note in text for text in read(content).notes)


@pytest.mark.parametrize(
    ("content", "name", "option", "message"),
    [
        ("a,b\n1,2\n3\n", "data.csv", {}, "Row 3 of data.csv.*nothing for 'b'.*--ragged"),
        ("a,b\n1,2\n3,4,5\n", "data.csv", {"ragged": "pad"}, "Row 3.*'5' after the last column"),
        ("a,b\nx,y,z\nu,v\n", "data.csv", {}, "Row 2.*'z'"),
        ("a,b\nx,y,z\n", "data.csv", {}, "Row 2.*'z'"),
        ("a,b\n1,2,3\n4,5,6\n", "data.csv", {}, "Row 2.*'3'"),
        ("```\na,b\n1,2\n```\n", "data.csv", {}, "Row 4.*'```'"),
        ('// rows\n{"a": 1}\n', "data.jsonl", {}, "Line 1 of data.jsonl is not valid JSON"),
        ("a,b,a\n1,2,3\n", "data.csv", {}, "named 'a'.*--number-repeats"),
        ('a,b\n1,"x\n2,y\n3,z\n', "data.csv", {}, "Row 2.*opens a quote"),
        ('a,b\n1,"x\n2,y\n3,"z\n', "data.csv", {}, "Row 2.*opens a quote"),
        ("a,b\n1,é\n".encode("cp1252"), "data.csv", {"encoding": "utf8"}, "not all utf-8.*--encoding"),
        ("a,b\n1,2\n", "data.csv", {"text": "bb"}, "--text.*Did you mean 'b'"),
        ("a,b\n1,2\n", "data.csv", {"header_row": 9}, "Row 9.*--header-row"),
        ("", "data.csv", {}, "is empty"),
        ("\ufeff\n", "data.csv", {}, "is empty"),
        ("a,b\n", "data.csv", {}, "no rows"),
        ("a,b\n1,2\n", "data.bin", {}, "--format"),
        ("a,b\n1,2\n", "data.csv.gz", {}, "Cannot read data.csv.gz"),
        ("PAR1\0\0", "data.csv", {}, "--format parquet"),
        ("a,b\n1,2\n", "data.xlsx", {}, "as a workbook"),
        ('{"a": 1}\n{"a": \n', "data.jsonl", {}, "Line 2 of data.jsonl is not valid JSON"),
        ('{"a": 1}\n7\n', "data.jsonl", {}, "Line 2.*in place of a record"),
        ('{"a": 1, "a": 2}\n', "data.jsonl", {}, "named 'a'"),
    ],
)
def test_a_file_that_cannot_be_read_says_why(read, content, name, option, message):
    with pytest.raises(UserError, match=message):
        read(content, name, **option)


@pytest.mark.parametrize(
    "content",
    [
        '{"b": 1.234, "a": "007"}\n\n{"a": "x", "c": true, "b": NaN}\n',
        '[\n {"b": "1.234", "a": "007"},\n {"b": null, "a": "x", "c": true}\n]',
    ],
)
def test_json_keys_come_from_every_record(read, content):
    table = read(content, "data.json").frame
    assert list(table.to_pydict().items()) == [("b", [1.234, None]), ("a", ["007", "x"]), ("c", [None, True])]


def test_nested_json_stays_nested(read):
    table = read('{"a": {"k": 1, "l": "x"}, "b": [1, null]}\n{"c": 1}\n', "data.jsonl").frame
    assert table.to_pydict() == {"a": [[("k", "1"), ("l", "x")], None], "b": [["1", None], None], "c": [None, 1]}


def test_a_folder_or_glob_of_files(read, tmp_path):
    for path, content in {
        "y=1/a.csv": "Title\nx,z\n1,2\n",
        "y=2/a.csv": "x,z\n3,4\n",
        "y=2/b.csv": "",
        "_SUCCESS": ".",
    }.items():
        (tmp_path / path).parent.mkdir(exist_ok=True)
        (tmp_path / path).write_text(content)
    for pattern in ("", "*/a.csv", "**/*.csv", "y={1,2}"):
        assert open_source(None, tmp_path / pattern, Reading()).frame.to_pydict() == {
            "x": [1, 3],
            "z": [2, 4],
            "y": [1, 2],
        }
    (tmp_path / "y=2/b.csv").write_text("x,w\n5,6\n")
    with pytest.raises(UserError, match=r"b\.csv and a\.csv do not have the same columns: only one has 'w', 'z'"):
        open_source(None, tmp_path, Reading())


def workbook(**sheets):
    from openpyxl import Workbook

    book, content = Workbook(), io.BytesIO()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(content)
    return content.getvalue()


def test_a_workbook_as_people_lay_it_out(read):
    rows = [[], [None, "Sales"], [None, *VALUES], *([None, *row] for row in zip(*VALUES.values(), strict=True))]
    rows[-1][2] = "#N/A"
    content = workbook(Cover=[["Read me"]], Data=rows, Other=[["n", 2024], [1.234, 1], ["2,5", datetime(2024, 1, 31)]])
    source = read(content, "book.xlsx")
    assert source.frame.to_pydict() == VALUES
    assert any("'Data'" in note and "--sheet" in note for note in source.notes)
    assert set(read(content, "book.xlsx", sheet="other").faults) == {"n", "2024"}
    with pytest.raises(UserError, match=r"no sheet 'Date'\. Did you mean 'Data'"):
        read(content, "book.xlsx", sheet="Date")
