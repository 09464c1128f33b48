"""What belongs to the checks without a job saying so: tests, tools' settings, and whatever runs before them."""

import json
import posixpath
import re
import shlex
from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import suppress
from itertools import dropwhile, pairwise, takewhile
from typing import Any

from redraft.workspace.files import Workspace
from redraft.workspace.patterns import FixedPatterns

TESTS = FixedPatterns(
    """
    test_*.py *_test.py *_tests.py conftest.py tests/ test/ test_*/ *_tests/ *testcases/ testdata/ test-data/
    testutil*.py testhelper*.py testing_util*.py testing_helper*.py *_test_data.* *_test_util*.py *_test_helper*.py
    test_*.json test_*.txt test_*.csv test_*.yaml test_*.yml test_*.sh
    *.test.* *.spec.[jt]s *.spec.[jt]sx *.spec.[cm][jt]s test.[jt]s test.[cm][jt]s *_test.go *_spec.rb *_test.rb
    test-*.js test-*.[cm]js *[-_]test.[jt]s *[-_]test.[cm][jt]s __tests__/ __mocks__/ __snapshots__/ *.snap
    tests.rs **/t/**/*.t **/xt/**/*.t *.bats spec_helper.rb rails_helper.rb **/spec/support/
    *_spec.lua *_test.exs *_test.dart *.tests/ *.unittests/
    *_test.c *_test.cc *_test.cpp *_unittest.cc test_*.c test_*.cc test_*.cpp test_*.sql
    """
)
START_UP = FixedPatterns(
    """
    conftest.py pytest.ini .pytest.ini pytest.toml .pytest.toml .coveragerc
    sitecustomize.py usercustomize.py sitecustomize/ usercustomize/ *.pth pyvenv.cfg .python-version
    *.dist-info/ *.egg-info/ *.pyc __pycache__/ .venv/ node_modules/
    /pytest.py /pytest/ /unittest.py /unittest/ /src/pytest.py /src/pytest/ /src/unittest.py /src/unittest/
    """
)
# These only where the job has a command check.
TOOL_SETTINGS = FixedPatterns(
    """
    ruff.toml .ruff.toml mypy.ini .mypy.ini .flake8 pylintrc .pylintrc pyrightconfig.json ty.toml .bandit noxfile.py
    .isort.cfg .pre-commit-config.yaml .ignore .gitignore .editorconfig .shellcheckrc .yamllint* .markdownlint*
    .eslintrc* .eslintignore eslint.config.* .prettierrc* .prettierignore prettier.config.* biome.json* deno.json*
    tsconfig*.json jsconfig.json jest.config.* jest.setup.* vitest.config.* .mocharc* .babelrc* babel.config.*
    vitest.setup.* vitest.workspace.* setuptests.[jt]s setuptests.[jt]sx
    .npmrc node.config.json .golangci.* clippy.toml .clippy.toml rustfmt.toml .rustfmt.toml .cargo/ .rubocop.yml .rspec
    """
)
DEPENDENCY_LISTS = FixedPatterns(
    """
    pyproject.toml setup.py setup.cfg *requirements*.txt *requirements*.in requirements/ constraints*.txt Pipfile *.lock
    package.json package-lock.json pnpm-lock.yaml Cargo.toml go.mod go.sum Gemfile
    """
)
# Files that a program reads its commands from.
RECIPES = {"make": ["Makefile", "GNUmakefile", "*.mk"], "just": ["justfile", ".justfile"], "tox": ["tox.ini"]}
# Files that say which tests a program runs. A task that names one may be about it.
BUILD_FILES = RECIPES | {
    "ctest": ["CMakeLists.txt", "*.cmake"],
    "dotnet": ["*.??proj", "*.sln", "*.slnx", "Directory.Build.*"],
    "gradle": ["*.gradle", "*.gradle.kts", "gradle.properties"],
    "lerna": ["lerna.json"],
    "meson": ["meson.build"],
    "mix": ["mix.exs"],
    "mvn": ["pom.xml", ".mvn/"],
    "phpunit": ["phpunit*.xml*"],
    "pnpm": ["pnpm-workspace.yaml", ".pnpmfile.cjs"],
    "rake": ["Rakefile", "*.rake"],
    "turbo": ["turbo.json*"],
    "vitest": ["vite.config.*"],
    "yarn": [".yarnrc*", ".yarn/", ".pnp.*"],
}

