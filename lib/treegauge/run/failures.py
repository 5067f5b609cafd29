"""Turns Spark failures that the user can fix into UserErrors, and words messages for a Python caller."""

import os
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial

from treegauge.errors import UserError
from treegauge.output.destination import Destination
from treegauge.settings.keywords import as_keywords

_EXECUTORS = "Install treegauge in the executors' Python, or send a packed environment with spark-submit --archives."
_MESSAGES = frozendict(
    {
        r"treegauge\.errors\.UserError: ([^\n]*)": "{}",
        r"(grpcio\S*|googleapis\S*|protobuf|zstandard) >= \S+ must be installed": (
            "Spark Connect needs {}. Install treegauge with its `connect` extra."
        ),
        r"ModuleNotFoundError: No module named '(treegauge|numba|numpy|pandas|pyarrow)'": (
            f"Spark's executors have no module {{!r}}. {_EXECUTORS}"
        ),
        r"(?s)Traceback.* (Pandas|PyArrow|NumPy) >= \S+ must be installed": (
            f"Spark's executors lack {{}}. {_EXECUTORS}"
        ),
        r"Python in worker has different version:? \(?(\d+)(?:\.|, )(\d+)": (
            "Spark's executors run Python {}.{}, and the driver another version. "
            "Give both one, with spark.pyspark.python."
        ),
        r'Cannot run program "([^"]*python[^"]*)"': (
            "Spark's executors cannot start {!r}. Set spark.pyspark.python to a Python that they have."
        ),
        r"Could not parse Master URL|Master must either be yarn": (
            "--master is not one that Spark knows. Give local[N], spark://HOST:PORT, yarn or k8s://URL."
        ),
        r"\[INVALID_CONNECT_URL\]": "--remote is not a Spark Connect address. Write it as sc://HOST:PORT.",
        r"Invalid maximum heap size: -Xmx(\S*)": "spark.driver.memory is {!r}, which is no size. Write it like 4g.",
        r"(?s)Spark did not start.*UnsupportedClassVersionError": (
            "This Java is too old for Spark. Install Java 17 or later, and point JAVA_HOME at it."
        ),
    }
)


def wording(given: Iterable[object], is_command: bool = False) -> Callable[[str], str]:
    """A function that turns a message's options into Python keywords. It leaves the texts in `given` as they are."""
    values = [item for value in given for item in (value if isinstance(value, list | tuple) else [value])]
    texts = [os.fspath(value) for value in values if isinstance(value, str | os.PathLike)]
    return str if is_command else partial(as_keywords, given=texts)


@contextmanager
def worded(words: Callable[[str], str]) -> Iterator[None]:
    try:
        yield
    except UserError as error:
        error.args = (words(str(error)),)
        raise


@contextmanager
def explained(destination: Destination | None) -> Iterator[None]:
    """Raise a UserError for a failure that the user can fix, even one wrapped by Spark."""
    try:
        yield
    except Exception as error:
        # Another run with this id finished first and deleted this one's files, which explains any error.
        if destination is not None and destination.is_overtaken():
            raise destination.lost_race() from None
        if isinstance(error, UserError):
            raise
        text = str(error)
        for pattern, message in _MESSAGES.items():
            if found := re.search(pattern, text):
                raise UserError(message.format(*found.groups())) from None
        raise
