"""The copy behaves like the original, and a set-up that is broken costs nothing."""

import json
import os
import socket
import sysconfig
import venv
import zipfile
from pathlib import Path

import pluggy
import pytest

from redraft.checks.command.command_check import CommandOptions
from redraft.jobs.repair import Repair
from redraft.sandbox import process
from redraft.schemas.errors import Permanent, Transient
from tests.helpers import BUGGY, FIX_THE_SHOP, FIXED, SHOP, TESTS, redraft, whole, write
from tests.repositories import Repository, told

RIGHT = whole("orders/total.py", FIXED)
CRATE = {"Cargo.toml": '[package]\nname = "calc"\nversion = "0.1.0"\n', "src/lib.rs": "#[test]\nfn adds() {}\n"}
SERVES = """
import socket

def test_own_server():
    with socket.create_server(("127.0.0.1", 0)) as server, socket.create_connection(server.getsockname()) as client:
        server.accept()[0].sendall(b"hi")
        assert client.recv(2) == b"hi"
"""


@pytest.mark.parametrize(
    ("files", "fields", "cause"),
    [
        ({"tests/test_total.py": f"import absent_library\n{TESTS}"}, {}, "'absent_library', which is not installed"),
        ({"orders/total.py": f"import tablib\n{BUGGY}", "requirements.txt": "tablib"}, {}, "'tablib', which is not"),
        (
            {"orders/__init__.py": "from ._version import v", "orders/_version.py": "", ".gitignore": "_version.py"},
            {},
            "needs orders/_version.py, which stayed behind because git ignores it; list it under `include`",
        ),
        ({"conftest.py": "open('data/a.csv')", "data/a.csv": "", ".gitignore": "data"}, {}, "needs data/, which"),
        ({"conftest.py": "open('/tmp/outside-the-copy', 'a')"}, {}, "write only to that copy"),
        ({"tests/test_total.py": TESTS + SERVES}, {}, "network: loopback"),
        ({"tests/test_total.py": TESTS + "def test_pty():\n    __import__('os').openpty()"}, {}, "no terminals"),
        ({}, {"check": "sh -c 'absent-compiler main.c'"}, "absent-compiler: not found"),
        ({}, {"check": "python -m absent_linter"}, "'absent_linter', which is not installed"),
        ({"a.test.js": "require('left-pad')"}, {"check": "node --test"}, "'left-pad', which is not installed"),
        ({}, {"check": "sh -c 'echo Required package missing from disk; false'"}, "give the job a `setup`"),
        ({}, {"check": "cargo test"}, "does not fit this folder: could not find `Cargo.toml`"),
        ({}, {"check": "cargo absent run"}, "no such command: `absent`; install it"),
        (CRATE, {"check": "cargo test --absent"}, "unexpected argument '--absent' found; correct the command"),
        (CRATE, {"check": "cargo test -p absent"}, "does not fit this folder: package ID specification `absent`"),
        (CRATE, {"check": "cargo test --test absent"}, "does not fit this folder: no test target named `absent`"),
        (CRATE, {"check": "cargo test --features absent"}, "does not fit this folder"),
        (CRATE, {"check": "cargo test --bin absent"}, "does not fit this folder: no bin target named `absent`"),
        ({}, {"check": "cargo test", "task": "Fix the pricing package."}, "could not find `Cargo.toml`"),
        ({}, {"check": "cargo test", "editable": ["src/**"]}, "name the script or the project's file in the task"),
        ({}, {"check": "node -e 'throw Error(`getaddrinfo EAI_AGAIN db`)'"}, "a check has no network"),
        ({"conftest.py": "import os; os.listdir(b'/proc')"}, {}, "list `/proc` under `readable`"),
        ({}, {"check": "sh -c 'echo Failed to create CoreCLR; false'"}, "REDRAFT_SANDBOX=none"),
        ({}, {"check": "sh -c 'echo Permission denied @ rb_sysopen - /srv/a; false'"}, "can read only what"),
        ({}, {"check": "sh -c 'echo Failed to open tmp file /tmp/gtest_captured_stream.x; false'"}, "death tests"),
        ({}, {"check": "sh -c 'echo /etc/R/ldpaths: Permission denied; false'"}, "can read only what `readable` names"),
        (
            {"vendor/autoload.php": "", ".gitignore": "vendor", "said": 'Cannot open file "vendor/autoload.php".'},
            {"check": "sh -c 'cat said; false'"},
            "needs vendor/, which stayed behind",
        ),
        ({}, {"setup": "sh -c 'echo no such version; exit 3'"}, "ended with status 3: no such version"),
        ({"log": "URL: https://me:p@ss@npm.test/@a/b"}, {"setup": "sh -c 'cat log; false'"}, "//***@npm.test/@a/b"),
        ({"log": "Error: no key\n" + "  at frame\n" * 99}, {"setup": "sh -c 'cat log; false'"}, "1: Error: no key"),
    ],
)
def test_a_broken_set_up_ends_the_job_before_any_call(serve, solve, shop, files, fields, cause):
    write(shop, files)
    server = serve([])
    result = solve(**FIX_THE_SHOP | fields)
    assert (result.status, result.reason, server.calls) == ("failed", "check_error", [])
    assert cause in result.detail


