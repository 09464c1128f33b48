"""Running one command or one test run: confined, limited, and with nothing left of it afterwards."""

import json
import os
import secrets
import select
import socket
import sys
import tempfile
import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from redraft.sandbox import readable_paths, runners
from redraft.sandbox.guest import boot, causes
from redraft.sandbox.guest.runner import RUN, STOP
from redraft.sandbox.guest.scratch import remove
from redraft.sandbox.runners import Runner
from redraft.sandbox.space import require_disk_space
from redraft.schemas.deadline import Deadline
from redraft.schemas.errors import Blocked, Permanent, SetupError
from redraft.settings import Settings

MEMORY_MB = 2_048
MAX_PROCESSES = 128
MAX_FILE_BYTES = 256 * 2**20
MAX_OUTPUT_BYTES = 64 * 2**20

SHARED_LOOPBACK = "this machine allows no network namespace, so `network: loopback` also reaches its own local services"


@dataclass(frozen=True)
class Launch:
    # A program and its arguments; for pytest, only pytest's arguments.
    command: Sequence[str]
    # A fresh copy, whose parent is scratch space.
    folder: Path
    seconds: float
    python: str = sys.executable
    # What runs in place of a program, and keeps a record: pytest, or a snippet of Python from standard input.
    guest: Literal["pytest", "snippet"] | None = None
    # Test files to run in place of those that the arguments name.
    only: Sequence[str] = ()
    # Asks for the lines that failing tests execute: those with one of these in their names, or else any.
    traced: Sequence[str] | None = None
    stdin: str = ""
    network: bool | Literal["loopback"] = False
    # These win over the usual variables. PYTHONPATH is relative to the copy.
    environment: Mapping[str, str] = field(default_factory=dict)
    memory_mb: int = MEMORY_MB
    file_bytes: int = MAX_FILE_BYTES
    # Of the output's start, and again of its end.
    kept_bytes: int = 100_000
    # The folder that the copy was made from. It stays out of reach, and imports from it go to the copy.
    original: Path | None = None
    # The paths in which the copy differs from it.
    edited: Collection[str] = ()
    # Folders to put first on the PATH.
    tools: Sequence[Path] = ()
    readable: Sequence[Path] = ()

    @property
    def home(self) -> Path:
        """Its $HOME and its $TMPDIR."""
        return self.folder.parent / "tmp"


@dataclass(frozen=True)
class CompletedRun:
    status: int
    # Standard output and error together. Paths here and in the events are relative to the copy.
    output: str
    # The limit that stopped the run: time, memory, processes or output.
    exceeded: str | None
    events: list[dict[str, Any]]
    # Whether anything but the recorder wrote to the record.
    forged: bool
    isolation: str


class NoSandbox(Blocked):
    def __init__(self, cause: str):
        super().__init__(
            f"there is no sandbox for a model's code here: {cause}. "
            "To run that code with all of your own rights, pass --sandbox none or set REDRAFT_SANDBOX=none"
        )
        self.cause = cause


def new_folder() -> Path:
    """An empty folder for a launch, alone in its scratch space."""
    folder = Path(tempfile.mkdtemp(prefix="redraft-")).resolve() / "workspace"
    folder.mkdir()
    return folder


@contextmanager
def scratch_folder() -> Iterator[Path]:
    folder = new_folder()
    try:
        yield folder
    finally:
        remove(folder.parent)


def require(settings: Settings) -> str:
    """Try the sandbox out, and name the isolation that checks will get. Raises SetupError where there is none."""
    with scratch_folder() as folder:
        try:
            completed = run(Launch([sys.executable, "-S", "-c", ""], folder, seconds=60), settings, Deadline())
        except Blocked as error:
            raise SetupError(str(error)) from None
        except Permanent as error:
            raise SetupError(str(NoSandbox(str(error)))) from None
    if completed.status:
        raise SetupError(str(NoSandbox(f"Python does not start in it: {completed.output[-300:].strip()}")))
    return completed.isolation


