"""Numbers and dates as documents write them. Where a spelling has two readings, both are given."""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import date
from decimal import Decimal

from redraft.checks.wording import fold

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
# Portuguese months, and English words: "2 SET 1800" may be a quantity and a price.
_ALSO_WORDS = ("set", "out")
_DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th|er|o)?"
_MONTH = r"(?P<month>[a-z]{3,10})"
_YEAR = r"(?P<year>(?:1[5-9]|2[01])\d\d|\d\d(?![:.,]\d))"
_GAP = r"[\s.,/-]{0,3}(?:(?:de|del|of)\s)?"
_NUMERIC = r"(?P<%s>\d\d?) ?(?P<mark>[./-]) ?(?P<%s>\d\d?) ?(?P=mark) ?"
_DATES = [
    re.compile(rf"(?<!\d)(?<!\d\.){form}(?!\d)")
    for form in (
        r"(?P<year>\d{4}|\d\d(?=-))(?P<mark>[./-])(?P<month>\d\d?)(?P=mark)(?P<day>\d\d?)",
        r"(?P<year>\d{4}) ?年 ?(?P<month>\d\d?) ?月 ?(?P<day>\d\d?) ?日",
        _NUMERIC % ("day", "month") + _YEAR,
        _NUMERIC % ("month", "day") + _YEAR,
        rf"(?<!\d,){_DAY}{_GAP}{_MONTH}{_GAP}{_YEAR}(?![.,]\d\d\b)",
        rf"\b{_MONTH}{_GAP}{_DAY}[\s,/-]{{1,3}}{_YEAR}",
    )
]
# Times, and codes such as 11.222.333/0001-81.
_NOT_AMOUNTS = re.compile(r"(?<![\d.,])(?:\d\d?(?::\d\d){1,2}(?![.,]?\d)|\d+(?:\.\d+){2,}[/-][\d/-]+)")
_DIGITS = re.compile(r"(?:(?<![\w.,])\.)?\d+(?:[.,']\d+)*")
_SPACED = re.compile(r"(?<![\d.,])\d{1,3}(?: \d{3}){1,6}(?:[.,]\d+)?(?!\d)")
_CONVENTIONS = [
    re.compile(r"(\d*|[1-9]\d{0,2}(?:[, ']\d{3})+|[1-9]\d?(?:,\d\d)+,\d{3})(?:\.(\d+))?"),
    re.compile(r"(\d+|[1-9]\d{0,2}(?:[. ']\d{3})+)(?:,(\d+))?"),
]
_CURRENCY = r"(?:[a-z]{0,3}[$€£¥₹]|rm|usd|eur|brl|gbp|chf)"
_MINUS_BEFORE = re.compile(rf"(?:(?<!\d)- ?{_CURRENCY}? ?|\((?P<bracket>){_CURRENCY}? ?)$")
_AMOUNT = re.compile(rf"(-?) ?{_CURRENCY}? ?(-?)(\.?\d[\d.,' ]{{0,60}}?) ?(?:{_CURRENCY}|%)?")


def numbers_in(text: str) -> set[Decimal]:
    """The parts of a date, a time or a code are no numbers. One with a minus or in brackets is negative as well."""
    text = fold(text)
    for form in _DATES:
        text = form.sub(lambda match: "|" if _date(match) and match["month"] not in _ALSO_WORDS else match[0], text)
    text = _NOT_AMOUNTS.sub("|", text)
    found: set[Decimal] = set()
    for match in (*_DIGITS.finditer(text), *_SPACED.finditer(text)):
        # What is no number as a whole may be a line of comma-separated values.
        numbers = _readings(match[0]) or {number for cell in match[0].split(",") for number in _readings(cell)}
        found |= numbers | ({number.copy_negate() for number in numbers} if _is_negative(match) else set())
    return found


def as_numbers(text: str) -> set[Decimal]:
    """What a text that is just an amount, such as R$ 1.250,00, may mean."""
    amount = _AMOUNT.fullmatch(fold(text).strip())
    numbers = _readings(amount[3]) if amount else set()
    return {number.copy_negate() for number in numbers} if amount and (amount[1] or amount[2]) else numbers


def dates_in(text: str) -> set[date]:
    text = fold(text)
    return {day for form in _DATES for match in _overlapping(form, text) if (day := _date(match))}


def as_dates(text: str) -> set[date]:
    """What a text that is just a date may mean."""
    text = fold(text).strip()
    return {day for form in _DATES if (match := form.fullmatch(text)) and (day := _date(match))}


def _overlapping(form: re.Pattern[str], text: str) -> Iterator[re.Match[str]]:
    """In "12 due 14 March 2026", what is no date must not use up the start of one."""
    at = 0
    while match := form.search(text, at):
        yield match
        at = match.start() + 1


def _readings(digits: str) -> set[Decimal]:
    matches = filter(None, (convention.fullmatch(digits) for convention in _CONVENTIONS))
    return {Decimal(re.sub(r"\D", "", match[1]) + f".{match[2] or ''}") for match in matches}


def _is_negative(number: re.Match[str]) -> bool:
    before, after = (
        number.string[max(number.start() - 9, 0) : number.start()],
        number.string[number.end() : number.end() + 2],
    )
    if sign := _MINUS_BEFORE.search(before):
        return sign["bracket"] is None or after.startswith(")")
    return after.rstrip() == "-"


def _date(match: re.Match[str]) -> date | None:
    name, year = match["month"], int(match["year"])
    # Any start of a name will do, if no other month's starts so.
    months = {int(name)} if name.isdigit() else {at for at, names in enumerate(_MONTHS, 1) if f" {name}" in f" {names}"}
    if len(match["year"]) == 2:
        year += 2000 if year < 69 else 1900
    with suppress(ValueError):
        return date(year, months.pop(), int(match["day"])) if len(months) == 1 else None
    return None
