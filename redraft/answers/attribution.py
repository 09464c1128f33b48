"""Which of a reply's blocks is for which file. One that reads as an edit is placed or refused, never passed over."""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice, pairwise

from redraft.answers.block_ends import UNCLEAR_END, BlockEndFinder
from redraft.answers.errors import Unusable, unusable
from redraft.answers.fences import REPLACE, SEARCH, Block, blocks
from redraft.answers.labels import CREATION, EXAMPLE, SHELLS, Labels
from redraft.answers.moves import is_move
from redraft.answers.outline import LINE_CHARS, definitions, is_prose, quotes, resembles, shares_words, stripped_lines
from redraft.answers.rewrite import Files, is_diff, sums_up
from redraft.answers.search_replace import FORM, is_marker, is_search_replace
from redraft.schemas.text import lines_of, one_line
from redraft.workspace.guard import Guard

MAX_BLOCKS = 300

# The most files that are read to find the one that a block means.
_MAX_CANDIDATES = 50
_MAX_CANDIDATE_BYTES = 200_000
_UNFENCED = "The file's text is not in a fenced block. Put it in one."
_SHORT_FENCE = re.compile(r" *``\w*")
_CORRECTION = re.compile(r"\b(?:wait|actually|oops|mistake|correction)\b", re.I)
_INSTRUCTION = re.compile(
    r"(?:^\W*|[.!] )(?:(?:and|also|then|now|next|finally|you|will|need to|must|should),? )*"
    r"(?:add|append|insert|change|update|replace|create) (?!.*\b(?:tests?|examples?|verify) )",
    re.I,
)
_NO_CHANGE = re.compile(r"\W*(?:no changes?|unchanged)(?: (?:are |is )?(?:needed|required|made))?(?: here)?\W*", re.I)
_ALTERNATIVE = re.compile(r"\W*(?:alternatively|optionally)\b.*:\W*", re.I)
_CODE = re.compile(r"(?: {2,}|\t)(?![-*] |\d+\. |\s)|[\w.\[\]\"']+ *[-+]?= |(?:from \S+ )?import \w|[}\])];?$|.*[{;]$")


