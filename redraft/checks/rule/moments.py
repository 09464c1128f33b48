"""Texts that are dates or times, as values that are in order. As text they are not."""

import re
from bisect import bisect_left
from datetime import date, datetime, time, timedelta
from functools import partial
from typing import Any, NamedTuple

from redraft.checks.rule.readings import is_given, readings

_TIMESTAMP = re.compile(r"\d{4}-\d\d-\d\d(?:[T ][\d:]+(?:\.\d{1,6})?(?:Z|[-+][\d:]+)?)?")
_CLOCK = re.compile(r",?[ T](\d\d?):(\d\d)(?::(\d\d))?(?: ?([ap])m)?$", re.IGNORECASE)
_VERSION = re.compile(r"\d\d?(?:[.-]\d\d?){2}")
_YEAR_LAST = re.compile(r"\s*\d\d? ?[./-] ?\d")


class _Moment(NamedTuple):
    day_first: datetime
    month_first: datetime
    # The one of those two fields that it shows to be meant, as 20/03/2026 does.
    shown: str | None


def moments(values: list[Any]) -> list[Any]:
    """Other values stay as they are. Zones count if all have one."""
    if not all(isinstance(value, str) and _TIMESTAMP.fullmatch(value) for value in values):
        return next(iter(_readings(values)), values)
    try:
        times = list(map(datetime.fromisoformat, values))
    except ValueError:
        return values
    return times if all(one.tzinfo for one in times) else [one.replace(tzinfo=None) for one in times]


def is_order_in_doubt(values: list[Any]) -> bool:
    """01/03/2026 comes before 05/03/2026 whichever is the month, but not before 03/01/2026."""
    return len({tuple(map(partial(bisect_left, sorted(times)), times)) for times in _readings(values)}) > 1


def _readings(values: list[Any]) -> list[list[datetime]]:
    """If all are dates: with the day read first and with the month, unless one of them shows which is meant."""
    found = []
    for value in values:
        if not (moment := isinstance(value, str) and _moment(value)):
            return []
        found.append(moment)
    # An answer must not choose how the row or the rule is read.
    given = [moment for value, moment in zip(values, found, strict=True) if is_given(value)]
    shown = {moment.shown for moment in given or found if moment.shown}
    orders = shown if len(shown) == 1 else ("day_first", "month_first")
    return [[getattr(moment, order) for moment in found] for order in orders]


def _moment(text: str) -> _Moment | None:
    """1.2.10 may be a version, and 26-01-20 start with its year."""
    clock = _CLOCK.search(text)
    written = text[: clock.start()] if clock else text
    if _VERSION.fullmatch(written) or not (days := readings(written, date)):
        return None
    days_in_order = sorted(days, key=partial(_is_month_first, written))
    first, last = (datetime.combine(days_in_order[at], time()) + _since_midnight(clock) for at in (0, -1))
    day, shown = days_in_order[0], None
    if len(days) == 1 and _YEAR_LAST.match(text) and day.day != day.month:
        shown = "month_first" if _is_month_first(written, day) else "day_first"
    return _Moment(first, last, shown)


def _is_month_first(text: str, day: date) -> bool:
    return day.day != int(re.findall(r"\d+", text)[0])


def _since_midnight(clock: re.Match[str] | None) -> timedelta:
    if not clock:
        return timedelta()
    hours = int(clock[1]) % 12 + 12 * (clock[4] in "pP") if clock[4] else int(clock[1])
    return timedelta(hours=hours, minutes=int(clock[2]), seconds=int(clock[3] or 0))