@pytest.mark.parametrize(
    ("code", "task"),
    [
        ("assert 0, 'EAI_AGAIN is a NameResolutionError'", "Fix it."),
        ("import colections", "Fix it."),
        ("open('logs/b', 'w')", "Fix it."),
        ("import os; assert 0, os.popen('git describe 2>&1').read()", "Fix it."),
        ("import subprocess as s; s.check_call(['git', 'describe'])", "Fix it."),
        ("import rates", "Write rates.py."),
        ("import orders.x", "Fix."),
    ],
)
def test_an_import_that_an_answer_can_mend_goes_to_the_model(serve, solve, shop, code, task):
    write(shop, {"orders/total.py": code, "logs/a.log": "", ".gitignore": "*.log"})
    serve([RIGHT])
    assert solve(**FIX_THE_SHOP | {"task": task}).status == "passed"


@pytest.mark.parametrize("job", [{"task": "Greet.", "answer_file": "greet.sh"}, {"task": "Write greet.sh."}])
def test_a_script_that_is_still_to_be_written_is_no_broken_set_up(serve, solve, shop, job):
    serve(["greet.sh\n```sh\necho hello\n```"])
    assert solve(**job, workspace=shop, check="bash greet.sh").status == "passed"


def test_a_program_that_cargo_is_to_find_may_be_asked_for(serve, solve, shop):
    write(shop, CRATE)
    serve([whole("src/bin/greet.rs", "fn main() {}\n")])
    assert solve(task="Write a greeter.", workspace=shop, check="cargo check --bin greet").status == "passed"


@pytest.mark.parametrize(
    ("task", "error"),
    [
        ("Add modules/tax.", "go.mod file not found"),
        ("Write a Go package.", "go.mod file not found"),
        ("Make JSON optional.", "does not contain this feature: json"),
    ],
)
def test_a_package_or_a_feature_may_be_asked_for(serve, solve, shop, task, error):
    serve([RIGHT])
    assert solve(task, workspace=shop, check=f"sh -c 'echo {error}; false'", max_attempts=1).attempts == 1


def test_a_warning_of_a_denied_file_is_no_broken_set_up(serve, solve, shop):
    serve([RIGHT])
    write(shop, {"warn.sh": "echo \" WARN  EACCES: permission denied, open '/npmrc'\"; python -m pytest >/dev/null"})
    assert solve(**FIX_THE_SHOP | {"check": "sh warn.sh"}).status == "passed"


def test_a_login_shell_is_no_broken_set_up(serve, solve, shop):
    serve([RIGHT])
    write(shop, {"run.sh": "echo bash: /etc/profile: Permission denied; python -m pytest >/dev/null"})
    assert solve(**FIX_THE_SHOP | {"check": "sh run.sh"}).status == "passed"


def environment_at(folder):
    """Returns its site-packages."""
    venv.create(folder, symlinks=True)
    return next(Path(folder).glob("lib/*/site-packages"))


@pytest.mark.parametrize("source", ["libs/core", "libs/core/src", "libs/core/code"])
def test_the_edited_copy_is_imported_before_one_that_was_installed_from_it(source):
    origin = json.dumps({"url": Path("repo/libs/core").resolve().as_uri(), "dir_info": {}})
    installed = {"core-1.dist-info/direct_url.json": origin, "core-1.dist-info/RECORD": "rate.py,,\n"}
    write(environment_at("repo/.venv"), installed | {"rate.py": "VAT = 1\n"})
    repository = Repository({f"{source}/rate.py": "VAT = 1\n"}, "python -c 'import rate; assert rate.VAT == 1'")
    assert (repository.baseline.ok, repository.judge({f"{source}/rate.py": "VAT = 2\n"}).ok) == (True, False)
    assert not repository.judge({f"{source}/rate.py": "VAT = 2\n", "libs/core/aaa/rate.py": "VAT = 1\n"}).ok


