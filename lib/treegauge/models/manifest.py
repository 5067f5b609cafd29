"""`model.json`: what a saved model is, and which files it must have."""

import hashlib
import json
from collections.abc import Sequence
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, Field, ValidationError

from treegauge.data.predictors import Predictor
from treegauge.errors import UserError
from treegauge.settings import limits
from treegauge.version import __version__

FILE = "model.json"
FORMAT, FORMAT_VERSION = "treegauge-model", 2


class Damaged(Exception):
    """Says what is wrong with a saved model."""


def require(holds: object, fault: str) -> None:
    if not holds:
        raise Damaged(fault)


class Stamp(BaseModel, defer_build=True):
    bytes: int
    sha256: str


class Manifest(BaseModel, defer_build=True):
    output: Literal["mean", "vote", "shares"]
    classes: Annotated[Sequence[str], Field(min_length=2, max_length=limits.CLASSES)] | None
    predictors: Sequence[Predictor] = Field(min_length=1, max_length=limits.PREDICTORS)
    trees_by_part: list[Annotated[int, Field(ge=0)]]
    has_inner_values: bool = False
    files: dict[str, Stamp]

    @property
    def trees(self) -> int:
        return sum(self.trees_by_part)

    def stamp(self, name: str) -> Stamp:
        require(name in self.files, f"{FILE} does not list {name}")
        return self.files[name]

    def to_bytes(self) -> bytes:
        record = {"format": FORMAT, "format_version": FORMAT_VERSION, "written_by": __version__}
        record |= self.model_dump(mode="json")
        return json.dumps(record | {"sha256": digest(record)}, indent=1, ensure_ascii=False).encode() + b"\n"

    @classmethod
    def from_bytes(cls, content: bytes) -> Self:
        try:
            record = json.loads(content)
        except ValueError, RecursionError:
            raise Damaged(f"{FILE} is cut short, or is not JSON") from None
        if not isinstance(record, dict) or record.get("format") != FORMAT:
            raise UserError(
                f"The folder's {FILE} is not treegauge's. For another library's model, name the file itself."
            )
        version = record.get("format_version")
        if isinstance(version, int) and version > FORMAT_VERSION:
            raise UserError(
                f"The model is in format {version}, and treegauge {__version__} reads up to format {FORMAT_VERSION}. "
                "Upgrade treegauge."
            )
        require(record.pop("sha256", None) == digest(record), f"{FILE} was altered")
        try:
            manifest = cls.model_validate(record)
        except ValidationError as invalid:
            raise Damaged(f"{FILE} has a bad {invalid.errors()[0]['loc'][0]!r}") from None
        require(0 < manifest.trees <= limits.TREES, f"{FILE} has a bad number of trees")
        require((manifest.classes is None) == (manifest.output == "mean"), f"{FILE} has a bad 'output'")
        return manifest


def digest(record: dict[str, Any]) -> str:
    """Of the content, so that a tool which only lays the file out anew does no harm."""
    return hashlib.sha256(json.dumps(record, sort_keys=True).encode()).hexdigest()
