"""Whether the guard refuses honest code: python -m benchmarks.reference_fixes FOLDER

Checks each of HumanEvalFix's reference fixes, after a baseline with its bug and after one with an empty file.
"""

import sys
import tempfile
from contextlib import chdir
from pathlib import Path

from benchmarks.humanevalfix import read_problems, repository
from tests.repositories import Repository, told

# Some of the bugs are endless loops.
CHECK = {"type": "pytest", "timeout": 5}


def main(folder):
    problems, wrongly_judged = read_problems(folder), 0
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        for start, files in (("its bug", {}), ("an empty file", {"solution.py": ""})):
            passed = 0
            for name, problem in problems.items():
                checked = Repository(repository(problem) | files, CHECK, name)
                verdict = checked.judge({"solution.py": problem["prompt"] + problem["canonical_solution"]})
                if verdict.ok and not checked.baseline.ok:
                    passed += 1
                else:
                    print(f"{name}: {told(verdict) or 'the baseline passed'}")
            print(f"Starting from {start}: {passed} of {len(problems)} baselines fail, and their reference fixes pass")
            wrongly_judged += len(problems) - passed
    return 1 if wrongly_judged else 0


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]).resolve()) if len(sys.argv) == 2 else __doc__)
