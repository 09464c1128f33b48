"""A LangGraph graph with a node for each stage, and the SQLite checkpointer."""

import sqlite3
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from typing import TypedDict

from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import END, START, StateGraph

from benchmarks.speed import calls, job
from benchmarks.speed.durability import sqlite_settings


class State(TypedDict, total=False):
    task: str
    answer: str
    attempts: int
    findings: list[str]
    reflection: str


def act(state):
    return {"answer": calls.act(state["task"]), "attempts": 1}


def check(state):
    return {"findings": job.findings(state["answer"])}


def reflect(state):
    return {"reflection": calls.reflect(state["task"], state["answer"], state["findings"])}


def fix(state):
    answer = calls.fix(state["task"], state["answer"], state["findings"], state["reflection"])
    return {"answer": answer, "attempts": state["attempts"] + 1}


def after_check(state):
    return "reflect" if state["findings"] and state["attempts"] < calls.MAX_ATTEMPTS else END


def build(checkpointer):
    graph = StateGraph(State)
    for node in (act, check, reflect, fix):
        graph.add_node(node)
    for edge in [(START, "act"), ("act", "check"), ("reflect", "fix"), ("fix", "check")]:
        graph.add_edge(*edge)
    graph.add_conditional_edges("check", after_check, ["reflect", END])
    return graph.compile(checkpointer=checkpointer)


@contextmanager
def start(concurrency):
    with closing(sqlite3.connect("graph.db", check_same_thread=False)) as db, ThreadPoolExecutor(concurrency) as pool:
        # As Redraft has it. The default would wait for the disk at every checkpoint.
        db.execute("PRAGMA synchronous = NORMAL")
        checkpointer = SqliteSaver(db)
        checkpointer.setup()
        graph = build(checkpointer)

        def solve(task):
            thread = {"configurable": {"thread_id": uuid.uuid4().hex}}
            return graph.invoke({"task": task}, thread, durability="sync")["answer"]

        saved = 'each node is saved before the next (durability="sync"), and a job from when it starts'
        yield lambda tasks: pool.map(solve, tasks), f"{saved}; {sqlite_settings(db.execute)}"
