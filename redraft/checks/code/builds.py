"""A job's `setup`: what its commands make of the original files, built once on each worker and kept."""

import fcntl
import json
import os
import posixpath
import re
import shutil
import sys
import tempfile
import time
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from redraft.checks.code.programs import environment_in, with_program, with_toolchains
from redraft.checks.code.registries import outage_in, with_registries, without_credentials
from redraft.checks.context import CheckContext
from redraft.sandbox import process
from redraft.sandbox.changes import ReadWatcher
from redraft.sandbox.copy import Copy
from redraft.sandbox.guest.scratch import remove
from redraft.sandbox.process import Launch, past_limit
from redraft.sandbox.toolchains import cache_home
from redraft.schemas.check_spec import has_pytest, split_command
from redraft.schemas.errors import Blocked, Permanent, Transient
from redraft.schemas.text import digest, exit_status, one_line
from redraft.workspace.files import Workspace, backdate_if_compiled, folders_of
from redraft.workspace.guard import Guard
from redraft.workspace.patterns import FixedPatterns
from redraft.workspace.protected_files import DEPENDENCY_LISTS

SECONDS = 1_800
KEPT_DAYS = 30

_MEMORY_MB = 8_192
_FILE_BYTES = 4 * 2**30
_USES_PIP = re.compile(r"(?:^| )pip[\d.]* install ")
# A tool heeds these if they are there, so a new one matters though no build has read it.
_TOOL_SETTINGS = FixedPatterns(
    """
    .npmrc .yarnrc .yarnrc.yml pnpm-workspace.yaml .pnpmfile.cjs npm-shrinkwrap.json
    uv.toml poetry.toml .python-version go.work **/.cargo/config.toml rust-toolchain*
    """
)
# These refuse to build outside a repository.
_VERSION_FROM_GIT = re.compile(r"setuptools[-_]scm|hatch-vcs")
_EMPTY_REPOSITORY = [
    ["git", "init", "--quiet"],
    ["git", "-c", "user.name=redraft", "-c", "user.email=redraft@localhost", "commit", "--allow-empty", "-m", "Setup"],
]
_ERROR = re.compile(r"^\W{0,3}(?:npm )?\w*err(?:or\b|_)", re.IGNORECASE | re.MULTILINE)


@dataclass(frozen=True)
class Build:
    place: Path

    @property
    def folder(self) -> Path:
        """The original files, with all that the commands have added."""
        return self.place / "workspace"

    @property
    def home(self) -> Path:
        return self.place / "tmp"

    @property
    def record(self) -> Path:
        """Written last, and touched at each use."""
        return self.place / "built.json"

    def fits(self, workspace: Workspace) -> bool:
        record = json.loads(self.record.read_text())
        is_read_alike = all(workspace.digest_of(path) == before for path, before in record["read"].items())
        return is_read_alike and _neighbours(workspace, record["read"]) == record.get("neighbours")

    def copy_products(self, copy: Copy) -> None:
        """All but installed packages, which are lent in place. A check may write to these."""
        record, now = json.loads(self.record.read_text()), time.time()
        for path in record.get("folders", []):
            with suppress(FileExistsError, NotADirectoryError):
                (copy.folder / path).mkdir(parents=True)
        for path in record["made"]:
            if not os.path.lexists(target := copy.folder / path):
                target.parent.mkdir(parents=True, exist_ok=True)
                shutil.copy2(self.folder / path, target, follow_symlinks=False)
                os.utime(target, (now, now), follow_symlinks=False)
                if not target.is_symlink():
                    backdate_if_compiled(target)
        # So `make` remakes what depends on the answer, but fetches nothing again.
        copy.date_edits(now + 0.001)


def build_for(context: CheckContext, python: str | None, readable: list[Path]) -> Build:
    """The one that was built from files like these, or else a new one. `python` is what it starts from."""
    job, workspace, python = context.job, context.workspace, python or sys.executable
    assert workspace
    lists = workspace.select("dependency lists", DEPENDENCY_LISTS.match_file)
    settings = workspace.select("tool settings", _TOOL_SETTINGS.match_file)
    hidden = Guard(job, workspace).hidden_files()
    commands = _commands(job.setup, python, needs_pytest=has_pytest(job.check))
    if _VERSION_FROM_GIT.search("".join(workspace.text(name) or "" for name in ("pyproject.toml", "setup.py"))):
        commands = [*_EMPTY_REPOSITORY, *commands]
    given = [
        str(context.settings.home),
        python,
        commands,
        sorted(hidden),
        [(path, workspace.digest_of(path)) for path in sorted({*lists, *settings})],
    ]
    cache = _cache_root() / digest(json.dumps(given))[:16]
    if not (build := _find(cache, workspace)):
        with _locked(cache, context):
            build = _find(cache, workspace) or _build(
                context, cache, commands, Launch([], cache, SECONDS, python, readable=readable)
            )
    build.record.touch()
    return build


def _cache_root() -> Path:
    """Not in Redraft's home: that often lies in the user's repository, whose settings tools would find above them."""
    return cache_home().resolve() / "redraft/builds"


def _commands(setup: list[str], python: str, *, needs_pytest: bool) -> list[list[str]]:
    commands = list(map(split_command, setup))
    if not any(map(_USES_PIP.search, setup)) or any({"venv", "virtualenv", "sync"} & {*words} for words in commands):
        return commands
    # Pip needs somewhere to install to.
    pytest = [["python", "-m", "pip", "install", "pytest"]] if needs_pytest else []
    return [[python, "-m", "venv", ".venv"], *commands, *pytest]


