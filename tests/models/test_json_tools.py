"""Tool calls that an OpenAI-compatible server leaves in the reply's text."""

import pytest

from redraft.models.json_tools import unparsed_calls
from redraft.schemas.conversation import ToolSpec
from redraft.schemas.step import Prompt

PROMPT = Prompt(system="", user="Add.", tools=[ToolSpec(name="add", description="Adds.", parameters={})])
CALL = '{"name": "add", "arguments": {"a": 1.10}}'


@pytest.mark.parametrize(
    ("reply", "count"),
    [
        (CALL, 1),
        (f"<|tool_call|>[{CALL}, {CALL}]", 2),
        (f"<tool_call>\n{CALL}\n</tool_call>\n<tool_call>{CALL}</tool_call>", 2),
        (f"<think>Add them.</think>```json\n{CALL}\n```", 1),
        (CALL.replace("arguments", "parameters"), 1),
        (CALL.replace("name", "function"), 1),
        (f"You could send {CALL}", 0),
        (f"{CALL} is what I would send.", 0),
        (CALL.replace("add", "Ada"), 0),
        ('{"name": "add"}', 0),
        (f'{CALL}\n{{"sum": 3}}\n{CALL}', 1),
        (f"[3, {CALL}]", 0),
        (CALL[:-1], 0),
    ],
)
def test_only_json_that_starts_with_calls_of_offered_tools_calls_them(reply, count):
    assert [(call.name, call.arguments) for call in unparsed_calls(reply, PROMPT)] == [("add", '{"a": 1.10}')] * count
