"""What a pipeline's indexers, encoders and assemblers make of the table's columns."""

from typing import Any, NamedTuple

import numpy as np
from pyspark.ml.feature import OneHotEncoderModel, StringIndexerModel, VectorAssembler
from pyspark.sql.types import DoubleType, FloatType, NumericType

from treegauge.data.predictors import Predictor
from treegauge.data.sql import kind_of
from treegauge.models.foreign.mllib import stages as staged
from treegauge.models.foreign.mllib.pipeline import Pipeline


class Slot(NamedTuple):
    """An element of the feature vector."""

    predictor: int
    by_level: np.ndarray | None = None
    """Its value for each of the predictor's levels and, last, for any other. None where it is the number itself."""


class Unsupported(Exception):
    """The pipeline is left to its own `transform`."""


def slots_of(pipeline: Pipeline, spread: list[list[Predictor]]) -> tuple[list[Predictor], list[Slot]]:
    """The predictors, with the levels that the pipeline knows, and what it makes of them."""
    predictors: list[Predictor] = []
    columns: dict[str, list[Slot]] = {}
    for input, parts in zip(pipeline.inputs, spread, strict=True):
        columns[input.name] = [Slot(len(predictors) + place) for place in range(len(parts))]
        predictors += parts
    kinds = {input.name: input.kind for input in pipeline.inputs}
    for stage in pipeline.stages:
        pairs = [pair for pair in zip(staged.reads(stage), staged.writes(stage), strict=False) if pair[0] in columns]
        if type(stage) is VectorAssembler:
            columns[stage.getOutputCol()] = [slot for name in stage.getInputCols() for slot in columns[name]]
        elif type(stage) is StringIndexerModel:
            for source, target in pairs:
                at, labels = columns[source][0].predictor, staged.indexed_labels(stage)[target]
                predictors[at] = _with_levels(predictors[at], kinds.get(source), labels)
                columns[target] = [Slot(at, np.arange(len(labels) + 1.0))]
        elif type(stage) is OneHotEncoderModel:
            extra = 1 if stage.getHandleInvalid() == "keep" else 0
            if stage.getDropLast():
                extra -= 1
            for (source, target), size in zip(pairs, stage.categorySizes, strict=True):
                at, by_level = columns[source][0]
                if by_level is None:
                    raise Unsupported
                columns[target] = [Slot(at, 1.0 * (np.minimum(by_level, size) == n)) for n in range(size + extra)]
        else:
            raise Unsupported
    slots = columns[pipeline.final.getFeaturesCol()]
    if any((slot.by_level is None) == (predictors[slot.predictor].kind == "level") for slot in slots):
        raise Unsupported
    return predictors, slots


def _with_levels(predictor: Predictor, kind: Any, labels: list[str]) -> Predictor:
    """Spark spells a fraction otherwise than our labels do."""
    whole = (
        isinstance(kind, NumericType) and not isinstance(kind, DoubleType | FloatType) and not getattr(kind, "scale", 0)
    )
    if kind is None or predictor.levels or not (whole or kind_of(kind) == "text"):
        raise Unsupported
    return Predictor(predictor.name, "level", tuple(labels))
