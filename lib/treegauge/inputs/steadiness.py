"""Whether a source gives the same rows each time that it is scanned. In doubt, it does not."""

import re
from typing import Any

from py4j.protocol import Py4JError
from pyspark.sql import DataFrame

from treegauge.errors import UserError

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
_STEADY_STEPS = {"Project", "Filter", "SubqueryAlias", "View", "Union", "Sort", "Repartition", "ResolvedHint"}
_STEADY_STEPS |= {"RepartitionByExpression", "LocalRelation", "Range", "Relation"}
_UNSTEADY_PARTS = ("PYTHON_UDF", "SCALA_UDF", "CURRENT_LIKE", "PLAN_EXPRESSION")


def is_steady_sql(sql: str) -> bool:
    calls = re.findall(r"(\w+)\W*?\(", re.sub(r"[-+=<>,]", " and ", sql.lower()))
    return not _UNSTEADY_WORDS.search(sql) and all(call in _STEADY_CALLS for call in calls)


def is_steady_frame(frame: DataFrame) -> bool:
    """True of files that are listed already, and plain steps on them. Spark Connect shows no plan."""
    if not hasattr(frame, "_jdf"):
        return False
    try:
        plan, java = frame._jdf.queryExecution().analyzed(), frame.sparkSession._jvm
        patterns = getattr(java, "org.apache.spark.sql.catalyst.trees.TreePattern")
        if not plan.deterministic() or any(plan.containsPattern(getattr(patterns, part)()) for part in _UNSTEADY_PARTS):
            return False
        if not set(re.findall(r"(?m)^[ :+-]*(\w+)", plan.treeString())) <= _STEADY_STEPS:
            return False
        leaves = plan.collectLeaves()
        return all(_is_steady_leaf(leaves.apply(place)) for place in range(leaves.size()))
    except Py4JError:
        return False


def _is_steady_leaf(leaf: Any) -> bool:
    if leaf.nodeName() != "LogicalRelation":
        return leaf.nodeName() in ("LocalRelation", "Range")
    # A catalog lists a table's files again once it is written to.
    if leaf.catalogTable().isDefined() or leaf.relation().getClass().getSimpleName() != "HadoopFsRelation":
        return False
    return bool(leaf.relation().location().getClass().getSimpleName() == "InMemoryFileIndex")


def changed(name: str) -> UserError:
    return UserError(
        f"The input ({name}) changed while it was being read. Run again once nothing writes to it, or on a copy. "
        "On a cluster, --work-dir lets a table or DataFrame be read just once."
    )
