"""A stand-in for a model that Python tasks cannot call. It records its inputs, and later replays the predictions."""

import hashlib
import io
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

import numpy as np
import pyarrow as pa

from treegauge.data.predictors import Predictor
from treegauge.data.staging.scratch import fresh_name
from treegauge.errors import UserError
from treegauge.models.model import Model, Shuffle, shuffled
from treegauge.spark.storage import Place

_BATCH_CELLS = 500_000
_DISORDER = "The MLlib pipeline drops or reorders rows, so they cannot be judged. Fit it with handleInvalid='keep'."


@dataclass(frozen=True)
class Deferred(Model):
    predictors: Sequence[Predictor]
    classes: Sequence[str] | None
    folder: Place
    answers: dict[str, str] | None = None
    """The file that answers each question, by the question's digest. None while the questions are gathered."""

    def predict(self, values: np.ndarray) -> np.ndarray:
        return next(self.predict_shuffled(values, []))

    def predict_shuffled(self, values: np.ndarray, shuffles: Sequence[Shuffle]) -> Iterator[np.ndarray]:
        question, shape = io.BytesIO(), (values.shape[1], len(self.classes or "0"))
        for array in (values, *(part for shuffle in shuffles for part in shuffle)):
            np.save(question, np.ascontiguousarray(array))
        key = hashlib.sha256(question.getbuffer()).hexdigest()
        if self.answers is None:
            (self.folder / key).write_bytes(question.getvalue())
            yield from (np.zeros(shape) for _ in range(len(shuffles) + 1))
            return
        if key not in self.answers:
            raise UserError(_DISORDER)
        with (self.folder / self.answers[key]).open() as file:
            for _ in range(len(shuffles) + 1):
                outputs = np.empty(shape)
                if file.readinto(outputs) != outputs.nbytes:
                    raise UserError(_DISORDER)
                yield outputs


def asked_rows(predictors: Sequence[Predictor], question: tuple[int, Place]) -> Iterator[pa.RecordBatch]:
    """The question's number, each row's place in it, and the predictors: as they are, and under each shuffle."""
    number, file = question
    stream = io.BytesIO(content := file.read_bytes())
    values, shuffles = np.load(stream), []
    while stream.tell() < len(content):
        shuffles.append(Shuffle(np.load(stream), np.load(stream)))
    levels = [pa.array(known.levels, pa.string()) if known.kind == "level" else None for known in predictors]
    step, done = max(_BATCH_CELLS // len(predictors), 1), 0
    for matrix in shuffled(values, shuffles):
        for first in range(0, matrix.shape[1], step):
            some = matrix[:, first : first + step].copy()
            columns = [pa.array(row, from_pandas=True) for row in some]
            columns = [
                c if own is None else own.take(c.cast(pa.int32())) for c, own in zip(columns, levels, strict=True)
            ]
            places = np.arange(done, done := done + some.shape[1])
            names = ["question", "place", *(f"c{at}" for at in range(len(columns)))]
            yield pa.record_batch([np.full(len(places), number, np.int32), places, *columns], names)


def store_answers(folder: Place, batches: Iterable[pa.RecordBatch]) -> list[tuple[int, str]]:
    """From batches of (question, place, outputs). A partition holds one question, in order."""
    stored = []
    for number, some in groupby((batch for batch in batches if batch.num_rows), lambda batch: batch[0][0].as_py()):
        name, done = fresh_name("answers"), 0
        with (folder / name).create() as file:
            for batch in some:
                if not np.array_equal(batch[1].to_numpy(), np.arange(done, done := done + batch.num_rows)):
                    raise UserError(_DISORDER)
                file.write(batch[2].flatten().to_numpy(zero_copy_only=False))
        stored.append((number, name))
    return stored
