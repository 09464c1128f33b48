"""Dates, in figures or with a month's name."""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import date

from redraft.checks.normal_form import TextSpan, fold

# English, Portuguese, Spanish, French, German and Italian.
_MONTHS = [
    "january janeiro enero janvier januar gennaio",
    "february fevereiro febrero fevrier februar febbraio",
    "march marco marzo mars marz",
    "april abril avril aprile",
    "may maio mayo mai maggio",
    "june junho junio juin juni giugno",
    "july julho julio juillet juli luglio",
    "august agosto aout",
    "september setembro septiembre septembre settembre",
    "october outubro octubre octobre oktober ottobre",
    "november novembro noviembre novembre",
    "december dezembro diciembre decembre dezember dicembre",
]
# Hindi and Arabic.
_OTHER_SCRIPTS = (
    "जनवरी يناير,फरवरी फ़रवरी فبراير,मार्च مارس,अप्रैल أبريل,मई مايو,जून يونيو,जुलाई يوليو,अगस्त أغسطس,"
    "सितंबर सितम्बर سبتمبر,अक्टूबर अक्तूबर أكتوبر,नवंबर नवम्बर نوفمبر,दिसंबर दिसम्बर ديسمبر"
)
_MONTHS = [f"{latin} {others}" for latin, others in zip(_MONTHS, fold(_OTHER_SCRIPTS).split(","), strict=True)]
# Portuguese months, and English words: "2 SET 1800" may be a quantity and a price.
_ALSO_WORDS = ("set", "out")
_DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th|er|o)?"
_MONTH = r"(?P<month>[a-z]{3,10}|[\u0621-\u064a\u0900-\u094d]{2,8})"
_YEAR = r"(?P<year>(?:1[5-9]|2[01])\d\d|\d\d(?![:.,]\d))"
_GAP = r"[\s.,/-]{0,3}(?:(?:de|del|of)\s)?"
# After the month of a range. No hyphen, since Mar-14-26 is one day.
_SPACE = r"[\s.,]{0,3}"
_RANGE_OF_DAYS = rf"{_SPACE}\d\d?[a-z]{{0,2}} ?- ?\d\d,? \d{{4}}\b"
_NUMERIC = r"(?P<%s>\d\d?) ?(?P<mark>[./-]) ?(?P<%s>\d\d?) ?(?P=mark) ?"
# 1500.00 is no year, but 2026,45.00 and 2026,10:30 start with one.
_NO_CENTS = r"(?![.,]\d\d\b(?![.:]\d))"
_WHOLE = r"(?<!\d)(?<!\d\.)%s(?!\d)"
_DATES = [
    re.compile(_WHOLE % form)
    for form in (
        r"(?P<year>\d{4}|\d\d(?=-))(?P<mark>[./-])(?P<month>\d\d?)(?P=mark)(?P<day>\d\d?)",
        r"(?P<year>\d{4}) ?[年년] ?(?P<month>\d\d?) ?[月월] ?(?P<day>\d\d?) ?[日일]",
        r"(?P<year>(?:19|20)\d\d)\. (?P<month>\d\d?)\. (?P<day>\d\d?)",
        _NUMERIC % ("day", "month") + _YEAR,
        _NUMERIC % ("month", "day") + _YEAR,
        # Not a number that ends the line above `March 14, 2026`.
        rf"(?<!\d,)(?!\d+\s*\n\s*\w+\.? \d\d?, \d{{4}}\b){_DAY}{_GAP}{_MONTH}{_GAP}{_YEAR}{_NO_CENTS}",
        rf"\b{_MONTH}(?!{_RANGE_OF_DAYS}){_GAP}{_DAY}[\s,/-]{{1,3}}{_YEAR}{_NO_CENTS}",
    )
]
# The two ends of March 14-16, 2026, and the start of 14-16 March 2026.
_RANGES = [
    re.compile(_WHOLE % rf"{form},? (?=\d{{4}}){_YEAR}")
    for form in (
        rf"\b{_MONTH}{_SPACE}{_DAY} ?- ?(?P<last>\d\d?)",
        rf"\b{_MONTH}{_SPACE}(?P<first>\d\d?)[a-z]{{0,2}} ?- ?{_DAY}",
        rf"(?<![a-z/-])(?<!\d:){_DAY}-(?P<last>\d\d?) {_MONTH}",
    )
]


def dates_in(text: str) -> dict[TextSpan, set[date]]:
    """Of a folded text: where each date stands, in order, and what it may mean."""
    found: dict[TextSpan, set[date]] = {}
    for form in (*_DATES, *_RANGES):
        for match in _overlapping(form, text):
            if day := _date(match):
                found.setdefault(TextSpan(*match.span()), set()).add(day)
    return dict(sorted(found.items()))


def as_dates(text: str) -> set[date]:
    """What a text that is just a date may mean."""
    text = fold(text).strip()
    return {day for form in _DATES if (match := form.fullmatch(text)) and (day := _date(match))}


def without_dates(text: str) -> str:
    """With bars in their place, so that all else stays where it is."""

    def is_sure(match: re.Match[str]) -> bool:
        return bool(_date(match)) and match["month"] not in _ALSO_WORDS and "\n" not in match[0]

    for form in (*_DATES, *_RANGES):
        text = form.sub(lambda match: "|" * len(match[0]) if is_sure(match) else match[0], text)
    return text


def _overlapping(form: re.Pattern[str], text: str) -> Iterator[re.Match[str]]:
    """In "12 due 14 March 2026", what is no date must not use up the start of one."""
    at = 0
    while match := form.search(text, at):
        yield match
        at = match.start() + 1


def _date(match: re.Match[str]) -> date | None:
    name, year, day = match["month"], int(match["year"]), int(match["day"])
    # 28-2 March starts in another month.
    if not int(match.groupdict().get("first", day)) <= day <= int(match.groupdict().get("last", day)):
        return None
    # Any start of a name will do, if no other month's starts so.
    months = {int(name)} if name.isdigit() else {at for at, names in enumerate(_MONTHS, 1) if f" {name}" in f" {names}"}
    if len(match["year"]) == 2:
        year += 2000 if year < 69 else 1900
    with suppress(ValueError):
        return date(year, months.pop(), day) if len(months) == 1 else None
    return None
