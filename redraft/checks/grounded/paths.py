"""Paths to the fields of an answer, such as total or items.*.amount."""

import re
from collections.abc import Iterator
from typing import Annotated, Any

from pydantic import AfterValidator

from redraft.checks.values import Place, children, walk

ABSENT = object()


def keys(path: str) -> list[str]:
    return re.sub(r"\[(\*|\d+)\]", r".\1", path).lstrip(".").split(".")


def names(path: str) -> list[str]:
    return [key for key in keys(path) if key != "*" and not key.isdigit()]


def select(answer: Any, path: str) -> Iterator[tuple[Place, Any]]:
    """Everything at a path and below it. Where the path breaks off, ABSENT."""
    return walk(answer) if path == "*" and not isinstance(answer, dict | list) else _select(answer, keys(path), ())


def overlap(one: str, other: str) -> bool:
    """Whether some field lies under both."""
    return all(ours == theirs or "*" in (ours, theirs) for ours, theirs in zip(keys(one), keys(other), strict=False))


def _select(value: Any, keys: list[str], place: Place) -> Iterator[tuple[Place, Any]]:
    if not keys:
        yield from walk(value, place)
        return
    matching = [(key, child) for key, child in children(value) if keys[0] in ("*", str(key))]
    for key, child in matching:
        yield from _select(child, keys[1:], (*place, key))
    if not matching and value is not None and not (keys[0] == "*" and isinstance(value, dict | list)):
        yield (*place, keys[0]), ABSENT


def _require_path(path: str) -> str:
    if "" in keys(path):
        raise ValueError(f"{path!r} is not a path such as total or items.*.amount")
    return path


FieldPath = Annotated[str, AfterValidator(_require_path)]
