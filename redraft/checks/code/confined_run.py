"""What the pytest and command checks share: their limits, their interpreter, and a watched run on a copy."""

import logging
import os
import re
import sys
from contextlib import suppress
from functools import lru_cache, partial
from itertools import filterfalse
from pathlib import Path
from shutil import which
from typing import ClassVar, Literal

from pydantic import Field, field_validator

from redraft.checks.code import broken_setup, node_modules
from redraft.checks.code.builds import build_for
from redraft.checks.code.programs import environment_in, on_disk, with_toolchains
from redraft.checks.code.shortcuts import refusal
from redraft.checks.context import CheckContext
from redraft.checks.options import Options
from redraft.sandbox import process
from redraft.sandbox.copy import Copy
from redraft.sandbox.process import CompletedRun, Launch
from redraft.schemas.fields import Count, OneOrMore, Text
from redraft.schemas.signal import Finding
from redraft.schemas.text import shorten
from redraft.workspace import protected_files
from redraft.workspace.guard import Guard

log = logging.getLogger("redraft")


class ConfinedOptions(Options):
    # Whether the command is any program, which may need Cargo, Go or Node.
    runs_programs: ClassVar[bool] = False

    python: str | None = None
    network: bool | Literal["loopback"] = False
    env: dict[str, str] = {}
    memory_mb: Count = Field(default=process.MEMORY_MB, ge=64, le=2**24)
    # Files and folders outside the workspace that the check needs, such as a toolchain.
    readable: OneOrMore[str] = []
    must_pass: OneOrMore[Text] = []

    def describe_must_pass(self, command: str) -> str:
        named = shorten(", ".join(self.must_pass), 1_000)
        return named and f"Under {command}, these must pass, and so must every test that passes now: {named}."

    def require_working_setup(self, context: CheckContext, findings: list[Finding]) -> None:
        broken_setup.require_working_setup(context, findings)

    @field_validator("network", mode="before")
    @classmethod
    def _require_known_network(cls, network: object) -> object:
        if str(network).lower() not in ("true", "false", "loopback", "yes", "no", "on", "off", "1", "0"):
            raise ValueError("must be true, false or loopback")
        return network

    @field_validator("env", mode="before")
    @classmethod
    def _require_variables(cls, env: object) -> object:
        if not isinstance(env, dict):
            raise ValueError("must be a mapping, such as {TZ: UTC}")
        for name, value in env.items():
            if not re.fullmatch(r"[^=\0]+", str(name)) or "\0" in str(value):
                raise ValueError(f"{name!r} cannot be a variable: it is empty, or holds = or a NUL character")
        return {name: str(value).lower() if isinstance(value, bool) else value for name, value in env.items()}


def launch_for(context: CheckContext, options: ConfinedOptions, copy: Copy, command: list[str]) -> Launch:
    """Also puts into the copy what has stayed behind or been built: installed packages, and the products of `setup`."""
    original, folder = context.job.workspace, copy.folder
    readable = [on_disk(original, path).resolve() for path in options.readable]
    for path in filterfalse(os.path.exists, readable):
        _warn_of_absent(path)
    python, origins = _python(options, original), [original] if original else []
    build = build_for(context, python if python and which(python) else None, readable) if context.job.setup else None
    if build:
        build.copy_products(copy)
        origins.insert(0, build.folder)
        if built := _built_python(options, build.folder):
            python, original = built, build.folder
    lent = list(node_modules.lend(context.workspace, origins, folder)) if context.workspace else []
    launch = Launch(
        command,
        folder,
        context.timeout,
        python=python or sys.executable,
        network=options.network,
        environment=options.env,
        memory_mb=options.memory_mb,
        original=original,
        edited=copy.edited,
        tools=[packages / ".bin" for packages in lent if packages.parent in origins],
        readable=[*readable, *(packages.resolve() for packages in lent)],
    )
    if not options.runs_programs:
        return launch
    # For `uv run`, `poetry run` and a Makefile's `.venv/bin/mypy`. With the network, they make their own.
    if original and (original / ".venv/pyvenv.cfg").exists() and options.network is not True:
        with suppress(FileExistsError):
            (folder / ".venv").symlink_to(original / ".venv")
    return with_toolchains(launch, context, build.home if build else None)


@lru_cache(100)
def _warn_of_absent(path: Path) -> None:
    """Once. It is no error, since only some workers may have the path."""
    log.warning("A check lists %s under `readable`, and there is no such file or folder.", path)


def _python(options: ConfinedOptions, folder: Path | None) -> str | None:
    """The interpreter that the job names, or else that of the virtual environment in its workspace."""
    if options.python:
        return (
            str(on_disk(folder, options.python)) if "/" in options.python else which(options.python) or options.python
        )
    environment = folder and environment_in(folder)
    return str(environment / "bin/python") if environment else None


def _built_python(options: ConfinedOptions, folder: Path) -> str | None:
    named = on_disk(folder, options.python or "")
    if named.is_relative_to(folder) and named.is_file():
        return str(named)
    return str(environment / "bin/python") if (environment := environment_in(folder)) else None


def run_watched(context: CheckContext, copy: Copy, launch: Launch) -> tuple[CompletedRun, list[str]]:
    """Also returns the protected files that the run wrote to, even if it then put them back."""
    completed = process.run(launch, context.settings, context.deadline)
    if not context.workspace:
        return completed, []
    guard = Guard(context.job, context.workspace)
    # Pytest would load one that appeared, while it was collecting, in a folder that it had yet to enter.
    conftests = copy.added("conftest.py", {*context.answer.files, *context.answer.renamed})
    must_stay = partial(_must_stay, guard)
    return completed, [*copy.written(must_stay), *filter(must_stay, conftests)]


def _must_stay(guard: Guard, path: str) -> bool:
    return bool(guard.protection(path)) or (path.endswith(protected_files.SHARED_SETTINGS) and not guard.opens(path))


def tampering(context: CheckContext, touched: list[str]) -> list[Finding]:
    """Some tests rewrite their own data, and those did so at the baseline too."""
    usual = touched if context.is_baseline else context.baseline_facts.get("touched", [])
    message = "This file was written while the check ran. It is protected, and your code may not change it."
    return [refusal(message, path) for path in touched if path not in usual]
