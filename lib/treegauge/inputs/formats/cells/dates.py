"""Dates and times as people write them."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from treegauge.inputs.formats.cells.spelling import matching

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_NAME = rf"(?i:(?:{'|'.join(_MONTHS)})(?:uary|ruary|ch|il|e|y|ust|t|tember|ober|ember)?)"
_TIME = (
    r"(?:(?:T|,? +)(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d)(?:[.,](?P<fraction>\d{1,6})\d*)?)?"
    r"[ \x{202f}]?(?P<half>(?i:[ap]m))? ?(?P<zone>Z|UTC|GMT|[-+]\d\d(?::?\d\d)?)?)?"
)
FORMS = frozendict(
    {
        "year first": r"(?P<year>\d{4})[-/.](?P<month>\d\d?)[-/.](?P<day>\d\d?)",
        "year last": r"(?P<day>\d\d?)[-/](?P<month>\d\d?)[-/](?P<year>\d{4})",
        "short year last": r"(?P<day>\d\d?)/(?P<month>\d\d?)/(?P<year>\d\d)",
        "dotted": r"(?P<day>\d\d?)\.(?P<month>\d\d?)\.(?P<year>\d{4})",
        "short dotted": r"(?P<day>\d\d)\.(?P<month>\d\d)\.(?P<year>\d\d)",
        "day and name": rf"(?P<day>\d\d?)\.?[- /]?(?P<month>{_NAME})\.?[- /,]*(?P<year>\d{{4}}|\d\d)",
        "name and day": rf"(?P<month>{_NAME})\.? (?P<day>\d\d?),? (?P<year>\d{{4}})",
    }
)
_IN_EITHER_ORDER = {"year last", "short year last", "dotted", "short dotted"}
_ISO = r"[1-9]\d{3}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d(?:\.\d{1,6})?)?)?"
_MICROSECONDS = pa.timestamp("us")

KINDS = {"date", "day first", "month first", "either first", "dotted"}


def date_kinds(cells: pa.Array) -> dict[str, pa.Array]:
    """Which cells are dates of each of `KINDS`, and which of those are `timed` or `zoned`."""
    if (moments := _plain_iso(cells)) is not None:
        return {"date": moments.is_valid(), "timed": pc.match_substring(cells, ":")}
    if not pc.any(
        matching(cells, r"\d+[-/.]\d+[-/.]\d.*|\d\d?\.?[- /]?[A-Za-z]{3}.*\d.*|[A-Za-z]+\.? \d+,? \d.*")
    ).as_py():
        return {}
    day_first = as_moments(cells, "dmy")
    month_first = as_moments(cells, "mdy") if pc.any(matching(cells, r"\d\d?[-/.]\d.*")).as_py() else day_first
    by_day, by_month = day_first.is_valid(), month_first.is_valid()
    differ = pc.not_equal(day_first, month_first).fill_null(False)
    dotted = matching(cells, r"\d+\..*")
    dated = pc.or_(by_day, by_month)
    return {
        "date": pc.equal(day_first, month_first).fill_null(False),
        "day first": pc.and_not(by_day, by_month),
        "month first": pc.and_not(by_month, by_day),
        "either first": pc.and_not(differ, dotted),
        "dotted": pc.and_(differ, dotted),
        "timed": pc.and_(dated, pc.match_substring(cells, ":")),
        "zoned": pc.and_(dated, matching(cells, r".*:.*(?:Z|UTC|GMT|[-+][\d:]+)")),
    }


def as_moments(cells: pa.Array, order: str) -> pa.Array:
    """Timestamps, in UTC where a zone is given, and null where a cell is no date in this order."""
    if (plain := _plain_iso(cells)) is not None:
        return plain
    distinct = pc.dictionary_encode(cells)
    moments = pa.nulls(len(distinct.dictionary), _MICROSECONDS)
    for form, pattern in FORMS.items():
        found = pc.extract_regex(distinct.dictionary, f"^{pattern}{_TIME}$")
        if found.null_count < len(found):
            parts = dict(zip((field.name for field in found.type), found.flatten(), strict=True))
            if order == "mdy" and form in _IN_EITHER_ORDER:
                parts["day"], parts["month"] = parts["month"], parts["day"]
            moments = pc.coalesce(moments, _assembled(parts, named_month="name" in form))
    return moments.take(distinct.indices)


def _plain_iso(cells: pa.Array) -> pa.Array | None:
    try:
        return cells.cast(_MICROSECONDS) if pc.all(matching(cells, _ISO)).as_py() else None
    except pa.ArrowInvalid:
        return None


def _whole(digits: pa.Array) -> np.ndarray:
    return np.asarray(pc.utf8_lpad(digits.fill_null(""), 1, "0").cast(pa.int64()))


def _is(texts: pa.Array, pattern: str) -> np.ndarray:
    return np.asarray(matching(texts, pattern).fill_null(False))


def _assembled(parts: dict[str, pa.Array], named_month: bool) -> pa.Array:
    year, day, hour, minute, second = (_whole(parts[name]) for name in ("year", "day", "hour", "minute", "second"))
    # Spreadsheets read 29 as 2029, and 30 as 1930.
    year = np.where(_is(parts["year"], r"\d\d"), year + np.where(year < 30, 2000, 1900), year)
    if named_month:
        names = pc.utf8_lower(pc.utf8_slice_codeunits(parts["month"], 0, 3))
        month = np.asarray(pc.index_in(names, pa.array(_MONTHS)).fill_null(-1)) + 1
    else:
        month = _whole(parts["month"])
    halved = _is(parts["half"], ".+")
    valid = (
        (year > 0) & (month >= 1) & (month <= 12) & (hour < np.where(halved, 13, 24)) & (minute < 60) & (second < 60)
    )
    hour = np.where(halved, hour % 12 + 12 * _is(parts["half"], "[pP]."), hour)
    zone = _whole(pc.utf8_rpad(pc.replace_substring_regex(parts["zone"], r"\D", ""), 4, "0"))
    minute = minute - np.where(_is(parts["zone"], "-.*"), -1, 1) * (zone // 100 * 60 + zone % 100)
    months = ((year - 1970) * 12 + month - 1).astype("datetime64[M]")
    days = months.astype("datetime64[D]") + (day - 1).astype("timedelta64[D]")
    valid &= days.astype("datetime64[M]") == months
    elapsed = ((hour * 60 + minute) * 60 + second) * 1_000_000 + _whole(pc.utf8_rpad(parts["fraction"], 6, "0"))
    return pa.array(days + elapsed.astype("timedelta64[us]"), _MICROSECONDS, mask=~valid)
