"""The review queue, in Chromium."""

import json
import re

import pytest
from playwright.sync_api import expect

from redraft import Client
from redraft.dashboard import answer_form
from redraft.schemas.signal import Finding
from tests import documents
from tests.browser import dashboard, fits
from tests.helpers import SHORT, write
from tests.services import until

CHECKS = [{"type": "schema", "schema": {"type": "object", "required": ["shop", "total"]}}, {"type": "grounded"}]


@pytest.fixture
def url(either_database, exits):
    return exits.enter_context(dashboard())


def reads(call):
    number = int(re.search(r"receipt (\d+)", call.prompt)[1])
    if number % 5 or "Look at page 2" in call.prompt:
        return json.dumps({"shop": "Acme", "total": 100 + number})
    return json.dumps({"shop": "Acme"} if number == 5 else {"shop": "Acme", "total": 7})


def test_a_batch_of_receipts_goes_from_four_fifths_to_all_finished(serve, page):
    server = serve(reads)
    write("in", {f"{n:02}.pdf": documents.pdf([["Acme"]], [["Total", f"{100 + n}.00"]]) for n in range(20)})
    job = {"id": "r{{ name }}", "sources": {"doc": "{{ path }}"}, "check": CHECKS, "max_attempts": 1, "batch": "b"}
    with Client() as client:
        results = client.run("Read receipt {{ name }}.", rows="in/*.pdf", progress=False, **job)
    assert [result.status for result in results].count("passed") == 16

    page.goto("/batches/1")
    page.get_by_role("link", name="Review the unresolved").click()
    total = page.get_by_label("total", exact=True)
    expect(total).to_be_focused()
    expect(total).to_have_accessible_description(re.compile("7 does not appear"))
    # Playwright's own wait evaluates text in the page, which the page's policy forbids.
    until(lambda: page.evaluate("document.querySelector('.source img').naturalWidth") > 500)
    total.fill("8")
    page.keyboard.press("Control+Enter")
    expect(page.get_by_role("status")).to_have_text("Your answer does not pass.")
    expect(total).to_have_value("8")
    total.fill("100.00")
    page.keyboard.press("Control+Enter")
    expect(page.get_by_role("status")).to_have_text("r00 has passed.")

    # The next lacks the field.
    expect(total).to_be_focused()
    page.keyboard.type("105")
    page.keyboard.press("Control+Enter")
    expect(page.get_by_role("status")).to_have_text("r05 has passed.")
    page.keyboard.press("Alt+PageDown")
    expect(page.locator("h1")).to_contain_text("r15")
    page.get_by_role("button", name="Accept it anyway").click()
    expect(page.get_by_role("alert")).to_contain_text("say why in a note")
    page.get_by_label("A note").fill("Paid in part.")
    page.get_by_role("button", name="Accept it anyway").click()
    expect(page.get_by_role("status")).to_have_text("r15 is accepted.")
    assert len(server.calls) == 20

    page.get_by_label("A note").fill("Look at page 2")
    page.get_by_role("button", name="Send the hint").click()
    expect(page.locator("main")).to_contain_text("Nothing to review")
    expect(page.get_by_role("status")).to_have_text("r10 has passed.")
    page.goto("/batches/1")
    expect(page.locator(".overall")).to_contain_text("19 passed 1 accepted", use_inner_text=True)
    expect(page.locator(".report")).to_contain_text("2 corrected, 1 accepted")
    expect(page.locator(".tiles strong")).to_contain_text(["80.0%", "85.0%"])


def test_a_page_that_is_out_of_date_changes_nothing_and_fits_a_phone(serve, page):
    serve([text := f"</textarea><img src=x onerror=alert(1)>{'w' * 150}\u202e"])
    with Client() as client:
        result = client.run(text, id=text[:200], sources={text: {"text": text}}, check=SHORT, max_attempts=1)
        page.set_viewport_size({"width": 340, "height": 700})
        page.goto("/review")
        expect(page.get_by_label("The whole answer")).to_have_value(text)
        assert (fits(page), page.locator("[onerror]").count()) == (True, 0)
        client.get(result.job_id).correct("Hi")
        page.get_by_label("The whole answer").fill("Ho")
        page.keyboard.press("Control+Enter")
        expect(page.get_by_role("alert")).to_contain_text("has changed since its page was loaded")
        assert client.get(result.job_id).result().answer == "Hi"


