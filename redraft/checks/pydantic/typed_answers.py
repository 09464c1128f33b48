"""A passed answer as an instance of the Pydantic model that checked it."""

from dataclasses import dataclass, field
from typing import Any

from pydantic import BaseModel

from redraft.answers.json_reply import find_json
from redraft.checks.pydantic.json_validation import instance_of
from redraft.schemas import exact_json
from redraft.schemas.errors import InputError


@dataclass(frozen=True)
class TypedAnswer:
    model: type[BaseModel]
    context: dict[str, Any] | None = field(compare=False)
    # Whoever submits to a fleet may lack the model, and the job's answer is then text.
    is_text: bool

    def __call__(self, answer: Any) -> BaseModel:
        text = find_json(answer) if self.is_text else exact_json.dumps(answer)
        made: object = instance_of(self.model, text, self.context)
        if not isinstance(made, BaseModel):
            raise InputError(f"a validator of {self.model.__name__} returns {made!r:.80}; have it return self")
        return made