def caveats() -> list[str]:
    """Where this kernel's sandbox falls short of others."""
    abi = _landlock_version()
    from redraft.sandbox import landlock

    with runners.borrow(sys.executable, ("sandbox", "loopback"), Deadline()) as runner:
        shared = [] if runner.has_own_network else [SHARED_LOOPBACK]
    return [
        *(caveat for since, caveat in landlock.CAVEATS.items() if abi < since),
        *shared,
        *filter(None, [why_noexec()]),
    ]


def why_noexec() -> str | None:
    """What to tell a person, if a program cannot run from a scratch folder."""
    if os.statvfs(folder := tempfile.gettempdir()).f_flag & getattr(os, "ST_NOEXEC", 0):
        return f"{folder} is mounted noexec, so a workspace's own programs cannot run; set TMPDIR to another folder"
    return None


def _landlock_version() -> int:
    if sys.platform != "linux" or os.uname().machine not in ("x86_64", "aarch64"):
        raise NoSandbox("it needs Linux 5.13 or later, on x86-64 or ARM64")
    from redraft.sandbox import landlock, seccomp

    abi = landlock.version()
    if not abi or not seccomp.is_available():
        raise NoSandbox(f"this kernel, or the container, offers no {'seccomp' if abi else 'Landlock'}")
    return abi


def run(launch: Launch, settings: Settings, deadline: Deadline) -> CompletedRun:
    abi = _landlock_version() if settings.sandbox != "none" else None
    wanted = {"sandbox": abi, "loopback": abi and launch.network == "loopback", "pytest": launch.guest == "pytest"}
    purposes = tuple(purpose for purpose, is_wanted in wanted.items() if is_wanted)
    scratch, seal = launch.folder.parent, secrets.token_hex(8)
    for folder in (launch.home, scratch / "shm"):
        folder.mkdir(exist_ok=True)
    (scratch / "stdin").write_text(launch.stdin, "utf-8", "replace")
    known_causes = causes.known(launch.file_bytes, confined=bool(abi))
    with runners.borrow(launch.python, purposes, deadline) as runner, ExitStack() as stack:
        output, record = (stack.enter_context(closing(_Pipe(kept))) for kept in (launch.kept_bytes, MAX_OUTPUT_BYTES))
        network = _network(launch, runner)
        with ExitStack() as sent:
            config, ruleset = _runner_config(launch), []
            if abi:
                from redraft.sandbox import landlock, seccomp

                config |= seccomp.config(abi, network=network)
                rules = landlock.ruleset(abi, **_access(launch, runner, settings), network=network == "open")
                ruleset = [sent.enter_context(rules)]
            task = _task(launch, runner, seal) | {"causes": known_causes}
            files = [_as_file(message, scratch, sent) for message in (config, task)]
            stdin = sent.enter_context((scratch / "stdin").open("rb")).fileno()
            socket.send_fds(runner.socket, [RUN], [*files, stdin, output.inlet, record.inlet, *ruleset])
        exceeded = _wait(runner, [output, record], launch.seconds, deadline)
        reply = runner.read()
        # Everything that could write is dead by now.
        while output.take() | record.take():
            pass

    stage, _, cause = reply["error"].partition(": ")
    if stage == "confine":
        raise NoSandbox(f"the kernel refused it ({cause})")
    if stage:
        raise Permanent(f"cannot run {launch.command[0].removeprefix(f'{launch.folder}/')}: {cause}")
    inside = f"{launch.folder}/"
    text, lines = (
        pipe.text().replace(f"file://{prefix}", "").replace(prefix, "")
        for pipe, prefix in ((output, inside), (record, json.dumps(inside)[1:-1]))
    )
    if reply["status"]:
        require_disk_space(scratch, text + lines, launch.file_bytes)
        text += causes.of(text, known_causes)
    events, forged = _unseal(lines, seal)
    opened = {"closed": "", "open": ", network"}.get(network, f", {network}")
    isolation = f"landlock {abi}, seccomp{opened}" if abi else "none"
    return CompletedRun(reply["status"], text, exceeded or reply.get("exceeded"), events, forged, isolation)


