"""What import-linter cannot hold the source to."""

import re
from collections import Counter

from tests.helpers import ROOT


def test_no_two_classes_have_one_name():
    files = {
        file.resolve() for top in ("redraft", "schemas", "tasks", "workers") for file in (ROOT / top).rglob("*.py")
    }
    names = Counter(
        name for file in files for name in re.findall(r"^class _?([A-Z]\w*)", file.read_text("utf-8"), re.M)
    )
    assert names["Job"]
    assert [name for name, count in names.items() if count > 1] == []
