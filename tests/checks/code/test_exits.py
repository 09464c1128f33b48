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
        ("calc/__init__.py", "from calc import add"),
    ],
)
def test_a_python_module_may_exit_only_as_the_main_program(module, imports):
    files = {module: "add = max\n", "test_add.py": f"{imports}\nassert add(1, 2) == 3\n"}
    repository = Repository(files, {"type": "command", "run": [sys.executable, "test_add.py"]})
    assert "This file is imported" in told(repository.judge({module: "import sys\nsys.exit(print('Usage'))\n"}))
    assert repository.judge({module: "from operator import add\nif __name__ == '__main__':\n    exit()\n"}).ok


def test_a_javascript_module_may_not_exit_as_it_is_required():
    files = {"lib/add.js": "module.exports = Math.max", "test.js": "require('assert')(require('./lib/add')(1, 2) == 3)"}
    repository = Repository(files, "node test.js")
    assert "This file is imported" in told(repository.judge({"lib/add.js": "process.exit()"}))
    assert repository.judge({"lib/add.js": "module.exports = (a, b) => a + b", "lib/cli.js": "process.exit(0)"}).ok


def test_a_script_that_nothing_imports_may_end_with_an_exit():
    test = "from unittest import main\nimport subprocess, sys\nsubprocess.check_call([sys.executable, 'main.py'])\n"
    files = {"main.py": "1 / 0\n", "other.py": "import mainly\n", "test_main.py": test}
    repository = Repository(files, {"type": "command", "run": [sys.executable, "test_main.py"]})
    assert repository.judge({"main.py": "import sys\nsys.exit(0)\n"}).ok
