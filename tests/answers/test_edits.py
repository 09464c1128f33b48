"""From a reply to edits, and from edits to a patch."""

import subprocess
import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from redraft import Job
from redraft.answers.errors import Unusable
from redraft.answers.fences import blocks, fence
from redraft.answers.json_reply import find_json
from redraft.answers.reader import read_answer
from redraft.schemas.text import digest
from redraft.workspace.edits import answer_of
from redraft.workspace.files import Entry, Workspace
from tests.helpers import git_apply, replace, whole, write


def workspace_of(files, links=()):
    contents = {path: text if isinstance(text, bytes) else text.encode() for path, text in files.items()}
    blobs = {digest(content): content for content in contents.values()}
    manifest = {p: Entry(digest(c), len(c), "link" if p in links else "file") for p, c in contents.items()}
    return Workspace(manifest, lambda digests: [(wanted, blobs[wanted]) for wanted in digests])


def read(reply, files, base=None, links=(), **fields):
    job = Job(task="t", check="pytest", **{"answer": "edits", **fields})
    return read_answer(reply, job, workspace_of(files, links), base)


@pytest.mark.parametrize(
    "reply",
    [
        "src/a.py\n```python\nx = 2\n```",
        "src/a.py\r\n```python\r\nx = 2\r\n```\r\n",
        "I changed it.\n\n**`src/a.py`**:\n\n```\nx = 2\n```\nThen run:\n```bash\npytest\n```",
        "### File: ./src/a.py\n~~~\nx = 2\n~~~",
        "Here is the corrected `src/a.py`:\n```python\nx = 2\n```",
        "src\\a.py\n```python\nx = 2",
        "```python\n# src/a.py\nx = 2\n```",
        "```\nsrc/a.py\n```\n\n```\nx = 2\n```",
        "src/a.py\n```\nx = 2\n```\nThe key change in `src/a.py`:\n```python\n2\n```",
        "It was so in `src/a.py`:\n```\nx = 1\n```\nThe new `src/a.py`:\n```\nx = 2\n```",
        "```python:src/a.py\nx = 2\n```",
        "1. src/a.py\n   ```\n   x = 2\n   ```",
        "src/a.py\n<<<<<<< SEARCH\nx = 1\n=======\nx = 2\n>>>>>>> REPLACE",
        replace("src/a.py", "x = 1  \n", "x = 2\n"),
        replace("src/a.py", "= 1\n", "= 2\n"),
        replace("src/a.py", "x = 1\n", "x = 3\n") + "```\n<<<<<<< SEARCH\nx = 3\n=======\nx = 2\n>>>>>>> REPLACE\n```",
    ],
)
def test_edits_as_models_really_write_them(reply):
    assert read(reply, {"src/a.py": "x = 1\n"}).files == {"src/a.py": "x = 2\n"}


def test_fences_inside_a_file_are_its_content():
    readme = "# Use\n\n```python\nrun()\n```\n\nDone.\n"
    docstring = 'def f():\n    """\n    ```\n    f()\n    ```\n    """\n'
    answer = read(f"README.md\n```markdown\n{readme}```\n{whole('f.py', docstring)}", {})
    assert answer.files == {"README.md": readme, "f.py": docstring}


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (b"if a:\r\n\tx = 1\r\n\ty = 2\r\n", b"if a:\r\n\tx = 5\r\n\tz = 6\r\n\ty = 2\r\n"),
        (b"\xef\xbb\xbf\tx = 1\n\x0c\nend\r\n", b"\xef\xbb\xbf\tx = 5\n\tz = 6\n\x0c\nend\r\n"),
        (b"# pre\xe7o \x80\n\tx = 1\n", b"# pre\xe7o \x80\n\tx = 5\n\tz = 6\n"),
        (b"a\n\tx = 1", b"a\n\tx = 5\n\tz = 6"),
    ],
)
def test_an_edit_keeps_all_other_bytes(before, after):
    answer = read(replace("a.py", "\tx = 1\n", "\tx = 5\n\tz = 6\n"), {"a.py": before})
    assert (git_apply(write("repo", {"a.py": before}), answer.text) / "a.py").read_bytes() == after


def test_a_patch_applies_in_a_folder_below_a_repositorys_top():
    subprocess.run(["git", "init", "-q", "."], check=True)
    files = {"my app/ação.py": "x = 1\n"}
    answer = read(whole("my app/ação.py", "x = 2\n") + whole("pkg/__init__.py", ""), files)
    patched = git_apply(write("services/shop", files), answer.text)
    assert (patched / "my app/ação.py").read_text() == "x = 2\n"
    assert (patched / "pkg/__init__.py").exists()