def past_limit(completed: CompletedRun, launch: Launch, subject: str) -> str | None:
    return {
        "time": f"{subject} did not finish in {launch.seconds:g} s. Look for an endless loop.",
        "memory": f"{subject} used more than {launch.memory_mb:,} MB of memory, its `memory_mb`.",
        "processes": f"{subject} started more than {MAX_PROCESSES} processes, or too many threads.",
        "output": f"{subject} printed more than {MAX_OUTPUT_BYTES >> 20} MB.",
    }.get(completed.exceeded or "")


def _network(launch: Launch, runner: Runner) -> str:
    if launch.network == "loopback":
        return "loopback" if runner.has_own_network else "shared loopback"
    return "open" if launch.network else "closed"


def _runner_config(launch: Launch) -> dict[str, Any]:
    """For the runner."""
    scratch = launch.folder.parent
    return {
        "scratch": str(scratch),
        "writable": [str(path) for path in (launch.folder, launch.home, scratch / "shm")],
        "shared_memory": str(scratch / "shm"),
        "memory_bytes": launch.memory_mb * 2**20,
        "processes": MAX_PROCESSES,
        "file_bytes": launch.file_bytes,
    }


def _task(launch: Launch, runner: Runner, seal: str) -> dict[str, Any]:
    """For the runner's child."""
    home, roots = str(launch.home), _import_roots(launch, runner)
    path = [*map(str, launch.tools), str(Path(launch.python).parent), os.environ.get("PATH", os.defpath)]
    environment = runners.ENVIRONMENT | {"PATH": os.pathsep.join(path), "HOME": home, "TMPDIR": home}
    # In a container, the user's id often has no name but this.
    environment |= {name: os.environ[name] for name in ("USER", "LOGNAME") if name in os.environ}
    environment |= launch.environment
    return {
        "command": launch.command,
        "guest": launch.guest,
        "only": launch.only,
        "traced": launch.traced,
        "folder": str(launch.folder),
        "edited": list(launch.edited),
        "roots": roots,
        "originals": [str(e) for e in runner.outside_entries if launch.original and e.is_relative_to(launch.original)],
        # A fork has read these already, or was set up without them.
        "starts_cold": bool(launch.environment.keys() - {"PYTHONPATH"}),
        "environment": environment | ({"PYTHONPATH": os.pathsep.join(roots)} if roots else {}),
        "seal": seal,
    }


def _import_roots(launch: Launch, runner: Runner) -> list[str]:
    """The folders of the copy that must come first, for its code to be imported rather than an installed original."""
    copy, original = launch.folder, launch.original
    named = [copy / entry for entry in launch.environment.get("PYTHONPATH", "").split(os.pathsep) if entry]
    if not original:
        return list(map(str, named))
    roots = named + [
        copy / entry.relative_to(original) for entry in runner.outside_entries if entry.is_relative_to(original)
    ]
    for name, path in runner.packages.items():
        if path.is_relative_to(original):
            place = copy / path.relative_to(original)
            if place.name != name:
                # The package has another name than its folder.
                link = copy.parent.joinpath("packages", *name.split("."))
                link.parent.mkdir(parents=True, exist_ok=True)
                with suppress(FileExistsError):
                    link.symlink_to(place)
            roots.append(place.parent if place.name == name else copy.parent / "packages")
    for project, modules in runner.local_installs.items():
        if project.is_relative_to(original):
            roots += _source_root(launch, project, copy / project.relative_to(original), modules)
    if not (copy / "src/__init__.py").exists() and any(copy.glob("src/*/__init__.py")):
        roots.append(copy / "src")
    return list(dict.fromkeys(map(str, roots)))


