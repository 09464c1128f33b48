"""Lasting memory. The embedding model is the real one, downloaded once."""

import sys
from contextlib import closing
from http.server import BaseHTTPRequestHandler
from pathlib import Path

import pytest
from sqlalchemy import update
from typer.testing import CliRunner

from redraft.agents.recall import DEFAULT_MODEL, recall
from redraft.cli import app
from redraft.schemas import tables
from redraft.schemas.errors import Blocked, InputError, Transient
from redraft.settings import Settings
from redraft.store import memories
from redraft.store.database import Database
from tests.helpers import json_lines, redraft, write
from tests.services import url_of

CAR = "The automobile needs new tyres before winter."
PRICES = "The price server sends closing_price, not close_price."
CAKE = "Bake the cake for forty minutes at a low heat."
INVOICE = "A nota fiscal exige o código do município."
NOTES = [CAR, PRICES, CAKE, INVOICE]


@pytest.fixture
def notes():
    with closing(Database(Settings.load())) as db:
        keep(db, "home", *NOTES)
        yield db


def keep(db, name, *texts, importance=7):
    for text in texts:
        memories.remember(db, name, "note", text, importance, "job-1")


def texts(db, name):
    return [memory.text for memory in memories.listing(db, name)]


def ask(db, query, embeddings="auto", name="home"):
    return recall(db, Settings.load(embeddings=embeddings), name, query)


def test_a_text_is_kept_once_at_its_highest_importance(db):
    for importance in (7, 9, 8):
        keep(db, "a", "100% \0 it's", " ", importance=importance)
    keep(db, "b", "100% \0 it's", "x" * 10**6)
    assert [(m.text, m.importance) for m in memories.listing(db, "a")] == [("100% \ufffd it's", 9)]
    assert memories.counts(db) == {"a": 1, "b": 2}
    assert max(map(len, texts(db, "b"))) < 2_100


def test_the_least_important_and_oldest_make_room(db, monkeypatch):
    monkeypatch.setattr(memories, "MAX_PER_NAME", 3)
    keep(db, "other", "trifle", importance=1)
    keep(db, "a", "vital", importance=10)
    keep(db, "a", "old")
    with db.write() as connection:
        connection.execute(update(tables.memories).values(created_at=0))
    keep(db, "a", "new", "newer")
    keep(db, "a", "trifle", importance=1)
    assert (sorted(texts(db, "a")), texts(db, "other")) == (["new", "newer", "vital"], ["trifle"])


def test_the_model_finds_a_paraphrase_that_shares_no_word(db):
    keep(db, "home", *NOTES)
    query = "My car's wheels are worn out, and snow is coming."
    assert ask(db, query, "words") == []
    assert ask(db, query) == [CAR]


@pytest.mark.parametrize("embeddings", ["auto", "words"])
def test_only_a_few_relevant_memories_of_that_name_are_recalled(notes, embeddings):
    keep(notes, "Home", *(f"The price server allows {n} requests a minute." for n in range(7)))
    assert ask(notes, "Fetch the closing prices of ACME.", embeddings) == [PRICES]
    assert ask(notes, "Qual e o codigo do MUNICIPIO?", embeddings) == [INVOICE]
    assert len(ask(notes, "How many requests may we send?", embeddings, "Home")) == 5
    for query in ("Write a sonnet about the moon.", "What is it for?", " ", "\0\ud800"):
        assert ask(notes, query, embeddings) == []
    assert ask(notes, PRICES, embeddings, "hom%") == []


@pytest.mark.parametrize("embeddings", ["auto", "words"])
def test_one_sentence_is_enough_in_a_very_long_query(notes, embeddings):
    minutes = "".join(
        f"The committee heard speaker {n} on the reform of the library's statutes. " * 9 for n in range(9999)
    )
    assert ask(notes, f"{minutes}Now fetch the closing prices. Thank you.", embeddings) == [PRICES]
    assert ask(notes, "z" * 10**6, embeddings) == []


def test_shared_words_lift_what_the_model_alone_would_miss(notes):
    lesson = "The price API returns closing_price instead of close_price."
    keep(notes, "prices", lesson, CAKE)
    assert ask(notes, "Fetch prices for ACME, clean them and write a report.", name="prices") == [lesson]


