"""Options that several jobs share."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, model_validator

from treegauge.settings import limits
from treegauge.settings.conditions import Condition
from treegauge.settings.fields import (
    Column,
    Columns,
    Label,
    Location,
    Pairs,
    Settings,
    Sql,
    Takes,
    as_list,
    option,
    pairs,
)
from treegauge.settings.reading import Reading


def _valid_run_id(text: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9._-]{1,200}", text) or not text.strip("."):
        raise ValueError("use up to 200 letters, digits, '.', '_' and '-', and not only dots")
    return text


def _valid_condition(text: str) -> str:
    Condition.parse(text)
    return text


def _size_in_bytes(value: Any) -> int:
    """As Spark writes sizes. A bare number counts bytes."""
    found = re.fullmatch(r"(?i)(\d+(?:\.\d+)?) ?([kmg]?)(?:i?b)?", str(value))
    if not found or not 2**16 <= (size := float(found[1]) * 1024 ** " kmg".index(found[2].lower() or " ")) <= 2**40:
        raise ValueError("give a size such as 2g or 512m")
    return int(size)


def _comma_separated(value: Any) -> Any:
    return value.split(",") if isinstance(value, str) else value


RunId = Annotated[Annotated[Label, AfterValidator(_valid_run_id)] | None, Takes("ID")]
Conditions = Annotated[
    list[Annotated[str, AfterValidator(_valid_condition)]], BeforeValidator(as_list), Takes("TEST", several=True)
]
Groups = Annotated[
    dict[Label, Annotated[list[Label], BeforeValidator(_comma_separated)]], pairs(), Takes("NAME=COL,COL", several=True)
]


class Running(Settings):
    output: Location = option(None, "the folder that receives the results")
    replace: bool = option(False, "replace what is there: a finished run with this id, or earlier predictions")
    work_dir: Location = option(None, "scratch space that executors can reach")
    task_memory: Annotated[int, BeforeValidator(_size_in_bytes), Takes("SIZE")] = option(
        "2g", "the memory that each Python worker may use", validate_default=True
    )
    quiet: bool = option(False, "show no progress, notes or summary")
    master: Annotated[str | None, Takes("URL")] = option(None, "a Spark master; by default the given session, or local")
    remote: Annotated[str | None, Takes("URL")] = option(None, "a Spark Connect server")
    conf: Pairs = option({}, "a Spark setting")

    @model_validator(mode="after")
    def _one_engine(self) -> Self:
        self.at_most_one("master", "remote")
        return self


class Analysis(Running, Reading):
    """What every job that writes result tables takes."""

    response: Annotated[Label, Takes("COL")] = option(..., "the outcome")
    event: Annotated[Label | None, Takes("CLASS")] = option(None, "the class of interest; by default each in turn")
    weight: Column = option(None, "case weights")
    by: Columns = option([], "columns or Spark SQL expressions; each gives the figures again for each of its values")
    quantiles: int = option(10, "rows per curve in gain_quantiles", ge=1, le=limits.QUANTILES)
    max_points: int = option(10_000, "the most points per curve in gain; 0 keeps all", ge=0)
    benefit: float | None = option(None, "what each event reached brings; with --cost, finds the best threshold", gt=0)
    cost: float | None = option(None, "what acting on a case costs", ge=0)
    fail_if: Conditions = option([], "after writing, exit with 3 if this holds, such as 'auc<0.7' or 'each:auc<0.7'")
    seed: int = option(0, "decides every random draw", ge=-(2**63), lt=2**63)
    run_id: RunId = option(None, "names the run; by default the UTC time and a random suffix")
    tag: Pairs = option({}, "a note to keep with the run")
    period: Annotated[Label | None, Takes("LABEL")] = option(
        None, "a date or other sortable text, which places the run in the report's history", min_length=1
    )
    no_report: bool = option(False, "do not draw report.html")

    @model_validator(mode="after")
    def _room_for_both_ends(self) -> Self:
        if self.max_points == 1:
            raise ValueError("--max-points must be 0 or at least 2, since a curve keeps its first and last point.")
        return self

    @model_validator(mode="after")
    def _both_prices(self) -> Self:
        if (self.benefit is None) != (self.cost is None):
            raise ValueError("A profit needs both --benefit, for each event reached, and --cost, for each case.")
        return self

    @model_validator(mode="after")
    def _period_as_tag(self) -> Self:
        if self.period is not None and self.tag.setdefault("period", self.period) != self.period:
            raise ValueError("--period is kept as the tag 'period', which --tag sets too. Keep one of them.")
        return self


class Splitting(Settings):
    split: Column = option(None, "marks the test set: the rows where it equals --test-value")
    test_value: Annotated[Label, Takes("VALUE")] = option("test", "the value of --split that marks a test row")
    test_where: Sql = option(None, "the test set, as a Spark SQL condition")

    @model_validator(mode="after")
    def _one_test_set(self) -> Self:
        self.at_most_one("split", "test_where", "test_fraction")
        if self.test_value != "test" and self.split is None:
            raise ValueError("--test-value needs --split, the column that holds that value.")
        return self


class Predicting(Settings):
    task: Literal["classification", "regression"] | None = option(
        None, "by default a text, boolean or two-valued response is classification"
    )
    id: Column = option(None, "a unique row key")
    keep: Columns = option([], "columns to copy into the predictions")
    save_predictions: bool = option(False, "write each row's prediction")


class Growing(Analysis, Splitting, Predicting):
    """What `tree` and `forest` share."""

    predictors: Columns = option([], "by default every column that has no other role, ordered by name")
    exclude: Columns = option([], "columns that are not predictors")
    categorical: Columns = option([], "numeric or date predictors to treat as unordered levels")
    test_fraction: float | None = option(None, "draw this share of each class as the test set", gt=0, lt=1)
    together: Column = option(None, "rows with one value stay together in every bag, fold and drawn test set")
    copies: Literal["auto", "together", "apart"] = option(
        "auto", "keep identical rows on one side: those that are no chance match, all of them, or none"
    )
    task_rows: int = option(4_000_000, "the most rows that one task grows a tree from", ge=100)
    save_model: bool = option(False, "write the model, for `score` and `importance`")

    @property
    def takes_plain_columns(self) -> bool:
        """Whether no SQL chooses among the rows, and they carry only the predictors and the response."""
        named = {
            self.where,
            self.split,
            self.test_where,
            self.weight,
            self.id,
            self.together,
            getattr(self, "fold", None),
        }
        return named == {None} and not (self.keep or self.by)


class Permuting(Settings):
    """What `forest` and `importance` share."""

    loss: Literal["auc", "brier", "log_loss", "margin", "mse", "mad"] | None = option(
        None, "what importance measures; by default auc for classes and mse for numbers"
    )
    repeats: int = option(1, "permutations to average for each predictor", ge=1, le=1_000)
    group: Groups = option({}, "predictors to permute together as well")
    group_correlated: float | None = option(
        None, "group each cluster of predictors whose rank correlation is above this", gt=0, lt=1
    )
    importance_rows: int = option(2_000_000, "judge importance on at most this many rows; 0 for all", ge=0)
    dependence: int = option(0, "write the partial dependence of this many leading predictors", ge=0)
