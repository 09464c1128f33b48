"""What a tool returns, as JSON."""

from typing import Any

import simplejson
from pydantic_core import to_jsonable_python

from redraft.formats import frames
from redraft.schemas import exact_json
from redraft.schemas.errors import Permanent
from redraft.schemas.text import storable


def as_json(value: Any) -> str:
    try:
        text = simplejson.dumps(_with_text_keys(value), default=_jsonable, ignore_nan=True, ensure_ascii=False)
        exact_json.check_depth(exact_json.loads(text))
    except (TypeError, ValueError, RecursionError) as error:
        raise Permanent(f"it returned something that cannot be written as JSON: {error}") from None
    return storable(text)


def _with_text_keys(value: Any) -> Any:
    """simplejson takes no date, Enum or NumPy number for a key."""
    if isinstance(value, dict):
        return {_as_key(key): _with_text_keys(inner) for key, inner in value.items()}
    return list(map(_with_text_keys, value)) if type(value) in (list, tuple) else value


def _as_key(key: Any) -> Any:
    return key if key is None or type(key) is str else next(iter(_jsonable({key: None})))


def _jsonable(value: Any) -> Any:
    # NaT passes for a datetime, so it would never reach the fallback.
    return None if type(value).__name__ == "NaTType" else to_jsonable_python(value, fallback=_from_numpy)


def _from_numpy(value: Any) -> Any:
    """Not a frame or a Series, whose index may or may not be data."""
    if type(value).__module__ != "numpy" and type(value).__name__ != "NAType":
        raise TypeError(f"make lists and dicts of the {type(value).__name__}")
    return frames.as_json(value)