def test_a_project_whose_build_added_modules_is_imported_as_built_until_it_is_edited():
    origin = json.dumps({"url": Path("repo/lib").resolve().as_uri(), "dir_info": {}})
    installed = {"a-1.dist-info/direct_url.json": origin, "a-1.dist-info/RECORD": "a/__init__.py,,\na/built.py,,\n"}
    write(environment_at("repo/.venv"), installed | {"a/__init__.py": "", "a/built.py": ""})
    repository = Repository({"lib/a/__init__.py": "", "b.py": ""}, "python -c 'import a.built'")
    assert [repository.judge({path: "x = 1"}).ok for path in ("b.py", "lib/a/__init__.py")] == [True, False]


def test_an_environment_that_tools_would_walk_into_is_not_in_the_copy():
    environment_at("repo/env")
    assert Repository({"a.py": ""}, "test ! -e env").baseline.ok


def test_uv_finds_the_projects_environment_though_it_has_one_of_its_own(monkeypatch, tmp_path):
    environment_at(tools := tmp_path / "tools")
    uv = '#!/bin/sh\ntest "$UV_NO_SYNC" && exec .venv/bin/python -c "import rate"\n'
    (write(tools, {"bin/uv": uv}) / "bin/uv").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tools}/bin:{os.environ['PATH']}")
    write(environment_at("repo/.venv"), {"rate.py": ""})
    assert Repository({"a.py": ""}, "uv run mypy").baseline.ok


def test_a_program_of_an_npm_workspace_is_the_edited_one():
    program = write("repo", {"lib/cli.js": "#!/usr/bin/env node\n", "node_modules/.bin/.keep": ""}) / "lib/cli.js"
    program.chmod(0o755)
    Path("repo/node_modules/.bin/cli").symlink_to("../../lib/cli.js")
    repository = Repository({"package.json": "{}", ".gitignore": "node_modules"}, "sh -c node_modules/.bin/cli")
    assert "is 42" in told(repository.judge({"lib/cli.js": "#!/usr/bin/env node\nthrow `is ${6 * 7}`\n"}))


@pytest.mark.parametrize(
    ("settings", "is_readable"),
    [("[net]\nretry = 1\n", True), ("token = 'a'\n", False), ("index = 'https://me:secret@mirror/'\n", False)],
)
def test_a_toolchains_settings_are_lent_unless_they_hold_a_secret(monkeypatch, settings, is_readable):
    monkeypatch.setenv("CARGO_HOME", str(write("cargo", {"config.toml": settings}).resolve()))
    assert (
        Repository({"Cargo.toml": ""}, "sh -c 'cat $CARGO_HOME/config.toml'").judge({}, baseline=False).ok
        == is_readable
    )


@pytest.mark.parametrize(("file", "is_readable"), [("ssl/openssl.cnf", True), ("ssl/private/key.pem", False)])
def test_a_program_can_read_its_installations_openssl_settings_and_not_its_keys(file, is_readable):
    prefix = write("conda", {"bin/show": '#!/bin/sh\ncat "$1"\n', file: "x"}).resolve()
    (prefix / "bin/show").chmod(0o755)
    assert Repository({"a": ""}, f"{prefix}/bin/show {prefix}/{file}").judge({}, baseline=False).ok == is_readable


@pytest.mark.parametrize("readable", [[], ["~/.m2"]])
def test_java_is_given_a_home_that_it_can_write_to_unless_mavens_settings_are_lent(readable):
    check = {"type": "command", "run": ["sh", "-c", "echo $JAVA_TOOL_OPTIONS; false"], "readable": readable}
    said = told(Repository({"a": ""}, check).baseline)
    assert ("java.io.tmpdir" in said, "user.home" in said) == (True, not readable)


def test_checks_get_their_variables():
    test = "import os, time\n\ndef test_it():\n    assert (os.environ['DEBUG'], time.tzname[0]) == ('true', 'JST')\n"
    assert Repository({"test_it.py": test}, {"type": "pytest", "env": {"DEBUG": True, "TZ": "JST-9"}}).baseline.ok
    assert Repository({"a": ""}, {"type": "command", "run": ["printenv", "N"], "env": {"N": 3}}).baseline.ok


def test_loopback_reaches_the_tests_own_server_and_not_the_hosts():
    with socket.create_server(("127.0.0.1", 0)) as ours:
        test = f"\ndef test_host():\n    socket.create_connection({ours.getsockname()})\n"
        verdict = Repository({"test_it.py": SERVES + test}, {"type": "pytest", "network": "loopback"}).baseline
    is_shared = process.SHARED_LOOPBACK in process.caveats()
    assert [finding.where for finding in verdict.findings] == ([] if is_shared else ["test_it.py::test_host"])
    assert verdict.isolation.endswith("shared loopback") == is_shared


