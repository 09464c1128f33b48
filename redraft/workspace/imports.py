"""The files that a source file may import."""

import posixpath
import re
from collections.abc import Iterator

_PYTHON = re.compile(
    r"^[ \t]*(?:from +([\w.]+) +import +(?:\(([^)]{0,2000})|([\w, ]*))|import +([\w.]+))", re.MULTILINE
)
_SCRIPT = re.compile(
    r"""\b(?:from|import|require)\s{0,20}\(?\s{0,20}["'`]((?:\.\.?|[@~#](?=/))(?:/[^"'`\n]{0,300})?)["'`]"""
)
_RUST = re.compile(r"^[ \t]*(?:pub(?:\(\w+\))? +)?mod +(\w+);", re.MULTILINE)
_CLASS = re.compile(r"\b[A-Z]\w+")
# Here a file is named for its class, which needs no import within its package.
_CLASS_SUFFIXES = (".java", ".kt", ".scala", ".cs", ".php", ".swift")
_SCRIPT_SUFFIXES = (".ts", ".tsx", ".js", ".jsx", ".mjs", ".cjs", ".mts", ".cts")


def imported_by(path: str, source: str) -> Iterator[list[str]]:
    """For each import, the paths that it may mean, likeliest first. They may lack folders at their start."""
    if path.endswith(".py"):
        yield from ([f"{module}.py", f"{module}/__init__.py"] for module in _python_modules(path, source))
    elif path.endswith(_SCRIPT_SUFFIXES):
        yield from (_script_files(path, specifier) for specifier in _SCRIPT.findall(source))
    elif path.endswith(_CLASS_SUFFIXES):
        yield from ([name + posixpath.splitext(path)[1]] for name in dict.fromkeys(_CLASS.findall(source)))
    elif path.endswith(".rs"):
        folders = path.removesuffix(".rs"), posixpath.dirname(path)
        for name in _RUST.findall(source):
            yield [posixpath.join(folder, name + suffix) for folder in folders for suffix in (".rs", "/mod.rs")]


def _python_modules(path: str, source: str) -> Iterator[str]:
    for package, in_brackets, names, module in _PYTHON.findall(source):
        dotted = package or module
        base = dotted.lstrip(".").replace(".", "/")
        if dots := len(dotted) - len(dotted.lstrip(".")):
            base = posixpath.normpath(posixpath.join(path, *[".."] * dots, base))
        yield base
        yield from (f"{base}/{name.split()[0]}" for name in (in_brackets or names).split(",") if name.strip())


def _script_files(path: str, specifier: str) -> list[str]:
    # `@/` and its like are the usual aliases for a project's source folder.
    is_relative = specifier.startswith(".")
    base = posixpath.normpath(posixpath.join(path, "..", specifier)) if is_relative else specifier[2:]
    # TypeScript imports `a.ts` as `a.js`.
    stem = re.sub(r"\.[cm]?jsx?$", "", base)
    return [base, *(start + suffix for start in (stem, f"{base}/index") for suffix in _SCRIPT_SUFFIXES)]
