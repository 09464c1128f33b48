"""Loading the Python files in which users define checks and tools."""

import importlib
import sys
import threading
import traceback
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType

from redraft.schemas.errors import InputError
from redraft.schemas.text import one_line

_LOCK = threading.RLock()
# Each file's module name, and the source that it ran.
_loaded: dict[Path, tuple[str, bytes]] = {}
was_used = threading.Event()


def load(target: str | Path) -> None:
    """Import a module by its dotted name, or a file: again if it has changed, so that old code passes no answer."""
    was_used.set()
    try:
        with _LOCK:
            if str(target).endswith(".py"):
                _load_file(Path(target).resolve())
            else:
                importlib.import_module(str(target))
    except (Exception, SystemExit) as error:
        frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.name == "<module>"]
        line = f", line {frames[0].lineno}" if frames else ""
        raise InputError(f"cannot import {target}{line}: {type(error).__name__}: {one_line(str(error), 300)}") from None


def own_name(function: object, decorator: str) -> str:
    if not isinstance(name := getattr(function, "__name__", None), str):
        hint = f"; for a name, write @redraft.{decorator}(name={function!r})" * isinstance(function, str)
        raise InputError(f"@redraft.{decorator} takes a function, not a {type(function).__name__}{hint}")
    return name


def is_same_definition(old: Callable[..., object], new: Callable[..., object]) -> bool:
    """A definition may run again, as in a notebook or a reloaded module, and then takes its own place."""
    return (old.__module__, old.__qualname__) == (new.__module__, new.__qualname__)


def _load_file(file: Path) -> None:
    source = file.read_bytes()
    name, ran = _loaded.get(file) or _first_sight(file, source)
    if source != ran:
        # Last on the path: the file finds its neighbours, and a neighbour named like a library hides nothing.
        if str(file.parent) not in sys.path:
            sys.path.append(str(file.parent))
        sys.modules[name] = module = ModuleType(name)
        module.__file__ = str(file)
        try:
            # Not through a loader, whose cached bytecode can miss an edit made within the same second.
            exec(compile(source, file, "exec"), module.__dict__)
        except BaseException:
            del sys.modules[name]
            raise
    _loaded[file] = name, source


def _first_sight(file: Path, source: bytes) -> tuple[str, bytes | None]:
    """The program may have imported this file already, or need another module of its name."""
    namesake = sys.modules.get(file.stem)
    if namesake and Path(getattr(namesake, "__file__", None) or "").resolve() == file:
        return file.stem, source
    return f"{file.stem}_{len(_loaded)}" if namesake or _would_hide_a_module(file) else file.stem, None


def _would_hide_a_module(file: Path) -> bool:
    """One that is imported only later, as a provider's SDK is."""
    spec = find_spec(file.stem) if file.stem.isidentifier() else None
    return bool(spec and spec.origin and Path(spec.origin).resolve() != file)
