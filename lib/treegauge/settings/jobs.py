"""Each job's own options. A class's docstring is the job's line in the help."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, model_validator

from treegauge.settings import limits
from treegauge.settings.costs import Costs, Priors
from treegauge.settings.fields import Column, Columns, Label, Settings, Takes, option, pairs
from treegauge.settings.reading import Reading
from treegauge.settings.shared import Analysis, Growing, Permuting, Predicting, RunId, Running, Splitting


def _count_or_fraction(value: Any) -> int | float:
    """`1` is one, and `1.0` is all."""
    number = (int(value) if value.isdecimal() else float(value)) if isinstance(value, str) else value
    if not isinstance(number, int | float) or not 0 < number < 2**63 or (number > 1 and number % 1):
        raise ValueError("give a whole number from 1, or a fraction above 0 and up to 1.0")
    return int(number) if number > 1 else number


def _node_size(value: Any) -> int | str:
    if value != "auto" and not (str(value).removesuffix(".0").isdecimal() and 2 <= float(value) < 2**31):
        raise ValueError("give a whole number from 2, or auto")
    return value if value == "auto" else int(float(value))


CountOrFraction = Annotated[Annotated[int | float, BeforeValidator(_count_or_fraction)] | None, Takes("N|F")]
Tries = Annotated[
    Annotated[
        int | float | Literal["auto"],
        BeforeValidator(lambda value: value if value == "auto" else _count_or_fraction(value)),
    ]
    | None,
    Takes("N|F|auto"),
]
NodeSize = Annotated[Annotated[int | Literal["auto"], BeforeValidator(_node_size)] | None, Takes("N|auto")]
ModelSource = Annotated[Any, Takes("PATH")]
Labels = Annotated[list[Label], Takes("CLASS", several=True)]
_MODEL = "a model saved by treegauge, MLlib, XGBoost (JSON, UBJ) or LightGBM (text)"


class GainSettings(Analysis, Splitting):
    """gain tables from predictions that exist already"""

    node: Column = option(None, "each row's terminal node")
    score: Column = option(None, "each row's score: any number, higher meaning more likely")
    probability: Annotated[dict[Label, Label], pairs(at_last_equals=True), Takes("CLASS=COL", several=True)] = option(
        {}, "the column that holds a class's probability"
    )
    fold: Column = option(None, "each row's cross-validation fold")
    versus: Column = option(None, "a second score, to compare with --score on the rows that have both")
    baseline: RunId = option(None, "a finished run in --output, against which to measure drift")
    task: Literal["classification", "regression"] | None = option(
        None, "regression gives the gain of an amount; the default for --score, no --event and over two numbers"
    )

    @property
    def ranks_plain_columns(self) -> bool:
        """Whether scores rank the rows, and no SQL chooses among them."""
        return {self.node, self.where, self.split, self.test_where} == {None}

    @model_validator(mode="after")
    def _one_ranking(self) -> Self:
        self.at_most_one("score", "probability")
        if self.node is None and self.score is None and not self.probability:
            raise ValueError("Nothing ranks the cases. Give --node COL, --score COL or --probability CLASS=COL.")
        if self.score is None and self.versus is not None:
            raise ValueError("--versus needs --score, the column to compare it with.")
        if self.score is None and self.task == "regression":
            raise ValueError("The gain of an amount needs --score, such as the column of predicted amounts.")
        return self

    @model_validator(mode="after")
    def _comparable(self) -> Self:
        if self.baseline is None:
            return self
        if self.score is None and not self.probability:
            raise ValueError("--baseline compares scores. Give --score COL or --probability CLASS=COL.")
        if self.output is None:
            raise ValueError("--baseline needs --output, the folder that holds that run.")
        if self.baseline == self.run_id:
            raise ValueError("A run cannot be its own --baseline. Give another --run-id.")
        return self


class TreeSettings(Growing):
    """grows, prunes and validates a CART tree"""

    folds: int | None = option(None, "validate by this many folds; 10 up to 5,000 rows", ge=2, le=limits.FOLDS)
    fold: Column = option(None, "validate by the folds in this column")
    no_validation: bool = option(False, "judge the tree on its training rows only")
    leaves: int | None = option(None, "take the largest tree in the sequence with at most this many leaves", ge=1)
    criterion: Literal["gini", "entropy", "twoing", "probability", "squared", "absolute"] | None = option(
        None, "gini for classes and squared for numbers by default"
    )
    priors: Priors = option(
        None, "equal (the default), data, one number per class in class order, or CLASS=NUMBER for each"
    )
    costs: Costs = option(None, "what a mistake costs; 1 for those not given")
    select: Literal["1se", "min"] = option(
        "1se", "the smallest tree within one standard error of the best, or the best"
    )
    surrogates: int = option(10, "stand-in splits per node, for missing values and importance", ge=0, le=1_000)
    max_depth: int | None = option(None, "the most splits from the root to a leaf", ge=0, lt=2**31)
    min_split: int = option(10, "the smallest node to split", ge=2, lt=2**31)
    min_leaf: int = option(3, "the smallest leaf", ge=1, lt=2**31)
    max_bins: int = option(limits.BINS, "split exactly up to this many distinct values", ge=2, le=limits.BINS)

    @model_validator(mode="after")
    def _one_validation(self) -> Self:
        self.at_most_one("folds", "fold", "no_validation")
        self.at_most_one("no_validation", "split", "test_where", "test_fraction")
        return self


class ForestSettings(Growing, Permuting):
    """grows a random forest; out-of-bag accuracy and permutation importance"""

    trees: int = option(300, "trees to grow", ge=1, le=limits.TREES)
    predictors_per_split: Tries = option(
        None, "predictors that a node tries, or auto to choose by out-of-bag error; by default the root of all"
    )
    bag_size: CountOrFraction = option(None, "rows drawn for each tree; by default all, up to 2,000,000")
    min_split: NodeSize = option(None, "the smallest node to split; by default auto, chosen by out-of-bag error")
    votes: bool = option(False, "Minitab's forest: votes, full trees, the fall in margin, no discount for many levels")
    min_leaf: int = option(1, "the smallest leaf", ge=1)
    max_bins: int = option(4_096, "split exactly up to this many distinct values", ge=2, le=limits.BINS)


class ImportanceSettings(Analysis, Predicting, Permuting):
    """permutation importance and accuracy of an existing model on a table"""

    model: ModelSource = option(..., _MODEL)
    predictors: Columns = option([], "the model's inputs in its own order, where it does not name them")
    classes: Labels = option([], "the labels of the model's classes 0, 1..., where it only numbers them")
    allow_unseen: Columns = option([], "predictors that may match none of the model's levels, or hold codes")


class ScoreSettings(Running, Reading):
    """predictions of an existing model, as a plain Parquet data set"""

    model: ModelSource = option(..., _MODEL)
    predictors: Columns = option([], "the model's inputs in its own order, where it does not name them")
    classes: Labels = option([], "the labels of the model's classes 0, 1..., where it only numbers them")
    allow_unseen: Columns = option([], "predictors that may match none of the model's levels, or hold codes")
    id: Column = option(None, "a row key to copy into the predictions")
    keep: Columns = option([], "columns to copy into the predictions")
    reasons: int = option(0, "how many of the predictors that moved each prediction most to name", ge=0)
    event: Annotated[Label | None, Takes("CLASS")] = option(None, "the class whose probability --reasons explains")


class ReportSettings(Settings):
    """draws a finished run again"""

    run_id: RunId = option(None, "the run to draw; by default the latest")
    quiet: bool = option(False, "print nothing")


JOBS: dict[str, type[Settings]] = {
    "gain": GainSettings,
    "tree": TreeSettings,
    "forest": ForestSettings,
    "importance": ImportanceSettings,
    "score": ScoreSettings,
    "report": ReportSettings,
}
