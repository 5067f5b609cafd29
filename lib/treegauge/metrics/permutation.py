"""Permutation importance of any model. Tasks are runs of rows × sets of predictors, and each returns a few sums."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from pyspark.sql import SparkSession
lazy import pandas as pd

from treegauge.data.staging.blocks import Blocks, Rows
from treegauge.data.staging.sampling import Run, Sample, read_runs
from treegauge.kernels.draws import donors
from treegauge.metrics.losses import Loss
from treegauge.metrics.moments import Moments
from treegauge.models.model import Model, Shuffle
from treegauge.output.schemas import result_table
from treegauge.spark.budget import SHUFFLED_CELLS, SHUFFLED_ROWS, Budget
from treegauge.spark.tasks import even_ranges, fan_out, task_count
lazy from treegauge.progress import Progress

# Below this many values, a second task costs more than it saves.
_WORTH_A_TASK = 100_000

type Kept = dict[int, str]
"""For each block, the file of what was kept from the walk of its rows."""
type Keep = Callable[[Any, np.ndarray, list[Shuffle], Rows, dict[int, int]], tuple[Iterator[np.ndarray], Kept]]
"""A model's `predict_shuffled` that is also given the rows and their count by block, and stores their predictions."""


@dataclass(frozen=True)
class Evaluation:
    """A model, and the rows that it is judged on."""

    validation: str
    counts: np.ndarray
    """Blocks × classes: how many of those rows there are."""
    weights: np.ndarray
    """Their weight in each class."""
    choose: Callable[[Rows], np.ndarray]
    model: Model
    model_for_rows: Callable[[Any, Rows], Model] = lambda model, _: model
    """The model to use on some of those rows. Out of bag, it skips the trees that were grown on each row."""
    on_codes: bool = False
    keep: Keep | None = None
    """Where no row is left out, each row passes through it once."""


class Task(NamedTuple):
    """One task's work."""

    evaluation: int
    runs: list[Run]
    """Values are shuffled within a run."""
    factors: np.ndarray
    sets: range
    keeps: bool


class _Sums(NamedTuple):
    """One run's sums. The driver adds them in the runs' order, so the number of tasks cannot change the result."""

    response: Moments
    by_stratum: np.ndarray
    """(Rows, Σ w, Σ w²) × strata."""
    rises: np.ndarray
    """For each set, the rise in loss times the weight."""
    by_set: np.ndarray
    """Sets × (Σ w·d, Σ w²·d, Σ w²·d²) × strata, for the rise d in each row's term."""


