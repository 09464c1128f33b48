"""Sources that a worker fetches."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from pydantic import ValidationError

from redraft import Job
from redraft.tasks import sources
from tests import documents
from tests.helpers import SHORT, stages, write
from tests.services import start

HTML = {"content-type": "text/html"}


@pytest.fixture
def site(exits):
    """Serves (status, headers, body) in turn. A body of None never ends."""

    def site(*pages):
        class Site(BaseHTTPRequestHandler):
            def do_GET(self):
                status, headers, body = pages[len(server.asked)]
                server.asked.append(self.path)
                self.send_response(status)
                for header in headers.items():
                    self.send_header(*header)
                self.end_headers()
                closed.wait() if body is None else self.wfile.write(body)

        closed = threading.Event()
        server = start(exits, ThreadingHTTPServer(("127.0.0.1", 0), Site))
        server.asked, server.url = [], f"http://127.0.0.1:{server.server_port}/page"
        exits.callback(closed.set)
        return server

    return site


def test_a_page_is_fetched_once_and_shown_as_its_words(serve, solve, site):
    page = '<meta charset="latin-1"><script>track()</script><p>The <b>café</b> opens at&nbsp;9.</p><p>Daily.</p>'
    pages = site((301, {"location": "/moved"}, b""), (200, HTML, page.encode("latin-1")))
    server = serve(["At nine", "9"])
    assert solve(check=SHORT, sources={"hours": {"url": pages.url}}).status == "passed"
    assert pages.asked == ["/page", "/moved"]
    assert ["```\nThe café opens at 9.\nDaily.\n```" in call.prompt for call in server.calls] == [True] * 3


@pytest.mark.parametrize(
    ("content_type", "head", "encoding"),
    [
        ("text/plain; charset=koi8-r", "", "koi8-r"),
        ("text/html", '<meta charset="windows-1251">', "cp1251"),
        ("text/plain", "", "cp1251"),
        ("text/plain; charset=unheard-of", "", "utf-8"),
        ("text/plain", "", "utf-8-sig"),
    ],
)
def test_a_page_is_read_in_its_own_encoding(serve, solve, site, content_type, head, encoding):
    text = "Библиотека открыта каждый день до девяти часов вечера."
    pages = site((200, {"content-type": content_type}, (head + text).encode(encoding)))
    server = serve(["9"])
    solve(check=SHORT, sources={"hours": {"url": pages.url}})
    assert f"```\n{text}\n```" in server.calls[0].prompt


@pytest.mark.parametrize(
    "text",
    ["Pay €5", "item,price\nCafé,£12.50", "Card •••• 1234, total £12.50", "Pay €5 ——— thanks", "12,50\xa0€\xa0— merci"],
)
def test_a_few_signs_are_not_taken_for_another_script(serve, solve, site, caplog, text):
    pages = site((200, {"content-type": "text/plain"}, content := text.encode("cp1252")))
    server = serve(["9"])
    solve(check=SHORT, sources={"fetched": pages.url, "given": content})
    assert (server.calls[0].prompt.count(text), "page was read as cp1252" in caplog.text) == (2, True)


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (("2026-01-04;7462.5;INV-199\n" * 200 + "Итого по счёту за январь").encode("cp1251"), "по счёту за январь"),
        ("Алла".encode("cp1251"), "Алла"),
        ("\x1b[32m✓\x1b[0m тест\n".encode() * 20 + b"\xff", "тест"),
    ],
)
def test_words_in_another_script_are_read_among_much_else(serve, solve, site, content, words):
    server = serve(["9"])
    solve(check=SHORT, sources={"page": site((200, {"content-type": "text/plain"}, content)).url})
    assert words in server.calls[0].prompt


def test_a_stated_encoding_counts_before_the_servers(serve, solve, site):
    pages = site((200, {"content-type": "text/plain; charset=ISO-8859-1"}, "Чай".encode("cp1251")))
    server = serve(["9"])
    solve(check=SHORT, sources={"menu": {"url": pages.url, "encoding": "cp1251"}})
    assert "Чай" in server.calls[0].prompt


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ({"content": b"Caf\xe9", "encoding": "utf-8"}, "not readable as text"),
        ({"content": b"Caf\xe9", "encoding": "cp12500"}, "unknown encoding 'cp12500'"),
        ({"url": "http://127.0.0.1:1/", "encoding": "hex"}, "unknown encoding 'hex'"),
    ],
)
def test_a_stated_encoding_that_cannot_be_right_is_refused(serve, solve, source, cause):
    serve([])
    with pytest.raises(ValueError, match=cause):
        solve(check=SHORT, sources={"menu": source})


def test_a_page_may_use_the_windows_superset_of_its_charset(serve, solve, site):
    pages = site((200, {"content-type": "text/html; charset=ISO-8859-1"}, "Pay €5".encode("cp1252")))
    write(".", {"saved.html": "<meta charset=Shift_JIS>①髙橋".encode("cp932")})
    server = serve(["9"])
    solve(check=SHORT, sources={"fetched": pages.url, "saved": "saved.html"})
    assert ["Pay €5" in server.calls[0].prompt, "①髙橋" in server.calls[0].prompt] == [True, True]


def test_an_email_from_a_file_store_may_be_larger_than_a_text(serve, solve, site):
    content = documents.email("Pay 5.", a_bin=bytes(sources.MAX_BYTES))
    pages, server = site((200, {"content-type": "application/octet-stream"}, content)), serve(["5"])
    assert solve(check=SHORT, sources={"mail": f"{pages.url}.eml"}).status == "passed"
    assert "Pay 5." in server.calls[0].prompt


def test_a_source_that_is_down_spends_nothing(serve, solve, site):
    pages = site(*[(503, {"retry-after": "0"}, b"")] * 3, (200, {}, b"Open."))
    server = serve(["Yes"])
    result = solve(check=SHORT, sources={"hours": {"url": pages.url}})
    assert (result.status, result.attempts, stages(server), len(pages.asked)) == ("passed", 1, ["act"], 4)


@pytest.mark.parametrize(
    ("page", "reason", "cause"),
    [
        ((404, {}, b""), "invalid_request", "answered 404"),
        ((200, {"content-type": "application/pdf"}, b"%PDF-1.7"), "invalid_request", "is cut short"),
        ((200, {}, b"a" * (sources.MAX_BYTES + 1)), "invalid_request", "is larger than 2 MB"),
        ((200, HTML, b"<script>app()</script>"), "invalid_request", "holds no text"),
        ((302, {"location": "http://localhost:PORT/"}, b""), "invalid_request", "redirects to another site"),
        ((200, {}, None), "paused", "did not arrive"),
    ],
    ids=["missing", "pdf", "huge", "empty", "elsewhere", "endless"],
)
def test_a_source_that_cannot_be_had_is_named_and_no_model_is_called(
    serve, solve, site, monkeypatch, page, reason, cause
):
    monkeypatch.setenv("REDRAFT_OUTAGE_SECONDS", "0")
    _, headers, body = page
    if body is None:
        monkeypatch.setattr(sources, "FETCH_SECONDS", 0.5)
    pages, server = site(page), serve([])
    headers.update({name: value.replace("PORT", str(pages.server_port)) for name, value in headers.items()})
    result = solve(check=SHORT, sources={"hours": {"url": pages.url}})
    assert (result.reason, server.calls) == (reason, [])
    assert f"the source 'hours' {cause}" in result.detail


@pytest.mark.parametrize("source", [{"url": "file:///notes.txt"}, {"url": "notes.txt"}, {"url": "http://"}, {}])
def test_a_source_is_text_a_file_or_a_web_address(source):
    with pytest.raises(ValidationError, match=r"http://|give one of"):
        Job(task="t", check=SHORT, sources={"notes": source})
