"""Runs a model's snippet of Python after its earlier definitions, and writes down what it defines.

Unlike its neighbours, this runs only under the worker's own interpreter.
"""

from __future__ import annotations
import __future__

import ast
import contextlib
import dis
import io
import json
import linecache
import re
import sys
import traceback
from types import CodeType, ModuleType
from typing import Any

from .definitions import definitions_in, literal_in
from .record import record_writer

_SNIPPET, _EARLIER = "<code>", "<earlier "
_FRAMES = 5
_VALUE_CHARS = 5_000
_MESSAGE_CHARS = 1_000
_WHAT_LASTS = "Of earlier code, only top-level functions, classes, imports and literal constants are kept."


def run(task: dict[str, Any]) -> int:
    given = json.load(sys.stdin)
    sys.path.insert(0, task["folder"])
    sys.argv[:] = [""]
    # Unbuffered, so that what was printed outlasts a crash or a timeout.
    sys.stdout = sys.stderr = io.TextIOWrapper(io.FileIO(1, "w"), "utf-8", "backslashreplace", write_through=True)
    if sys.version_info >= (3, 14):
        import multiprocessing

        # Only a fork has the snippet's definitions, and that is the default no more.
        multiprocessing.set_start_method("fork", force=True)
    interpreter = _Interpreter(task["seal"])
    try:
        interpreter.restore(given["earlier"])
        interpreter.execute(given["code"])
    except BaseException as error:
        if isinstance(error, SystemExit) and not error.code:
            return 0
        interpreter.note("raised", traceback=_traceback(error))
        return 1
    finally:
        interpreter.note_changes()
    return 0


class _Interpreter:
    def __init__(self, seal: str):
        self.note = record_writer(seal)
        # A real module, as pickle, dataclasses and multiprocessing expect.
        sys.modules["__main__"] = ModuleType("__main__")
        self._globals = vars(sys.modules["__main__"])
        self._sources: dict[str, str] = {}

    def restore(self, sources: dict[str, str]) -> None:
        """In several rounds, since a base class or a decorator may have been replaced after its user was defined."""
        self._sources.update(sources)
        with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
            while True:
                errors = {name: error for name in sources if (error := self._restore(name, sources[name]))}
                if len(errors) == len(sources):
                    break
                sources = {name: sources[name] for name in errors}
        for name, error in errors.items():
            self.note("lost", name=name, cause=_message(error))
        self.note("restored")

    def execute(self, code: str) -> None:
        statements = _parse(code, _SNIPPET).body
        for statement in statements:
            if statement is statements[-1] and isinstance(statement, ast.Expr):
                value = eval(self._compile(ast.Expression(statement.value), _SNIPPET, "eval"), self._globals)
                if value is not None:
                    print(repr(value))
            else:
                self._execute(statement)

    def note_changes(self) -> None:
        """A list that has been filled since it was defined must not come back empty."""
        for name, source in self._sources.items():
            with contextlib.suppress(Exception):
                literal = literal_in(source)
                if literal and repr(self._globals[name]) != repr(eval(literal, {})):
                    self._note_change(name)

    def _note_change(self, name: str) -> None:
        value = repr(self._globals[name])
        with contextlib.suppress(ValueError, SyntaxError):
            if len(value) <= _VALUE_CHARS and literal_in(source := f"{name} = {value}"):
                return self.note("defined", name=name, signature=source, source=source)
        # A function's cache or registry fills up again, and the function cannot do without it.
        is_used = any(re.search(rf"\b{name}\b", source) for other, source in self._sources.items() if other != name)
        return self.note("reset" if is_used else "undefined", name=name)

    def _restore(self, name: str, source: str) -> BaseException | None:
        self.note("restoring", name=name)
        file = f"{_EARLIER}{name}>"
        try:
            exec(self._compile(_parse(source, file), file), self._globals)
        except BaseException as error:
            return error
        return None

    def _execute(self, statement: ast.stmt) -> None:
        code = self._compile(ast.Module([statement], []), _SNIPPET)
        assigned = [op.argval for op in dis.get_instructions(code) if op.opname in ("STORE_NAME", "DELETE_NAME")]
        before = {name: self._globals[name] for name in assigned if name in self._globals}
        exec(code, self._globals)
        # Else an old definition would come back in place of what was computed since.
        for name, value in before.items():
            if name not in self._globals or self._globals[name] is not value:
                self._sources.pop(name, None)
                self.note("undefined", name=name)
        for name, signature, source in definitions_in(statement):
            self._sources[name] = source
            self.note("defined", name=name, signature=signature, source=source)

    def _compile(self, tree: ast.Module | ast.Expression, file: str, mode: str = "exec") -> CodeType:
        # Statements are compiled one by one, so a __future__ import would not reach the next.
        lazy = self._globals.get("annotations") is __future__.annotations
        code: CodeType = compile(tree, file, mode, __future__.annotations.compiler_flag * lazy, dont_inherit=True)
        return code


def _parse(source: str, file: str) -> ast.Module:
    linecache.cache[file] = len(source), None, io.StringIO(source, None).readlines(), file
    # Finds what parsing lets through, such as a stray `return`, before any of it has run.
    compile(source, file, "exec", dont_inherit=True)
    return ast.parse(source, file)


def _traceback(error: BaseException) -> str:
    """Only the model's own frames: it can change no others, and their paths are this machine's."""
    own = [f for f in traceback.extract_tb(error.__traceback__) if f.filename.startswith((_SNIPPET, _EARLIER))]
    frames = dict.fromkeys(f"  {f.filename}, line {f.lineno}, in {f.name}: {(f.line or '')[:200]}" for f in own)
    lines = ["Traceback:", *list(frames)[-_FRAMES:]] if frames else []
    return "\n".join([*lines, _message(error), *[_WHAT_LASTS] * isinstance(error, NameError)])


def _message(error: BaseException) -> str:
    return "".join(traceback.format_exception_only(type(error), error)).rstrip()[:_MESSAGE_CHARS]
