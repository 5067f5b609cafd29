"""Finds the rows that are copies of one another, and gives them one bag key, so that none is held out from its copy.

Identical rows are copies if chance would hardly make them match, and if such matches almost never differ in response.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from pyspark.sql import SparkSession

from treegauge.data.staging.blocks import Blocks
from treegauge.data.staging.scratch import fresh_name
from treegauge.kernels.draws import draws, mix
from treegauge.spark.shuffle import MapStage, shuffle
from treegauge.spark.tasks import even_ranges
lazy from treegauge.progress import Progress

_ROWS_OF_A_TASK = 1_000_000
_STEPS_PER_ROW = 8
# A match is unlikely if a row has this many times the matches that independent predictors would give it.
_TIMES_CHANCE = 10
# The whole table must have this many times the unlikely matches that chance would give.
_TIMES_EXPECTED = 5
# On a scale from chance (0) to always (1), they must agree this well in their response.
_AGREEMENT = 0.7
# A few could agree by luck. So they need this many agreements beyond chance, or one match as improbable as this.
_LEAST_SURPLUS, _IMPOSSIBLE = 3, 1e-6


class _Found(NamedTuple):
    """One block's findings. A set of identical rows counts in one block only."""

    bag_keys: str | None
    rows: int
    sets: int
    crossing: int
    """Rows whose copies lie on another side of the user's own split, folds or groups."""
    agreement: np.ndarray
    """Classes × (unlikely matches, those with one response, those that would have one by chance)."""
    expected: float
    least_chance: float
    """The fewest matches that chance would give to any row that has one."""


