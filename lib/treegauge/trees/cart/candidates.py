"""The candidate trees, and the choice among them."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
lazy import pandas as pd

from treegauge.kernels.flat import Tree
from treegauge.kernels.growth.state import GUIDE
from treegauge.kernels.pruning import Prunings, cut_back
from treegauge.output.schemas import result_table
lazy from treegauge.progress import Progress
lazy from treegauge.settings.jobs import TreeSettings

# The chosen tree goes to the driver, and each task that validates sends sums for every candidate and class.
MOST_LEAVES = 250_000
_MOST_CANDIDATES, _MOST_SUMS = 10_000, 200_000
# Costs that differ by less than this share of the largest are equal.
_ROUNDING = 1e-11


class Validated(NamedTuple):
    cost: np.ndarray
    std_error: np.ndarray


class Candidates(NamedTuple):
    """Prunings of the main tree, the largest first."""

    steps: np.ndarray
    leaves: np.ndarray
    complexity: np.ndarray
    typical: np.ndarray
    """The geometric mean of the ends of the range of complexity in which each candidate is the best."""
    cost: np.ndarray
    top_left: np.ndarray
    top_step: np.ndarray
    top_predictor: np.ndarray
    """These three hold the largest tree that may be chosen."""
    sequence_length: int

    @classmethod
    def of(cls, tree: Tree, prunings: Prunings, classes: int, asked_leaves: int | None) -> Candidates:
        step, complexity, leaves, cost = prunings
        largest = _first_within(leaves, asked_leaves)
        steps, most = np.arange(len(leaves)), min(_MOST_CANDIDATES, _MOST_SUMS // max(classes, 1))
        if len(steps) > most:
            spread = np.searchsorted(-leaves, -np.geomspace(leaves[0], leaves[-most // 2], most // 2 - 2))
            steps = np.unique([0, largest, *spread, *steps[-most // 2 :]])
        roots = np.sqrt(complexity)
        typical = np.append(roots[:-1] * roots[1:], np.inf)
        top, kept = cut_back(tree.left, step > largest)
        figures = leaves[steps], complexity[steps], typical[steps], cost[steps]
        return cls(steps, *figures, top, step[kept], tree.predictor[np.flatnonzero(kept)], len(leaves))

    def choose(self, validated: Validated | None, settings: TreeSettings, progress: Progress) -> int:
        if self.sequence_length > len(self.steps):
            progress.note(
                f"The pruning sequence has {self.sequence_length:,} trees. The candidates are {len(self.steps):,} of "
                "them: all the small ones, and the others evenly spread in size."
            )
        largest = chosen = _first_within(self.leaves, settings.leaves)
        if validated is not None and settings.leaves is None:
            cost, slack = validated.cost[largest:], _ROUNDING * validated.cost.max()
            best = np.flatnonzero(cost <= cost.min() + slack)[-1]
            bar = cost[best] + slack
            if settings.select == "1se":
                bar += validated.std_error[largest + best]
            chosen += int(np.flatnonzero(cost <= bar)[-1])
        elif settings.leaves is None and self.leaves[chosen] > 1:
            progress.note("Without validation the largest tree is taken, which fits noise too. --leaves sets a size.")
        if largest and self.leaves[largest - 1] <= (settings.leaves or np.inf):
            progress.note(f"A tree with over {MOST_LEAVES:,} leaves cannot be chosen.")
        elif settings.leaves not in (None, self.leaves[chosen]):
            progress.note(
                f"No tree in the pruning sequence has {settings.leaves:,} leaves. "
                f"The largest with fewer has {self.leaves[chosen]:,}."
            )
        if self.leaves[0] == 1:
            progress.note(
                "No split lowers the cost within --min-split, --min-leaf and --max-depth: the tree is one leaf."
            )
        elif self.leaves[chosen] == 1 and settings.leaves is None:
            progress.note("No larger tree does clearly better on held-out rows than one leaf. --leaves sets a size.")
        return chosen

    def guide(self, chosen: int) -> np.ndarray:
        left, kept = cut_back(self.top_left, self.top_step > self.steps[chosen])
        guide = np.empty(len(left), GUIDE)
        guide["left"], guide["predictor"] = left, self.top_predictor[kept]
        return guide

    def table(self, validated: Validated | None, chosen: int) -> pa.Table:
        rows = pd.DataFrame({"leaves": self.leaves, "complexity": self.complexity, "training_cost": self.cost})
        if validated is not None:
            rows["validation_cost"], rows["std_error"] = validated
        return result_table("pruning", rows.assign(chosen=rows.index == chosen)[::-1])


def _first_within(leaves: np.ndarray, asked: int | None) -> int:
    return int(np.searchsorted(-leaves, -min(asked or MOST_LEAVES, MOST_LEAVES)))
