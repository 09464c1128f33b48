"""Loading the Python files in which users define checks."""

import importlib
import importlib.util
import sys
import threading
import traceback
from pathlib import Path

from redraft.schemas.errors import InputError
from redraft.schemas.text import one_line

_LOCK = threading.RLock()
_loaded: set[Path] = set()


def load(target: str | Path) -> None:
    """Import a file, or a module by its dotted name, once."""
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


def _load_file(file: Path) -> None:
    if file in _loaded:
        return
    namesake = sys.modules.get(file.stem)
    if not (namesake and Path(getattr(namesake, "__file__", None) or "").resolve() == file):
        # Last on the path: the file finds its neighbours, and a neighbour named like a library hides nothing.
        if str(file.parent) not in sys.path:
            sys.path.append(str(file.parent))
        name = f"{file.stem}_{len(_loaded)}" if namesake else file.stem
        spec = importlib.util.spec_from_file_location(name, file)
        assert spec is not None
        sys.modules[name] = module = importlib.util.module_from_spec(spec)
        try:
            # Not through the loader, whose cached bytecode can miss an edit made within the same second.
            exec(compile(file.read_bytes(), file, "exec"), module.__dict__)
        except BaseException:
            del sys.modules[name]
            raise
    _loaded.add(file)