class Attribution:
    """`default` is the one file that the job asks for, if it asks for one."""

    def __init__(self, files: Files, guard: Guard, default: str = ""):
        self._files, self._guard, self._default = files, guard, default
        # A hidden file is treated as one that is not there, so that no outcome depends on it.
        known = {*files.workspace.manifest, *files.base, *filter(None, [default])} - guard.hidden_files()
        self._labels = Labels(known)
        self._texts: dict[str, str] = {}

    def read(self, reply: str) -> dict[str, list[Block]]:
        """The blocks for each path, in their order."""
        found = list(map(_without_moves, blocks(reply, BlockEndFinder(self._labels, self._default))))
        labelled = list(islice(self._labelled(found), MAX_BLOCKS + 1))
        if len(labelled) > MAX_BLOCKS:
            raise unusable(f"The reply holds more than {MAX_BLOCKS} blocks. Send fewer.")
        named: dict[str, list[Block]] = {}
        unnamed: list[tuple[Block, str | None]] = []
        previous = None
        for typed, block in labelled:
            if typed in self._labels.known and _NO_CHANGE.fullmatch(block.text):
                continue
            if typed or is_search_replace(block.text):
                previous = self._meant(typed, block) if typed else self._changed_by(block, previous)
                named.setdefault(previous, []).append(block)
            else:
                unnamed.append((block, previous))
        for path, block in list(self._placed(unnamed, named, found)):
            named.setdefault(path, []).append(block)
        self._require_nothing_loose(found, named)
        for path, own in named.items():
            if any(map(self._has_garbled_fence, own)) and not self._guard.objection(path):
                raise unusable("Put only the language on the fence's line, and start the file on the next.", path)
            if any(_ALTERNATIVE.fullmatch(line) for block in own[1:] for line in block.before[-2:]):
                raise unusable("The reply offers a choice of edits. Send only those that are to be made.", path)
        return named

    def _has_garbled_fence(self, block: Block) -> bool:
        """The file's first line would be lost as the language, or the language written as its first line."""
        if not block.info:
            return block.text.startswith(("python\n", "javascript\n", "typescript\n", "json\n", "yaml\n", "html\n"))
        is_code = _is_code(block.info) or re.match(r"[#/<]|\w+[=(]", block.info)
        return bool(is_code) and not self._labels.in_info(block.info)

    def _labelled(self, found: list[Block]) -> Iterator[tuple[str | None, Block]]:
        """Each block with the path that stands above it, in its fence or in its first line."""
        labels, fenced = self._labels, None
        for block in found:
            first, _, rest = block.text.partition("\n")
            inside = None if is_diff(block) else labels.file(first)
            path = labels.above(block) or labels.in_info(block.info) or fenced
            fenced = None
            if not (path or inside or block.text.strip()):
                continue
            if inside and not path and not rest.strip():
                fenced = inside
            elif (inside and not path) or is_search_replace(block.text):
                yield from self._parts(path, block)
            elif path and first.strip() == path and rest.strip() and not self._starts_with(path, first):
                yield path, replace(block, text=rest)
            else:
                yield path, block

    def _parts(self, path: str | None, block: Block) -> Iterator[tuple[str | None, Block]]:
        """One fence may hold several files, each under a line with its path."""
        lines = lines_of(block.text)
        has_changes, in_change = is_search_replace(block.text), False
        starts = {0: path}
        for at, (line, following) in enumerate(pairwise([*lines, ""])):
            in_change = bool(SEARCH.fullmatch(line)) or (in_change and not REPLACE.fullmatch(line))
            opens_whole = not (has_changes or is_prose(starts[0] or "") or _is_content(lines, at))
            opens_file = SEARCH.fullmatch(following) or not (at or path) or opens_whole
            if opens_file and not in_change and not line[0].isspace() and (named := self._labels.file(line)):
                starts[at] = named
        for start, end in pairwise([*starts, len(lines)]):
            typed = starts[start]
            is_label = typed and self._labels.file(lines[start]) == typed
            skips = is_label and (has_changes or not self._starts_with(typed or "", lines[start]))
            text = "".join(lines[start + bool(skips) : end])
            is_last = end == len(lines)
            yield (
                typed,
                replace(block, text=text if is_last else text.rstrip("\n") + "\n", closed=block.closed or not is_last),
            )

    def _starts_with(self, path: str, line: str) -> bool:
        return stripped_lines(self._text(path))[:1] == [line.strip()]

    def _text(self, path: str) -> str:
        if path not in self._texts:
            self._texts[path] = self._files.text(path) if path in self._labels.known else ""
        return self._texts[path]

    def _meant(self, typed: str, block: Block) -> str:
        """A name without its folders means the file that the block resembles; `./` makes it a new one."""
        short = re.sub(r"^(?:path/to|[ab])/", "", typed)
        namesakes = [] if typed in self._labels.known else self._labels.namesakes(short)[:_MAX_CANDIDATES]
        if short != typed and any(path.startswith(typed.removesuffix(short)) for path in self._labels.known):
            namesakes = []
        is_changes = is_search_replace(block.text)
        text = _searched(block) if is_changes else block.text
        if not namesakes or not text.strip():
            return self._guard.resolve(typed) or typed
        alike = [path for path in namesakes if (_is_found if is_changes else resembles)(text, self._text(path))]
        if len(alike) == 1 or (is_changes and len(namesakes) == 1):
            return (alike or namesakes)[0]
        if alike or is_changes or (not definitions(text) and any(shares_words(text, self._text(p)) for p in namesakes)):
            others = " or ".join(sorted(alike or namesakes)[:5])
            raise unusable(f"Write the full path: {others}, or ./{typed} for a new file.", typed)
        return self._guard.resolve(typed) or typed

    def _changed_by(self, block: Block, previous: str | None) -> str:
        """The file of SEARCH blocks that have no label."""
        mentioned = self._mentioned(block)
        if len(mentioned) == 1:
            return self._meant(mentioned[0], block)
        if not mentioned and (path := previous or self._default):
            return path
        searched = _searched(block)
        holding = [
            path for path in self._candidates(mentioned) if searched.strip() and _is_found(searched, self._text(path))
        ]
        if len(holding) != 1:
            raise unusable("A SEARCH block has no file's path on the line before it.")
        return holding[0]

    def _mentioned(self, block: Block) -> list[str]:
        """The files that a block's label speaks of, or else the last heading above it."""
        headings = [
            path for line in block.before if not line.startswith(("- ", "* ")) and (path := self._labels.file(line))
        ]
        return self._labels.in_sentence(block.label) or headings[-1:]

    def _candidates(self, mentioned: list[str]) -> list[str]:
        known = self._labels.known
        nearby = {path for name in mentioned for path in self._labels.namesakes(name)}
        paths = known if len(known) <= _MAX_CANDIDATES else {*nearby, *self._files.base, self._default} - {""}
        manifest = self._files.workspace.manifest
        small = (path for path in sorted(paths) if path not in manifest or manifest[path].size <= _MAX_CANDIDATE_BYTES)
        return list(islice(small, _MAX_CANDIDATES))

    def _placed(
        self, unnamed: list[tuple[Block, str | None]], named: dict[str, list[Block]], found: list[Block]
    ) -> Iterator[tuple[str, Block]]:
        """Blocks with no label of their own: more often quotations and examples of use than edits."""
        likely: list[tuple[str, Block]] = []
        possible: list[tuple[str, Block]] = []
        for block, previous in unnamed:
            mentioned = self._mentioned(block)
            targets = mentioned or [self._default]
            if not any(targets) and self._labels.is_unclear(block):
                raise _unplaced(block)
            is_script = block.text.startswith("#!") or any(path.endswith((".sh", ".bash")) for path in targets)
            if block.info.lower() in SHELLS and not (is_script and any(targets)):
                continue
            sent = "".join(other.text for other in found if other is not block)
            if is_diff(block):
                headers = [path.removeprefix("b/") for path in re.findall(r"^\+\+\+ (\S+)", block.text, re.MULTILINE)]
                is_edit = headers and not sums_up(block.text, sent)
                (likely if is_edit else possible).extend((path, block) for path in headers or filter(None, targets))
            elif path := self._version_of(block, mentioned):
                # A draft may come before the file, and an example may repeat it. Any other version is a second one.
                repeats = any(quotes(other.text, block.text) for other in named.get(path, []))
                is_second = previous and not (repeats and self._is_example(block, mentioned))
                if path not in named or is_second or _CORRECTION.search(" ".join(block.before)):
                    likely.append((path, block))
            elif self._is_asked_for(block, sent):
                if not (guesses := self._guesses(block, mentioned, previous, named)):
                    raise _unplaced(block)
                possible += guesses
            elif not self._is_example(block, mentioned):
                possible += self._guesses(block, mentioned, previous, named)
        settled = {*named, *(path for path, block in likely if not quotes(block.text, self._text(path)))}
        yield from likely
        yield from ((path, block) for path, block in _defining(possible) if path not in settled)

    def _version_of(self, block: Block, mentioned: list[str]) -> str | None:
        """The one file that the block is a version of: by name and likeness, or by what both define."""
        named = [path for name in mentioned for path in self._labels.namesakes(name.removeprefix("./"))]
        if len(named) < len(mentioned) and CREATION.search(block.label):
            return None
        alike = [path for path in named[:_MAX_CANDIDATES] if resembles(block.text, self._text(path))]
        if not alike and definitions(block.text):
            texts = {path: self._text(path) for path in self._candidates(mentioned) if not is_prose(path)}
            alike = [path for path, text in texts.items() if definitions(text) and resembles(block.text, text)]
        alike = [path for path in alike if not self._guard.objection(path)] or alike
        if self._default in alike:
            alike = [self._default]
        if len(alike) > 1 and not any(quotes(block.text, self._text(path)) for path in alike):
            raise _unplaced(block)
        if len(alike) != 1 or (
            self._guard.objection(alike[0]) and (alike[0] not in named or self._is_example(block, named))
        ):
            return None
        return alike[0]

    def _is_asked_for(self, block: Block, sent: str) -> bool:
        """Whether the reader is told to put a block somewhere, and neither a file nor the rest of the reply has it."""
        if not _INSTRUCTION.search(block.label[:LINE_CHARS]):
            return False
        return not any(_is_found(block.text, text) for text in (sent, *map(self._text, self._candidates([]))))

    def _is_example(self, block: Block, mentioned: list[str]) -> bool:
        words = " ".join(word for word in block.label[:LINE_CHARS].split() if not any(p in word for p in mentioned))
        sources = [path for name in mentioned for path in self._labels.namesakes(name)[:_MAX_CANDIDATES]]
        is_quotation = any(quotes(block.text, self._text(p)) for p in (sources if mentioned else self._candidates([])))
        if is_quotation or block.text.lstrip().startswith((">>> ", "$ ", "Traceback ")):
            return True
        is_new_file = CREATION.search(words) and any(not self._labels.namesakes(path) for path in mentioned)
        own = {name for name in definitions(block.text) if name != "main" and not name.lower().startswith("test")}
        return bool(EXAMPLE.search(words)) and not (is_new_file or (own and self._default))

    def _guesses(
        self, block: Block, mentioned: list[str], previous: str | None, named: dict[str, list[Block]]
    ) -> list[tuple[str, Block]]:
        """The file that a block is for if no other is. Raises where the block is an edit to an unknown one."""
        if self._default and self._default not in named:
            return [(self._default, block)]
        open_to = [path for path in mentioned if not {path, *self._labels.namesakes(path)} & named.keys()]
        open_to = [path for path in open_to if not (self._labels.namesakes(path) and self._guard.objection(path))]
        if len(mentioned) == len(open_to) == 1 and (
            self._labels.namesakes(mentioned[0]) or _is_new(block, mentioned[0])
        ):
            return [(self._meant(mentioned[0], block), block)]
        continues = previous and (not block.label or "continu" in block.label.lower())
        sent = "".join(other.text for other in named.get(previous or "", []))
        defines = {
            name
            for name in definitions(block.text) - definitions(sent)
            if not name.lower().startswith(("test", "main"))
        }
        if open_to or (continues and defines) or ("/" in block.label and " " not in block.label and "." in block.label):
            raise _unplaced(block)
        return []

    def _require_nothing_loose(self, found: list[Block], named: dict[str, list[Block]]) -> None:
        """Text outside the fences that is part of an edit, as a missing or early fence leaves it."""
        for lines in [block.before for block in found[:1]] + [block.after for block in found]:
            if marker := next(filter(is_marker, lines), None):
                raise unusable(f"{one_line(marker, 40)!r} stands outside a change. Each change is {FORM}.")
            has_hunk = any(line.startswith("@@ -") for line in lines)
            if has_hunk and not sums_up("\n".join(lines), "".join(block.text for block in found)):
                raise unusable("The reply holds a diff. Write the whole file, or SEARCH and REPLACE blocks.")
            if any(map(_SHORT_FENCE.fullmatch, lines)):
                raise unusable("A fence has only two backticks. Open and close each block with three.")
            for line, following in pairwise(lines):
                path = None if line.startswith(("- ", "* ")) else self._labels.file(line)
                if path and not {path, *self._labels.namesakes(path)} & named.keys() and _is_code(following):
                    raise unusable(_UNFENCED, path)
        for block in found:
            # With one fence too many or too few, labels stand inside the fences and files outside.
            path = self._labels.file(block.text)
            is_label = "\n" not in block.text.strip() and not self._labels.path(block.label)
            if path and is_label and (any(map(_is_code, block.after[:1])) or (is_prose(path) and block.after[1:])):
                raise unusable(_UNFENCED, path)
            # A page's text is sentences too, so only a label right above its fence shows where it starts.
            for path in filter(None, map(self._labels.file, block.before[:-2])):
                if is_prose(path) and path in self._mentioned(block) and not self._labels.path(block.label):
                    raise unusable(_UNFENCED, path)
        for path, blocks_of_file in named.items():
            if any(block.after and _is_code(block.after[0]) for block in blocks_of_file if not is_prose(path)):
                raise unusable(UNCLEAR_END, path)


