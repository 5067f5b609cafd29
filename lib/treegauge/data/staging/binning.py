"""The cut points of each predictor, from the training rows alone, and the blocks' codes."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from pyspark.sql import SparkSession

from treegauge.data.staging.blocks import Blocks
from treegauge.data.staging.scratch import fresh_name, read_arrays, write_arrays
from treegauge.kernels.codes import encode, midway
from treegauge.spark.budget import BINNING_ROWS, Budget
from treegauge.spark.session import cores
from treegauge.spark.storage import Place
from treegauge.spark.tasks import even_ranges, fan_out, fits_one_task

# To sort a value, and to find its code.
_STEPS_PER_VALUE = 32
_CODED_ROWS = 524_288


class Bins(NamedTuple):
    points: np.ndarray
    """The value of each code where it has only one, and else its largest. Empty for levels."""
    is_exact: bool

    @property
    def edges(self) -> np.ndarray:
        """The largest value that falls into each code, so the last is infinite."""
        return np.append(midway(self.points[:-1], self.points[1:]), np.inf) if self.is_exact else self.points


@dataclass(frozen=True)
class StoredBins:
    """Every predictor's bins. They are kept in files, since a wide table's can be as large as the table."""

    folder: Place
    files: list[tuple[range, str]]
    """Each holds a run of predictors."""

    def read(self, name: str) -> list[Bins]:
        points, ends, exact = read_arrays(self.folder, name)
        return list(map(Bins, np.split(points, ends[:-1]), exact, strict=True))

    def __iter__(self) -> Iterator[Bins]:
        return (bins for _, name in self.files for bins in self.read(name))


@dataclass(frozen=True)
class StoredEdges:
    bins: StoredBins

    def __iter__(self) -> Iterator[np.ndarray]:
        return (own.edges for own in self.bins)


@dataclass(frozen=True)
class Coded:
    """Blocks that have codes. It is light enough to send to tasks."""

    blocks: Blocks
    bins: np.ndarray
    """How many codes each predictor has."""
    counts: np.ndarray
    """Blocks × classes: the training rows."""


def encode_blocks(spark: SparkSession, budget: Budget, blocks: Blocks, max_bins: int) -> tuple[Coded, StoredBins]:
    def alone(_: object) -> tuple[Coded, StoredBins]:
        return _encode(budget, blocks, max_bins, 1, lambda work, items: [*map(work, items)])

    if fits_one_task(_STEPS_PER_VALUE * blocks.cells):
        return fan_out(spark, alone, [None], blocks.cells)[0]
    return _encode(budget, blocks, max_bins, cores(spark), partial(fan_out, spark))


class _Found(NamedTuple):
    predictors: range
    name: str
    sizes: np.ndarray
    has_exact: bool


def _encode(
    budget: Budget, blocks: Blocks, max_bins: int, slots: int, spread: Callable[..., list[Any]]
) -> tuple[Coded, StoredBins]:
    width, count = len(blocks.predictors), blocks.row_count
    runs = even_ranges(width, max(slots, min(count, BINNING_ROWS) * width * 20 // budget.batch_bytes + 1))
    rounds = max(count * width * 2 // budget.batch_bytes, count // _CODED_ROWS) // slots + 1
    parts = even_ranges(len(blocks), slots * rounds)
    found: list[_Found] = spread(lambda run: _store(blocks, run, _sampled_bins(blocks, run, max_bins)), runs)
    bins = StoredBins(blocks.folder, [own[:2] for own in found])

    # The sample may have missed values, so a predictor that seems to need no binning is checked on all rows.
    unsure = [place for place, own in enumerate(found) if own.has_exact and count > BINNING_ROWS]
    if unsure:
        unseen = spread(lambda part: {at: _unseen(blocks, bins, at, part, max_bins) for at in unsure}, parts)
        grown = {at: names for at in unsure if (names := [own[at] for own in unseen if own[at]])}
        mended = spread(lambda at: _store(blocks, runs[at], _with_unseen(bins, at, grown[at], max_bins)), list(grown))
        found = list((dict(enumerate(found)) | dict(zip(grown, mended, strict=True))).values())
        bins = StoredBins(blocks.folder, [own[:2] for own in found])

    written = [one for some in spread(partial(_write_codes, blocks, bins), parts) for one in some]
    encoded = [block._replace(codes=name) for block, (name, _) in zip(blocks.blocks, written, strict=True)]
    levels = [max(len(predictor.levels), 1) for predictor in blocks.predictors]
    counts = np.maximum(np.concatenate([own.sizes for own in found]), levels)
    return Coded(replace(blocks, blocks=encoded), counts, np.array([rows for _, rows in written])), bins


def _store(blocks: Blocks, predictors: range, bins: list[Bins]) -> _Found:
    points, exact = zip(*bins, strict=True)
    sizes = np.array([len(own) for own in points])
    name = write_arrays(blocks.folder, [np.concatenate(points), np.cumsum(sizes), np.array(exact)])
    return _Found(predictors, name, sizes, any(exact))


def _sampled_bins(blocks: Blocks, predictors: range, max_bins: int) -> list[Bins]:
    _, sample = blocks.sample(min(blocks.row_count, BINNING_ROWS), predictors)
    found = []
    for place, values in zip(predictors, sample, strict=True):
        if blocks.predictors[place].kind == "level":
            found.append(Bins(np.empty(0), False))
            continue
        distinct, counts = np.unique(values[~np.isnan(values)], return_counts=True)
        is_exact = len(distinct) <= max_bins
        found.append(Bins(distinct if is_exact else _quantile_edges(distinct, counts, max_bins), is_exact))
    return found


def _unseen(blocks: Blocks, bins: StoredBins, file: int, numbers: range, max_bins: int) -> str | None:
    """A file of the values that the sample lacked, at most `max_bins` + 1 for each predictor, or None."""
    predictors, name = bins.files[file]
    values, is_training = blocks.values(numbers, predictors), ~blocks.rows(numbers).is_test
    unseen = [
        np.setdiff1d(column[is_training & ~np.isnan(column)], own.points)[: max_bins + 1]
        if own.is_exact
        else column[:0]
        for column, own in zip(values, bins.read(name), strict=True)
    ]
    return _store(blocks, predictors, [Bins(own, True) for own in unseen]).name if any(map(len, unseen)) else None


def _with_unseen(bins: StoredBins, file: int, names: list[str], max_bins: int) -> list[Bins]:
    sampled = bins.read(bins.files[file][1])
    merged = [own.points for own in sampled]
    for name in names:
        merged = [
            np.union1d(own, more.points)[: max_bins + 1] for own, more in zip(merged, bins.read(name), strict=True)
        ]
    return [
        Bins(points, True) if own.is_exact and len(points) <= max_bins else Bins(own.edges, False)
        for own, points in zip(sampled, merged, strict=True)
    ]


def _quantile_edges(distinct: np.ndarray, counts: np.ndarray, bins: int) -> np.ndarray:
    # A very common value needs only one bin, so its count is capped to leave more bins for the rest.
    share = np.cumsum(np.minimum(counts, max(counts.sum() // bins, 1)))
    lasts = np.unique(np.searchsorted(share, share[-1] * np.arange(1, bins) / bins).clip(max=len(distinct) - 2))
    return np.append(midway(distinct[lasts], distinct[lasts + 1]), np.inf)


def _write_codes(blocks: Blocks, bins: StoredBins, numbers: range) -> list[tuple[str, np.ndarray]]:
    """Each block's new file, and its training rows by class."""
    ends = np.cumsum([blocks.blocks[number].rows for number in numbers])
    codes, written = np.empty((len(blocks.predictors), ends[-1]), np.uint16), []
    for predictors, name in bins.files:
        edges = [own.edges if own.is_exact or len(own.points) else None for own in bins.read(name)]
        codes[predictors.start : predictors.stop] = encode(blocks.values(numbers, predictors), edges)
    for number, own in zip(numbers, np.split(codes, ends[:-1], axis=1), strict=True):
        name = fresh_name("codes")
        with (blocks.folder / name).create() as file:
            file.write(np.ascontiguousarray(own))
        rows = blocks.rows([number])
        written.append((name, np.bincount(blocks.strata(rows)[~rows.is_test], minlength=max(len(blocks.classes), 1))))
    return written
