"""What every settings object is made of."""

from collections.abc import Collection
from dataclasses import dataclass
from inspect import get_annotations
from typing import Annotated, Any, Literal, Self, get_args, get_origin

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from treegauge.errors import UserError, suggestion

# What scikit-learn, MLlib and others call our options.
_OTHER_NAMES = frozendict(
    {
        "trees": "n_estimators num_trees numTrees ntree ntrees n_trees",
        "seed": "random_state random_seed",
        "response": "target target_col label label_col labelCol y outcome",
        "predictors": "features feature_names featuresCol",
        "weight": "sample_weight weightCol",
        "predictors_per_split": "max_features mtry",
        "min_split": "min_samples_split",
        "min_leaf": "min_samples_leaf minInstancesPerNode",
        "bag_size": "max_samples",
        "test_fraction": "test_size",
        "folds": "cv n_splits",
        "repeats": "n_repeats",
        "event": "pos_label",
        "replace": "overwrite",
    }
)


@dataclass(frozen=True)
class Takes:
    """How the command line takes an option: the word for its value in the help, and whether it takes several."""

    word: str
    several: bool = False


def option(default: Any, description: str, **bounds: Any) -> Any:
    return Field(default, description=description, **bounds)


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def our_name(name: str, known: Collection[str]) -> str | None:
    """The option that another library calls so."""
    return next((ours for ours, others in _OTHER_NAMES.items() if name in others.split() and ours in known), None)


def _holds_a_column(value: Any) -> bool:
    library = type(value).__module__.partition(".")[0]
    if library == "pyarrow":
        return hasattr(value, "null_count")
    return library in ("pyspark", "polars") or bool(getattr(value, "ndim", 0))


def as_label(value: Any) -> Any:
    """A Python or TOML value as its label: `true` for True, `1` for 1.0."""
    if _holds_a_column(value):
        raise ValueError("a column is no label")
    value = value.item() if hasattr(value, "item") else value
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return value if value is None or isinstance(value, list | dict) else str(value)


def as_list(value: Any) -> Any:
    return [value] if isinstance(value, str | int | float) else value


def pairs(*, at_last_equals: bool = False) -> BeforeValidator:
    """Accept a mapping, or the KEY=VALUE texts that the command line gives for one."""

    def split(value: Any) -> Any:
        if isinstance(value, dict):
            return value
        found = {}
        for text in map(str, as_list(value)):
            key, equals, item = text.rpartition("=") if at_last_equals else text.partition("=")
            if not (key and equals):
                raise ValueError("each value needs the form NAME=VALUE")
            if key in found:
                raise ValueError(f"{key!r} is given twice")
            found[key] = item
        return found

    return BeforeValidator(split)


Label = Annotated[str, BeforeValidator(as_label)]
Column = Annotated[Label | None, Takes("COL")]
Columns = Annotated[list[Label], BeforeValidator(as_list), Takes("COL", several=True)]
Location = Annotated[Label | None, Takes("URI")]
Sql = Annotated[str | None, Takes("SQL")]
Pairs = Annotated[dict[Label, Label], pairs(), Takes("K=V", several=True)]


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)

    @classmethod
    def in_help_order(cls) -> list[str]:
        """What is required, then the job's own options, then those that it shares."""
        names = dict.fromkeys(
            name for kind in cls.__mro__ for name in get_annotations(kind) if name in cls.model_fields
        )
        return sorted(names, key=lambda name: not cls.model_fields[name].is_required())

    @classmethod
    def takes(cls, name: str) -> Takes | None:
        """None for a switch."""
        field = cls.model_fields[name]
        kinds = [field.annotation, *get_args(field.annotation)]
        if field.annotation is bool:
            return None
        choices = [choice for kind in kinds if get_origin(kind) is Literal for choice in get_args(kind)]
        plain = Takes("|".join(choices) or ("F" if float in kinds else "N"))
        return next((item for item in field.metadata if isinstance(item, Takes)), plain)

    @classmethod
    def describe(cls, name: str) -> str:
        """An option's line in the help and the manual."""
        field = cls.model_fields[name]
        if field.is_required():
            return f"{field.description} (required)"
        has_default = isinstance(field.default, int | str) and not isinstance(field.default, bool)
        return f"{field.description}" + (f" (default: {field.default})" if has_default else "")

    @classmethod
    def checked(cls, options: dict[str, Any]) -> Self:
        """Build the settings, or explain the first mistake in the command line's terms."""
        for name in options:
            if name not in cls.model_fields:
                ours = our_name(name, cls.model_fields)
                hint = f"Here it is called {ours!r}." if ours else suggestion(name, cls.model_fields)
                raise UserError(f"There is no option {name!r}. {hint}")
        try:
            return cls(**{name: value for name, value in options.items() if value is not None})
        except ValidationError as invalid:
            error = invalid.errors()[0]
            reason = error["msg"].removeprefix("Value error, ")
            if not error["loc"]:
                raise UserError(reason) from None
            name = flag(str(error["loc"][0]))
            if _holds_a_column(error["input"]):
                takes = cls.takes(str(error["loc"][0]))
                wanted = {"COL": "a column's name", "SQL": "Spark SQL as text"}.get(takes.word if takes else "")
                raise UserError(
                    f"{name} takes {wanted or 'a plain value'}, not the {type(error['input']).__name__} itself. "
                    "To use values of your own, add them to the table as a column, and give its name."
                ) from None
            reason += "" if reason.endswith((".", "?")) else "."
            raise UserError(f"{name} is required." if error["type"] == "missing" else f"{name}: {reason}") from None

    def at_most_one(self, *names: str) -> None:
        given = [flag(name) for name in names if name in self.model_fields_set and getattr(self, name) is not False]
        if len(given) > 1:
            raise ValueError(f"{' and '.join(given)} cannot be used together. Keep one of them.")