def _without_moves(block: Block) -> Block:
    """`DELETE a.py` above a block is not its label."""
    before, after = ([line for line in lines if not is_move(line)] for lines in (block.before, block.after))
    return replace(block, before=before, after=after)


def _is_content(lines: list[str], at: int) -> bool:
    """A script may run another, and a list may name files. Such a line is unlike the label in the block's first."""
    if lines[at].startswith("./"):
        return not lines[0].startswith("./")
    return lines[at][0].isalnum() and not lines[0][0].isalnum() and bool(lines[at - 1].strip())


def _is_code(line: str) -> bool:
    return bool(_CODE.match(line[:LINE_CHARS]) or definitions(line))


def _is_new(block: Block, path: str) -> bool:
    """Whether a sentence announces a new file, and leaves no doubt where its name starts."""
    return bool(
        CREATION.search(block.label)
        and re.search(rf"(?:[`'\"*]|(?i:file|create|add|as) ){re.escape(path)}", block.label)
    )


def _searched(block: Block) -> str:
    """The text that a block's first change looks for."""
    lines = lines_of(block.text)
    start = next(at for at, line in enumerate(lines) if SEARCH.fullmatch(line)) + 1
    return re.split(r"(?m)^[ \t]*={3}", "".join(lines[start:]))[0]


def _is_found(searched: str, text: str) -> bool:
    return searched.strip() in text or quotes(searched, text)


def _defining(possible: list[tuple[str, Block]]) -> list[tuple[str, Block]]:
    """Beside a block that defines something, one that does not is an example."""
    defined = {path for path, block in possible if definitions(block.text)}
    return [(path, block) for path, block in possible if path not in defined or definitions(block.text)]


def _unplaced(block: Block) -> Unusable:
    return unusable(
        f"It is not clear which file the block that starts {one_line(block.text, 60)!r} is for. "
        "Write the path alone on the line before it, in backticks, and start it with ./ if it has no suffix; "
        "or leave the block out."
    )
