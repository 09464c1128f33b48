"""What import-linter cannot hold the source to."""

import re
from collections import Counter

from tests.helpers import ROOT, SOURCE_FOLDERS


def test_no_two_classes_have_one_name():
    files = {file.resolve() for top in SOURCE_FOLDERS for file in (ROOT / top).rglob("*.py")}
    names = Counter(
        name for file in files for name in re.findall(r"^class _?([A-Z]\w*)", file.read_text("utf-8"), re.M)
    )
    assert names["Job"]
    assert [name for name, count in names.items() if count > 1] == []


def test_the_tests_folders_mirror_the_sources():
    def folders(top):
        return {file.parent.relative_to(top).as_posix() for file in top.rglob("__init__.py")}

    linked = {f"{top}/{folder}".removesuffix("/.") for top in SOURCE_FOLDERS[1:] for folder in folders(ROOT / top)}
    source, tests = folders(ROOT / "redraft") | linked, folders(ROOT / "tests")
    assert tests - source == {"end_to_end", "released"}
    # These are tested through the folder above them.
    assert source - tests <= {"cli/commands", "sandbox/guest", "store/migrations", "store/migrations/versions"}
