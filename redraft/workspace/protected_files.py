"""What belongs to the checks without a job saying so: tests, tools' settings, and whatever runs before them."""

import json
import re
from collections.abc import Iterator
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
