"""The `text` check: length, required and banned words, patterns."""

import unicodedata
from functools import lru_cache
from typing import Annotated, Self

import regex
from pydantic import AfterValidator, Field, model_validator

from redraft.checks import patterns
from redraft.checks.context import CheckContext, CheckReport, score_rules
from redraft.checks.normal_form import JOINS, fold
from redraft.checks.options import Options
from redraft.checks.registry import check
from redraft.checks.values import walk
from redraft.schemas import exact_json
from redraft.schemas.fields import Count, OneOrMore
from redraft.schemas.signal import Finding

_Words = OneOrMore[Annotated[str, Field(pattern=r"\S")]]


class TextOptions(Options):
    min_chars: Count | None = Field(default=None, ge=0)
    max_chars: Count | None = Field(default=None, ge=0)
    required: _Words = Field(default_factory=list)
    banned: _Words = Field(default_factory=list)
    matches: OneOrMore[Annotated[str, AfterValidator(patterns.require_pattern)]] = Field(default_factory=list)

    def describe(self) -> str:
        rules = [
            *([f"have at least {self.min_chars} characters"] if self.min_chars else []),
            *([f"have at most {self.max_chars} characters"] if self.max_chars is not None else []),
            *(f'contain "{wanted}"' for wanted in self.required),
            *([f"use none of these words: {', '.join(self.banned)}"] if self.banned else []),
            *(f"match /{pattern}/" for pattern in self.matches),
        ]
        return f"The text must {'; '.join(rules)}."

    @model_validator(mode="after")
    def _require_sense(self) -> Self:
        if not (self.min_chars or self.max_chars is not None or self.required or self.banned or any(self.matches)):
            raise ValueError("it has no rule, so it could not fail")
        if self.max_chars is not None and (self.min_chars or 0) > self.max_chars:
            raise ValueError("min_chars is above max_chars, so it could not pass")
        return self


@check
def text(context: CheckContext, options: TextOptions) -> CheckReport:
    answer = unicodedata.normalize("NFC", context.answer.text)
    words = unicodedata.normalize("NFC", _with_unescaped(answer)) if "\\" in answer else answer
    folded = fold(words)
    findings_by_rule = [
        *([_at_least(answer, options.min_chars)] if options.min_chars else []),
        *([_at_most(answer, options.max_chars)] if options.max_chars is not None else []),
        *(_required(words, wanted) for wanted in options.required),
        *(_banned(words if _is_typography(word) else folded, word) for word in options.banned),
        *(_matches(answer, pattern) for pattern in options.matches),
    ]
    return score_rules(findings_by_rule)


def _with_unescaped(answer: str) -> str:
    """In JSON, an escape hides a letter, and that of a line break joins the word after it."""
    try:
        exact_json.check_depth(value := exact_json.loads(answer))
    except ValueError:
        return answer
    keys_and_values = (part for place, inner in walk(value) for part in (*place[-1:], inner))
    return "\0".join([answer, *(part for part in keys_and_values if isinstance(part, str))])


def _at_least(answer: str, least: int) -> Finding | None:
    if len(answer) >= least:
        return None
    message = f"The text has {len(answer)} characters and needs at least {least}: add {least - len(answer)}."
    return Finding(message=message, expected=f"at least {least}", found=str(len(answer)))


def _at_most(answer: str, most: int) -> Finding | None:
    if len(answer) <= most:
        return None
    message = f"The text has {len(answer)} characters and may have at most {most}: cut {len(answer) - most}."
    return Finding(message=message, expected=f"at most {most}", found=str(len(answer)))


def _required(answer: str, wanted: str) -> Finding | None:
    if unicodedata.normalize("NFC", wanted) in answer:
        return None
    return Finding(message=f'The text must contain "{wanted}", exactly so. Add it.', expected=wanted)


def _is_typography(word: str) -> bool:
    """Whoever bans a dash or a curly quote does not mean the plain sign that it folds to."""
    return not word.isascii() and fold(word).isascii() and not any(map(str.isalnum, word))


@lru_cache(maxsize=1_000)
def _as_whole_words(*parts: str) -> regex.Pattern[str]:
    phrase = r"\s+".join(map(regex.escape, parts))
    edge = rf"(?:(?<!{JOINS})|(?!{JOINS}))"
    return regex.compile(edge + phrase + edge, regex.V1)


def _banned(answer: str, word: str) -> Finding | None:
    parts = (word if _is_typography(word) else fold(word)).split()
    # A list may have thousands of words, and a pattern is slow to compile.
    if not all(part in answer for part in parts):
        return None
    # The search is over sooner than the wait for the GIL would be.
    if not _as_whole_words(*parts).search(answer, concurrent=False):
        return None
    return Finding(message=f'The text must not use "{word}". Remove it.', found=word)


def _matches(answer: str, pattern: str) -> Finding | None:
    try:
        if patterns.search(pattern, answer):
            return None
    except patterns.SlowPattern as error:
        return Finding(message=str(error), expected=pattern)
    return Finding(message=f"The text must match the regular expression /{pattern}/.", expected=pattern)
