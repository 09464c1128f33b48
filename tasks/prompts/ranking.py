"""Which passages of a workspace bear on a failure, by the evidence that there is."""

import difflib
import math
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import chain

from redraft.schemas.signal import Finding
from redraft.schemas.text import lines_of
from redraft.tasks.prompts.passages import Passage, identifiers_in, passages, words_in
from redraft.tasks.prompts.visible_files import VisibleFiles
from redraft.workspace.definitions import MAX_CHARS, has_grammar

# What each kind of evidence adds to a passage's score, at most.
_EDITED = 12
_IN_TRACEBACK = 8
_NAMED = 4
_EXECUTED = 3
_SHARES_WORDS = 4
_FILE_NAMED = 1
_FILE_IMPORTED = 0.6
# The share of a name's weight that goes on to the names which its definition uses; and how many times.
_PASSED_ON = 0.6
_HOPS = 3
_LEAST_SCORE = 0.5

# These bound the time that a prompt takes.
_MAX_FILES = 150
_MAX_CHARS = 1_500_000
_MAX_TESTS = 5
_MAX_DEFINERS = 5
_TASK_CHARS = 20_000


@dataclass(frozen=True)
class SearchHints:
    task: str
    # The checks' arguments.
    command: str
    findings: list[Finding]
    # The lines that failing tests ran at the baseline.
    executed: Mapping[str, Collection[int]]


