"""The files that a check's command runs, or takes its settings from."""

import posixpath
import re
from collections.abc import Collection, Iterator
from itertools import pairwise, takewhile

# Files that a program reads its commands from.
RECIPES = {"make": ["Makefile", "GNUmakefile", "*.mk"], "just": ["justfile", ".justfile"], "tox": ["tox.ini"]}
# Files that say which tests a program runs. A task that names one may be about it.
BUILD_FILES = RECIPES | {
    "ctest": ["CMakeLists.txt", "*.cmake"],
    "dotnet": ["*.??proj", "*.sln", "*.slnx", "Directory.Build.*"],
    "gradle": ["*.gradle", "*.gradle.kts", "gradle.properties"],
    "lerna": ["lerna.json"],
    "meson": ["meson.build"],
    "mix": ["mix.exs"],
    "mvn": ["pom.xml", ".mvn/"],
    "phpunit": ["phpunit*.xml*"],
    "pnpm": ["pnpm-workspace.yaml", ".pnpmfile.cjs"],
    "rake": ["Rakefile", "*.rake"],
    "turbo": ["turbo.json*"],
    "vitest": ["vite.config.*"],
    "yarn": [".yarnrc*", ".yarn/", ".pnp.*"],
}

_PRELOADS = ("--require", "--import")
_INTERPRETER = re.compile(r"python[\d.]*|node|bash|sh|ruby|perl|php")


def program_of(command: list[str], paths: Collection[str], folder: str = "") -> Iterator[str]:
    """The files that are, or could shadow, the program that a command runs, from the folder that it runs in."""
    first = command[0]
    if "/" in first:
        yield posixpath.normpath(first)
    if _INTERPRETER.fullmatch(posixpath.basename(first)):
        rest = [word for before, word in pairwise(command) if before not in _PRELOADS]
        # What follows a script is its own.
        options = list(takewhile(lambda word: posixpath.normpath(posixpath.join(folder, word)) not in paths, rest))
        module = "".join(rest[options.index("-m") + 1 :][:1]) if "-m" in options else ""
        if module:
            yield from (module.replace(".", "/") + end for end in (".py", "/__init__.py", "/__main__.py"))
        if module in ("", "cProfile", "coverage") and not {"--check", "-c", "-n", "-l"}.intersection(options):
            yield from map(posixpath.normpath, rest[len(options) :][:1])


def programs_in(command: list[str]) -> list[str]:
    """Every word that may name one, as in `sh -c` or after `bundle exec`."""
    return [posixpath.basename(word) for word in re.split(r"[\s;&|()]+", " ".join(command))]


def build_files_of(command: list[str]) -> list[str]:
    """A wrapper's name ends in w."""
    return [name for program in programs_in(command) for name in BUILD_FILES.get(program.removesuffix("w"), [])]


def settings_named_in(command: list[str]) -> Iterator[str]:
    """The files after options such as --config."""
    words = [part for word in command for part in (word.split("=", 1) if word.startswith("-") else [word])]
    for option, value in pairwise(words):
        if re.fullmatch(r"--(config|config-file|rcfile|project|require|import)", option):
            yield posixpath.normpath(value)
