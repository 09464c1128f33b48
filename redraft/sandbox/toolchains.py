"""What Cargo, Go and Node need from the worker's home, which a check does not get."""

import json
import os
import subprocess
from collections.abc import Collection
from functools import cache
from pathlib import Path
from shutil import which
from typing import NamedTuple

from redraft.sandbox import readable_paths


class Toolchain(NamedTuple):
    environment: dict[str, str]
    readable: list[Path]


def needed_by(names: Collection[str], setup_home: Path | None, *, online: bool) -> Toolchain:
    """For a program and the names of its workspace's files. Offline, packages come from `setup` or the worker's."""
    kinds = {("cargo", "Cargo.toml"): _cargo, ("go", "go.mod"): _go, ("node", "package.json"): _node}
    whole = Toolchain({}, [])
    for (name, marker), kind in kinds.items():
        if (name in names or marker in names) and (program := which(name)):
            part = kind(Path(program), setup_home, online)
            whole.environment.update(part.environment)
            whole.readable.extend(readable_paths.real([*readable_paths.program(Path(program)), *part.readable]))
    return whole


def _cargo(program: Path, setup_home: Path | None, online: bool) -> Toolchain:
    owner = program.parents[2] if program.parent.parent.name == ".cargo" else Path.home()
    rustup = Path(os.environ.get("RUSTUP_HOME") or owner / ".rustup")
    environment = {"RUSTUP_HOME": str(rustup), "RUSTUP_AUTO_INSTALL": "0", "CARGO_INCREMENTAL": "0"}
    environment |= {name: os.environ[name] for name in ["RUSTUP_TOOLCHAIN"] if name in os.environ}
    readable = [rustup / "settings.toml", rustup / "toolchains"]
    if online:
        return Toolchain(environment, readable)
    home = _made(setup_home, ".cargo") or Path(os.environ.get("CARGO_HOME") or owner / ".cargo")
    # Cargo does not start without its settings. Its credentials have a file of their own, as a rule.
    settings = [file for file in (home / "config.toml", home / "config") if file.is_file()]
    readable += [home / "registry", home / "git", *(file for file in settings if b"token" not in file.read_bytes())]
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
    return Toolchain(environment | ({} if online else {"npm_config_offline": "true"}), [preload])


def _made(setup_home: Path | None, path: str) -> Path | None:
    return setup_home / path if setup_home and (setup_home / path).is_dir() else None
