"""Models over TLS."""

import ssl

import pytest

from redraft.testing import ScriptedServer
from tests.helpers import SHORT
from tests.services import self_signed


@pytest.mark.parametrize("model", ["anthropic:scripted", "openai:scripted"])
def test_a_certificate_is_verified_against_those_that_the_environment_names_now(solve, monkeypatch, model):
    monkeypatch.setenv("REDRAFT_OUTAGE_SECONDS", "0")
    certificate, key = self_signed("model")
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    server = ScriptedServer(["Hi"])
    server._http.socket = context.wrap_socket(server._http.socket, server_side=True)
    server.url = server.url.replace("http", "https")
    with server:
        refused = solve(check=SHORT, model=model)
        assert (refused.reason, "CERTIFICATE_VERIFY_FAILED" in refused.detail, server.calls) == ("paused", True, [])
        monkeypatch.setenv("SSL_CERT_FILE", str(certificate.resolve()))
        assert solve(check=SHORT, model=model).status == "passed"
