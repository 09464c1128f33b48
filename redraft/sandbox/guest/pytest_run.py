"""Runs pytest in a check's process, and writes down what happens to each test."""

from __future__ import annotations

import atexit
import importlib
import inspect
import os
import re
import sys
from collections import defaultdict
from collections.abc import Generator, Iterator
from contextlib import suppress
from importlib.util import find_spec
from itertools import count
from pathlib import Path
from traceback import walk_tb
from typing import Any
from unittest import SkipTest

import pytest

from . import causes, executed, monitor, shadows
from .boot import RECORD
from .record import record_writer

MAX_CHARS = 1_800

_AMONG_TESTS = re.compile(r"/tests?/|/test_[^/]*$|_test\.py$|/tests\.py$")


class Recorder:
    def __init__(self, task: dict[str, Any]):
        self._only, self._folder, self._seal = task["only"], task["folder"], task["seal"]
        self._traced: list[str] | None = task["traced"]
        self._causes: dict[str, str] = task["causes"]
        self._failed: set[str] = set()
        self._own_failures: int | None = None
        self._subtests: dict[str, Iterator[int]] = defaultdict(lambda: count(1))
        self._skipped_at: list[tuple[str, int]] = []
        self.note = record_writer(self._seal)

    @pytest.hookimpl(tryfirst=True)
    def pytest_load_initial_conftests(self, early_config: pytest.Config, args: list[str]) -> None:
        # Tests in other processes would be out of sight.
        if early_config.pluginmanager.hasplugin("xdist"):
            args.append("-n0")
        # With this, a test that may stay red would keep pytest-cov from applying its threshold.
        early_config.known_args_namespace.no_cov_on_fail = False

    @pytest.hookimpl(tryfirst=True)
    def pytest_configure(self, config: pytest.Config) -> None:
        # A plugin that finds xdist by name prepares for workers, as pytest-rerunfailures does with a socket.
        plugins = config.pluginmanager._name2plugin
        if plugins.get("xdist"):
            plugins["idle-xdist"] = plugins.pop("xdist")

    def pytest_sessionstart(self, session: pytest.Session) -> None:
        config = session.config
        if self._only:
            config.args[:] = self._only
            config.option.keyword, config.option.maxfail = "", 0
        usual_names = (config.getini("python_functions"), config.getini("python_classes")) == (["test"], ["Test"])
        self._takes_whole_files = usual_names and not any("::" in arg for arg in config.args)
        self._found: list[str] = []
        self._modules: list[str] = []
        self._bodies: dict[str, object] = {}

    def pytest_itemcollected(self, item: pytest.Item) -> None:
        self._bodies[item.nodeid] = monitor.body_of(item)
        if not self._is_borrowed(item):
            self._found.append(item.nodeid)

    def pytest_collection_modifyitems(self, items: list[Any]) -> None:
        # A solution's own `test_prime(n)` is no test, though `from solution import *` makes it look like one.
        items[:] = [item for item in items if not (self._is_borrowed(item) and _lacks_fixtures(item))]

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        own = [item for item in session.items if not self._is_borrowed(item)]
        self.note(
            "collected",
            tests=[item.nodeid for item in own],
            files=sorted({item.nodeid.partition("::")[0] for item in own if isinstance(item, pytest.Function)}),
            found=self._found,
            whole_files=self._modules if self._takes_whole_files else [],
        )
        monitor.inspect_runner(session.config)

    @pytest.hookimpl(hookwrapper=True)
    def pytest_make_collect_report(self, collector: pytest.Collector) -> Generator[None, Any, None]:
        report = (yield).get_result()
        if report.passed and isinstance(collector, pytest.Module) and type(collector).__name__ != "DoctestModule":
            self._modules.append(report.nodeid)
        self._note_origin(getattr(getattr(report, "call", None), "excinfo", None))
        if report.skipped:
            self._note_skip(report)

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed:
            self._note_failure(report)

    @pytest.hookimpl(hookwrapper=True, trylast=True)
    def pytest_runtestloop(self, session: pytest.Session) -> Generator[None, Any, None]:
        yield
        # A plugin fails the whole run by adding to this count afterwards.
        self._own_failures = session.testsfailed

    def pytest_runtest_logstart(self, nodeid: str) -> None:
        self.note("running", test=nodeid)

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_makereport(self, item: pytest.Item, call: Any) -> Generator[None, Any, None]:
        # Pytest replaces a SkipTest with a skip of its own.
        raised = call.excinfo
        yield
        if call.when == "call" and item.nodeid in self._bodies:
            monitor.inspect_test(item, self._bodies[item.nodeid])
        self._note_origin(raised or call.excinfo)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.failed:
            self._note_failure(report)
        elif report.skipped:
            self._note_skip(report)
        elif report.passed and report.when == "call" and not hasattr(report, "context"):
            self.note("passed", test=report.nodeid)

    def pytest_internalerror(self, excinfo: Any) -> None:
        # How pytest takes a sys.exit() while it imports the tests.
        if isinstance(excinfo.value, SystemExit) and not excinfo.value.code:
            self.note("exited")

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        monitor.inspect_runner(session.config)
        if self._own_failures not in (None, session.testsfailed):
            self.note("vetoed")
        self.note("finished")
        failed = [item for item in getattr(session, "items", []) if item.nodeid in self._failed]
        if failed and self._traced is not None:
            wanted = [item for item in failed if any(name in item.nodeid for name in self._traced)]
            executed.note_lines(wanted or failed, self._folder, self._seal)

    def _is_borrowed(self, item: Any) -> bool:
        """Whether a test is a function that its file merely imported from the workspace's code."""
        function = getattr(item, "function", None)
        if not inspect.isfunction(function) or item.cls or function.__module__ == item.module.__name__:
            return False
        at_home = getattr(sys.modules.get(function.__module__), item.originalname, None) is function
        home = function.__code__.co_filename
        return at_home and home.startswith(f"{self._folder}/") and not _AMONG_TESTS.search(home, len(self._folder))

    def _note_origin(self, error: Any) -> None:
        """Keep the lines of the workspace through which a skip was raised, if this was one."""
        self._skipped_at = []
        if error and error.typename in ("Skipped", "SkipTest", "XFailed"):
            cause = error.value.__context__
            frames = walk_tb(cause.__traceback__ if isinstance(cause, SkipTest) else error.tb)
            lines = [(frame.f_code.co_filename, line) for frame, line in frames]
            self._skipped_at = [line for line in lines if line[0].startswith(f"{self._folder}/")]

    def _note_skip(self, report: Any) -> None:
        no_cases = "got empty parameter set" in str(report.longrepr)
        # A test passes though a subtest is skipped. Those are counted, since a label may repeat or hold an address.
        case = f"[skipped subtest {next(self._subtests[report.nodeid])}]" if hasattr(report, "context") else ""
        self.note("skipped", test=report.nodeid, case=case, raised_at=self._skipped_at, no_cases=no_cases)

    def _note_failure(self, report: Any) -> None:
        self._failed.add(report.nodeid)
        traceback = report.longreprtext
        error = "\n".join(line[1:].strip() for line in traceback.splitlines() if line.startswith("E "))
        # The error of a process that the test started is only in what that printed.
        cause = causes.of(f"{report.capstderr}\n{traceback}", self._causes)
        self.note("failed", test=report.nodeid, traceback=_cut(traceback) + cause, error=_cut(error or traceback))


