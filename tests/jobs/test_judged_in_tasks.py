"""Tasks judge a large table's predictions straight from the work folder."""

import pytest

import treegauge
from tests.jobs.gain_reference import assert_same_tables, in_many_buckets, random_rows, tables_of


@pytest.mark.parametrize(
    ("job", "options"),
    [
        # Three trees leave some rows without a prediction.
        ("forest", {"response": "y", "trees": 3, "split": "part"}),
        ("forest", {"response": "p", "trees": 3}),
        ("tree", {"response": "p", "folds": 2}),
    ],
)
def test_the_tables_are_those_that_the_driver_finds(spark, job, options):
    def tables():
        with getattr(treegauge, job)(random_rows(7), by="shop", weight="w", quiet=True, **options) as result:
            return tables_of(result)

    expected = tables()
    with in_many_buckets(300):
        assert_same_tables(tables(), expected)
