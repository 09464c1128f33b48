"""The dashboard in Chromium."""

import json
import re
from functools import partial
from http.server import SimpleHTTPRequestHandler

import pytest
from playwright.sync_api import expect

from benchmarks import stored_jobs
from redraft import Client, Job
from redraft.dashboard import renderer
from redraft.report.builder import build
from redraft.store import batches, job_lists
from redraft.testing import Error, ToolUse
from tests.browser import fits
from tests.helpers import SHORT, Gate, write
from tests.services import url_of
from tests.toolbox import made

MARKUP = "<img src=x onerror=alert(1)></pre></title>\"'{{7*7}}"
LONG = "w" * 150


def test_from_the_batches_to_a_jobs_repair_by_keyboard(database, page, monkeypatch, tmp_path):
    batch = stored_jobs.fill(database, 20)

    def follow(name):
        for _ in range(60):
            page.keyboard.press("Tab")
            if page.evaluate("document.activeElement.matches('main *') && document.activeElement.innerText") == name:
                with page.expect_navigation():
                    return page.keyboard.press("Enter")
        raise AssertionError(f"no link {name!r} can be reached")

    page.goto("/")
    follow("stored")
    expect(page.locator(".tiles strong")).to_contain_text(["40.0%", "90.0%", "83.3%"])
    track, bar = (page.locator(".gauge rect").nth(number).bounding_box()["width"] for number in (0, 1))
    assert bar / track == pytest.approx(0.4, abs=0.01)
    figures = page.locator(".report").inner_text()
    assert not re.search(r"None|\w=", figures)
    expect(page.locator("section", has_text="expected answers")).to_contain_text("Right in the end 85.0%")

    follow("20 jobs →")
    monkeypatch.setattr(job_lists, "SEARCH_SECONDS", 0)
    page.get_by_label("Search jobs").fill("9: give")
    page.keyboard.press("Enter")
    expect(page.locator("tbody th")).to_have_text(["receipt-20", "receipt-10"])
    expect(page.locator("[rel=next]")).to_have_count(0)
    follow("receipt-10")
    first, second = page.locator(".chapter").all()
    expect(first).to_contain_text("total is 120, net + tax is 119")
    expect(first).to_contain_text("reflect: the answer failed")
    expect(second).to_contain_text("A scripted diagnosis.")
    expect(second.locator("mark")).to_have_text(["120", "119"])

    folder = write(tmp_path, {"report.html": renderer.standalone(build(database, batch))})
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    page.goto((folder / "report.html").as_uri())
    assert (page.locator(".report").inner_text(), requests) == (figures, [page.url])
    light = page.evaluate("getComputedStyle(document.body).backgroundColor")
    page.emulate_media(color_scheme="dark")
    assert page.evaluate("getComputedStyle(document.body).backgroundColor") != light


def test_jobs_text_stays_text_and_fits_a_phone(serve, database, page, tmp_path):
    text = f"{MARKUP}{LONG}"
    serve([Error(529, text, retry_after=0), text, f"{text} again\u202e", Error(401, text)], reflection=text)
    job = Job(id=text[:200], task=text, check={"type": "text", "required": [f"{text}?"]}, model=f"openai:{LONG}")
    with Client() as client:
        job_id = client.submit(job, batch=text[:200]).wait(60).job_id
        assert client.submit(job, batch=f"2{text}"[:200]).wait(60).reason == "paused"
    file = write(tmp_path, {"report.html": renderer.standalone(build(database, batches.listing(database)[0]))})

    page.set_viewport_size({"width": 340, "height": 700})
    paths = ["/", "/batches/1", "/batches/2", "/report", "/jobs?batch=1", "/approvals", f"/jobs?status={MARKUP}"]
    for path in [*paths, (file / "report.html").as_uri(), f"/jobs/{job_id}/steps/2", f"/jobs/{job_id}"]:
        page.goto(path)
        shown = page.locator("main").inner_text()
        assert (path, MARKUP[:30] in shown, page.locator("[onerror]").count(), fits(page)) == (path, True, 0, True)
    assert "again\\u202e" in shown
    page.goto("/jobs")
    assert page.locator("tbody .task").first.bounding_box()["width"] > 250


