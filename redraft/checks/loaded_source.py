"""Users' files as this process first read them: one that is edited later still runs its old code."""

import sys
from pathlib import Path

# By module name and file, with the module's spec. Loading it again gives it a new one.
_sources: dict[tuple[str, Path], tuple[object, bytes]] = {}


def read(module: str, file: Path) -> bytes:
    if (module, file) not in _sources or _sources[module, file][0] is not _spec_of(module):
        keep(module, file, file.read_bytes())
    return _sources[module, file][1]


def keep(module: str, file: Path, source: bytes) -> None:
    _sources[module, file] = _spec_of(module), source


def version() -> list[tuple[int, object]]:
    """It changes when one of them is loaded again. Specs are held, so that their ids are not given to others."""
    return [(id(spec := _spec_of(module)), spec) for module, _ in list(_sources)]


def _spec_of(module: str) -> object:
    return getattr(sys.modules.get(module), "__spec__", None)
