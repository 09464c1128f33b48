"""Package registries, which a job's `setup` reaches with the worker's own settings."""

import os
import re
from dataclasses import replace
from itertools import filterfalse
from pathlib import Path

from redraft.sandbox.process import Launch
from redraft.sandbox.readable_paths import can_read

_OUTAGE = re.compile(
    r"E(?:CONNREFUSED|CONNRESET|TIMEDOUT|AI_AGAIN|NETUNREACH)\b|[Cc]onnection (?:refused|reset|timed out)"
    r"|Read timed out|i/o timeout|Network is unreachable|Temporary failure in name resolution"
    r"|Could not connect to server|too many 50\d error responses"
    r"|Too Many Requests|Bad Gateway|Service Unavailable|Gateway Time-?out"
)
# pip and Cargo warn of each try. In an outage, pip's count reaches 0, and Cargo's error gives the cause.
_TRIES_AGAIN = re.compile(r"Retry\(total=[1-9]|spurious network error")
_VARIABLES = re.compile(
    r"(?i:(?:https?|all|no)_proxy|npm_config_(?!cache|prefix)\w+)|(?:PIP|UV)_(?!CACHE)\w+|CARGO_(?:HTTP|REGISTRIES)_\w+"
    r"|COREPACK_(?:NPM_\w+|INTEGRITY_KEYS)|YARN_(?:REGISTRY|NPM_\w+|HTTPS?_\w+)"
    r"|POETRY_(?:HTTP_BASIC|CERTIFICATES)_\w+"
    r"|GO(?:PROXY|PRIVATE|NOSUMDB|SUMDB)|SSL_CERT_\w+|\w+_CA_BUNDLE|NODE_EXTRA_CA_CERTS|GIT_SSL_CAINFO"
)
# The arguments of each run that builds something.
_MAVEN = re.compile(r"\bmvnw?( (?!-v\b|--?version)[^;&|\n]+)")
_OFFLINE = re.compile(r" (?:-o|--offline)\b")
_LOCAL_PATH = re.compile(r"""(?:\A|file://|^[\w-]+ *= *"?)(/[^/\s"'][^\s"']*)""", re.MULTILINE)
_SETTINGS_AT_HOME = (".config/pip", ".pip", ".config/uv", ".npmrc", ".cargo/config.toml", ".config/go/env")
_SYSTEM_SETTINGS = ("/etc/pip.conf", "/etc/xdg/pip", "/etc/uv", "/etc/npmrc", "/usr/etc/npmrc", "/usr/local/etc/npmrc")


def with_registries(launch: Launch, home: Path, commands: list[str]) -> Launch:
    environment = {name: value for name, value in os.environ.items() if _VARIABLES.fullmatch(name)}
    # Checks cannot reach Yarn's usual cache, and Maven's may be the worker's own, which is read-only.
    places = {"YARN_ENABLE_GLOBAL_CACHE": "false"}
    # A Maven that never fetches needs the packages that the worker has.
    runs = _MAVEN.findall("\n".join(commands))
    if not (runs and all(map(_OFFLINE.search, runs))):
        places["MAVEN_OPTS"] = f"-Dmaven.repo.local={home}/.m2/repository"
    settings = [Path.home() / path for path in _SETTINGS_AT_HOME if (Path.home() / path).exists()]
    for path in settings:
        link = home / path.relative_to(Path.home())
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(path)
    settings += map(Path, _SYSTEM_SETTINGS)
    texts = [file.read_text("latin-1") for path in settings for file in (path, *path.glob("*")) if can_read(file)]
    # A certificate, or a folder of packages.
    named = [Path(path) for text in (*environment.values(), *texts) for path in _LOCAL_PATH.findall(text)]
    readable = [path.resolve() for path in (*launch.readable, *settings, *named)]
    return replace(launch, network=True, environment=environment | places, readable=readable)


def without_credentials(output: str) -> str:
    """Yarn prints a registry's URL whole. A token may stand in the user's place."""
    return re.sub(r"://[^/\s]+@", "://***@", output)


def outage_in(output: str) -> str | None:
    """What a package manager said of a server that it could not reach."""
    found = _OUTAGE.search("\n".join(filterfalse(_TRIES_AGAIN.search, output.splitlines())))
    return found[0] if found else None