def test_progress_is_live(serve, page):
    gate = Gate("Hi")
    serve(gate)
    page.clock.install()
    with Client() as client:
        handle = client.submit(Job(task="Greet.", check=SHORT, model="openai:scripted"), batch="greetings")
        gate.wait_for_caller()
        page.goto("/")
        expect(page.locator(".batches")).to_contain_text("1 running under way", use_inner_text=True)
        page.get_by_role("link", name="greetings").focus()
        gate.open()
        handle.wait(60)
    page.clock.fast_forward(2000)
    expect(page.locator(".batches")).to_contain_text("1 passed finished", use_inner_text=True)
    expect(page.get_by_role("link", name="greetings")).to_be_focused()


def test_another_site_can_neither_act_nor_frame_and_a_person_can_resume(serve, database, url, page, exits, tmp_path):
    serve([Error(401), "Hi"])
    client = exits.enter_context(Client())
    handle = client.submit(Job(task="Greet.", check=SHORT, model="openai:scripted"))
    assert handle.wait(60).reason == "paused"
    form = f'<form method="post" action="{url}/batches/1/resume"><button>Go</button></form>'
    folder = write(tmp_path / "site", {"index.html": f'<iframe src="{url}/approvals"></iframe>{form}'})
    site = url_of(exits, partial(SimpleHTTPRequestHandler, directory=folder))

    other = page.context.new_page()
    other.goto(site)
    assert "Resume" not in other.frames[1].content()
    other.get_by_role("button").click()
    expect(other.locator("body")).to_contain_text("Only the dashboard's own pages")
    assert handle.result().reason == "paused"

    page.goto("/approvals")
    page.get_by_role("button", name="Resume").click()
    expect(page.get_by_role("status")).to_have_text("Resumed.")
    assert handle.wait(60).status == "passed"


def test_a_childs_effect_is_shown_whole_and_a_stale_page_approves_nothing(serve, page):
    wording = f"{MARKUP}\u200b{'x' * 30_000}\u202eend"
    delegate = ToolUse("clerk", {"task": "Pay.", "hand_over": True})
    server = serve(
        [delegate, ToolUse("pay", {"amount": 999, "how": wording}), ToolUse("pay", '{"amount": 12.50}'), "paid"]
    )
    clerk = {"instructions": "You pay.", "check": SHORT, "tools": "pay"}
    page.set_viewport_size({"width": 340, "height": 700})
    with Client() as client:
        job = client.submit(Job(id="bill", task="Settle it.", check=SHORT, agents={"clerk": clerk}), batch="my bills")
        job.wait(60)
        # So that the page cannot learn that its request has been answered.
        page.route("**/*", lambda route: route.abort() if route.request.resource_type == "fetch" else route.continue_())
        page.goto("/approvals")
        expect(page.locator(".ask h3")).to_have_text("clerk of bill asks to run pay")
        assert [json.loads(text) for text in page.locator(".arguments dd").all_inner_texts()] == [999, wording]
        assert (page.locator(".unseen").all_inner_texts(), fits(page)) == (["\\u200b", "\\u202e"], True)

        other = page.context.new_page()
        other.goto(f"/jobs/{job.job_id}")
        other.get_by_label("A note").fill("Too much & não.")
        other.get_by_role("button", name="Reject").click()
        expect(other.get_by_role("status")).to_contain_text("You rejected")
        assert "No worker" not in other.inner_text("main")
        assert str(job.wait(60).approval.arguments["amount"]) == "12.50"
        assert "Too much & não." in server.calls[-1].prompt

        page.get_by_role("button", name="Approve").click()
        expect(page.get_by_role("alert")).to_contain_text("is not open")
        assert (job.result().reason, made()) == ("approval", [])

    page.goto("/approvals")
    expect(page.locator(".arguments dd").first).to_have_text("12.50")
    page.get_by_role("button", name="Approve").click()
    expect(page.locator("main")).to_contain_text("redraft wait 'my bills'")
    with Client() as client:
        assert (client.get(job.job_id).wait(60).status, made()) == ("passed", ["pay 12.50"])

    page.goto(f"/jobs/{job.job_id}")
    page.locator("section", has_text="Children").locator("tbody a").click()
    expect(page.locator(".crumbs")).to_contain_text("bill")
    expect(page.locator(".tool").last).to_contain_text("12.50")
    expect(page.locator(".timeline")).to_contain_text("A person rejected it: Too much & não.")
