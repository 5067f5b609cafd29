"""How a value is written in a cell, and how a missing one is."""

import datetime
import json
import re
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

lazy from treegauge.settings.reading import Reading

BLANKS = " \t\r\n\f\v\0\x1a\xa0\u2007\u2009\u200b\u202f\u3000\ufeff"
NESTED = "\uffff"
"""A Unicode noncharacter, which real text never holds. It marks a cell that holds a JSON object or array."""

_MISSING = (
    *("NA", "na", "N/A", "n/a", "N/a", "<NA>", "null", "Null", "NULL", "NaN", "nan", "NAN", "NaT", "?", "*", r"\N"),
    *("#N/A", "#NULL!", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#SPILL!", "#CALC!", "#ERROR!"),
    *("#NV", "#WERT!", "#BEZUG!", "#ZAHL!", "#N/D", "#VALEUR!", "#¡DIV/0!", "#¡VALOR!"),
)
_LIKE_THOUSANDS = re.compile(r"-?[1-9]\d{0,2}\.\d{3}")


def cell_text(value: Any, reading: Reading) -> str | None:
    """A workbook's, JSON record's or pandas column's value as text that reads back as that value."""
    if value is None or type(value) is str:
        return value
    if isinstance(value, bool | np.bool_):
        return "true" if value else "false"
    if isinstance(value, float | np.floating):
        number = float(value)
        text = str(int(number)) if number.is_integer() and abs(number) < 1e16 else repr(number)
        text += "0" if _LIKE_THOUSANDS.fullmatch(text) else ""
        return None if text == "nan" else text.replace(".", ",") if reading.decimal == "comma" else text
    if isinstance(value, dict | list):
        return NESTED + json.dumps(value, default=str)
    if value is pd.NA or value is pd.NaT:
        return None
    return value.isoformat(" ") if isinstance(value, datetime.datetime) else str(value)


def missing_words(reading: Reading, column: str = "") -> pa.Array:
    levels = {level.strip(BLANKS) for level in reading.never_missing(column)}
    words = [word for word in _MISSING if word not in levels] if reading.missing is None else reading.missing
    return pa.array(["", *(word.strip(BLANKS) for word in words)], pa.string())


def cleaned(column: pa.ChunkedArray, missing: pa.Array) -> pa.Array:
    """The cells without the spaces round them, and null where they mean missing."""
    cells = pc.utf8_trim(column.chunk(0) if column.num_chunks == 1 else column.combine_chunks(), BLANKS)
    absent = pc.is_in(cells, missing)
    return pc.if_else(absent, None, cells) if absent.true_count else cells


def matching(cells: pa.Array, pattern: str) -> pa.Array:
    return pc.match_substring_regex(cells, f"^(?:{pattern})$")


def shown(text: str) -> str:
    """A value, quoted and kept short, for a message."""
    text = text.removeprefix(NESTED)
    return repr(text if len(text) <= 80 else text[:77] + "...")