def tie_copies(spark: SparkSession, blocks: Blocks, choice: str, seed: int, progress: Progress) -> Blocks:
    if choice == "apart":
        return blocks
    runs = even_ranges(len(blocks), -(-blocks.row_count // _ROWS_OF_A_TASK))
    search = _Search(blocks, runs, seed, ties_all=choice == "together")
    stages = [MapStage(search.list_sets, len(runs)), MapStage(search.match, len(runs))]
    with progress.stage("Looking for copies"):
        by_run = shuffle(spark, len(runs), stages, search.tie, blocks.row_count * _STEPS_PER_ROW)
    found = {number: one for run in sorted(by_run) for number, one in by_run[run].items()}
    rows, sets, crossing = np.sum([(0, 0, 0), *((one.rows, one.sets, one.crossing) for one in found.values())], axis=0)
    if not rows or not (choice == "together" or _are_copies(list(found.values()))):
        return blocks
    if crossing:
        progress.caution(
            f"{crossing:,} rows have a copy on another side of the given test set, folds or --together groups, "
            "which flatters the figures there. Part the rows before they are copied, or drop the copies."
        )
    if blocks.holdout.is_grouped:
        return blocks
    progress.note(
        f"{rows - sets:,} rows are copies of {sets:,} others. Each stays with its original in every bag, drawn fold "
        "and drawn test set. --copies apart treats them as independent."
    )
    tied = [own._replace(bag_keys=found[at].bag_keys) if at in found else own for at, own in enumerate(blocks.blocks)]
    return replace(blocks, blocks=tied)


def _are_copies(found: list[_Found]) -> bool:
    """One class is enough, since oversampling copies only the rare one."""
    matches, alike, by_chance = np.sum([one.agreement for one in found], axis=0).T
    agrees = alike - by_chance >= _AGREEMENT * (matches - by_chance)
    is_sure = (alike == matches).all() and min(one.least_chance for one in found) < _IMPOSSIBLE
    is_shown = (agrees & (alike - by_chance >= _LEAST_SURPLUS)).any()
    return bool((is_sure or is_shown) and alike.sum() >= _TIMES_EXPECTED * found[0].expected)


@dataclass(frozen=True)
class _Search:
    blocks: Blocks
    runs: list[range]
    seed: int
    ties_all: bool

    def list_sets(self, run: int, _: object) -> pa.Table:
        """A row for each block's identical rows, so that a million copies of a row do not meet in one task."""
        tables = []
        for block in self.runs[run]:
            rows, predictors = self.blocks.rows([block]), self.blocks.predictor_hashes(block)
            whole, side = (
                _with_response(predictors, rows.response),
                mix(rows.fold.astype(np.uint64) + rows.is_test * np.uint64(2**32)),
            )
            side = mix(side ^ rows.bag_key) if self.blocks.holdout.is_grouped else side
            _, places, counts = np.unique(mix(whole ^ side), return_index=True, return_counts=True)
            columns = {"predictors": predictors[places], "whole": whole[places], "side": side[places], "rows": counts}
            to = (predictors[places] % np.uint64(len(self.runs))).astype(np.int32)
            origin = {"run": np.full(len(to), run, np.int32), "block": np.full(len(to), block, np.int32)}
            tables.append(pa.table({"to": to, **columns, **origin}))
        return pa.concat_tables(tables)

    def match(self, bucket: int, sets: pa.Table) -> pa.Table:
        """Tell each block which of its rows have the predictors of others."""
        _, inverse = np.unique(sets["predictors"].to_numpy(), return_inverse=True)
        matching = np.bincount(inverse, sets["rows"].to_numpy())[inverse]
        sets, matching = sets.filter(matching > 1), matching[matching > 1]
        order = np.lexsort([sets[name].to_numpy() for name in ("block", "side", "whole")])
        sets, matching = sets.take(order), matching[order]
        _, firsts, inverse = np.unique(sets["whole"].to_numpy(), return_index=True, return_inverse=True)
        side = sets["side"].to_numpy()
        return pa.table(
            {
                "to": sets["run"],
                "block": sets["block"],
                "whole": sets["whole"],
                "matching": matching,
                "identical": np.bincount(inverse, sets["rows"].to_numpy())[inverse],
                "is_first": firsts[inverse] == np.arange(len(sets)),
                "crosses": np.bincount(inverse, side != side[firsts][inverse])[inverse] > 0,
            }
        )

    def tie(self, batches: Iterator[pa.Table]) -> dict[int, _Found]:
        told = pa.concat_tables(batches).sort_by([("block", "ascending"), ("whole", "ascending")])
        numbers, firsts, counts = np.unique(told["block"].to_numpy(), return_index=True, return_counts=True)
        chance = _Chance(self.blocks)
        return {
            int(block): self._tie_block(int(block), told.slice(first, count), chance)
            for block, first, count in zip(numbers, firsts, counts, strict=True)
        }

    def _tie_block(self, block: int, told: pa.Table, chance: _Chance) -> _Found:
        blocks, rows = self.blocks, self.blocks.rows([block])
        whole, matching, identical, is_first, crosses = (column.to_numpy() for column in told.columns[2:])
        hashes = _with_response(blocks.predictor_hashes(block), rows.response)
        order = np.argsort(hashes)
        places = order[np.searchsorted(hashes[order], whole)]
        matches = chance.matches(blocks.values([block]).take(places, 1))
        is_unlikely = _TIMES_CHANCE * matches < matching - 1
        is_tied = (identical > 1) & (is_unlikely | self.ties_all)
        name = None
        if is_tied.any():
            name = fresh_name("bag-keys")
            seeded = draws(hashes, self.seed, "copy")
            (blocks.folder / name).write_bytes(
                np.where(np.isin(hashes, whole[is_tied]), seeded, rows.bag_key).tobytes()
            )

        counted, judged = is_tied & is_first, is_unlikely & is_first
        by_chance = chance.response_shares(rows.response[places]) ** (matching - 1)
        strata, width = blocks.strata(rows)[places], max(len(blocks.classes), 1)
        agreement = [np.bincount(strata, judged * terms, width) for terms in (1.0, identical == matching, by_chance)]
        rows_in, crossing = int(identical[counted].sum()), int(identical[counted & crosses].sum())
        return _Found(
            name, rows_in, int(counted.sum()), crossing, np.transpose(agreement), chance.expected, matches.min()
        )


def _with_response(hashes: np.ndarray, response: np.ndarray) -> np.ndarray:
    return mix(hashes ^ mix((response + 0.0).view(np.uint64)))


class _Chance:
    """How often values occur, judged on the first block, which is a random sample."""

    def __init__(self, blocks: Blocks) -> None:
        self._values, self._rows = blocks.values([0]), blocks.row_count
        self._tallies = [np.unique(column, return_counts=True) for column in self._values]
        self._responses = np.unique(blocks.rows([0]).response, return_counts=True)

    def matches(self, values: np.ndarray) -> np.ndarray:
        """For predictors × rows: how many rows would match each, were the predictors independent."""
        logs = sum(np.log(_shares(column, *tally)) for column, tally in zip(values, self._tallies, strict=True))
        return self._rows * np.exp(logs)

    def response_shares(self, response: np.ndarray) -> np.ndarray:
        return _shares(response, *self._responses)

    @cached_property
    def expected(self) -> float:
        """How many unlikely pairs the table would have, were the predictors independent."""
        matches = self.matches(self._values[:, :2_000])
        return float(np.mean(matches * (_TIMES_CHANCE * matches < 1)) * self._rows / 2)


def _shares(values: np.ndarray, distinct: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """A value that the sample lacks counts as seen once."""
    at = np.searchsorted(distinct, values).clip(max=len(distinct) - 1)
    is_seen = (distinct[at] == values) | (np.isnan(values) & np.isnan(distinct[at]))
    return np.where(is_seen, counts[at], 1) / counts.sum()
