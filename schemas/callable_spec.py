"""A check that a job gives as a function or a Pydantic model, and not by its name."""

from collections.abc import Callable
from typing import Annotated, Any, get_origin

from pydantic import BeforeValidator, Field

from redraft.schemas.check_spec import CheckSpec


class CallableSpec(CheckSpec):
    """Submission registers the function, and stores the name that it gets."""

    function: Callable[..., Any] = Field(exclude=True)


def read_callable(check: Any) -> Any:
    """`Invoice`, or with options, `{"type": signed, "team": "Sales"}`."""
    function = check.get("type") if type(check) is dict else check
    if get_origin(function):
        raise ValueError(f"{function} is no check; make it a field of a Pydantic model, and give that")
    if not callable(function):
        return check
    options = {} if function is check else check
    name = getattr(function, "__name__", type(function).__name__).strip("<>")
    return CallableSpec.model_validate(options | {"type": name, "function": function})


CheckField = Annotated[CheckSpec, BeforeValidator(read_callable)]