def _lacks_fixtures(item: Any) -> bool:
    return bool(set(item.fixturenames) - {"request", *item._fixtureinfo.name2fixturedefs})


def _cut(text: str) -> str:
    return text if len(text) <= MAX_CHARS else f"{text[: MAX_CHARS // 2]}\n[...]\n{text[-MAX_CHARS // 2 :]}"


def prepare() -> None:
    monitor.install()
    # Those of the runner's rehearsal are not for each child to run.
    atexit._clear()


def run(task: dict[str, Any]) -> int:
    os.set_inheritable(RECORD, False)
    os.environ.update(task["environment"])
    # As `python -m pytest` does, but after pytest is loaded, so that no file here can shadow it.
    sys.path[:0] = [task["folder"], *task["roots"]]
    shadows.forget(task)
    importlib.invalidate_caches()
    recorder = Recorder(task)
    monitor.begin(task["folder"], task["edited"], recorder.note)
    recorder.note("started")
    args = ["--rootdir=.", "--tb=short", "-q", "--continue-on-collection-errors", *task["command"]]
    # As under `python -m pytest`. Libraries that start processes look at these.
    main = sys.modules["__main__"]
    main.__file__, main.__spec__ = str(Path(pytest.__file__).with_name("__main__.py")), find_spec("pytest.__main__")
    sys.argv[:] = [main.__file__, *args]
    try:
        return int(pytest.main(args, plugins=[recorder]))
    except SystemExit as error:
        return error.code if isinstance(error.code, int) else 1
    finally:
        for stream in (sys.stdout, sys.stderr):
            with suppress(Exception):
                stream.flush()