def test_setup_runs_once_until_a_file_that_it_read_changes(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))

    def built(**files):
        setup = "sh -c 'cat recipe > made; date +%N >> made'"
        return told(Repository(files, "sh -c 'cat made; exit 1'", setup=setup).baseline)

    first = built(recipe="one\n", other="a")
    assert "one" in first
    assert built(other="b") == first
    assert "two" in built(recipe="two\n")


def test_setup_runs_again_for_a_new_file_beside_one_that_it_read(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))

    def built(*added):
        setup = "sh -c 'cat requirements.txt rules/* > made; date +%N >> made'"
        files = {path: f"from {path}\n" for path in ("requirements.txt", "rules/a", "src/main", *added)}
        return told(Repository(files, "sh -c 'cat made; exit 1'", setup=setup).baseline)

    first = built()
    assert built("src/other", "notes") == first
    assert built(".yarnrc.yml") != first
    assert "from rules/b" in built("rules/b")


def test_what_setup_has_made_is_older_than_the_answer_alone_and_has_its_empty_folders(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    check = "sh -c 'test package.json -nt made && ! test other -nt made && test other -nt a.o && test -d out/logs'"
    repository = Repository({"package.json": "{}", "other": ""}, check, setup=["touch made a.o", "mkdir -p out/logs"])
    assert repository.judge({"package.json": '{"name": "a"}'}, baseline=False).ok


def test_setup_installs_into_an_environment_of_its_own(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    with zipfile.ZipFile(write("wheels", {"README": ""}) / "rate-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("rate.py", "PERCENT = 90\n")
        wheel.writestr("rate-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: rate\nVersion: 1\n")
        wheel.writestr("rate-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr("rate-1.dist-info/RECORD", "")
    write(".", {".config/pip/pip.conf": f"[global]\nno-index = yes\nfind-links = file://{tmp_path}/wheels\n"})
    monkeypatch.delenv("PIP_FIND_LINKS", raising=False)
    repository = Repository(
        {"main.py": "import rate\n"}, "python main.py", task="Fix main.py.", setup="pip install rate"
    )
    assert repository.judge({"main.py": "import rate\nassert rate.PERCENT == 90\n"}).ok
    assert not Path("repo/.venv").exists()


def test_setup_has_a_commit_for_a_project_that_takes_its_version_from_git(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    files, setup = {"pyproject.toml": "[tool.setuptools_scm]\n"}, "sh -c 'git rev-list --count HEAD > commits'"
    assert "has 1" in told(Repository(files, "sh -c 'echo has $(cat commits); exit 1'", setup=setup).baseline)


@pytest.mark.parametrize("said", ["npm error code ECONNREFUSED", "reading a.zip: 503 Service Unavailable"])
def test_a_registry_that_is_down_is_an_outage(monkeypatch, tmp_path, said):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    with pytest.raises(Transient, match=r"could not reach a server.*ERROR: no version fits"):
        Repository(
            {"said": f"{said}\n" * 20 + "ERROR: no version fits"}, "true", setup="sh -c 'cat said; false'"
        ).judge({})


@pytest.mark.parametrize(("left", "error"), [(4, Permanent), (0, Transient)])
def test_a_refused_connection_that_pip_got_past_is_no_outage(monkeypatch, tmp_path, left, error):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    said = f"WARNING: Retrying (Retry(total={left}, read=None)) after 'Connection refused'\nERROR: no version fits"
    with pytest.raises(error, match="no version fits"):
        Repository({"said": said}, "true", setup="sh -c 'cat said; false'").judge({})


def test_setup_gets_the_workers_settings_for_registries_and_no_other_variables(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    names = ["COREPACK_NPM_REGISTRY", "POETRY_HTTP_BASIC_OURS_USERNAME", "YARN_NPM_REGISTRY_SERVER"]
    for name in (*names, "POETRY_PYPI_TOKEN_PYPI"):
        monkeypatch.setenv(name, "of-the-worker")
    setup = "sh -c 'env | grep of-the-worker | cut -d= -f1 | sort > made'"
    assert told(Repository({"a": ""}, "sh -c 'cat made; false'", setup=setup).baseline).split(".")[-1].split() == names


@pytest.mark.parametrize(
    ("goal", "is_own"),
    [
        ("dependency:go-offline", True),
        ("-q -o generate-sources", False),
        ("validate && echo mvn -o compile", True),
        ("-v && echo mvn -o compile", False),
        ("&& echo mvn -o compile", False),
    ],
)
def test_maven_gets_an_empty_repository_only_if_it_may_fetch(monkeypatch, tmp_path, goal, is_own):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    setup = f"sh -c 'echo mvn {goal} $MAVEN_OPTS > made'"
    said = told(Repository({"a": ""}, "sh -c 'cat made; false'", setup=setup).baseline)
    assert ("maven.repo.local" in said) == is_own


def test_a_library_that_pytest_imports_can_be_repaired():
    files = {f"src/pluggy/{file.name}": file.read_text() for file in Path(pluggy.__file__).parent.glob("*.py")}
    test = "import pluggy\n\ndef test_it():\n    assert pluggy.MENDED\n"
    repository = Repository(files | {"test_it.py": test})
    assert "MENDED" in told(repository.baseline)
    assert repository.judge({"src/pluggy/__init__.py": files["src/pluggy/__init__.py"] + "MENDED = True\n"}).ok


def test_a_file_named_tests_py_is_protected_only_if_it_holds_tests():
    files = SHOP | {"orders/tests.py": "def test_odd(value):\n    return 0\n", "app/tests.py": "import unittest\n"}
    repository = Repository(files, "pytest tests")
    assert repository.judge({"orders/total.py": FIXED, "orders/tests.py": "def test_odd(value):\n    return 1\n"}).ok
    assert repository.judge({"app/tests.py": ""}).shortcuts == 1


@pytest.mark.parametrize(("program", "is_used"), [("python", True), ("node", False)])
def test_fix_takes_a_command_from_the_active_environment(tmp_path, monkeypatch, program, is_used):
    active = write(tmp_path / "poetry", {"bin/python": ""})
    monkeypatch.setenv("VIRTUAL_ENV", str(active))
    check = Repair.from_words(None, [program, "check"], [], on_fleet=False).check
    assert check.get("python") == (f"{active}/bin/python" if is_used else None)


def test_fix_in_a_member_of_a_uv_workspace_takes_the_environment_above(tmp_path, monkeypatch):
    top = write(tmp_path / "top", {"uv.lock": "", ".venv/bin/pytest": "", "packages/shop/pyproject.toml": ""})
    monkeypatch.delenv("VIRTUAL_ENV", raising=False)
    monkeypatch.chdir(top / "packages/shop")
    assert Repair.from_words(None, ["pytest"], [], on_fleet=False).check["python"] == f"{top}/.venv/bin/python"


def test_fix_runs_pytest_in_the_active_environment(serve, shop, tmp_path, monkeypatch):
    write(environment_at(active := tmp_path / "poetry"), {"rate.py": "", "ours.pth": sysconfig.get_path("purelib")})
    write(active, {"bin/pytest": ""})
    write(shop, {"tests/test_total.py": f"import rate\n{TESTS}"})
    serve([RIGHT])
    monkeypatch.chdir(shop)
    assert "'rate', which is not installed" in redraft("fix", "--", "pytest").stderr
    monkeypatch.setenv("VIRTUAL_ENV", str(active))
    assert redraft("fix", "--", "pytest").returncode == 0


@pytest.mark.parametrize("command", ["pytest {0}/tests/test_total.py --rootdir={0}", "python {0}/check.py {0}"])
def test_a_full_path_into_the_workspace_leads_to_the_copy(serve, solve, shop, command):
    write(shop, {"check.py": "from orders.total import total\nassert total(100) == 90\n"})
    serve([RIGHT])
    result = solve("Fix it.", workspace=shop, check=command.format(shop.resolve()), max_attempts=1)
    assert (result.status, result.attempts) == ("passed", 1)


def test_a_full_path_stays_a_path_and_a_readable_one_stays_as_it_is(shop):
    paths = [f"{shop.resolve()}/{name}" for name in ("orders", "...", "tests/test_total.py")]
    options, repository = CommandOptions(run=["go", *paths], readable=["tests", ".."]), Repository({}, folder=shop)
    assert options.prepared(repository.job, repository.workspace, shop).run[1:] == ["./orders", "./...", paths[2]]


def test_a_readable_path_that_is_not_there_is_named_once(tmp_path, caplog):
    check = {"type": "command", "run": ["true"], "readable": [str(tmp_path / "toolchian"), "/etc/passwd"]}
    assert Repository({"a": ""}, check).judge({}).ok
    [warning] = [message for message in caplog.messages if "`readable`" in message]
    assert "toolchian" in warning
