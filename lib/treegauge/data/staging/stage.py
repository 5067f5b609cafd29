"""From a job's checked rows to blocks."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame
from pyspark.sql.types import StructField

from treegauge.data.staging.blocks import ROW_FIELDS, Block, Blocks
from treegauge.data.staging.holdout import Holdout, few_groups, ranked_groups
from treegauge.data.staging.identifiers import customer_keys, distinct_ranges, row_numbers
from treegauge.data.staging.keys import Keying, hash_sql
from treegauge.data.staging.roles import Candidate
from treegauge.data.staging.scratch import fresh_name, write_arrow
from treegauge.data.staging.spill import spill
from treegauge.errors import UserError, listed
from treegauge.kernels.draws import draws, row_hashes
from treegauge.spark.budget import BLOCK_CELLS, BLOCK_ROWS, Budget
from treegauge.spark.session import cores
from treegauge.spark.shuffle import MapStage, shuffle
from treegauge.spark.storage import Place
from treegauge.spark.tasks import STEPS_PER_CELL, PythonStep
lazy from treegauge.data.cases import Cases
lazy from treegauge.progress import Progress
lazy from treegauge.settings.shared import Growing

_BUCKET_ROWS = 1_000_000


def stage(
    cases: Cases,
    chosen: Sequence[Candidate],
    settings: Any,
    folder: Place,
    budget: Budget,
    progress: Progress,
    from_text: bool = False,
    direct: PythonStep | None = None,
) -> Blocks:
    """`cases` carries what `roles.carried_sql` gave, and `direct` is a quicker way to the same rows.

    `from_text` is for levels that a model brings.
    """
    spark, steps = cases.frame.sparkSession, cases.rows_used * (len(chosen) + ROW_FIELDS) * STEPS_PER_CELL
    frame, carried = _with_hashes(cases.frame)
    spilled = folder / fresh_name("spilled")
    spilled.make_folder()
    with progress.stage("Reading the rows"):
        files, predictors = spill(frame, direct, cases.rows_used, chosen, spilled, progress, steps)
    grouped, names = "together" in frame.columns, [field.name for field in carried]
    # Only `tree` and `forest` choose their own predictors, so only they look for row numbers and customer keys.
    grows = isinstance(settings, Growing)
    texts = {f"x_{at}": one.predictor.name for at, one in enumerate(chosen) if at not in predictors and grows}

    def sort(left_out: list[int]) -> list[_Written]:
        width = len(predictors) - len(left_out) + ROW_FIELDS
        count = -(-cases.rows_used // max(min(BLOCK_ROWS, BLOCK_CELLS // width), 1))
        buckets = -(-cases.rows_used // _BUCKET_ROWS)
        keying = Keying(list(files), predictors, cases.classes, from_text, settings.seed, buckets, left_out)
        size = max(sum(files.values()), 8 * width * cases.rows_used)
        # Blocks share a partition in the shuffle, or a billion rows would cross it four at a time.
        together = max(min(count // (8 * cores(spark)), count * budget.batch_bytes // size), 1)
        sorting = _Sorting(
            keying, folder, count, together, cases.folds, names, settings.id, grouped, texts, cases.rows_used
        )
        stages = [MapStage(sorting.scatter, -(-count // together))]
        if settings.id is None:
            stages[:0] = [
                MapStage(keying.count_identical, keying.buckets),
                MapStage(keying.number_identical, len(files)),
            ]
        with progress.stage("Sorting the rows"):
            by_partition = shuffle(spark, len(files), stages, sorting.write, steps)
        return [one for partition in sorted(by_partition) for one in by_partition[partition]]

    written, kept = sort([]), list(predictors.values())
    numbering = row_numbers([one.ranges for one in written], cases.rows_used, cases.rows_read)
    if grows and not settings.predictors and 0 < len(numbering) < len(kept):
        named = listed(kept[at].name for at in numbering)
        progress.note(f"Not predictors, since they number the rows: {named}. --predictors can name them.")
        # Sorted again, so that the results are those of the table without them.
        for one in written:
            (folder / one.block.name).delete()
        written, kept = sort(numbering), [own for at, own in enumerate(kept) if at not in numbering]
    spilled.delete()
    if grows and not grouped and (keys := written[0].keys):
        progress.caution(
            f"{listed(keys)} looks like the key of a customer who has several rows, which can vouch for one another "
            f"and flatter the figures. If so, give --together {keys[0]!r}."
        )

    groups = ranked_groups([one.groups for one in written]) if grouped else None
    holdout = Holdout(np.array([one.counts for one in written]), grouped, groups)
    blocks, weighted = [one.block for one in written], "weight" in frame.columns
    return Blocks(folder, kept, cases.classes, blocks, weighted, carried, holdout)


def _with_hashes(frame: DataFrame) -> tuple[DataFrame, list[StructField]]:
    """Add hashes that order identical rows. --by and --keep columns come last, so they cannot change a result."""
    names = frame.columns
    carried = [StructField(f.name, f.dataType) for f in frame.schema if f.name.startswith(("segment_", "kept_"))]
    hashed: dict[str, list[str]] = {
        "tie": [name for name in ("weight", "is_test", "fold", "together") if name in names],
        "last_tie": [f"CAST({field.name} AS STRING)" for field in carried],
        "id_hash": ["id"] if "id" in names else [],
    }
    hashes = [f"{hash_sql(own)} AS {alias}" for alias, own in hashed.items() if own]
    hashes += ["if(together IS NULL, NULL, xxhash64(together)) AS together"] if "together" in names else []
    return frame.selectExpr(*(name for name in names if name not in ("id", "together")), *hashes), carried


class _Written(NamedTuple):
    block: Block
    counts: np.ndarray
    groups: dict[int, int] | None
    ranges: dict[int, tuple[float, float]]
    """Of the predictors that may number the rows."""
    keys: list[str]
    """In the first block, the columns that look like a customer's key."""


