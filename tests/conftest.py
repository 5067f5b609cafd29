import pytest

from treegauge.session import open_session


@pytest.fixture(scope="session")
def spark():
    return open_session("local[2]", None, {"spark.driver.memory": "2g"})
