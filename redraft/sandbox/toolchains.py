"""What Cargo, Go, Node, Maven and Python's project managers need from the worker's home, which a check does not get."""

import json
import os
import re
import subprocess
from collections.abc import Collection
from functools import cache
from pathlib import Path
from shutil import which
from typing import NamedTuple

from redraft.sandbox import readable_paths

_SECRET = re.compile(rb"token|pass(?:word|phrase)|_auth|//[^/\s]*:[^/\s]*@", re.IGNORECASE)
_XML_COMMENT = re.compile(rb"<!--.*?-->", re.DOTALL)


class Toolchain(NamedTuple):
    environment: dict[str, str]
    readable: list[Path]


def needed_by(names: Collection[str], setup_home: Path | None, *, online: bool) -> Toolchain:
    """For a program and the names of its workspace's files. Offline, packages come from `setup` or the worker's."""
    kinds = {("cargo", "Cargo.toml"): _cargo, ("go", "go.mod"): _go, ("node", "package.json"): _node}
    kinds |= {("mvn", "pom.xml"): _maven, ("uv", "uv.lock"): _uv, ("poetry", "poetry.lock"): _poetry}
    whole = Toolchain({}, [])
    for (name, marker), kind in kinds.items():
        if (name in names or marker in names) and (program := which(name)):
            part = kind(Path(program), setup_home, online)
            whole.environment.update(part.environment)
            whole.readable.extend(readable_paths.real([*readable_paths.program(Path(program)), *part.readable]))
    return whole


def cache_home() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")


def _cargo(program: Path, setup_home: Path | None, online: bool) -> Toolchain:
    owner = program.parents[2] if program.parent.parent.name == ".cargo" else Path.home()
    rustup = Path(os.environ.get("RUSTUP_HOME") or owner / ".rustup")
    environment = {"RUSTUP_HOME": str(rustup), "RUSTUP_AUTO_INSTALL": "0", "CARGO_INCREMENTAL": "0"}
    environment |= {name: os.environ[name] for name in ["RUSTUP_TOOLCHAIN"] if name in os.environ}
    readable = [rustup / "settings.toml", rustup / "toolchains"]
    if online:
        return Toolchain(environment, readable)
    home = _made(setup_home, ".cargo") or Path(os.environ.get("CARGO_HOME") or owner / ".cargo")
    readable += [home / "registry", home / "git", *_without_secrets(home / "config.toml", home / "config")]
    return Toolchain(environment | {"CARGO_HOME": str(home), "CARGO_NET_OFFLINE": "true"}, readable)


def _go(program: Path, setup_home: Path | None, online: bool) -> Toolchain:
    places = _go_places(program)
    root = [Path(places["GOROOT"])] if places.get("GOROOT") else []
    modules = _made(setup_home, "go/pkg/mod") or places.get("GOMODCACHE")
    if online or not modules:
        return Toolchain({}, root)
    return Toolchain({"GOMODCACHE": str(modules), "GOPROXY": "off"}, [*root, Path(modules)])


@cache
def _go_places(program: Path) -> dict[str, str]:
    asked = subprocess.run([program, "env", "-json", "GOROOT", "GOMODCACHE"], cwd="/", capture_output=True, check=False)
    return {} if asked.returncode else dict(json.loads(asked.stdout))


def _node(program: Path, setup_home: Path | None, online: bool) -> Toolchain:
    preload = Path(__file__).resolve().parent / "guest/memory_usage.cjs"
    environment = {"npm_config_update_notifier": "false", "NODE_OPTIONS": f'--require "{preload}"'}
    if online:
        return Toolchain(environment, [preload])
    # Where Corepack keeps pnpm and Yarn.
    usual = cache_home() / "node/corepack"
    corepack = _made(setup_home, ".cache/node/corepack") or Path(os.environ.get("COREPACK_HOME") or usual)
    environment |= {"npm_config_offline": "true"} | ({"COREPACK_HOME": str(corepack)} if corepack.is_dir() else {})
    return Toolchain(environment, [preload, corepack, *_without_secrets(Path("/usr/etc/npmrc"), Path("/etc/npmrc"))])


def _maven(program: Path, setup_home: Path | None, online: bool) -> Toolchain:
    conf = Path("/etc/maven")
    readable = [conf / "m2.conf", conf / "logging", conf / "toolchains.xml", *_without_secrets(conf / "settings.xml")]
    if online:
        return Toolchain({}, readable)
    repository = _made(setup_home, ".m2/repository") or Path.home() / ".m2/repository"
    return Toolchain({"MAVEN_OPTS": f"-Dmaven.repo.local={repository}"}, [*readable, repository])


def _uv(program: Path, setup_home: Path | None, online: bool) -> Toolchain:
    return Toolchain({} if online else {"UV_NO_SYNC": "1"}, [])


def _poetry(program: Path, setup_home: Path | None, online: bool) -> Toolchain:
    return Toolchain({"POETRY_VIRTUALENVS_IN_PROJECT": "true"}, [])


def _without_secrets(*settings: Path) -> list[Path]:
    """A tool may not start without its settings. Its credentials have a file of their own, as a rule."""
    files = filter(readable_paths.can_read, settings)
    return [file for file in files if not _SECRET.search(_XML_COMMENT.sub(b"", file.read_bytes()))]


def _made(setup_home: Path | None, path: str) -> Path | None:
    return setup_home / path if setup_home and (setup_home / path).is_dir() else None
