"""Thinking that a model writes into its text, between tags."""

import re

_NAMES = r"(?:seed:)?think(?:ing)?|thoughts?|reasoning|reflection|scratch_?pad|inner_monologue"
# The marks that some families of models have in place of a tag.
_MARKS = {
    "[think]": "[/think]",
    "◁think▷": "◁/think▷",
    "<|begin_of_thought|>": "<|end_of_thought|>",
    "<|start_thinking|>": "<|end_thinking|>",
    "<|channel|>analysis<|message|>": "<|channel|>final<|message|>",
}
OPENING = re.compile(
    "|".join([rf"<(?P<name>{_NAMES})(?: [^<>\n]{{0,100}})?>", *map(re.escape, _MARKS)]), re.IGNORECASE | re.ASCII
)

_SPACE = re.compile(r"\s*")
_LONE_CLOSING = re.compile(r"^</think(?:ing)?>\r?$|(?<=[.!?])</think>", re.MULTILINE)
_FENCE = re.compile(r"^ *(?:```|~~~|<{5,} ?SEARCH|>{5,} ?REPLACE)", re.MULTILINE)
_WRAPPED = re.compile(r"(<(response|answer)>)(.*)</\2>\s*", re.DOTALL)


def without_thinking(reply: str, prompt: str = "", *, is_text: bool = False) -> str:
    """A reply less the thinking that it starts with. Thinking that never ends leaves nothing.

    An answer that `is_text` may itself start with such a tag, and is taken to if the prompt shows that tag.
    """
    at, shown = _end_of_unopened(reply, prompt), prompt.lower()
    while opening := OPENING.match(reply, _after_space(reply, at)):
        end = end_of(opening)
        # A reasoning model writes this one whatever it is asked.
        is_habit = opening[0] == "<think>" and not at and end and _after_space(reply, end) < len(reply)
        if is_text and not is_habit and (opening[0].lower() in shown or _closing(opening) in shown):
            break
        at = end or len(reply)
    if not at:
        return reply
    wrapped = _WRAPPED.fullmatch(rest := reply[at:].lstrip())
    return wrapped[3].strip() if wrapped and wrapped[1] not in shown else rest


def is_mark(token: str) -> bool:
    """Whether a model's special token is all or part of where its thinking starts or ends."""
    is_tag = OPENING.fullmatch(token.replace("/", ""))
    return bool(is_tag) or any(token.lower() in mark for pair in _MARKS.items() for mark in pair)


def end_of(opening: re.Match[str]) -> int | None:
    closing = re.compile(re.escape(_closing(opening)), re.IGNORECASE).search(opening.string, opening.end())
    return closing.end() if closing else None


def _closing(opening: re.Match[str]) -> str:
    return f"</{opening['name'].lower()}>" if opening["name"] else _MARKS[opening[0].lower()]


def _end_of_unopened(reply: str, prompt: str) -> int:
    """Some chat templates supply the opening tag themselves."""
    closing = _LONE_CLOSING.search(reply)
    if not closing or closing[0].strip() in prompt:
        return 0
    before = reply[: closing.start()]
    in_string = re.sub(r"\\.", "", before.rpartition("\n")[2]).count('"') % 2
    return 0 if in_string or OPENING.search(before) or len(_FENCE.findall(before)) % 2 else closing.end()


def _after_space(reply: str, at: int) -> int:
    space = _SPACE.match(reply, at)
    return space.end() if space else at
