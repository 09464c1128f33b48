"""Telling a minus sign from a hyphen, a dash or a bullet, and an accountant's brackets from an aside."""

from functools import cache

import regex

from redraft.checks.normal_form import UNSPACED, TextSpan

CURRENCY = (
    r"(?:[a-z]{0,3}[$€£¥₹₩₪₽₺฿]|rm|rs\.?|rp|myr|usd|eur|brl|gbp|chf|jpy|cny|rmb|krw|inr|aed|sar|cad|aud|sgd|[円元원]"
    r"|nzd|hkd|mxn|zar|sek|nok|dkk|pln|kr\.?|zł)"
)

_PLUS, _MINUS, _EITHER = (1,), (-1,), (1, -1)
_UNIT = rf"(?:(?<![a-z]){CURRENCY} ?)?"
_DASH = r"[-\u2212]"
_EASTERN = rf"[{UNSPACED}\p{{Hangul}}]"
_DECIMAL = r"[\d.,' ]*[.,\u066b]\d+"
_WHOLE = r"[\d.,' ]*\d"
_LINE_END = r"[ \t]*(?:\n|$)"
# What stands before a number, what stands from its start on, and the signs that it then has. The first to fit decides.
_RULES = [
    # A range, a line of dashes, a tolerance.
    (rf"\d(?:%|{_EASTERN}{{1,2}}| ?{CURRENCY})?(?:{_DASH} ?| {_DASH} ){_UNIT}", r"(?<!\d [a-z]+-)", _PLUS),
    (rf"(?:--|\+/?-) ?{_UNIT}", "", _PLUS),
    # India ends a label with :- and Japan a price with a dash.
    (rf":- {_UNIT}", "", _EITHER),
    (rf"(?<!{_DASH} ?|[▲△(])¥ ?", rf"{_WHOLE}-(?!\d)", _EITHER),
    (rf"(?:\u2212 ?|[:=][ \t]*- |{_EASTERN}[ :]*[-▲△]){_UNIT}", "", _MINUS),
    (rf"(?<![a-z]){CURRENCY} ?-", "", _MINUS),
    # Total-70.00, but INV-70.
    (rf"[\p{{L}}\p{{M}})]-{_UNIT}", _DECIMAL, _EITHER),
    (rf"[\p{{L}}\p{{M}})]-{_UNIT}", "", _PLUS),
    (rf"-{_UNIT}", "", _MINUS),
    # A bullet.
    (rf"(?:^|\n)[ \t]*- {_UNIT}", rf"{_WHOLE} (?!{CURRENCY})\p{{L}}", _PLUS),
    (rf"(?:- |[▲△] ?|\bminus ){_UNIT}", "", _EITHER),
    # Brackets in a sentence are an aside: thirty (30) days.
    (rf"\( ?{_UNIT}", rf"{_DECIMAL} ?{CURRENCY}?\)(?! ?(?!{CURRENCY})[\p{{L}}.,;])", _MINUS),
    # A rate is a loss where it stands for itself, and not beside its word, count or amount: Tax (8.25%).
    (
        r"(?<!(?:[\s|]|(?<![\w/])\d+/)\d+[ \t|]*)(?:[:|%)\t] *|  |,)\( ?",
        rf"{_DECIMAL} ?%\)(?! ?[\p{{L}}.,;:]|[ \t]*{_UNIT}[\d.,]++(?! ?%))",
        _MINUS,
    ),
    (rf"(?::[ \t]*{_UNIT}|{CURRENCY} ?)\( ?{_UNIT}", rf"{_WHOLE}\)(?! ?[\w-])", _MINUS),
    (rf"\( ?{_UNIT}", rf"{_WHOLE} ?(?:{CURRENCY}|%)?\)", _EITHER),
]
_TRAILING = regex.compile(rf"(?: ?{CURRENCY})?(?P<gap> ?){_DASH}(?![\w-]| ?{_UNIT}\d)(?P<last>{_LINE_END}(?!\d))?")
_ENDS_IN_CENTS = regex.compile(r"(?<=[.,\u066b]\d+)")


def signs_of(text: str, number: TextSpan) -> tuple[int, ...]:
    """1, -1 or both, for a number in a plain text."""
    # No rule needs more, and a long line then costs no more than a short one.
    start = max(number.start - 40, 0)
    text, number = text[start : number.end + 40], TextSpan(number.start - start, number.end - start)
    if dash := _TRAILING.match(text, number.end):
        is_sure = not dash["gap"] and (dash["last"] is not None or _ENDS_IN_CENTS.match(text, number.end))
        otherwise: tuple[int, ...] = _MINUS if is_sure else _EITHER
    else:
        otherwise = _PLUS
    return next((signs for rule, signs in _compiled_rules() if rule.match(text, number.start)), otherwise)


@cache
def _compiled_rules() -> list[tuple[regex.Pattern[str], tuple[int, ...]]]:
    """Late, since it takes a twentieth of a short run."""
    return [(regex.compile(rf"(?<={before}){after}", regex.V1), signs) for before, after, signs in _RULES]
