"""How a forest is to grow: its bags, its predictors per split and its node size."""

import math
from dataclasses import replace
from functools import partial

import numpy as np
from pyspark.sql import SparkSession

from treegauge.data.staging.binning import Coded
from treegauge.data.staging.blocks import Rows
from treegauge.data.staging.sampling import class_rates
from treegauge.errors import UserError, listed
from treegauge.kernels.draws import Bags
from treegauge.kernels.growth.state import GINI, SQUARED, Rules
from treegauge.spark.budget import Budget
from treegauge.trees.forest.pilot import MOST_TREES, Pilot, node_sizes
from treegauge.trees.growing import within_memory
from treegauge.trees.plan import Plan
lazy from treegauge.progress import Progress
lazy from treegauge.settings.jobs import ForestSettings

DEFAULT_BAG_LIMIT = 2_000_000
_MOST_DRAWS_PER_ROW = 10
# The chi-squared that a split on many levels must pass. It is lenient, since the trees average out noise.
_HURDLE = 4.0
# A regression with little noise gains from more predictors per split. Up to this many values, that is cheap.
_SMALL_REGRESSION = 1_000_000


def plan_forest(
    spark: SparkSession, budget: Budget, progress: Progress, coded: Coded, settings: ForestSettings
) -> tuple[Plan, Bags]:
    """The plan, and the bags that tell which rows are out of bag."""
    width, classes, counts = len(coded.bins), len(coded.blocks.classes), coded.counts.sum(axis=0)
    is_auto = settings.min_split == "auto" or (settings.min_split is None and not settings.votes)
    tries = _tries(settings, width, is_auto and not classes and counts.sum() * width <= _SMALL_REGRESSION)
    size = _bag_size(progress, int(counts.sum()), settings)
    rate, rates = class_rates(counts, size)
    if (rates > rate).any():
        rare = [label for label, own in zip(coded.blocks.classes, rates, strict=True) if own > rate]
        progress.note(f"The bags take more of the rare {listed(rare)}, and weight it back.")
    # A row is out of bag only where it would be at the highest rate. So every class meets as many trees, and no row is
    # judged by a tree that holds another class's row of its group.
    bags, rows_each = Bags(settings.seed, float(rates.max())), float(-np.expm1(-rates) @ counts)

    least = settings.min_split if isinstance(settings.min_split, int) else 2 if classes else 5
    rules = Rules(GINI if classes else SQUARED, classes, least, settings.min_leaf, 2**31, tries[0], False, 0)
    rules = rules._replace(
        hurdle=-1.0 if settings.votes else _HURDLE, keeps_shares=bool(classes) and not settings.votes
    )
    plan = Plan(coded, rules, settings.seed, partial(_repeats, settings.seed, rates), rows_each, settings.task_rows)
    if (rates > rate).any() and settings.votes:
        plan = replace(plan, class_factors=np.tile(rate / rates, (max(settings.trees, MOST_TREES), 1)))
    elif (rates > rate).any():
        # Splits on lowered weights would cut off leaves of a few events, and so raise the probabilities.
        plan = replace(plan, share_factors=rate / rates)
    plan = within_memory(plan, budget, progress)

    sizes = node_sizes(plan.rules.min_split, size) if is_auto else [plan.rules.min_split]
    chosen_tries, min_split = tries[0], sizes[0]
    if len(sizes) * len(tries) > 1:
        with progress.stage("Growing a pilot"):
            pilot = Pilot(plan, bags, settings.trees, settings.loss == "mad")
            chosen_tries, min_split = pilot.choose(spark, budget, tries, sizes)
    chosen = [f"--min-split {min_split}"] if is_auto else []
    chosen += [f"--predictors-per-split {chosen_tries}"] if len(tries) > 1 else []
    if chosen:
        progress.note(f"Out-of-bag error chose {' and '.join(chosen)}.")
    return replace(plan, rules=plan.rules._replace(tries=chosen_tries, min_split=min_split)), bags


def _tries(settings: ForestSettings, width: int, may_widen: bool) -> list[int]:
    """The numbers of predictors per split to choose from."""
    asked, root = settings.predictors_per_split, math.isqrt(width)
    if asked is None:
        return sorted({root, min(math.ceil(width * 2 / 3), 3 * root) if may_widen else root})
    if asked == "auto":
        return sorted({root, *(max(root, math.ceil(width * thirds / 3)) for thirds in (1, 2, 3))})
    if (tries := _count(asked, width)) > width:
        raise UserError(f"--predictors-per-split is {tries:,}, but there are {width:,} predictors. Lower it.")
    return [tries]


def _count(asked: int | float, whole: int) -> int:
    return asked if isinstance(asked, int) else max(math.floor(asked * whole + 1e-9), 1)


def _bag_size(progress: Progress, rows: int, settings: ForestSettings) -> int:
    size = min(rows, DEFAULT_BAG_LIMIT) if settings.bag_size is None else _count(settings.bag_size, rows)
    if size > _MOST_DRAWS_PER_ROW * rows:
        raise UserError(f"--bag-size {size:,} would leave none of the {rows:,} training rows out of bag. Lower it.")
    if settings.bag_size is None and size < rows:
        progress.note(
            f"Each tree's bag draws {size:,} of the {rows:,} training rows. --bag-size 1.0 draws as many as all."
        )
    return size


def _repeats(seed: int, rates: np.ndarray, tree: int, rows: Rows) -> np.ndarray:
    repeats = Bags(seed, float(rates.min())).repeats(tree, rows.bag_key)
    for label in np.flatnonzero(rates > rates.min()):
        own = np.flatnonzero(rows.response == label)
        repeats[own] = Bags(seed, float(rates[label])).repeats(tree, rows.bag_key[own])
    return repeats
