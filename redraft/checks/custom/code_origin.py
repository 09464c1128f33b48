"""Where a function, class or module comes from."""

import inspect
import sys
import sysconfig
from functools import lru_cache
from pathlib import Path
from types import FunctionType, MethodType, ModuleType
from typing import Any

_STDLIB = Path(sysconfig.get_path("stdlib")).parts
_LIBRARY_FOLDERS = {"site-packages", "dist-packages"}


def found_by_name(part: Any) -> object:
    """What its module now has under its name."""
    found: object = sys.modules.get(part.__module__)
    for name in part.__qualname__.split("."):
        found = inspect.getattr_static(found, name, None)
    return found.__func__ if isinstance(found, staticmethod | classmethod) else found


def is_from_library(part: Any) -> bool:
    return _is_library(module_of(part), _file_name_of(part), isinstance(part, ModuleType))


@lru_cache(maxsize=1_000)
def _is_library(module: str, file_name: str | None, is_module: bool) -> bool:
    """Asked for the class of every value that a check holds."""
    package = module.partition(".")[0]
    if package in ("builtins", "redraft"):
        return True
    if file_name and (file := Path(file_name)).is_file():
        return file.parts[: len(_STDLIB)] == _STDLIB or not _LIBRARY_FOLDERS.isdisjoint(file.parts)
    return package in sys.stdlib_module_names or is_module


def module_of(part: Any) -> str:
    """Of a function's own code, where its __module__ may be that of a function that it wraps."""
    if isinstance(part, FunctionType | MethodType):
        return str(getattr(part, "__globals__", {}).get("__name__"))
    return str(getattr(part, "__name__" if isinstance(part, ModuleType) else "__module__", None))


def file_of(part: Any) -> Path | None:
    name = _file_name_of(part)
    return Path(name) if name and Path(name).is_file() else None


def _file_name_of(part: Any) -> str | None:
    if isinstance(part, type | ModuleType):
        return getattr(sys.modules.get(part.__module__) if isinstance(part, type) else part, "__file__", None)
    return getattr(getattr(part, "__code__", None), "co_filename", None)
