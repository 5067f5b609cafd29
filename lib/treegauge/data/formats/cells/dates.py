"""Dates and times, which Arrow and pandas parse. We choose only whether the day or the month comes first."""

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from treegauge.data.formats.cells.spelling import matching

KINDS = {"date", "day first", "month first", "either first", "dotted"}

# Only cells of these shapes are parsed, so that a version such as 1.2.10 or a code such as 12-10-15 stays text.
_DAY = (
    r"\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4}|\d\d?/\d\d?/\d\d|\d\d\.\d\d\.\d\d"
    r"|\d\d?[-/. ]*[A-Za-z]{3,9}[-/., ]*\d{2,4}|[A-Za-z]{3,9}\.? \d\d?,? \d{4}"
)
_DAY_AND_TIME = rf"^(?P<day>{_DAY})(?:(?:T|,? +)(?P<time>\d\d?:\d\d.*))?$"
_ISO = r"[1-9]\d{3}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d(?:\.\d{1,6})?)?)?"
_ORDERS = {"dmy": "%d %m", "mdy": "%m %d"}
_MICROSECONDS = pa.timestamp("us")


def date_kinds(cells: pa.Array) -> dict[str, pa.Array]:
    """Masks of the cells that are dates of each of `KINDS`, and of those that are `timed` or `zoned`."""
    if (timestamps := _from_iso(cells)) is not None:
        return {"date": timestamps.is_valid(), "timed": pc.match_substring(cells, ":")}
    if not pc.match_substring_regex(cells, _DAY_AND_TIME).true_count:
        return {}
    day_first = as_timestamps(cells, "dmy")
    month_first = as_timestamps(cells, "mdy") if matching(cells, r"\d\d?[-/.]\d.*").true_count else day_first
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


def as_timestamps(cells: pa.Array, order: str) -> pa.Array:
    """In UTC where a cell gives its zone, and null where a cell is no date in this order."""
    if (timestamps := _from_iso(cells)) is not None:
        return timestamps
    distinct = pc.dictionary_encode(cells)
    day, time = pc.extract_regex(distinct.dictionary, _DAY_AND_TIME).flatten()
    day = pc.replace_substring_regex(pc.replace_substring_regex(day, "[-/., ]+", " "), "(?i)Sept ", "Sep ")
    year_last = [f"{start}%{year}" for start in (f"{_ORDERS[order]} ", "%d %b ", "%d %B ", "%d%b") for year in "Yy"]
    days = _parsed(day, ["%Y %m %d", *year_last, "%b %d %Y", "%B %d %Y"])
    # A time is parsed on 1 January 1970, which makes it the microseconds since midnight.
    time = pc.replace_substring_regex(pc.replace_substring_regex(time, r"\pZ", ""), "UTC|GMT", "Z")
    time = pc.binary_join_element_wise("1970-01-01", pc.if_else(pc.equal(time, ""), "00:00", time), " ")
    twelve_hour = [f"%Y-%m-%d %I:%M{seconds}%p{zone}" for zone in ("", "%z") for seconds in ("", ":%S", ":%S.%f")]
    times = _parsed(time, ["ISO8601", *twelve_hour])
    return pc.add(days, times.cast(pa.int64()).cast(pa.duration("us"))).take(distinct.indices)


def _from_iso(cells: pa.Array) -> pa.Array | None:
    """None unless every cell is an ISO date or local time, which Arrow casts much faster than pandas parses."""
    try:
        return cells.cast(_MICROSECONDS) if pc.all(matching(cells, _ISO)).as_py() else None
    except pa.ArrowInvalid:
        return None


def _parsed(texts: pa.Array, formats: list[str]) -> pa.Array:
    """Each text in the first format that fits it."""
    distinct = pc.dictionary_encode(texts)
    found = pa.nulls(len(distinct.dictionary), _MICROSECONDS)
    for format in formats:
        if found.null_count:
            left = pc.if_else(found.is_null(), distinct.dictionary, None).to_pandas()
            parsed = pd.to_datetime(left, format=format, errors="coerce", utc=True)
            if format.endswith("%y"):
                # Spreadsheets read the year 29 as 2029, and 30 as 1930.
                parsed = parsed.where(parsed.dt.year < 2030, parsed - pd.DateOffset(years=100))
            found = pc.coalesce(found, pa.array(parsed).cast(_MICROSECONDS, safe=False))
    return found.take(distinct.indices)
