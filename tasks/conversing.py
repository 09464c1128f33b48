"""An attempt with tools. Each step is the model's next turn, or the next call that it asked for."""

from itertools import takewhile

from redraft.agents import run_python, toolbox
from redraft.agents.tools import KEEP_NOTE, BadCall
from redraft.checks.fingerprint import without_noise
from redraft.models.base import Reply
from redraft.schemas.conversation import Conversation, Note, ToolCall, Turn
from redraft.schemas.history import Attempt
from redraft.schemas.moves import Move, Run, Stage
from redraft.schemas.step import Prompt
from redraft.schemas.text import digest, one_line, storable
from redraft.tasks import delegating, prompts, remembering, tool_calls
from redraft.tasks.drafting import take_answer
from redraft.tasks.model_call import ask
from redraft.tasks.work import Work

CALLS_IN_A_TURN = 10

_REMEMBERED_FAILURES = 200


def converse(work: Work, improving: Attempt | None) -> Move:
    history = work.history
    history.under_way = work.step.stage
    history.conversation = conversation = history.conversation or Conversation()
    if not conversation.pending:
        return _take_turn(work, conversation, improving)

    calls = list(takewhile(lambda call: call.child or call.name in work.job.agents, conversation.pending))
    if calls:
        if wait := delegating.delegate(work, calls):
            return wait
    else:
        calls = conversation.pending[:1]
        if move := tool_calls.obstacle(work, calls[0]):
            return move
        tool_calls.make(work, calls[0])
    if not conversation.pending:
        _note_failures(work, conversation)
        if answer := delegating.handed_over(work, conversation.live[-1]):
            return _conclude(work, improving, Reply(answer, stop="done"))
    return Run(Stage.SUPERVISE)


def _take_turn(work: Work, conversation: Conversation, improving: Attempt | None) -> Move:
    reply = ask(work, _prompt(work, conversation, improving))
    work.history.steps += 1
    # The last call of a reply that was cut off may lack some of its arguments.
    if not reply.calls or reply.stop != "done":
        return _conclude(work, improving, reply)

    for number, call in enumerate(reply.calls):
        call.name, call.arguments = storable(call.name), storable(call.arguments)
        call.id = storable(call.id) or f"call_{work.step.number}_{number}"
    work.step.calls = [call.model_copy() for call in reply.calls]
    conversation.live.append(Turn(text=reply.text, calls=reply.calls, blocks=reply.blocks))
    for call in reply.calls:
        if call.name == KEEP_NOTE:
            _keep_note(work, call)
    for call in conversation.pending[CALLS_IN_A_TURN:]:
        call.result, call.failed = f"Not made: a turn may have {CALLS_IN_A_TURN} calls.", True
    return Run(Stage.SUPERVISE)


def _prompt(work: Work, conversation: Conversation, improving: Attempt | None) -> Prompt:
    """Turns can follow only the opening that they followed before, and only for the model that took them."""
    window, prompt = prompts.window_of(work), prompts.for_answer(work, improving)
    if conversation.live and (window.is_full or _opening(work, prompt) != conversation.opening):
        _fold(work)
        prompt = prompts.for_answer(work, improving)
    conversation.opening = _opening(work, prompt)
    return prompt.model_copy(update={"turns": window.turns()})


def _opening(work: Work, prompt: Prompt) -> str:
    return digest(f"{work.model} {prompt.model_dump()}")


def _fold(work: Work) -> None:
    prompts.window_of(work).fold(run_python.defined(work.history.definitions))


def _conclude(work: Work, improving: Attempt | None, reply: Reply) -> Move:
    _fold(work)
    move = take_answer(work, improving, reply)
    work.history.under_way = None
    return move


def _keep_note(work: Work, call: ToolCall) -> None:
    """It needs no step of its own. The window takes it from the call when it next folds."""
    try:
        toolbox.find(work.job, KEEP_NOTE).read(call.arguments)
        if not call.sendable_arguments:
            raise BadCall("The note is not valid text.")
    except BadCall as error:
        call.result, call.failed = storable(str(error)), True
    else:
        call.result = "Kept."
        remembering.promote(work, Note.model_validate(call.sendable_arguments))


def _note_failures(work: Work, conversation: Conversation) -> None:
    """A turn at a time: a failure is repeated only by a model that has seen it."""
    failed = {
        digest(f"{tool_calls.identity(work, call)} {without_noise(call.result or '')} {call.note}")[:16]: call
        for call in conversation.live[-1].calls
        if call.failed
    }
    if call := next((call for mark, call in failed.items() if mark in conversation.failures), None):
        conversation.repeated = f"{one_line(call.name, 64)}: {call.result}"
    conversation.failures = [*conversation.failures, *failed][-_REMEMBERED_FAILURES:]
