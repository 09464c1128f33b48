"""A model from Hugging Face or a folder, run by transformers in the worker's own process."""

import atexit
import threading
import time
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from redraft.models import json_tools, thinking
from redraft.models.base import ModelReply, Request, TooLong
from redraft.models.local.engine import cannot_load, sampling
from redraft.models.repetition import loops
from redraft.schemas.errors import Blocked, Transient
from redraft.schemas.model_spec import ModelSpec
from redraft.schemas.result import Usage
from redraft.schemas.text import one_line

# One generation keeps every core busy, so a second at once would only slow both.
_PROCESSOR = threading.Semaphore()


@atexit.register
def _let_generation_stop() -> None:
    """PyTorch aborts the process if Python shuts down around it. An abandoned call stops at its next token."""
    _PROCESSOR.acquire(timeout=60)


class PyTorch:
    slots = _PROCESSOR

    def __init__(self, name: str):
        if not (find_spec("transformers") and find_spec("torch")):
            raise Blocked(f"local:{name} needs the `local` extra: in Redraft's folder, pip install '.[local]'")
        self._source = str(Path(name).expanduser()) if name.startswith("~") else name
        if name.startswith((".", "/", "~")) and not Path(self._source).is_dir():
            raise cannot_load(name, f"there is no folder {Path(self._source).absolute()}")
        self._name = name
        self._loaded: tuple[Any, Any] | None = None

    def load(self) -> None:
        self._loaded = self._loaded or self._load()

    def unload(self) -> None:
        self._loaded = None

    def _load(self) -> tuple[Any, Any]:
        import torch
        from safetensors import SafetensorError
        from transformers import AutoModelForCausalLM, AutoTokenizer

        from redraft.models import hub

        device = torch.accelerator.current_accelerator(check_available=True)
        try:
            tokenizer = AutoTokenizer.from_pretrained(self._source, trust_remote_code=False)
            # Half precision is slow on most processors.
            model = AutoModelForCausalLM.from_pretrained(
                self._source, dtype="auto" if device else torch.float32, trust_remote_code=False
            )
        except (OSError, ValueError, ImportError, RuntimeError, SafetensorError) as error:
            if hub.is_outage(error):
                raise Transient(f"cannot download local:{self._name}: {one_line(str(error), 200)}") from None
            raise cannot_load(self._name, str(error)) from None
        if not tokenizer.chat_template:
            raise Blocked(f"local:{self._name} has no chat template; name an instruction-tuned model")
        return tokenizer, model.to(device or "cpu")

    def generate(self, request: Request, reply: ModelReply, spec: ModelSpec) -> None:
        assert self._loaded is not None
        tokenizer, model = self._loaded
        inputs = _encoded(tokenizer, json_tools.as_chat(request.prompt))
        length = inputs["input_ids"].shape[1]
        window = getattr(model.config, "max_position_embeddings", length + request.max_tokens)
        if length >= window:
            raise TooLong(f"the prompt has {length:,} tokens, and local:{self._name} takes {window:,}")

        ends_at = time.monotonic() + request.seconds

        def should_stop(tokens: Any, *_: object, **__: object) -> bool:
            return request.deadline.abandoned or time.monotonic() > ends_at or loops(tokens[0, length:].tolist())

        output = model.generate(
            **inputs.to(model.device),
            max_new_tokens=min(request.max_tokens, window - length),
            stopping_criteria=[should_stop],
            do_sample=bool(sampled := sampling(request, spec)),
            **(sampled or {}),
        )[0, length:]
        request.deadline.raise_if_abandoned()

        reply.text = _decoded(tokenizer, output.tolist())
        reply.calls = json_tools.calls_in(reply.text, request.prompt)
        reply.usage = Usage(input_tokens=length, output_tokens=len(output))
        reply.served_by, reply.billed = self._name, True
        if int(output[-1]) in {*tokenizer.all_special_ids, *_listed(model.generation_config.eos_token_id)}:
            reply.stop = "done"
        else:
            reply.stop = "cut_off" if len(output) == request.max_tokens else "full"


def _encoded(tokenizer: Any, chat: list[dict[str, str]]) -> Any:
    from jinja2 import TemplateError

    encode = partial(tokenizer.apply_chat_template, add_generation_prompt=True, return_dict=True, return_tensors="pt")
    try:
        return encode(chat)
    except TemplateError:
        # Some, such as Gemma 2's, take no system prompt.
        system, user, *turns = chat
        return encode([user | {"content": f"{system['content']}\n\n{user['content']}"}, *turns])


def _decoded(tokenizer: Any, output: list[int]) -> str:
    """Without special tokens, but for those that tell thinking from the answer."""
    added = tokenizer.added_tokens_decoder
    unwanted = {id_ for id_, token in added.items() if token.special and not thinking.is_mark(token.content)}
    return str(tokenizer.decode([id_ for id_ in output if id_ not in unwanted]))


def _listed(token_ids: int | list[int] | None) -> list[int | None]:
    return [*token_ids] if isinstance(token_ids, list) else [token_ids]
