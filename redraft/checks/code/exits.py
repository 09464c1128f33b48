"""Modules that end the process which imports them. A plain test script then ends early, and may seem to pass."""

import ast
import re
from collections.abc import Iterator

from redraft.answers.outline import parse_python
from redraft.checks.code.importers import has_javascript_importer, has_python_importer
from redraft.checks.code.python_names import dotted, imported_names
from redraft.checks.code.shortcuts import ENDS_EARLY, JAVASCRIPT_SUFFIX, answers_code, original, refusal
from redraft.checks.context import CheckContext
from redraft.schemas.signal import Finding

_AT_IMPORT = f"{ENDS_EARLY} This file is imported, so it may exit only when it is run as the main program."
_PYTHON_EXIT = r"(?:sys\.exit|os\._exit|exit|quit|SystemExit)"
_PYTHON_EXIT_LINE = re.compile(rf"^(?:{_PYTHON_EXIT}\(|raise SystemExit\b)", re.MULTILINE)
# Not behind a brace on its line, which may open a function or a condition.
_JAVASCRIPT_EXIT = re.compile(r"^(?:[\w}][^{\n]*; *)?process\.exit\(", re.MULTILINE)
_STRING_OR_COMMENT = re.compile(r"""(["'`])(?:\\.|(?!\1)[^\\\n]){0,1000}+\1|//.*""")


def at_import(context: CheckContext) -> list[Finding]:
    return [
        refusal(_AT_IMPORT, path)
        for path, text in answers_code(context).items()
        for suffix, count_exits, is_imported in _LANGUAGES
        if re.search(suffix, path)
        and count_exits(text) > count_exits(original(context, path))
        and is_imported(context, path)
    ]


def _python_exits(text: str) -> int:
    # The answer may have mended a syntax error in a file that had an exit already.
    if not (tree := parse_python(text)):
        return len(_PYTHON_EXIT_LINE.findall(text))
    meanings = dict(name for node in tree.body for name in imported_names(node))
    # As written too, since one module may pass another's name on.
    names = ((dotted(used, meanings), dotted(used, {})) for used in _called_or_raised(tree))
    return sum(any(re.fullmatch(_PYTHON_EXIT, name) for name in either) for either in names)


def _called_or_raised(tree: ast.Module) -> Iterator[ast.expr]:
    for node in tree.body:
        match node:
            case ast.Expr(ast.Call(used)) | ast.Raise(ast.Call(used) | (ast.Name() as used)):
                yield used


def _javascript_exits(text: str) -> int:
    return len(_JAVASCRIPT_EXIT.findall(_STRING_OR_COMMENT.sub("", text)))


# Only exits that stand under no condition are counted.
_LANGUAGES = [
    (r"\.py$", _python_exits, has_python_importer),
    (JAVASCRIPT_SUFFIX, _javascript_exits, has_javascript_importer),
]