class Ranking:
    def __init__(self, files: VisibleFiles, hints: SearchHints, is_test: Callable[[str], bool]):
        self._files, self._search_hints, self._is_test = files, hints, is_test
        self._failure = "\n".join(map(str, hints.findings))
        self._task = hints.task[:_TASK_CHARS]
        self._frames = list(files.places_in(f"{self._failure}\n{self._task}"))
        self._named_files = [path for path, _ in chain(self._frames, files.places_in(hints.command))]
        # The failing tests, or else the start of the files that hold them.
        self.tests = list(dict.fromkeys(self._failing_tests()))[:_MAX_TESTS]
        self._scores: defaultdict[Passage, float] = defaultdict(float)
        self._score()

    @property
    def passages(self) -> list[Passage]:
        """Best first. Of two with the same evidence, the shorter is cheaper to be wrong about."""
        worth = {p: score / (len(p.text) + 1000) ** 0.2 for p, score in self._scores.items() if score >= _LEAST_SCORE}
        return sorted(worth, key=worth.__getitem__, reverse=True)

    def _failing_tests(self) -> Iterator[Passage]:
        named = dict.fromkeys(self._named_files)
        test_files = list(filter(self._is_test, named))
        # Rust keeps tests beside the code, so a frame in any file may be a test's.
        pool = [p for path in named for p in self._passages(path)]
        for finding in self._search_hints.findings:
            title = re.sub(r"\[.*\]$", "", finding.where or "").rpartition("::")[2]
            frames = [(path, line) for path, line in self._files.places_in(str(finding)) if path in test_files]
            framed = [p for p in pool if any(p.path == path and line in p.lines for path, line in frames)]
            yield from framed[:2] or [p for p in pool if any(_is_title(name, title) for name in p.names)][:2]

    def _score(self) -> None:
        told = "\n".join([self._task, *(test.text for test in self.tests)])
        names = identifiers_in(f"{told}\n{self._failure}")
        distances = self._candidates(names)
        pool = [passage for path in distances for passage in self._passages(path) if passage not in self.tests]
        for path, distance in distances.items():
            self._score_places(path, distance)
        code = [passage for passage in pool if not self._is_test(passage.path)]
        helpers = [passage for passage in pool if passage.path in {test.path for test in self.tests}]
        self._score_names(names, list(dict.fromkeys([*code, *helpers])))
        titles = " ".join(name for test in self.tests for name in (*test.names[:1], *(d.name for d in test.within)))
        gists = " ".join(finding.gist for finding in self._search_hints.findings[:_MAX_TESTS])
        self._score_words(words_in(f"{told} {gists}"), words_in(f"{titles} {self._task}"), code)

    def _candidates(self, names: set[str]) -> dict[str, int | None]:
        """The files worth parsing, each with how many imports lead to it from one that is named."""
        files, found, chars = self._files, dict[str, int | None](), 0
        queue: list[tuple[str, int | None]] = [(path, 0) for path in (*files.edits, *self._named_files)]
        queue += [(path, None) for path in self._search_hints.executed]
        definers = (sorted(files.listing.definers.get(name, ())) for name in sorted(names))
        later = [path for paths in definers if len(paths) <= _MAX_DEFINERS for path in paths if not self._is_test(path)]
        rest = (path for path in files.paths if has_grammar(path) and not self._is_test(path))
        # The queue grows while it is read.
        for path, distance in chain(queue, ((path, None) for path in chain(later, rest))):
            if len(found) >= _MAX_FILES or chars > _MAX_CHARS:
                break
            if path in files.paths and files.size(path) <= MAX_CHARS:
                if path not in found:
                    chars += files.size(path)
                elif found[path] is not None or distance is None:
                    continue
                found[path] = distance
                if distance is not None:
                    queue += [(imported, distance + 1) for imported in files.imports_of(path)]
        return found

    def _score_places(self, path: str, distance: int | None) -> None:
        framed = {line for file, line in self._frames if file == path and line}
        executed, edited = self._executed_and_edited(path)
        is_test = self._is_test(path)
        for passage in self._passages(path):
            if framed.intersection(passage.lines):
                self._scores[passage] += 1 if is_test else _IN_TRACEBACK
            if edited.intersection(passage.lines):
                self._scores[passage] += _EDITED
            if executed.intersection(passage.lines):
                self._scores[passage] += _EXECUTED / (3 if is_test else 1)
            if distance is not None and not (is_test and self.tests):
                self._scores[passage] += _FILE_IMPORTED / distance if distance else _FILE_NAMED

    def _executed_and_edited(self, path: str) -> tuple[set[int], set[int]]:
        """In the file as it is now. An edit moves the lines that the baseline ran."""
        executed = set(self._search_hints.executed.get(path, ()))
        if path not in self._files.edits:
            return executed, set()
        old, new = (lines_of(text or "") for text in (self._files.original(path), self._files.text(path)))
        moved, edited = set[int](), set[int]()
        for tag, start, end, first, last in difflib.SequenceMatcher(None, old, new).get_opcodes():
            if tag == "equal":
                moved.update(line - start + first for line in executed if start < line <= end)
            else:
                edited.update(range(first + (last > first), last + 1))
        return moved, edited

    def _score_names(self, names: set[str], pool: list[Passage]) -> None:
        """A name that many definitions have says little about any of them."""
        by_name: defaultdict[str, list[Passage]] = defaultdict(list)
        for passage in pool:
            for name in passage.names:
                by_name[name].append(passage)
        weights, reached = dict.fromkeys(names, 1.0), dict[Passage, float]()
        for _ in range(_HOPS + 1):
            onward: dict[str, float] = {}
            for name, weight in weights.items():
                namesakes = by_name.get(name, [])
                count = len({(p.path, p.within[-1].line if _is_part(p, name) else p.first) for p in namesakes})
                for passage in namesakes:
                    if (share := weight / math.sqrt(count)) > reached.get(passage, 0):
                        reached[passage] = share
                        for used in passage.identifiers:
                            onward[used] = max(onward.get(used, 0), share * _PASSED_ON)
            weights = onward
        for passage, share in reached.items():
            self._scores[passage] += _NAMED * share

    def _score_words(self, told: Iterable[str], titles: Collection[str], pool: list[Passage]) -> None:
        """BM25, in which the words of the task and of the tests' names count double."""
        holders = Counter(word for passage in pool for word in passage.words)
        rarity = {word: math.log(len(pool) / holders[word]) * (1 + (word in titles)) for word in told if holders[word]}
        mean = sum(len(passage.text) for passage in pool) / max(len(pool), 1)

        def likeness(passage: Passage) -> float:
            damping = 0.6 + 0.6 * len(passage.text) / mean
            return sum(rarity[word] * n / (n + damping) for word, n in passage.words.items() if word in rarity)

        found = {passage: likeness(passage) for passage in pool}
        best = max(found.values(), default=0)
        for passage, value in found.items():
            if value:
                self._scores[passage] += _SHARES_WORDS * value / best

    def _passages(self, path: str) -> list[Passage]:
        return passages(path, self._files.text(path) or "") if self._files.size(path) <= MAX_CHARS else []


def _is_title(name: str, title: str) -> bool:
    """A runner may put the names of a test's suites before its own."""
    return name == title or (" " in name and title.endswith(name))


def _is_part(passage: Passage, name: str) -> bool:
    return bool(passage.within) and passage.within[-1].name == name
