"""What only Ollama's own API tells: the window that a model was loaded with, to which it cuts prompts in silence."""

from typing import Any

FINGERPRINT = "fp_ollama"


def window(client: Any, model: str, *, unloaded: int) -> int | None:
    """None if the server is no Ollama, or passes the model's calls on to its cloud."""
    import openai

    if model.endswith("cloud"):
        return None
    try:
        loaded = client.get(str(client.base_url.join("../api/ps")), cast_to=object, options={"timeout": 10})["models"]
        windows = (one.get("context_length") for one in loaded if one["name"] in (model, f"{model}:latest"))
        return int(next(windows, None) or unloaded)
    except (openai.APIError, LookupError, TypeError, ValueError):
        return None