def _find(cache: Path, workspace: Workspace) -> Build | None:
    builds = (Build(record.parent) for record in cache.glob("*/built.json"))
    return next((build for build in builds if build.fits(workspace)), None)


@contextmanager
def _locked(cache: Path, context: CheckContext) -> Iterator[None]:
    """Against this worker's other checks, and other workers on this machine."""
    try:
        _cache_root().mkdir(mode=0o700, parents=True, exist_ok=True)
        cache.mkdir(exist_ok=True)
    except OSError as error:
        raise Blocked(f"`setup` cannot build in {_cache_root()}: {error.strerror}; set XDG_CACHE_HOME") from None
    try:
        with context.deadline.waiting(), (cache / "lock").open("w") as lock:
            while True:
                with suppress(BlockingIOError):
                    fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    break
                context.deadline.allow(0)
                context.deadline.sleep(0.2)
            yield
    finally:
        context.deadline.allow(context.timeout)


def _build(context: CheckContext, cache: Path, commands: list[list[str]], launch: Launch) -> Build:
    workspace = context.workspace
    assert workspace
    _discard_unused(cache)
    build = Build(Path(tempfile.mkdtemp(dir=cache)))
    try:
        paths = workspace.manifest.keys() - Guard(context.job, workspace).hidden_files()
        for folder in sorted({"", *folders_of(paths)}):
            (build.folder / folder).mkdir()
        workspace.write_to(build.folder, paths)
        launch = replace(launch, folder=build.folder, memory_mb=_MEMORY_MB, file_bytes=_FILE_BYTES)
        launch = with_registries(launch, build.home, context.job.setup)
        with closing(ReadWatcher(build.folder, paths)) as reads:
            for command in commands:
                _run(context, replace(launch, command=command))
            read = {path: workspace.digest_of(path) for path in reads.take()}
        record = {"read": read, "neighbours": _neighbours(workspace, read), **_products(build, workspace)}
        (draft := build.place / "draft").write_text(json.dumps(record))
        draft.replace(build.record)
    except BaseException:
        remove(build.place)
        raise
    return build


def _neighbours(workspace: Workspace, files: Iterable[str]) -> list[str]:
    """What else is in these files' folders. A command that took `rules/*` would take a new one too."""
    folders = {posixpath.dirname(file) for file in files if not DEPENDENCY_LISTS.match_file(file)}
    paths = workspace.manifest.keys() | folders_of(workspace.manifest)
    return sorted(path for path in paths if posixpath.dirname(path) in folders)


def _run(context: CheckContext, launch: Launch) -> None:
    environment = environment_in(launch.folder)
    tools = [*([environment / "bin"] if environment else []), launch.folder / "node_modules/.bin"]
    context.deadline.allow(launch.seconds)
    name = f"setup: `{one_line(' '.join(launch.command), 100)}`"
    try:
        launch = with_program(with_toolchains(replace(launch, tools=tools), context))
        completed = process.run(launch, context.settings, context.deadline)
    except Permanent as error:
        raise Permanent(f"setup: {error}") from None
    if completed.exceeded or completed.status:
        why = past_limit(completed, launch, name) or f"{name} ended with {exit_status(completed.status)}:"
        output = without_credentials(completed.output).strip()
        told = _gist(output)
        # Those words may be a warning that it got past, so its error is told too. A limit would only be met again.
        if not completed.exceeded and (outage := outage_in(output)):
            raise Transient(f"{name} could not reach a server ({outage}): {told}")
        remedy = " If it needs that path, list it under the check's `readable`." * ("permission denied" in told.lower())
        raise Permanent(f"{why} {told}{remedy}")


def _gist(output: str) -> str:
    """Node, npm and Maven give the cause first, and end with a stack or with advice."""
    first = _ERROR.search(output)
    if not first or len(output) - first.start() <= 350:
        return one_line(output[-350:], 350)
    return f"{one_line(output[first.start() :], 200)} {one_line(output[-150:], 150)}"


def _products(build: Build, workspace: Workspace) -> dict[str, list[str]]:
    """The new files, and the empty folders."""
    made, empty = list[str](), list[str]()
    for parent, folders, files in os.walk(build.folder):
        here = Path(parent)
        if not (folders or files):
            empty.append(str(here.relative_to(build.folder)))
        links = [name for name in folders if (here / name).is_symlink()]
        folders[:] = [
            name
            for name in folders
            if name not in ("node_modules", "__pycache__", ".git") and not (here / name / "pyvenv.cfg").exists()
        ]
        paths = (str((here / name).relative_to(build.folder)) for name in (*files, *links))
        made += (path for path in paths if path not in workspace.manifest)
    return {"made": made, "folders": empty}


def _discard_unused(cache: Path) -> None:
    """Old builds, and in the cache that we have locked, those whose worker died."""
    for record in _cache_root().glob("*/*/built.json"):
        with suppress(FileNotFoundError):
            if record.stat().st_mtime < time.time() - KEPT_DAYS * 86_400:
                record.unlink()
                remove(record.parent)
    for place in cache.glob("*/"):
        if place.is_dir() and not Build(place).record.exists():
            remove(place)
