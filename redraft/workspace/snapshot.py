"""Reading a user's folder into a manifest, and what stays behind."""

import logging
import os
import re
import stat
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from enum import StrEnum
from pathlib import Path

from pathspec import GitIgnoreSpec

from redraft.schemas.errors import InputError, SetupError
from redraft.schemas.text import digest, storable
from redraft.workspace.files import Entry, Manifest, folders_of
from redraft.workspace.git import git
from redraft.workspace.patterns import compile_patterns, tidy

log = logging.getLogger("redraft")

MAX_FILES = 50_000
MAX_FILE_BYTES = 50 * 2**20
MAX_BYTES = 500 * 2**20

_HISTORY = (".git", ".hg", ".svn")
_IGNORE_FILES = (".git/info/exclude", ".gitignore")
_CACHES = compile_patterns(["__pycache__/", "*.pyc", ".*_cache/", ".hypothesis/", ".tox/", ".nox/", ".DS_Store"])
SECRETS = compile_patterns(
    """
    .env .env.* *.env .envrc !.env.example !.env.sample !.env.template
    *.pem *.key *.p12 *.pfx *.jks *.keystore id_rsa* id_dsa* id_ecdsa* id_ed25519*
    .ssh/ .aws/ .gnupg/ .netrc .npmrc .pypirc .pgpass .git-credentials
    """.split()  # noqa: SIM905
)
# How a results file starts. One from an earlier run holds answers, whatever --out says today.
RESULTS_START = re.compile(rb'\{"id": (?:null|".*?"), "job_id": "[0-9a-f]{32}", "batch": ')

_Ignores = list[tuple[Path, GitIgnoreSpec]]


class Exclusion(StrEnum):
    """Why something stays behind."""

    IGNORED = "git ignores it"
    SECRET = "it may hold a secret"
    CACHE = "it is a cache"
    HISTORY = "it is version control's own"
    ENVIRONMENT = "it is a virtual environment, which checks use in place"
    OWN = "it is Redraft's own"
    OUTSIDE = "it is a link that leaves the folder"
    SPECIAL = "it is no regular file"


def snapshot(folder: Path, exclude: Collection[Path], include: Collection[str] = ()) -> Manifest:
    """List a folder's files. `exclude` holds resolved paths of Redraft's own files, and `include` patterns."""
    manifest: Manifest = {}
    total = 0
    with _reading(folder):
        for path in (path for path, reason in _Walk(folder, exclude, include) if not reason):
            if storable(path) != path:
                name = os.fsencode(folder / path)
                raise InputError(f"the name {name!r} is not UTF-8; rename it or list it in .gitignore")
            manifest[path] = _describe(folder / path)
            total += manifest[path].size
            if len(manifest) > MAX_FILES or total > MAX_BYTES:
                raise InputError(
                    f"the workspace {folder} holds more than {MAX_FILES:,} files or {MAX_BYTES >> 20} MB; "
                    "name a smaller folder, or list what the job does not need in its .gitignore"
                )
    return dict(sorted(manifest.items()))


def left_behind(folder: Path, exclude: Collection[Path] = (), include: Collection[str] = ()) -> dict[str, Exclusion]:
    """What a snapshot lacks, and why. A folder that stays behind whole is one path, with a slash at its end."""
    with _reading(folder):
        return dict(sorted((storable(path), reason) for path, reason in _Walk(folder, exclude, include) if reason))


def content_of(file: Path) -> bytes:
    """A file's bytes; for a link its target, made relative so that it holds in a copy."""
    if file.is_symlink():
        return os.fsencode(os.path.relpath(os.path.realpath(file), file.parent))
    return file.read_bytes()


@contextmanager
def _reading(folder: Path) -> Iterator[None]:
    if not folder.is_dir():
        raise InputError(f"the workspace {folder} is not a folder")
    try:
        yield
    except OSError as error:
        raise InputError(f"cannot read {error.filename} in the workspace: {error.strerror}") from None


class _Walk:
    """Each path under a folder, with the reason why it stays behind if it does."""

    def __init__(self, top: Path, exclude: Collection[Path], include: Collection[str]):
        self._top, self._exclude, self._outputs = top, exclude, _our_outputs()
        self._tracked = _tracked(top)
        self._tracked |= folders_of(self._tracked)
        patterns = list(map(tidy, include))
        self._included = compile_patterns(patterns)
        # `config/` must not bring a key that lies in it: only a pattern that itself looks like a secret's name does.
        self._included_secrets = compile_patterns(p for p in patterns if p[:1] == "!" or SECRETS.match_file(p))
        self._starts = [_fixed_start(pattern) for pattern in patterns if pattern[:1] != "!"]

    def __iter__(self) -> Iterator[tuple[str, Exclusion | None]]:
        return self._walk(self._top, _ignores_above(self._top), None)

    def _walk(
        self, folder: Path, ignores: _Ignores, inherited: Exclusion | None
    ) -> Iterator[tuple[str, Exclusion | None]]:
        ignores = [*ignores, *_read_ignores(folder, *_IGNORE_FILES)]
        for found in list(os.scandir(folder)):
            child, slash = folder / found.name, "/" * found.is_dir(follow_symlinks=False)
            path = _below(self._top, child)
            # What holds unless git tracks it or the job includes it.
            usual = _usual_reason(child, slash, ignores, inherited)
            if reason := self._barred(child):
                yield path + slash, reason
            elif not slash:
                is_wanted = not usual or path in self._tracked or self._is_included(path, usual)
                yield path, self._unfit(child) if is_wanted else usual
            elif not usual or path in self._tracked:
                yield from self._walk(child, ignores, usual)
            else:
                inside = list(self._walk(child, ignores, usual)) if self._may_hold_included(path, usual) else []
                yield from [(path + slash, usual)] if all(why for _, why in inside) else inside

    def _barred(self, child: Path) -> Exclusion | None:
        if child in self._exclude or child.name == ".redraft":
            return Exclusion.OWN
        return Exclusion.HISTORY if child.name in _HISTORY else None

    def _is_included(self, path: str, reason: Exclusion) -> bool:
        patterns = {Exclusion.IGNORED: self._included, Exclusion.SECRET: self._included_secrets}.get(reason)
        return bool(patterns and patterns.match_file(path))

    def _may_hold_included(self, path: str, reason: Exclusion) -> bool:
        if reason not in (Exclusion.IGNORED, Exclusion.SECRET) or not os.access(self._top / path, os.R_OK | os.X_OK):
            return False
        # Installed packages are lent in place, and `*.so` is not meant for them.
        starts = filter(None, self._starts) if path.endswith("node_modules") else self._starts
        return any(start.startswith(f"{path}/") or f"{path}/".startswith(start) for start in starts)

    def _unfit(self, file: Path) -> Exclusion | None:
        status = file.lstat()
        if stat.S_ISLNK(status.st_mode):
            return None if Path(os.path.realpath(file)).is_relative_to(self._top) else Exclusion.OUTSIDE
        if not stat.S_ISREG(status.st_mode):
            return Exclusion.SPECIAL
        with file.open("rb") as opened:
            is_ours = (status.st_dev, status.st_ino) in self._outputs or RESULTS_START.match(opened.read(1000))
        return Exclusion.OWN if is_ours else None


