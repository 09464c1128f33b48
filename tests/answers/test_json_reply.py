"""Reading JSON out of a reply: one sensible reading is taken, and anything else is a finding."""

import json

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from redraft import Job
from redraft.agents import commands
from redraft.agents.tools import BadCall
from redraft.answers.errors import Unusable
from redraft.answers.json_reply import find_json
from redraft.answers.reflections import read_reflection, split_reflection
from redraft.models.thinking import without_thinking
from redraft.testing import Reply
from tests.helpers import FIXED, SHORT, stages, trace, whole
from tests.verdicts import opinion

ANSWER = '{"net": 7.50, "tags": ["a"]}'
DRAFT = '{"net": 9, "tags": ["b"]}'
SCHEMA = '{"type": "object", "properties": {"net": {"type": "number"}}}'
REFLECTION = '{"diagnosis": "Off.", "plan": "Mend."}'
ANYTHING = {"type": "schema", "schema": True}

# Around any value.
WRAPPINGS = [
    "@",
    "\ufeff \n@\r\n",
    "```json\n@\n```",
    "```JSON\r\n@\r\n```\r\nDone.",
    "~~~\n@\n~~~",
    "Here it is:\n\n````\n@\n````\nI hope that helps {really}.",
    "Here it is: ```json\n@\n```",
    "```json\n@",
    "```javascript\n@\n```",
    "The answer is:\n@",
    "`@`",
    "```json\n@\n```\nI mended the date that was wrong.",
    f"<think>Perhaps {DRAFT}, or [</think>\n@",
    f"Let me see.\n<Reasoning>\n```json\n{DRAFT}\n```\n</Reasoning>\n```json\n@\n```",
    f"```json\n@\n```\nUse it so:\n```python\nprint({DRAFT})\n```",
]
# Around an object or a list.
SENTENCES = [
    "It is @.",
    "From [3, 1] and the rest, the result is @ as asked.",
    "@\nActually, this should cover it.",
    "As page two says [2], the answer is @",
    "Each has {name, net}, see [the notes](a.md) and rows[0]:\n@\nThat is all [1].",
    "I wrote [] for none, and added the missing }.\n@",
    "One opens with { and the other with [ as usual.\n@",
    "<answer>@</answer>",
    '"NET 7,50"\nis the line that I used.\n@',
    "- [x] read\n- [ ] guess\n\n@",
    'I filled {"net": <number>} in:\n@',
    'The form is {"net": 0, "tags": ["..."]}. For this page:\n@',
    f"Schema:\n{SCHEMA}\nAnswer:\n@",
    f"```json\n{DRAFT}\n```\nNo, that has the tax in it. Corrected:\n```json\n@\n```",
    f"It was {DRAFT}.\n\nHere's the corrected JSON:\n@",
    '{"net": 9,\n```\nFinal answer: @',
    f"{DRAFT}\nFinal: @",
    f"For example: {DRAFT}\nHere is the result: @",
    "@\n\nOnce more:\n```json\n@\n```",
]

tricky = st.sampled_from(
    ["```", "}", "]", "{", '"', "\\", "\n", "<think>", ".</think>", "[1]", "a", " ", "é", "😀", ":"]
)
texts = st.lists(tricky, max_size=4).map("".join)
scalars = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | texts


def holding(inner):
    return st.lists(inner, max_size=3) | st.dictionaries(texts, inner, max_size=3)


values = st.recursive(scalars, holding, max_leaves=6)
layouts = st.fixed_dictionaries({"indent": st.sampled_from([None, 2, "\t"]), "ensure_ascii": st.booleans()})


def read(reply):
    return find_json(without_thinking(reply))


@pytest.mark.parametrize("wrapping", WRAPPINGS + SENTENCES)
def test_one_sensible_reading_is_taken(wrapping):
    assert read(wrapping.replace("@", ANSWER)) == ANSWER


@given(values, layouts)
def test_any_value_in_any_wrapping_comes_back_the_same(value, layout):
    text = json.dumps(value, **layout)
    for wrapping in WRAPPINGS + SENTENCES * isinstance(value, dict | list):
        # Between tags, a list of one small number cannot be told from a footnote.
        if not (wrapping.startswith("<answer>") and not any(map(str.isalpha, text))):
            assert read(wrapping.replace("@", text)) == text, wrapping