# In files that an honest answer may have to change, only these parts are protected.
_PYTEST_PARTS = r"tool[.:]pytest|pytest|(tool\.)?coverage|project\.entry-points\.pytest11"
_TOOL_PARTS = (
    r"(tool[.:])?(ruff|mypy|flake8|pylint|pyright|basedpyright|ty|black|isort|bandit|pycodestyle|pydocstyle|tox)"
    r"|testenv|scripts|workspaces|jest|mocha|ava|eslintConfig|eslintIgnore|prettier|(workspace\.)?lints|test"
    r"|package\.autotests|lib\.(test|doctest|harness)"
)
SHARED_SETTINGS = ("pyproject.toml", "setup.cfg", "tox.ini", "package.json", "cargo.toml")

HELPER = re.compile(r"(\w+_)?(helpers?|fixtures|assertions|support|testlib|testing|harness)\.py")
# Their text tells Django's tests.py from Jinja's, whose `test_odd(value)` is the product, or a LabTest from a test.
_TESTS_BY_PATH = {
    r"(?i)(.*/)?tests\.py": (
        r"^\s*(?:from|import) (?:pytest|unittest|django\.test)\b|^class Test|TestCase\)|def test\w*\(\)|^assert "
    ),
    r"(?!(.*/)?src/main/).*\wTests?\.(java|kt|scala|cs|php|swift)": (
        r"@Test\b|\[(?:Fact|Theory|Test|TestMethod)\b|(?:extends|:) \S*TestCase\b|\borg\.(?:junit|scalatest|testng)\b"
        r"|^class Test|TestCase\)|def test\w*\(\)"
    ),
    r"(.*/)?test-[^/]*\.[cm]?ts": r"""(?:from |require\()["'](?:node:test|(?:node:)?assert|vitest)\b""",
    r"(?i).*(spec|test).*\.[cm]?[jt]sx?": r"^(?:describe|context|suite|it|test)\(.*(?:=>|\bfunction\b)",
}
_VARIABLE = re.compile(r"\w+=")
_PRELOADS = ("--require", "--import")
_SCRIPT_RUNNERS = ("npm", "pnpm", "yarn", "npm-run-all", "run-s", "run-p", "turbo", "lerna")
# The programs and options by which the scripts of other packages than the root may run.
_ELSEWHERE = re.compile(r"\(?cd|turbo|lerna|-[rwFC].*|-{0,2}(recursive|workspace|filter).*|--(ws|prefix|dir|cwd)(=.*)?")
_INTERPRETER = re.compile(r"python[\d.]*|node|bash|sh|ruby|perl|php")


def holds_tests(path: str, workspace: Workspace) -> bool:
    signs = (sign for name, sign in _TESTS_BY_PATH.items() if re.fullmatch(name, path))
    return any(re.search(sign, workspace.text(path) or "", re.MULTILINE) for sign in signs)


def protected_parts(name: str, text: str, *, tools: bool) -> dict[str, Any]:
    """The parts of a shared settings file that steer the checks. Raises ValueError if it cannot be read."""
    # Late, since few answers change such a file.
    import configparser
    import tomllib

    wanted = re.compile(rf"({_PYTEST_PARTS}{f'|{_TOOL_PARTS}' * tools})([.:-].*)?")
    text = text.removeprefix("\ufeff")
    if name.endswith((".toml", ".json")):
        tree = tomllib.loads(text) if name.endswith(".toml") else json.loads(text or "{}")
        return dict(_branches(tree, "", wanted))
    parser = configparser.RawConfigParser(strict=False, allow_no_value=True)
    try:
        parser.read_string(text)
    except (configparser.Error, AttributeError) as error:
        raise ValueError(str(error)) from None
    return {section: dict(parser[section]) for section in parser.sections() if wanted.fullmatch(section.strip())}


