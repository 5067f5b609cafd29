"""Numbers with thousands separators, decimal commas, currencies or units. These are removed for Arrow's cast."""

from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from treegauge.data.formats.cells.spelling import matching

_EXPONENT = r"[eE][-+]?\d{1,3}"
_GAPS = " \xa0\u202f\u2009'’"
_SIGNS = "$€£¥₹₩₽"
_UNITS = "USD|EUR|GBP|CHF|JPY|kr|zł|mg|g|kg|lb|lbs|oz|mm|cm|m|km|ft|mi|ml|l|L|ms|s|min|h|kWh|°C|°F"
_FORMATTED = (
    rf"^(?P<open>\(?)(?P<sign>[-+−–]?) ?(?P<before>[{_SIGNS}]?)[ \xa0]?(?P<inner>[-−]?)"
    rf"(?P<body>[.,]?\d(?:[\d.,{_GAPS}]*\d)?\.?)(?:[eE]\+?(?P<exponent>-?\d{{1,3}}))?"
    rf"(?P<after>[{_GAPS}]?[%{_SIGNS}]|[ \xa0](?:{_UNITS})|)(?P<trailing>-?)(?P<close>\)?)$"
)


def _grouped(separators: str, least: int = 1) -> str:
    return rf"[1-9]\d{{0,2}}(?:[{separators}]\d{{3}}){{{least},5}}"


def _decimals(mark: str) -> str:
    """A pattern for numbers in which this mark can only be the decimal mark."""
    return rf"(?:0\d*|\d{{4,}})?{mark}\d+|\d+{mark}(?:\d{{1,2}}|\d{{4,}})|(?:\d+{mark}\d*|{mark}\d+){_EXPONENT}"


_LAKHS = r"[1-9]\d?(?:,\d\d){1,6},\d{3}"
WHOLE = r"0|[1-9]\d{0,17}"
FORMS = frozendict(
    {
        "whole": WHOLE,
        "point": _decimals(r"\.") + r"|\d+\.",
        "point or thousands": r"[1-9]\d{0,2}\.\d{3}",
        "exponent": rf"\d+{_EXPONENT}",
        "long": r"[1-9]\d{18}",
        "code": r"\d+",
        "comma": _decimals(","),
        "comma or thousands": r"[1-9]\d{0,2},\d{3}",
        "gaps": _grouped(_GAPS),
        "thousands commas": f"{_grouped(',', 2)}|{_LAKHS}",
        "thousands points": _grouped(".", 2),
        "grouped point": rf"(?:{_grouped(',' + _GAPS)}|{_LAKHS})\.\d+",
        "grouped comma": rf"{_grouped('.' + _GAPS)},\d+",
    }
)
"""Each form of an unsigned number, commonest first. A value has the first that it matches."""

PLAIN = {"whole", "point", "point or thousands", "exponent", "long", "code", "infinity"}
SHOWING = frozendict(
    {
        "point": {"point", "thousands commas", "grouped point"},
        "comma": {"comma", "thousands points", "grouped comma"},
    }
)
"""The forms that show which decimal mark is in use."""

NO_LIST = r"0,\d+|\d+,0\d*|\d{3,},\d{1,2}|.*[^\d,].*,.*|.*,.*[^\d,].*"
"""Numbers with a decimal comma that are unlikely to be a list of two choices, as `2,5` may be."""

EITHER = {"point or thousands", "comma or thousands"}
INFINITY = r"(?i:[-+]?inf(?:inity)?)"


@dataclass(frozen=True)
class NumberParts:
    """Each part is null where the cell is no number."""

    negative: pa.Array
    body: pa.Array
    exponent: pa.Array
    unit: pa.Array


def split_numbers(cells: pa.Array) -> NumberParts:
    """Separate the digits from signs, accountants' brackets, currencies, units and percent signs."""
    found = pc.extract_regex(cells, _FORMATTED)
    part = dict(zip((field.name for field in found.type), found.flatten(), strict=True))
    signs = pc.binary_join_element_wise(part["open"], part["sign"], part["inner"], part["trailing"], part["close"], "")
    # A long number after a plus sign is a telephone number.
    valid = pc.and_not(matching(signs, r"[-+−–]?|\(\)"), matching(cells, r"\+[\d ]{8,}"))
    unit = pc.utf8_trim(pc.binary_join_element_wise(part["before"], part["after"], ""), _GAPS)
    return NumberParts(matching(signs, r"[^+]+"), pc.if_else(valid, part["body"], None), part["exponent"], unit)


def fits_long(cells: pa.Array) -> pa.Array:
    return pc.less_equal(pc.utf8_ltrim(cells, "-"), str(2**63 - 1))


def as_numbers(cells: pa.Array, kind: pa.DataType, mark: str, plain: bool) -> pa.Array:
    """The cells as numbers, and null where they are none. A percent sign divides by 100, as in a spreadsheet."""
    if plain:
        return cells.cast(kind)
    distinct = pc.dictionary_encode(cells)
    parts = split_numbers(distinct.dictionary)
    other = SHOWING["point" if mark == "comma" else "comma"]
    valid = matching(parts.body, "|".join(pattern for form, pattern in FORMS.items() if form not in other))
    digits = pc.replace_substring_regex(parts.body, f"[{'.' if mark == 'comma' else ','}{_GAPS}]", "")
    text = pc.binary_join_element_wise(pc.if_else(parts.negative, "-", ""), pc.replace_substring(digits, ",", "."), "")
    text = pc.if_else(valid, text, None)
    if kind == pa.float64():
        # Dividing by 100 would round, so 7.3% is parsed as 7.3e-2.
        exponent = pc.if_else(pc.equal(parts.exponent, ""), "0", parts.exponent).cast(pa.int64())
        exponent = pc.subtract(exponent, pc.if_else(pc.equal(parts.unit, "%"), 2, 0))
        text = pc.binary_join_element_wise(text, exponent.cast(pa.string()), "e")
        text = pc.if_else(matching(distinct.dictionary, INFINITY), distinct.dictionary, text)
    return text.cast(kind).take(distinct.indices)
