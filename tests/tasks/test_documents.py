"""Documents as sources: what a model is sent, what checks read, and what a bad file costs."""

import base64
import io
import json
import re
import struct
import zipfile
from pathlib import Path

import pytest
from PIL import Image, ImageDraw, ImageOps

from redraft import Client, Job
from redraft.formats import ocr, parsers, time_limit
from redraft.formats.image import read_image
from redraft.formats.pages import Document, Unreadable
from tests import documents
from tests.documents import INVOICE
from tests.helpers import SHORT, json_lines, redraft, write

GROUNDED = {"type": "grounded"}
RIGHT = '{"company": "Acme & Sons", "total": 1204.10}'
HTML = (
    "<h1>Acme &amp; Sons</h1><table><tr><td>Total<td>1,204.10</table><script>var total = 9</script>"
    "<p hidden>var total</p><p style='color: red; display: none'>var total</p>"
)
BLIND = "openai:scripted"


def sent_files(call):
    blocks = call.body["messages"][0]["content"]
    return [(b["source"]["media_type"], base64.b64decode(b["source"]["data"])) for b in blocks if "source" in b]


def test_each_format_gives_its_text_with_rows_kept_together(serve):
    files = {
        "a.pdf": documents.pdf(INVOICE),
        "a.docx": documents.word(INVOICE),
        "a.xlsx": documents.workbook(INVOICE),
        "a.html": HTML,
        "a.xml": "<invoice><from>Acme &amp; Sons</from><Total>1,204.10</Total></invoice>",
        "a.eml": documents.email("It is attached.", a_pdf=documents.pdf(INVOICE)),
        "no-ending": documents.pdf(INVOICE),
        "scan.pdf": documents.scan(INVOICE),
        "a.webp": documents.picture(INVOICE, "WEBP"),
    }
    write(".", files)
    server = serve(lambda _: RIGHT)
    with Client(model=BLIND) as client:
        results = client.map(Job(id=name, task=name, sources={"doc": name}, check=GROUNDED) for name in files)
        assert {result.id: result.status for result in results} == dict.fromkeys(files, "passed")
    assert all(re.search(r"Total[ |:]+1,204.10", call.prompt) for call in server.calls)
    assert not any("var total" in call.prompt or "%PDF" in call.prompt for call in server.calls)


@pytest.mark.parametrize(
    ("name", "content", "media_type"),
    [("a.pdf", documents.pdf(INVOICE), "application/pdf"), ("a.jpg", documents.picture(INVOICE, "JPEG"), "image/jpeg")],
    ids=["pdf", "jpeg"],
)
def test_a_model_that_sees_gets_the_file_itself(serve, solve, either_database, name, content, media_type):
    write(".", {name: content})
    server = serve(["Acme"])
    result = solve(sources={"doc": name}, check={"type": "text", "max_chars": 5})
    assert (result.status, sent_files(server.calls[0])) == ("passed", [(media_type, content)])
    assert f"Attached: {name}, 1 page" in redraft("show", result.job_id).stdout


@pytest.mark.parametrize(("pages", "sent"), [(50, 2), (51, 0)])
def test_a_file_in_two_sources_counts_twice_toward_a_requests_limit(serve, solve, pages, sent):
    write(".", {"a.pdf": documents.pdf(*[[["Terms"]]] * pages)})
    server = serve(["Fine."])
    solve(sources={"old": "a.pdf", "new": "a.pdf"}, check=SHORT)
    assert json.dumps(server.calls[0].body).count("application/pdf") == sent


@pytest.mark.parametrize("provider", ["openai", "azure"])
def test_a_cap_allows_for_what_a_picture_costs_gpt_4o_mini(serve, solve, provider):
    """That is 25,501 tokens, or $0.0038."""
    Image.new("L", (1_000, 1_000)).save("a.png")
    server = serve(["Fine."])
    result = solve(sources={"doc": "a.png"}, check=SHORT, model=f"{provider}:gpt-4o-mini", max_usd=0.003)
    assert (result.reason, server.calls) == ("budget", [])


