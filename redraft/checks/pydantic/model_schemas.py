"""The JSON Schema that a language model is shown for a Pydantic model."""

import math
from typing import Any

from pydantic import BaseModel
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import core_schema


class SchemaGenerator(GenerateJsonSchema):
    """`date-time` and `time` demand a zone, which structured output would have a model make up."""

    def datetime_schema(self, schema: core_schema.DatetimeSchema) -> JsonSchemaValue:
        return _with_zone_as_needed(super().datetime_schema(schema), schema.get("tz_constraint"))

    def time_schema(self, schema: core_schema.TimeSchema) -> JsonSchemaValue:
        return _with_zone_as_needed(super().time_schema(schema), schema.get("tz_constraint"))


class LenientGenerator(SchemaGenerator):
    def handle_invalid_for_json_schema(self, schema: Any, error_info: str) -> JsonSchemaValue:
        """A type that has no schema can still be validated."""
        return {}


def json_schema(model: type[BaseModel], generator: type[SchemaGenerator] = SchemaGenerator) -> dict[str, Any]:
    has_own = any("model_json_schema" in vars(base) for base in model.__mro__ if base is not BaseModel)
    made = model.model_json_schema() if has_own else model.model_json_schema(schema_generator=generator)
    schema: dict[str, Any] = _finite(made)
    return schema


def _with_zone_as_needed(schema: JsonSchemaValue, constraint: object) -> JsonSchemaValue:
    """Under the names that Ajv has for those whose zone is optional."""
    return schema if constraint not in (None, "naive") else schema | {"format": f"iso-{schema['format']}"}


def _finite(value: Any) -> Any:
    """Without defaults and bounds that JSON cannot hold."""
    if isinstance(value, dict):
        return {key: _finite(one) for key, one in value.items() if not isinstance(one, float) or math.isfinite(one)}
    return list(map(_finite, value)) if isinstance(value, list) else value
