"""Users' modules as this process first read them: one that is edited later still runs its old code."""

import sys
from pathlib import Path

# By module name and file, with the module's spec. Loading it again gives it a new one.
_sources: dict[tuple[str, Path], tuple[object, bytes]] = {}


def read(module: str, file: Path) -> bytes:
    """From the disk if it has no spec, since nothing would show that it was run again."""
    spec, known = _spec_of(module), _sources.get((module, file))
    if not (spec and known and known[0] is spec):
        _sources[module, file] = known = spec, file.read_bytes()
    return known[1]


def version() -> list[tuple[int, object]]:
    """It changes when one of them is loaded again. Specs are held, so that their ids are not given to others."""
    return [(id(spec := _spec_of(module)), spec) for module, _ in list(_sources)]


def _spec_of(module: str) -> object:
    return getattr(sys.modules.get(module), "__spec__", None)
