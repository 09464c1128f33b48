"""YAML without its surprises: `no` and `007` stay text, a key given twice is an error, aliases are bounded."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

from redraft.formats.records import Record
from redraft.formats.text import read_text
from redraft.schemas import exact_json
from redraft.schemas.errors import InputError

YAML = (".yaml", ".yml")
# Values in one job, with its aliases written out.
MAX_VALUES = 1_000_000

_NUMBER = r"-?(?:0|[1-9]\d*)(?:\.\d+)?(?:[eE][-+]?\d+)?"
# The first two pass over quoted text.
_BARE_PLACEHOLDER = re.compile(r"""\B"[^"]*"|\B'[^']*'|(\{\{[^}]{1,100}\}\})""")
# Further into a plain value, braces are only text.
_STARTS_WITH_BRACKET = re.compile(r"[ -]*(?:[\w ]+: +)?[\[{]")


class _StrictLoader(yaml.SafeLoader):
    """Reads plain values as JSON would."""

    yaml_implicit_resolvers = {}

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        # Before `<<` is written out, which puts a key beside the one that overrides it.
        node, seen = super().compose_mapping_node(anchor), set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode) and key.value != "<<":
                if key.value in seen:
                    raise yaml.MarkedYAMLError(problem=f"{key.value!r} is given twice", problem_mark=key.start_mark)
                seen.add(key.value)
        return node


for _tag, _pattern in {
    "tag:yaml.org,2002:bool": "true|True|TRUE|false|False|FALSE",
    "tag:yaml.org,2002:null": "null|Null|NULL|~|",
    "tag:yaml.org,2002:merge": "<<",
    "!number": _NUMBER,
}.items():
    _StrictLoader.add_implicit_resolver(_tag, re.compile(f"^(?:{_pattern})$"), None)
_StrictLoader.add_constructor("!number", lambda _, node: exact_json.loads(node.value, floats=True))


def read_yaml(file: Path, encoding: str | None) -> Iterator[Record]:
    """Each document, or each item of a document that is a list."""
    text = read_text(file, encoding)
    try:
        loader = _StrictLoader(text)
        while loader.check_node() and (document := loader.get_node()):
            for node in document.value if isinstance(document, yaml.SequenceNode) else [document]:
                if _count_values(node, {}) > MAX_VALUES:
                    problem = f"with its aliases written out, this holds more than {MAX_VALUES:,} values"
                    raise yaml.MarkedYAMLError(problem=problem, problem_mark=node.start_mark)
                if (value := loader.construct_document(node)) is not None:
                    yield Record(f"{file}:{node.start_mark.line + 1}", value)
    except yaml.MarkedYAMLError as error:
        line = f":{error.problem_mark.line + 1}" if error.problem_mark else ""
        raise InputError(f"{file}{line}: not valid YAML: {_cause(error, text)}") from None
    except (yaml.YAMLError, ValueError) as error:
        raise InputError(f"{file}: not valid YAML: {str(error).splitlines()[0]}") from None
    except RecursionError:
        raise InputError(f"{file}: nested more than {exact_json.MAX_DEPTH} levels deep") from None


def _cause(error: yaml.MarkedYAMLError, text: str) -> str:
    if "mapping values" in str(error.problem):
        return f"{error.problem}; put text that holds ': ' in quotes"
    mark = error.problem_mark
    line = text[mark.index - mark.column :].partition("\n")[0] if mark else ""
    bare = next((found[1] for found in _BARE_PLACEHOLDER.finditer(line) if found[1]), None)
    if bare and _STARTS_WITH_BRACKET.match(line):
        return f"it takes the braces of {bare} for its own; put the whole value in quotes, as in '{bare} ...'"
    return str(error.problem)


def _count_values(node: yaml.Node, counted: dict[int, int]) -> int:
    if id(node) not in counted:
        children = [] if isinstance(node, yaml.ScalarNode) else node.value
        if isinstance(node, yaml.MappingNode):
            children = [child for pair in children for child in pair]
        counted[id(node)] = 1 + sum(_count_values(child, counted) for child in children)
    return counted[id(node)]