@dataclass(frozen=True)
class Permutations:
    blocks: Blocks
    evaluations: Sequence[Evaluation]
    groups: dict[str, list[int]]
    loss: Loss
    repeats: int
    seed: int

    @property
    def sets(self) -> list[tuple[str, list[int]]]:
        singles = [(predictor.name, [place]) for place, predictor in enumerate(self.blocks.predictors)]
        return [*singles, *self.groups.items()]

    @property
    def steps(self) -> float:
        rows, per_row = self.blocks.row_count, len(self.sets) * max(len(self.blocks.classes), 1)
        return self.repeats * sum(2 * evaluation.model.steps(rows) + rows * per_row for evaluation in self.evaluations)

    def tasks(self, spark: SparkSession, budget: Budget, most_rows: int) -> list[Task]:
        sets, found = len(self.sets), []
        together = min(SHUFFLED_ROWS, SHUFFLED_CELLS // len(self.blocks.predictors))
        cell_bytes = 8 * max(len(self.blocks.classes), 1) + 20
        for number, evaluation in enumerate(self.evaluations):
            sample = Sample.of(evaluation.counts, most_rows)
            rows, is_whole = int(sample.taken.sum()), np.array_equal(sample.plain, evaluation.counts)
            # A power of two of runs keeps the usual numbers of cores busy to the end.
            count = 1 << (-(-rows // together) - 1).bit_length()
            runs, cells = sample.runs(-(-rows // count)), rows * sets
            worthwhile = cells * self.repeats // _WORTH_A_TASK + 1
            tasks = min(task_count(spark, cells * cell_bytes, budget.walking_bytes), worthwhile)
            for some in even_ranges(len(runs), tasks):
                own = runs[some.start : some.stop]
                parts = even_ranges(sets, -(-tasks // len(runs)))
                found += [Task(number, own, sample.factors, part, is_whole and not part.start) for part in parts]
        return found

    def shuffles(self, task: Task, rows: Rows, repeat: int) -> list[Shuffle]:
        """For each predictor or group, a seeded permutation of each run's rows. `Model.predict_shuffled` applies it."""

        def within(run: Run, first: int, name: str) -> np.ndarray:
            # Oversampled rows of a rare class are not donors, or that class's values would be too common.
            drawn = donors(rows.key[first : first + run.plain_rows], self.seed, "shuffle", repeat, name)
            return np.resize(drawn, run.rows) + first

        spans = list(zip(task.runs, _starts(task.runs), strict=False))
        return [
            Shuffle(members, np.concatenate([within(run, first, name) for run, first in spans]))
            for name, members in self.sets[task.sets.start : task.sets.stop]
        ]

    def run(self, task: Task) -> tuple[list[_Sums], Kept]:
        """In a task: predict with and without each shuffle, and sum the rise in loss."""
        evaluation, blocks = self.evaluations[task.evaluation], self.blocks
        read = blocks.codes if evaluation.on_codes else blocks.values
        rows, matrix = read_runs(blocks, task.runs, task.factors, evaluation.choose, read)
        model, class_shares = (
            evaluation.model_for_rows(evaluation.model, rows),
            evaluation.weights / evaluation.weights.sum(),
        )
        spans = [slice(*ends) for ends in pairwise(_starts(task.runs))]

        parts = [rows.where(span) for span in spans]
        changes, rises = np.zeros((len(task.sets), len(rows.key))), np.zeros((len(spans), len(task.sets)))
        kept: Kept = {}
        for repeat in range(self.repeats):
            shuffles = self.shuffles(task, rows, repeat)
            if evaluation.keep and task.keeps and not repeat:
                counts = {piece.block: int(piece.stop.sum()) for run in task.runs for piece in run.pieces}
                found, kept = evaluation.keep(model, matrix, shuffles, rows, counts)
            else:
                found = model.predict_shuffled(matrix, shuffles)
            losses = (
                [self.loss.measure(outputs[span], own, class_shares) for span, own in zip(spans, parts, strict=True)]
                for outputs in found
            )
            base = next(losses)
            for place, by_run in enumerate(losses):
                for at, ((terms, total), (base_terms, base_total)) in enumerate(zip(by_run, base, strict=True)):
                    changes[place, spans[at]] += (terms - base_terms) / self.repeats
                    rises[at, place] += (total - base_total) / self.repeats
        return [self._sums(own, changes[:, spans[at]], rises[at]) for at, own in enumerate(parts)], kept

    def _sums(self, rows: Rows, changes: np.ndarray, rises: np.ndarray) -> _Sums:
        weight, squared = rows.weight, rows.weight**2
        summed = partial(np.bincount, self.loss.strata(rows), minlength=max(len(self.blocks.classes), 1))
        by_stratum = np.array([summed(), summed(weight), summed(squared)])
        by_set = np.array([(summed(own * weight), summed(own * squared), summed(own**2 * squared)) for own in changes])
        return _Sums(Moments.of(rows.response, weight), by_stratum, rises, by_set)


def _starts(runs: Sequence[Run]) -> list[int]:
    return list(accumulate((run.rows for run in runs), initial=0))


def permutation_importance(
    spark: SparkSession, budget: Budget, progress: Progress, permutations: Permutations, most_rows: int
) -> tuple[pa.Table, dict[str, Kept]]:
    """The table, and by validation what was kept."""
    for evaluation in permutations.evaluations:
        if 0 < most_rows < evaluation.counts.sum():
            is_enriched = (Sample.of(evaluation.counts, most_rows).factors < 1).any()
            progress.note(
                f"Importance ({evaluation.validation}) is judged on a sample of {most_rows:,} of "
                f"{evaluation.counts.sum():,} rows"
                f"{', with more of the rare classes, weighted back' if is_enriched else ''}. "
                "--importance-rows 0 uses all."
            )
    planned = permutations.tasks(spark, budget, most_rows)
    with progress.stage("Shuffling the predictors"):
        answers = fan_out(spark, permutations.run, planned, permutations.steps)
    done = [(task, sums) for task, (by_run, _) in zip(planned, answers, strict=True) for sums in by_run]
    kept: dict[str, Kept] = {}
    for task, (_, files) in zip(planned, answers, strict=True):
        if files:
            kept.setdefault(permutations.evaluations[task.evaluation].validation, {}).update(files)
    tables = [
        _importance(permutations, [pair for pair in done if pair[0].evaluation == number]).assign(
            validation=evaluation.validation
        )
        for number, evaluation in enumerate(permutations.evaluations)
    ]
    return result_table("importance", pd.concat(tables).assign(method="permutation")), kept


def _importance(permutations: Permutations, done: list[tuple[Task, _Sums]]) -> pd.DataFrame:
    once = [sums for task, sums in done if not task.sets.start]
    rises, by_set = np.zeros(len(permutations.sets)), np.zeros((len(permutations.sets), *once[0].by_set.shape[1:]))
    for task, sums in done:
        rises[task.sets] += sums.rises
        by_set[task.sets] += sums.by_set
    weight, _, response_squares = reduce(Moments.pooled, (sums.response for sums in once))
    by_stratum = np.sum([sums.by_stratum for sums in once], axis=0)
    raw = rises / weight

    # A stratum of one row has no variance.
    is_known = by_stratum[0] > 1
    (rows, own_weight, squares), by_set = by_stratum[:, is_known], by_set[..., is_known]
    centre = by_set[:, 0] / own_weight
    scatter = np.maximum(by_set[:, 2] - 2 * centre * by_set[:, 1] + centre**2 * squares, 0)
    error = np.where(is_known.any() & ~np.isnan(raw), np.sqrt(scatter @ (rows / (rows - 1))) / weight, np.nan)

    variance = response_squares / weight
    scale = np.sqrt(variance) if permutations.loss.name == "mad" else variance
    cut_off = 1e-7 if permutations.blocks.classes else min(1e-7, 1e-4 * scale)
    table = ranked(
        [name for name, _ in permutations.sets], np.where(raw >= cut_off, raw, 0.0), raw, len(permutations.groups)
    )
    return table.assign(std_error=error[table.index])


def ranked(names: Sequence[str], importance: np.ndarray, raw: np.ndarray, groups: int = 0) -> pd.DataFrame:
    """Predictors by importance and then `groups` more rows, which are scaled alike but have no rank."""
    singles = len(names) - groups
    largest = importance[:singles].max()
    table = pd.DataFrame({"predictor": names, "importance": importance, "raw_importance": raw})
    table["relative_importance"] = importance / largest * 100 if largest > 0 else 0.0
    ordered = table[:singles].sort_values(["importance", "raw_importance"], ascending=False, kind="stable")
    return pd.concat([ordered.assign(importance_rank=np.arange(1, singles + 1)), table[singles:]])
