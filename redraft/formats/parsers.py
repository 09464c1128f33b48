"""Reading documents in processes of their own, where a file that hangs or crashes a library fails only its own job."""

import atexit
import logging
import os
import signal
import subprocess
import sys
import threading
import warnings
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection, Pipe

import psutil

from redraft.formats import time_limit
from redraft.formats.documents import read_document
from redraft.formats.pages import Document, Unreadable
from redraft.schemas.cores import cores
from redraft.schemas.errors import Blocked
from redraft.schemas.reading import Reading
from redraft.schemas.text import exit_status

MAX_MEMORY_BYTES = 2 * 2**30

_WATCH_SECONDS = 0.02
_RECURSION_LIMIT = 10_000


class _Parser:
    def __init__(self) -> None:
        self._connection, theirs = Pipe()
        # No keys: it handles files from anyone. One thread: there is a parser for each core.
        environment = {name: os.environ[name] for name in ("PATH", "HOME", "LD_LIBRARY_PATH") if name in os.environ}
        environment |= {"PYTHONPATH": os.pathsep.join(sys.path), "OMP_NUM_THREADS": "1"}
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__, str(theirs.fileno())],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                env=environment,
                pass_fds=[theirs.fileno()],
                start_new_session=True,
            )

    @property
    def is_alive(self) -> bool:
        return self._process.poll() is None

    def read(self, document: Document, meanwhile: Callable[[], None]) -> Reading | Exception:
        try:
            self._connection.send((document, time_limit.SECONDS))
            while not self._connection.poll(_WATCH_SECONDS):
                meanwhile()
                if psutil.Process(self._process.pid).memory_info().rss > MAX_MEMORY_BYTES:
                    raise Unreadable(f"takes more than {MAX_MEMORY_BYTES >> 20:,} MB of memory to read")
            outcome: Reading | Exception = self._connection.recv()
            return outcome
        except (EOFError, ConnectionError, psutil.NoSuchProcess):
            if (status := self._process.wait()) == -signal.SIGPROF:
                raise Unreadable(f"takes more than {time_limit.SECONDS:g} s to read") from None
            raise Unreadable(f"crashed its parser, with {exit_status(status)}") from None

    def close(self) -> None:
        self._process.kill()
        self._process.wait()
        self._connection.close()


class _ParserPool:
    """Parsers start when they are first needed, and end with this process."""

    def __init__(self) -> None:
        self.forget()

    def forget(self) -> None:
        self._slots = threading.Semaphore(cores())
        self._idle: list[_Parser] = []

    def read(self, document: Document, meanwhile: Callable[[], None] = lambda: None) -> Reading:
        """Raises Unreadable. `meanwhile` is called again and again, and may raise to give up."""
        while not self._slots.acquire(timeout=0.2):
            meanwhile()
        try:
            outcome = self._read(document, meanwhile)
        finally:
            self._slots.release()
        if isinstance(outcome, Exception):
            raise outcome
        return outcome

    def close(self) -> None:
        with suppress(IndexError):
            while True:
                self._idle.pop().close()

    def _read(self, document: Document, meanwhile: Callable[[], None]) -> Reading | Exception:
        parser = self._take()
        try:
            outcome = parser.read(document, meanwhile)
        except BaseException:
            parser.close()
            raise
        self._idle.append(parser)
        return outcome

    def _take(self) -> _Parser:
        with suppress(IndexError):
            while not (parser := self._idle.pop()).is_alive:
                parser.close()
            return parser
        return _Parser()


pool = _ParserPool()
atexit.register(pool.close)
os.register_at_fork(after_in_child=pool.forget)


def _serve(connection: Connection) -> None:
    warnings.simplefilter("ignore")
    logging.disable()
    sys.setrecursionlimit(_RECURSION_LIMIT)
    # A service manager signals every process of a worker that it stops. That is for the worker to act on.
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    with suppress(EOFError, ConnectionError):
        while True:
            document, seconds = connection.recv()
            time_limit.start_clock(seconds)
            try:
                connection.send(read_document(document))
            except Unreadable as error:
                connection.send(error)
            except ImportError as error:
                connection.send(Blocked(f"a library that reads documents does not load: {error}"))


if __name__ == "__main__":
    _serve(Connection(int(sys.argv[1])))
