"""Prompts are ordered and marked so that the provider's cache is hit."""

import pytest

from redraft import Client, Job
from redraft.testing import ToolUse
from tests.helpers import SHORT, trace
from tests.prompt_cache import PromptCache
from tests.toolbox import made

HANDBOOK = "".join(f"Rule {number}: answer with care and in few words.\n" for number in range(200))


@pytest.fixture
def serve_cached(serve):
    def serve_cached(script):
        cache = PromptCache()
        return serve(cache.around(script), reflection=cache.around(lambda call: f"Diagnosis {call.attempt}."))

    return serve_cached


@pytest.mark.parametrize(
    "fields",
    [
        lambda n: {"task": f"{HANDBOOK}Question {n}?"},
        lambda n: {"task": HANDBOOK.replace("\n", " ") + f"Question {n}? Thanks."},
        lambda n: {"task": HANDBOOK[:300] + "\n" + HANDBOOK.replace("\n", " ") + f"Question {n}?"},
        lambda n: {"task": HANDBOOK.replace(".\n", "。") + f"Question {n}?"},
        lambda n: {"task": HANDBOOK, "sources": {"letter": {"text": f"Question {n}?"}}},
        lambda n: {"task": f"Question {n}?", "sources": {"own": {"text": str(n)}, "handbook": {"text": HANDBOOK}}},
        lambda n: {"task": f"Question {n}?", "check": {"type": "text", "banned": HANDBOOK.splitlines()}},
        lambda n: {"task": f"Question {n}?", "system": HANDBOOK, "check": {"type": "text", "banned": [f"x{n}"]}},
    ],
    ids=["first lines", "first sentences", "long line", "Chinese", "task", "source", "check", "system"],
)
def test_what_a_batch_shares_is_read_from_the_cache(serve_cached, fields):
    server = serve_cached(lambda _: "ok")
    with Client() as client:
        usages = [client.submit(Job(**{"check": SHORT} | fields(n))).wait(60).usage for n in range(4)]
    assert [usage.cache_write_tokens > 0 for usage in usages] == [False, True, False, False]
    assert all(usage.cache_read_tokens > 0.9 * usage.input_tokens for usage in usages[2:])
    # Only the order changes.
    assert sorted(server.calls[0].prompt.replace("0", "3").split()) == sorted(
        server.calls[3].prompt.replace("0", "3").split()
    )


def test_a_long_check_is_read_from_the_cache_beside_one_of_the_rows_own(serve_cached):
    server = serve_cached(lambda _: "ok")
    check = [{"type": "text", "banned": ["{{ name }}"]}, {"type": "text", "banned": HANDBOOK.splitlines()}]
    # Two rows that are alike by chance do not move the mark.
    names = ["Ada", "Bo", "Cy", "Cy"]
    with Client() as client:
        usages = [client.run("Greet.", check=check, rows=[{"name": name}])[0].usage for name in names]
    assert all(usage.cache_read_tokens > 0.9 * usage.input_tokens for usage in usages[2:])
    assert [server.calls[2].prompt.count(text) for text in ("Rule 199", "Cy")] == [1, 1]


def test_a_long_check_that_later_jobs_add_is_shared_too(serve_cached):
    serve_cached(lambda _: "ok")
    first, second = ({"type": "text", "banned": HANDBOOK.replace("Rule", word).splitlines()} for word in "AB")
    with Client() as client:
        usages = [client.run("Greet.", check=check).usage for check in [first, *[[first, second]] * 3]]
    assert usages[-1].cache_read_tokens > 0.9 * usages[-1].input_tokens


def test_nothing_is_written_to_the_cache_behind_a_system_prompt_of_the_jobs_own(serve_cached):
    serve_cached(lambda _: "ok")
    with Client() as client:
        results = [client.run(HANDBOOK, system=system, check=SHORT) for system in "aba"]
    assert [result.usage.cache_write_tokens > 0 for result in results] == [False, False, True]


def test_a_jobs_repairs_read_its_own_part_from_the_cache(serve_cached, solve):
    serve_cached(lambda call: "x" * (10 + call.attempt))
    first, reflection, *later = (step.usage for step in trace(solve(HANDBOOK, check=SHORT).job_id) if step.model)
    assert (first.cache_write_tokens, reflection.cache_write_tokens > 2000, len(later)) == (0, True, 3)
    assert all(usage.cache_read_tokens > 0.9 * usage.input_tokens for usage in later)


def test_an_agents_turns_read_all_earlier_ones_from_the_cache(serve_cached, solve):
    serve_cached(lambda _: ToolUse("echo", {"value": "word ", "times": 500}) if len(made()) < 4 else "ok")
    usages = [step.usage for step in trace(solve(HANDBOOK, check=SHORT, tools="echo").job_id) if step.model]
    assert [usage.cache_read_tokens for usage in usages[2:]] == [usage.input_tokens for usage in usages[1:-1]]


def test_a_long_rubric_is_read_from_the_cache(serve_cached, solve):
    serve_cached(
        lambda call: '{"problems": [], "suggestions": [], "approved": true}' if call.stage == "judge" else "ok"
    )
    first, second = (solve(task, check={"type": "judge", "rubric": HANDBOOK}).usage for task in ("One.", "Two."))
    assert second.cache_read_tokens == first.cache_write_tokens > 2000
