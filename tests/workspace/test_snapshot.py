"""Which files come along: tracked ones, and those that a job includes."""

import subprocess

import pytest

from redraft import Client, Job, RedraftError
from redraft.workspace.snapshot import Exclusion, left_behind, snapshot
from tests.helpers import FIX_THE_SHOP, write

TRACKED = [".gitignore", "app/build/table.py", "app/tests/server.key", "app/old.log"]
UNTRACKED = ["app/build/x.so", "app/build/.env", "app/_version.py", "app/real.key", "app/node_modules/y/y.so"]


@pytest.fixture
def app():
    folder = write("repo", dict.fromkeys([*TRACKED, *UNTRACKED], "") | {".gitignore": "build/\n*.log\n_v*\nnode_*"})
    for command in (["init", "-q"], ["add", "-f", *TRACKED]):
        subprocess.run(["git", *command], cwd=folder, check=True)
    return folder / "app"


def test_tracked_files_come_along_and_the_others_have_a_reason(app):
    assert [*snapshot(app, ())] == ["build/table.py", "old.log", "tests/server.key"]
    assert left_behind(app, {app / "old.log"}) == {
        "_version.py": Exclusion.IGNORED,
        "build/.env": Exclusion.SECRET,
        "build/x.so": Exclusion.IGNORED,
        "node_modules/": Exclusion.IGNORED,
        "old.log": Exclusion.OWN,
        "real.key": Exclusion.SECRET,
    }


@pytest.mark.parametrize(
    ("include", "brought"),
    [
        (["*.so", "./_version.py"], {"build/x.so", "_version.py"}),
        (["build/"], {"build/x.so"}),
        (["*", "!*.so"], {"_version.py"}),
        (["real.key", "node_modules/y/"], {"real.key", "node_modules/y/y.so"}),
    ],
)
def test_include_brings_ignored_files_and_a_secret_only_by_name(app, include, brought):
    assert snapshot(app, (), include).keys() - snapshot(app, ()).keys() == brought


def test_an_include_that_matches_nothing_is_refused(shop):
    with Client() as client, pytest.raises(RedraftError, match=r"'_version\.py' matches no file"):
        client.submit(Job(**FIX_THE_SHOP, include="_version.py"))


def test_what_the_user_ignores_in_all_repositories_stays_behind(app, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(write("config", {"git/ignore": "*.local.md"}).resolve()))
    write(app, {"notes.local.md": "", "notes.md": ""})
    assert ("notes.md" in snapshot(app, ()), left_behind(app)["notes.local.md"]) == (True, Exclusion.IGNORED)


@pytest.mark.parametrize("rule", ["*", "scratch/", "app/"])
def test_a_folder_that_git_ignores_whole_is_taken_whole(app, rule):
    write(app, {".gitignore": rule, "scratch/app/a.py": "", "scratch/app/b/c.py": ""})
    subprocess.run(["git", "add", "-f", "scratch/app/a.py"], cwd=app, check=True)
    assert [*snapshot(app / "scratch/app", ())] == ["a.py", "b/c.py"]


def test_it_is_said_when_git_cannot_tell_what_is_tracked(app, monkeypatch, caplog):
    monkeypatch.setenv("PATH", "")
    snapshot(write("plain", {"a.py": ""}), ())
    assert not caplog.text
    snapshot(app, ())
    assert "even tracked ones: cannot run git" in caplog.text
