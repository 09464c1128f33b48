"""A sentence embedding model in ONNX form, from Hugging Face or a folder. Needs the `memory` extra."""

import hashlib
import threading
from functools import cache, lru_cache, partial
from pathlib import Path

import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download, try_to_load_from_cache
from tokenizers import Tokenizer

from redraft.models import hub
from redraft.schemas.errors import Blocked
from redraft.schemas.text import one_line

_WINDOW_TOKENS = 256
_FLOAT = "<f4"
_LOADING = threading.Lock()


class Embedder:
    def __init__(self, model: str):
        tokenizer, weights = _files(model)
        # Rows share the sentences of their task, and a job searches twice.
        self._embed_once = lru_cache(1_000)(self.embed)
        options = onnxruntime.SessionOptions()
        # Texts are short, and the other cores are for checks.
        options.intra_op_num_threads = 1
        onnxruntime.disable_telemetry_events()
        try:
            self._tokenizer = Tokenizer.from_file(str(tokenizer))
            self._tokenizer.no_padding()
            self._tokenizer.enable_truncation(_WINDOW_TOKENS)
            self._session = onnxruntime.InferenceSession(str(weights), options, providers=["CPUExecutionProvider"])
            self.embed("A test.")
        except Exception as error:  # Both libraries raise bare ones.
            raise _unusable(model, str(error)) from None
        # The files behind a name can change.
        with weights.open("rb") as file:
            self.name = f"{model}@{hashlib.file_digest(file, 'sha256').hexdigest()[:12]}"

    def embed(self, text: str) -> bytes:
        """The mean of its tokens' vectors, at length one."""
        tokens = self._tokenizer.encode(text)
        known = {"input_ids": tokens.ids, "attention_mask": tokens.attention_mask, "token_type_ids": tokens.type_ids}
        inputs = {wanted.name: np.array([known[wanted.name]], np.int64) for wanted in self._session.get_inputs()}
        mean = np.atleast_2d(self._session.run(None, inputs)[0][0]).mean(axis=0)
        return bytes((mean / np.linalg.norm(mean)).astype(_FLOAT).tobytes())

    def similarities(self, vectors: list[bytes], passages: list[str]) -> list[float]:
        """Each vector's cosine with the passage that is nearest to it."""
        cosines = _matrix(vectors) @ _matrix(list(map(self._embed_once, passages))).T
        return [float(cosine) for cosine in cosines.max(axis=1)]


def load(model: str) -> Embedder:
    """Once in a process, however many jobs ask at the same time."""
    with _LOADING:
        return _loaded(model)


_loaded = cache(Embedder)


def _matrix(vectors: list[bytes]) -> np.ndarray:
    return np.stack([np.frombuffer(vector, _FLOAT) for vector in vectors])


def _files(model: str) -> tuple[Path, Path]:
    folder = Path(model).expanduser()
    if not (folder.is_dir() or model.startswith(("/", ".", "~"))):
        return _download(model, "tokenizer.json"), _download(model, "onnx/model.onnx")
    for weights in (folder / "onnx/model.onnx", folder / "model.onnx"):
        if weights.is_file():
            return folder / "tokenizer.json", weights
    raise _unusable(model, "that is no folder with model.onnx or onnx/model.onnx")


def _download(model: str, file: str) -> Path:
    with hub.classified(f"the embedding model {model}", partial(_unusable, model)):
        # The hub is asked only for what is not here yet.
        cached = try_to_load_from_cache(model, file)
        return Path(cached if isinstance(cached, str) else hf_hub_download(model, file))


def _unusable(model: str, cause: str) -> Blocked:
    return Blocked(
        f"cannot load the embedding model {model}: {one_line(cause, 250).rstrip('.')}. "
        "Set REDRAFT_EMBEDDINGS to `words`, or to a model that has tokenizer.json and onnx/model.onnx"
    )
