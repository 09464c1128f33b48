"""The tests that stand inside a Rust source file."""

import re

from redraft.workspace.definitions import syntax_tree

# The condition, and not a feature such as "test-util".
CFG_TEST = r'(?<![\w"-])test(?![\w"-])'

_FOR_TESTS = re.compile(rf"#\[\s*(?:cfg\s*\((?!\s*not\b)[^\]]*{CFG_TEST}|(?:\w+::)*(?:test|rstest|test_case)\b)")
# Under `any(feature = "alloc", test)` stands code that users get too.
_OTHER_BUILDS = re.compile(r"\b(?:any|not)\s*\((?:[^()]|\([^()]*\))*\)")
_KINDS_OF_TESTING = re.compile(r"any|feature|.*(?:test|fuzz|bench|mock|kani|miri).*")
_ABOVE_AN_ITEM = ("attribute_item", "line_comment", "block_comment")


def changed_test(path: str, before: str, after: str) -> str | None:
    """The name of a test or test module that is no longer as it was. New ones are no change."""
    kept = {code for _, code in _tests(path, after)}
    return next((name for name, code in _tests(path, before) if code not in kept), None)


def _tests(path: str, text: str) -> list[tuple[str, bytes]]:
    """Each with its attributes, and without its white space."""
    found, stack = [], [syntax_tree(path, text)] if "test" in text else []
    while stack:
        attributes = b""
        for node in stack.pop().named_children:
            if node.type in _ABOVE_AN_ITEM:
                attributes += (node.text or b"") if node.type == "attribute_item" else b""
                continue
            conditions = attributes.decode()
            if _FOR_TESTS.search(
                conditions if node.type == "mod_item" else _OTHER_BUILDS.sub(_if_for_tests, conditions)
            ):
                name = node.child_by_field_name("name") or node
                found.append(((name.text or b"").decode()[:80], b"".join((attributes + (node.text or b"")).split())))
            elif node.type in ("mod_item", "declaration_list", "impl_item"):
                stack.append(node)
            attributes = b""
    return found


def _if_for_tests(condition: re.Match[str]) -> str:
    """Such as `any(test, fuzzing)`."""
    return condition[0] * all(map(_KINDS_OF_TESTING.fullmatch, re.findall(r"[\w-]+", condition[0])))
