"""The README, the docs and examples/: examples run against scripted replies, and the reference is complete."""

import os
import re
import runpy
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from fastapi.testclient import TestClient
from typer.main import get_command

import redraft as package
from redraft import Client, Handle, testing
from redraft.checks import registry
from redraft.cli import app
from redraft.compare.figures import Comparison
from redraft.schemas.job import Job
from redraft.schemas.parts import Agent, PlanStep
from redraft.schemas.result import Reason, Result, Status
from redraft.settings import Settings
from tests import documents
from tests.helpers import REDRAFT, ROOT, SOURCE_FOLDERS, json_lines, redraft, replace, write
from tests.services import until

README, TUTORIAL = ROOT / "README.md", ROOT / "docs/tutorial.md"
PAGES = [README, *sorted(ROOT.glob("docs/**/*.md"))]
COMMANDS = get_command(app).commands

# What the job files in the docs take for granted.
READERS_FILES = {
    "shop/held_out/test_more.py": "def test_more():\n    assert True\n",
    "shop/pricing/notes.md": "The discount is 10%.\n",
    "receipts/1.pdf": documents.pdf([["Total 1.00"]]),
    "receipt.schema.json": '{"type": "object"}',
}


def name_of(page):
    return str(page.relative_to(ROOT))


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```$", page.read_text(), re.DOTALL | re.MULTILINE)


def files(page):
    """The blocks that name a file in their first line."""
    named = ((re.match(r"# (\S+\.\w+)\n", block), block) for block in blocks(page, "(?:python|yaml)"))
    return {match[1]: block for match, block in named if match}


def sections(page):
    prose = re.sub(r"^(```+).*?^\1$", "", page.read_text(), flags=re.DOTALL | re.MULTILINE)
    headings = re.findall(r"^#+ (.*)", prose, re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def links(page):
    found = re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text())
    return [((page.parent / (name or page.name)).resolve(), section) for name, section in found]


def unnamed(names, *pages):
    """The names that are in no code span of these pages of the reference."""
    text = "".join((ROOT / "docs/reference" / page).read_text() for page in pages)
    spans = re.findall(r"`([^`]+)`", re.sub(r"^(```+).*?^\1$", "", text, flags=re.DOTALL | re.MULTILINE))
    return sorted(set(names) - set(re.findall(r"[\w-]+", " ".join(spans))))


def public(cls):
    return [name for name in vars(cls) if not name.startswith("_")]


def test_the_tutorial_works_without_a_key(tmp_path):
    programs = {"redraft": REDRAFT, "python": [sys.executable]}
    write("bin", {name: f'#!/bin/sh\nexec {shlex.join(words)} "$@"\n' for name, words in programs.items()})
    for name in programs:
        Path("bin", name).chmod(0o755)
    env = os.environ | {"PATH": f"{tmp_path / 'bin'}:{os.environ['PATH']}"}
    folder = write("tutorial", files(TUTORIAL))
    for step in re.split(r"^\$ ", "".join(blocks(TUTORIAL, "console")), flags=re.MULTILINE)[1:]:
        command, shown = step.split("\n", 1)
        ran = subprocess.run(f"exec 2>&1; {command}", shell=True, cwd=folder, env=env, capture_output=True, text=True)
        assert ran.returncode == 0, ran.stdout
        pieces = filter(None, re.split(r"\.\.\.|\n", shown))
        assert re.search(".*".join(map(re.escape, pieces)), ran.stdout, re.DOTALL), ran.stdout
    assert "0.9 if vip" in (folder / "shop/total.py").read_text()
    assert "answer.delivery" in (folder / "results.csv").read_text()


@pytest.mark.parametrize(
    "code",
    [
        pytest.param(code, id=name_of(page))
        for page in PAGES
        for code in blocks(page, "python")
        if code not in files(page).values()
    ],
)
def test_python_examples_run(serve, capsys, code):
    write(".", {"a.pdf": documents.pdf(documents.INVOICE)})
    serve(lambda call: '{"company": "Acme", "total": 1}' if "invoice" in call.prompt else "A quiet fan.")
    exec(code, {"__name__": "example"})
    assert "assert " in code or "passed" in capsys.readouterr().out


