"""Bytes become text: what is detected, what is stated, and what the user is told."""

import json
from contextlib import closing
from pathlib import Path

import pytest

from redraft import RedraftError
from redraft.formats.text import read_text
from redraft.jobs import files
from redraft.settings import Settings
from redraft.store.database import Database
from tests.helpers import SHORT, redraft, write, write_jobs

WESTERN = ["£12.50", "Café", "Muñoz", "Œufs à la coque", "Caffè", "Tromsø", "Straße", "“Quiet” fan, 12 m²", "€5"]
OTHERS = {"cp1251": "Хлеб ржаной", "cp1253": "Ελαιόλαδο", "cp1250": "Mąka z Łodzi", "koi8-r": "Молоко"}


def read(content, name="a.csv"):
    return read_text(write(".", {name: content}) / name)


def specs():
    with closing(Database(Settings.load())) as db:
        return [job.spec for job in files.load(Settings.load(), db, Path("jobs.jsonl")).jobs]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"])
def test_small_files_are_read_right_and_only_utf_8_goes_unmentioned(encoding, caplog):
    for at, name in enumerate(WESTERN):
        assert read(f"sku,name\r\n7,{name}\r\n".encode(encoding), f"{at}a.csv") == f"sku,name\n7,{name}\n"
    assert len(caplog.messages) == (0 if encoding.startswith("utf-8") else len(WESTERN))
    assert all(f"a.csv was read as {encoding}" in message for message in caplog.messages)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be"])
def test_plain_letters_with_no_byte_order_mark(encoding):
    assert read("sku,name\r\n7,desk fan\r\n".encode(encoding)) == "sku,name\n7,desk fan\n"


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_the_first_accent_may_come_late(encoding):
    text = "7,desk fan\n" * 50_000 + "8,Pão\n"
    assert read(text.encode(encoding)) == text


@pytest.mark.parametrize("text", ["", "a+b-c +AGE-", "\x1b[31mFAILED\x1b[0m\n", '<meta charset="windows-1252">ação'])
def test_utf_8_that_looks_like_something_else(text):
    assert read(text) == text


def test_a_guess_is_quoted_once_with_the_way_to_correct_it(caplog):
    for _ in range(2):
        read("sku,name\n7,Хлеб\n".encode("cp1251"))
    [warning] = caplog.messages
    assert "read as cp1252: 'sku,name 7,Õëåá'" in warning
    assert "`encoding: cp1251`" in warning


@pytest.mark.parametrize(("encoding", "name"), OTHERS.items())
def test_a_job_states_the_encoding_of_its_rows_and_sources(encoding, name, caplog):
    write(".", {"r.csv": f"name\n{name}\n".encode(encoding), "a.txt": name.encode(encoding), "b.txt": f"\ufeff{name}"})
    sources = {"a": {"file": "a.txt"}, "b": {"file": "b.txt", "encoding": "utf-8"}}
    write_jobs({"rows": "r.csv", "encoding": encoding, "task": "{{ name }}", "sources": sources, "check": SHORT})
    [spec] = specs()
    assert [spec["task"], *(source["text"] for source in spec["sources"].values())] == [name] * 3
    assert "encoding" not in json.dumps(spec)
    assert caplog.messages == []


def test_the_command_line_warns_and_takes_the_job_files_encoding():
    write(".", {"jobs.yaml": f"task: Опиши хлеб\ncheck: {json.dumps(SHORT)}".encode("cp1251")})
    assert "jobs.yaml was read as cp1252" in redraft("run", "jobs.yaml", "--dry-run").stderr
    stated = redraft("run", "jobs.yaml", "--dry-run", "--encoding", "cp1251")
    assert ("Опиши хлеб" in stated.stdout, stated.stderr) == (True, "")


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"rows": "r.csv", "encoding": "cyrilic"}, "unknown encoding 'cyrilic'"),
        ({"rows": "r.csv", "encoding": "hex"}, "unknown encoding 'hex'"),
        ({"rows": "r.csv", "encoding": ["cp1251"]}, "encoding: give a name"),
        ({"rows": "r.csv", "encoding": "utf-8"}, r"r\.csv:2: not readable as text in utf-8"),
        ({"rows": "r.csv"}, r"r\.csv:2: not readable as text in cp1252; .* state its encoding"),
        ({"sources": {"a": {"text": "x", "encoding": "cp1251"}}}, "only a file or a url has an encoding"),
    ],
)
def test_an_encoding_that_cannot_be_right_is_refused(fields, message):
    write(".", {"r.csv": "name\nLoď z Chvaleť\n".encode("cp1250")})
    write_jobs({"task": "{{ name }}", "check": SHORT, **fields})
    with pytest.raises(RedraftError, match=message):
        specs()
