"""Row keys: a hash of --id, or else of the predictors, the response and the row's number among identical rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from treegauge.data.predictors import Predictor, carried_values, places_of
from treegauge.data.staging.scratch import read_arrow
from treegauge.kernels.draws import draws, mix, row_hashes
from treegauge.spark.storage import Place


def hash_sql(columns: Sequence[str]) -> str:
    """Spark's hash skips nulls, so each column also says whether it is null."""
    return f"xxhash64({', '.join(f'{sql}, {sql} IS NULL' for sql in columns)})"


class Chunk(NamedTuple):
    table: pa.Table
    values: np.ndarray
    response: np.ndarray
    identity: list[np.ndarray]
    """The hash, and two more that order identical rows by the other columns that they carry."""


@dataclass(frozen=True)
class Keying:
    files: Sequence[Place]
    predictors: dict[int, Predictor]
    classes: tuple[str, ...]
    from_text: bool
    seed: int
    buckets: int
    left_out: Sequence[int] = ()
    """The places, among the `predictors` that the files hold, of those that are not to be used."""

    @property
    def kept(self) -> list[Predictor]:
        return [own for at, own in enumerate(self.predictors.values()) if at not in self.left_out]

    def read(self, number: int) -> Chunk:
        table = read_arrow(self.files[number])
        values, response = carried_values(table, self.predictors, self.from_text), table["response"]
        values = np.delete(values, self.left_out, axis=0) if self.left_out else values
        outcome = places_of(response, self.classes) if self.classes else response.to_numpy()
        if "id_hash" in table.column_names:
            hashes = table["id_hash"].to_numpy()
        else:
            hashes = row_hashes(values, outcome).view(np.int64)
        ties = [table[name].to_numpy() if name in table.column_names else 0 * hashes for name in ("tie", "last_tie")]
        return Chunk(table, values, outcome, [hashes, *ties])

    def count_identical(self, number: int, _: object) -> pa.Table:
        """A row for each set of interchangeable rows, so that a million copies of a row do not meet in one task."""
        identity = self.read(number).identity
        order = _ordered(identity)
        firsts = _run_starts([column[order] for column in identity])
        hashes, tie, last_tie = (column[order[firsts]] for column in identity)
        return pa.table(
            {
                "to": (hashes % self.buckets).astype(np.int32),
                "hash": hashes,
                "tie": tie,
                "last_tie": last_tie,
                "chunk": np.full(len(firsts), number, np.int32),
                "place": order[firsts].astype(np.int32),
                "rows": np.diff(firsts, append=len(order)),
            }
        )

    def number_identical(self, _: int, sets: pa.Table) -> pa.Table:
        """How many identical rows precede each set. Each chunk gets a row back, or the next stage would skip it."""
        order = _ordered([sets[name].to_numpy() for name in ("hash", "tie", "last_tie", "chunk")])
        hashes, chunk, place, rows = (sets[name].to_numpy()[order] for name in ("hash", "chunk", "place", "rows"))
        before = _within_runs(np.cumsum(rows) - rows, _run_starts([hashes]))
        told = (before > 0) | (place == 0)
        return pa.table({"to": chunk[told], "place": place[told], "before": before[told]})

    def keys(self, chunk: Chunk, offsets: pa.Table | None) -> tuple[np.ndarray, np.ndarray]:
        """Each row's key, and its number among identical rows. Under --id there are no offsets, and no numbering."""
        identity = chunk.identity[:1] if offsets is None else chunk.identity
        order, before = _ordered(identity), np.zeros(len(identity[0]), np.int64)
        firsts, numbers = _run_starts([column[order] for column in identity]), before.copy()
        if offsets is not None:
            before[offsets["place"].to_numpy()] = offsets["before"].to_numpy()
        earlier = np.repeat(before[order[firsts]], np.diff(firsts, append=len(order)))
        numbers[order] = earlier + _within_runs(np.arange(len(order)), firsts)
        hashes = identity[0].view(np.uint64)
        return draws(hashes if offsets is None else hashes ^ mix(numbers.view(np.uint64)), self.seed, "row"), numbers


def _ordered(columns: Sequence[np.ndarray]) -> np.ndarray:
    """The order by the first column and then the others. Ties keep their order."""
    order = np.argsort(columns[0])
    return order if len(_run_starts([columns[0][order]])) == len(order) else np.lexsort(columns[::-1])


def _run_starts(columns: Sequence[np.ndarray]) -> np.ndarray:
    return np.flatnonzero(np.append(True, np.any([column[1:] != column[:-1] for column in columns], axis=0)))


def _within_runs(rising: np.ndarray, firsts: np.ndarray) -> np.ndarray:
    return rising - np.repeat(rising[firsts], np.diff(firsts, append=len(rising)))
