"""Permutation importance of any model. Tasks are runs of rows × sets of predictors, and each returns a few sums."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
lazy import pandas as pd

from treegauge.inputs.staging.blocks import Blocks, Rows, runs_holding
from treegauge.kernels.draws import donors
from treegauge.models.model import Model, Shuffle
from treegauge.results.schemas import result_table
from treegauge.tasks import WALK_BYTES, fan_out, shares, task_count
lazy from treegauge.analyses.job import Job

# Fewer rows where they are so wide that no task could hold them.
SHUFFLED_TOGETHER, _CELLS_TOGETHER = 65_536, 500 * 65_536
# Below this many values, a second task costs more than it saves.
_WORTH_A_TASK = 100_000


@dataclass(frozen=True)
class Subject:
    """A model, and the rows that it is judged on."""

    validation: str
    counts: Sequence[int]
    """How many of those rows each block has."""
    choose: Callable[[Rows], np.ndarray]
    model: Model
    narrowed: Callable[[Any, Rows], Model] = lambda model, _: model
    """The model as some of those rows meet it."""
    on_codes: bool = False


class Share(NamedTuple):
    """One task's work."""

    subject: int
    runs: list[tuple[range, int]]
    """The blocks within which values are shuffled, and how many of their rows are judged."""
    sets: range


class _Sums(NamedTuple):
    weight: float
    squared_weight: float
    rows: int
    mean: float
    spread: float
    """The weighted mean of the response, and the squares about it."""
    by_set: np.ndarray
    """Sets × (Σ w·d, Σ w²·d, Σ w²·d²), for each row's rise in loss d."""


