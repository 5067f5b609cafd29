"""The one full read of the source: its rows go to files as they come, and the predictors' levels are found."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame
from pyspark.sql.types import NumericType

from treegauge.data.predictors import Predictor, with_missing
from treegauge.data.staging.roles import Candidate, no_predictors
from treegauge.data.staging.scratch import fresh_name, write_arrow
from treegauge.errors import UserError, listed
from treegauge.settings import limits
from treegauge.spark.session import tuned_scan
from treegauge.spark.storage import Place
from treegauge.spark.tasks import PythonStep, each_partition, fits_one_task, gathered, is_light
lazy from treegauge.progress import Progress

_CHUNK_BYTES, _DRIVER_BYTES = 32 << 20, 128 << 20

# Tasks report tallies of (subject, text). A subject is a predictor's place, or one of these: the bytes of
# their files, and the places of the predictors that are missing in some training row.
_FILES, _MISSING = -1, -2
_TALLY = pa.schema([("subject", pa.int32()), ("text", pa.string()), ("count", pa.int64())])
type Tallies = dict[int, Counter[str | None]]


def spill(
    frame: DataFrame,
    direct: PythonStep | None,
    rows: int,
    chosen: Sequence[Candidate],
    folder: Place,
    progress: Progress,
    steps: int,
) -> tuple[dict[Place, int], dict[int, Predictor]]:
    """The files with their sizes, and the usable predictors by their place among the candidates."""
    most = {place: candidate.most_levels for place, candidate in enumerate(chosen) if candidate.most_levels}

    def write(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        tallies: Tallies = defaultdict(Counter)
        for chunk in map(pa.Table.combine_chunks, gathered(batches, size=_CHUNK_BYTES)):
            tallies[_FILES][write_arrow(folder, fresh_name("chunk"), chunk)] = chunk.nbytes
            training = chunk.filter(pc.invert(chunk["is_test"])) if "is_test" in chunk.column_names else chunk
            tallies[_MISSING].update(map(str, with_missing(training, len(chosen))))
            for place in most:
                if None not in tallies[place]:
                    found = pc.value_counts(chunk[f"x_{place}"].drop_null())[: most[place] + 1]
                    _add(tallies[place], found.field(0).to_pylist(), found.field(1).to_pylist(), most[place])
        for subject, tally in tallies.items():
            yield pa.record_batch([[subject] * len(tally), list(tally), list(tally.values())], schema=_TALLY)

    def merge(batches: Iterable[pa.RecordBatch]) -> Tallies:
        tallies: Tallies = defaultdict(Counter)
        for batch in batches:
            for subject, text, count in zip(*batch.to_pydict().values(), strict=True):
                _add(tallies[subject], [text], [count], most.get(subject))
        return tallies

    reports = (direct or PythonStep.of(frame)).then(write, "subject int, text string, count long")
    with tuned_scan(frame.sparkSession, len(frame.columns) + len(chosen)):
        if is_light(frame.sparkSession, steps) and len(held := _short_rows(frame, _DRIVER_BYTES // rows)) == rows:
            parts = [merge(write(held.to_batches()))]
        elif most and not fits_one_task(steps):
            parts = each_partition(reports.frame().repartition(min(len(most), 8), "subject"), merge)
        else:
            parts = each_partition(reports, merge)
    tallies: Tallies = defaultdict(Counter)
    for part in parts:
        for subject, tally in part.items():
            _add(tallies[subject], list(tally), list(tally.values()), most.get(subject))
    return {folder / str(name): size for name, size in tallies[_FILES].items()}, _usable(chosen, tallies, progress)


def _short_rows(frame: DataFrame, most_bytes: int) -> pa.Table:
    """The rows of up to `most_bytes`, since even a few rows of long text could exhaust the driver's memory."""
    texts = [field.name for field in frame.schema if field.name != "x" and not isinstance(field.dataType, NumericType)]
    sizes = ", ".join(f"coalesce(octet_length(CAST({name} AS STRING)), 0)" for name in texts)
    return (frame.where(f"array_max(array({sizes})) <= {most_bytes // len(texts)}") if texts else frame).toArrow()


def _add(tally: Counter[str | None], texts: list[str | None], counts: list[int], most: int | None) -> None:
    """Past `most` texts, the tally holds only None."""
    tally.update(dict(zip(texts, counts, strict=True)))
    if None in tally or (most is not None and len(tally) > most):
        tally.clear()
        tally[None] = 1


def _usable(chosen: Sequence[Candidate], tallies: Tallies, progress: Progress) -> dict[int, Predictor]:
    usable, crowded, unique = {}, [], []
    for place, (predictor, _, most) in enumerate(chosen):
        tally, is_named = tallies[place], most == limits.NAMED_LEVELS
        predictor = replace(predictor, is_complete=str(place) not in tallies[_MISSING])
        if not most:
            usable[place] = predictor
        elif None in tally and is_named:
            raise UserError(
                f"{predictor.name!r} has more than {most:,} levels, which is the limit. Group them, or leave it out."
            )
        elif None in tally:
            crowded.append(predictor.name)
        elif max(tally.values(), default=0) < 2 and not is_named:
            unique.append(predictor.name)
        else:
            usable[place] = replace(predictor, levels=tuple(sorted(map(str, tally))))
    for names, reason in ((crowded, f"over {limits.LEVELS:,} levels"), (unique, "no repeated value")):
        if names:
            progress.note(
                f"Not predictors, since they are text with {reason}: {listed(names)}. --predictors can name them."
            )
    if not usable:
        raise no_predictors()
    return usable
