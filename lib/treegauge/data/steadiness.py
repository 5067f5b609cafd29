"""Whether a source gives the same rows each time that it is scanned. In doubt, it does not."""

import re
import uuid

from pyspark.errors import PySparkException
from pyspark.sql import DataFrame

from treegauge.errors import UserError
from treegauge.spark.session import is_connect

_STEADY_CALLS = frozendict.fromkeys(
    re.findall(
        r"\w+",
        """and or not in between like when then else if cast try_cast decimal coalesce nullif nvl isnan isnull isnotnull
        abs round floor ceil least greatest pmod mod hash xxhash64 lower upper trim length substr substring left right
        concat date to_date trunc date_trunc date_format year quarter month weekofyear day dayofweek hour string""",
    )
)
# Subqueries, and the clock, which needs no brackets.
_UNSTEADY_WORDS = re.compile(r"(?i)\b(select|table|from|current_\w+|localtime\w*|now|today|yesterday|tomorrow)\b")
_PLAIN_STEPS = {"SubqueryAlias", "View", "Union", "Repartition", "ResolvedHint", "LocalRelation", "Range"}
_STEPS_WITH_EXPRESSIONS = {"Project", "Filter", "Sort", "RepartitionByExpression"}
# In the text of EXPLAIN EXTENDED: the frame's own steps, and how Spark will run them.
_PLANS = re.compile(r"(?s)== Analyzed Logical Plan ==\n.*?\n[ +-]*View [^\n]*\n(.*?)\n== Optimized(.*)")
_FILES = re.compile(r"Relation \[.*\] (parquet|orc|csv|json)")


def is_steady_sql(sql: str) -> bool:
    calls = re.findall(r"(\w+)\W*?\(", re.sub(r"[-+=<>,]", " and ", sql.lower()))
    return not _UNSTEADY_WORDS.search(sql) and all(call in _STEADY_CALLS for call in calls)


def is_steady_frame(frame: DataFrame) -> bool:
    """True of files that are listed already, and plain steps on them. Spark Connect lists them again at each scan."""
    if is_connect(frame.sparkSession):
        return False
    try:
        # PySpark makes a view of the frame, and dropping a view uncaches its rows. The filter makes these rows differ.
        wrapped = frame.where(f"'{uuid.uuid4().hex}' != ''")
        [[plans]] = frame.sparkSession.sql("EXPLAIN EXTENDED SELECT * FROM {rows}", rows=wrapped).collect()
    except PySparkException:
        return False
    if (found := _PLANS.search(plans)) is None:
        return False
    steps, execution = found.groups()
    listings = set(re.findall(r"Location: (\w+)", execution))
    if "EvalPython" in execution or not listings <= {"InMemoryFileIndex"}:
        return False
    return all(_is_steady_step(line.lstrip(" :+-")) for line in steps.splitlines())


def _is_steady_step(line: str) -> bool:
    step, _, details = line.partition(" ")
    if step == "Relation":
        # A catalog's table has its name here. Its files are listed again once it is written to.
        return _FILES.fullmatch(line) is not None
    if step in _STEPS_WITH_EXPRESSIONS:
        # Spark cuts a long list short, and the rest could be anything.
        return "more field" not in details and is_steady_sql(details)
    return step in _PLAIN_STEPS


def changed(name: str) -> UserError:
    return UserError(
        f"The input ({name}) changed while it was being read. Run again once nothing writes to it, or on a copy. "
        "On a cluster, --work-dir lets a table or DataFrame be read just once."
    )
