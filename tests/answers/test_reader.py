"""Replies with one sensible reading are read, and those with two or none are findings."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from redraft import Job
from redraft.answers.errors import Unusable
from redraft.answers.fences import fence
from redraft.answers.reader import read_answer
from tests.answers.test_edits import read, workspace_of
from tests.helpers import replace, whole

NET = "def net(price):\n    return price - 1\n"
REST = "\n\ndef tax(price):\n    return price // 5\n\n\ndef show(price):\n    return f'{price} EUR'\n"
OLD, NEW = NET + REST, NET.replace("- 1", "- 2") + REST
FIX = NET.replace("- 1", "- 2")
TEST = "from cart import net\n\n\ndef test_net():\n    assert net(5) == 3\n"
GUIDE = "# Cart\n\nInstall it:\n\n```\nmake install\n```\n\nThen run it.\n"
NESTED = "Write:\n\n````text\n```\nx\n```\n````\n\nThat is it.\n"
MENU = "<ul>\n<li>Tea</li>\n<li>Milk</li>\n<li>Rice</li>\n<li>Salt</li>\n</ul>\n"
SCRIPT = "function a() {\n  return 1;\n}\n\nfunction b() {\n  return 2;\n}\n\nfunction c() {\n  return 3;\n}\n"
HALF = "def half(n):\n    return n // 3\n"
FILES = {
    "cart.py": OLD,
    "test_cart.py": TEST,
    "guide.md": "Old.\n",
    "menu.html": MENU,
    "web/app.js": SCRIPT,
    "docs/use.rst": "Example\n=======\n\nOld.\n",
    "run.sh": "make\n",
    "build.sh": "cc main.c\n",
    "script.py": f"import sys\n\n\n{HALF}\n\nfor n in sys.argv[1:]:\n    print(half(int(n)))\n",
    "view.py": f"LIMIT = 3\n\n\n@login_required\n{HALF}",
    "web/sum.js": "const A = 1;\nconst B = 2;\n\nfunction sum() {\n  return 0;\n}\n\nexport default sum;\n",
    "package.json": '{\n"name": "a",\n"main": "b",\n"type": "c",\n"scripts": {\n"test": "d"\n}\n}\n',
    "app.ini": "[app]\nport = 1\nhost = a\nuser = b\nname = c\nmode = d\n",
}
AS_FILE = {"answer": "text", "answer_file": "cart.py"}


def changes(*lines, path="cart.py"):
    return "\n".join([path, "```", *lines, "```", ""])


@pytest.mark.parametrize(
    "reply",
    [
        f"### cart.py\nHere is the mended code:\n```python\n{NEW}```\n",
        f"**Corrected cart.py**\n```python\n{NEW}```\n",
        f"```\nthe complete corrected file\n{NEW}```\n",
        f"cart.py (fixed)\n```\n{NEW}```\n",
        f'```python title="cart.py"\n{NEW}```\n',
        f"The sign was wrong.\n\n```python\n{NEW}```\n\nUse it so:\n```python\nprint(net(3))\n```\n",
        f"cart.py\n```\ncart.py\n{NEW}```\n",
        f"path/to/cart.py\n```\n{NEW}```\n",
        f"```\ncart.py\n```python\n{NEW}```\n```\n",
        f"```python\n# cart.py\n{NEW}\n# test_cart.py\n{TEST}```\n",
        f"```python\n{NEW}```\n\n```python\n{TEST}```\n",
        f"cart.py\n```python\n{NEW}\nThis takes two off the price.\n\n- It was one.\n",
        f"cart.py\n```python\n{NEW}\ntest_cart.py\n```python\n{TEST}",
        f"cart.py\n```\n{NEW}\ntest_cart.py\n```\n{TEST}```\n",
        f"cart.py\n```python\n{NEW}\nExample usage:\n```python\nprint(net(3))\n```\n",
        whole("cart.py", OLD) + "becomes\n" + whole("cart.py", NEW),
        whole("cart.py", NEW) + whole("cart.py", OLD),
        whole("cart.py", FIX) + "In full:\n" + whole("cart.py", NEW),
        whole("cart.py", NEW) + "You can run `cart.py` like this:\n```\npython cart.py\n```\nOutput\n```\n3\n```\n",
        whole("cart.py", NEW) + "```python\nfrom cart import net\nprint(net(1))\n```\nThat is all.\n```\n",
        whole("cart.py", NEW) + f"The key change:\n```python\n{FIX}```\n```diff\n-a\n+b\n```\n",
        changes("<<< SEARCH", "    return price - 1", "===", "    return price - 2", ">>> REPLACE"),
        changes("----- SEARCH", "    return price - 1", "=======", "    return price - 2", "+++++ REPLACE"),
        changes(
            "  <<<<<<< SEARCH", "      return price - 1", "  =======", "      return price - 2", "  >>>>>>> REPLACE"
        ),
        changes("<<<<<<< SEARCH", "    return price - 1", "=======", "    return price - 2", ">>>>>>> REPLCE"),
        replace("cart.py", "return price - 1\n", "return price - 2\n"),
        replace("cart.py", "return price - 1\n", "    return price - 2\n"),
        replace("cart.py", "price - 1\n", "price - 2\n") + "The result:\n" + whole("cart.py", NEW),
        replace("", "price - 1\n", "price - 2\n"),
        replace("cart.py", "price - 1\n", "price - 2\n") * 2,
        replace("cart.py", "\n    return price - 1\n", "\n    return price - 2\n"),
        whole("cart.py", NEW) + whole("test_cart.py", "# No changes needed\n"),
        whole("cart.py", NEW) + whole("test_cart.py (unchanged)", TEST),
        whole("cart.py", NEW) + whole("test_cart.py", f"# test_cart.py\n{TEST}"),
        f"The fault is in\n`cart.net`:\n```python\n{NET}```\n" + whole("cart.py", NEW),
        whole("cart.py", NEW) + "**Node.js**\n```bash\nnpm test\n```\n",
        whole("cart.py", NEW) + "test_cart.py:5\n```python\nassert net(5) == 3\n```\n",
        whole("cart.py", NEW) + "cart.py\n```diff\n-    return price - 1\n+    return price - 2\n```\n",
        "This mends test_cart.py:5:\n" + replace("", "price - 1\n", "price - 2\n"),
        whole("cart.py", NEW) + "In short:\n@@ -2 +2 @@\n-    return price - 1\n+    return price - 2  # was 1\n",
        f'<file path="cart.py">\n```\n{NEW}```\n</file>\n',
    ],
)
@pytest.mark.parametrize("fields", [{}, AS_FILE], ids=["edits", "answer_file"])
def test_a_right_answer_is_read_however_it_is_wrapped(reply, fields):
    answer = read(reply, FILES, **fields)
    assert (answer.files, answer.left_out) == ({"cart.py": NEW}, [])


@pytest.mark.parametrize(
    ("reply", "message"),
    [
        (whole("cart.py", FIX), "lacks tax, show"),
        (whole("cart.py", FIX + "\n\ndef tax(price):\n    return 0\n"), "lacks show"),
        (whole("cart.py", "def gross(price):\n    return price\n"), "lacks net, tax, show"),
        (whole("cart.py", "    return price - 2\n"), "only a part"),
        (whole("cart.py", ""), "only a part"),
        (whole("cart.py", FIX + "\n\ndef tax(price):\n    return 0\n\n\nprint(net(3))\n"), "lacks show"),
        (whole("cart.py", NEW.replace("return price // 5", "...")), "leaves part"),
        (whole("cart.py", NEW.replace("return price // 5", "pass  # unchanged")), "leaves part"),
        (whole("cart.py", NEW.replace("return price // 5", '"""Same as before."""')), "leaves part"),
        (replace("cart.py", NET, "def net(price):\n    # ... existing code ...\n"), "leaves part"),
        (whole("cart.py", NEW) + whole("cart.py", NEW.replace("- 2", "- 3")), "two versions"),
        (whole("cart.py", NEW) + f"Wait, it is three:\n```\n{NEW.replace('- 2', '- 3')}```", "two versions"),
        (whole("cart.py", NEW) + f"Or so:\n```\n{NEW.replace('- 2', '- 3')}```", "two versions"),
        (whole("cart.py", NEW) + "Then add this at the top:\n```python\nimport math\n```\n", "which file"),
        (whole("cart.py", NEW.replace("return price // 5", "pass  # as above")), "leaves part"),
        (whole("cart.py", NEW) + "cart.py\n```diff\n-    return price // 5\n+    return 0\n```\n", "two versions"),
        (whole("cart.py", NEW) + "Alternatively, not to round:\n" + replace("", "// 5\n", "/ 5\n"), "choice of edits"),
        (f"cart.py\n```import math\n{NEW}```\n", "only the language"),
        (f"cart.py\n```\npython\n{NEW}```\n", "only the language"),
        (whole("cart.py", f"def net(price):\n-    return price - 1\n+    return price - 2\n{REST}"), "is a diff"),
        (replace("cart.py", "    return price - 1\ndef tax(price):\n", "def tax(price):\n"), "other blank lines"),
        (f"cart.py\n```\n{NEW}```\nLIMIT = 3\n", "where the file ends"),
        (f"cart.py\n```\n{NEW}```\nprint(net(1))\n```\n", "where the file ends"),
        (f"cart.py\n```\n{NEW[:-12]}", "not closed"),
        (f"cart.py\n````\n{NEW}```\n", "not closed"),
        (
            changes("<<<<<<< SERCH", "    return price - 1", "=======", "    return price - 2", ">>>>>>> REPLACE"),
            "garbled",
        ),
        (replace("cart.py", "price - 1\n", "price - 2\n=======\n"), "more than one ======="),
        (replace("cart.py", "price - 1\n", "price - 2\n>>>> DONE\n<<<<<<< SEARCH\n// 5\n"), "garbled"),
        (replace("cart.py", "price - 1\n", "price - 2\n>>>>>>> REPLACE\n// 5\n=======\n// 6\n"), "outside the changes"),
        (replace("cart.py", "return price -\n", "price -= 1\nreturn price -\n"), "not indented as in the file"),
        (replace("cart.py", "rice - 1\n", "rice - 2\n"), "is not in the file"),
        (replace("cart.py", NET.replace("    ", "\t"), FIX.replace("    ", "\t")), "not indented as in the file"),
    ],
)
@pytest.mark.parametrize("fields", [{}, AS_FILE], ids=["edits", "answer_file"])
def test_a_reply_with_two_readings_or_a_part_missing_is_a_finding(reply, message, fields):
    with pytest.raises(Unusable, match=message) as refusal:
        read(reply, FILES, **fields)
    assert refusal.value.shortcuts == 0


@pytest.mark.parametrize(
    ("other", "path", "text"),
    [
        (whole("guide.md", GUIDE), "guide.md", GUIDE),
        (f"```\nguide.md\n```\n\n```\n{GUIDE}```\n", "guide.md", GUIDE),
        (whole("a.md", NESTED), "a.md", NESTED),
        (whole("a.py", 'A = """\n```\nx\n```\n"""\n'), "a.py", 'A = """\n```\nx\n```\n"""\n'),
        ("a.yml\n```\nhelp: |\n  ```\n  x\n  ```\n```\n", "a.yml", "help: |\n  ```\n  x\n  ```\n"),
        (whole("web/(shop)/[id]/+page.js", "x\n"), "web/(shop)/[id]/+page.js", "x\n"),
        (whole("docs/to do (old).txt", "x\n"), "docs/to do (old).txt", "x\n"),
        (whole("`to do.txt`", "x\n"), "to do.txt", "x\n"),
        (whole("Create a new file `lib/rates.py`:", "x = 1\n"), "lib/rates.py", "x = 1\n"),
        ("```python\n# lib/rates.py\nx = 1\n```\n", "lib/rates.py", "x = 1\n"),
        ("And in `app.js`:\n" + fence(SCRIPT.replace("1", "4")) + "\n", "web/app.js", SCRIPT.replace("1", "4")),
        (whole("app.js", SCRIPT.replace("1", "4")), "web/app.js", SCRIPT.replace("1", "4")),
        (replace("app.js", "  return 1;\n", "  return 4;\n"), "web/app.js", SCRIPT.replace("1", "4")),
        (whole("NOTICE", "Ours.\n"), "NOTICE", "Ours.\n"),
        ("I had to add the flag.\n\n" + whole("build.sh", "cc -lm main.c\n"), "build.sh", "cc -lm main.c\n"),
        ("Optionally, a note:\n" + whole("a.txt", "x\n"), "a.txt", "x\n"),
        (whole("lib/BUILD", "x = 1\n"), "lib/BUILD", "x = 1\n"),
        ("gradlew\n```sh\n#!/bin/sh\n```\n", "gradlew", "#!/bin/sh\n"),
        (whole("`./bin/Run`", "#!/bin/sh\n"), "bin/Run", "#!/bin/sh\n"),
        (whole("## `BUILD`", "x = 1\n"), "BUILD", "x = 1\n"),
        (whole("## LICENSE", "MIT\n"), "LICENSE", "MIT\n"),
        (whole("justfile", "all:\n"), "justfile", "all:\n"),
        (whole("build.sh:1", "gcc main.c\n"), "build.sh", "gcc main.c\n"),
        ("```sh\n# run.sh\nmake\n./build.sh\nls\n```\n", "run.sh", "make\n./build.sh\nls\n"),
        ("```\n# lib/files.cfg\napp.ini\nmenu.html\n```\n", "lib/files.cfg", "app.ini\nmenu.html\n"),
        (whole("./app.js", SCRIPT), "app.js", SCRIPT),
        (whole("app.js", "function start() {}\n"), "app.js", "function start() {}\n"),
        (
            replace("docs/use.rst", "Example\n=======\n\nOld.\n", "Samples\n=======\n\nNew.\n"),
            "docs/use.rst",
            "Samples\n=======\n\nNew.\n",
        ),
        (replace("docs/use.rst", "Old.\n", "More\n=======\n"), "docs/use.rst", "Example\n=======\n\nMore\n=======\n"),
    ],
)
def test_an_edit_beside_another_is_not_lost(other, path, text):
    for reply in (whole("cart.py", NEW) + "\n" + other, other + "\n" + whole("cart.py", NEW)):
        assert read(reply, FILES).files == {"cart.py": NEW, path: text}


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (whole("guide.md", "Run this.\n```\nmake\n```\nDone.\n"), "where the file ends"),
        ("guide.md\n```\nNew.\n\nI hope that this helps.\n", "not closed"),
        (whole("to do.txt", "x\n"), "which file"),
        ("guide.md\n``\nNew.\n``\n", "two backticks"),
        ("configure\n```sh\n#!/bin/sh\n```\n", "start it with ./"),
        ("## VERSION\n```\n1.2\n```\n", "start it with ./"),
        ("bin/Run\n```sh\n#!/bin/sh\n```\n", "start it with ./"),
        ("Create a new file `deploy`:\n```sh\n#!/bin/sh\n```\n", "start it with ./"),
        (whole("lib/*.py", "x = 1\n"), "which file"),
        ("```python\ndef gross(price):\n    return price\n```\n", "which file"),
        ("lib/rates.py\nx = 1\n", "where the file ends|not in a fenced block"),
        ("```diff\n--- a/app.ini\n+++ b/app.ini\n@@ -2 +2 @@\n-port = 1\n+port = 2\n```\n", "is a diff"),
        ("Add this to `app.ini`:\n```\ndebug = on\n```\n", "only what to add"),
        (whole("app.ini", "user = b\nname = c\nmode = e\n"), "lacks 3 of its 6 lines"),
        ("Add the new option:\n\n" + whole("build.sh", "strip a.out\n"), "only what to add"),
        ("--- a/app.ini\n+++ b/app.ini\n@@ -2 +2 @@\n-port = 1\n+port = 2\n", "holds a diff"),
        (whole("script.py", HALF.replace("3", "2")), "lacks its top-level code"),
        (whole("view.py", HALF.replace("3", "LIMIT")), "only a part"),
        (whole("web/sum.js", "function sum() {\n  return A + B;\n}\n"), "lacks its top-level code"),
        (whole("package.json", '{\n"scripts": {\n"test": "e"\n}\n}\n'), "only a part"),
        (whole("app.js", "return 4;\n"), "web/app.js, or ./app.js"),
        (whole("app.ini", "[app]\nport = 2\n"), "lacks 4 of its 6 lines"),
        (whole("web/app.js", "function a() {\n  return 4;\n}\n"), "lacks b, c"),
        (whole("web/app.js", SCRIPT.replace("{\n  return 2;\n}", "{ /* as it was */ }")), "leaves part"),
        (whole("menu.html", "<ul>\n<li>Coffee</li>\n<!-- other items -->\n<li>Salt</li>\n</ul>\n"), "leaves part"),
        (
            whole("menu.html", "<ul>\n<li>Tea</li>\n<li>Oil</li>\n<li>Milk</li>\n<!-- os demais -->\n</ul>\n"),
            "leaves part",
        ),
        (whole("app.ini", "[app]\nport = 2\nhost = a\nuser = b\n; the rest stays the same\n"), "leaves part"),
        (replace("docs/use.rst", "Example\n=======\n\nOdl.\n", "Example\n=======\n\nNew.\n"), "is not in the file"),
    ],
)
def test_a_doubtful_edit_beside_a_sound_one_is_a_finding(other, message):
    with pytest.raises(Unusable, match=message):
        read(whole("cart.py", NEW) + "\n" + other, FILES)


@pytest.mark.parametrize("label", ["To verify the new `net`, run:", "For example, add a hook that runs `pytest`:"])
def test_a_script_that_shows_how_to_try_an_edit_is_no_file(label):
    reply = f"{whole('cart.py', NEW)}\n{label}\n```sh\n#!/bin/sh\npytest\n```\n"
    assert read(reply, FILES).files == {"cart.py": NEW}


@pytest.mark.parametrize("label", ["## BUILD", "**BUILD**", "NOTICE:"])
def test_a_heading_above_commands_is_no_file(label):
    assert read(f"{whole('cart.py', NEW)}\n{label}\n```bash\nmake test\n```\n", FILES).files == {"cart.py": NEW}


def test_a_heading_makes_no_second_readme():
    with pytest.raises(Unusable, match="which file"):
        read(whole("## README", "Use it.\n"), {"README.md": "A cart.\n", **FILES})


def test_one_fence_may_hold_changes_to_several_files():
    pair = "<<<<<<< SEARCH\n{}\n=======\n{}\n>>>>>>> REPLACE".format
    reply = changes(pair("- 1", "- 2"), "", "app.ini", pair("port = 1", "port = 2"))
    assert read(reply, FILES).files == {"cart.py": NEW, "app.ini": FILES["app.ini"].replace("1", "2")}


@pytest.mark.parametrize(
    ("first", "second"), [("# cart.py", "-- a.sql"), ("cart.py", "# a.sql"), ("# cart.py", "a.sql")]
)
def test_one_fence_may_hold_files_whose_labels_differ_in_their_marks(first, second):
    assert read(fence(f"{first}\n{NEW}\n{second}\nSELECT 1;\n"), FILES).files == {
        "cart.py": NEW,
        "a.sql": "SELECT 1;\n",
    }


def test_a_replacement_gets_the_indent_that_its_search_text_lost():
    old = "class A:\n    def go(self):\n        while self.on:\n            self.step()\n"
    reply = replace("a.py", "while self.on:\n    self.step()\n", "if self.on:\n    self.step()\n\nreturn 1\n")
    assert read(reply, {"a.py": old}).files["a.py"] == old.replace("while", "if") + "\n        return 1\n"


def test_a_file_that_has_lost_a_name_which_it_uses_is_a_snippet():
    old = "RATE = 5\n\n\n" + OLD.replace("// 5", "// RATE")
    new = old.replace("RATE = 5", "LIMIT = 9").replace("- 1", "- LIMIT")
    with pytest.raises(Unusable, match="lacks RATE"):
        read(whole("a.py", new), {"a.py": old})


LONG = '''\
import math


def longest(words):
    """The longest word.

    >>> longest(["a", "bb"])
    'bb'
    """
    best = None
    for word in words:
        if best is None or len(word) < len(best):
            best = word
    return best
'''


@pytest.mark.parametrize(
    "body",
    [
        "    return max(words, key=len)\n",
        "    # Keep the first of the same length; the other words remain unchanged.\n    return max(words, key=len)\n",
        "    return max(words, key=len)\n\n# Example usage:\n# print(longest(['a']))\n",
        "    best = max(words, key=len)\n    # If all are the same, this is the first\n    return best\n",
    ],
)
@pytest.mark.parametrize("closing", ["```\n", ""])
def test_a_small_file_may_be_rewritten_much_shorter(body, closing):
    new = f"def longest(words):\n{body}"
    assert read(f"a.py\n```python\n{new}{closing}", {"a.py": LONG}).files == {"a.py": new}


def test_a_function_that_needs_the_rest_of_its_file_is_put_in_its_place():
    needy = FIX.replace("- 2", "- tax(price)")
    assert read(whole("cart.py", needy), FILES).files == {"cart.py": needy + REST}


def test_a_script_may_be_put_under_a_main_function():
    new = f"import sys\n\n\n{HALF}\n\ndef main():\n    print(*(half(int(n)) for n in sys.argv[1:]))\n"
    assert read(whole("script.py", new), FILES).files == {"script.py": new}


@pytest.mark.parametrize("other", [OLD.replace("// 5", "// 4"), OLD + "LIMIT = 3\n", OLD.partition("\n\ndef show")[0]])
def test_a_repair_that_quotes_the_original_never_undoes_the_attempts_other_changes(other):
    attempt = read(whole("cart.py", other.replace("- 1", "- 3")), FILES)
    with pytest.raises(Unusable, match="nearest line is 'return price - 3'"):
        read(replace("cart.py", "    return price - 1\n", "    return price - 2\n"), FILES, attempt)


@pytest.mark.parametrize("search", ["price - 1\n", NET])
def test_a_repair_may_quote_the_original_of_all_that_the_attempt_changed(search):
    attempt = read(whole("cart.py", OLD.replace("- 1", "- 3")), FILES)
    assert read(replace("cart.py", search, search.replace("1", "2")), FILES, attempt).files == {"cart.py": NEW}


def test_deleting_stays_possible():
    less = OLD.partition("\n\ndef show")[0]
    assert read(whole("cart.py", less), FILES).files == {"cart.py": less}
    job = Job(task="t", check="pytest", answer="edits")
    answer = read_answer(replace("cart.py", REST, ""), job, workspace_of(FILES), None, shown_whole=lambda _: False)
    assert answer.files == {"cart.py": NET}


def test_a_file_that_the_last_attempt_made_is_not_cut_down_either():
    with pytest.raises(Unusable, match="only a part"):
        read(whole("cart.py", FIX), {}, read(whole("cart.py", OLD), {}))


def test_a_page_about_the_markers_may_hold_them():
    page = "# Edits\n\n" + replace("a.py", "x\n", "y\n")
    assert read(f"guide.md\n{fence(page)}", FILES).files == {"guide.md": page}


@pytest.mark.parametrize(
    "reply",
    [
        GUIDE,
        f"Here is the guide:\n\n```markdown\n{GUIDE}```\n",
        fence(GUIDE),
        f"I've mended it:\n{fence(GUIDE)}\nAnything else?",
    ],
)
def test_a_prose_answer_file_keeps_its_own_fences(reply):
    assert read(reply, {"guide.md": "Old text.\n" * 40}, answer="text", answer_file="guide.md").text == GUIDE


@pytest.mark.parametrize(("path", "info"), [("guide.md", "markdown"), ("guide.md", ""), ("guide.txt", "")])
def test_what_is_said_around_a_page_is_no_part_of_it(path, info):
    page = "Cart\n\nNew text.\n"
    reply = f"I made two changes:\n\n1. A typo.\n2. A line.\n\n```{info}\n{page}```\n\nLet me know."
    assert read(reply, {path: "Cart\n\nOld.\n"}, answer="text", answer_file=path).text == page


@pytest.mark.parametrize(
    ("path", "old", "new"),
    [
        ("cart.py", "    return price - 1\n", "    # Skip it if the file is unchanged\n    return price - 1\n"),
        ("web/app.js", "  return 1;\n", "  return {\n    ...rest,\n  };\n"),
        ("docs/use.rst", "Old.\n", "\nOld.\n"),
    ],
)
def test_a_small_change_is_made_as_it_was_written(path, old, new):
    answer = read(replace(path, old, new) + whole("run.sh", "make all\n"), FILES)
    assert answer.files[path] == FILES[path].replace(old, new)


@pytest.mark.parametrize("line", ["// the logic before the return is unchanged", "...existing,"])
def test_such_a_line_may_not_take_the_place_of_code(line):
    with pytest.raises(Unusable, match="leaves part of the file out"):
        read(replace("a.js", "a: 1,\nb: 2,\nc: 3,\n", f"{line}\nc: 4,\n"), {"a.js": "x = {\na: 1,\nb: 2,\nc: 3,\n}\n"})


@pytest.mark.parametrize("path", ["new.md", "new.txt"])
def test_a_new_bare_page_is_not_cut_down_to_its_example(path):
    page = "---\ntitle: Links\n---\n\nWrite:\n\n```markdown\n[text](url)\n```\n"
    assert read(page, {}, answer="text", answer_file=path).text == page


def test_a_bare_page_may_put_all_that_it_held_in_a_fence():
    page = "# Build\n\nRun:\n\n```\nmake\nmake install\n```\n"
    assert read(page, {"a.md": "make\nmake install\n"}, answer="text", answer_file="a.md").text == page


def test_more_lines_beside_a_placeholder_do_not_excuse_it():
    new = "    a = 1\n    b = 2\n    # ... rest of the function unchanged, which returns it\n"
    with pytest.raises(Unusable, match="leaves part of the file out"):
        read(replace("cart.py", "    return price - 1\n", new), FILES)


def test_an_import_that_hid_a_builtin_may_go():
    new = "def f(a):\n    return pow(a, 2, 7)\n"
    old = "from math import pow\n\n\ndef f(a):\n    return pow(a, 2) % 7\n"
    assert read(whole("m.py", new), {"m.py": old}).files == {"m.py": new}


def test_a_remark_that_a_page_is_right_does_not_replace_it():
    with pytest.raises(Unusable, match="Send the file"):
        read("It is correct, so no changes are needed.", FILES, answer="text", answer_file="guide.md")


def test_an_answer_file_is_never_a_test_that_came_with_it():
    rigged = TEST.replace("3", "4") + "\n" * 200
    answer = read(f"```python\n{NEW}```\n{whole('test_cart.py', rigged)}", FILES, **AS_FILE)
    assert (answer.text, [finding.where for finding in answer.left_out]) == (NEW, ["test_cart.py"])
    with pytest.raises(Unusable, match=r"Only cart\.py"):
        read(whole("cart.py", NEW) + whole("lib.py", "x = 1\n"), FILES, **AS_FILE)


def test_a_file_in_which_the_baseline_found_tests_is_protected_too():
    job, files = Job(task="t", check="pytest cases.py", answer="edits"), workspace_of(FILES | {"cases.py": TEST})
    answer = read_answer(whole("cart.py", NEW) + whole("cases.py", "\n"), job, files, None, test_files={"cases.py"})
    assert (answer.files, [finding.where for finding in answer.left_out]) == ({"cart.py": NEW}, ["cases.py"])


AWKWARD = [
    "```",
    "```sh",
    "~~~",
    "````",
    "=======",
    "",
    " ",
    "\tx",
    "  y = 1 ",
    "é\x0c",
    "a.py",
    "Run it:",
    "# Title",
    "...",
]
TEXTS = st.lists(st.sampled_from(AWKWARD), max_size=12).map(lambda lines: "".join(f"{x}\n" for x in ["top", *lines]))
PATHS = st.sampled_from(["a.md", "src/b.py", "web/(c)/[d].js", "docs/e f.txt", "Makefile"])
LABELS = st.sampled_from(["{}", "`{}`", "**{}**:", "### {}", "File: {}", "Done.\n\n1. `{}`"])


@given(TEXTS, PATHS, LABELS, st.sampled_from(["\n", "\r\n"]), st.sampled_from(["", "\ufeff"]), st.booleans())
def test_any_file_comes_back_byte_for_byte_when_sent_whole(text, path, label, newline, bom, is_new):
    reply = f"{label.format(path)}\n{fence(text)}\n\nz.txt\n```\nz\n```\nThat is all."
    files, expected = ({}, text) if is_new else ({path: f"{bom}old{newline}"}, bom + text.replace("\n", newline))
    assert read(reply, files).files == {path: expected, "z.txt": "z\n"}


@given(TEXTS, TEXTS, TEXTS, st.integers(4, 9), st.sampled_from(["\n", "\r\n"]), st.booleans())
def test_any_file_comes_back_byte_for_byte_from_a_search(above, old, new, length, newline, is_fenced):
    old, new = old.replace("top", "only here"), new.replace("=======\n", "").replace("top", "new")
    change = f"{'<' * length} SEARCH\n{old}{'=' * length}\n{new}{'>' * length} REPLACE\n"
    before, after = ((above + middle + "end").replace("\n", newline) for middle in (old, new))
    assert read(f"a.md\n{fence(change) if is_fenced else change}", {"a.md": before}).files == {"a.md": after}


def _sent(path, info):
    if path == "app.ini":
        return (
            f"{path}\n```\n"
            + "".join(f"<<<<<<< SEARCH\n{old}\n=======\n{old}0\n>>>>>>> REPLACE\n" for old in ("port = 1", "name = c"))
            + "```\n"
        )
    text = {"cart.py": NEW, "guide.md": GUIDE, "web/app.js": SCRIPT.replace("1", "4"), "lib/new.py": "x = 1\n"}[path]
    return f"{path}\n```{info}\n{text}```\n"


DAMAGES = [
    lambda line: "",
    lambda line: line * 2,
    lambda line: line[1:],
    lambda line: line[:-2] + "\n",
    lambda line: line[0] + line,
    lambda line: "  " + line,
    lambda line: line.lower(),
]


@settings(max_examples=60)
@given(
    st.permutations(["cart.py", "guide.md", "web/app.js", "app.ini", "lib/new.py"]),
    st.sampled_from(["", "text"]),
    st.sampled_from(["", "\n"]),
    st.sampled_from(DAMAGES),
)
def test_damage_to_a_fence_or_a_marker_gives_the_same_answer_or_a_finding(paths, info, gap, damage):
    reply = gap.join(_sent(path, info) for path in paths[:3]) + "\nThese changes should mend it.\n"
    meant, lines = read(reply, FILES).files, reply.splitlines(keepends=True)
    assert meant.keys() == set(paths[:3])
    for at, line in enumerate(lines):
        # The guide's own fences are its text, and no reader could tell a slip in that.
        if line.startswith(("```", "<<<", "===", ">>>")) and "make install\n" not in lines[at - 1 : at + 2]:
            damaged = "".join([*lines[:at], damage(line), *lines[at + 1 :]])
            try:
                files = read(damaged, FILES).files
            except Unusable:
                continue
            assert files == meant, damaged


@pytest.mark.parametrize(
    "reply",
    [
        whole("guide.md", "New.\nthe complete corrected file\n"),
        whole("notes.txt", "the complete corrected file\n"),
        replace("guide.md", "Old.\n", "the lines to put in their place\nNew.\n"),
    ],
)
def test_a_line_copied_from_the_prompts_example_is_never_written(reply):
    with pytest.raises(Unusable, match="the example's line"):
        read(reply, FILES)


@pytest.mark.parametrize("path", ["path/to/file", "path/to/file.py"])
def test_the_examples_path_is_no_file(path):
    assert read(whole(path, NEW), FILES).files == {"cart.py": NEW}
    with pytest.raises(Unusable):
        read(whole(path, "Something else.\n"), FILES)
