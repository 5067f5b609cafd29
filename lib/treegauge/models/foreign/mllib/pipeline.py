"""A fitted MLlib model or pipeline, matched to a table and called through its own `transform`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from pyspark.ml import PipelineModel
from pyspark.ml.feature import StringIndexerModel, VectorAssembler
from pyspark.ml.functions import array_to_vector, vector_to_array
from pyspark.ml.linalg import VectorUDT
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import DataType, StringType

from treegauge.data.formats.files import first_line
from treegauge.data.predictors import Predictor
from treegauge.data.sql import kind_of, missing_sql, quoted, sql_string
from treegauge.errors import UserError
from treegauge.models.foreign.mllib import stages as staged
from treegauge.models.foreign.request import Request
from treegauge.spark.storage import Place
lazy from treegauge.data.columns import Columns
lazy from treegauge.progress import Progress


@dataclass(frozen=True)
class Input:
    name: str
    """What the pipeline calls it."""
    column: str
    """What the table calls it."""
    sql: str
    kind: DataType
    levels: tuple[str, ...] = ()
    """Of a column that only indexers read. It then comes as labels."""
    respelled: Mapping[str, str] = field(default_factory=dict)

    def matched(self, value: Column) -> Column:
        """The value as the indexer spells it."""
        if not self.respelled:
            return value
        pairs = ", ".join(sql_string(text) for pair in self.respelled.items() for text in pair)
        return F.coalesce(F.try_element_at(F.expr(f"map({pairs})"), value), value)


@dataclass(frozen=True)
class Pipeline:
    """It stays on the driver."""

    stages: Sequence[Any]
    final: Any
    inputs: Sequence[Input]
    classes: Sequence[str] | None
    folder: Place | None

    def answer(self, frame: DataFrame, inputs: Sequence[Column], carried: Sequence[Column]) -> DataFrame:
        """The carried columns, `outputs` (a prediction, or each class's probability) and the model's `choice`."""
        held = [f"_treegauge_{place}" for place in range(len(carried))]
        named = [input.matched(column).alias(input.name) for column, input in zip(inputs, self.inputs, strict=True)]
        frame = frame.select(*named, *(column.alias(name) for column, name in zip(carried, held, strict=True)))
        try:
            frame = PipelineModel([*self.stages, self.final]).transform(frame)
            choice, shares = _column(self.final.getPredictionCol()), staged.setting(self.final, "probabilityCol")
            if self.classes is None:
                outputs = F.array(choice)
            elif shares:
                outputs = vector_to_array(_column(shares))
            else:
                outputs = F.array(*((choice == number).cast("double") for number in range(len(self.classes))))
            frame = frame.select(*held, outputs.alias("outputs"), choice.alias("choice"))
            frame.schema  # noqa: B018  Connect analyses the plan only now.
        except Exception as error:
            raise UserError(
                f"The MLlib model cannot take the table: {first_line(error)} "
                "Give it columns like those that it was fitted on."
            ) from None
        return frame

    def table_inputs(self) -> list[Column]:
        return [F.expr(input.sql) for input in self.inputs]

    def indexed(self) -> list[Predictor]:
        return [Predictor(input.column, "level", input.levels) for input in self.inputs if input.levels]

    def respelling(self, by_column: Mapping[str, Mapping[str, str]]) -> Pipeline:
        return replace(self, inputs=[replace(one, respelled=by_column.get(one.column, {})) for one in self.inputs])

    def usable_rows(self, frame: DataFrame, progress: Progress) -> DataFrame:
        """Refuses the values on which a stage would fail halfway, and leaves out, with a note, those that it skips."""
        if not (checks := self._invalid()):
            return frame
        skipped = F.expr(" OR ".join(["false", *(bad for _, skips, bad in checks if skips)]))
        counts = (F.count_if(F.expr(bad) & ~skipped) for _, _, bad in checks)
        with progress.stage("Checking the model's inputs"):
            left_out, *refused = frame.select(F.count_if(skipped), *counts).collect()[0]
        for (input, _, _), count in zip(checks, refused, strict=True):
            if count:
                raise UserError(
                    f"The MLlib model takes no missing or unseen value of {input.column!r}, and {count:,} rows have "
                    "one. Leave them out with --where, or fit the pipeline with handleInvalid='keep'."
                )
        if left_out:
            progress.note(f"Left out {left_out:,} rows that the MLlib pipeline skips, for a missing or unseen value.")
        return frame.where(~skipped) if left_out else frame

    def _invalid(self) -> list[tuple[Input, bool, str]]:
        """The inputs whose values a stage may not take: whether it skips such a row or fails, and which rows."""
        found, by_name = [], {input.name: input for input in self.inputs}
        for stage in self.stages:
            handling = staged.setting(stage, "handleInvalid")
            if handling not in ("error", "skip") or not isinstance(stage, StringIndexerModel | VectorAssembler):
                continue
            labels = stage.labelsArray if isinstance(stage, StringIndexerModel) else None
            for place, name in enumerate(staged.reads(stage)):
                if (input := by_name.get(name)) is not None:
                    bad = missing_sql(input.sql, input.kind)
                    if labels is not None:
                        known = ", ".join(map(sql_string, [*labels[place], *input.respelled]))
                        bad = f"({input.sql} IS NULL OR CAST({input.sql} AS STRING) NOT IN ({known}))"
                    found.append((input, handling == "skip", bad))
        return found

    def spread(self, frame: DataFrame) -> tuple[DataFrame, list[list[Predictor]]]:
        """The predictors behind each input, and the table with a column for each element of a vector."""
        predictors = []
        for input in self.inputs:
            if not isinstance(input.kind, VectorUDT):
                predictors.append([Predictor(input.column, "level" if kind_of(input.kind) == "text" else "number")])
                continue
            names = [f"{input.column}[{name}]" for name in self._element_names(frame, input)]
            frame = frame.withColumn("_treegauge_vector", vector_to_array(F.expr(input.sql)))
            elements = (F.get("_treegauge_vector", place).alias(name) for place, name in enumerate(names))
            frame = frame.select("*", *elements).drop("_treegauge_vector")
            predictors.append([Predictor(name, "number") for name in names])
        return frame, predictors

    def gathered(self, values: Sequence[Sequence[Column]]) -> list[Column]:
        """The inputs again, from the values of the predictors that `spread` gave."""
        return [
            array_to_vector(F.array(*(F.coalesce(part, F.lit(float("nan"))) for part in parts)))
            if isinstance(input.kind, VectorUDT)
            else parts[0].cast(input.kind)
            for input, parts in zip(self.inputs, values, strict=True)
        ]

    def _element_names(self, frame: DataFrame, input: Input) -> list[str]:
        described = frame.schema[input.column].metadata.get("ml_attr", {})
        count = described.get("num_attrs") or (-1 if self.stages else getattr(self.final, "numFeatures", -1))
        if count < 0:
            first = frame.select(F.expr(input.sql)).dropna().head()
            count = 1 if first is None else len(first[0])
        named = {a["idx"]: a["name"] for group in described.get("attrs", {}).values() for a in group if "name" in a}
        distinct = len(set(named.values())) == count
        return [named[place] if distinct else str(place) for place in range(count)]


def from_object(model: Any, request: Request, folder: Place | None = None) -> Pipeline:
    table, frame, everything = request.table, request.table.frame, staged.flattened(model)
    last = staged.final_place(everything)
    final, before = everything[last], everything[:last]
    features = final.getFeaturesCol()
    # xgboost.spark can take columns in the place of a vector.
    several = staged.setting(final, "features_cols")
    found = staged.leading_to(several or [features], before)
    stages, names = found or (before, _found_by_trial([*before, final], frame, request))
    vectors = {name for name in table.names if isinstance(table.type(name), VectorUDT)}
    if not (stages or several or vectors.issuperset(request.predictors or [features])):
        if not request.predictors:
            raise UserError(
                f"The table has no vector column {features!r}, which the model needs. Give the whole pipeline, "
                "or list the vector's columns in order with --predictors."
            )
        count = (
            final.get_booster().num_features() if hasattr(final, "get_booster") else getattr(final, "numFeatures", -1)
        )
        names = [f"input{place}" for place in range(len(request.predictors) if count < 0 else count)]
        stages = [VectorAssembler(inputCols=names, outputCol=features, handleInvalid="keep")]
    columns = request.columns(names)
    levels = staged.indexed_inputs(stages, several or [features]) if found else {}
    pairs = list(zip(names, columns, strict=True))
    request.read_for([Predictor(column, "level", levels[name]) for name, column in pairs if name in levels])
    inputs = [_input(request.table, name, column, levels.get(name, ())) for name, column in pairs]
    classes = request.labels(staged.class_labels(everything, final, request.classes))
    pipeline = Pipeline(stages, final, inputs, classes, folder)
    pipeline.answer(request.table.frame, pipeline.table_inputs(), [])
    return pipeline


def _input(table: Columns, name: str, column: str, levels: tuple[str, ...]) -> Input:
    kind = table.kind(table.resolve(column, "--model"))
    # An indexer spells times in the session's zone, and takes NaN for a level.
    if levels and (kind in ("text", "boolean") or (kind == "number" and "NaN" not in levels)):
        return Input(name, column, table.label(column), StringType(), levels)
    return Input(name, column, table.raw(column), table.type(column))


def _found_by_trial(stages: list[Any], frame: DataFrame, request: Request) -> list[str]:
    """The columns that the stages cannot do without. Planning a transform reads no rows."""

    def fails(table: DataFrame) -> Exception | None:
        try:
            PipelineModel(stages).transform(table).schema  # noqa: B018
        except Exception as error:
            return error
        return None

    if request.predictors:
        return list(request.predictors)
    if error := fails(frame):
        raise UserError(
            f"The MLlib model cannot take the table: {first_line(error)} Give it the columns that it needs."
        )
    return [name for name in frame.columns if fails(frame.drop(_column(name)))]


def _column(name: str) -> Column:
    return F.col(quoted(name))
