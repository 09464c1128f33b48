"""The REDRAFT_* environment variables."""

import re
from pathlib import Path
from typing import Any, Literal
from urllib.parse import urlsplit

from pydantic import Field, PositiveFloat, SecretStr, ValidationError, field_validator
from pydantic_settings import BaseSettings, SettingsConfigDict, SettingsError

from redraft.schemas.errors import SetupError
from redraft.schemas.result import Price

_REDIS_SCHEMES = ("redis", "rediss", "redis+socket", "sentinel")
# The settings that can only be JSON, and a value for one model.
_BY_MODEL = {"prices": '{"input": 0.5, "output": 2}', "vision": '"images"'}


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="REDRAFT_", env_ignore_empty=True, frozen=True)

    home: Path = Path(".redraft")
    database_url: str | None = None
    broker_url: str | None = None
    # One model, or a ladder of them with commas between.
    model: str = "anthropic:claude-haiku-5-5,anthropic:claude-sonnet-5-6"
    # A dead worker's step waits this long. Too short, and a busy machine loses steps that were alive.
    lease_seconds: float = Field(default=30, ge=1, allow_inf_nan=False)
    # Transient errors in a row that a job outlasts while others succeed. Eight span about two minutes.
    retries: int = Field(default=8, ge=0)
    # How long a service may be down before the batches that need it are paused.
    outage_seconds: float = Field(default=3600, ge=0)
    # The token limit for a workspace's files in a prompt. Unset, each provider has its own.
    context_tokens: int | None = Field(default=None, ge=200)

    # For the whole fleet: one figure for each model alike, or a figure by model.
    requests_per_minute: PositiveFloat | dict[str, PositiveFloat] | None = None
    tokens_per_minute: PositiveFloat | dict[str, PositiveFloat] | None = None
    input_tokens_per_minute: PositiveFloat | dict[str, PositiveFloat] | None = None
    output_tokens_per_minute: PositiveFloat | dict[str, PositiveFloat] | None = None
    # By model. These win over the built-in ones.
    prices: dict[str, Price] = {}
    # By model: what it is sent of a document besides text. These win over what is known of it.
    vision: dict[str, Literal["pdf", "images", "none"]] = {}
    flower_password: SecretStr | None = None
    dashboard_password: SecretStr | None = None
    # What memories are recalled by: `words`, a model's name or folder, or `auto` for a model if its extra is there.
    embeddings: str = "auto"

    # `none` runs a model's code with all of the worker's rights.
    sandbox: Literal["auto", "none"] = "auto"

    @property
    def database_files(self) -> list[Path]:
        """The files of a SQLite database outside the home, which neither a workspace nor a check may reach."""
        from sqlalchemy import make_url

        if not (self.database_url or "").startswith("sqlite:///"):
            return []
        name = make_url(self.database_url or "").database
        return [Path(f"{name}{suffix}").resolve() for suffix in ("", "-wal", "-shm")]

    @field_validator("database_url", "broker_url", "flower_password", "dashboard_password", mode="before")
    @classmethod
    def _end_at_the_line(cls, secret: object) -> object:
        """One that comes from a file often ends in a line break."""
        return secret.rstrip("\r\n") if isinstance(secret, str) else secret

    @field_validator("home")
    @classmethod
    def _anchor(cls, home: Path) -> Path:
        try:
            return home.expanduser().resolve()
        except RuntimeError as error:
            raise ValueError(f"{home}: {error}") from None

    @field_validator("broker_url")
    @classmethod
    def _require_redis(cls, url: str | None) -> str | None:
        if url and not all(map(_is_redis, url.split(";"))):
            raise ValueError("must be a Redis URL, such as redis://localhost:6379/0, with any password percent-encoded")
        return url

    @classmethod
    def load(cls, **overrides: Any) -> "Settings":
        """Read the environment; an override that is not None wins."""
        try:
            return cls(**{name: value for name, value in overrides.items() if value is not None})
        except ValidationError as error:
            first = error.errors()[0]
            cause = first["msg"].removeprefix("Value error, ")
            cause = f"`{first['loc'][-1]}` is missing" if first["type"] == "missing" else cause
            raise SetupError(f"REDRAFT_{str(first['loc'][0]).upper()}: {cause}") from None
        except SettingsError as error:
            name = next(name for name in _BY_MODEL if f'"{name}"' in str(error))
            example = f'{{"openai:NAME": {_BY_MODEL[name]}}}'
            raise SetupError(f"REDRAFT_{name.upper()} must be JSON, such as {example}") from None


def _is_redis(url: str) -> bool:
    try:
        server = urlsplit(url)
        has_database = server.scheme == "redis+socket" or re.fullmatch(r"/*\d*", server.path)
        return server.scheme in _REDIS_SCHEMES and server.port != 0 and bool(has_database)
    except ValueError:
        # Its message may quote a piece of the password.
        return False