@settings(max_examples=60)
@given(holding(values), layouts, st.sampled_from(["@", "```json\n@\n```", "It is:\n@\nDone."]), st.data())
def test_any_damage_gives_the_same_answer_or_a_finding(value, layout, wrapping, data):
    text = json.dumps(value, **layout)
    for at in data.draw(st.lists(st.integers(0, len(text) - 1), min_size=8, max_size=8)):
        head, rest = text[:at], text[at:]
        for damaged in (head, head + rest[1:], *(head + stray + rest for stray in '{}[]",')):
            try:
                json.loads(damaged)
            except ValueError:
                try:
                    found = read(wrapping.replace("@", damaged))
                except Unusable:
                    continue
                assert json.loads(found) == value, damaged


@given(holding(values), holding(values), st.sampled_from(["\n", "\nor\n", "\n```\n```json\n", "\n\nAnd the next:\n"]))
def test_of_two_values_neither_is_dropped(one, other, between):
    assume(one != other)
    with pytest.raises(Unusable):
        read(json.dumps(one) + between + json.dumps(other))


@pytest.mark.parametrize(
    ("reply", "told"),
    [
        (f"```json\n{DRAFT}\n```\nOr rather {ANSWER}.", "more than one"),
        (f"For example: {DRAFT}\nAnd another: {ANSWER}", "more than one"),
        (f"{SCHEMA}\nIt accepts:\n{ANSWER}", "more than one"),
        (f"Answer: {DRAFT}\nAnswer: {ANSWER}", "more than one"),
        (f"Corrected: {DRAFT}\nCorrected: {ANSWER}", "more than one"),
        (f"{DRAFT}\nThe final row: {ANSWER}", "more than one"),
        (f"Rows are [{DRAFT}], but the answer is [] here.", "more than one"),
        ("```\n1\n```\nor\n```\n2\n```", "more than one"),
        (f'{DRAFT}\nCorrected:\n{{"net": 7', "not valid JSON"),
        ("[1, 2]\nCorrected: [1, 2, 3,]", "not valid JSON"),
        ('{"net": 7}, "unit": "kg"}', "outside its outermost"),
        ('{"net": 7}\n"unit": "kg"', "outside its outermost"),
        ('{"note": "a"} b", "net": 7}', "outside its outermost"),
        ('"net": 7, "tags": ["a"]', "outside its outermost"),
        (f"{ANSWER}, {ANSWER}", "outside its outermost"),
        ("[]\n1,\nnull\n]", "outside its outermost"),
        ("It is:\n[[], true, []\nDone.", "not valid JSON"),
        ("[1, 2], 3]", "outside its outermost"),
        (f"{{row: {ANSWER}}}", "not valid JSON"),
        (f"{{'row': {ANSWER}", "not valid JSON"),
        (f"[None, {ANSWER}]", "not valid JSON"),
        (f'{{ // the row\n"row": {ANSWER}', "not valid JSON"),
        (f"```python\nrow = {ANSWER}\nrow['net'] = 1\n```", "no JSON value"),
        (f"Well. <think>{DRAFT}", "no JSON value"),
        (f"{DRAFT}\nWait, that has the tax in it.", "not the final answer"),
        (f"{DRAFT}\nSorry that was wrong.", "not the final answer"),
        (f"{DRAFT}\nActually, the net should be 7.", "not the final answer"),
        ("The input is [3, 1], which sorts to [1, 3] as asked.", "more than one"),
        (f"{DRAFT}\n... and 40 more rows", "not the final answer"),
        (f"For example:\n{DRAFT}\nSend me the page, and I will fill it in.", "not the final answer"),
        ("It is seven [1].", "no JSON value"),
        ('{"row": {"net": 7, "net": 8}}', 'the key "net" is given twice'),
        ('{"paid": 1, "p\\u0061id": true}', 'the key "paid" is given twice'),
        ('["\\ude00"]', "ude00 is half of a surrogate pair"),
        ('{"\\ud83d": 1}', "ud83d is half of a surrogate pair"),
    ],
)
def test_two_readings_or_half_of_one_is_a_finding_that_says_what_to_send(reply, told):
    with pytest.raises(Unusable, match=f"{told}.*Send the whole answer as one JSON value"):
        read(reply)


def test_figures_in_a_sentence_give_way_to_an_object_that_stands_alone():
    assert read(f"The prices are [3, 4.5]\n{ANSWER}") == ANSWER


def test_a_key_that_is_repeated_with_its_value_has_one_reading():
    assert json.loads(read('{"net": 7, "net": 7}')) == {"net": 7}


@pytest.mark.parametrize("piece", ["[", "{ a ", "[a] ", "} ", '"', "<think>", "```py\n", " ", "`", "\n", '{"a": "\\'])
def test_a_long_reply_of_one_piece_is_refused_without_a_blow_up(piece):
    with pytest.raises(Unusable):
        read(piece * 30_000)


