"""Where a run stands in time: at its --period, else at the date in its id, else at the time it finished."""

import json
import re
from contextlib import suppress
from datetime import date
from itertools import pairwise
from statistics import median_low
from typing import Any, NamedTuple

from treegauge.render.run import Row
from treegauge.render.wording import label, moment, natural_order

_DATE = re.compile(r"(?<!\d)((?:19|20)\d\d)[-_.](?:(\d\d)(?:[-_.](\d\d))?|Q([1-4])|W(\d\d))(?!\d)")
_DIGITS_ONLY = re.compile(r"(\d{4})(\d\d)(\d\d)?")


class Period(NamedTuple):
    order: tuple[Any, ...]
    name: str
    is_stated: bool
    day: date | None = None


def period_of(record: Row) -> Period:
    finished, run_id = record["finished_at"], record["run_id"]
    tag = json.loads(record["tags"] or "{}").get("period")
    day, written = _date_in(tag or run_id)
    if not (tag or day):
        return Period((natural_order(f"{finished:%Y-%m-%d}"), (), finished, run_id), moment(finished)[:-4], False)
    order = natural_order(str(day or tag)), natural_order(tag or run_id), finished, run_id
    return Period(order, label(tag or written, 24), True, day)


def gaps(periods: list[Period]) -> list[int]:
    """The places of the dates that follow the one before by far more than is usual."""
    steps = {
        place: (after.day - before.day).days
        for place, (before, after) in enumerate(pairwise(periods), 1)
        if before.day and after.day and before.day != after.day
    }
    usual = median_low(steps.values()) if steps else 0
    return [place for place, days in steps.items() if days > 1.5 * usual]


def _date_in(text: str) -> tuple[date | None, str]:
    """The first day of the day, week, month or quarter that a text names, and the part of it that does."""
    digits = _DIGITS_ONLY.fullmatch(text)
    if found := _DATE.search("-".join(filter(None, digits.groups())) if digits else text):
        year, month, day, quarter, week = (int(part) if part else None for part in found.groups())
        assert year is not None
        with suppress(ValueError):
            if week is not None:
                return date.fromisocalendar(year, week, 1), found[0]
            return date(year, 3 * quarter - 2 if quarter else month or 0, day or 1), found[0]
    return None, ""