@pytest.mark.parametrize("orientation", [*range(1, 9), None])
def test_a_picture_is_turned_upright_whatever_else_its_metadata_holds(orientation):
    picture = Image.frombytes("L", (3, 2), bytes(range(6)))
    picture.getexif()[274] = orientation
    # The second tag is a resolution, as text.
    tags = b"II*\0" + struct.pack("<IH HHII HHI4s I", 8, 2, 274, 3, 1, orientation or 1, 282, 2, 3, b"72", 0)
    content = documents.saved(lambda file: picture.save(file, "PNG", exif=tags if orientation else b"not EXIF"))
    [page] = read_image(Document("a.png", content))
    sent, upright = Image.open(io.BytesIO(page.shown_by.content)), ImageOps.exif_transpose(picture)
    assert (sent.size, sent.convert("L").tobytes()) == (upright.size, upright.tobytes())


def test_a_tall_picture_is_sent_in_strips_that_cut_no_line(serve, solve):
    picture = Image.new("L", (400, 5_000), "white")
    for top in range(0, 5_000, 50):
        ImageDraw.Draw(picture).text((10, top + 10), "Hinges 12.50", font_size=30)
    write(".", {"a.png": documents.saved(lambda file: picture.save(file, "PNG"))})
    server = serve(["Fine."])
    solve(sources={"roll": {"file": "a.png"}}, check=SHORT)
    sent = [Image.open(io.BytesIO(content)).convert("L") for _, content in sent_files(server.calls[0])]
    assert b"".join(strip.tobytes() for strip in sent) == picture.tobytes()
    assert [strip.crop((0, 0, 400, 2)).getextrema() for strip in sent] == [(255, 255)] * 3


@pytest.mark.parametrize(("kind", "angle"), [("PNG", 180), ("PDF", 0)])
def test_ocr_reads_a_tall_page_in_order(kind, angle):
    picture = Image.new("L", (300, 8_000), "white")
    for top, total in (100, "12.50"), (7_900, "1,204.10"):
        ImageDraw.Draw(picture).text((10, top), f"Total {total}", font_size=16)
    content = documents.saved(lambda file: picture.rotate(angle).save(file, kind, resolution=200))
    read = parsers.pool.read(Document("roll", content, ocr=True))
    assert re.findall(r"[\d,]+\.\d\d", read.plain_text) == ["12.50", "1,204.10"]


def test_a_scan_that_is_too_long_to_send_names_the_limit(serve, solve, monkeypatch):
    monkeypatch.setattr(ocr, "is_installed", lambda: False)
    first, *more = [Image.new("L", (20, 20))] * 101
    write(".", {"a.pdf": documents.saved(lambda file: first.save(file, "PDF", save_all=True, append_images=more))})
    serve([])
    assert "at most 100 pages and 22 MB" in solve(sources={"scan": {"file": "a.pdf"}}, check=SHORT).detail


def test_pages_narrow_a_source_and_findings_name_the_page(serve, solve):
    write(".", {"a.pdf": documents.pdf([["Secret 77.70"]], [["Terms"]], INVOICE)})
    server = serve(['{"total": 77.70, "company": "Acme & Suns"}'])
    result = solve(sources={"doc": {"file": "a.pdf", "pages": "2-3"}}, check=GROUNDED, model=BLIND, max_attempts=1)
    assert "Secret" not in server.calls[0].prompt
    assert [finding.where for finding in result.signal.findings] == ["total", "company"]
    assert "page 3" in result.signal.findings[1].message


@pytest.mark.parametrize("given", [{"file": "a.txt"}, {"content": b"Terms"}], ids=["file", "bytes"])
@pytest.mark.parametrize("how", [{}, {"encoding": "latin-1"}, {"raw": True}], ids=str)
def test_pages_of_a_text_are_refused_however_it_is_given(serve, solve, given, how):
    write(".", {"a.txt": "Terms"})
    serve([])
    result = solve(sources={"doc": given | how | {"pages": "2"}}, check=GROUNDED)
    assert "has no pages to choose from" in result.detail