@dataclass(frozen=True)
class _Sorting:
    keying: Keying
    folder: Place
    blocks: int
    blocks_per_partition: int
    folds: tuple[str, ...]
    carried: list[str]
    id: str | None
    is_grouped: bool
    texts: dict[str, str]
    """The names of the text columns that are no predictors, by alias. Only the first block's rows carry them."""
    rows: int

    def scatter(self, number: int, offsets: pa.Table | None) -> pa.Table:
        """A row's numbers travel as one value, so that a batch of few rows is not thousands of tiny columns."""
        chunk = self.keying.read(number)
        table, (keys, occurrences) = chunk.table, self.keying.keys(chunk, offsets)
        numbers, bag_keys = np.empty((len(keys), ROW_FIELDS + len(chunk.values))), keys
        if self.is_grouped:
            group_keys = draws(table["together"].fill_null(0).to_numpy().view(np.uint64), self.keying.seed, "group")
            bag_keys = np.where(table["together"].is_null().to_numpy(), keys, group_keys)
        numbers[:, 0], numbers[:, 1], numbers[:, 2] = keys.view(np.float64), bag_keys.view(np.float64), chunk.response
        numbers[:, 3] = table["weight"].to_numpy() if "weight" in table.column_names else 1
        numbers[:, 4] = table["is_test"].to_numpy() if "is_test" in table.column_names else 0
        numbers[:, 5] = pc.index_in(table["fold"], pa.array(self.folds)).fill_null(-1).to_numpy() if self.folds else -1
        numbers[:, ROW_FIELDS:] = chunk.values.T
        packed = pa.Array.from_buffers(pa.binary(numbers[0].nbytes), len(keys), [None, pa.py_buffer(numbers)])
        blocks = self._blocks_of(keys)
        to = blocks // self.blocks_per_partition
        sent = pa.table([to, packed, *table.select(self.carried).columns], ["to", "numbers", *self.carried])
        for alias in self.texts:
            sent = sent.append_column(alias, pc.if_else(blocks == 0, table[alias], None))
        # Two copies of an id are enough for their block to refuse it.
        return sent.filter(occurrences < 2) if self.id is not None and occurrences.max() > 1 else sent

    def write(self, batches: Iterator[pa.Table]) -> list[_Written]:
        rows = pa.concat_tables(batches)
        packed, carried = rows["numbers"].combine_chunks(), rows.select([*self.carried, *self.texts]).combine_chunks()
        width = ROW_FIELDS + len(self.keying.kept)
        numbers = np.frombuffer(packed.buffers()[1], np.float64, len(packed) * width).reshape(-1, width)
        order = np.argsort(keys := numbers[:, 0].copy().view(np.uint64))
        firsts = np.flatnonzero(np.diff(self._blocks_of(keys[order]))) + 1
        return [self._write_block(numbers, carried, own) for own in np.split(order, firsts)]

    def _blocks_of(self, keys: np.ndarray) -> np.ndarray:
        return ((keys >> np.uint64(32)) * np.uint64(self.blocks) >> np.uint64(32)).astype(np.int32)

    def _write_block(self, numbers: np.ndarray, carried: pa.Table, order: np.ndarray) -> _Written:
        matrix, name = np.empty((numbers.shape[1], len(order))), fresh_name("block")
        # In pieces that the processor's cache holds while they are transposed.
        for first in range(0, len(order), 256):
            matrix[:, first : first + 256] = numbers[order[first : first + 256]].T
        keys, bag_keys = matrix[:2].view(np.uint64)
        values, predictors, customers = matrix[ROW_FIELDS:], self.keying.kept, []
        if self._blocks_of(keys[:1])[0] == 0:
            hashes = row_hashes(values, matrix[2])
            # A copy shares every column with its original, which says nothing of keys.
            once = np.sort(np.unique(hashes, return_index=True)[1])
            texts = {name: carried[alias].take(order[once]).combine_chunks() for alias, name in self.texts.items()}
            rows = self.rows * len(once) // len(order)
            customers = customer_keys(predictors, values.take(once, 1), matrix[2, once], texts, rows)
        if self.carried:
            carried = carried.select(self.carried).take(order)
            self._refuse_repeated_id(keys, carried)
            write_arrow(self.folder, f"{name}.arrow", carried)
        with (self.folder / name).create() as file:
            file.write(matrix)
            file.write(row_hashes(values))
        classes, training = len(self.keying.classes), matrix[4] == 0
        strata = matrix[2, training].astype(np.int64) if classes else np.zeros(training.sum(), np.int64)
        groups = few_groups(strata, bag_keys[training]) if self.is_grouped else None
        ranges = {at: own for at, own in distinct_ranges(values).items() if predictors[at].kind == "number"}
        counts = np.bincount(strata, minlength=max(classes, 1))
        return _Written(Block(name, len(keys)), counts, groups, ranges, customers)

    def _refuse_repeated_id(self, keys: np.ndarray, carried: pa.Table) -> None:
        for place in np.flatnonzero(keys[1:] == keys[:-1]) if self.id is not None else ():
            first, second = carried["kept_0"][place : place + 2].to_pylist()
            if str(first) == str(second):
                repeated = "a missing value" if first is None else f"the value {str(first)!r}"
                raise UserError(
                    f"--id {self.id!r} is not unique: it repeats {repeated}. Name a key, or leave --id out."
                )
