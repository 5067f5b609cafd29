"""Staged rows. A block is a range of keys, so it is a random sample, and the blocks together are in key order."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from pyspark.sql.types import StructField

from treegauge.data.predictors import Predictor
from treegauge.data.staging.holdout import Holdout
from treegauge.data.staging.scratch import read_arrow
from treegauge.spark.storage import Place

# A block's file holds these as 8-byte numbers, one after the other, then its predictors, then their hash.
ROW_FIELDS = 6


class Rows(NamedTuple):
    key: np.ndarray
    bag_key: np.ndarray
    """The key, or that of the row's --together group, or that of its copies."""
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
    bag_keys: str | None = None
    """If it has rows that are copies of others: the file of the bag keys that they share."""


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

    def with_drawn(self, test_fraction: float | None = None, folds: int | None = None) -> Blocks:
        """The same rows, with a test set, folds of the training rows or both drawn among them."""
        return replace(self, holdout=self.holdout.with_drawn(test_fraction, folds))

    def rows(self, numbers: Iterable[int]) -> Rows:
        return Rows.joined(map(self._rows, numbers))

    def strata(self, rows: Rows) -> np.ndarray:
        """The place of each row's class; 0 in a regression."""
        return rows.response.astype(np.intp) if self.classes else np.zeros(len(rows.key), np.intp)

    def predictor_hashes(self, number: int) -> np.ndarray:
        return self._read(number, self.blocks[number].name, ROW_FIELDS + len(self.predictors), 1, "u8")[0]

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
            range(len(self)), lambda _, rows: ~rows.is_test, size, partial(self.values, predictors=predictors)
        )

    def select(
        self,
        numbers: Iterable[int],
        choose: Callable[[int, Rows], np.ndarray],
        most: int,
        read: Callable[..., np.ndarray],
    ) -> tuple[Rows, np.ndarray]:
        """The first so many chosen rows, and what `values` or `codes` reads for them.

        `choose` is given a block's place among `numbers`, and its rows.
        """
        pieces, first, joined = [], 0, None
        for at, number in enumerate(numbers):
            rows, matrix = self.rows([number]), read([number])
            places = np.flatnonzero(choose(at, rows))[: most - first]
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
        if (tying := self.blocks[number].bag_keys) is not None:
            bag_key = self._read(number, tying, 0, 1, "f8")[0]
        rows = Rows(key.view(np.uint64), bag_key.view(np.uint64), response, weight, is_test > 0, fold.astype(np.int16))
        is_test, fold = self.holdout.assign(number, self.strata(rows), rows.key, rows.bag_key, rows.is_test, rows.fold)
        return rows._replace(is_test=is_test, fold=fold)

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
