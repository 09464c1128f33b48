"""Claude on Amazon Bedrock."""

import re
from typing import Any

from redraft.models import credentials
from redraft.models.base import ModelReply, Request
from redraft.models.claude.events import REGIONAL
from redraft.models.claude.provider import Claude
from redraft.schemas.errors import Refused
from redraft.schemas.model_spec import ModelSpec

# Before 4.5, a region cost no more.
EARLY_MODEL = re.compile(r"claude-(?:3|\w+-4(?:-1)?(?:-\d{8}|@|$))")
_GUARDRAIL = "guardrail_intervened"


class Bedrock(Claude):
    has_batch_api = False

    def __init__(self, spec: ModelSpec):
        super().__init__(spec)
        if not ("global." in self.name or EARLY_MODEL.search(self.name)):
            self.surcharge = REGIONAL

    def access(self) -> dict[str, Any]:
        credentials.require_extra(self.spec, "bedrock", "botocore")
        return {
            "base_url": credentials.base_url(self.spec, "ANTHROPIC_BEDROCK_BASE_URL"),
            "api_key": credentials.api_key(self.spec, "AWS_BEARER_TOKEN_BEDROCK"),
            "default_headers": credentials.headers(self.spec),
        }

    def new_client(self, **arguments: Any) -> Any:
        import anthropic

        client = anthropic.AnthropicBedrock(**arguments)
        # The SDK would send an empty variable's value, in place of AWS's usual credentials.
        client.api_key = arguments["api_key"]
        return client

    def complete(self, request: Request, reply: ModelReply) -> None:
        super().complete(request, reply)
        if reply.aborted == _GUARDRAIL:
            raise Refused(f"a guardrail has blocked or changed {self.name}'s reply")

    def take(self, event: Any, request: Request, reply: ModelReply) -> None:
        """A guardrail's own words come as the model's would, and end as a whole reply does."""
        super().take(event, request, reply)
        if "INTERVENED" in (part.get("amazon-bedrock-guardrailAction") for part in (event, event.get("message", {}))):
            reply.aborted = _GUARDRAIL

    def preflight(self) -> None:
        self.client.close()
