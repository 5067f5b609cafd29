"""Drawn test sets and folds. Rows are ranked by class and then by key, and dealt out in turn."""

from dataclasses import dataclass, replace

import numpy as np

from treegauge.errors import UserError
from treegauge.kernels.draws import draws

# Up to this many groups are ranked and dealt out. More come out balanced enough by independent draws.
FEW_GROUPS = 1_000


@dataclass(frozen=True)
class Holdout:
    counts: np.ndarray
    """Blocks × classes: the rows that the input does not mark as test rows."""
    is_grouped: bool = False
    groups: dict[int, int] | None = None
    """Under --together, if the groups are few: each one's rank, by its key."""
    test_fraction: float | None = None
    folds: int | None = None

    def with_drawn(self, test_fraction: float | None, folds: int | None) -> Holdout:
        drawn = replace(self, test_fraction=test_fraction, folds=folds)
        units, word = (len(self.groups), "--together groups") if self.groups else (int(self.counts.sum()), "rows")
        tests = int(drawn._tests_before(np.array(units)))
        if test_fraction is not None and not 0 < tests < units:
            raise UserError(
                f"A test fraction of {test_fraction:g} leaves {'no test' if not tests else 'no training'} rows among "
                f"{units:,} {word}. Change --test-fraction."
            )
        if folds is not None and folds > units - tests:
            raise UserError(f"{units - tests:,} training {word} cannot fill {folds:,} folds. Lower --folds.")
        return drawn

    def assign(
        self,
        block: int,
        strata: np.ndarray,
        keys: np.ndarray,
        group_keys: np.ndarray,
        is_test: np.ndarray,
        fold: np.ndarray,
    ) -> tuple[np.ndarray, np.ndarray]:
        if self.test_fraction is not None or self.folds is not None:
            ranks = np.zeros(len(strata), np.int64)
            ranks[~is_test] = self._ranks(block, strata[~is_test], keys[~is_test], group_keys[~is_test])
            before = self._tests_before(ranks)
            is_test = is_test | (self._tests_before(ranks + 1) > before)
            fold = fold if self.folds is None else ((ranks - before) % self.folds).astype(np.int16)
        return is_test, np.where(is_test, np.int16(-1), fold)

    def _tests_before(self, ranks: np.ndarray) -> np.ndarray:
        return np.floor(ranks * (self.test_fraction or 0.0) + 0.5).astype(np.int64)

    def _ranks(self, block: int, strata: np.ndarray, keys: np.ndarray, group_keys: np.ndarray) -> np.ndarray:
        if self.groups:
            distinct, places = np.unique(group_keys, return_inverse=True)
            return np.array([self.groups[key] for key in distinct.tolist()], np.int64)[places]
        drawn = (draws(group_keys, 0, "holdout") >> np.uint64(32)).astype(np.int64)
        if self.is_grouped:
            return drawn
        totals, own = self.counts.sum(axis=0), self.counts[block]
        # Where a class starts among all rows and earlier blocks, less where it starts within this block.
        offsets = np.cumsum(totals) - totals + self.counts[:block].sum(axis=0) - (np.cumsum(own) - own)
        places = np.empty(len(strata), np.int64)
        places[np.argsort(strata, kind="stable")] = np.arange(len(strata))
        # Copies share a key, and so one draw.
        return np.where(keys == group_keys, places + offsets[strata], drawn)


def few_groups(strata: np.ndarray, group_keys: np.ndarray) -> dict[int, int] | None:
    """Each group's last class, which serves as its stratum; None if the groups are many."""
    distinct, places = np.unique(group_keys, return_inverse=True)
    last = np.zeros(len(distinct), np.int64)
    np.maximum.at(last, places, strata)
    return dict(zip(distinct.tolist(), last.tolist(), strict=True)) if len(distinct) <= FEW_GROUPS else None


def ranked_groups(by_block: list[dict[int, int] | None]) -> dict[int, int] | None:
    strata: dict[int, int] = {}
    for groups in by_block:
        for key, stratum in (groups or {}).items():
            strata[key] = max(stratum, strata.get(key, 0))
        if groups is None or len(strata) > FEW_GROUPS:
            return None
    return {key: rank for rank, key in enumerate(sorted(strata, key=lambda key: (strata[key], key)))}
