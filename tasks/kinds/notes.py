"""The tool with which a model keeps a fact, since its older turns drop out of view."""

from redraft.agents.tools import KEEP_NOTE, BadCall, Signature
from redraft.schemas.conversation import Note, ToolCall
from redraft.schemas.text import storable
from redraft.tasks import memory
from redraft.tasks.work import Work

TOOL = Signature(
    KEEP_NOTE,
    "Keep a fact for your later steps. Older calls and their results drop out of view, and only notes stay. "
    "Call it beside your next tool.",
    Note,
)


def keep(work: Work, call: ToolCall) -> None:
    """It needs no step of its own. The window takes it from the call when it next folds."""
    try:
        TOOL.read(call.arguments)
        if not call.sendable_arguments:
            raise BadCall("The note is not valid text.")
    except BadCall as error:
        call.result, call.failed = storable(str(error)), True
    else:
        call.result = "Kept."
        memory.promote(work, Note.model_validate(call.sendable_arguments))
