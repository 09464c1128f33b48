"""Failures at the baseline that no answer could mend: a file that stayed behind, a dependency, or a permission."""

import difflib
import posixpath
import re
import sys
from collections.abc import Iterator
from contextlib import suppress

from redraft.checks.context import CheckContext
from redraft.sandbox.guest.causes import CLOSED_PROC, NO_TERMINAL
from redraft.sandbox.process import why_noexec
from redraft.schemas.errors import InputError, Permanent
from redraft.schemas.job import Job
from redraft.schemas.signal import Finding
from redraft.schemas.text import one_line
from redraft.workspace.files import Workspace
from redraft.workspace.guard import Guard
from redraft.workspace.protected_files import DEPENDENCY_LISTS
from redraft.workspace.snapshot import Exclusion, left_behind

_PYTHON_MODULE = re.compile(r"(?:ModuleNotFoundError: |python[\d.]*: )No module named '?([\w.]+)")
_PYTHON_NAME = re.compile(r"cannot import name '(\w+)' from (?:partially initialized module )?'([\w.]+)'")
_NODE_PACKAGE = re.compile(r"Cannot find (?:module|package) '((?:@[\w.-]+/)?\w[\w.-]*)(?:/[^'.]*)?'")
_FILE = re.compile(
    r"(?:No such file or directory: |no such file or directory, \w+ |Cannot find module |couldn't read "
    r"|Cannot open (?:file|bootstrap script) |Failed opening required )['`\"]?(?:\.\.?/)*([^'`\"\n:]+)"
)
_BUILD_WORDS = r"script|target|crate|module|makefile|cargo\.toml|go\.mod|\b(?:write|create|new)\b.*package"
# What a command did not find, and the words with which a task may ask for it.
_MISNAMED = {
    r"Missing script: \"?[\w:-]+\"?|No rule to make target '[^']+'\.|No targets specified and no makefile found"
    r"|could not find `Cargo\.toml`|cannot find main module|does not contain main module|go\.mod file not found"
    r"|no test target named `[^`]+`|manifest path `[^`]+` does not exist": _BUILD_WORDS,
    r"package ID specification `[^`]+` did not match any packages": f"{_BUILD_WORDS}|package",
    r"(?:does not (?:have the|contain this)|none of the selected packages contains this) feature:? \S+"
    r"|(?:does not contain|none of the selected packages contains) these features: .*": (
        f"{_BUILD_WORDS}|feature|optional"
    ),
    # Cargo finds these by their files, so an answer can add one.
    r"no (?:bin|example|bench) target named `[^`]+`": (
        rf"{_BUILD_WORDS}|\b(?:bin|main\b|cli\b|example|bench|add|write|create|implement|build)"
    ),
}
_CANNOT_EXECUTE = re.compile(
    r"(?:sh|make)\S*: .*: Permission denied|Errno 13\] Permission denied|failed to map segment"
)
_INSTALL = "install it where the check runs, or give the job a `setup`"
_REMEDIES = {
    r"^(?:\S*sh: (?:(?:line )?\d+: )?|make(?:\[\d+\])?: )\S+: (?:(?:command )?not found|No such file or directory)"
    r"|rustup could not choose|toolchain '.*' is not installed|linker `.*` not found"
    r"|^error: no such command: `": _INSTALL,
    r"no matching package named|but --offline was specified|failed to download `|disabled by GOPROXY=off"
    r"|missing go\.sum entry|ENOTCACHED|Could not transfer artifact|in offline mode and the artifact"
    r"|Unchecked dependencies for environment|Could not find .* in locally installed gems": (
        "fetch the dependencies where the check runs, or give the job a `setup`"
    ),
    r"Required package missing from disk|doesn't seem to (?:have been installed|be present in your lockfile)": (
        "run `yarn install` and list `.pnp.*` and `.yarn/` under `include`, or give the job a `setup`"
    ),
    r"^error: unexpected argument .*(?=\n(?:\n|  tip: .*\n)*Usage: cargo (?:test|build|check|clippy|run) )": (
        "correct the command"
    ),
    r"Failed to resolve '.*' \(\[Errno|getaddrinfo EAI_AGAIN \w|failed to lookup address information": (
        "a check has no network unless it has `network: true`"
    ),
    r"Unable to create directory '.*\.venv'": "the virtual environment is read-only, so run a target that only uses it",
    r"The current CMakeCache\.txt directory .* is different|cmake does not have permission to read it": (
        "run `cmake` in the check, not in `setup`"
    ),
    r"Failed to create CoreCLR|'NuGet-Migrations'|host/fxr\]? does not": ".NET runs only with REDRAFT_SANDBOX=none",
    r"PHPUnit requires the .* extension": "install them, or list the folder of PHP's settings under `readable`",
    r"Failed to open tmp file /tmp/gtest_captured": "death tests write to /tmp, so leave them out with --gtest_filter",
    r"AddressSanitizer failed to allocate|LeakSanitizer has encountered a fatal error": "build without the sanitizer",
    NO_TERMINAL: "the sandbox has no terminals, so leave out the tests that open one",
    rf"^(?!.*\bWARN\b).*\[Errno 13\] {CLOSED_PROC}": (
        "list `/proc` under `readable`, which also shows the check other processes' command lines"
    ),
    r"^(?!.*\bWARN\b).*(?:\[Errno 13\] Permission denied: b?|EACCES: permission denied, \w+ )'/[^']+'"
    r"|^make(?:\[\d+\])?: [\w-]+: Permission denied|AccessDeniedException: /|Permission denied @ \w+ - /\w+/"
    r"|/(?:R/etc|etc/R|texmf)/\S+: Permission denied": (
        "a check can read only what `readable` names outside its copy, and write only to that copy and $TMPDIR"
    ),
    r"socket\.py(?:\"?, line |:)\d+.*\n(?:.*\n){1,4}?.*PermissionError: .*|(?:listen|connect) E(?:ACCES|PERM).*"
    r"|_socket\.socket\.__init__.*\n.*PermissionError: .*|socket: (?:operation not permitted|permission denied)"
    r"|Could not determine a usable (?:local|wildcard) IP": (
        "tests that use a socket need `network: loopback`, or `network: true`"
    ),
}


