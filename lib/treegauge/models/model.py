"""The one small interface through which every model is judged and scored."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from treegauge.data.predictors import Predictor


class Shuffle(NamedTuple):
    """Each row takes these predictors' values from its donor row."""

    predictors: Sequence[int]
    donors: np.ndarray


class Model(ABC):
    """It is pickled to executors, so it must hold no Spark session, and a large forest's trees stay in files."""

    predictors: Sequence[Predictor]
    classes: Sequence[str] | None
    """None for regression."""

    @property
    def likely_missing(self) -> Sequence[float]:
        """Numbers that may have stood for missing in training, where the model does not record that."""
        return ()

    @abstractmethod
    def predict(self, values: np.ndarray) -> np.ndarray:
        """Rows × outputs, from predictors × rows: one prediction, or a probability for each class."""

    def steps(self, rows: int) -> float:
        """The work of predicting, as `tasks` counts it. That of another library's model is not known."""
        return math.inf

    def predict_shuffled(self, values: np.ndarray, shuffles: Sequence[Shuffle]) -> Iterator[np.ndarray]:
        """The predictions for the rows as they are, and then under each shuffle."""
        return map(self.predict, shuffled(values, shuffles))


def shuffled(values: np.ndarray, shuffles: Sequence[Shuffle]) -> Iterator[np.ndarray]:
    """The values as they are, and then under each shuffle. Each lasts until the next is asked for."""
    yield values
    changed = values.copy()
    for predictors, donors in shuffles:
        changed[predictors] = values[predictors][:, donors]
        yield changed
        changed[predictors] = values[predictors]
