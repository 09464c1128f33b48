"""jsonschema, set up for answers: exact decimals, formats on, nothing fetched, and an end to every validation."""

import re
import time
from collections.abc import Iterator
from contextvars import ContextVar
from functools import cache, lru_cache, partial
from itertools import islice
from typing import Any

import jsonschema
from jsonschema import Draft4Validator, Draft7Validator, Draft202012Validator, FormatChecker, ValidationError
from jsonschema.exceptions import best_match, relevance
from jsonschema_specifications import REGISTRY  # type: ignore[import-untyped]
from referencing.exceptions import Unresolvable
from referencing.jsonschema import specification_with

from redraft.checks import patterns
from redraft.checks.schema.keywords import KEYWORDS, Errors, Keyword, Probe
from redraft.checks.schema.mistakes import with_nulls
from redraft.checks.values import children, dotted, is_number, shown
from redraft.schemas import exact_json
from redraft.schemas.errors import Permanent
from redraft.schemas.signal import Finding

_ENDS_AT: ContextVar[float] = ContextVar("ends_at")
_MAX_ERRORS = 1_000
_LIMITS = ("minLength", "maxLength", "minItems", "maxItems", "minProperties", "maxProperties")
_EXAMPLES = {"date": "2020-12-31", "time": "23:59:00Z", "date-time": "2020-12-31T23:59:00Z"}

_FORMATS = FormatChecker(())
for _name in Draft202012Validator.FORMAT_CHECKER.checkers:
    # A duration or a pattern with a huge number in it overflows, and is then just not valid.
    _conforms = partial(Draft202012Validator.FORMAT_CHECKER.conforms, format=_name)
    _FORMATS.checks(_name, (ArithmeticError, RecursionError))(_conforms)
# The library's own asks only for an @.
_FORMATS.checks("email")(
    lambda value: not isinstance(value, str) or bool(re.fullmatch(r'(?:[^\s@"]+|"[^"]*")@[^\s@]+', value))
)
_SCHEMA_FORMATS = FormatChecker(())
_SCHEMA_FORMATS.checks("regex", ValueError)(
    lambda value: not isinstance(value, str) or patterns.require_pattern(value) == value
)


@lru_cache(maxsize=64)
def compiled(schema_json: str) -> Any:
    """A validator. Raises ValueError for a schema that is invalid, or that refers to anything outside itself."""
    schema = with_nulls(exact_json.loads(schema_json))
    named = schema.get("$schema") if isinstance(schema, dict) else None
    draft = jsonschema.validators.validator_for({"$schema": str(named)}, default=Draft202012Validator)
    # The rules for schemas want `maxItems: 2.0` to be a whole number, and know it only as a float.
    rules = draft(draft.META_SCHEMA, format_checker=_SCHEMA_FORMATS, registry=REGISTRY)
    if error := best_match(rules.iter_errors(exact_json.loads(schema_json, floats=True))):
        raise ValueError(f"not a valid JSON Schema: {_finding(error)}")
    for part in applicable_parts(schema, draft):
        # At a `$schema`, the library would go back to its own validator.
        part.pop("$schema", None)
    return _exact(draft)(schema, format_checker=_FORMATS, registry=REGISTRY)


def findings(validator: Any, answer: Any, seconds: float) -> list[Finding]:
    _ENDS_AT.set(time.monotonic() + seconds)
    try:
        errors = list(islice(validator.iter_errors(answer), _MAX_ERRORS))
    except patterns.SlowPattern as error:
        return [Finding(message=str(error))]
    except TimeoutError:
        return [Finding(message=f"Validating this answer took over {seconds:g} s. Make it smaller or less nested.")]
    except RecursionError:
        raise Permanent("the schema refers to itself without end") from None
    return list(map(_finding, errors))


def applicable_parts(root: Any, validator: Any) -> Iterator[dict[str, Any]]:
    """Every part that can apply, under whatever key it stands. Raises ValueError for a `$ref` that leads out."""
    draft = specification_with(validator.META_SCHEMA["$schema"])
    parts, seen = [(root, REGISTRY.resolver_with_root(draft.create_resource(root)))], set[int]()
    for schema, resolver in parts:
        if not isinstance(schema, dict) or id(schema) in seen:
            continue
        seen.add(id(schema))
        yield schema
        for reference in filter(None, map(schema.get, ("$ref", "$dynamicRef"))):
            try:
                target = resolver.lookup(reference)
            except Unresolvable:
                raise ValueError(f"$ref {reference!r} is not in the schema; put its target under $defs") from None
            # Any other may be a meta-schema, which is the library's.
            if reference.startswith("#"):
                parts.append((target.contents, target.resolver))
        for part in (*draft.subresources_of(schema), *(one for _, one in children(schema.get("dependencies")))):
            if isinstance(part, dict):
                parts.append((part, resolver.in_subresource(draft.create_resource(part))))


@cache
def _exact(draft: Any) -> Any:
    def is_integer(_: Any, value: Any) -> bool:
        # Until draft 6, 1.0 was not an integer.
        return is_number(value) and (isinstance(value, int) or (draft is not Draft4Validator and value == int(value)))

    # Later drafts split it in two, but many a schema that has it names no draft.
    own = {"dependencies": Draft7Validator.VALIDATORS["dependencies"], **draft.VALIDATORS}
    keywords = {name: _in_time(name, KEYWORDS.get(name, keyword)) for name, keyword in own.items()}
    types = draft.TYPE_CHECKER.redefine("integer", is_integer)
    return jsonschema.validators.extend(draft, keywords, type_checker=types)  # type: ignore[no-untyped-call]


def _in_time(name: str, keyword: Keyword) -> Keyword:
    def apply(validator: Any, rule: Any, value: Any, schema: Any) -> Errors:
        if time.monotonic() > _ENDS_AT.get():
            raise TimeoutError
        if isinstance(value, Probe):
            return value.meet(name, keyword, validator, rule, schema)
        return keyword(validator, rule, value, schema)

    return apply


def _finding(error: ValidationError) -> Finding:
    """The library's words, with values as JSON writes them."""
    # Of alternatives that all fail, the one that comes nearest says most.
    if near := [inner for inner in error.context or [] if inner.validator != "type" or inner.relative_path]:
        return _finding(min(near, key=relevance))
    message = error.message.replace(repr(error.instance), shown(error.instance), 1)
    message = re.sub(r"Decimal\('([^']*)'\)", r"\1", message)
    if error.context:
        message += f": {', '.join(shown(inner.validator_value) for inner in error.context)}"
    elif error.validator in _LIMITS and isinstance(error.instance, str | list | dict):
        message += f": its length is {len(error.instance)}, and {error.validator} is {error.validator_value}"
    elif error.validator == "format" and error.validator_value in _EXAMPLES:
        message += f", such as {_EXAMPLES[str(error.validator_value)]}"
    found = None if isinstance(error.instance, dict | list) else shown(error.instance)
    return Finding(message=f"{message}.", where=dotted(error.absolute_path), found=found)
