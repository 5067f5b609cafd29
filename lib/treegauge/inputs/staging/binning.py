"""The cut points of each predictor, from the training rows alone, and the blocks' codes."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import takewhile
from typing import NamedTuple

import numpy as np
from pyspark.sql import SparkSession

from treegauge.inputs.staging.blocks import Blocks
from treegauge.inputs.staging.scratch import fresh_name, read_arrays, write_arrays
from treegauge.inputs.staging.stage import SMALL_CELLS
from treegauge.kernels.codes import encode, midway
from treegauge.session import cores
from treegauge.storage import Place
from treegauge.tasks import fan_out, shares

# Quantiles come from the training rows with the smallest keys.
_SAMPLE_ROWS = 262_144
_TASK_CELLS, _CODED_CELLS, _CODED_ROWS = 8_000_000, 100_000_000, 524_288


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
    """In the work folder, since those of a wide table can be as large as the table."""

    folder: Place
    files: list[tuple[range, str]]
    """Each holds a run of predictors."""

    def read(self, name: str) -> list[Bins]:
        points, ends, exact = read_arrays(self.folder, name)
        return list(map(Bins, np.split(points, ends[:-1]), exact))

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
    training_rows: np.ndarray
    """In each block."""


def encode_blocks(spark: SparkSession, blocks: Blocks, max_bins: int) -> tuple[Coded, StoredBins]:
    width, cells = len(blocks.predictors), blocks.row_count * len(blocks.predictors)

    def find(predictors: range) -> tuple[tuple[range, str], np.ndarray]:
        points, exact = zip(*_find_bins(blocks, predictors, max_bins), strict=True)
        sizes = np.array([len(own) for own in points])
        name = write_arrays(blocks.folder, [np.concatenate(points), np.cumsum(sizes), np.array(exact)])
        return (predictors, name), sizes

    def stored(found: list[tuple[tuple[range, str], np.ndarray]]) -> StoredBins:
        return StoredBins(blocks.folder, [file for file, _ in found])

    if cells <= SMALL_CELLS:
        found, written = fan_out(
            spark, lambda _: (own := [find(range(width))], _write_codes(blocks, stored(own), range(len(blocks)))), [0]
        )[0]
    else:
        tasks = max(cores(spark), min(blocks.row_count, _SAMPLE_ROWS) * width // _TASK_CELLS + 1)
        found = fan_out(spark, find, shares(width, tasks))
        tasks = cores(spark) * (max(cells // _CODED_CELLS, blocks.row_count // _CODED_ROWS) // cores(spark) + 1)
        done = fan_out(spark, partial(_write_codes, blocks, stored(found)), shares(len(blocks), tasks))
        written = [one for some in done for one in some]
    encoded = [block._replace(codes=name) for block, (name, _) in zip(blocks.blocks, written, strict=True)]
    sizes = np.concatenate([sizes for _, sizes in found])
    counts = np.maximum(sizes, [max(len(predictor.levels), 1) for predictor in blocks.predictors])
    return Coded(replace(blocks, blocks=encoded), counts, np.array([rows for _, rows in written])), stored(found)


def _find_bins(blocks: Blocks, predictors: range, max_bins: int) -> list[Bins]:
    stream = (blocks.values([at], predictors)[:, ~blocks.rows([at]).is_test] for at in range(len(blocks)))
    pieces, sampled = [], 0
    for values in stream:
        pieces.append(values)
        if (sampled := sampled + values.shape[1]) >= _SAMPLE_ROWS:
            break
    ordered = [place for place, predictor in enumerate(predictors) if blocks.predictors[predictor].kind != "level"]
    samples = {place: _known(np.sort(np.concatenate([piece[place] for piece in pieces]))) for place in ordered}
    exact = {place: distinct for place in ordered if len(distinct := np.unique(samples[place])) <= max_bins}
    # Whether a predictor has few enough values to be split exactly is a fact about all its rows.
    for values in takewhile(lambda _: exact, stream):
        for place in list(exact):
            exact[place] = _known(np.union1d(exact[place], np.unique(values[place])))
            if len(exact[place]) > max_bins:
                del exact[place]
    found = [Bins(np.empty(0), False)] * len(predictors)
    for place in ordered:
        found[place] = Bins(
            exact[place] if place in exact else _quantile_edges(samples[place], max_bins), place in exact
        )
    return found


def _known(ascending: np.ndarray) -> np.ndarray:
    return ascending[: np.searchsorted(ascending, np.nan)]


def _quantile_edges(sample: np.ndarray, bins: int) -> np.ndarray:
    distinct, counts = np.unique(sample, return_counts=True)
    # A value that fills many bins needs only one, which leaves the others to the rest.
    share = np.cumsum(np.minimum(counts, max(len(sample) // bins, 1)))
    if len(distinct) <= bins:
        lasts = np.arange(len(distinct) - 1)
    else:
        lasts = np.unique(np.searchsorted(share, share[-1] * np.arange(1, bins) / bins).clip(max=len(distinct) - 2))
    return np.append(midway(distinct[lasts], distinct[lasts + 1]), np.inf)


def _write_codes(blocks: Blocks, bins: StoredBins, numbers: range) -> list[tuple[str, int]]:
    """Each block's new file, and its count of training rows."""
    ends = np.cumsum([blocks.blocks[number].rows for number in numbers])
    codes, written = np.empty((len(blocks.predictors), ends[-1]), np.uint16), []
    for predictors, name in bins.files:
        edges = [own.edges if own.is_exact or len(own.points) else None for own in bins.read(name)]
        codes[predictors.start : predictors.stop] = encode(blocks.values(numbers, predictors), edges)
    for number, own in zip(numbers, np.split(codes, ends[:-1], axis=1), strict=True):
        name = fresh_name("codes")
        with (blocks.folder / name).create() as file:
            file.write(np.ascontiguousarray(own))
        written.append((name, int(np.count_nonzero(~blocks.rows([number]).is_test))))
    return written
