"""HTTP clients, with the certificates and proxies that the environment names."""

import os
import ssl
from collections.abc import Callable
from functools import lru_cache
from typing import Any, TypeVar

from redraft.schemas.errors import Blocked

T = TypeVar("T")

_PROXIES = "HTTPS_PROXY, HTTP_PROXY, ALL_PROXY or NO_PROXY"


def new_http_client(kind: Callable[..., T], **options: Any) -> T:
    """`kind` is a client class of httpx or of an SDK. A variable that it cannot use is no job's fault."""
    import httpx2

    verify = _ssl_context(os.environ.get("SSL_CERT_FILE"), os.environ.get("SSL_CERT_DIR"))
    try:
        return kind(verify=verify, **options)
    except ImportError as error:
        raise Blocked(f"the proxy in {_PROXIES} cannot be used: {error}") from None
    except (httpx2.InvalidURL, ValueError):
        # Without its message, which may quote a password.
        raise Blocked(f"{_PROXIES} is malformed; a proxy is written as http://HOST:PORT") from None


@lru_cache(1)
def _ssl_context(file: str | None, folder: str | None) -> ssl.SSLContext:
    """Shared, since loading certificates takes a tenth of a second. httpx reads the two variables itself."""
    import httpx2

    try:
        return httpx2.create_ssl_context()
    except OSError as error:
        named = f"SSL_CERT_FILE ({file})" if file else f"SSL_CERT_DIR ({folder})" if folder else "this system"
        raise Blocked(f"the certificates of {named} cannot be read: {error.strerror}") from None
