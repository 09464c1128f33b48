"""Keeping a conversation the same size, however long its job runs.

Between two folds, turns are only added. So the provider's cache holds, and so does a model's thinking,
which is bound to all that came before it. A fold starts afresh from the notes and the last few turns.
"""

from redraft.agents.tools import KEEP_NOTE, READ_RESULT
from redraft.answers.fences import fence
from redraft.checks.sections import section
from redraft.schemas.conversation import Conversation, Note, ToolCall, Turn
from redraft.schemas.text import one_line, shorten

RESULT_CHARS = 8_000
LIVE_TURNS = 6
RETOLD_TURNS = 3
LOG_LINES = 20
NOTES = 30


class Window:
    def __init__(self, conversation: Conversation, max_chars: int):
        """The live turns get half of `max_chars`, the retold ones a quarter, and the notes the rest."""
        self._conversation, self._max_chars = conversation, max_chars

    @property
    def is_full(self) -> bool:
        """Not by the blocks, which repeat the calls, and whose signatures are no text of the prompt."""
        chars = sum(len(turn.model_dump_json(exclude={"blocks"})) for turn in self.turns())
        return len(self._conversation.live) > LIVE_TURNS or chars > self._max_chars // 2

    def turns(self) -> list[Turn]:
        """The live turns as they are sent."""
        turns = [turn.model_copy(deep=True) for turn in self._conversation.live]
        for turn in turns:
            for call in turn.calls:
                call.result = _result(call, self.chars_each(turn))
        return turns

    def fold(self, defined: list[str]) -> None:
        conversation = self._conversation
        conversation.defined = defined
        for turn in conversation.live:
            for call in turn.calls:
                if call.name == KEEP_NOTE and not call.failed:
                    self._keep(Note.model_validate(call.sendable_arguments))
            if calls := [call for call in turn.calls if call.name != KEEP_NOTE]:
                conversation.retold.append(Turn(text=turn.text, calls=calls))
        conversation.live = []
        # The last turn stays whatever its size, since the model has yet to see its results.
        while len(conversation.retold) > 1 and (
            len(conversation.retold) > RETOLD_TURNS or len(self._retold()) > self._max_chars // 4
        ):
            conversation.log += map(_line, conversation.retold.pop(0).calls)
        del conversation.log[:-LOG_LINES]

    def recap(self) -> list[str]:
        """What the prompt says of all that came before the live turns."""
        notes = "\n".join(f"- {one_line(note.text, len(note.text))}" for note in self._conversation.notes)
        log = "\n".join(self._conversation.log[-1 - self._max_chars // 2_000 :])
        defined = shorten("\n".join(self._conversation.defined), self._max_chars // 10)
        return [
            section("Your notes", notes and fence(notes)),
            section("Defined for run_python", defined and fence(defined)),
            section("Some of your earlier calls", log and fence(log)),
            section("Your last calls", self._retold()),
        ]

    def _keep(self, note: Note) -> None:
        """Of the least important, the oldest is dropped."""
        notes = self._conversation.notes = [*(old for old in self._conversation.notes if old.text != note.text), note]
        while len(notes) > NOTES or (len(notes) > 1 and sum(len(kept.text) for kept in notes) > self._max_chars // 6):
            notes.remove(min(notes, key=lambda kept: kept.importance))

    def _retold(self) -> str:
        told = []
        for turn in self._conversation.retold:
            chars = self.chars_each(turn)
            told += [f"You wrote:\n{fence(shorten(turn.text, chars))}"] if turn.text.strip() else []
            told += [describe(call, chars) for call in turn.calls]
        return "\n\n".join(told)

    def chars_each(self, turn: Turn) -> int:
        calls = sum(call.name != KEEP_NOTE for call in turn.calls)
        return min(RESULT_CHARS, max(self._max_chars // max(5, 2 * calls + 1), 100))


def describe(call: ToolCall, chars: int) -> str:
    return f"You called:\n{fence(f'{call.name} {shorten(call.arguments, chars)}')}\n{_result(call, chars)}"


def _result(call: ToolCall, chars: int) -> str:
    """A person's note stands outside the fence, where no tool can write."""
    shown = f"{'It failed' if call.failed else 'It returned'}:\n{fence(shorten(call.result or '', chars))}"
    if call.kept_as:
        shown += f"\nThat is part of {call.length} characters. For more, call {READ_RESULT} with result={call.kept_as}."
    return f"{shown}\nThe person in charge wrote: {call.note}" if call.note else shown


def _line(call: ToolCall) -> str:
    outcome = f"{'failed: ' * call.failed}{call.note or call.result}"
    return f"{one_line(f'{call.name} {call.arguments}', 90)} -> {one_line(outcome, 70)}"
