"""Staged rows. A block is a range of keys, so it is a random sample, and the blocks together are in key order."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from pyspark.sql.types import StructField

from treegauge.inputs.predictors import Predictor
from treegauge.inputs.staging.holdout import Holdout
from treegauge.inputs.staging.scratch import read_arrow
from treegauge.storage import Place

# A block's file holds these as 8-byte numbers, one after the other, and then its predictors in the same way.
ROW_FIELDS = 6


class Rows(NamedTuple):
    key: np.ndarray
    bag_key: np.ndarray
    """The key, or under --together that of the row's group."""
    response: np.ndarray
    """A number, or the place of a class."""
    weight: np.ndarray
    is_test: np.ndarray
    fold: np.ndarray
    """The place of a training row's fold, or -1."""

    @staticmethod
    def joined(pieces: Iterable[Rows]) -> Rows:
        return Rows(*map(np.concatenate, zip(*pieces, strict=True)))

    def where(self, chosen: np.ndarray | slice) -> Rows:
        return Rows(*(column[chosen] for column in self))


class Block(NamedTuple):
    name: str
    rows: int
    codes: str | None = None
    """The file of its codes, once it is encoded."""


@dataclass(frozen=True)
class Blocks:
    folder: Place
    predictors: Sequence[Predictor]
    classes: Sequence[str]
    blocks: Sequence[Block]
    is_weighted: bool
    carried_fields: Sequence[StructField]
    """The segments, and the --id and --keep columns."""
    holdout: Holdout

    def __len__(self) -> int:
        return len(self.blocks)

    @property
    def row_count(self) -> int:
        return sum(block.rows for block in self.blocks)

    @property
    def cells(self) -> int:
        return self.row_count * len(self.predictors)

    def drawing(self, test_fraction: float | None = None, folds: int | None = None) -> Blocks:
        """The same rows, with a test set, folds of the training rows or both drawn among them."""
        return replace(self, holdout=self.holdout.drawing(test_fraction, folds))

    def rows(self, numbers: Iterable[int]) -> Rows:
        return Rows.joined(map(self._rows, numbers))

    def values(self, numbers: Sequence[int], predictors: range | None = None) -> np.ndarray:
        """Predictors × rows."""
        chosen = predictors or range(len(self.predictors))
        pieces = (self._read(at, self.blocks[at].name, ROW_FIELDS + chosen.start, len(chosen), "f8") for at in numbers)
        return self._joined(numbers, pieces, len(chosen), "f8")

    def codes(self, numbers: Sequence[int]) -> np.ndarray:
        """Predictors × rows."""
        width = len(self.predictors)
        return self._joined(
            numbers, (self._read(at, self.blocks[at].codes, 0, width, "u2") for at in numbers), width, "u2"
        )

    def sample(self, size: int, predictors: range | None = None) -> tuple[Rows, np.ndarray]:
        """The training rows with the smallest keys, and their values."""
        return self.select(
            range(len(self)), lambda rows: ~rows.is_test, size, partial(self.values, predictors=predictors)
        )

    def select(
        self, numbers: Iterable[int], choose: Callable[[Rows], np.ndarray], most: int, read: Callable[..., np.ndarray]
    ) -> tuple[Rows, np.ndarray]:
        """The first so many chosen rows, and what `values` or `codes` reads for them."""
        pieces, first, joined = [], 0, None
        for number in numbers:
            rows, matrix = self.rows([number]), read([number])
            places = np.flatnonzero(choose(rows))[: most - first]
            joined = np.empty((len(matrix), most), matrix.dtype) if joined is None else joined
            joined[:, first : first + len(places)] = matrix if len(places) == len(rows.key) else matrix.take(places, 1)
            pieces.append(rows.where(places))
            if (first := first + len(places)) == most:
                break
        assert joined is not None
        return Rows.joined(pieces), np.ascontiguousarray(joined[:, :first])

    def carried(self, numbers: Iterable[int]) -> pa.Table:
        """For blocks that have `carried_fields`."""
        files = (self.folder / f"{self.blocks[number].name}.arrow" for number in numbers)
        return pa.concat_tables(map(read_arrow, files))

    def _rows(self, number: int) -> Rows:
        key, bag_key, response, weight, is_test, fold = self._read(
            number, self.blocks[number].name, 0, ROW_FIELDS, "f8"
        )
        strata = response.astype(np.int64) if self.classes else np.zeros(len(key), np.int64)
        sides = self.holdout.assign(number, strata, bag_key.view(np.uint64), is_test > 0, fold.astype(np.int16))
        return Rows(key.view(np.uint64), bag_key.view(np.uint64), response, weight, *sides)

    def _read(self, number: int, name: str | None, first: int, count: int, kind: str) -> np.ndarray:
        matrix = np.empty((count, self.blocks[number].rows), kind)
        with (self.folder / str(name)).open() as file:
            file.seek(first * matrix[0].nbytes)
            if file.readinto(matrix) != matrix.nbytes:
                raise OSError(f"{self.folder / str(name)} is cut short")
        return matrix

    def _joined(self, numbers: Sequence[int], pieces: Iterable[np.ndarray], width: int, kind: str) -> np.ndarray:
        joined, first = np.empty((width, sum(self.blocks[number].rows for number in numbers)), kind), 0
        for piece in pieces:
            joined[:, first : first + piece.shape[1]] = piece
            first += piece.shape[1]
        return joined


def runs_holding(counts: Sequence[int] | np.ndarray, size: int) -> list[range]:
    """The blocks in runs that hold about `size` of the counted rows each, and at most that unless one block does."""
    total = int(np.sum(counts))
    runs = max(-(-total // size), 1)
    middles = np.cumsum(counts) - np.asarray(counts) / 2
    ends = [0, *np.searchsorted(middles, total * np.arange(1, runs) / runs).tolist(), len(counts)]
    return [range(first, stop) for first, stop in pairwise(ends) if any(counts[first:stop])]
