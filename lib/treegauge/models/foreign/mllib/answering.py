"""Lets an analysis, whose tasks call `predict`, use a model that answers only through a DataFrame's `transform`."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from pyspark.sql import SparkSession
from pyspark.sql import functions as F

from treegauge.models.foreign.deferred import Deferred, asked_rows, store_answers
from treegauge.models.foreign.mllib.pipeline import Pipeline
from treegauge.spark.session import tuned_scan
from treegauge.spark.tasks import each_partition, generate


def answered(spark: SparkSession, pipeline: Pipeline, widths: Sequence[int], model: Deferred) -> Deferred:
    """The model with answers to all that it was asked, from one `transform`. `widths`: the predictors of each input."""
    questions = model.folder.children()
    columns = [f"c{at} {'string' if known.kind == 'level' else 'double'}" for at, known in enumerate(model.predictors)]
    schema = ", ".join(["question int", "place long", *columns])
    frame = generate(spark, partial(asked_rows, model.predictors), list(enumerate(questions)), schema)
    values = (F.col(f"c{at}") for at in range(len(columns)))
    inputs = pipeline.gathered([[next(values) for _ in range(width)] for width in widths])
    answers = pipeline.answer(frame, inputs, [F.col("question"), F.col("place")]).drop("choice")
    with tuned_scan(spark, 2 + len(model.classes or "0")):
        stored = each_partition(answers, partial(store_answers, model.folder))
    return replace(model, answers={questions[at].name: name for part in stored for at, name in part})