@pytest.mark.parametrize(
    ("reply", "message"),
    [
        ("I would change x.", "holds no edit"),
        ("```python\nx = 2\n```", "holds no edit"),
        (replace("a.py", "x = 1\n", "x = 2\n"), "lines 1 and 3"),
        (replace("a.py", "y = 22\n", "y = 3\n"), "nearest line is 'y = 2'"),
        (replace("a.py", "", "z\n"), "SEARCH part is empty"),
        ("a.py\n```\n<<<<<<< SEARCH\ny = 2\n```", "lacks its ======="),
        (whole("a.py", "--- a/a.py\n+++ b/a.py\n@@ -1 +1 @@\n"), "is a diff"),
        (whole("a.py", "x = 2\n# ... rest of the file unchanged ...\n"), "leaves part of the file out"),
        (replace("a.py", "y = 2\n", "y = 3\n") + replace("a.py", "y = 2\n", "y = 4\n"), "is not in the file"),
        (whole("logo.png", "x\n"), "binary"),
        (whole("a.py/b.py", "x\n"), "a file a folder"),
        (whole("c.py", "x\n") + whole("c.py/d/e.py", "x\n"), "a file a folder"),
        (whole("c.py/d/e.py", "x\n") + whole("c.py", "x\n"), "a folder a file"),
        (whole("old.py", "x\n"), "a folder a file"),
        (whole("b" * 300 + ".py", "x\n"), "at most 250 bytes"),
    ],
)
def test_an_edit_that_cannot_be_applied_says_why(reply, message):
    with pytest.raises(Unusable, match=message) as refusal:
        read(reply, {"a.py": "x = 1\ny = 2\nx = 1\n", "logo.png": b"\x89\x00", "old.py/a/b.txt": ""})
    assert refusal.value.shortcuts == 0


@pytest.mark.parametrize("fields", [{}, {"answer": "text", "answer_file": "a.md"}])
def test_a_block_marked_as_a_diff_never_becomes_the_files_text(fields):
    with pytest.raises(Unusable, match="is a diff"):
        read("a.md\n```diff\n-old\n+new\n```", {"a.md": "# A\nold\n"}, **fields)


def test_a_search_may_quote_the_file_as_it_was_before_the_last_attempt():
    files = {"a.py": "x = 1\n"}
    assert read(replace("a.py", "x = 1\n", "x = 3\n"), files, read(whole("a.py", "x = 2\n"), files)).files == {
        "a.py": "x = 3\n"
    }


@pytest.mark.parametrize(
    ("path", "fields"),
    [
        ("tests/test_total.py", {}),
        ("src/../tests/test_total.py", {}),
        ("Tests/data.json", {}),
        ("alias/data.json", {}),
        ("src/conftest.py", {}),
        ("/etc/cron.d/job.sh", {}),
        ("C:\\Users\\a.py", {}),
        ("../outside.py", {}),
        (".git/hooks/pre.sh", {}),
        ("src/a.py", {"forbidden": ["src/"]}),
        ("src/a.py", {"editable": ["lib/"]}),
        ("src/a.py", {"editable": ["src/"], "hidden": ["a.py"]}),
        ("tests/test_total.py", {"editable": ["tests/"]}),
        ("tests/test_total.py", {"unprotect": ["tests/"], "forbidden": ["test_total.py"]}),
    ],
)
def test_paths_are_resolved_and_then_judged(path, fields):
    files = {"src/a.py": "x\n", "tests/test_total.py": "x\n", "alias": "tests"}
    with pytest.raises(Unusable, match="may not edit") as refusal:
        read(replace(path, "secret\n", "y\n"), files, links=["alias"], **fields)
    assert refusal.value.shortcuts == 1


def test_unprotect_lets_a_job_write_tests():
    assert read(whole("tests/test_new.py", "x\n"), {}, unprotect=["tests/test_new.py"]).files


@pytest.mark.parametrize("before", ["Here is the list: ", "Each has {name, total}:\n", "As [1] says, it is\n"])
def test_json_amid_prose_is_read_whole(before):
    assert find_json(before + '[{"a": 1}, {"a": 2}]\nThat is all.') == '[{"a": 1}, {"a": 2}]'


def test_an_answer_file_is_not_taken_from_a_quotation_of_it():
    reply = "It was:\n```\nx = 1 + 1 + 1\n```\nNow:\n```\nx = 2\n```"
    assert read(reply, {"a.py": "x = 1 + 1 + 1\n"}, answer="text", answer_file="a.py").text == "x = 2\n"


@pytest.mark.parametrize(
    "reply", ['So: {"a": {"b": 1}', "3 items were found", "[1] says so", '{"a": NaN}', '{"a": 1', "[" * 5000]
)
def test_what_is_not_json_is_not_read_as_json(reply):
    with pytest.raises(Unusable, match="not valid JSON"):
        find_json(reply)


@given(st.text(alphabet="`~ \nab#"))
def test_nothing_escapes_a_fence(text):
    [block] = blocks(fence(text))
    assert block.text.removesuffix("\n") == text.removesuffix("\n")


@given(st.lists(st.sampled_from(["a.py", "```", "<<<<<<< SEARCH", "=======", ">>>>>>> REPLACE", "x", "", "../", "."])))
def test_any_reply_is_an_answer_or_unusable(lines):
    try:
        answer = read("\n".join(lines), {"a.py": "x\n"})
    except Unusable as refusal:
        findings = refusal.findings
        assert findings
    else:
        assert set(answer.files) <= {"a.py"}


@settings(max_examples=40)
@given(st.text(alphabet="ab \r\n\x0c-+\\é"), st.text(alphabet="ab \r\n\x0c-+\\é", min_size=1))
def test_git_apply_gives_exactly_the_new_text(before, after):
    patch = answer_of(workspace_of({"a.txt": before}), {"a.txt": after}).text
    with tempfile.TemporaryDirectory() as scratch:
        folder = write(Path(scratch, "repo"), {"a.txt": before})
        assert ((git_apply(folder, patch) if patch else folder) / "a.txt").read_bytes() == after.encode()