def _usual_reason(child: Path, slash: str, ignores: _Ignores, inherited: Exclusion | None) -> Exclusion | None:
    if slash and os.path.exists(child / "pyvenv.cfg"):  # noqa: PTH110 - Path.exists raises for a locked folder.
        return Exclusion.ENVIRONMENT
    if _CACHES.match_file(child.name + slash):
        return Exclusion.CACHE
    if SECRETS.match_file(child.name + slash):
        return Exclusion.SECRET
    return inherited or (Exclusion.IGNORED if _ignored(child, slash, ignores) else None)


def _repository_of(folder: Path) -> Path | None:
    return next((ancestor for ancestor in (folder, *folder.parents) if (ancestor / ".git").exists()), None)


def _tracked(folder: Path) -> set[str]:
    try:
        return set(os.fsdecode(git(folder, "ls-files", "-z", "--recurse-submodules").stdout).split("\0")[:-1])
    except SetupError as error:
        if _repository_of(folder):
            log.warning("Checks will lack the files in %s that .gitignore lists, even tracked ones: %s", folder, error)
        return set()


def _git_says(folder: Path, *args: str) -> str:
    """Nothing outside a repository, or without git."""
    try:
        return os.fsdecode(git(folder, *args).stdout)
    except SetupError:
        return ""


def _fixed_start(pattern: str) -> str:
    """What every path that a pattern matches starts with."""
    return re.split(r"[*?\[\\]", pattern.lstrip("/"))[0] if "/" in pattern.rstrip("/") else ""


def _describe(file: Path) -> Entry:
    status = file.lstat()
    if stat.S_ISLNK(status.st_mode):
        return Entry(digest(content_of(file)), 0, "link")
    if status.st_size > MAX_FILE_BYTES:
        raise InputError(f"{file} is larger than {MAX_FILE_BYTES >> 20} MB; untrack it and list it in .gitignore")
    content = file.read_bytes()
    return Entry(digest(content), len(content), "executable" if status.st_mode & stat.S_IXUSR else "file")


def _our_outputs() -> set[tuple[int, int]]:
    """The files to which the shell has sent this process's output."""
    try:
        return {(status.st_dev, status.st_ino) for status in map(os.fstat, (1, 2))}
    except OSError:
        return set()


def _below(folder: Path, path: Path) -> str:
    """As `relative_to`, which is too slow to ask of every file."""
    return "/".join(path.parts[len(folder.parts) :])


def _ignores_above(folder: Path) -> _Ignores:
    """The rules of the repository that `folder` lies in, unless they ignore the folder itself."""
    if not (top := _repository_of(folder)):
        return []
    ignores = _read_ignores(top, *_ignore_files_elsewhere(top))
    for ancestor in reversed(folder.parents):
        ignores += _read_ignores(ancestor, *_IGNORE_FILES) if ancestor.is_relative_to(top) else []
    return [] if top != folder and _ignored(folder, "/", ignores) else ignores


def _ignore_files_elsewhere(repository: Path) -> list[str]:
    """The user's own for all repositories, and that which a worktree shares with its origin."""
    usual = f"{os.environ.get('XDG_CONFIG_HOME') or '~/.config'}/git/ignore"
    users = _git_says(repository, "config", "--type=path", "--default", usual, "core.excludesFile")
    return [*users.splitlines(), *_git_says(repository, "rev-parse", "--git-path", "info/exclude").splitlines()]


def _read_ignores(folder: Path, *names: str) -> _Ignores:
    files = [folder / name for name in names if (folder / name).is_file()]
    lines = [line for file in files for line in file.read_text("utf-8-sig", "replace").splitlines()]
    return [(folder, compile_patterns(filter(_is_pattern, lines)))] if lines else []


def _is_pattern(line: str) -> bool:
    """Git passes over a malformed line, and so do we."""
    try:
        compile_patterns([line])
    except InputError:
        return False
    return True


def _ignored(path: Path, slash: str, ignores: _Ignores) -> bool:
    # The nearest file that says anything about a path decides.
    for base, patterns in reversed(ignores):
        ruling = patterns.check_file(_below(base, path) + slash).include
        if ruling is not None:
            return ruling
    return False
