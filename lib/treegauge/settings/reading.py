"""Options that say how to read the input."""

import codecs
from collections.abc import Mapping, Sequence
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator, model_validator

from treegauge.settings.fields import Columns, Label, Settings, Sql, Takes, as_list, option

_CHARACTER_NAMES = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";", "pipe": "|"}


def _one_character(text: str) -> str:
    character = _CHARACTER_NAMES.get(text.lower(), text)
    if len(character) != 1 or character in "\r\n\0":
        raise ValueError("give one character, or tab, space, comma, semicolon or pipe")
    return character


def _known_encoding(name: str) -> str:
    try:
        "".encode(name)
        return codecs.lookup(name).name
    except LookupError:
        raise ValueError(f"there is no encoding {name!r}; usual ones are utf-8, utf-16 and cp1252") from None


class Reading(Settings):
    format: Literal["parquet", "orc", "csv", "tsv", "jsonl", "xlsx", "delta"] | None = option(
        None, "the input's format, where its name does not tell"
    )
    sheet: Annotated[Label | None, Takes("NAME")] = option(None, "the sheet of a workbook")
    where: Sql = option(None, "use only the rows that meet this Spark SQL condition")
    missing: Annotated[Annotated[list[Label], BeforeValidator(as_list)] | None, Takes("WORD", several=True)] = option(
        None, "what means missing besides an empty cell; replaces NA, N/A, null, NaN, ?, * and spreadsheet errors"
    )
    text: Columns = option([], "columns to keep as text, as written")
    numbers: Columns = option([], "columns to read as numbers, with anything else as missing")
    exact_labels: bool = option(False, "in a text file or workbook, keep apart labels that differ only in letter case")
    decimal: Literal["point", "comma"] | None = option(None, "the decimal mark, where the values do not tell")
    date_order: Literal["dmy", "mdy"] | None = option(None, "day or month first, where the values do not tell")
    encoding: Annotated[Annotated[str, AfterValidator(_known_encoding)] | None, Takes("NAME")] = option(
        None, "a text file's encoding; detected by default"
    )
    delimiter: Annotated[Annotated[str, AfterValidator(_one_character)] | None, Takes("CHAR")] = option(
        None, "what separates values: one character, tab or space; detected by default"
    )
    quote: Literal["double", "single", "backslash", "none"] | None = option(
        None, 'how values are quoted (backslash: double quotes, with \\" inside); detected by default'
    )
    header_row: int | None = option(
        None, "the row that holds the column names, from 1; 0 for none, which names them C1, C2...", ge=0, le=10_000
    )
    ragged: Literal["pad", "skip"] | None = option(
        None, "fill short rows with missing values, or leave out every row of the wrong length"
    )
    number_repeats: bool = option(False, "tell repeated column names apart as x, x_2, x_3...")
    keep_totals: bool = option(False, "keep a last row that holds the totals of the others")

    _levels: Mapping[str, Sequence[str]] = {}

    def for_levels(self, levels: Mapping[str, Sequence[str]]) -> Self:
        """A copy that reads a model's categorical columns as text, unless --numbers names them."""
        reading = self.model_copy(update={"text": [*self.text, *(name for name in levels if name not in self.numbers)]})
        reading._levels = levels
        return reading

    def never_missing(self, column: str) -> Sequence[str]:
        """A model's level such as `NA` is a label, unless --missing says what is missing."""
        return self._levels.get(column, ()) if self.missing is None else ()

    @model_validator(mode="after")
    def _text_or_numbers(self) -> Self:
        for name in set(self.text) & set(self.numbers):
            raise ValueError(f"--text and --numbers both name {name!r}. Keep it in one of them.")
        return self
