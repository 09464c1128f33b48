"""Users' files as they were when this process imported them: one that is edited later still runs its old code."""

import sys
import sysconfig
from collections.abc import Sequence
from contextlib import suppress
from importlib.machinery import PathFinder
from inspect import getattr_static
from pathlib import Path
from types import ModuleType

_STDLIB = Path(sysconfig.get_path("stdlib")).parts
_LIBRARY_FOLDERS = {"site-packages", "dist-packages"}
# By module name and file.
_sources: dict[tuple[str, Path], bytes] = {}
# How often a module was loaded again with other code.
reloads = 0


def read(module: str, file: Path) -> bytes:
    """From the disk, if it was loaded without an import."""
    return _sources[module, file] if (module, file) in _sources else file.read_bytes()


def keep(module: str, file: Path, source: bytes) -> None:
    global reloads
    reloads += _sources.get((module, file), source) != source
    _sources[module, file] = source


def is_library(module: str, path: Path) -> bool:
    is_installed = path.parts[: len(_STDLIB)] == _STDLIB or not _LIBRARY_FOLDERS.isdisjoint(path.parts)
    return is_installed or module.partition(".")[0] == "redraft"


def _keep_if_users(module: str, file: object) -> None:
    if isinstance(file, str) and file.endswith(".py") and not is_library(module, Path(file)):
        with suppress(OSError):
            keep(module, Path(file), Path(file).read_bytes())


class _ImportWatcher:
    """Python keeps no source, so it is read at each import. Finding the module is left to the other finders."""

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> None:
        # Most imports are of libraries' submodules, which need not be looked for twice.
        if not (path and all(is_library(name, Path(folder)) for folder in path)):
            spec = PathFinder.find_spec(name, path)
            _keep_if_users(name, spec and spec.origin)


for _name, _module in sys.modules.copy().items():
    # Statically, since a lazy module loads at a touch.
    _keep_if_users(_name, getattr_static(_module, "__file__", None))
sys.meta_path.insert(0, _ImportWatcher())
