"""Tools for the tests. Each call leaves a line in a file, which any process can read."""

import os
import threading
from decimal import Decimal
from pathlib import Path

import redraft

LOG = Path("tool-calls.log")


def made():
    return LOG.read_text().splitlines() if LOG.exists() else []


def _log(*words):
    with LOG.open("a") as log:
        print(*words, file=log)
    return sum(line == " ".join(map(str, words)) for line in made())


@redraft.tool
def add(a: int, b: int = 0) -> int:
    """Add two numbers."""
    _log("add", a, b)
    return a + b


@redraft.tool
async def echo(value: object, times: int = 1) -> object:
    _log("echo")
    return value * times if times > 1 else value


def _misbehave(how, time):
    """Only the first time, unless it is to be for good."""
    if how == "permanent":
        raise redraft.Permanent("the account is closed")
    if how == "wrong":
        raise ValueError("no such thing")
    if how == "down":
        raise redraft.Transient("down for good", retry_after=0)
    if time == 1:
        if how == "busy":
            raise redraft.Transient("busy", retry_after=0)
        if how == "reset":
            raise ConnectionResetError("reset by peer")
        if how == "die":
            os._exit(9)
        if how == "hang":
            threading.Event().wait(20)
    return object() if how == "opaque" else "done"


@redraft.tool(timeout=2)
def flaky(how: str, tag: str = "") -> str:
    return _misbehave(how, _log("flaky", how))


@redraft.tool(effect=True, timeout=2)
def pay(amount: Decimal, how: str = "well") -> str:
    return _misbehave(how, _log("pay", amount))


@redraft.tool(effect=True)
def close_account() -> str:
    _log("close_account")
    return "A line of the last statement. " * 1000
