"""As much of a workspace as a prompt should hold: its tree, what was asked for, and what the evidence points to."""

from collections.abc import Callable
from functools import cache
from itertools import accumulate
from typing import NamedTuple

from redraft.answers.fences import fence
from redraft.schemas.history import Answer
from redraft.schemas.job import Job
from redraft.schemas.signal import Finding
from redraft.tasks.prompts.lookups import look_up
from redraft.tasks.prompts.passages import Passage, end_of_head, outline
from redraft.tasks.prompts.ranking import Ranking, SearchHints
from redraft.tasks.prompts.selection import TITLE_CHARS, Selection
from redraft.tasks.prompts.visible_files import VisibleFiles
from redraft.tasks.work import Work
from redraft.workspace.edits import rearranged
from redraft.workspace.files import Workspace
from redraft.workspace.guard import Guard

# Low for prose and about right for code, so that the budget errs on the safe side.
CHARS_PER_TOKEN = 3

# What nobody named or asked for gets this share of the budget, or all of a small one.
_UNASKED_SHARE = 0.4
_SMALL_BUDGET = 18_000
# Of that share.
_TESTS_SHARE = 0.2
_OUTLINES_SHARE = 0.1

_TREE_CHARS = 2_500
_SHORT_FILE_CHARS = 2_000
_LINES_AROUND = 2
# The likeliest files also show their imports, which a fix often adds to.
_HEADS = 2


class Excerpts(NamedTuple):
    text: str = ""
    # The files that are not shown whole.
    unseen: frozenset[str] = frozenset()
    # The file that most likely has to change, if only parts of it are shown.
    in_part: str | None = None


def context_chars(work: Work) -> int:
    """How much of a prompt a workspace's files may take, and likewise an agent's turns."""
    model = work.models[work.model]
    return (work.settings.context_tokens or model.context_tokens) * CHARS_PER_TOKEN


def describe_workspace(work: Work, workspace: Workspace, answer: Answer | None, findings: list[Finding]) -> Excerpts:
    """The workspace as `answer` leaves it."""
    job, budget, test_files = work.job, context_chars(work), work.test_files
    guard = Guard(job, workspace, test_files)
    workspace = rearranged(workspace, answer) if answer else workspace
    files = VisibleFiles(workspace, guard.hidden_files(), answer.files if answer else {})
    tree = f"Files:\n{fence(files.listing.tree(min(budget // 5, _TREE_CHARS)))}"
    selection = Selection(files, budget - len(tree))

    for request in work.history.inputs.requested:
        look_up(request, selection, guard)
    _add_named(selection, job)
    unasked = max(int(budget * _UNASKED_SHARE), _SMALL_BUDGET)
    if not _add_all(selection, min(unasked, selection.chars_left // 2)):
        is_test = cache(lambda path: path in test_files or bool(guard.protection(path)))
        selection.chars_left = min(selection.chars_left, unasked)
        _add_ranked(selection, Ranking(files, _search_hints(work, findings), is_test), is_test)

    def is_editable(path: str) -> bool:
        return not guard.objection(path) if job.answer == "edits" else path == job.answer_file

    unseen = frozenset({*files.paths, *files.listing.secrets} - selection.whole_files)
    likeliest = next(filter(is_editable, selection.shown), None)
    return Excerpts(
        "\n\n".join([tree, *selection.blocks(is_editable)]), unseen, likeliest if likeliest in unseen else None
    )


def _search_hints(work: Work, findings: list[Finding]) -> SearchHints:
    arguments = " ".join(str(check.options.get(name, "")) for check in work.job.check for name in ("args", "run"))
    verdicts = work.history.baseline.verdicts if work.history.baseline else []
    executed = {path: lines for verdict in verdicts for path, lines in verdict.facts.get("executed", {}).items()}
    return SearchHints(work.job.task, arguments, findings, executed)


def _add_named(selection: Selection, job: Job) -> None:
    if job.answer_file and job.answer_file in selection.files.paths:
        selection.add_whole(job.answer_file, selection.chars_left)
    # One long file leaves the others a third of the budget.
    for path in dict.fromkeys(path for path, _ in selection.files.places_in(job.task)):
        selection.add_whole(path, selection.chars_left * 2 // 3)


def _add_all(selection: Selection, max_chars: int) -> bool:
    files, whole = selection.files, selection.whole_files
    needed = accumulate(files.size(path) + len(path) + TITLE_CHARS for path in files.paths if path not in whole)
    if fits := all(chars <= max_chars for chars in needed):
        for path in files.paths:
            selection.add_whole(path, selection.chars_left)
    return fits


def _add_ranked(selection: Selection, ranking: Ranking, is_test: Callable[[str], bool]) -> None:
    budget, passages = selection.chars_left, ranking.passages
    for test in ranking.tests[:1]:
        if not _add_passage(selection, test, budget // 3):
            selection.add_from(test.path, test.first, test.last, budget // 3)
    for test in ranking.tests[1:]:
        _add_passage(selection, test, selection.chars_left - int(budget * (1 - _TESTS_SHARE)))

    reserved, heads = int(budget * _OUTLINES_SHARE), set[str]()
    for passage in passages:
        path = passage.path
        is_added = _add_passage(selection, passage, selection.chars_left - reserved)
        if is_added and len(heads) < _HEADS and path not in heads and not is_test(path):
            heads.add(path)
            end = end_of_head(path, selection.files.text(path) or "")
            selection.add_from(path, 1, end, (selection.chars_left - reserved) // 8)
    _add_outlines(selection, [passage for passage in passages if not is_test(passage.path)])


def _add_passage(selection: Selection, passage: Passage, max_chars: int) -> bool:
    path = passage.path
    if selection.files.size(path) <= _SHORT_FILE_CHARS and selection.add_whole(path, max_chars):
        return True
    return selection.add(path, passage.first - _LINES_AROUND, passage.last + _LINES_AROUND, max_chars)


def _add_outlines(selection: Selection, passages: list[Passage]) -> None:
    """The definitions that came next in the ranking, as far as there is room to name them."""
    kept: dict[str, dict[int, str]] = {}
    budget = selection.chars_left
    for passage in passages:
        path, entries = passage.path, outline(passage.path, selection.files.text(passage.path) or "")
        unseen = [line for line in passage.lines if line in entries and line not in selection.shown.get(path, ())]
        around = [owner.line for owner in passage.within if owner.line in entries]
        new = {line: entries[line] for line in (*around, *unseen) if line not in kept.get(path, ())}
        chars = sum(len(entry) + 1 for entry in new.values()) + (TITLE_CHARS + len(path)) * (path not in kept)
        if unseen and chars <= budget:
            kept.setdefault(path, {}).update(new)
            budget -= chars
    for path, lines in kept.items():
        selection.note(f"{path} (outline of some other lines)", map(lines.__getitem__, sorted(lines)))
