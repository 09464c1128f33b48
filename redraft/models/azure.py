"""OpenAI's models on Azure, by the names of their deployments."""

import os
from typing import Any

from redraft.models import credentials
from redraft.models.openai.provider import OpenAICompatible
from redraft.schemas.errors import Blocked

# The first to have both structured output and the Responses API.
_API_VERSION = "2025-04-01-preview"


class Azure(OpenAICompatible):
    has_batch_api = False
    is_hosted = True

    def access(self) -> dict[str, Any]:
        endpoint = credentials.base_url(self.spec, "AZURE_OPENAI_ENDPOINT")
        key = credentials.api_key(self.spec, "AZURE_OPENAI_API_KEY")
        token = None if key else credentials.api_key(self.spec, "AZURE_OPENAI_AD_TOKEN")
        if not (endpoint and (key or token)):
            raise Blocked(f"{self.spec} needs AZURE_OPENAI_ENDPOINT, and AZURE_OPENAI_API_KEY or AZURE_OPENAI_AD_TOKEN")
        return {
            "azure_endpoint": endpoint,
            "api_key": key,
            "azure_ad_token": token,
            "api_version": os.environ.get("OPENAI_API_VERSION") or _API_VERSION,
            "default_headers": credentials.headers(self.spec),
        }

    def new_client(self, **arguments: Any) -> Any:
        import openai

        return openai.AzureOpenAI(**arguments)