@pytest.mark.parametrize(
    "thinking",
    [
        "<thinking>Hm.</thinking>",
        "\n<THINK>Hm.</think>\n",
        '<thought step="1">Hm.</thought> <scratchpad>Hm.</scratchpad>\n',
        "[THINK]Hm.[/THINK]",
        "◁think▷Hm.◁/think▷",
        "<|channel|>analysis<|message|>Hm.<|end|><|start|>assistant<|channel|>final<|message|>",
        "Perhaps\n```\nx = 1\n```\n</think>\n\n",
        "That will do.</think>",
    ],
)
def test_thinking_is_dropped_however_it_is_spelled(thinking):
    assert without_thinking(thinking + "Hi", is_text=True) == "Hi"


def test_the_tag_that_follows_thinking_is_dropped_unless_it_was_asked_for():
    reply = "<think>Hm.</think><response>Hi</response>"
    assert without_thinking(reply) == "Hi"
    assert without_thinking(reply, "Use <response> tags.") == "<response>Hi</response>"


@pytest.mark.parametrize(
    ("reply", "prompt"),
    [
        ("Models write <think>so</think> first.", ""),
        ("a.txt\n```\n</think>\n```", ""),
        ("<thinker>Kant</thinker>", ""),
        ("<reasoning>Because.</reasoning>\nYes", "Give your <reasoning>, then a verdict."),
        ("<think> opens a model's thinking.", "What is <think> for?"),
        ("End it with\n</think>\nand go on.", "Where does </think> go?"),
    ],
)
def test_a_tag_that_is_part_of_the_answer_stays(reply, prompt):
    assert without_thinking(reply, prompt, is_text=True) == reply


def test_an_edit_that_was_only_thought_of_is_not_made(serve, solve, shop):
    serve([f"<thinking>\n{whole('notes.py', 'x = 1')}</thinking>\n{whole('orders/total.py', FIXED)}"])
    result = solve(workspace=shop, check={"type": "text", "required": ["total"]}, if_passing="attempt")
    assert (result.status, "notes.py" in result.answer) == ("passed", False)


@pytest.mark.parametrize("model", ["anthropic:scripted", "openai:scripted"])
def test_a_reply_that_the_server_aborted_is_asked_for_again_and_paid_for(serve, solve, model):
    serve([Reply("12", stop_reason="abort", output_tokens=5), Reply("125", output_tokens=7)])
    result = solve(check=ANYTHING, model=model)
    assert (result.answer, result.attempts, result.usage.output_tokens) == (125, 1, 12)
    assert any(step.fault and "stop reason: abort" in step.fault.message for step in trace(result.job_id))


@pytest.mark.parametrize("reason", ["error", "insufficient_system_resource", "model_length"])
def test_no_stop_reason_is_complete_unless_it_is_known_to_be(serve, solve, monkeypatch, reason):
    monkeypatch.setenv("REDRAFT_OUTAGE_SECONDS", "0")
    serve([Reply("Hi", stop_reason=reason)])
    assert solve(check=SHORT, model="openai:scripted", max_attempts=1).answer is None


def test_half_a_character_is_a_finding_and_two_halves_in_two_events_are_one(serve, solve):
    serve(['"a\ud83d"', '"\ud83d\ude00"'])
    result = solve(check=ANYTHING, model="openai:scripted")
    assert (result.answer, result.attempts) == ("😀", 2)


def split(reply, known="", answer="text", **fields):
    return split_reflection(reply, Job(task="t", check=SHORT, answer=answer, **fields), known)


@pytest.mark.parametrize(
    "reply",
    [
        f"{REFLECTION}\n{ANSWER}",
        f"{REFLECTION} {ANSWER}",
        f"```json\n{REFLECTION}\n```\nCorrected answer:\n```json\n{ANSWER}\n```",
        f"```json\n{REFLECTION}\n{ANSWER}\n```",
        f"```json\n{ANSWER}\n```\n```json\n{REFLECTION}\n```\nDone.",
        f"{ANSWER}\n{REFLECTION}",
        f"{REFLECTION[:-1]}, {ANSWER[1:]}",
        f'```json\n{REFLECTION[:-1]}, "corrected_answer": {ANSWER}}}\n```',
        f'{REFLECTION[:-1]}, "answer": {json.dumps(ANSWER)}}}',
        f'{{"reflection": {REFLECTION}, "answer": {ANSWER}}}',
        f'{{"diagnosis": "The "net" is off.", "plan": "Mend."}}\n{ANSWER}',
    ],
)
def test_an_inline_reflection_is_parted_from_a_json_answer(reply):
    reflection, rest = split(reply, answer="json")
    assert ("off." in reflection.diagnosis.lower(), find_json(rest)) == (True, ANSWER)


