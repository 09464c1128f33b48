"""The output schemas that each provider refuses, by its documented rules."""

from collections.abc import Iterator
from typing import Any

_KEYWORDS = {
    *("type", "properties", "required", "additionalProperties", "items", "minItems", "enum", "const", "format"),
    *("pattern", "anyOf", "allOf", "$ref", "$defs", "definitions", "default", "title", "description"),
}
_FORMATS = {"date-time", "time", "date", "duration", "email", "hostname", "uri", "ipv4", "ipv6", "uuid"}


def anthropic_problems(schema: dict[str, Any]) -> Iterator[str]:
    parts = list(_parts(schema))
    for part in parts:
        yield from (f"the keyword {keyword!r} is not supported" for keyword in part if keyword not in _KEYWORDS)
        if not part.keys() & {"type", "enum", "const", "anyOf", "allOf", "$ref"}:
            yield "every schema needs a type"
        if "anyOf" in part and part.keys() & {"type", "properties"}:
            yield "anyOf cannot stand beside type or properties"
        if _is_object(part) and part.get("additionalProperties") is not False:
            yield "additionalProperties must be false for an object"
        if part.get("minItems", 0) not in (0, 1):
            yield "minItems must be 0 or 1"
        if part.get("format", "date") not in _FORMATS:
            yield f"the format {part['format']!r} is not supported"
        if any(isinstance(value, dict | list) for value in [part.get("const"), *part.get("enum", [])]):
            yield "enum and const take only strings, numbers, booleans and null"
    yield from _reference_problems(schema, schema, ())
    if sum(len(_optional(part)) for part in parts) > 24:
        yield "more than 24 optional properties"
    if sum("anyOf" in part or isinstance(part.get("type"), list) for part in parts) > 16:
        yield "more than 16 properties with a union type"


def openai_problems(schema: dict[str, Any], *, strict: bool) -> Iterator[str]:
    if schema.get("type") != "object":
        yield "the root must be an object"
    for part in _parts(schema) if strict else []:
        if not part.keys() & {"type", "anyOf", "$ref"}:
            yield "every schema needs a type"
        if _is_object(part) and (part.get("additionalProperties") is not False or _optional(part)):
            yield "a strict object must be closed, and require all of its properties"
        if part.get("format") == "uri":
            yield "the format 'uri' is not supported"


def _parts(schema: dict[str, Any]) -> Iterator[dict[str, Any]]:
    yield schema
    named = [part for keyword in ("properties", "$defs", "definitions") for part in schema.get(keyword, {}).values()]
    items = [schema["items"]] if "items" in schema else []
    for part in (*named, *items, *schema.get("anyOf", []), *schema.get("allOf", [])):
        yield from _parts(part)


def _reference_problems(root: dict[str, Any], schema: dict[str, Any], followed: tuple[str, ...]) -> Iterator[str]:
    for reference in (part["$ref"] for part in _parts(schema) if "$ref" in part):
        section, _, name = reference.removeprefix("#/").partition("/")
        if reference == "#" or reference in followed:
            yield "recursive schemas are not supported"
        elif name not in root.get(section, {}):
            yield f"cannot resolve {reference}"
        else:
            yield from _reference_problems(root, root[section][name], (*followed, reference))


def _is_object(schema: dict[str, Any]) -> bool:
    return "object" in schema.get("type", "")


def _optional(schema: dict[str, Any]) -> set[str]:
    return set(schema.get("properties", {})).difference(schema.get("required", []))
