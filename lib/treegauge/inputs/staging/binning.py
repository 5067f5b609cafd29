"""The cut points of each predictor, from the training rows alone, and the blocks' codes."""

import uuid
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import takewhile
from typing import NamedTuple

import numpy as np
from pyspark.sql import SparkSession

from treegauge.inputs.staging.blocks import Blocks
from treegauge.inputs.staging.stage import SMALL_CELLS
from treegauge.kernels.codes import encode, midway
from treegauge.session import cores
from treegauge.tasks import fan_out, shares

# Quantiles come from the training rows with the smallest keys.
_SAMPLE_ROWS = 262_144
_TASK_CELLS = 16_000_000


class Bins(NamedTuple):
    edges: np.ndarray
    """The largest value of each code, so the last is infinite; empty for levels."""
    values: np.ndarray | None
    """The value of each code, where each has only one and they were asked for."""


@dataclass(frozen=True)
class Coded:
    """Blocks that have codes. It is light enough to send to tasks."""

    blocks: Blocks
    bins: np.ndarray
    """How many codes each predictor has."""
    training_rows: np.ndarray
    """In each block."""


def encode_blocks(
    spark: SparkSession, blocks: Blocks, max_bins: int, with_values: bool = False
) -> tuple[Coded, list[Bins]]:
    width, everything = len(blocks.predictors), range(len(blocks))

    def find(predictors: range) -> list[Bins]:
        return [
            bins if with_values else bins._replace(values=None) for bins in _find_bins(blocks, predictors, max_bins)
        ]

    if blocks.row_count * width <= SMALL_CELLS:

        def both(_: object) -> tuple[list[Bins], list[tuple[str, int]]]:
            found = find(range(width))
            return found, _write_codes(blocks, everything, [bins.edges for bins in found])

        found, written = fan_out(spark, both, [None])[0]
    else:
        tasks = max(cores(spark), min(blocks.row_count, _SAMPLE_ROWS) * width // _TASK_CELLS + 1)
        found = [bins for some in fan_out(spark, find, shares(width, tasks)) for bins in some]
        # Edges can be too many to send with each task.
        file, ends = blocks.folder / f"edges-{uuid.uuid4().hex}", np.cumsum([len(bins.edges) for bins in found])
        file.write_bytes(np.concatenate([bins.edges for bins in found]).tobytes())

        def write(numbers: range) -> list[tuple[str, int]]:
            return _write_codes(blocks, numbers, np.split(np.frombuffer(file.read_bytes()), ends[:-1]))

        written = [one for some in fan_out(spark, write, shares(len(blocks), 2 * cores(spark))) for one in some]
    encoded = [block._replace(codes=name) for block, (name, _) in zip(blocks.blocks, written, strict=True)]
    counts = [max(len(p.levels), len(bins.edges), 1) for p, bins in zip(blocks.predictors, found, strict=True)]
    return Coded(replace(blocks, blocks=encoded), np.array(counts), np.array([rows for _, rows in written])), found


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
    found = [Bins(np.empty(0), None)] * len(predictors)
    for place in ordered:
        if place in exact:
            found[place] = Bins(np.append(midway(exact[place][:-1], exact[place][1:]), np.inf), exact[place])
        else:
            found[place] = Bins(_quantile_edges(samples[place], max_bins), None)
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


def _write_codes(blocks: Blocks, numbers: range, edges: Sequence[np.ndarray]) -> list[tuple[str, int]]:
    """Each block's new file, and its count of training rows."""
    written, own_edges = [], [own.copy() if len(own) else None for own in edges]
    for number in numbers:
        name = f"codes-{uuid.uuid4().hex}"
        with (blocks.folder / name).create() as file:
            file.write(encode(blocks.values([number]), own_edges))
        written.append((name, int(np.count_nonzero(~blocks.rows([number]).is_test))))
    return written
