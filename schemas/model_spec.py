"""A model as a job names it: by its name alone, or with the settings that it is called with."""

import json
import re
from typing import Annotated, Any, Self
from urllib.parse import urlsplit

from pydantic import (
    ConfigDict,
    Field,
    PlainSerializer,
    PlainValidator,
    ValidationError,
    field_validator,
    model_serializer,
)

from redraft.schemas import exact_json
from redraft.schemas.addresses import Address, Headers
from redraft.schemas.errors import InputError
from redraft.schemas.fields import Count, Form, Label, explain, require_json

# What a cap or the reading of a reply rests on.
_OURS = {
    *("model", "messages", "input", "system", "instructions", "tools", "stream", "stream_options", "n"),
    *("max_tokens", "max_completion_tokens", "max_output_tokens"),
}
# Narrower than for headers: prompt_cache_key and min_tokens are no secrets.
_SECRET = re.compile(
    r"(?i).*(?:(?:api|access).?key|secret|password|authorization|(?:auth|access|api).?token)|key|token"
)


class ModelSpec(Form):
    """docs/reference/providers.md describes each setting. As a string it is its name."""

    model_config = ConfigDict(frozen=True)

    name: str
    base_url: Address | None = None
    api_key_env: str | None = None
    temperature: float | None = Field(default=None, ge=0, le=2)
    effort: Label | None = None
    context_tokens: Count | None = Field(default=None, ge=200)
    headers: Headers = {}
    extra: dict[str, Any] = {}

    @property
    def settings(self) -> dict[str, Any]:
        return {name: value for name, value in self if name != "name" and value not in (None, {})}

    @property
    def service(self) -> str:
        """One name on two servers is down, or throttled, on each apart."""
        return f"{self.name} at {urlsplit(self.base_url).netloc}" if self.base_url else self.name

    @property
    def key(self) -> str:
        return json.dumps(self.model_dump(), sort_keys=True)

    def extra_with(self, name: str, **ours: Any) -> dict[str, Any]:
        """`extra`, with the effort and these fields added to the object that a protocol wants them in."""
        ours = {field: value for field, value in {"effort": self.effort, **ours}.items() if value}
        theirs = self.extra.get(name)
        return self.extra | {name: theirs | ours if isinstance(theirs, dict) else ours} if ours else self.extra

    def __str__(self) -> str:
        return self.name

    def __eq__(self, other: object) -> bool:
        """As written, since a server tells 1 from true, and follows the order of a schema's keys."""
        return isinstance(other, ModelSpec) and repr(vars(self)) == repr(vars(other))

    def __hash__(self) -> int:
        return hash(repr(vars(self)))

    @classmethod
    def of(cls, model: "str | dict[str, Any] | Self") -> Self:
        return cls(name=model) if isinstance(model, str) else cls.model_validate(model)

    @model_serializer
    def _as_written(self) -> dict[str, Any]:
        return {"name": self.name, **self.settings}

    @field_validator("api_key_env")
    @classmethod
    def _require_variable(cls, name: str | None) -> str | None:
        if name is not None and not re.fullmatch(r"[A-Z_][A-Z\d_]{0,99}|[a-z_]{1,30}", name):
            raise ValueError("must be the name of a variable, such as MY_API_KEY, and never the key itself")
        return name

    @field_validator("extra")
    @classmethod
    def _require_spare_fields(cls, extra: dict[str, Any]) -> dict[str, Any]:
        if taken := _OURS.intersection(extra):
            raise ValueError(f"cannot set {min(taken)!r}, which Redraft writes itself")
        if secret := next(filter(_SECRET.fullmatch, extra), None):
            raise ValueError(f"{secret} would be stored with the job; name a variable in `api_key_env` or `headers`")
        return dict(json.loads(exact_json.dumps(require_json(extra))))


def _read(model: Any) -> "str | ModelSpec":
    if isinstance(model, str):
        return model
    try:
        spec = ModelSpec.model_validate(model)
    except ValidationError as error:
        raise InputError(explain(error)) from None
    return spec if spec.settings else spec.name


NamedModel = str | ModelSpec


def stored(model: NamedModel) -> str | dict[str, Any]:
    return model if isinstance(model, str) else model.model_dump()


def full_name(model: NamedModel) -> str:
    """With its settings, since what one server has refused says nothing of another's model of that name."""
    return str(stored(model))


ModelField = Annotated[NamedModel, PlainValidator(_read, json_schema_input_type=NamedModel), PlainSerializer(stored)]


def split_ladder(models: list[NamedModel]) -> list[NamedModel]:
    """Where only a string can be given, commas separate a ladder's models, or else it is JSON."""
    return [one for model in models for one in (_split(model) if isinstance(model, str) else [model])]


def _split(text: str) -> list[NamedModel]:
    if not text.lstrip().startswith(("[", "{")):
        return [name.strip() for name in text.split(",")]
    try:
        given = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"the model is not valid JSON: {error}") from None
    return list(map(_read, given if isinstance(given, list) and given else [given]))
