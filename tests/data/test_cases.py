from datetime import UTC, datetime

import pytest

from tests.conftest import session_conf
from treegauge.data import counts as counter
from treegauge.data.cases import select_cases
from treegauge.data.columns import Columns
from treegauge.data.sources import Source
from treegauge.data.sql import sql_string
from treegauge.errors import UserError
from treegauge.progress import Progress
from treegauge.settings.jobs import TreeSettings

LABELS = {
    "1.0D": "1",
    "-0.0D": "0",
    "0.1F": "0.1",
    "1e-7D": "0.0000001",
    "CAST(1e-7 AS DECIMAL(20, 10))": "0.0000001",
    "CAST(0 AS DECIMAL(20, 10))": "0",
    "CAST(100 AS DECIMAL(10, 2))": "100",
    "12345678.5D": "12345678.5",
    "1e20D": "100000000000000000000",
    "9007199254740993L": "9007199254740993",
    "double('nan')": None,
    "true": "true",
    "DATE'2024-03-10'": "2024-03-10",
    "TIMESTAMP_NTZ'2024-03-10 00:00:00'": "2024-03-10",
    "TIMESTAMP_NTZ'2024-03-10 02:30:00.25'": "2024-03-10 02:30:00.25",
    "TIMESTAMP'2024-03-10 02:30:00.25Z'": "2024-03-10 02:30:00.25",
}


@pytest.mark.parametrize("ansi", ["true", "false"])
def test_labels_and_numbers_are_the_same_in_any_type_zone_and_mode(spark, ansi):
    with session_conf(spark, {"spark.sql.session.timeZone": "America/New_York", "spark.sql.ansi.enabled": ansi}):
        columns = Columns(Source(spark.range(1).selectExpr(*(f"{v} AS c{n}" for n, v in enumerate(LABELS))), "t"))
        labels = columns.frame.selectExpr(*map(columns.label, columns.names)).first()
        numbers = columns.frame.selectExpr(*map(columns.number, columns.names)).first()
    assert list(labels) == list(LABELS.values())
    midnight = datetime(2024, 3, 10, tzinfo=UTC).timestamp() * 1e6
    assert numbers[-6:] == (None, 1.0, midnight, midnight, midnight + 9000.25e6, midnight + 9000.25e6)
    assert str(numbers[1]) == "0.0"


def test_any_name_and_any_text_work(spark):
    names = ["a.b", "x`y", "größe m²", "Order", "order", "${env:HOME}", ""]
    columns = Columns(Source(spark.range(1).selectExpr(*map(str, range(7))).toDF(*names), "t"), "`a.b` = 0 -- why")
    texts = ["O'Brien", "a\\", "\\u0041\n%_", "${env:HOME}", '"']
    row = columns.frame.selectExpr(*map(columns.raw, names), *map(sql_string, texts)).first()
    assert list(row) == [*range(7), *texts]


def cases_of(spark, *values, rows=100, where=None, faults=None, from_text=False, task=None, **options):
    source = Source(spark.range(rows).selectExpr("id", *values), "t", from_text, faults=faults or {})
    progress = Progress(spark, quiet=True)
    settings = TreeSettings.checked({"response": "y", **options})
    return select_cases(Columns(source, where), progress, settings, task=task, carried={"key": "id"}), progress.notes


@pytest.mark.parametrize("most_groups", [50_000, 20])
def test_the_census_counts_what_the_frame_holds(spark, monkeypatch, most_groups):
    monkeypatch.setattr(counter, "MOST_GROUPS", most_groups)
    values = ["IF(id < 10, double('nan'), id % 2 * 8 + 2) AS y", "IF(id = 10, 0, 2) AS w", "nullif(id % 3, 0) AS g"]
    values.append("IF(id >= 80 OR id = 11, NULL, id % 5) AS f")
    options = {"weight": "w", "by": ["g"], "test_where": "id >= 80", "fold": "f", "event": "10.0"}
    cases, notes = cases_of(spark, *values, from_text=True, **options)
    with cases:
        assert cases.frame.columns == ["response", "fold", "segment_0", "weight", "is_test", "key"]
        assert cases.frame.count() == cases.rows_used == 88
        assert not cases._screening.rows.is_cached
    assert (cases.task, cases.classes, cases.events) == ("classification", ("2", "10"), ("10",))
    assert (cases.segments, cases.folds) == ({"g": ("1", "2", None)}, tuple("01234"))
    assert cases.counts[True, "2"] == (10, 20.0)
    assert (cases.unlabelled[False, None, None], cases.unlabelled[False, "g", None]) == (10, 4)
    assert notes == ["Left out 12 rows: 10 with a missing response, 1 with a missing fold, 1 with a zero weight."]


@pytest.mark.parametrize("buckets", [1, 64])
@pytest.mark.parametrize(("values", "task"), [(1, "regression"), (2, "classification"), (3, "regression")])
def test_only_a_two_valued_number_is_a_class(spark, monkeypatch, buckets, values, task):
    monkeypatch.setattr(counter, "_BUCKETS", buckets)
    cases, _ = cases_of(spark, f"id % {values} AS y")
    assert (cases.task, cases.response_range) == (task, (0, values - 1) if task == "regression" else None)


@pytest.mark.parametrize(
    ("values", "options", "message"),
    [
        (["1 AS yy"], {}, "no column 'y'. Did you mean 'yy'"),
        (["IF(id = 3, double('inf'), id) AS y"], {}, "'y' is infinite in 1 row"),
        (["id AS y", "id - 2 AS w"], {"weight": "w"}, "'w' is negative in 2 rows"),
        (["CAST(NULL AS DOUBLE) AS y"], {}, "no usable rows: 100 with a missing response"),
        (["id AS y"], {"where": "id < 0"}, "--where keeps none"),
        (["'a' AS y"], {}, "single class 'a'"),
        (["id % 2 AS y"], {"event": "7"}, "class '7'. Choose from '0', '1'"),
        (["id AS y"], {"event": "7"}, "--task classification"),
        (["string(id) AS y"], {"rows": 60_000}, "more than 1,000 classes"),
        (["id AS y"], {"rows": 60_000, "by": "id"}, "more than 10,000 segments"),
        (["id AS y"], {"rows": 2_000, "fold": "id"}, "more than 1,000 folds"),
        (["id AS y", "'holdout' AS s"], {"split": "s"}, "'holdout'.*--test-value"),
        (["id AS y", "1 AS s"], {"split": "s", "test_value": "1.0"}, "Every usable row is a test row"),
        (["id AS y"], {"by": "max(id)"}, "--by: Spark cannot use"),
        (["id AS y"], {"by": "array(id)"}, "holds array"),
        (["id AS y"], {"by": "idd"}, "Did you mean 'id'"),
        (["id AS y"], {"where": "id >"}, "--where: Spark cannot use"),
        (["id AS y"], {"test_where": "id + 1"}, "needs a condition"),
        (["id AS y", "1 AS z"], {"where": "z > 0", "faults": {"z": "z is unclear"}}, "z is unclear"),
        (["id AS y"], {"by": "1 / id"}, "--by '1 / id' fails on some row.*DIVIDE_BY_ZERO"),
    ],
)
def test_bad_input_is_refused(spark, values, options, message):
    with session_conf(spark, {"spark.sql.ansi.enabled": "true"}), pytest.raises(UserError, match=message):
        cases_of(spark, *values, **options)
