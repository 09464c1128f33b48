"""From a JSON Schema to the part of it that providers can enforce. The checks enforce the rest."""

from collections.abc import Iterator
from typing import Any

# Claude's limits, which are the tighter ones.
MAX_OPTIONAL = 24
MAX_UNIONS = 16

_MAX_NODES = 1_000
_MAX_DEPTH = 10
_FORMATS = ("date-time", "time", "date", "duration", "email", "hostname", "uri", "ipv4", "ipv6", "uuid")
# Each of these can admit or demand a field that `properties` does not list, or has no narrower equivalent.
_BEYOND = {
    *("allOf", "if", "patternProperties", "dependentRequired", "dependentSchemas", "dependencies"),
    *("minProperties", "prefixItems", "$dynamicRef", "$recursiveRef"),
}


class _Unenforceable(Exception):
    """Enforcing any part of this schema could shut out the right answer."""


def enforceable(schema: Any) -> dict[str, Any] | None:
    """The schema with its objects closed, its references written out and its bounds dropped; None if it is unfit."""
    try:
        narrowed = _Narrower(schema).narrow(schema, 0)
    except _Unenforceable:
        return None
    parts = list(subschemas(narrowed))
    optional = sum(len(part["properties"]) - len(part["required"]) for part in parts if "properties" in part)
    unions = sum("anyOf" in part for part in parts)
    return narrowed if "properties" in narrowed and optional <= MAX_OPTIONAL and unions <= MAX_UNIONS else None


def subschemas(schema: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """An enforceable schema and all those inside it."""
    yield schema
    items = [schema["items"]] if "items" in schema else []
    for part in (*schema.get("properties", {}).values(), *schema.get("anyOf", []), *items):
        yield from subschemas(part)


class _Narrower:
    def __init__(self, root: Any):
        self._root = root
        self._nodes = 0

    def narrow(self, schema: Any, depth: int) -> dict[str, Any]:
        self._nodes += 1
        # A recursive schema ends here too.
        if depth > _MAX_DEPTH or self._nodes > _MAX_NODES or not isinstance(schema, dict) or _BEYOND & schema.keys():
            raise _Unenforceable
        if depth and "$id" in schema:
            raise _Unenforceable
        choices = schema.get("anyOf") or schema.get("oneOf")
        if (choices or "$ref" in schema) and {"properties", "required", "items"} & schema.keys():
            raise _Unenforceable
        if "$ref" in schema:
            return self.narrow(self._definition(schema["$ref"]), depth + 1)
        if choices:
            return {"anyOf": [self.narrow(choice, depth + 1) for choice in choices]}
        if "const" in schema or "enum" in schema:
            return _literals([schema["const"]] if "const" in schema else schema["enum"])
        if isinstance(kinds := schema.get("type"), list):
            return {"anyOf": [self._typed(kind, schema, depth) for kind in kinds]}
        return self._typed(kinds, schema, depth)

    def _typed(self, kind: str | None, schema: dict[str, Any], depth: int) -> dict[str, Any]:
        match kind:
            case None:
                raise _Unenforceable
            case "object":
                fields, required = schema.get("properties"), schema.get("required", [])
                is_open = any(schema.get(f"{k}Properties", False) is not False for k in ("additional", "unevaluated"))
                if not fields or is_open or isinstance(required, bool) or not fields.keys() >= set(required):
                    raise _Unenforceable
                narrowed = {name: self.narrow(field, depth + 1) for name, field in fields.items()}
                return {"type": kind, "properties": narrowed, "required": required, "additionalProperties": False}
            case "array":
                return {"type": kind, "items": self.narrow(schema.get("items"), depth + 1)}
            case "string" if schema.get("format") in _FORMATS:
                return {"type": kind, "format": schema["format"]}
            case _:
                return {"type": kind}

    def _definition(self, reference: str) -> Any:
        match reference.split("/"):
            case ["#", "$defs" | "definitions" as section, name]:
                return self._root.get(section, {}).get(name)
        raise _Unenforceable


def _literals(values: list[Any]) -> dict[str, Any]:
    # A fraction would have to travel as a float.
    if not values or not all(value is None or isinstance(value, str | int) for value in values):
        raise _Unenforceable
    return {"type": "string", "enum": values} if all(isinstance(value, str) for value in values) else {"enum": values}
