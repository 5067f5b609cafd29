"""What a pipeline's stages read and write."""

import json
import re
from collections.abc import Sequence
from typing import Any

from pyspark.ml import Estimator, PipelineModel
from pyspark.ml.base import PredictionModel
from pyspark.ml.feature import IndexToString, StringIndexerModel

from treegauge.errors import UserError


def setting(stage: Any, name: str) -> Any:
    return stage.getOrDefault(name) if stage.hasParam(name) and stage.isDefined(name) else None


def reads(stage: Any) -> list[str]:
    several, one = setting(stage, "inputCols"), setting(stage, "inputCol")
    return list(several or ([one] if one else []))


def writes(stage: Any) -> list[str]:
    return list(setting(stage, "outputCols") or [setting(stage, "outputCol")])


def flattened(model: Any) -> list[Any]:
    if isinstance(model, Estimator):
        raise UserError(f"The {type(model).__name__} is not fitted. Give the model that its fit returns.")
    if hasattr(model, "bestModel"):
        return flattened(model.bestModel)
    if isinstance(model, PipelineModel):
        return [stage for part in model.stages for stage in flattened(part)]
    return [model]


def final_place(stages: Sequence[Any]) -> int:
    """Where the last stage that predicts a response is."""
    for place in reversed(range(len(stages))):
        stage = stages[place]
        if isinstance(stage, PredictionModel) or (stage.hasParam("labelCol") and stage.hasParam("predictionCol")):
            return place
    raise UserError("The MLlib model has no classifier or regressor. Give one that predicts a response.")


def leading_to(features: Sequence[str], stages: Sequence[Any]) -> tuple[list[Any], list[str]] | None:
    """The stages that make some columns, and the table's columns that they read. None if a stage does not tell."""
    kept: list[Any] = []
    needed = list(features)
    for stage in reversed(stages):
        if not reads(stage):
            return None
        if made := [name for name in writes(stage) if name in needed]:
            # An indexer passes over columns that are absent, such as the response.
            passes = isinstance(stage, StringIndexerModel)
            sources = [reads(stage)[writes(stage).index(name)] for name in made] if passes else reads(stage)
            needed = list(dict.fromkeys([name for name in needed if name not in made] + sources))
            kept.insert(0, stage)
    return kept, needed


def indexed_labels(indexer: Any) -> dict[str, list[str]]:
    """By the column that it writes."""
    return dict(zip(writes(indexer), map(list, indexer.labelsArray), strict=True))


def indexed_inputs(stages: Sequence[Any], features: Sequence[str]) -> dict[str, tuple[str, ...]]:
    """The levels of each column that one indexer reads, and nothing else does."""
    uses = [*features, *(name for stage in stages for name in (*reads(stage), *writes(stage)))]
    return {
        name: tuple(labels)
        for stage in stages
        if isinstance(stage, StringIndexerModel)
        for name, labels in zip(reads(stage), stage.labelsArray, strict=True)
        if uses.count(name) == 1
    }


def _class_count(final: Any, given: Sequence[str]) -> int | None:
    if models := getattr(final, "models", None):
        return len(models)
    if (count := getattr(final, "numClasses", None)) is not None:
        return int(count)
    if not (final.hasParam("probabilityCol") or final.hasParam("rawPredictionCol")):
        return None
    if hasattr(final, "get_booster"):
        return max(int(json.loads(final.get_booster().save_config())["learner"]["learner_model_param"]["num_class"]), 2)
    if not given:
        raise UserError(f"The {type(final).__name__} does not tell its classes. List them in order with --classes.")
    return len(given)


def class_labels(stages: Sequence[Any], final: Any, given: Sequence[str]) -> list[str] | None:
    """Those that the pipeline's own indexer gave the response, else the classes' numbers."""
    if (count := _class_count(final, given)) is None:
        return None
    labels: list[str] = []
    for stage in stages:
        if isinstance(stage, StringIndexerModel) and final.getLabelCol() in writes(stage):
            labels = indexed_labels(stage)[final.getLabelCol()]
        elif isinstance(stage, IndexToString) and reads(stage) == [final.getPredictionCol()]:
            labels = labels or list(setting(stage, "labels") or ())
    # The indexer writes the double 1 as "1.0".
    if all(re.fullmatch(r"-?\d+\.\d+", label) for label in labels):
        labels = [label.removesuffix(".0") for label in labels]
    return [*labels, "__unknown"][:count] if count - 1 <= len(labels) else [str(number) for number in range(count)]