@dataclass(frozen=True)
class Trial:
    blocks: Blocks
    subjects: Sequence[Subject]
    groups: dict[str, list[int]]
    repeats: int
    seed: int

    @property
    def sets(self) -> list[tuple[str, list[int]]]:
        singles = [(predictor.name, [place]) for place, predictor in enumerate(self.blocks.predictors)]
        return [*singles, *self.groups.items()]

    @property
    def steps(self) -> float:
        rows, per_row = self.blocks.row_count, len(self.sets) * max(len(self.blocks.classes), 1)
        return self.repeats * sum(2 * subject.model.steps(rows) + rows * per_row for subject in self.subjects)

    def shares(self, job: Job, most_rows: int) -> list[Share]:
        sets, found = len(self.sets), []
        together = min(SHUFFLED_TOGETHER, _CELLS_TOGETHER // len(self.blocks.predictors))
        cell_bytes = 8 * max(len(self.blocks.classes), 1) + 20
        for number, subject in enumerate(self.subjects):
            # The smallest keys are a seeded sample.
            counts = np.diff(np.minimum(np.cumsum(subject.counts), most_rows or sum(subject.counts)), prepend=0)
            runs = [(run, int(counts[run].sum())) for run in runs_holding(counts, together)]
            cells = int(counts.sum()) * sets
            worthwhile = cells * self.repeats // _WORTH_A_TASK + 1
            tasks = min(task_count(job.spark, cells * cell_bytes, WALK_BYTES), worthwhile)
            for some in shares(len(runs), tasks):
                own = runs[some.start : some.stop]
                found += [Share(number, own, part) for part in shares(sets, -(-tasks // len(runs)))]
        return found

    def rows_of(self, share: Share) -> tuple[Rows, np.ndarray]:
        subject, blocks = self.subjects[share.subject], self.blocks
        numbers = range(share.runs[0][0].start, share.runs[-1][0].stop)
        count = sum(rows for _, rows in share.runs)
        return blocks.select(numbers, subject.choose, count, blocks.codes if subject.on_codes else blocks.values)

    def shuffles(self, share: Share, rows: Rows, repeat: int) -> list[Shuffle]:
        spans = list(pairwise(accumulate((count for _, count in share.runs), initial=0)))

        def within_runs(name: str) -> np.ndarray:
            drawn = [donors(rows.key[first:stop], self.seed, "shuffle", repeat, name) + first for first, stop in spans]
            return np.concatenate(drawn)

        return [Shuffle(members, within_runs(name)) for name, members in self.sets[share.sets.start : share.sets.stop]]

    def run(self, share: Share) -> _Sums:
        (rows, matrix), subject = self.rows_of(share), self.subjects[share.subject]
        model, rises = subject.narrowed(subject.model, rows), np.zeros((len(share.sets), len(rows.key)))
        for repeat in range(self.repeats):
            losses = (
                _loss(found, rows) for found in model.predict_shuffled(matrix, self.shuffles(share, rows, repeat))
            )
            base = next(losses)
            for rise, loss in zip(rises, losses, strict=True):
                rise += (loss - base) / self.repeats
        weight, squared = rows.weight, rows.weight**2
        mean = float(np.average(rows.response, weights=weight))
        by_set = np.array(
            [((rise * weight).sum(), (rise * squared).sum(), (rise**2 * squared).sum()) for rise in rises]
        )
        return _Sums(
            weight.sum(), squared.sum(), len(weight), mean, (weight * (rows.response - mean) ** 2).sum(), by_set
        )


def permutation_importance(job: Job, trial: Trial, most_rows: int) -> pa.Table:
    for subject in trial.subjects:
        if 0 < most_rows < sum(subject.counts):
            job.progress.note(
                f"Importance ({subject.validation}) is judged on a sample of {most_rows:,} of {sum(subject.counts):,} "
                "rows. --importance-rows 0 uses all."
            )
    planned = trial.shares(job, most_rows)
    with job.progress.stage("Shuffling the predictors"):
        done = list(zip(planned, fan_out(job.spark, trial.run, planned, trial.steps), strict=True))
    tables = [
        _importance(trial, [pair for pair in done if pair[0].subject == number]).assign(validation=subject.validation)
        for number, subject in enumerate(trial.subjects)
    ]
    return result_table("importance", pd.concat(tables).assign(method="permutation"))


def _loss(outputs: np.ndarray, rows: Rows) -> np.ndarray:
    """Squared error, or minus the margin: the true class's share less the largest other share."""
    if outputs.shape[1] == 1:
        return (outputs[:, 0] - rows.response) ** 2
    true, other = np.zeros(len(outputs)), np.full(len(outputs), -np.inf)
    for place, share in enumerate(outputs.T):
        is_true = rows.response == place
        true, other = np.where(is_true, share, true), np.where(is_true, other, np.maximum(other, share))
    return other - true


def _importance(trial: Trial, done: list[tuple[Share, _Sums]]) -> pd.DataFrame:
    by_set = np.zeros((len(trial.sets), 3))
    for share, sums in done:
        by_set[share.sets] += sums.by_set
    weights, squares, counts, means, spreads = np.array([sums[:5] for share, sums in done if not share.sets.start]).T
    weight, rows = weights.sum(), counts.sum()
    raw = by_set[:, 0] / weight
    scatter = np.maximum(by_set[:, 2] - 2 * raw * by_set[:, 1] + raw**2 * squares.sum(), 0)
    variance = (spreads.sum() + (weights * (means - np.average(means, weights=weights)) ** 2).sum()) / weight
    cut_off = 1e-7 if trial.blocks.classes else min(1e-7, 1e-4 * variance)
    table = ranked([name for name, _ in trial.sets], np.where(raw >= cut_off, raw, 0.0), raw, len(trial.groups))
    return table.assign(std_error=(np.sqrt(scatter * rows / (rows - 1)) / weight)[table.index] if rows > 1 else None)


def ranked(names: Sequence[str], importance: np.ndarray, raw: np.ndarray, groups: int = 0) -> pd.DataFrame:
    """Predictors by importance and then `groups` more rows, which are scaled alike but have no rank."""
    singles = len(names) - groups
    largest = importance[:singles].max()
    table = pd.DataFrame({"predictor": names, "importance": importance, "raw_importance": raw})
    table["relative_importance"] = importance / largest * 100 if largest > 0 else 0.0
    ordered = table[:singles].sort_values(["importance", "raw_importance"], ascending=False, kind="stable")
    return pd.concat([ordered.assign(importance_rank=np.arange(1, singles + 1)), table[singles:]])