def test_vectors_are_made_once_and_again_for_another_embedder(notes):
    from redraft.agents.embedder import load

    embedder = load(DEFAULT_MODEL)
    assert memories.vectors(notes, "home", embedder.name) == {}
    assert ask(notes, CAKE) == [CAKE]
    stored = memories.vectors(notes, "home", embedder.name)
    all_cake = dict.fromkeys(stored, embedder.embed(CAKE))
    memories.save_vectors(notes, embedder.name, all_cake)
    assert sorted(ask(notes, CAKE)) == sorted(NOTES)
    memories.save_vectors(notes, "another", all_cake)
    assert ask(notes, CAKE) == [CAKE]
    assert memories.vectors(notes, "home", embedder.name) == stored


def test_a_model_may_be_a_folder(notes):
    from huggingface_hub import try_to_load_from_cache

    assert ask(notes, CAKE) == [CAKE]
    assert ask(notes, CAKE, str(Path(try_to_load_from_cache(DEFAULT_MODEL, "tokenizer.json")).parent)) == [CAKE]
    for folder in ("./missing", write("broken", {"model.onnx": "x", "tokenizer.json": "x"}), "not a name"):
        with pytest.raises(Blocked, match="cannot load the embedding model"):
            ask(notes, CAKE, str(folder))


def test_without_the_extra_words_are_matched(notes, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    keep(notes, "home", "価格サーバーは終値を返す")
    assert ask(notes, "Baking cakes") == [CAKE]
    assert ask(notes, "サーバーの終値") == ["価格サーバーは終値を返す"]
    with pytest.raises(Blocked, match="`memory` extra"):
        ask(notes, CAKE, DEFAULT_MODEL)


@pytest.fixture
def hub(exits, monkeypatch, tmp_path, closed_port):
    """Puts a hub of our own in the real one's place. It answers with one status, or with none is down."""
    from huggingface_hub import constants

    def hub(status):
        class Handler(BaseHTTPRequestHandler):
            def do_HEAD(self):
                self.send_error(status)

            def do_GET(self):
                """As a mirror answers the library's request for its telemetry."""
                self.send_response(200)
                self.end_headers()
                self.wfile.write(b"[]")

        url = closed_port
        if status:
            url = url_of(exits, Handler)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", url + "/{repo_id}/resolve/{revision}/{filename}")
        monkeypatch.setattr(constants, "ENDPOINT", url)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
        monkeypatch.setattr(constants, "AGENT_HARNESSES_PATH", str(tmp_path / "harnesses.json"))
        monkeypatch.setattr("huggingface_hub.utils._detect_agent._registry", None)
        # The client's own retries wait for over 20 s.
        monkeypatch.setattr("huggingface_hub.utils._http.time.sleep", lambda _: None)

    return hub


@pytest.mark.parametrize(
    ("status", "error"), [(None, Transient), (503, Transient), (429, Transient), (401, Blocked), (404, Blocked)]
)
def test_an_outage_is_told_from_a_wrong_name(notes, hub, status, error):
    hub(status)
    with pytest.raises(error, match="some/model"):
        ask(notes, CAKE, "some/model")
    assert ask(notes, CAKE, "some/model", name="empty") == []


def test_the_command_lists_and_forgets(notes):
    def memory(*args):
        return CliRunner().invoke(app, ["memory", *args], catch_exceptions=False).stdout

    keep(notes, "work", "[red]\x1b[2J", CAKE)
    assert memory().split() == ["name", "memories", "home", "4", "work", "2"]
    assert "[red]\\x1b[2J" in memory("work")
    ids = {row["text"]: row["id"] for row in json_lines(redraft("memory", "home", "--json").stdout)}
    wrong = [["hom"], ["--forget-all"], ["home", "--forget", ""], ["home", "--forget", "a", "--forget-all"]]
    for args in (*wrong, ["work", "--forget", ids[CAKE]]):
        with pytest.raises(InputError):
            memory(*args)
    assert memory("home", "--forget", ids[CAKE][:8]) == "Forgot 1 memory of home.\n"
    assert ask(notes, CAKE, "words") == []
    assert memory("home", "--forget-all") == "Forgot 3 memories of home.\n"
    assert memories.counts(notes) == {"work": 2}
