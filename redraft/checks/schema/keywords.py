"""The keywords that replace jsonschema's own, which round decimals or search with `re`, where nothing can stop them."""

import re
from collections.abc import Callable, Hashable, Iterator
from fractions import Fraction
from typing import Any

from jsonschema import ValidationError

from redraft.checks import patterns
from redraft.checks.values import is_number
from redraft.schemas.exact_json import hashable

Errors = Iterator[ValidationError]
Keyword = Callable[[Any, Any, Any, Any], Errors]

_DIGITS = {r"\d": r"\p{posix_digit}", r"\D": r"\P{posix_digit}"}


class Probe(dict[str, Any]):
    """An object that is passed down a schema to learn which of its properties are evaluated there.

    Only the library can follow a reference, and it does so only to validate something.
    """

    def __init__(self, value: dict[str, Any]):
        super().__init__(value)
        self.value = value
        self.evaluated: set[str] = set()

    def meet(self, name: str, keyword: Keyword, validator: Any, rule: Any, schema: Any) -> Errors:
        """Called in place of every keyword. The errors mean nothing, but must be read for the probe to travel."""

        def holds(subschema: Any) -> bool:
            return next(validator.descend(self.value, subschema), None) is None

        applying = []
        match name:
            case "properties":
                self.evaluated.update(rule)
            case "patternProperties":
                self.evaluated.update(key for key in self if _matches_any(rule, key))
            case "additionalProperties" | "unevaluatedProperties":
                self.evaluated.update(self)
            case "$ref" | "$dynamicRef" | "$recursiveRef" | "allOf" | "dependentSchemas":
                yield from keyword(validator, rule, self, schema)
            case "anyOf" | "oneOf":
                applying = list(filter(holds, rule))
            case "if":
                applying = [rule, schema.get("then", True)] if holds(rule) else [schema.get("else", True)]
        for subschema in applying:
            yield from validator.descend(self, subschema)


def _multiple_of(validator: Any, step: Any, value: Any, schema: Any) -> Errors:
    if is_number(value) and Fraction(value) % Fraction(step):
        yield ValidationError(f"{value!r} is not a multiple of {step}")


def _unique_items(validator: Any, wanted: Any, value: Any, schema: Any) -> Errors:
    """The library's compares every pair of objects, and does not say which are the same."""
    first_at: dict[Hashable, int] = {}
    for at, item in enumerate(value if wanted and isinstance(value, list) else []):
        if (first := first_at.setdefault(hashable(item), at)) != at:
            yield ValidationError(f"items {first} and {at} are the same, and all must differ")


def _pattern(validator: Any, pattern: str, value: Any, schema: Any) -> Errors:
    if isinstance(value, str) and not _matches(pattern, value):
        yield ValidationError(f"{value!r} does not match {pattern!r}")


def _pattern_properties(validator: Any, rules: dict[str, Any], value: Any, schema: Any) -> Errors:
    for name in value if isinstance(value, dict) else ():
        for pattern, rule in rules.items():
            if _matches(pattern, name):
                yield from validator.descend(value[name], rule, path=name, schema_path=pattern)


def _additional_properties(validator: Any, rule: Any, value: Any, schema: Any) -> Errors:
    if isinstance(value, dict):
        listed, by_pattern = schema.get("properties", {}), schema.get("patternProperties", {})
        others = {name: value[name] for name in value if name not in listed and not _matches_any(by_pattern, name)}
        hint = f"; an unlisted name must match {' or '.join(map(repr, by_pattern))}" if by_pattern else ""
        yield from _hold_to(rule, validator, others, hint)


def _unevaluated_properties(validator: Any, rule: Any, value: Any, schema: Any) -> Errors:
    if isinstance(value, dict):
        probe = Probe(value)
        for name in schema.keys() & validator.VALIDATORS.keys() - {"unevaluatedProperties"}:
            list(validator.VALIDATORS[name](validator, schema[name], probe, schema))
        yield from _hold_to(rule, validator, {name: value[name] for name in value if name not in probe.evaluated})


def _hold_to(rule: Any, validator: Any, others: dict[str, Any], hint: str = "") -> Errors:
    if rule is False and others:
        names = f"{', '.join(map(repr, others))} {'was' if len(others) == 1 else 'were'}"
        yield ValidationError(f"Additional properties are not allowed ({names} unexpected){hint}")
    else:
        for name, value in others.items():
            yield from validator.descend(value, rule, path=name)


def _matches_any(by_pattern: dict[str, Any], name: str) -> bool:
    return any(_matches(pattern, name) for pattern in by_pattern)


def _matches(pattern: str, text: str) -> bool:
    """As in JavaScript, whose patterns these are, `$` allows no line break after it, and a digit is one of 0 to 9."""
    if not text.isascii():
        pattern = re.sub(r"\\.", lambda found: _DIGITS.get(found[0], found[0]), pattern)
    if text.endswith("\n") and not re.search(r"\(\?[a-z]*m", pattern):
        pattern = re.sub(r"\\.|\[(?:\\.|[^\]])*\]|(\$)", lambda found: r"\Z" if found[1] else found[0], pattern)
    return patterns.search(pattern, text)


KEYWORDS: dict[str, Keyword] = {
    "additionalProperties": _additional_properties,
    "multipleOf": _multiple_of,
    "pattern": _pattern,
    "patternProperties": _pattern_properties,
    "unevaluatedProperties": _unevaluated_properties,
    "uniqueItems": _unique_items,
}
