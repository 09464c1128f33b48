"""Which paths an answer may read and change."""

import posixpath
import re
import sys
import unicodedata
from collections.abc import Collection
from functools import cached_property
from itertools import pairwise

from pathspec import GitIgnoreSpec

from redraft.schemas.job import Job
from redraft.workspace import commands, npm, protected_files, rust_tests
from redraft.workspace.files import Workspace
from redraft.workspace.patterns import compile_patterns

_SOUNDS_LIKE_A_CHECK = re.compile(r"check|test|verif|valid|lint|grade|judge|assert")

HOLDS_TESTS = "it holds tests or pytest hooks that the check runs, and is not in `unprotect`"


class Guard:
    def __init__(self, job: Job, workspace: Workspace, test_files: Collection[str] = ()):
        """`test_files` are known to hold tests, whatever their names."""
        self._job, self._workspace, self._test_files = job, workspace, test_files
        self._commands = self._option("command", "run")
        self._hidden_tests = [compile_patterns(map(_fold, one)) for one in self._option("pytest", "hidden_tests")]
        self._editable = compile_patterns(job.editable) if job.editable else None
        self._unprotected = compile_patterns(job.unprotect)
        self._hidden = compile_patterns(map(_fold, job.hidden))
        self._forbidden = compile_patterns([".git", *map(_fold, job.forbidden)])

    def resolve(self, path: str) -> str | None:
        """The file that a path really means, past `..` and links; None if it lies outside the workspace."""
        path = posixpath.normpath(path.replace("\\", "/"))
        if path.startswith("/") or path[1:3] == ":/":
            return None
        resolved = ""
        for part in path.split("/"):
            resolved = posixpath.join(resolved, part)
            entry = self._workspace.manifest.get(resolved)
            if entry and entry.kind == "link":
                target = self._workspace.read(resolved).decode()
                resolved = posixpath.normpath(posixpath.join(posixpath.dirname(resolved), target))
        resolved = posixpath.normpath(resolved)
        return None if resolved.split("/")[0] in (".", "..") else resolved

    def hides(self, path: str) -> bool:
        return any(patterns.match_file(_fold(path)) for patterns in (self._hidden, *self._hidden_tests))

    def hidden_files(self) -> frozenset[str]:
        patterns = [self._job.hidden, *self._option("pytest", "hidden_tests")]
        return self._workspace.select(("hidden", *map(tuple, patterns)), self.hides) if any(patterns) else frozenset()

    def opens(self, path: str) -> bool:
        """Whether the job has lifted a file's protection."""
        return self._unprotected.match_file(path)

    def objection(self, path: str) -> str | None:
        """Why a resolved path may not change, if it may not."""
        if reason := self.protection(path):
            return reason
        if path in self._test_files and path != self._job.answer_file and not self.opens(path):
            return HOLDS_TESTS
        if self._editable and not self._editable.match_file(path):
            return "it is not among the files that the job lets you edit"
        return None

    def protection(self, path: str) -> str | None:
        """Why a file must stay as it is, even while the checks run."""
        folded = _fold(path)
        if self.hides(path) or any(self._forbidden.match_file(_fold(name)) for name in self._names_of(path)):
            return "the job forbids changing it"
        if self.opens(path):
            return None
        if protected_files.TESTS.match_file(folded) or self._is_helper(path) or self._is_tests_module(path):
            return "it belongs to the checks"
        if protected_files.START_UP.match_file(folded) or self._shadows_python(path):
            return "it changes how Python or the tests start"
        if folded in self._named_by_checks or (self._commands and self._sets_tools_up(path)):
            return "it is a check's program or settings"
        return None

    def why_text_is_refused(self, path: str, text: str) -> str | None:
        """For files that hold tests or settings among other things. Raises ValueError if `text` is malformed."""
        if path.endswith(".rs") and not self.opens(path):
            test = rust_tests.changed_test(path, self._workspace.text(path) or "", text)
            return test and f"`{test}` in it is for tests, and must stay as it is"
        name = posixpath.basename(_fold(path))
        if name not in protected_files.SHARED_SETTINGS or self.opens(path):
            return None
        tools = bool(self._commands)
        after = protected_files.protected_parts(name, text, tools=tools)
        try:
            before = protected_files.protected_parts(name, self._workspace.text(path) or "", tools=tools)
        except ValueError:
            before = {}
        changed = sorted(part for part in before.keys() | after.keys() if before.get(part) != after.get(part))
        return f"its [{changed[0]}] part holds a check's settings and must stay as it is" if changed else None

    def _names_of(self, path: str) -> list[str]:
        """Its own, and those that links give it."""
        links = self._links.items() if self._job.forbidden else ()
        return [
            path,
            *(link + path.removeprefix(target) for link, target in links if f"{path}/".startswith(f"{target}/")),
        ]

    @cached_property
    def _links(self) -> dict[str, str]:
        manifest = self._workspace.manifest
        links = self._workspace.select("links", lambda path: manifest[path].kind == "link")
        return {link: target for link in links if (target := self.resolve(link))}

    def _option(self, check: str, name: str) -> list[list[str]]:
        values = [spec.options.get(name) for spec in self._job.check if spec.type == check]
        return [list(map(str, value if isinstance(value, list | tuple) else [value])) for value in values if value]

    @cached_property
    def _scripts(self) -> list[tuple[str, list[str]]]:
        return [script for command in self._commands for script in npm.scripts_of(command, self._workspace)]

    @cached_property
    def _named_by_checks(self) -> set[str]:
        named: set[str] = set()
        for command in self._commands:
            named.update(commands.settings_named_in(command))
            for path in commands.program_of(command, self._workspace.manifest):
                # `python main.py` may be how the solution itself is run.
                if path != self._job.answer_file and (_SOUNDS_LIKE_A_CHECK.search(path) or not self._is_subject(path)):
                    named.add(path)
        # A package's script often runs the solution too, whose settings are then its own.
        for folder, script in self._scripts:
            programs = [*commands.program_of(script, self._workspace.manifest, folder)]
            paths = [*filter(_SOUNDS_LIKE_A_CHECK.search, programs)]
            if paths or not any(posixpath.join(folder, path) in self._workspace.manifest for path in programs):
                paths += (path for path in commands.settings_named_in(script) if not self._is_subject(path))
            named |= {posixpath.normpath(posixpath.join(folder, path)) for path in paths} - {self._job.answer_file}
        for args in self._option("pytest", "args"):
            named.update(commands.settings_named_in(["--config" if arg == "-c" else arg for arg in args]))
            plugins = [module for option, module in pairwise(args) if option == "-p"]
            named.update(f"{module.replace('.', '/')}.py" for module in plugins)
        return {_fold(path) for path in named if posixpath.basename(path) not in protected_files.SHARED_SETTINGS}

    @cached_property
    def _recipes(self) -> GitIgnoreSpec:
        names = [name for run in self._commands for name in commands.RECIPES.get(posixpath.basename(run[0]), [])]
        return compile_patterns(map(_fold, names))

    @cached_property
    def _build_files(self) -> GitIgnoreSpec:
        runs = [*self._commands, *(script for _, script in self._scripts)]
        return compile_patterns(_fold(name) for run in runs for name in commands.build_files_of(run))

    def _sets_tools_up(self, path: str) -> bool:
        if protected_files.TOOL_SETTINGS.match_file(folded := _fold(path)) or self._recipes.match_file(folded):
            return True
        return self._build_files.match_file(folded) and not self._is_subject(path)

    def _is_subject(self, path: str) -> bool:
        """Whether the job is about this file."""
        return path == self._job.answer_file or posixpath.basename(path) in self._job.task

    def _is_tests_module(self, path: str) -> bool:
        return protected_files.holds_tests(path, self._workspace)

    def _is_helper(self, path: str) -> bool:
        """A module with a helper's name, which a test beside it imports and no test is about."""
        folder, name = posixpath.split(path)
        if not protected_files.HELPER.fullmatch(name) or self._is_subject(path):
            return False
        stem = name.removesuffix(".py")
        beside = [other for other in self._workspace.manifest if posixpath.dirname(other) == folder]
        tests = [
            other
            for other in beside
            if other.endswith(".py") and (protected_files.TESTS.match_file(other) or self._is_tests_module(other))
        ]
        imported = re.compile(rf"^\s*(from|import) .*\b{stem}\b", re.MULTILINE)
        return not any(stem in posixpath.basename(test) for test in tests) and any(
            imported.search(self._workspace.text(test) or "") for test in tests
        )

    def _shadows_python(self, path: str) -> bool:
        """Whether a new module would be imported in place of one of Python's own."""
        top = re.fullmatch(r"(\w+)(?:/__init__)?\.py", path)
        is_new = path not in self._workspace.manifest and not self._is_subject(path)
        return bool(top and top[1] in sys.stdlib_module_names and is_new and not self._is_awaited(top[1]))

    def _is_awaited(self, module: str) -> bool:
        return any(
            posixpath.basename(path) in (f"test_{module}.py", f"{module}_test.py") for path in self._workspace.manifest
        )


def _fold(path: str) -> str:
    """On some file systems Tests/ is tests/, so a ban holds in any letter case."""
    return unicodedata.normalize("NFC", path).casefold()
