"""Counts the rows by state, class, fold and segment, without collecting anything that grows with them."""

from collections.abc import Mapping
from dataclasses import dataclass

import pandas as pd
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import DataType

from treegauge.data.sql import label_sql, missing_sql, number_sql
from treegauge.errors import UserError

USABLE, UNLABELLED = 0, 1
MOST_GROUPS = 50_000
# A numeric response is counted in this many hashed buckets, whose extremes tell whether it has just two values.
# With 64, the commonest pair, 0 and 1, would share a bucket and cost two more scans.
_BUCKETS = 61


@dataclass(frozen=True)
class Facet:
    """A column whose labels are counted."""

    held: DataType
    most: int
    too_many: str
    """The error for more labels than that."""


@dataclass(frozen=True)
class RowCounter:
    """`rows` has `state`, which is 0 for a usable row, `copies`, `response`, `weight`, `is_test` and the facets."""

    rows: DataFrame
    response: DataType

    def take(self, facets: Mapping[str, Facet]) -> dict[str, pd.DataFrame]:
        """For `response` and each facet: `rows` and `weight` by `state`, `is_test` and that column's label.

        Where the response is no facet, it is given by `lowest`, `highest` and their labels. One Spark job does it,
        unless the facets have very many combinations.
        """
        names = list(dict.fromkeys(["response", *facets]))
        joint = self._tally(facets, names)
        if len(joint) <= MOST_GROUPS:
            return dict.fromkeys(names, joint)
        return {name: self._tally(facets, [name]) for name in names}

    def _tally(self, facets: Mapping[str, Facet], names: list[str]) -> pd.DataFrame:
        counted = {name: facets[name] for name in names if name in facets}
        # Of the rows left out, only the unlabelled ones' segments are of interest.
        keys = [
            f"IF(state <= {UNLABELLED if name.startswith('segment') else USABLE}, {name}, NULL) AS {name}"
            for name in counted
        ]
        sums = ["sum(copies) AS rows", "sum(weight) AS weight"]
        shown = [f"{label_sql(name, facet.held)} AS {name}" for name, facet in counted.items()]
        if "response" in names and "response" not in facets:
            value = f"IF(state = {USABLE} AND NOT {missing_sql('response', self.response)}, response, NULL)"
            keys.append(f"pmod(hash({value}), {_BUCKETS}) AS bucket")
            for name, extreme in (("lowest", "min"), ("highest", "max")):
                sums.append(f"{extreme}(response) AS {name}")
                shown += [
                    f"{number_sql(name, self.response)} AS {name}",
                    f"{label_sql(name, self.response)} AS {name}_label",
                ]
        groups = self.rows.groupBy("state", "is_test", *map(F.expr, keys)).agg(*map(F.expr, sums))
        groups = groups.selectExpr("state", "is_test", "rows", "weight", *shown)
        tally = pd.DataFrame(groups.limit(MOST_GROUPS + 1).collect(), columns=groups.columns, dtype=object)
        for name, facet in counted.items():
            if tally[name].nunique() > facet.most:
                raise UserError(facet.too_many)
        return tally