@pytest.mark.parametrize(
    "reply",
    [
        f"{REFLECTION}\n\n**Corrected answer:**\nHi [all]",
        f"```json\n{REFLECTION}\nHi [all]\n```",
        f"{REFLECTION}\n\n---\n\nNew answer: Hi [all]",
        f"Hi [all]\n\nReflection:\n```json\n{REFLECTION}\n```\n",
        f'{REFLECTION[:-1]}, "answer": "Hi [all]"}}',
        "**Diagnosis:** Off.\n**Plan:** Mend.\n\nCorrected answer: Hi [all]",
    ],
)
def test_an_inline_reflection_is_parted_from_a_text_answer(reply):
    reflection, rest = split(reply)
    assert (reflection.plan, rest) == ("Mend.", "Hi [all]")


@pytest.mark.parametrize(
    ("reply", "fields"),
    [
        (f"Dear all, the office is shut on Friday.\n{REFLECTION}\nAnything else?", {}),
        (f'{REFLECTION[:-1]}, "title": "Hi"}}', {}),
        ('{"diagnosis": "Off.", "plan": "Mend."\nHi', {}),
        ("Diagnosis: Off.\nPlan: Mend\nit.\nHi", {}),
        ("Diagnosis: Off.\n\nHi", {}),
        ("### Diagnosis\nOff.\n\n### Plan\nMend.\n\nHi", {}),
        (f"{REFLECTION.title()}\nHi", {}),
        (f"{REFLECTION[:-1]}, {ANSWER[1:]}", {"answer": "json", "known": "Give the net and the plan."}),
    ],
)
def test_an_answer_that_cannot_be_told_from_its_reflection_is_a_finding(reply, fields):
    with pytest.raises(Unusable, match="then the answer alone"):
        split(reply, **fields)


def test_an_answer_keeps_a_diagnosis_and_a_plan_of_its_own():
    visit, known = '{"diagnosis": "Flu", "plan": "Rest", "days": 3}', "Extract diagnosis, plan and days."
    assert split(visit, known, answer="json") == (None, visit)
    assert find_json(split(f"{REFLECTION}\n{visit}", known, answer="json")[1]) == visit
    assert find_json(split(f'{{"plan": "pro"}}\n{REFLECTION}', "Which plan?", answer="json")[1]) == '{"plan": "pro"}'


def test_a_file_is_never_taken_for_the_reflection():
    edits = f"visit.json\n```json\n{REFLECTION}\n```\na.py\n```\nVISIT = {REFLECTION}\n```"
    assert split(edits, answer="edits", workspace=".") == (None, edits)
    for reply in (f"{REFLECTION}\n{edits}", f"{edits}\n{REFLECTION}", f"{edits}\n```json\n{REFLECTION}\n```"):
        reflection, rest = split(reply, answer="edits", workspace=".")
        assert (reflection.plan, rest) == ("Mend.", edits)


def test_a_reflection_alone_or_merged_never_passes_as_json(serve, solve):
    serve(["No.", REFLECTION, f'{REFLECTION[:-1]}, "net": 7}}'])
    result = solve(check=ANYTHING, reflect="inline")
    assert (result.answer, result.attempts) == ({"net": 7}, 3)


def test_a_reflection_is_found_among_other_values_but_not_picked_from_two():
    assert read_reflection(f"It was {DRAFT}.\n{REFLECTION}\n{ANSWER}").plan == "Mend."
    two = f'The output says {{"give_up": true}}.\n{REFLECTION}'
    assert (read_reflection(two).diagnosis, read_reflection(two).give_up) == (two, False)


def test_a_judge_may_think_and_quote_the_answer(serve, solve):
    server = serve([ANSWER, f"<thinking>{opinion(False)}</thinking>I read {ANSWER}.\n{opinion()}"])
    result = solve(check={"type": "judge", "rubric": "Be right."}, answer="json")
    assert (result.status, stages(server)) == ("passed", ["act", "judge"])


def test_a_plans_repair_is_one_command():
    retry, stop = ({"diagnosis": "Off.", "command": name} for name in ("retry", "stop"))
    assert commands.read(f"It was called with {DRAFT}.\n{json.dumps(retry)}").command == "retry"
    with pytest.raises(BadCall, match="more than one"):
        commands.read(f"{json.dumps(retry)}\nOr else:\n{json.dumps(stop)}")
