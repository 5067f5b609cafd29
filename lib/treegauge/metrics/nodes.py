"""Curves from terminal nodes. A case's probability is its node's event rate in one set of rows or another.

Spark groups the rows by node, takes each node's rates from window sums, and groups the nodes by those rates, which are
the thresholds.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from treegauge.data.sql import sql_string
from treegauge.metrics import sorting
from treegauge.metrics.buckets import Entries
from treegauge.metrics.curves import Curves, check_size
from treegauge.metrics.mistakes import ClassCosts, Mistakes
from treegauge.metrics.scopes import CurveNames, Scopes, nodes_of, numbers, places, weights_of
from treegauge.metrics.scores import class_places
from treegauge.output.schemas import Tables
from treegauge.spark.storage import Place
lazy from treegauge.data.cases import Cases
lazy from treegauge.settings.shared import Analysis


def node_tables(
    work: Callable[[], Place], frame: DataFrame, cases: Cases, settings: Analysis, class_costs: ClassCosts | None = None
) -> Tables:
    """`gain`, `gain_quantiles`, `metrics` and `confusion` under `training`, and as the columns allow under
    `test` and `test_as_trained` (`is_test`) and `kfold` (`fold`: leave it out unless all folds share one tree).

    The frame has `node` (a string), and `response`, the segments and any `weight` as in `Cases.frame` or `.keyed`.
    The confusion matrix and its metrics come from `predicted`, a class's place, or else from equal priors.
    `class_costs` are for `relative_cost`, and equal by default.
    """
    columns, classes = frame.columns, cases.classes
    validations = ["training"]
    if "fold" in columns:
        validations += ["kfold"]
    if "is_test" in columns:
        validations += ["test", "test_as_trained"]
    check_size(cases, settings, len(validations), len(cases.events))
    scopes, class_costs = Scopes(tuple(validations), cases.segments), class_costs or ClassCosts.equal(len(classes))
    keys = ["response", *scopes.columns, *(name for name in ("is_test", "fold", "predicted") if name in columns)]
    # Choosing a node's class takes the rates of all the classes.
    rated = cases.events if "predicted" in columns else classes
    rated_places, event_places = class_places(cases, rated), [rated.index(event) for event in cases.events]
    units = _Units.of(cases) if "weight" in columns else _Units()

    def by_threshold(counts: DataFrame) -> DataFrame:
        return _by_threshold(_rates(counts, validations, rated, units), keys, len(rated), units)

    per_row = len(cases.events) * (1 + len(scopes.segments))
    most = sorting.ON_DRIVER // (per_row * min(len(validations), 2))
    if cases.rows_read <= most:
        # One partition needs no shuffle, which would take longer than the work.
        frame = frame.coalesce(1)
    counts = frame.groupBy("node", *keys).agg(F.expr(f"{units.sum_sql} AS units")).where("units > 0")
    # One query serves a tree of usual size. If it reaches its limit, the nodes stay in Spark's tasks instead.
    data: pa.Table | DataFrame = by_threshold(counts.limit(most + 1)).toArrow()
    totals = _totals(data)
    if _groups_counted(totals) > most:
        data = by_threshold(counts)
        totals = _totals(data)
    folds = cases.folds if "fold" in columns else ()
    overall = _overall_rates(totals, validations, folds, classes)[:, :, rated_places]

    def read(table: pa.Table) -> Entries:
        validation = places(table["validation"], validations)
        # A node with no rows to estimate from takes the overall class rates.
        usual = overall[validation, places(table["fold"], folds) if folds else 0].T
        rates = numbers(table, [f"rate_{place}" for place in range(len(rated))])
        rates = np.where(np.isnan(rates), usual, rates)
        predicted = table["predicted"].to_numpy() if "predicted" in keys else _likeliest(rates, usual)
        if "test" in validations:
            predicted = np.where(validation == validations.index("test"), -1, predicted)
        scope, actual, weights = scopes.of(table, validation), places(table["response"], classes), weights_of(table)
        mistakes = Mistakes.count(
            scopes, len(classes), class_costs, scope=scope, actual=actual, predicted=predicted, weights=weights
        )
        return Entries(scope, np.ascontiguousarray(rates[event_places]), actual, weights, nodes_of(table), mistakes)

    ranking = sorting.Ranking(read, class_places(cases, cases.events), len(scopes), per_row)
    rows = sum(totals["groups"].to_pylist())
    names, test_sql = CurveNames(scopes, cases.events), "validation = 'test_as_trained'"
    return Curves(frame.sparkSession, work, cases, settings, names, data, rows, ranking, test_sql).measure().tables


@dataclass(frozen=True)
class _Units:
    """SQL that counts cases in whole units, so that equal rates come out equal whatever the order of the sums.

    Without weights a unit is a row. With them it is a power of ten, about 10⁻³⁶ of the total weight.
    """

    sum_sql: str = "count(1)"
    exponent: int | None = None

    @classmethod
    def of(cls, cases: Cases) -> _Units:
        digits = math.floor(math.log10(sum(count.weight for count in cases.counts.values()))) + 2
        shift = 0 if 0 <= digits <= 25 else max(min(-digits, 300), -300)
        scale = min(37 - digits - shift, 37)
        total = f"sum(CAST(weight * 1e{shift}D AS DECIMAL(38, {scale})))"
        return cls(f"CAST(translate(format_number({total}, {scale}), '.,', '') AS DECIMAL(38, 0))", -scale - shift)

    def weight_sql(self, units: str) -> str:
        return f"CAST({units} AS DOUBLE)" if self.exponent is None else _shifted(units, self.exponent, "DOUBLE")

    def rate_sql(self, part: str, whole: str) -> str:
        if self.exponent is None:
            return f"try_divide({part}, {whole})"
        # Spark keeps only 6 decimals of such a quotient, so the divisor is made 10¹⁹ times smaller first.
        quotient = f"try_divide({part}, {_shifted(whole, -19, 'DECIMAL(38, 19)')})"
        return _shifted(f"CAST({quotient} AS DECIMAL(38, 6))", -19, "DOUBLE")


def _shifted(decimal: str, exponent: int, kind: str) -> str:
    """The decimal × 10 ^ exponent. It goes by way of text, since Spark rounds a product of long decimals."""
    return f"CAST(concat(CAST({decimal} AS STRING), 'E{exponent}') AS {kind})"


def _rates(counts: DataFrame, validations: Sequence[str], rated: Sequence[str], units: _Units) -> DataFrame:
    """Each row once for each `validation` that judges it, with its node's `rate_0`... for the rated classes."""
    has_test, has_folds = "test" in validations, "kfold" in validations
    judged_by = "array('training', 'kfold')" if has_folds else "array('training')"
    if has_test:
        judged_by = f"IF(is_test, array('test', 'test_as_trained'), {judged_by})"
    training = "NOT is_test" if has_test else "true"

    kinds = {"cases": "true"} | {
        f"class_{place}": f"response = {sql_string(label)}" for place, label in enumerate(rated)
    }
    sums, basis = [], []
    for name, kind in kinds.items():
        in_training = f"sum(IF({training} AND {kind}, units, 0))"
        sums.append(f"{in_training} OVER (PARTITION BY node) AS training_{name}")
        chosen = f"training_{name}"
        if has_folds:
            sums.append(f"{in_training} OVER (PARTITION BY node, fold) AS fold_{name}")
            chosen = f"IF(validation = 'kfold', training_{name} - fold_{name}, {chosen})"
        if has_test:
            sums.append(f"sum(IF(is_test AND {kind}, units, 0)) OVER (PARTITION BY node) AS test_{name}")
            chosen = f"IF(validation = 'test', test_{name}, {chosen})"
        basis.append(chosen)
    cases, *by_class = basis
    rates = [f"{units.rate_sql(events, cases)} AS rate_{place}" for place, events in enumerate(by_class)]
    return counts.selectExpr("*", *sums).selectExpr("*", f"explode({judged_by}) AS validation").selectExpr("*", *rates)


