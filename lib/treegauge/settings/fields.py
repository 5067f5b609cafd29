"""What every settings object is made of."""

from dataclasses import dataclass
from typing import Annotated, Any, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from treegauge.errors import UserError, suggestion


@dataclass(frozen=True)
class Takes:
    """How the command line takes an option: the word for its value in the help, and whether it takes several."""

    word: str
    several: bool = False


def option(default: Any, description: str, **bounds: Any) -> Any:
    return Field(default, description=description, **bounds)


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def as_label(value: Any) -> Any:
    """A Python or TOML value as its label: `true` for True, `1` for 1.0."""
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
    def checked(cls, options: dict[str, Any]) -> Self:
        """Build the settings, or explain the first mistake in the command line's terms."""
        for name in options:
            if name not in cls.model_fields:
                raise UserError(f"There is no option {name!r}. {suggestion(name, cls.model_fields)}")
        try:
            return cls(**{name: value for name, value in options.items() if value is not None})
        except ValidationError as invalid:
            error = invalid.errors()[0]
            reason = error["msg"].removeprefix("Value error, ")
            if not error["loc"]:
                raise UserError(reason) from None
            name = flag(str(error["loc"][0]))
            raise UserError(f"{name} is required." if error["type"] == "missing" else f"{name}: {reason}.") from None

    def at_most_one(self, *names: str) -> None:
        given = [flag(name) for name in names if name in self.model_fields_set and getattr(self, name) is not False]
        if len(given) > 1:
            raise ValueError(f"{' and '.join(given)} cannot be used together. Keep one of them.")
