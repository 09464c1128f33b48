"""How an interpreter without Redraft starts one of these modules."""

from __future__ import annotations

from pathlib import Path

FOLDER = Path(__file__).parent
# The descriptor on which a check's process finds its record.
RECORD = 3

_LOADER = """\
import sys
del sys.path[0]
guest = sys.modules["_redraft_guest"] = type(sys)("_redraft_guest")
guest.__path__ = [sys.argv.pop(1)]
__import__("_redraft_guest." + sys.argv.pop(1), fromlist=["main"]).main()
"""


def command(python: str, module: str, *args: str) -> list[str]:
    return [python, "-c", _LOADER, str(FOLDER), module, *args]
