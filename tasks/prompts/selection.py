"""The lines of a workspace that go into a prompt, within a budget."""

from collections.abc import Callable, Iterable, Iterator
from itertools import accumulate, groupby

from redraft.answers.fences import fence
from redraft.tasks.prompts.visible_files import VisibleFiles

# What a block's title and fence take, beside its path.
TITLE_CHARS = 40

# A longer line is cut, unless its file is shown whole.
_LINE_CHARS = 1_000


class Selection:
    def __init__(self, files: VisibleFiles, chars: int):
        self.files, self.chars_left = files, chars
        self.shown: dict[str, set[int]] = {}
        self._notes: list[str] = []

    @property
    def whole_files(self) -> set[str]:
        return {path for path, numbers in self.shown.items() if len(numbers) == len(self.files.lines(path))}

    def add(self, path: str, first: int, last: int, max_chars: int) -> bool:
        """All of these lines, or none."""
        lines, shown, numbers = self.files.lines(path), self.shown.get(path, set()), self._numbers(path, first, last)
        new = [number for number in numbers if number not in shown]
        is_whole = len(shown) + len(new) == len(lines)
        chars = sum(len(lines[number - 1] if is_whole else _cut(lines[number - 1])) for number in new)
        chars += (TITLE_CHARS + len(path)) * (len(new) == len(numbers))
        if fits := chars <= max_chars:
            self.shown[path] = shown.union(new)
            self.chars_left -= chars
        return fits

    def add_whole(self, path: str, max_chars: int) -> bool:
        # A character takes four bytes at most, so a huge file need not be read.
        return self.files.size(path) <= 4 * max_chars and self.add(path, 1, len(self.files.lines(path)), max_chars)

    def add_from(self, path: str, first: int, last: int, max_chars: int) -> bool:
        """As many of these lines as fit."""
        numbers, budget = self._numbers(path, first, last), max_chars - TITLE_CHARS - len(path)
        totals = accumulate(len(_cut(self.files.lines(path)[number - 1])) for number in numbers)
        fitting = numbers[: sum(total <= budget for total in totals)]
        return bool(fitting) and self.add(path, fitting[0], fitting[-1], max_chars)

    def note(self, title: str, lines: Iterable[str] = ()) -> None:
        """Something other than a file's lines. It follows them."""
        text = "\n".join(lines)
        self._notes.append(f"{title}\n{fence(text)}" if text else title)
        self.chars_left -= len(self._notes[-1])

    def blocks(self, is_editable: Callable[[str], bool]) -> Iterator[str]:
        """What stays the same from attempt to attempt comes first, where a cache of the prompt's start can hold it."""
        whole = self.whole_files
        for path in sorted(self.shown, key=is_editable):
            if path not in whole:
                yield from self._excerpts(path, is_editable(path))
            elif (text := self.files.text(path) or "").strip():
                yield f"{path}{'' if is_editable(path) else ' (read only)'}\n{fence(text)}"
        yield from self._notes

    def _excerpts(self, path: str, is_editable: bool) -> Iterator[str]:
        lines = self.files.lines(path)
        for at, (first, last) in enumerate(_runs(self.shown[path])):
            span = f"lines {first}-{last}"
            if not at:
                span += f" of {len(lines)}"
                span = f"only {span}, so change it with SEARCH blocks" if is_editable else f"read only; {span}"
            yield f"{path} ({span})\n{fence(''.join(map(_cut, lines[first - 1 : last])))}"

    def _numbers(self, path: str, first: int, last: int) -> range:
        return range(max(first, 1), min(last, len(self.files.lines(path))) + 1)


def _cut(line: str) -> str:
    return line if len(line) <= _LINE_CHARS else f"{line[:_LINE_CHARS]} [...]\n"


def _runs(numbers: Iterable[int]) -> Iterator[tuple[int, int]]:
    for _, pairs in groupby(enumerate(sorted(numbers)), lambda pair: pair[1] - pair[0]):
        run = [number for _, number in pairs]
        yield run[0], run[-1]
