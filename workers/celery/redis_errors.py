"""Telling a Redis that is away, and is waited for, from one that turns our URL down."""

import re

from redraft.schemas.errors import SetupError
from redraft.schemas.text import one_line

# What each sentinel answered comes after the repr of its client, which is a thousand characters long.
_CLIENT_REPR = re.compile(r"<redis\.client\..*?>\)> - ")
_UNTRUSTED = re.compile(r"certificate verify failed: ([^(]*)")
_REFUSED = re.compile(r"AuthenticationError|DB index|unknown command")


def cause_of(error: Exception) -> str:
    return one_line(_CLIENT_REPR.sub("", str(error)), 400)


def raise_if_refused(error: Exception, server: str) -> None:
    from redis.exceptions import AuthenticationError, NoPermissionError

    cause = cause_of(error)
    if untrusted := _UNTRUSTED.search(cause):
        remedy = (
            "use the name that it was issued for, or add ?ssl_check_hostname=false to REDRAFT_BROKER_URL"
            if "mismatch" in untrusted[1]
            else "add ?ssl_ca_certs=FILE to REDRAFT_BROKER_URL, or ?ssl_cert_reqs=none to trust any"
        )
        raise SetupError(
            f"the certificate of the Redis at {server} is not trusted ({untrusted[1].strip(' .')}); {remedy}"
        ) from None
    if isinstance(error.__cause__ or error, AuthenticationError | NoPermissionError) or _REFUSED.search(cause):
        raise SetupError(f"the Redis at {server} refuses REDRAFT_BROKER_URL: {cause}") from None
