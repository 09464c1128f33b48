"""Users' code that spins, wanders off or yields asynchronously."""

import asyncio
import os
import threading
import time
from contextlib import closing
from pathlib import Path

import pytest
from pydantic import BaseModel
from sqlalchemy.orm import registry
from sqlmodel import Field, SQLModel

import redraft
from redraft import Client, Job
from redraft.checks.custom import threads
from redraft.testing import ToolUse
from tests.helpers import SHORT
from tests.services import until

spinners = []


@redraft.check
def spins(answer, stubborn=False):
    spinners.append(threading.current_thread())
    while True:
        try:
            while True:
                pass
        except BaseException:
            if not stubborn:
                raise
            stubborn = False


@pytest.mark.parametrize("stubborn", [False, True])
def test_a_check_that_spins_is_stopped_at_its_timeout(serve, solve, stubborn):
    serve(["Hi"])
    assert solve(check={"type": "spins", "stubborn": stubborn, "timeout": 0.2}).reason == "check_error"
    spinner = spinners.pop()
    until(lambda: not spinner.is_alive())


def test_a_check_that_spins_is_stopped_when_its_job_is_cancelled(serve):
    serve(["Hi"])
    with Client() as client:
        handle = client.submit(Job(task="t", check={"type": "spins", "timeout": 600}))
        spinner = until(lambda: spinners and spinners.pop())
        handle.cancel()
        until(lambda: not spinner.is_alive())


go_on, done = threading.Event(), threading.Event()


@redraft.tool(effect=True, timeout=0.1)
def transfer() -> None:
    while not go_on.is_set():
        time.sleep(0.01)
    done.set()


def test_an_effect_that_is_late_is_not_broken_off(serve, solve):
    serve([ToolUse("transfer")])
    assert solve(tools="transfer", approved=["transfer"], check=SHORT).reason == "approval"
    go_on.set()
    until(done.is_set)


has_moved, may_return = threading.Event(), threading.Event()


@redraft.check
def wanders(answer, workspace):
    os.chdir(workspace)
    has_moved.set()
    may_return.wait(60)
    return None if Path("orders/total.py").exists() else "It is somewhere else."


def can_unshare():
    found = []
    thread = threading.Thread(target=lambda: found.append(threads._unshare_folder()))
    thread.start()
    thread.join()
    return found[0]


@pytest.mark.parametrize("is_shared", [False, True])
def test_a_check_that_changes_the_working_folder_leaves_ours_alone(serve, shop, monkeypatch, is_shared):
    if is_shared:
        monkeypatch.setattr(threads, "_unshare_folder", lambda: False)
    elif not can_unshare():
        pytest.skip("this system gives a thread no working folder of its own")
    serve([])
    has_moved.clear(), may_return.clear()
    ours = Path.cwd()
    with Client() as client:
        handle = client.submit(Job(task="t", workspace=shop, check={"type": "wanders"}))
        until(has_moved.is_set)
        meanwhile = Path.cwd()
        may_return.set()
        assert handle.wait(60).status == "passed"
    assert (meanwhile == ours, Path.cwd()) == (not is_shared, ours)


@redraft.check
async def has_no_digits(answer):
    for digit in filter(str.isdigit, answer):
        await asyncio.sleep(0)
        yield f"{digit} is a digit."


@redraft.tool
async def count_to(end: int):
    for number in range(1, end + 1):
        yield number


def test_an_async_generator_works_as_a_check_and_as_a_tool(serve, solve):
    server = serve([ToolUse("count_to", {"end": 3}), "1 2", "one two"])
    result = solve(tools="count_to", check={"type": "has_no_digits"})
    assert (result.status, result.attempts) == ("passed", 2)
    assert "[1, 2, 3]" in server.calls[1].prompt
    assert all(f"{digit} is a digit." in server.calls[2].prompt for digit in "12")


class Line(SQLModel, registry=registry()):
    sku: str = Field(primary_key=True, alias="SKU")
    qty: int = Field(gt=0)
    part_of: str = Field(foreign_key="linerow.sku")


class LineRow(Line, table=True):
    pass


class Order(BaseModel):
    lines: tuple[LineRow, ...]


@pytest.mark.parametrize(
    ("line", "faults"),
    [('{"SKU": "a", "qty": 2}', []), ('{"SKU": "a", "qty": -5}', ["lines.0.qty"]), ('{"qty": 2}', ["lines.0.SKU"])],
)
def test_a_nested_sqlmodel_table_is_validated(serve, solve, line, faults):
    serve([f'{{"lines": [{line}]}}'])
    result = solve(check=Order, max_attempts=1)
    assert (result.status == "passed", [finding.where for finding in result.signal.findings]) == (not faults, faults)


@redraft.tool
def add_line(line: LineRow) -> int:
    """Adds a line to the order."""
    return line.qty


def test_a_tool_gets_no_invalid_table(serve, solve):
    server = serve([ToolUse("add_line", {"line": {"SKU": "a", "qty": -5}}), "Hi"])
    solve(check=SHORT, tools="add_line")
    assert "valid: line.qty: input should be greater than 0" in server.calls[1].prompt


def test_what_belongs_to_another_event_loop_is_explained(serve, solve):
    async def shares(answer):
        await loop.create_future()

    serve(["Hi"])
    with closing(asyncio.new_event_loop()) as loop:
        assert "open async clients inside the function" in solve(check=shares).detail
