"""The tasks that grow a tree too large for one: count each leaf's rows, shuffle them to it, and grow it."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from treegauge.data.staging.blocks import Rows
from treegauge.kernels.draws import salt
from treegauge.kernels.flat import Tree
from treegauge.kernels.growth.grower import Grown
from treegauge.spark.storage import Place
from treegauge.spark.tasks import release_memory
from treegauge.trees.grafts import write_grown
from treegauge.trees.plan import Plan

# A sample is split only while a node still holds this share of it. Then the node is sampled afresh.
_LEAST_SHARE = 1 / 8


class Branch(NamedTuple):
    """A leaf of the tree so far, which one task will grow further."""

    tree: int
    leaf: int
    depth: int
    guided: int
    """Its node in the guide."""
    rows: np.ndarray
    """Its row count for each class, or one count in a regression."""
    partition: int = 0


@dataclass(frozen=True)
class Round:
    """One round of `large.py`: every unfinished leaf of these trees is grown further."""

    plan: Plan
    tops: dict[int, Tree]
    guide: np.ndarray | None
    folder: Place
    """For the branches that are finished."""
    branches: Sequence[Branch] = ()

    def count(self, numbers: range) -> dict[int, np.ndarray]:
        """For each tree, nodes × classes × (rows, Σ w, Σ w·d, Σ w·d²), for deviations d from the node's value."""
        width = max(self.plan.rules.classes, 1)
        found = {tree: np.zeros((len(top.left), width, 4)) for tree, top in self.tops.items()}
        has_splits = any(len(top.left) > 1 for top in self.tops.values())
        for _, tree, rows, repeats, _, leaves in self._routed(numbers, with_codes=has_splits):
            weight, deviation = rows.weight * repeats, rows.response - self.tops[tree].value[leaves, 0]
            cells, sums = leaves * width + self._strata(rows.response), found[tree].reshape(-1, 4)
            for column, terms in enumerate((None, weight, weight * deviation, weight * deviation**2)):
                sums[:, column] += np.bincount(cells, terms, len(sums))
        return found

    def send(self, numbers: range) -> pa.Table:
        by_leaf = {(branch.tree, branch.leaf): number for number, branch in enumerate(self.branches)}
        batches: list[tuple[int, int, int, bytes]] = []
        for block, tree, rows, repeats, codes, leaves in self._routed(numbers, with_codes=True):
            order = np.argsort(leaves, kind="stable")
            reached, firsts = np.unique(leaves[order], return_index=True)
            for leaf, places in zip(reached.tolist(), np.split(order, firsts[1:]), strict=False):
                if (number := by_leaf.get((tree, leaf))) is None:
                    continue
                shares = _sampled_shares(self.branches[number].rows, self.plan.task_rows)
                # Keys are uniform, so those below a share of their range are a seeded sample.
                places = places[rows.key[places] / 2.0**64 <= shares[self._strata(rows.response[places])]]
                arrays = rows.response[places], rows.weight[places], codes.take(places, 1), repeats[places]
                batches.append(
                    (self.branches[number].partition, number, block, b"".join(map(np.ndarray.tobytes, arrays)))
                )
        schema = pa.schema([("to", pa.int32()), ("branch", pa.int32()), ("block", pa.int32()), ("rows", pa.binary())])
        return pa.table([list(column) for column in zip(*batches, strict=True)] or [[]] * 4, schema=schema)

    def grow(self, batches: Iterator[pa.Table]) -> dict[int, Grown | str]:
        """For each branch: its top splits if it was sampled, or else the file of its finished subtree."""
        sent = _by_branch(pa.concat_tables(batches))
        return {number: self._grow(self.branches[number], sent[number]) for number in sent}

    def _grow(self, branch: Branch, batches: list[pa.Buffer]) -> Grown | str:
        response, weight, codes, repeats = _unpacked(batches, len(self.plan.coded.bins))
        batches.clear()
        release_memory()
        rules = self.plan.rules._replace(max_depth=self.plan.rules.max_depth - branch.depth)
        is_sampled = branch.rows.sum() > self.plan.task_rows
        if is_sampled:
            strata = self._strata(response)
            weight *= (branch.rows / np.maximum(np.bincount(strata, minlength=len(branch.rows)), 1))[strata]
            least = repeats.sum() * max(self.plan.task_rows / branch.rows.sum(), _LEAST_SHARE)
            rules = rules._replace(min_split=max(rules.min_split, int(least)))
        guide = None if self.guide is None else np.append(self.guide[branch.guided], self.guide[1:])
        place = ("branch", branch.tree, branch.depth, *branch.rows) if branch.depth else ("tree", branch.tree)
        plan, seed = replace(self.plan, rules=rules), salt(self.plan.seed, *place)
        grown = plan.grower(branch.tree, response, weight, codes).grow(repeats, seed, guide)
        if is_sampled:
            return grown
        return write_grown(self.folder, plan.totalled(grown, response, weight * repeats, codes))

    def _strata(self, response: np.ndarray) -> np.ndarray:
        return response.astype(np.intp) if self.plan.rules.classes else np.zeros(len(response), np.intp)

    def _routed(
        self, numbers: range, with_codes: bool
    ) -> Iterator[tuple[int, int, Rows, np.ndarray, np.ndarray, np.ndarray]]:
        """For each block and tree: the rows that the tree takes, how often, their codes, and the leaves they reach."""
        blocks = self.plan.coded.blocks
        for block in numbers:
            rows = blocks.rows([block])
            codes = blocks.codes([block]) if with_codes else np.empty((0, len(rows.key)), np.uint16)
            if rows.is_test.any():
                rows, codes = rows.where(~rows.is_test), codes.compress(~rows.is_test, 1)
            for tree, top in self.tops.items():
                repeats = self.plan.repeats(tree, rows)
                taken = np.flatnonzero(repeats > 0)
                own = codes.take(taken, 1)
                leaves = self.plan.leaves(top, own) if len(top.left) > 1 else np.zeros(len(taken))
                yield block, tree, rows.where(taken), repeats[taken].astype(np.uint8), own, leaves.astype(np.int64)


