"""From a name such as anthropic:claude-haiku-5-5 to a model."""

import threading
from pkgutil import resolve_name
from typing import Protocol

from redraft.models.base import Model, Provider
from redraft.schemas.errors import Blocked, InputError, SetupError, unknown
from redraft.schemas.model_spec import ModelSpec, NamedModel

# Each is imported when a job names it.
_PROVIDERS = {
    "anthropic": "redraft.models.claude.provider:Claude",
    "azure": "redraft.models.azure:Azure",
    "bedrock": "redraft.models.bedrock:Bedrock",
    "local": "redraft.models.local:Local",
    "openai": "redraft.models.openai.provider:OpenAICompatible",
    "vertex": "redraft.models.vertex:Vertex",
}
# Each job may have settings of its own, such as a user's id, and each set of them holds a connection.
SPARE_MODELS = 128


def parse(model: NamedModel) -> type[Provider]:
    """Refuses a name or a setting that is invalid."""
    provider, _, name = str(model).partition(":")
    if not name.strip():
        hint = f"anthropic:{model}" if provider.startswith("claude") else "anthropic:ID, openai:ID or local:NAME"
        raise InputError(f"the model {str(model)!r} needs a provider and a name: {hint}")
    if problem := unknown_provider(model):
        raise InputError(problem)
    found: type[Provider] = resolve_name(_PROVIDERS[provider])
    if isinstance(model, ModelSpec) and (lacking := model.settings.keys() - found.settings):
        raise InputError(f"{model} takes no `{min(lacking)}`")
    return found


def unknown_provider(model: NamedModel) -> str | None:
    provider = str(model).partition(":")[0]
    return None if provider in _PROVIDERS else unknown("provider", provider, _PROVIDERS)


def unconnected(model: NamedModel) -> Provider:
    return parse(model)(ModelSpec.of(model))


def preflight(model: NamedModel) -> None:
    """Refuse a model that this process could not call, without calling it."""
    try:
        unconnected(model).preflight()
    except Blocked as error:
        raise SetupError(str(error)) from None


class Models(Protocol):
    def __getitem__(self, model: NamedModel, /) -> Model: ...


class ConnectedModels:
    """A worker's models, each set up on first use and then shared by its threads."""

    def __init__(self, jobs_at_once: int = 1):
        # What a server has taught a model must last until its job asks again.
        self._most = SPARE_MODELS + jobs_at_once
        # The least recently used comes first.
        self._models: dict[NamedModel, Provider] = {}
        self._lock = threading.Lock()
        # The keys of those whose server has turned out to have none.
        self.without_batch_api: set[str] = set()

    def __getitem__(self, model: NamedModel) -> Provider:
        with self._lock:
            if not (provider := self._models.pop(model, None)):
                (provider := unconnected(model)).connect()
                if twin := next((one for one in self._models.values() if one.spec.name == provider.spec.name), None):
                    provider.share_with(twin)
            self._models[model] = provider
            if len(self._models) > self._most:
                # Its connections close when its last call has ended.
                del self._models[next(iter(self._models))]
            return provider

    def close(self) -> None:
        with self._lock:
            while self._models:
                self._models.popitem()[1].close()