def require_working_setup(context: CheckContext, findings: list[Finding]) -> None:
    """Raises Permanent. A draft is an answer, and its errors are its own."""
    if context.workspace and findings and context.job.draft is None:
        told = "\n".join(f"{finding.message}\n{finding.found or ''}" for finding in findings)
        causes = (cause for find in (_stayed_behind, _missing, _denied, _misnamed) for cause in find(context, told))
        if cause := next(causes, None):
            raise Permanent(cause)


def _stayed_behind(context: CheckContext, told: str) -> Iterator[str]:
    modules = [*_PYTHON_MODULE.findall(told), *(f"{package}.{name}" for name, package in _PYTHON_NAME.findall(told))]
    wanted = [*(module.replace(".", "/") for module in modules), *_FILE.findall(told)]
    if not (wanted and context.job.workspace):
        return
    # A fleet's worker may not have the folder.
    with suppress(InputError):
        for path, reason in left_behind(context.job.workspace, include=context.job.include).items():
            is_includable = reason in (Exclusion.IGNORED, Exclusion.SECRET) and not path.endswith("node_modules/")
            if is_includable and path != context.job.answer_file and any(_is_at(one, path) for one in wanted):
                yield f"the check needs {path}, which stayed behind because {reason}; list it under `include`"


def _is_at(wanted: str, behind: str) -> bool:
    """A module has a suffix that its name lacks, and may lie under src/. A folder stays behind whole."""
    if behind.endswith("/") and wanted.startswith(behind):
        return True
    return bool(re.search(rf"(?:^|/){re.escape(wanted)}(?:/|\.[^/]*)?$", behind))


def _missing(context: CheckContext, told: str) -> Iterator[str]:
    modules = _PYTHON_MODULE.findall(told)
    for name in dict.fromkeys([*modules, *_NODE_PACKAGE.findall(told)]):
        if context.workspace and not _is_for_the_answer(name.partition(".")[0], context, context.workspace):
            hint = "If the model is to write or replace it, name it in the task"
            elsewhere = ", or name another interpreter as `python`" * (name in modules)
            yield f"the check needs {name!r}, which is not installed; {_INSTALL}{elsewhere}. {hint}"


def _is_for_the_answer(name: str, context: CheckContext, workspace: Workspace) -> bool:
    """Whether it may be a module that has yet to be written, or a slip in an import."""
    job, word = context.job, re.compile(rf"(?<![^\W_]){re.escape(name).replace('_', '[-_]')}(?![^\W_])", re.IGNORECASE)
    own = {posixpath.splitext(part)[0] for path in workspace.manifest for part in path.split("/")}
    if name in {*own, *sys.stdlib_module_names} or word.search(
        " ".join([job.task, job.answer_file or "", *job.editable])
    ):
        return True
    lists = workspace.select("dependency lists", DEPENDENCY_LISTS.match_file)
    declared = "\n".join(workspace.text(path) or "" for path in lists)
    if word.search(declared):
        return False
    guard = Guard(job, workspace)
    has_code = any(
        re.search(r"\.(?:py|[cm]?[jt]sx?)$", path) and not guard.protection(path) for path in workspace.manifest
    )
    known = {*own, *sys.stdlib_module_names, *re.findall(r"\w+", declared)}
    is_misspelt = difflib.get_close_matches(name.lower(), known, cutoff=0.85)
    return bool(not has_code or is_misspelt or own & {f"test_{name}", f"{name}_test"} or "import" in job.task.lower())


def _denied(context: CheckContext, told: str) -> Iterator[str]:
    for pattern, remedy in _REMEDIES.items():
        if found := re.search(pattern, told, re.MULTILINE):
            line = told[: found.end()].rpartition("\n")[2] + told[found.end() :].partition("\n")[0]
            if not _is_to_be_written(context.job, line):
                yield f"the check cannot run here: {one_line(line.removeprefix('E '), 300)}; {remedy}"
    if _CANNOT_EXECUTE.search(told) and (why := why_noexec()):
        yield why


def _is_to_be_written(job: Job, line: str) -> bool:
    """Whether what a shell has not found is a script or a function that the job asks for."""
    if not (found := re.search(r"([\w.-]+): (?:command )?(?:not found|No such file)", line)):
        return False
    name = re.escape(found[1])
    asked = rf"\b{name}\b" if name.endswith(".sh") else rf"\bfunction `?{name}\b|\b{name}[()`]+ function\b"
    return found[1] == posixpath.basename(job.answer_file or "") or bool(re.search(asked, job.task))


def _misnamed(context: CheckContext, told: str) -> Iterator[str]:
    """A task that speaks of the script or the project's file may want it written."""
    job = context.job
    asked = " ".join([job.task, job.answer_file or "", *job.editable])
    for pattern, words in _MISNAMED.items():
        if (found := re.search(pattern, told)) and not (job.unprotect or re.search(words, asked, re.IGNORECASE)):
            hint = "If the model is to add that, name the script or the project's file in the task"
            yield f"the command does not fit this folder: {found[0].rstrip('.')}. {hint}"
