"""Claude on Google Cloud's Vertex AI."""

import os
from typing import Any

from redraft.models import credentials
from redraft.models.bedrock import EARLY_MODEL
from redraft.models.claude.events import REGIONAL
from redraft.models.claude.provider import Claude
from redraft.schemas.model_spec import ModelSpec


class Vertex(Claude):
    has_batch_api = False

    def __init__(self, spec: ModelSpec):
        super().__init__(spec)
        if not (os.environ.get("CLOUD_ML_REGION") == "global" or EARLY_MODEL.search(self.name)):
            self.surcharge = REGIONAL

    def access(self) -> dict[str, Any]:
        if not self.spec.api_key_env:
            credentials.require_extra(self.spec, "vertex", "google.auth")
        return {
            "base_url": credentials.base_url(self.spec, "ANTHROPIC_VERTEX_BASE_URL"),
            "region": credentials.required(self.spec, "CLOUD_ML_REGION"),
            "project_id": credentials.required(self.spec, "ANTHROPIC_VERTEX_PROJECT_ID"),
            "access_token": credentials.api_key(self.spec),
            "default_headers": credentials.headers(self.spec),
        }

    def new_client(self, **arguments: Any) -> Any:
        import anthropic

        return anthropic.AnthropicVertex(**arguments)

    def preflight(self) -> None:
        self.access()
