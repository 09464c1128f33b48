"""The tests that stand inside a Rust source file."""

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

from redraft.workspace.definitions import syntax_tree

if TYPE_CHECKING:
    from tree_sitter import Node

# The condition, and not a feature such as "test-util".
CFG_TEST = r'(?<![\w"-])test(?![\w"-])'

_TEST = re.compile(r"#\[\s*(?:\w+::)*(?:test|rstest|test_case)\b")
_FOR_TESTS = re.compile(rf"#\[\s*cfg\s*\((?!\s*not\b)[^\]]*{CFG_TEST}|{_TEST.pattern}")
# Under `any(feature = "alloc", test)` stands code that users get too.
_OTHER_BUILDS = re.compile(r"\b(?:any|not)\s*\((?:[^()]|\([^()]*\))*\)")
_KINDS_OF_TESTING = re.compile(r"any|feature|.*(?:test|fuzz|bench|mock|kani|miri).*")


def changed_test(path: str, before: str, after: str) -> str | None:
    """The name of a test or test module that is no longer as it was. New ones are no change."""
    was, now = (list(_tests(syntax_tree(path, text))) if "test" in text else [] for text in (before, after))
    kept = set(now)
    return next((name for name, code in was if (name, code) not in kept), None)


def _tests(root: "Node") -> Iterator[tuple[str, bytes]]:
    """Each with its attributes, and without its white space."""
    stack = [root]
    while stack:
        for attributes, node in _items(stack.pop()):
            is_module = node.type == "mod_item"
            if not _FOR_TESTS.search(attributes if is_module else _OTHER_BUILDS.sub(_if_for_tests, attributes)):
                if node.type in ("mod_item", "declaration_list", "impl_item"):
                    stack.append(node)
                continue
            name = ((node.child_by_field_name("name") or node).text or b"").decode()[:80]
            if is_module and (body := node.child_by_field_name("body")):
                # It may gain tests but nothing else, since a new function there could stand in for the tested one.
                stack.append(body)
                others = [_code(*item) for item in _items(body) if not _TEST.search(item[0])]
                yield name, b"".join([*attributes.encode().split(), *others])
            else:
                yield name, _code(attributes, node)


def _items(parent: "Node") -> Iterator[tuple[str, "Node"]]:
    attributes = ""
    for node in parent.named_children:
        if node.type == "attribute_item":
            attributes += (node.text or b"").decode()
        elif node.type not in ("line_comment", "block_comment"):
            yield attributes, node
            attributes = ""


def _code(attributes: str, node: "Node") -> bytes:
    return b"".join((attributes.encode() + (node.text or b"")).split())


def _if_for_tests(condition: re.Match[str]) -> str:
    """Such as `any(test, fuzzing)`."""
    return condition[0] * all(map(_KINDS_OF_TESTING.fullmatch, re.findall(r"[\w-]+", condition[0])))
