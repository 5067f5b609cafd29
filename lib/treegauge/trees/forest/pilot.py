"""A few full trees, whose out-of-bag error chooses a forest's node size and its predictors per split.

A tree with a larger --min-split is a full tree cut short, so one walk judges every size.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from pyspark.sql import SparkSession

from treegauge.data.staging.sampling import Run, Sample, read_runs
from treegauge.kernels.draws import Bags
from treegauge.kernels.pruning import parents
from treegauge.kernels.stopping import add_stopped
from treegauge.spark.budget import PILOT_ROWS, SUMMED_CELLS, Budget
from treegauge.spark.tasks import fan_out
from treegauge.trees.grafts import read_grown, write_grown
from treegauge.trees.growing import grow_trees
from treegauge.trees.plan import Plan

LEAST_TREES, MOST_TREES = 16, 64
# On few rows the errors of 16 trees are too noisy to compare, and more trees cost little.
_ROWS_IN_ALL_BAGS = 256_000


@dataclass(frozen=True)
class Pilot:
    plan: Plan
    bags: Bags
    forest_trees: int
    is_absolute: bool
    """Judge by absolute error, which heavy tails call for."""

    def choose(
        self, spark: SparkSession, budget: Budget, tries: Sequence[int], sizes: Sequence[int]
    ) -> tuple[int, int]:
        """The predictors per split and the node size with the least error. A tie goes to the fewer and the smaller."""
        errors = np.array([self._errors(spark, budget, count, np.array(sizes)) for count in tries])
        # So that rounding in the sums cannot choose.
        count, size = np.argwhere(errors <= errors.min() + 1e-9 * np.abs(errors).max())[0]
        return tries[count], sizes[size]

    def _errors(self, spark: SparkSession, budget: Budget, tries: int, sizes: np.ndarray) -> np.ndarray:
        plan, blocks = self.plan, self.plan.coded.blocks
        rules = plan.rules._replace(tries=tries, keeps_shares=bool(blocks.classes), describes_inner=True)
        count = min(max(int(_ROWS_IN_ALL_BAGS // plan.rows_each), LEAST_TREES), MOST_TREES)
        count = min(count, max(self.forest_trees // 2, 4))
        written = grow_trees(
            spark,
            budget,
            replace(plan, rules=rules, share_factors=None),
            range(count),
            lambda trees: [write_grown(blocks.folder, grown) for _, grown in trees],
        )
        names, sample = [name for some in written for name in some], Sample.of(plan.coded.counts, PILOT_ROWS)
        runs = sample.runs(min(PILOT_ROWS // 2, SUMMED_CELLS // (len(sizes) * self._outputs + len(blocks.predictors))))
        steps = count * (plan.rows_each * len(runs) + sample.taken.sum() * (len(sizes) + self._outputs) / 8)
        # The trees are judged on the classes' proportions in the bags, where a rare class's errors can be seen.
        factors = sample.factors if plan.share_factors is None else sample.factors / plan.share_factors
        errors = fan_out(spark, partial(self._judge, names, sizes, factors), runs, steps)
        for name in names:
            (blocks.folder / name).delete()
        return np.sum(errors, axis=0)

    @property
    def _outputs(self) -> int:
        """Two classes need only one probability."""
        return self.plan.rules.classes if self.plan.rules.classes > 2 else 1

    def _judge(self, names: list[str], sizes: np.ndarray, factors: np.ndarray, run: Run) -> np.ndarray:
        """In a task: for each size, the weighted sum of the errors that the whole forest would make on some rows."""
        blocks, outputs = self.plan.coded.blocks, self._outputs
        rows, codes = read_runs(blocks, [run], factors, lambda rows: ~rows.is_test, blocks.codes)
        sums, squares = np.zeros((run.rows, len(sizes), outputs)), np.zeros((run.rows, len(sizes)))
        met = np.zeros(run.rows)
        # Centre and scale the responses, so that the errors keep their precision and their squares cannot overflow.
        origin, unit = 0.0, 1.0
        if not blocks.classes:
            some = blocks.rows([0]).response
            origin, unit = some[0], float(np.abs(some - some[0]).max()) or 1.0
        for number, name in enumerate(names):
            grown, out = read_grown(blocks.folder, name), self.bags.left_out(number, rows.bag_key)
            tree = grown.tree
            leaves, value = self.plan.leaves(tree, codes.take(out, 1)), (tree.value - origin) / unit
            parent, scratch = parents(tree.left), np.empty(outputs)
            add_stopped(out, leaves, parent, grown.tally, value, tree.mixtures, sizes, sums, squares, scratch)
            met[out] += 1

        # A variance needs two trees, so a row that is out of fewer bags gets no weight.
        trees, weight = np.maximum(met, 2)[:, None], rows.weight * (met > 1)
        sums /= trees[..., None]
        variance = (squares - trees * np.einsum("ijk,ijk->ij", sums, sums)) / (trees - 1)
        if outputs > 1:
            sums[np.arange(run.rows), :, rows.response.astype(np.intp)] -= 1
        else:
            sums -= ((rows.response - origin) / unit)[:, None, None]
        # The pilot's mean has more variance than the whole forest's. Left in, the excess would favour large nodes.
        errors = np.einsum("ijk,ijk->ij", sums, sums) - variance * (1 / trees - 1 / self.forest_trees)
        return (weight[:, None] * (np.sqrt(errors.clip(0)) if self.is_absolute else errors)).sum(axis=0)


def node_sizes(least: int, bag: float) -> list[int]:
    """2, 5, 10, 20, 40... from the least, up to half of the bag."""
    return [least, *(size for size in (5 << power for power in range(26)) if least < size <= bag / 2)]