def test_a_hint_for_a_job_that_has_passed_is_refused(serve, page):
    serve(["Hi"])
    with Client() as client:
        page.goto(f"/review/{client.run('Greet.', check=SHORT).job_id}")
    page.get_by_label("A note").fill("Be warmer.")
    page.get_by_role("button", name="Send the hint").click()
    expect(page.get_by_role("alert")).to_contain_text("takes a hint")


def test_a_field_takes_the_type_that_its_finding_asks_for(serve, page):
    serve(['{"total": "12,50", "number": null, "zip": "01"}'])
    types = {"total": {"type": "number"}, "number": {"type": "string"}}
    with Client() as client:
        result = client.run("Read.", check={"type": "schema", "schema": {"properties": types}}, max_attempts=1)
        page.goto("/review")
        for name, typed in {"total": "12.5", "number": "345", "zip": "10"}.items():
            page.get_by_label(name, exact=True).fill(typed)
        page.keyboard.press("Control+Enter")
        expect(page.get_by_role("status")).to_contain_text("has passed")
        assert client.get(result.job_id).result().answer == {"total": 12.5, "number": "345", "zip": "10"}


@pytest.mark.parametrize("value", [None, [], {}])
def test_an_empty_value_that_is_left_alone_does_not_become_a_text(value):
    answer = {"company": value}
    [field] = fields = answer_form.fields_of(answer, [Finding(where="company", message="it is not of type 'string'")])
    assert (field.wants_text, answer_form.edited(answer, fields, {"field-0": field.text})) == (True, answer)


def test_no_edit_is_dropped(serve, page):
    serve(['{"paid": 1}'])
    with Client() as client:
        check = {"type": "schema", "schema": {"properties": {"paid": {"type": "boolean"}}}}
        result = client.run("Read.", check=check, max_attempts=1)
        page.goto("/review?path=x")
        page.get_by_label("paid", exact=True).fill("true")
        page.locator("[name=text]").evaluate("box => box.value += ' '")
        page.keyboard.press("Control+Enter")
        expect(page.get_by_role("alert")).to_contain_text("undo one of the two")
        page.locator("[name=text]").evaluate("box => box.value = box.value.trim()")
        page.get_by_label("paid", exact=True).press("Control+Enter")
        expect(page.get_by_role("status")).to_contain_text("has passed")
        assert client.get(result.job_id).result().answer["paid"] is True


def test_an_emptied_field_stays_empty_on_a_form_that_comes_back(serve, solve, page):
    serve(['{"company": "Made up", "total": 1}'])
    solve(check={"type": "rule", "expr": "total == 2"}, max_attempts=1)
    page.goto("/review")
    page.get_by_label("company", exact=True).fill("")
    page.get_by_role("button", name="Accept it anyway").click()
    expect(page.get_by_role("alert")).to_contain_text("say why in a note")
    assert page.get_by_label("company", exact=True).input_value() == ""


@pytest.mark.parametrize("text", ["a\rb", "a\r\r\nb", "a\0b"])
def test_a_field_that_is_left_alone_keeps_what_a_browser_cannot(serve, page, text):
    serve([json.dumps({"company": text, "total": 1})])
    with Client() as client:
        result = client.run("Read.", check={"type": "rule", "expr": "total == 2"}, max_attempts=1)
        page.goto("/review")
        page.get_by_label("total", exact=True).fill("2")
        page.keyboard.press("Control+Enter")
        expect(page.get_by_role("status")).to_contain_text("has passed")
        assert client.get(result.job_id).result().answer == {"company": text, "total": 2}
