"""What can be told of a text without running it: whether it is prose, what it defines, and what it resembles."""

import ast
import re
import threading
from collections.abc import Iterator
from functools import lru_cache

# No test of a single line looks further.
LINE_CHARS = 500

# Some releases of Python 3.11 raise SystemError when two threads build a tree at once.
_PARSING = threading.Lock()
_PROSE_FILES = (".md", ".markdown", ".mdx", ".rst", ".txt", ".adoc")
_SENTENCE = re.compile(
    r"(?:#{2,} |[-*] |\d+\. )?[*_]*(?![A-Z]{2})[^\W\d_a-z][\w'\u2019]*+"
    r"(?:(?:[^=;{}]*[.:!?。])|(?:,? [^\s=;{}]+){3,})[*_]*"
)
_DEFINITION = re.compile(
    r"(?:(?:export|default|pub|public|private|protected|static|async|final|abstract) +)*+"
    r"(?:(?:def|class|function\*?|fn|func(?: \([^)]*\))?|fun|sub|struct|enum|interface|trait) +(\w+)"
    r"|(?:const|let|var) +(\w+) *= *(?:async *)?(?:function\b|(?:\([^()]*\)|\w+) *=>)"
    r"|(?!(?:if|else|for|foreach|while|switch|catch|return|with|match|function|func|try|using)\b)"
    r"(?:[\w<>\[\],*&:]++ +){0,3}\**(\w+) *\([^()]*\)[^(){};=]*\{$)"
)


def is_prose(path: str) -> bool:
    return path.lower().endswith(_PROSE_FILES)


def is_sentence(line: str) -> bool:
    """Whether a line speaks to a reader, and could hardly be code."""
    return bool(_SENTENCE.fullmatch(re.sub(r"`[^`]*`", "Code", line[:LINE_CHARS].rstrip())))


def python_tree(path: str, text: str) -> ast.Module | None:
    """None for a file in another language, and for one that does not parse."""
    return parse_python(text) if path.endswith(".py") else None


def parse_python(source: str) -> ast.Module | None:
    try:
        with _PARSING:
            return ast.parse(source.removeprefix("\ufeff"))
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None


@lru_cache(maxsize=64)
def definitions(text: str) -> frozenset[str]:
    """The functions and types that lines define, in the common languages."""
    found = (_DEFINITION.match(line[:LINE_CHARS]) for line in stripped_lines(text))
    return frozenset(match[match.lastindex or 0] for match in found if match)


def members(body: list[ast.stmt], prefix: str = "") -> Iterator[tuple[str, ast.stmt]]:
    """What a Python module or class is made of, by name, imports aside."""
    for node in body:
        match node:
            case ast.ClassDef(name=name):
                yield prefix + name, node
                yield from members(node.body, f"{prefix}{name}.")
            case ast.FunctionDef(name=name) | ast.AsyncFunctionDef(name=name):
                yield prefix + name, node
            case ast.Assign(targets=[ast.Name(id=name)]) | ast.AnnAssign(target=ast.Name(id=name)):
                yield prefix + name, node
            case ast.If(test=ast.Compare(left=ast.Name(id="__name__"))):
                yield "__main__", node


def shape(node: ast.AST) -> list[object]:
    """Equal for equal trees. `ast.dump` would run out of stack on a long expression."""
    leaves = (value for inner in ast.walk(node) for _, value in ast.iter_fields(inner))
    return [
        len(value) if isinstance(value, list) else type(value) if isinstance(value, ast.AST) else value
        for value in leaves
    ]


def names_used(*nodes: ast.AST) -> set[str]:
    walked = (inner for node in nodes for inner in ast.walk(node))
    return {node.id for node in walked if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load)}


def names_bound(tree: ast.AST) -> set[str]:
    names = set()
    for node in ast.walk(tree):
        match node:
            case ast.alias():
                names.add(node.asname or node.name.partition(".")[0])
            case ast.Name(id=name, ctx=ast.Store()) | ast.arg(arg=name):
                names.add(name)
            case ast.FunctionDef(name=name) | ast.AsyncFunctionDef(name=name) | ast.ClassDef(name=name):
                names.add(name)
    return names


def stripped_lines(text: str) -> list[str]:
    return [line for line in map(str.strip, text.removeprefix("\ufeff").split("\n")) if line]


def is_copy(text: str, other: str) -> bool:
    """Equal but for what retyping changes: line endings, blank lines and space at the ends of lines."""
    one, two = (list(filter(None, map(str.rstrip, side.removeprefix("\ufeff").split("\n")))) for side in (text, other))
    return one == two


def quotes(part: str, whole: str) -> bool:
    """Whether these lines appear in a text, however they are indented."""
    inner, outer = ("\n".join(["", *stripped_lines(side), ""]) for side in (part, whole))
    return inner in outer


def resembles(text: str, other: str) -> bool:
    """Whether a text reads as a version of another, or of a part of it."""
    if (ours := definitions(text)) and (theirs := definitions(other)):
        return bool((ours & theirs) - {"main", "__init__"}) or ours == theirs
    lines, known = [line for line in stripped_lines(text) if any(map(str.isalnum, line))], set(stripped_lines(other))
    return 2 * sum(line in known for line in lines) >= max(len(lines), 1)


def shares_words(text: str, other: str) -> bool:
    """Whether at least half of a text's words appear in another."""
    ours, theirs = (set(re.findall(r"[^\W\d]\w*", side)) for side in (text, other))
    return 2 * len(ours & theirs) >= len(ours)
