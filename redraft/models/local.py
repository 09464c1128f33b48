"""A small model from Hugging Face or a folder, run in the worker's own process."""

import atexit
import threading
import time
from importlib.util import find_spec
from typing import Any

from redraft.models import json_tools
from redraft.models.base import Reply, Request, TooLong
from redraft.schemas.errors import Blocked
from redraft.schemas.result import Usage
from redraft.schemas.text import one_line

SUGGESTED = "HuggingFaceTB/SmolLM2-1.7B-Instruct"

_DOWNLOAD_SECONDS = 4 * 3600
# Decoding greedily, a small model mostly writes its last answer again, to the byte.
_VARIED = {"do_sample": True, "temperature": 0.7, "top_p": 0.9}
_LOOP_TOKENS = 80
# One generation keeps every core busy, so a second at once would only slow both.
_PROCESSOR = threading.Lock()


@atexit.register
def _let_generation_stop() -> None:
    """PyTorch aborts the process if Python shuts down around it. An abandoned call stops at its next token."""
    _PROCESSOR.acquire(timeout=60)


class Local:
    context_tokens = 2_500
    reply_tokens = 1_024

    def __init__(self, name: str):
        self.preflight(name)
        self._name = name
        self._loaded: tuple[Any, Any] | None = None

    @staticmethod
    def preflight(name: str) -> None:
        if not (find_spec("transformers") and find_spec("torch")):
            raise Blocked(f"local:{name} needs the `local` extra: in Redraft's folder, pip install '.[local]'")

    def complete(self, request: Request, reply: Reply) -> None:
        arrived_at = time.monotonic()
        while not _PROCESSOR.acquire(timeout=1):
            request.deadline.raise_if_abandoned()
            request.deadline.allow(request.seconds)
        try:
            request.deadline.allow(_DOWNLOAD_SECONDS)
            self._loaded = self._loaded or self._load()
            request.deadline.waited += time.monotonic() - arrived_at
            request.deadline.allow(request.seconds)
            self._generate(request, reply, *self._loaded)
        finally:
            _PROCESSOR.release()

    def _load(self) -> tuple[Any, Any]:
        import torch
        from transformers import AutoModelForCausalLM, AutoTokenizer

        device = torch.accelerator.current_accelerator(check_available=True)
        try:
            tokenizer = AutoTokenizer.from_pretrained(self._name, trust_remote_code=False)
            # Half precision is slow on most processors.
            model = AutoModelForCausalLM.from_pretrained(
                self._name, dtype="auto" if device else torch.float32, trust_remote_code=False
            )
        except (OSError, ValueError) as error:
            raise Blocked(f"cannot load local:{self._name}: {one_line(str(error), 300)}") from None
        if not tokenizer.chat_template:
            raise Blocked(f"local:{self._name} has no chat template; name an instruction-tuned model")
        return tokenizer, model.to(device or "cpu")

    def _generate(self, request: Request, reply: Reply, tokenizer: Any, model: Any) -> None:
        chat = json_tools.as_chat(request.prompt)
        inputs = tokenizer.apply_chat_template(chat, add_generation_prompt=True, return_dict=True, return_tensors="pt")
        length = inputs["input_ids"].shape[1]
        window = getattr(model.config, "max_position_embeddings", length + request.max_tokens)
        if length >= window:
            raise TooLong(f"the prompt has {length:,} tokens, and local:{self._name} takes {window:,}")

        ends_at = time.monotonic() + request.seconds

        def should_stop(tokens: Any, *_: object, **__: object) -> bool:
            return request.deadline.abandoned or time.monotonic() > ends_at or _loops(tokens[0, length:].tolist())

        output = model.generate(
            **inputs.to(model.device),
            max_new_tokens=min(request.max_tokens, window - length),
            stopping_criteria=[should_stop],
            **(_VARIED if request.attempt > 1 and request.stage in ("act", "fix") else {}),
        )[0, length:]
        request.deadline.raise_if_abandoned()

        reply.text = tokenizer.decode(output, skip_special_tokens=True)
        reply.calls = json_tools.calls_in(reply.text, request.prompt)
        reply.usage = Usage(input_tokens=length, output_tokens=len(output))
        reply.served_by = self._name
        if int(output[-1]) in {*tokenizer.all_special_ids, *_listed(model.generation_config.eos_token_id)}:
            reply.stop = "done"
        else:
            reply.stop = "cut_off" if len(output) == request.max_tokens else "full"


def _loops(tokens: list[int]) -> bool:
    """Whether a long passage has just come for the third time. The model would go on until it ran out of room."""
    tail = tokens[-_LOOP_TOKENS:]
    return sum(tokens[at : at + _LOOP_TOKENS] == tail for at, token in enumerate(tokens) if token == tail[0]) >= 3


def _listed(token_ids: int | list[int] | None) -> list[int | None]:
    return [*token_ids] if isinstance(token_ids, list) else [token_ids]