def _sampled_shares(rows: np.ndarray, most: int) -> np.ndarray:
    """The share of each class to take, so that there are about `most` rows in all and a rare class keeps its own."""
    ascending = np.sort(rows)
    caps = (most - (np.cumsum(ascending) - ascending)) / np.arange(len(rows), 0, -1)
    return np.minimum(max(caps.max(), 1) / np.maximum(rows, 1), 1)


def _by_branch(batches: pa.Table) -> dict[int, list[pa.Buffer]]:
    """In the order of the blocks, and so of the keys."""
    branches, found = batches["branch"].to_numpy(), defaultdict(list)
    for at in np.argsort(batches["block"].to_numpy(), kind="stable").tolist():
        found[int(branches[at])].append(batches["rows"][at].as_buffer())
    return found


def _unpacked(batches: list[pa.Buffer], width: int) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    sizes = [batch.size // (17 + 2 * width) for batch in batches]
    numbers, codes, repeats = (
        np.empty((2, sum(sizes))),
        np.empty((width, sum(sizes)), np.uint16),
        np.empty(sum(sizes), np.uint8),
    )
    for batch, size, stop in zip(batches, sizes, np.cumsum(sizes), strict=True):
        numbers[:, stop - size : stop] = np.frombuffer(batch, np.float64, 2 * size).reshape(2, size)
        codes[:, stop - size : stop] = np.frombuffer(batch, np.uint16, width * size, 16 * size).reshape(width, size)
        repeats[stop - size : stop] = np.frombuffer(batch, np.uint8, size, batch.size - size)
    return numbers[0], numbers[1], codes, repeats
