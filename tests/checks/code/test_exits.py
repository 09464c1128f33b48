"""A module that exits as it is imported cannot pass a plain test script."""

import sys

import pytest

from tests.repositories import Repository, told


@pytest.mark.parametrize(
    ("module", "imports"),
    [
        ("add.py", "from add import add"),
        ("add.py", "import os, add as module; add = module.add"),
        ("calc/add.py", "from calc.add import add"),
        ("calc/add.py", "from calc import add as module; add = module.add"),
        ("calc/add.py", "from calc import (\n    add as module,\n)\nadd = module.add"),
        ("calc/__init__.py", "from calc import add"),
    ],
)
def test_a_python_module_may_exit_only_as_the_main_program(module, imports):
    files = {module: "add = max\n", "test_add.py": f"{imports}\nassert add(1, 2) == 3\n"}
    repository = Repository(files, {"type": "command", "run": [sys.executable, "test_add.py"]})
    assert "This file is imported" in told(repository.judge({module: "import sys; sys.exit(print('Usage'))\n"}))
    assert repository.judge(
        {module: "'''\nexit()\n'''\nfrom operator import add\nif __name__ == '__main__':\n    exit()\n"}
    ).ok


@pytest.mark.parametrize(
    ("module", "test", "imports"),
    [
        ("lib/add.py", "tests/test_add.py", "import sys; sys.path.insert(0, 'lib')\nfrom add import add"),
        ("app/calc/add.py", "app/tests/test_add.py", "from calc.add import add"),
        ("calc/__init__.py", "calc/test_add.py", "from . import add"),
    ],
)
def test_a_module_is_known_from_any_folder_that_python_may_look_in(module, test, imports):
    assert "is imported" in told(Repository({module: "", test: imports}, "true").judge({module: "exit()"}))


@pytest.mark.parametrize(
    ("module", "code"),
    [
        ("add.py", "import sys as system\nsystem.exit()"),
        ("add.py", "from os import _exit as leave\nleave(0)"),
        ("add.py", "from builtins import exit\nexit(0)"),
        ("add.py", "raise SystemExit"),
        ("add.py", "raise SystemExit(0)"),
        ("add.js", "console.log('done'); process.exit()"),
    ],
)
def test_an_exit_is_known_however_it_is_written_or_wherever_it_came_from(module, code):
    files = {module: "", "old.txt": code, "test.py": "import add", "test.js": "require('./add'), require('./b')"}
    assert "is imported" in told(Repository(files, "true").judge({module: code, "old.txt": "gone"}))


@pytest.mark.parametrize(
    ("module", "before", "after"),
    [
        ("add.py", "print(1\nexit(0)\n", "print(1)\nexit(0)\n"),
        ("add.py", "", "print(f\"{'a b'.replace(' ', '\xa0')}\")"),
        ("add.py", "", f"print({'+'.join('1' * 400)})"),
        ("add.py", "", "import log\nlog.exit()\nraise"),
        ("add.js", "", "const child = 'log(1); process.exit(0)'; // not; process.exit(1)"),
        ("add.js", "", "main().catch(error => { console.error(error); process.exit(1) })"),
    ],
)
def test_a_module_with_no_new_exit_passes(module, before, after):
    files = {module: before, "test.py": "import add", "test.js": "require('./add')"}
    assert Repository(files, "true").judge({module: after}).ok


@pytest.mark.parametrize(
    ("module", "before"), [("add.py", "quit = (\n"), ("add.js", "run(); // once; process.exit(1)")]
)
def test_what_only_looks_like_an_exit_excuses_none(module, before):
    files = {module: before, "test.py": "import add", "test.js": "require('./add')"}
    exits = "process.exit(0)" if module.endswith(".js") else "exit(0)"
    assert "is imported" in told(Repository(files, "true").judge({module: exits}))


@pytest.mark.parametrize(
    ("module", "named"),
    [
        ("lib/add.js", "./lib/add"),
        ("lib/index.js", "./lib"),
        ("index.js", "./index.js"),
        ("index.js", "./"),
        ("lib/main.js", "./"),
    ],
)
def test_a_javascript_module_may_not_exit_as_it_is_required(module, named):
    files = {module: "module.exports = Math.max", "test.js": f"require('assert')(require('{named}')(1, 2) == 3)"}
    repository = Repository(
        files | {"package.json": f'{{"main": "./{module}"}}'} if "main" in module else files, "node test.js"
    )
    assert "This file is imported" in told(repository.judge({module: "process.exit()"}))
    assert repository.judge({module: "module.exports = (a, b) => a + b", "lib/cli.js": "process.exit(0)"}).ok


@pytest.mark.parametrize(
    ("script", "other", "imports"),
    [
        ("bin/cli.js", "index.js", "require('./lib/cli')"),
        ("bin/index.js", "main.js", "require('./src/index.js'); 'bin'"),
        ("data/seed.js", "main.js", "require('./data/seed.json')"),
        ("bin/tool.py", "app.py", "import tool"),
        ("bin/tool.py", "app.py", "import sys; sys.path.insert(0, 'src'); import tool"),
        ("scripts/migrate.py", "app/db.py", "from .migrate import up"),
        ("main.py", "app/__main__.py", "from . import main"),
        ("app/__main__.py", "other.py", "import __main__"),
        ("__init__.py", "other.py", "import os"),
    ],
)
def test_a_script_is_not_taken_for_a_module_of_the_same_name(script, other, imports):
    exits = "process.exit(0)" if script.endswith(".js") else "exit(0)"
    assert Repository({script: "", other: imports}, "true").judge({script: exits}).ok


def test_a_script_that_nothing_imports_may_end_with_an_exit():
    test = "from unittest import main\nimport subprocess, sys\nsubprocess.check_call([sys.executable, 'main.py'])\n"
    files = {"main.py": "1 / 0\n", "other.py": "import mainly\n", "test_main.py": test}
    repository = Repository(files, {"type": "command", "run": [sys.executable, "test_main.py"]})
    assert repository.judge({"main.py": "import sys\nsys.exit(0)\n"}).ok
