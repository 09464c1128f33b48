"""What REDRAFT_BROKER_URL means to kombu: where Redis is, whom to trust there, and which of its keys are ours."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import SplitResult, parse_qsl, urlencode, urlsplit

from redraft.schemas.errors import SetupError, unknown

# Of every key and channel. Celery applications without one take each other's messages and remote commands.
PREFIX = "redraft:"

# Without them, a publish to a Redis that has gone silent hangs for ever.
_TIMEOUTS = {"socket_timeout": 5, "socket_connect_timeout": 5}
# Nor would a consumer notice for a minute or more that it listens to a master whose host is gone.
_HEALTH_CHECK_SECONDS = 5
_TLS_FILES = ("ssl_ca_certs", "ssl_ca_path", "ssl_certfile", "ssl_keyfile")
_TLS_CHOICES: dict[str, dict[str, object]] = {
    "ssl_cert_reqs": {"required": "required", "optional": "optional", "none": "none"},
    "ssl_check_hostname": {"true": True, "false": False},
}
_TLS_OPTIONS = (*_TLS_FILES, *_TLS_CHOICES, "ssl_ca_data", "ssl_ciphers", "ssl_password")
_SENTINEL_OPTIONS = ("master_name", "sentinel_username", "sentinel_password")
# Those that kombu reads from the URL by itself.
_KOMBU_OPTIONS = ("credential_provider", "heartbeat")
# Those that do no harm on a Unix socket, whose options kombu passes on as text.
_SOCKET_OPTIONS = (
    *("db", "virtual_host", "client_name", "credential_provider", "protocol"),
    *("retry_on_timeout", "socket_connect_timeout", "socket_keepalive"),
)


@dataclass(frozen=True)
class RedisUrl:
    """The arguments of a kombu connection."""

    hostname: str
    ssl: dict[str, Any]
    transport_options: dict[str, Any]

    @classmethod
    def parse(cls, url: str) -> "RedisUrl":
        transport: dict[str, Any] = {"global_keyprefix": PREFIX, "max_retries": 0, **_TIMEOUTS}
        transport["health_check_interval"] = _HEALTH_CHECK_SECONDS
        if url.startswith("redis+socket:"):
            return cls(_socket_url(url), {}, transport)
        servers = [urlsplit(server) for server in url.split(";")]
        options = {name: value for server in servers for name, value in parse_qsl(server.query)}
        is_sentinel = servers[0].scheme == "sentinel"
        _require_known(options, (*_TLS_OPTIONS, *_KOMBU_OPTIONS, *(_SENTINEL_OPTIONS if is_sentinel else ())))
        tls = {name: _tls_value(name, value) for name, value in options.items() if name in _TLS_OPTIONS}
        if "ssl_keyfile" in tls and "ssl_certfile" not in tls:
            raise _error("ssl_keyfile needs ssl_certfile")
        if tls or servers[0].scheme == "rediss":
            # kombu's own default is to trust anyone.
            tls.setdefault("ssl_cert_reqs", "required")
        if is_sentinel:
            servers, transport = _alike(servers), transport | _sentinel_options(options, tls)
        query = _query({name: value for name, value in options.items() if name in _KOMBU_OPTIONS})
        return cls(";".join(f"{each.scheme}://{each.netloc}{each.path}{query}" for each in servers), tls, transport)


def _socket_url(url: str) -> str:
    """kombu would pass over `db`, by which redis-py names the database."""
    path, _, query = url.partition("?")
    options = {"virtual_host" if name == "db" else name: value for name, value in parse_qsl(query)}
    _require_known(options, _SOCKET_OPTIONS)
    return path + _query(options)


def _require_known(options: dict[str, str], known: tuple[str, ...]) -> None:
    if strange := options.keys() - known:
        raise _error(unknown("option", min(strange), known))


def _query(options: dict[str, str]) -> str:
    for name in options.keys() & {"virtual_host", "heartbeat"}:
        if not re.fullmatch(r"/?[0-9.]+", options[name]):
            raise _error(f"{name} is a number, not {options[name]!r}")
    return f"?{urlencode(options)}" if options else ""


def _tls_value(name: str, value: str) -> object:
    if name in _TLS_FILES and not Path(value).exists():
        raise _error(f"{name} names {value}, which does not exist")
    if choices := _TLS_CHOICES.get(name):
        if (choice := value.lower().removeprefix("cert_")) not in choices:
            raise _error(f"{name} is one of {', '.join(choices)}, not {value!r}")
        return choices[choice]
    return value


def _alike(sentinels: list[SplitResult]) -> list[SplitResult]:
    """kombu takes the master's login and database from whichever of the URLs it is trying."""
    login = max("".join(sentinel.netloc.rpartition("@")[:2]) for sentinel in sentinels)
    database = max(sentinel.path for sentinel in sentinels)
    return [each._replace(netloc=login + each.netloc.rpartition("@")[2], path=database) for each in sentinels]


def _sentinel_options(options: dict[str, str], tls: dict[str, object]) -> dict[str, object]:
    if "master_name" not in options:
        raise _error("name the master that the sentinels watch, as in sentinel://HOST:26379/0?master_name=NAME")
    login = {name: options.get(f"sentinel_{name}") for name in ("username", "password")}
    return {"master_name": options["master_name"], "sentinel_kwargs": {**login, **_TIMEOUTS, "ssl": bool(tls), **tls}}


def _error(cause: str) -> SetupError:
    return SetupError(f"REDRAFT_BROKER_URL: {cause}")
