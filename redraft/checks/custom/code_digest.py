"""Digests of a check's code, by which a change to it has saved answers checked again."""

import inspect
import re
import sys
from collections.abc import Callable
from functools import lru_cache
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

from redraft.checks.custom import loaded_source
from redraft.checks.custom.code_origin import file_of, found_by_name, module_of
from redraft.checks.custom.reachable_code import PLAIN, Global, codes_in
from redraft.schemas.text import digest

ADDRESS = re.compile(" at 0x[0-9a-f]+")


def code_digest(check: Callable[..., Any]) -> str:
    """Of the file that defines it."""
    part = check if isinstance(check, type) else inspect.unwrap(check)
    return digest(file.read_bytes() if (file := file_of(part)) else outline(part))


def helpers_digest(parts: list[Any], own_digest: str) -> str:
    """Of the user's other files that a check takes bases, fields, validators or functions from, or empty."""
    sources = [source for _, source in set(map(_source_of, parts)) if digest(source) != own_digest]
    # Old code must not pass for the file that it no longer matches.
    sources += {b"outdated" + outline(part) for part in parts if _is_outdated(part)}
    return digest(b"".join(sorted(sources))) if sources else ""


def globals_digest(named: list[Global]) -> str:
    """Of those that are now a number or a text, such as a limit. Empty if none is."""
    found = {_digest_of(name, scope[name]) for scope, name in named if name in scope and type(scope[name]) in PLAIN}
    return "".join(sorted(found))


@lru_cache(typed=True)
def _digest_of(name: str, value: object) -> str:
    """It is asked for each job, and a text may be long."""
    return digest(f"{name} {value!r}")


def _is_outdated(part: Any) -> bool:
    """It is left from before a reload, or its file was edited before Redraft could read it."""
    file, source = _source_of(part)
    if not file or isinstance(part, ModuleType):
        return False
    if isinstance(part, type):
        return isinstance(newer := found_by_name(part), type) and newer is not part
    module = sys.modules.get(module_of(part))
    if module and file_of(module) == file and vars(module) is not part.__globals__:
        return True
    # Another loader, such as pytest's, may rewrite code.
    is_as_written = type(part.__globals__.get("__loader__")) in (SourceFileLoader, type(None))
    return is_as_written and part.__code__ not in _compiled(source)


@lru_cache(maxsize=64)
def _compiled(source: bytes) -> frozenset[CodeType]:
    try:
        return frozenset(codes_in(compile(source, "", "exec")))
    except (SyntaxError, ValueError):
        return frozenset()


def _source_of(part: Any) -> tuple[Path | None, bytes]:
    file = file_of(part)
    return file, loaded_source.read(module_of(part), file) if file else outline(part)


def outline(part: Any) -> bytes:
    """For code from a notebook or a prompt, which has no file."""
    if isinstance(part, type):
        fields = getattr(part, "model_fields", {}).items()
        said: list[object] = [(name, field.annotation, field.is_required(), field.metadata) for name, field in fields]
    else:
        said = [steps(getattr(part, "__code__", None)), getattr(part, "__defaults__", None)]
    return ADDRESS.sub("", repr(said)).encode()


def steps(code: object) -> object:
    """Without what differs from one process to the next: line numbers, file names and the order of sets."""
    if isinstance(code, CodeType):
        return code.co_code, code.co_names, list(map(steps, code.co_consts))
    return sorted(map(repr, code)) if isinstance(code, frozenset) else code