def _branches(tree: Any, prefix: str, wanted: re.Pattern[str]) -> Iterator[tuple[str, Any]]:
    for key, value in tree.items() if isinstance(tree, dict) else ():
        if wanted.fullmatch(prefix + key):
            yield prefix + key, value
        else:
            yield from _branches(value, f"{prefix}{key}.", wanted)


def program_of(command: list[str], paths: Collection[str], folder: str = "") -> Iterator[str]:
    """The files that are, or could shadow, the program that a command runs, from the folder that it runs in."""
    first = command[0]
    if "/" in first:
        yield posixpath.normpath(first)
    if _INTERPRETER.fullmatch(posixpath.basename(first)):
        rest = [word for before, word in pairwise(command) if before not in _PRELOADS]
        # What follows a script is its own.
        options = list(takewhile(lambda word: posixpath.normpath(posixpath.join(folder, word)) not in paths, rest))
        module = "".join(rest[options.index("-m") + 1 :][:1]) if "-m" in options else ""
        if module:
            yield from (module.replace(".", "/") + end for end in (".py", "/__init__.py", "/__main__.py"))
        if module in ("", "cProfile", "coverage") and not {"--check", "-c", "-n", "-l"}.intersection(options):
            yield from map(posixpath.normpath, rest[len(options) :][:1])


def programs_in(command: list[str]) -> list[str]:
    """Every word that may name one, as in `sh -c` or after `bundle exec`."""
    return [posixpath.basename(word) for word in re.split(r"[\s;&|()]+", " ".join(command))]


def build_files_of(command: list[str]) -> list[str]:
    """A wrapper's name ends in w."""
    return [name for program in programs_in(command) for name in BUILD_FILES.get(program.removesuffix("w"), [])]


def package_files(workspace: Workspace) -> list[str]:
    return sorted(workspace.select("package.json", lambda path: posixpath.basename(path) == "package.json"))


def scripts_of(command: list[str], workspace: Workspace) -> list[tuple[str, list[str]]]:
    """The folders and commands of the scripts that one such as `npm test` runs, and of those that they run in turn."""
    if not command or posixpath.basename(command[0]) not in _SCRIPT_RUNNERS:
        return []
    commands, scripts = [("", command)], defaultdict[str, dict[str, str]](dict)
    for path in package_files(workspace):
        with suppress(ValueError, LookupError, TypeError, AttributeError):
            for name, line in json.loads((workspace.text(path) or "").removeprefix("\ufeff"))["scripts"].items():
                scripts[name][posixpath.dirname(path)] = str(line)
    has_left_the_root = False
    for _, (program, *words) in commands:
        is_runner = posixpath.basename(program) in _SCRIPT_RUNNERS
        has_left_the_root |= any(map(_ELSEWHERE.fullmatch, [posixpath.basename(program), *words * is_runner]))
        for name in [hook + word for word in words * is_runner for hook in ("pre", "", "post")]:
            for folder in [folder for folder in scripts[name] if has_left_the_root or not folder]:
                commands += [(folder, part) for part in _commands_in(scripts[name].pop(folder))]
    return commands[1:]


def _commands_in(line: str) -> list[list[str]]:
    with suppress(ValueError):
        parts = (dropwhile(_VARIABLE.match, shlex.split(part)) for part in re.split(r"&&|\|\|?|;", line))
        return [part for part in map(list, parts) if part]
    return []


def settings_named_in(command: list[str]) -> Iterator[str]:
    """The files after options such as --config."""
    words = [part for word in command for part in (word.split("=", 1) if word.startswith("-") else [word])]
    for option, value in pairwise(words):
        if re.fullmatch(r"--(config|config-file|rcfile|project|require|import)", option):
            yield posixpath.normpath(value)
