"""Redraft as it is installed outside its checkout."""

import os
import shutil
import subprocess
import sys
import sysconfig
import tomllib
import venv
import zipfile
from pathlib import Path

import pytest

from tests.helpers import FIX_THE_SHOP, FIXED, ROOT, SOURCE_FOLDERS, json_lines, whole, write, write_jobs


def sh(*command, **options):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, **options).stdout


def checkout(tmp_path):
    """A repository of the working tree's files, so that the build leaves nothing in the real one."""
    copy = tmp_path / "checkout"
    for name in SOURCE_FOLDERS:
        shutil.copytree(ROOT / name, copy / name, symlinks=True, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "setup.py", "README.md"):
        shutil.copy(ROOT / name, copy)
    git = ("git", "-C", copy, "-c", "user.name=test", "-c", "user.email=test@example.com")
    for args in (["init", "-q"], ["add", "."], ["commit", "-qm", "Test", "--no-gpg-sign"]):
        sh(*git, *args)
    return copy


def clone_without_links(tmp_path):
    """As git makes one on Windows: each link is a text file."""
    clone = tmp_path / "clone"
    sh("git", "clone", "-q", "-c", "core.symlinks=false", checkout(tmp_path), clone)
    assert (clone / "redraft/tasks").is_file()
    return clone


def wheel_from_sdist(tmp_path):
    sh(sys.executable, "-m", "build", "--outdir", tmp_path / "dist", clone_without_links(tmp_path))
    [wheel] = (tmp_path / "dist").glob("*.whl")
    assert {name.split("/")[0] for name in zipfile.ZipFile(wheel).namelist() if "dist-info" not in name} == {"redraft"}
    return [wheel]


def git_url(tmp_path):
    return [f"git+{checkout(tmp_path).as_uri()}"]


def used_checkout(tmp_path):
    write(copy := checkout(tmp_path), {"build/lib/redraft/checks/stale/pytest_check.py": "raise SystemExit('stale')"})
    return [copy]


def editable(tmp_path):
    return ["--editable", clone_without_links(tmp_path)]


@pytest.mark.parametrize("source", [wheel_from_sdist, git_url, used_checkout, editable])
def test_an_installed_copy_runs_a_job_beside_a_users_own_tasks_module(source, serve, shop, tmp_path, monkeypatch):
    monkeypatch.delenv("PYTHONPATH", raising=False)
    environment = tmp_path / "env"
    venv.create(environment)
    python = environment / "bin/python"
    sh(sys.executable, "-m", "pip", "--python", python, "install", "--quiet", "--no-deps", *source(tmp_path))
    # Borrows the dependencies. A plain path entry does not bring the editable install's hook along.
    packages = Path(sh(python, "-c", "import sysconfig; print(sysconfig.get_path('purelib'))").strip())
    (packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    place = tmp_path / "clone" if source is editable else packages
    assert sh(python, "-c", "import redraft.tasks as t; print(t.__file__)").startswith(str(place))

    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    assert sh(environment / "bin/redraft", "--version") == f"{version}\n"

    serve([whole("orders/total.py", FIXED)])
    write(".", {f"{name}.py": "raise SystemExit('the wrong module')" for name in ("tasks", "workers", "schemas")})
    write_jobs(FIX_THE_SHOP)
    output = sh(environment / "bin/redraft", "run", "jobs.jsonl", "--json", env=os.environ | {"PYTHONPATH": "."})
    assert json_lines(output)[0]["status"] == "passed"
