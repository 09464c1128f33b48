"""When an answer is the expected one, as people write each. docs/reference/report.md gives the rules."""

import re
import unicodedata
from decimal import Decimal
from typing import Any

from redraft.checks.spellings import as_dates, as_numbers
from redraft.checks.spellings.signs import CURRENCY
from redraft.checks.values import children, is_number

# What people call the answer itself, in a column's name or among an object's fields.
THE_ANSWER = ("answer", "output", "result", "label", "value")
MISSING = object()

_CONCLUSION = re.compile(r"(?:\banswer(?: is:?|\**:)|^####)(.+)", re.IGNORECASE)
_PLAIN_NUMBER = re.compile(r"[-+]?\d+(?:\.\d+)?(?:e[-+]\d{1,3})?")
_WORDS = {"true": True, "yes": True, "false": False, "no": False, "null": None, "none": None}
_POWER = re.compile(r"(?<=\d)[⁰¹²³⁴-⁹]")
# Spaces, and what people put where a line ended. A decimal point is neither.
_GAP = re.compile(r"(?:[ ,;、。،]|(?<=[^\W\d])\.|\.(?!\d))+")
_GAP_OUTSIDE_DIGITS = re.compile(r"(?<!\d) | (?!\d)")
_BROKEN_WORD = re.compile(r"(?<=[^\W\d])-\r?\n")
_UNIT = re.compile(rf"(?<![a-z]){CURRENCY}(?![a-z])|%")
# The currencies that a sign may mean. Any other means itself.
_MEANT_BY = {
    "$": "usd cad aud sgd nzd hkd twd brl mxn",
    "us$": "usd",
    "r$": "brl",
    "hk$": "hkd",
    "nt$": "twd",
    "nz$": "nzd",
    "mx$": "mxn",
    "s$": "sgd",
    **dict.fromkeys(("c$", "ca$"), "cad"),
    **dict.fromkeys(("a$", "au$"), "aud"),
    "¥": "jpy cny",
    "kr": "sek nok dkk",
    "€": "eur",
    "£": "gbp",
    "₹": "inr",
    "rs": "inr",
    "₩": "krw",
    "원": "krw",
    "円": "jpy",
    "元": "cny hkd twd",
    "rmb": "cny",
    "rm": "myr",
    "zł": "pln",
}


def value_at(value: Any, path: str) -> Any:
    """MISSING if there is none. The empty path is the value itself."""
    if not path or (isinstance(value, dict) and path in value):
        return value[path] if path else value
    for step in path.split("."):
        value = next((child for name, child in children(value) if name_key(str(name)) == name_key(step)), MISSING)
    return value


def name_key(name: str) -> str:
    return re.sub(r"[\s_-]+", "", name.casefold())


def equal(expected: Any, found: Any) -> bool:
    if isinstance(expected, dict):
        same_kind = isinstance(found, dict) and bool(expected) == bool(found)
        return same_kind and all(equal(value, value_at(found, name)) for name, value in expected.items())
    if isinstance(found, dict):
        named = [value for name, value in found.items() if len(found) == 1 or name_key(name) in THE_ANSWER]
        return len(named) == 1 and equal(expected, named[0])
    if isinstance(expected, list) or isinstance(found, list):
        both = isinstance(expected, list) and isinstance(found, list)
        return both and len(expected) == len(found) and all(map(equal, expected, found))
    return found is not MISSING and any(_equal_values(expected, value) for value in (found, *_conclusion(found)))


def _conclusion(found: Any) -> list[str]:
    """What follows "Answer:" on a text's last line."""
    return _CONCLUSION.findall(found.strip().rpartition("\n")[2]) if isinstance(found, str) else []


def _equal_values(expected: Any, found: Any) -> bool:
    if isinstance(expected, str) and isinstance(found, str) and _wordings(expected) & _wordings(found):
        return True
    ours, theirs = _meanings(expected), _meanings(found)
    # 01/02/2026 and 02/01/2026 may mean the same, but not when one person wrote both.
    return bool(ours & theirs) and 1 in (len(ours), len(theirs)) and not _units_clash(expected, found)


def _units_clash(expected: Any, found: Any) -> bool:
    return any(ours.isdisjoint(theirs) for ours in _units(expected) for theirs in _units(found))


def _units(value: Any) -> list[set[str]]:
    """What each of its signs may mean. Letters that are not known before a sign are passed over."""
    signs = (sign.removesuffix(".") for sign in _UNIT.findall(_bare(str(value))))
    return [set((_MEANT_BY.get(sign) or _MEANT_BY.get(sign[-1], sign)).split()) for sign in signs]


def _wordings(text: str) -> set[str]:
    """Without gaps, since a text that was put on one line does not show where its lines ended. 1 23 is not 12 3."""
    readings = {_bare(text), _bare(_BROKEN_WORD.sub("", text))}
    return {_GAP_OUTSIDE_DIGITS.sub("", _GAP.sub(" ", words)) or words for words in readings}


def _bare(text: str) -> str:
    # Normalising alone would make 102 of 10².
    words = " ".join(unicodedata.normalize("NFKC", _POWER.sub(r"^\g<0>", text)).casefold().split())
    return words.lstrip("\"'`*“ ").rstrip("\"'`*”. ") or words


def _meanings(value: Any) -> set[object]:
    if is_number(value):
        return {Decimal(value)}
    if not isinstance(value, str):
        # As words, because True equals 1.
        return {repr(value)}
    text = _bare(value)
    if text in _WORDS:
        return {repr(_WORDS[text])}
    # With a leading zero it is a code.
    if len(text) > 80 or re.fullmatch(r"0\d+", text):
        return set()
    if _PLAIN_NUMBER.fullmatch(text):
        return {Decimal(text)}
    # 1,000 is not 1, as 1.000 is not 1000.
    numbers = as_numbers(text)
    return {*as_dates(text)} or ({max(numbers, key=abs)} if numbers and "," in text else {*numbers})
