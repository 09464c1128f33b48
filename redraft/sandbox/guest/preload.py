"""Doing once, in the runner, the part of a pytest run that is the same for every job."""

from __future__ import annotations

import gc
import importlib.metadata
import json
import os
import sys
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any

from . import boot, shadows

# A failure and a fixture, because much of pytest and its plugins is imported on first use.
_REHEARSAL = "def test_rehearsal(tmp_path):\n    assert [1] == [2]\n"

_warm = False


def warm_up() -> None:
    global _warm
    # What is wrong with this interpreter will be said by the first check, which then starts cold.
    with suppress(Exception), tempfile.TemporaryDirectory() as folder:
        import pytest

        from . import pytest_run

        _remember_distributions()
        Path(folder, "pytest.ini").touch()
        Path(folder, "test_rehearsal.py").write_text(_REHEARSAL)
        before = list(sys.path), list(sys.meta_path)
        status = pytest.main([folder, "-q", f"--basetemp={folder}/tmp", "--import-mode=importlib"])
        sys.path[:], sys.meta_path[:] = before
        sys.modules.pop("test_rehearsal", None)
        _shorten_listings()
        _configure_ahead()
        pytest_run.prepare()
        # A plugin's thread would be missing from every fork, with its locks still held.
        _warm = status == pytest.ExitCode.TESTS_FAILED and len(sys._current_frames()) == 1
    sys.stdout.flush()
    gc.collect()
    # Else each child's collector would touch, and so copy, all of the runner's memory.
    gc.freeze()


def start_tests(task: dict[str, Any]) -> int:
    """In a check's process."""
    # The last is so when the workspace is itself a pytest plugin, or a library that one of them uses.
    if not _warm or task["starts_cold"] or shadows.loaded(task) - shadows.USED_BY_PYTEST:
        # The roots come back after pytest is loaded, so that no file there can shadow it.
        environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
        os.execve(sys.executable, boot.command(sys.executable, "cold_start", json.dumps(task)), environment)
    from . import pytest_run

    tempfile.tempdir = None
    return pytest_run.run(task)


def _shorten_listings() -> None:
    """Pytest looks for hooks and fixtures under every name in dir() of its own modules."""
    for name, module in sys.modules.items():
        if name.startswith("_pytest."):
            members = vars(module)
            members["__dir__"] = [key for key, value in members.items() if _may_plug_in(key, value)].copy


def _may_plug_in(name: str, value: object) -> bool:
    is_fixture = "fixture" in type(value).__name__.lower() or hasattr(value, "_pytestfixturefunction")
    return is_fixture or name.startswith("pytest_")


def _configure_ahead() -> None:
    """Register pytest's own plugins now, for the first run in each child that switches none of them off."""
    from _pytest import config

    build = config.get_config
    unused = [build()]

    def get_config(args: Any = None, plugins: Any = None, **options: Any) -> config.Config:
        if not unused or any("no:" in arg for arg in args or ()):
            unused.clear()
            return build(args, plugins, **options)
        ready = unused.pop()
        ready.invocation_params = type(ready.invocation_params)(args=args or (), plugins=plugins, dir=Path.cwd())
        return ready

    # Tried here, so that a pytest on which it fails costs only speed.
    unused.append(get_config())
    config.get_config = get_config


def _remember_distributions() -> None:
    """Pytest reads the metadata of every installed package, twice. Only those with plugins matter to it."""
    find = importlib.metadata.distributions
    known_path = set(sys.path)
    with_plugins = [
        _CachedDistribution(found) for found in find() if any(p.group == "pytest11" for p in found.entry_points)
    ]

    def distributions(**query: Any) -> Any:
        if query or not sys._getframe(1).f_globals["__name__"].startswith(("_pytest.", "pluggy.")):
            return find(**query)
        return [*find(path=[entry for entry in sys.path if entry not in known_path]), *with_plugins]

    importlib.metadata.distributions = distributions


class _CachedDistribution:
    def __init__(self, distribution: importlib.metadata.Distribution):
        self._distribution = distribution

    def __getattr__(self, name: str) -> Any:
        setattr(self, name, getattr(self._distribution, name))
        return vars(self)[name]