def test_without_ocr_a_check_that_needs_a_scans_text_says_so_before_any_call(serve, solve, monkeypatch):
    monkeypatch.setattr(ocr, "is_installed", lambda: False)
    write(".", {"scan.pdf": documents.scan(INVOICE)})
    server = serve([])
    result = solve(sources={"doc": "scan.pdf"}, check=GROUNDED)
    assert (result.status, server.calls) == ("failed", [])
    assert "the grounded check needs the text" in result.detail
    assert "redraft[ocr]" in result.detail


@pytest.mark.parametrize("source", [{"text": "{{ text }}"}, "{{ text }}"])
def test_a_bad_file_among_many_fails_only_its_row(serve, source):
    with zipfile.ZipFile(archive := io.BytesIO(), "w") as opened:
        opened.writestr("a", "")
    with zipfile.ZipFile(strict := io.BytesIO(), "w") as package:
        package.writestr("_rels/.rels", '<Relationship Type="http://purl.oclc.org/ooxml/officeDocument"/>')
    good = documents.pdf(INVOICE)
    causes = {
        "cut.pdf": (good[: len(good) // 2], "is cut short"),
        "locked.pdf": (documents.pdf(INVOICE, password="secret"), "is encrypted"),
        "empty.pdf": (b"", "is empty"),
        "page.pdf": (b"<html>Not found</html>", "is not a PDF"),
        "noise.bin": (bytes(range(32)) * 9, "is a binary file"),
        "cut.png": (documents.picture(INVOICE)[:300], "is damaged or cut short"),
        "scan.tif": (documents.picture(INVOICE, "TIFF"), "the TIFF format"),
        "scan.bmp": (documents.picture(INVOICE, "BMP"), "the BMP format"),
        "photo.jpg": (b"\0\0\0\x18ftypheic\0\0\0\0mif1heic", "the HEIC format"),
        "a.zip": (archive.getvalue(), "is a zip archive"),
        "strict.docx": (strict.getvalue(), "Strict Open XML"),
        "huge.pdf": (good, "is larger than 50 MB"),
    }
    write("in", {name: content for name, (content, _) in causes.items()} | {"good.pdf": good})
    with Path("in/huge.pdf").open("ab") as huge:
        huge.truncate(51 * 2**20)
    job = {"rows": "in/*", "id": "{{ path }}", "task": "Read.", "sources": {"doc": source}}
    write(".", {"job.json": json.dumps(job | {"check": GROUNDED})})
    server = serve([RIGHT])
    dry = redraft("run", "job.json", "--dry-run").stdout
    assert "is encrypted; save it without its password (locked.pdf)" in dry

    results = {result["id"][3:]: result for result in json_lines(redraft("run", "job.json", "--json").stdout)}
    assert (results.pop("good.pdf")["status"], len(server.calls)) == ("passed", 1)
    assert {name: (r["status"], causes[name][1] in r["detail"]) for name, r in results.items()} == dict.fromkeys(
        causes, ("failed", True)
    )


def test_documents_that_rows_share_are_parsed_once(serve, monkeypatch):
    serve(lambda call: "Hi")
    parsed, read = [], parsers.pool.read
    monkeypatch.setattr(parsers.pool, "read", lambda document, *rest: parsed.append(1) or read(document, *rest))
    sources = {f"page {n}": documents.pdf([[f"Shared page {n}"]]) for n in range(6)}
    with Client() as client:
        statuses = [client.run(task, check=SHORT, sources=sources).status for task in ("One.", "Two.")]
    assert (statuses, len(parsed)) == (["passed", "passed"], 6)


def test_the_dry_run_counts_a_documents_tokens():
    write(".", {"a.pdf": documents.pdf(*[INVOICE] * 3)})
    write(".", {"job.json": json.dumps({"task": "Read.", "sources": {"doc": "a.pdf"}, "check": GROUNDED})})
    assert 4_800 < json.loads(redraft("run", "job.json", "--dry-run", "--json").stdout)["prompt_tokens"] < 6_000


@pytest.mark.parametrize(
    ("module", "limit", "value", "cause"),
    [(time_limit, "SECONDS", 0.001, "takes more than 0.001 s"), (parsers, "MAX_MEMORY_BYTES", 1, "MB of memory")],
)
def test_a_parser_is_stopped_at_its_limits_and_the_next_file_is_read(monkeypatch, module, limit, value, cause):
    long = Document("a.pdf", documents.pdf(*[INVOICE] * 300))
    with monkeypatch.context() as patch:
        patch.setattr(module, limit, value)
        with pytest.raises(Unreadable, match=cause):
            parsers.pool.read(long)
    assert len(parsers.pool.read(long).pages) == 300


def test_xml_takes_no_entity_from_a_file():
    secret = write(".", {"secret": "hunter2"}) / "secret"
    xml = f'<!DOCTYPE a [<!ENTITY x SYSTEM "file://{secret}">]><a>&x;</a>'
    with pytest.raises(Unreadable, match="not well-formed"):
        parsers.pool.read(Document("a.xml", xml.encode()))


@pytest.mark.parametrize(
    "reply",
    ['{"give_up": "No total."}', '{"total": 0, "give_up": "No total."}', '{"give_up": true, "diagnosis": "No total."}'],
)
def test_a_model_may_say_that_the_source_lacks_what_is_asked(serve, solve, reply):
    server = serve([reply])
    schema = {"type": "object", "properties": {"total": {"type": "number"}}, "required": ["total"]}
    result = solve(sources={"doc": {"text": "A poem."}}, check={"type": "schema", "schema": schema})
    assert (result.status, result.reason, result.detail) == ("unresolved", "gave_up", "the model gave up: No total.")
    offered = server.calls[0].body["output_config"]["format"]["schema"]["properties"]["give_up"]
    assert offered == {"anyOf": [{"type": "string"}, {"type": "null"}]}


@pytest.mark.parametrize(
    "reply",
    [
        '{"give_up": "Not applicable"}',
        'I cannot. {"give_up": "No date."}',
        '{"give_up": "No date."} Sorry.',
        '{"give_up": "No "due" date."}',
    ],
)
def test_giving_up_among_other_words_never_passes_as_text(serve, solve, reply):
    serve([reply])
    assert solve(sources={"doc": {"text": "A poem."}}, check={"type": "text", "max_chars": 99}).reason == "gave_up"


@pytest.mark.parametrize("said", ["None.", "Nothing is missing", "N/A - all fields were found", "-"])
def test_to_say_that_nothing_is_missing_is_not_to_give_up(serve, solve, said):
    serve([f'{{"total": 1, "give_up": "{said}"}}'])
    result = solve(sources={"doc": {"text": "1"}}, check={"type": "schema", "schema": {"type": "object"}})
    assert (result.status, result.answer) == ("passed", {"total": 1})


@pytest.mark.parametrize("reply", ['40. {"give_up": false}', '40, so not {"give_up": "what is missing"}.'])
def test_a_text_that_only_mentions_giving_up_stays_as_it_is(serve, solve, reply):
    serve([reply])
    assert solve(sources={"doc": {"text": "40"}}, check={"type": "text", "max_chars": 99}).answer == reply


def test_that_field_is_no_part_of_an_answer_unless_the_job_asks_for_it(serve, solve):
    serve(['{"total": 1.50, "give_up": null}', '{"give_up": true}'])
    job = {"sources": {"doc": {"text": "1.50"}}, "check": {"type": "schema", "schema": {"type": "object"}}}
    assert solve(**job).to_json().count('"answer": {"total": 1.50}') == 1
    assert solve("Say in `give_up` whether they do.", **job).answer == {"give_up": True}
