"""A model's address, key and headers, from its settings or else the environment. None of it is ever stored."""

import os
from importlib.util import find_spec

from redraft.schemas.addresses import VARIABLE, is_address
from redraft.schemas.errors import Blocked
from redraft.schemas.model_spec import ModelSpec


def base_url(spec: ModelSpec, variable: str) -> str | None:
    """One that could never work is refused, since the SDKs would take it for an outage."""
    url = spec.base_url or os.environ.get(variable)
    if url is not None and not is_address(url := url.strip()):
        raise Blocked(f"{variable} must be an address such as http://localhost:8080, or be unset")
    return url


def api_key(spec: ModelSpec, variable: str = "") -> str | None:
    return required(spec, spec.api_key_env) if spec.api_key_env else _value(variable) or None


def headers(spec: ModelSpec) -> dict[str, str]:
    return expanded(spec, spec.headers)


def expanded(who: object, headers: dict[str, str]) -> dict[str, str]:
    return {name: VARIABLE.sub(lambda found: required(who, found[1]), text) for name, text in headers.items()}


def required(who: object, variable: str) -> str:
    if not (value := _value(variable)):
        raise Blocked(f"{who} needs {variable} to be set")
    return value


def require_extra(who: object, extra: str, module: str) -> None:
    if not (find_spec(module.partition(".")[0]) and find_spec(module)):
        raise Blocked(f"{who} needs the `{extra}` extra: in Redraft's folder, pip install '.[{extra}]'")


def _value(variable: str) -> str:
    if not ((value := os.environ.get(variable, "").strip()).isascii() and value.isprintable()):
        raise Blocked(f"{variable} holds a character that no key has, such as a curly quote")
    return value