def _by_threshold(rates: DataFrame, keys: Sequence[str], rated: int, units: _Units) -> DataFrame:
    """Nodes with equal rates become one row. `groups` is the number of rows of counts that went into it."""
    thresholds = [f"rate_{place}" for place in range(rated)]
    sums = ["sum(units) AS units", f"{units.weight_sql('sum(units)')} AS weight", "count(1) AS groups"]
    return rates.groupBy("validation", *keys, *thresholds).agg(*map(F.expr, [*sums, "collect_list(node) AS nodes"]))


def _totals(data: pa.Table | DataFrame) -> pa.Table:
    """`units` and `groups` by validation, class and any fold."""
    names = data.column_names if isinstance(data, pa.Table) else data.columns
    keys = [name for name in ("validation", "fold", "response") if name in names]
    if isinstance(data, pa.Table):
        sums = data.group_by(keys).aggregate([("units", "sum"), ("groups", "sum")])
        return sums.rename_columns({"units_sum": "units", "groups_sum": "groups"})
    return data.groupBy(*keys).agg(F.expr("sum(units) AS units"), F.expr("sum(groups) AS groups")).toArrow()


def _groups_counted(totals: pa.Table) -> int:
    """Each row of counts is judged by exactly one of these two validations."""
    return sum(row["groups"] for row in totals.to_pylist() if row["validation"] in ("training", "test"))


def _overall_rates(
    totals: pa.Table, validations: Sequence[str], folds: Sequence[str], classes: Sequence[str]
) -> np.ndarray:
    """Validations × folds × classes: the share of each class among the rows from which the validation estimates."""
    # Python's integers add exactly, so only the final division rounds.
    sums = np.zeros((len(validations), max(len(folds), 1), len(classes)), object)
    fold = places(totals["fold"], folds) if folds else np.zeros(len(totals), np.int32)
    where = (places(totals["validation"], validations), fold, places(totals["response"], classes))
    np.add.at(sums, where, np.array([int(units) for units in totals["units"].to_pylist()], object))
    basis = np.empty_like(sums)
    for place, validation in enumerate(validations):
        basis[place] = sums[place if validation == "test" else 0].sum(axis=0)
        if validation == "kfold":
            basis[place] -= sums[place]
    return (basis / np.maximum(basis.sum(axis=2, keepdims=True), 1)).astype(float)


def _likeliest(rates: np.ndarray, overall: np.ndarray) -> np.ndarray:
    """Under equal priors, the class with the highest lift. The first wins a tie, whatever the rounding."""
    lifts = np.divide(rates, overall, out=np.zeros_like(rates), where=overall > 0)
    return (lifts >= lifts.max(axis=0) * (1 - 1e-14)).argmax(axis=0)