def _source_root(launch: Launch, original: Path, project: Path, modules: list[str]) -> list[Path]:
    """Of a project that is installed too. If its build added modules, it is imported as built until it is edited."""
    tops = {module.partition("/")[0] for module in modules}
    # Any other folder counts only if there is no doubt, and none that an answer has made.
    found = [file.relative_to(original).parts[0] for module in modules[:1] for file in original.glob(f"*/{module}")]
    for root in (project / folder for folder in ("src", "lib", "python", "", *(found if len(found) == 1 else []))):
        is_edited = any((launch.folder / path).is_relative_to(root / top) for path in launch.edited for top in tops)
        if is_edited or (modules and all((root / module).exists() for module in modules)):
            return [root]
    return []


def _access(launch: Launch, runner: Runner, settings: Settings) -> dict[str, list[Path]]:
    scratch = launch.folder.parent
    private = [settings.home, *settings.database_files, scratch.parent, *([launch.original] if launch.original else [])]
    code = [path for path in runner.outside_code if not (launch.original and path.is_relative_to(launch.original))]
    wanted = dict.fromkeys([*readable_paths.system(), *runner.installation, *code, *launch.readable, boot.FOLDER])
    return {
        "readable": [scratch, *readable_paths.without(wanted, private)],
        "listable": [entry for entry in runner.outside_entries if not any(p.is_relative_to(entry) for p in private)],
        "writable": [launch.folder, launch.home],
    }


def _as_file(message: dict[str, Any], scratch: Path, stack: ExitStack) -> int:
    file = stack.enter_context(tempfile.TemporaryFile(dir=scratch))  # noqa: SIM115
    file.write(json.dumps(message).encode())
    file.seek(0)
    return file.fileno()


class _Pipe:
    """Keeps the start and the end of what is written to it."""

    def __init__(self, kept_bytes: int):
        self.outlet, self.inlet = os.pipe()
        os.set_blocking(self.outlet, False)
        self.total = 0
        self._kept, self._data = kept_bytes, bytearray()

    def close(self) -> None:
        os.close(self.outlet)
        os.close(self.inlet)

    def take(self) -> bool:
        try:
            chunk = os.read(self.outlet, 2**16)
        except BlockingIOError:
            return False
        self.total += len(chunk)
        self._data += chunk
        del self._data[self._kept : -self._kept]
        return self.total <= 2 * MAX_OUTPUT_BYTES

    def text(self) -> str:
        gap = b"\n[...]\n" if self.total > len(self._data) else b""
        return (self._data[: self._kept] + gap + self._data[self._kept :]).decode(errors="replace")


def _wait(runner: Runner, pipes: list[_Pipe], seconds: float, deadline: Deadline) -> str | None:
    """Until the runner has something to say. Returns the limit for which the run was stopped, if it was."""
    ends_at = time.monotonic() + seconds
    events = select.poll()
    for descriptor in (runner.socket.fileno(), *(pipe.outlet for pipe in pipes)):
        events.register(descriptor, select.POLLIN)
    while runner.socket.fileno() not in dict(events.poll(50)):
        deadline.raise_if_abandoned()
        for pipe in pipes:
            pipe.take()
        flooded = any(pipe.total > MAX_OUTPUT_BYTES for pipe in pipes)
        if flooded or time.monotonic() > ends_at:
            runner.socket.sendall(STOP)
            return "output" if flooded else "time"
    return None


def _unseal(record: str, seal: str) -> tuple[list[dict[str, Any]], bool]:
    events, forged = [], False
    # A run that is killed can leave half a line.
    for line in record.split("\n")[:-1]:
        mark, _, event = line.partition(" ")
        try:
            events += [{**json.loads(event if mark == seal else "")}]
        except (ValueError, TypeError, RecursionError):
            forged = True
    return events, forged
