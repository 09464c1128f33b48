"""The GGUF file that a name means: a path, or OWNER/REPOSITORY[:QUANTIZATION] on the Hugging Face hub."""

import re
from functools import partial
from pathlib import Path

from redraft.models import credentials
from redraft.models.local.engine import cannot_load

# As in llama.cpp and Ollama.
_DEFAULT_QUANTIZATION = "Q4_K_M"
_REPOSITORY = re.compile(r"(?P<id>\w[\w.-]*/[\w.-]+)(?::(?P<quantization>[\w.-]+))?")
_PART = re.compile(r"(-\d{5}-of-(?P<count>\d{5}))?\.gguf$", re.IGNORECASE)


def is_named_by(name: str) -> bool:
    return name.lower().endswith(".gguf") or bool(_repository(name))


def require(name: str) -> None:
    """Refuse a name that could not be loaded, without going to the hub."""
    if _repository(name):
        credentials.require_extra(f"local:{name}", "gguf", "huggingface_hub")
    elif not (file := locate(name)).is_file():
        raise cannot_load(name, f"there is no file {file}")


def locate(name: str) -> Path:
    """The file, downloaded if need be. Of a model in several parts, the first: llama.cpp finds the others."""
    if not (repository := _repository(name)):
        return Path(name).expanduser().absolute()

    from huggingface_hub import hf_hub_download, list_repo_files

    from redraft.models import hub

    repo_id, wanted = repository["id"], repository["quantization"]
    with hub.classified(f"local:{name}", partial(cannot_load, name)):
        # The hub is asked only for what is not here yet.
        folder, files = _cached(repo_id)
        if len(found := _matching(_models(files), wanted)) == 1 and _is_whole(found[0]):
            return folder / found[0][0]
        models = _models(list_repo_files(repo_id))
        if not models:
            raise cannot_load(name, "the repository has no GGUF file")
        found = _matching(models, wanted) or ([] if wanted else list(models.values()))
        if len(found) != 1:
            raise cannot_load(name, f"name one of its files, or how it ends, as {repo_id}:NAME: {', '.join(models)}")
        first, *_ = [Path(hf_hub_download(repo_id, part)) for part in found[0]]
        return first


def _cached(repo_id: str) -> tuple[Path, list[str]]:
    from huggingface_hub import snapshot_download
    from huggingface_hub.errors import LocalEntryNotFoundError

    try:
        folder = Path(snapshot_download(repo_id, allow_patterns=[], local_files_only=True))
    except LocalEntryNotFoundError:
        return Path(), []
    return folder, [str(path.relative_to(folder)) for path in folder.rglob("*")]


def _is_whole(parts: list[str]) -> bool:
    suffix = _PART.search(parts[0])
    assert suffix is not None
    return len(parts) == int(suffix["count"] or 1)


def _repository(name: str) -> re.Match[str] | None:
    """Repositories of GGUF files say so in their names. For one that does not, a quantization says it."""
    match = _REPOSITORY.fullmatch(name)
    if not match or Path(name).exists() or match["id"].endswith(".gguf"):
        return None
    return match if match["quantization"] or "gguf" in name.lower() else None


def _models(files: list[str]) -> dict[str, list[str]]:
    """Each model's parts. A projector for pictures is no model."""
    models: dict[str, list[str]] = {}
    for file in sorted(files):
        if _PART.search(file) and "mmproj" not in file:
            models.setdefault(_PART.sub("", file), []).append(file)
    return models


def _matching(models: dict[str, list[str]], quantization: str | None) -> list[list[str]]:
    suffix = re.compile(rf"(^|[-._/]){re.escape(_PART.sub('', quantization or _DEFAULT_QUANTIZATION))}$", re.IGNORECASE)
    return [parts for model, parts in models.items() if suffix.search(model)]
