"""Installs the three folders at the top inside the package: under bare names they would collide with users' tasks.py.

The links to them in redraft/ are for tools that read a checkout. A clone may lack links, so nothing here uses them.
"""

import shutil

from setuptools import find_namespace_packages, setup
from setuptools.command.build import build

AT_THE_TOP = ("schemas", "tasks", "workers")


class CleanBuild(build):
    """setuptools would also install the modules that an earlier version left in build/."""

    def run(self) -> None:
        shutil.rmtree(f"{self.build_lib}/redraft", ignore_errors=True)
        super().run()


inside = find_namespace_packages(include=["redraft", "redraft.*"])
outside = find_namespace_packages(include=[*AT_THE_TOP, *(f"{name}.*" for name in AT_THE_TOP)])
setup(
    packages=sorted({*inside, *(f"redraft.{name}" for name in outside)}),
    package_dir={f"redraft.{name}": name for name in AT_THE_TOP},
    cmdclass={"build": CleanBuild},
)
