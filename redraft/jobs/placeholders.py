"""Putting a row's text into one string of a template, in the way that keeps it text there."""

import ast
import os
import posixpath
import re
from collections.abc import Callable, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any
from urllib.parse import quote

import regex

from redraft.schemas import exact_json
from redraft.schemas.errors import InputError

# A column's name, or a quoted text that stands for itself, as in {{ "{{" }}.
PLACEHOLDER = re.compile(r"""\{\{\s*(?:(?P<column>[^{}"'\s][^{}"\n]*?)|"(?P<literal>[^"]*)")\s*\}\}""")
_IN_RULE = re.compile(r"""(["']?)\{\{\s*(?P<column>[^{}"\n]+?)\s*\}\}\1""")
# A placeholder, a reference to the row, or a text, in which `row.` means nothing.
_PART_OF_RULE = re.compile(
    _IN_RULE.pattern
    + r"""|(?<![\w.])row(?:\.(?P<name>\w+)\b(?!\()|\[["'](?P<quoted>[^"']+)["']\])"""
    + r"""|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'"""
)

Lookup = Callable[[str], Any]

# Programs that run whatever their first operand names, and the words that may stand before that operand.
_LAUNCHER = re.compile(
    r"python[\d.]*|(?:ba|da|z)?sh|node|deno|bun|ruby|perl|php|java|make|npm|npx|awk|sed|env|xargs|timeout|nice|uvx?|poetry"
)
_PREAMBLE = re.compile(r"run|exec|\w+=.*|[\d.]+s?")
# A launcher's flags whose value is the code or the module that it runs.
_NAMES_THE_CODE = re.compile(r"-[a-z]*[cm]|--eval")
_PYTEST_CODE_FLAG = re.compile(r"-[copW]|--(?:config-file|override-ini|pyargs)")


def columns_in(text: str) -> list[str]:
    return [match["column"] for match in PLACEHOLDER.finditer(text) if match["column"]]


def as_text(template: str, lookup: Lookup, escape: Callable[[str], str] = str) -> str:
    """In one pass, so that a value is never read as a template itself."""
    text, placeholders = _taken_apart(template)
    for column, literal, after in placeholders:
        if column:
            literal = escape(exact_json.as_text(lookup(column)))
        text += literal + after
    return text


def as_value(template: str, lookup: Lookup) -> Any:
    """A placeholder that stands alone keeps a JSON row's list or number."""
    whole = PLACEHOLDER.fullmatch(template)
    return lookup(whole["column"]) if whole and whole["column"] else as_text(template, lookup)


def as_regex(template: str, lookup: Lookup) -> str:
    return as_text(template, lookup, regex.escape)


def as_url(template: str, lookup: Lookup) -> str:
    """A column may hold the whole URL. As part of one, it can change neither the host nor the rest of the path."""
    if PLACEHOLDER.fullmatch(template):
        return as_text(template, lookup)
    if not re.match(r"\w+://[^/{]+[/?]", template):
        raise InputError(f"in the URL {template!r}, a placeholder stands alone or after the host")
    return as_text(
        template, lookup, lambda value: quote(_inner_path(value) if not value.strip(".") else value, safe="")
    )


def as_path(template: str, lookup: Lookup, base: Path | None = None) -> str:
    """With `base`, links are followed too: the path must stay in the folder that the template itself names."""
    path = as_text(template, lookup, _inner_path)
    if base is not None:
        fixed = base / Path(posixpath.dirname(template.partition("{{")[0])).expanduser()
        if not Path(os.path.realpath(base / Path(path).expanduser())).is_relative_to(os.path.realpath(fixed)):
            raise InputError(f"the path {path!r} leads out of {fixed}")
    return path


def as_pattern(template: str, lookup: Lookup) -> str:
    return as_text(template, lookup, lambda value: re.sub(r"([*?\[\]!# ])", r"\\\1", _inner_path(value)))


def as_argument(template: str, lookup: Lookup) -> str:
    argument = as_text(template, lookup)
    if argument.startswith(("-", "@")) and not template.startswith(argument[0]):
        raise InputError(f"the row's {argument[:80]!r} would be read as an option")
    if _leaves_folder(argument) and not _leaves_folder(PLACEHOLDER.sub("x", template)):
        raise InputError(f"the row's {argument[:80]!r} would be a path outside the workspace")
    as_text(template, lookup, _no_climbing)
    return argument


def as_rule(template: str, keys_of: Callable[[str], list[str]]) -> str:
    """A row's value never becomes part of an expression: the expression refers to the row instead."""

    def refer(match: re.Match[str]) -> str:
        column = _column_of(match)
        return "row" + "".join(f"[{key!r}]" for key in keys_of(column)) if column else match[0]

    return _PART_OF_RULE.sub(refer, template)


def columns_in_rule(template: str) -> list[str]:
    return list(filter(None, map(_column_of, _PART_OF_RULE.finditer(template))))


def _column_of(match: re.Match[str]) -> str | None:
    return match["column"] or match["name"] or match["quoted"]


def require_valid_rule(template: str) -> None:
    try:
        tree = ast.parse(_IN_RULE.sub("__placeholder__", template).strip(), mode="eval")
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return  # The rule check itself says what is wrong.
    if any(isinstance(node, ast.Constant) and "__placeholder__" in str(node.value) for node in ast.walk(tree)):
        raise InputError("in a rule, a placeholder cannot be part of a longer text; join them, as 'No. ' + row.number")


def require_fixed_program(words: Sequence[str]) -> None:
    """Refuse a command in which a row would choose what runs."""
    choosing = True
    for before, word in zip(["", *words], words, strict=False):
        flags = (before, re.split(r"=|\{\{", word)[0]) if words[0] == "pytest" else ()
        if columns_in(word) and (
            choosing or re.match(r"--?\{\{", word) or any(map(_PYTEST_CODE_FLAG.fullmatch, flags))
        ):
            raise InputError(f"{word!r} would let a row choose what runs; pass the value to a fixed program instead")
        # After any other flag, a word without a suffix may be that flag's value, with the script still to come.
        may_be_a_value = before.startswith("-") and not _NAMES_THE_CODE.fullmatch(before) and "." not in word
        if choosing and (word == "--test" or not word.startswith("-")):
            choosing = bool(
                may_be_a_value or _LAUNCHER.fullmatch(posixpath.basename(word)) or _PREAMBLE.fullmatch(word)
            )


@lru_cache(maxsize=256)
def _taken_apart(template: str) -> tuple[str, list[tuple[str, str, str]]]:
    """Its start, and each placeholder's column or literal with the text that follows it."""
    start, *rest = PLACEHOLDER.split(template)
    return start, list(zip(rest[::3], rest[1::3], rest[2::3], strict=True))


def _inner_path(value: str) -> str:
    path = value.replace("\\", "/").removeprefix("./")
    if not path or re.search(r"^[/~]|^[A-Za-z]:|(^|/)\.|[\x00-\x1f]", path):
        raise InputError(f"the row's {value[:80]!r} must be a plain path inside the job's folder")
    return path


def _no_climbing(value: str) -> str:
    if "\0" in value or ".." in re.split(r"[/\\]", value):
        raise InputError(f"the row's {value[:80]!r} would be a path outside the workspace")
    return value


def _leaves_folder(argument: str) -> bool:
    path = argument.partition("=")[2] if argument.startswith("-") else argument
    return path.startswith(("/", "~")) or ".." in path.split("/")
