"""Schemas that do not say what was meant. JSON Schema passes over keys that it does not know."""

import re
from collections.abc import Collection, Iterable, Iterator
from difflib import get_close_matches
from typing import Any

from redraft.checks.values import walk

# Keys that test nothing by themselves, and suggest no wish to.
_ANNOTATION = re.compile(
    r"\$.*|x-.*|id|title|description|default|examples?|deprecated|(read|write)Only|content[A-Z]\w+"
    r"|then|else|(min|max)Contains"
)
_DEFINITIONS = ("$defs", "definitions")
_DATA = {"const", "enum", "default", "example", "examples"}
_SHORT_FORMS = {"min": "minimum", "max": "maximum", "minvalue": "minimum", "maxvalue": "maximum", "regex": "pattern"}
_TYPES = ("string", "number", "integer", "boolean", "array", "object")


def require_assertion(schema: Any, keywords: Collection[str]) -> None:
    # That one may as well be a field's name.
    if isinstance(schema, dict) and not (schema.keys() - {"dependencies"}) & {*keywords}:
        if schema.keys() & _DEFINITIONS:
            raise ValueError("nothing refers to its definitions, so any answer would pass; add a `$ref` to one")
        if unknown := _unknown_keys(schema, keywords):
            raise _no_keyword(max(unknown, key=lambda key: isinstance(schema[key], dict)), "any answer would pass")


def require_no_stray_field(schema: Any, keywords: Collection[str]) -> None:
    for place, part in walk(schema):
        if _type_of(part) == "object" and "properties" not in part and _DATA.isdisjoint(place):
            for key in _unknown_keys(part, keywords):
                if _type_of(part[key]) in _TYPES:
                    raise _no_keyword(key, "that field would not be checked")


def misspellings(parts: Iterable[dict[str, Any]], keywords: Collection[str]) -> Iterator[tuple[str, str]]:
    """Each unknown key that is nearly a keyword, and that keyword. Other tools have keys of their own."""
    # `note` and `cost` are too near to these two.
    by_letters = {keyword.lower(): keyword for keyword in keywords if keyword not in ("not", "const")} | _SHORT_FORMS
    for key in (key for part in parts for key in _unknown_keys(part, keywords)):
        for nearest in get_close_matches(re.sub(r"[\W_]", "", key.lower()), by_letters, n=1, cutoff=0.85):
            yield key, by_letters[nearest]


def with_nulls(schema: Any) -> Any:
    """OpenAPI 3.0's `nullable`, as JSON Schema says it."""
    if isinstance(schema, list):
        return list(map(with_nulls, schema))
    if not isinstance(schema, dict):
        return schema
    is_nullable = schema.get("nullable") is True and _type_of(schema) in _TYPES
    inner = {key: value if key in ("const", "enum") else with_nulls(value) for key, value in schema.items()}
    return inner | {"type": [schema["type"], "null"]} if is_nullable else inner


def _type_of(part: Any) -> Any:
    return part.get("type") if isinstance(part, dict) else None


def _unknown_keys(schema: dict[str, Any], keywords: Collection[str]) -> list[str]:
    return [key for key in schema if key not in (*keywords, *_DEFINITIONS) and not _ANNOTATION.fullmatch(key)]


def _no_keyword(key: str, so: str) -> ValueError:
    return ValueError(f"{key!r} is no keyword, so {so}; give the schema itself, with its fields under `properties`")
