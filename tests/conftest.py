from contextlib import contextmanager

import pytest

from treegauge.spark.startup import open_session


@pytest.fixture(scope="session")
def spark():
    return open_session("local[2]", None, {"spark.driver.memory": "2g"}, is_brief=True)


@contextmanager
def session_conf(spark, conf):
    """Give the tests' shared session other settings for a while."""
    before = {key: spark.conf.get(key) for key in conf}
    for key, value in conf.items():
        spark.conf.set(key, value)
    try:
        yield
    finally:
        for key, value in before.items():
            spark.conf.set(key, value)
