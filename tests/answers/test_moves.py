"""The lines DELETE and RENAME."""

import os

import pytest

from redraft.answers.errors import Unusable
from redraft.dashboard.diffs import of_patch
from tests.answers.test_edits import read
from tests.helpers import FIX_THE_SHOP, FIXED, git_apply, replace, whole, write
from tests.repositories import Repository

FILES = {
    "a.py": "x = 1\n",
    "b.py": "y = 1\n",
    "pkg/__init__.py": "",
    "pkg/my notes.txt": "Hello.\n",
    "pkg/logo.png": b"\x89PNG\0",
    "pkg/latin.py": "s = 'é'\nt = 1\n".encode("latin-1"),
    "tests/test_a.py": "",
    "pyproject.toml": "[tool.pytest.ini_options]\nx = 1\n",
}


@pytest.mark.parametrize(
    "reply",
    [
        "DELETE a.py",
        "It is dead code.\r\n\r\n- **DELETE** `./a.py` (unused)\r\n",
        "DELETE a.py.\nDELETE FROM users is the statement that it held.",
        "DELETE a.py\n```bash\npytest\n```",
        "DELETE a.py\n- DELETE /items/{id}\n- `DELETE /items/:id` in b.py now gives 404.",
    ],
)
def test_a_deletion_as_models_write_it(reply):
    answer = read(reply, FILES)
    assert (answer.deleted, answer.files, [*answer.bases]) == (["a.py"], {}, ["a.py"])


def test_inside_a_file_such_a_line_is_its_text():
    answer = read(whole("todo.txt", "DELETE a.py\n"), FILES)
    assert (answer.deleted, answer.files) == ([], {"todo.txt": "DELETE a.py\n"})


def test_the_patch_carries_every_kind_of_file():
    folder = write("repo", FILES | {"run.sh": "true\n"})
    (folder / "run.sh").chmod(0o755)
    reply = "RENAME pkg/ -> lib/\nRENAME run.sh -> bin/\nDELETE a.py\nRENAME b.py -> a.py\n"
    answer = Repository({}).read(reply + replace("lib/latin.py", "t = 1\n", "t = 2\n"))
    after = git_apply(folder, answer.text)
    moved = {path.replace("pkg/", "lib/"): text for path, text in FILES.items() if path != "b.py"}
    moved |= {"a.py": "y = 1\n", "bin/run.sh": "true\n", "lib/latin.py": b"s = '\xe9'\nt = 2\n"}
    assert contents(after) == contents(write("expected", moved))
    assert os.access(after / "bin/run.sh", os.X_OK)
    headings = {line for row in of_patch(answer.text) if row.kind == "file" for line in row.pieces[0][0].split("\n")}
    assert {"b.py (deleted)", "pkg/logo.png (deleted)", "bin/run.sh"} <= headings


def contents(folder):
    return {str(path.relative_to(folder)): path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def test_a_repair_builds_on_the_moves_before_it_and_may_repeat_or_undo_them():
    first = read("DELETE b.py\nRENAME a.py -> c.py", FILES)
    second = read("DELETE b.py\nRENAME a.py -> c.py\n" + replace("c.py", "x = 1\n", "x = 2\n"), FILES, first)
    assert (second.deleted, second.renamed, second.files) == (["a.py", "b.py"], {"c.py": "a.py"}, {"c.py": "x = 2\n"})
    assert read("RENAME c.py -> a.py\n" + whole("b.py", "y = 1\n"), FILES, first).text == ""


@pytest.mark.parametrize(
    "line",
    [
        "DELETE tests/test_a.py",
        "DELETE pkg/../tests/",
        "DELETE pyproject.toml",
        "DELETE ../outside.py",
        "DELETE pkg/logo.png",
        "DELETE pkg/latin.py",
        "RENAME tests/test_a.py -> old.py",
        "RENAME a.py -> conftest.py",
        "RENAME a.py -> /tmp/a.py",
    ],
)
def test_a_move_is_under_the_guard(line):
    answer = read(f"{line}\n" + whole("b.py", "y = 2\n"), FILES, forbidden=["*.png"], hidden=["latin.py"])
    assert (answer.deleted, answer.renamed, [*answer.files], len(answer.left_out)) == ([], {}, ["b.py"], 1)
    with pytest.raises(Unusable) as refusal:
        read(line, FILES, forbidden=["*.png"], hidden=["latin.py"])
    assert refusal.value.shortcuts == 1


@pytest.mark.parametrize(
    ("reply", "why"),
    [
        ("DELETE c.py", "no such file"),
        ("DELETE a.py and b.py", "one a line"),
        ("RENAME a.py", "one a line"),
        ("RENAME a.py -> b.py", "has this path already"),
        ("RENAME a.py -> b.py/c.py", "a file a folder"),
        ("DELETE link.py", "A link"),
        ("The transaction does:\n1. DELETE pkg", "write `DELETE pkg/`"),
        ("```\nDELETE a.py\n```", "outside any fence"),
        ("DELETE a.py\n" + whole("a.py", "x = 2\n"), "both writes"),
    ],
)
def test_a_move_that_cannot_be_made_is_never_dropped_in_silence(reply, why):
    with pytest.raises(Unusable, match=why):
        read(reply, FILES | {"link.py": "a.py"}, links=["link.py"])


def test_a_job_for_one_file_moves_none():
    with pytest.raises(Unusable, match="no file can be deleted"):
        read("DELETE b.py\n" + whole("a.py", "x = 2\n"), FILES, answer="text", answer_file="a.py")


def test_the_checks_see_the_moves(serve, solve, shop):
    gone = "import pytest\ndef test_gone():\n    with pytest.raises(ImportError): import legacy\n"
    write(shop, {"orders/right.py": FIXED, "legacy/__init__.py": "", "tests/test_gone.py": gone})
    serve(["DELETE legacy/\nDELETE orders/total.py\nRENAME orders/right.py -> orders/total.py"])
    assert solve(**FIX_THE_SHOP | {"check": "pytest"}).status == "passed"