@pytest.mark.parametrize("page", [page for page in PAGES if page != TUTORIAL and blocks(page, "yaml")], ids=name_of)
def test_job_files_are_valid(page):
    shutil.copytree(ROOT / "examples/shop", "shop")
    shutil.copytree(ROOT / "examples/prices", ".", dirs_exist_ok=True)
    write(".", READERS_FILES | files(page))
    for text in blocks(page, "yaml"):
        write(".", {"job.yaml": text})
        ran = redraft("run", "job.yaml", "--dry-run")
        assert "all valid" in ran.stdout, ran.stderr


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_commands_parse_and_links_lead_somewhere(page):
    for line in re.findall(r"^redraft (.*)", "".join(blocks(page, "sh")), re.MULTILINE):
        name, *args = shlex.split(line, comments=True)
        COMMANDS[name].make_context(name, args)
    for module in re.findall(r"python -m (benchmarks|scripts)\.(\w+)", page.read_text()):
        assert list(ROOT.glob("/".join(module) + "*")), module
    for target, section in links(page):
        assert target.exists(), target
        assert not section or section in sections(target), f"{target}#{section}"


def test_the_readme_lists_every_page():
    assert {page.resolve() for page in PAGES[1:]} <= {target for target, _ in links(README)}


def test_the_source_names_only_pages_that_exist():
    folders = (*SOURCE_FOLDERS, "benchmarks", "scripts")
    sources = [ROOT / "docker-compose.yml", *ROOT.glob("examples/**/*.yaml")]
    sources += [file for folder in folders for file in ROOT.glob(f"{folder}/**/*.py")]
    named = {name for file in sources for name in re.findall(r"docs/[\w/-]+\.md", file.read_text())}
    assert named
    assert named <= set(map(name_of, PAGES))


@pytest.mark.parametrize(
    ("page", "names"),
    [
        ("jobs.md", [*Job.model_fields, *(Result.model_fields.keys() - {"checks", "reader"}), *Status, *Reason]),
        ("agents.md", [*PlanStep.model_fields, *Agent.model_fields]),
        ("commands.md", [*COMMANDS, *(f"REDRAFT_{name.upper()}" for name in Settings.model_fields)]),
        ("commands.md", [o for c in COMMANDS.values() for p in c.params for o in p.opts if o.startswith("--")]),
        ("python.md", [*package.__all__, *testing.__all__, *public(Client), *public(Handle)]),
        ("report.md", Comparison.model_fields),
    ],
    ids=["jobs", "agents", "commands", "options", "python", "comparisons"],
)
def test_the_reference_is_complete(page, names):
    assert unnamed(names, page) == []


def test_the_reference_has_every_check_and_its_options():
    pages = ("checks.md", "code-checks.md")
    built_in = [check for check in map(registry.find, registry.names()) if check.takes_context]
    options = [check.parameters["options"].annotation for check in built_in]
    assert options
    assert {check.name for check in built_in} <= {s for page in pages for s in sections(ROOT / "docs/reference" / page)}
    assert unnamed((field.alias or name for o in options for name, field in o.model_fields.items()), *pages) == []


def test_the_main_examples(serve):
    first_discount = replace("orders/total.py", "    if vip:\n        total = vip_price(total)\n", "")
    whole = (ROOT / "examples/shop/orders/total.py").read_text().replace("vip_price(total) if vip else ", "")
    replies = {
        "VIP": [first_discount, f"orders/total.py\n```python\n{whole}```"],
        "Brisa": ["The best fan!", "Brisa is quiet: https://example.com/brisa"],
        "printer": ["It is broken.", "It is broken.\nThe Facilities Team"],
        "kfib": ["def kfib(k, n):\n    return n if n < 2 else k * kfib(k, n - 1) + kfib(k, n - 2)\n"],
    }
    server = serve(lambda call: next(lines for word, lines in replies.items() if word in call.prompt)[call.attempt - 1])
    ran = redraft("run", str(ROOT / "examples/jobs.yaml"), "--json", "--model", "openai:scripted")
    results = {result["id"]: result for result in json_lines(ran.stdout)}
    attempts = {name: result["attempts"] for name, result in results.items()}
    assert (ran.returncode, attempts) == (
        0,
        {"vip-discount": 2, "product-post": 2, "notice": 2, "k-fibonacci": 1, "two-sum": 0},
    )
    assert next(call for call in server.calls if "VIP" in call.prompt).prompt.endswith("should just return the total.")
    assert results["two-sum"]["answer"].replace("\n", "\n    ").strip() in (ROOT / "examples/jobs.yaml").read_text()


def test_the_web_service(serve):
    server = serve(["A quiet fan."])
    with TestClient(runpy.run_path(ROOT / "examples/web_service.py")["app"]) as web:
        order = {"product": "A fan.", "request_id": "1"}
        [job_id] = {web.post("/posts", json=order).json()["job_id"] for _ in range(2)}
        until(lambda: web.get(f"/posts/{job_id}").json() == {"status": "passed", "post": "A quiet fan."})
        assert web.post("/posts", json=order | {"product": "A lamp."}).status_code == 409
    assert len(server.calls) == 1
