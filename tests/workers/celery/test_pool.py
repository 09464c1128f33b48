"""Which thread runs a task."""

import threading
from functools import partial
from queue import SimpleQueue
from unittest.mock import Mock

import pytest

from redraft.workers.celery import pool as pools
from redraft.workers.celery.pool import Pool
from tests.services import until


@pytest.fixture
def pool(exits):
    def start(slots):
        started = Pool(slots)
        started.start()
        exits.callback(started.stop)
        return started

    return start


def apply(pool, function):
    pool.apply_async(lambda app: function(), callback=lambda _: None, accept_callback=None, correlation_id="task")


def test_a_thread_goes_on_to_one_task_that_its_own_started_and_leaves_more_to_others(pool):
    first, second, ran_on = pool(1), pool(2), SimpleQueue()
    both_at_work = threading.Barrier(2, timeout=60)

    def follower():
        both_at_work.wait()
        ran_on.put(threading.current_thread())

    def leader():
        ran_on.put(threading.current_thread())
        apply(second, follower)
        apply(second, follower)

    apply(first, leader)
    leaders, *followers = (ran_on.get(timeout=60) for _ in range(3))
    assert followers.count(leaders) == 1


def test_a_slot_is_free_for_others_while_its_thread_works_for_another_pool(pool):
    first, second, has_run = pool(1), pool(1), threading.Event()
    results = SimpleQueue()

    def leader():
        apply(second, lambda: results.put(has_run.wait(60)))
        apply(first, has_run.set)

    apply(first, leader)
    assert results.get(timeout=90)


def test_a_task_gets_a_place_in_line_only_behind_quick_ones(pool, monkeypatch):
    monkeypatch.setattr(pools, "_QUICK_SECONDS", 600)
    one, may_end, told = pool(1), threading.Semaphore(0), threading.Event()
    one.on_free_place = told.set

    def run_one():
        apply(one, may_end.acquire)
        had_place = one.has_free_place()
        may_end.release()
        until(lambda: not one._running)
        return had_place

    assert [run_one() for _ in range(21)] == [False] * 20 + [True]
    assert told.is_set()
    apply(one, may_end.acquire)
    assert sum(one.reserve(str(number), spare=1) for number in range(100)) == 31
    for number in range(100):
        one.give_up(str(number))

    # The task under way has now taken too long. Once it has ended, the count starts again.
    monkeypatch.setattr(pools, "_QUICK_SECONDS", 0)
    assert not one.has_free_place()
    may_end.release()
    until(lambda: not one._running)
    monkeypatch.setattr(pools, "_QUICK_SECONDS", 600)
    assert not run_one()


def test_a_task_that_gets_no_thread_waits_for_one(pool, monkeypatch):
    monkeypatch.setattr(pools, "_short_of_threads", threading.Event())
    slots, empty, may_end, ran = pool(3), pool(1), threading.Event(), SimpleQueue()
    apply(slots, lambda: may_end.wait(60))
    with monkeypatch.context() as limited:
        limited.setattr(threading.Thread, "start", Mock(side_effect=RuntimeError("can't start new thread")))
        for number in range(3):
            apply(slots, partial(ran.put, number))
        apply(empty, partial(ran.put, "stranded"))
        may_end.set()
        assert {ran.get(timeout=60) for _ in range(3)} == {0, 1, 2}
    empty.start_stranded()
    assert ran.get(timeout=60) == "stranded"
