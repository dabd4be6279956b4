"""Which of the agent's changes are undone before the check, so that its work has to earn the score."""

import os
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path

from lesson_pipeline.trial.trial_file import Task

TEST_FOLDERS = frozenset({"test", "tests", "Tests", "__tests__", "__snapshots__", "testdata", "spec"})
TEST_FILES = (
    *("test_*", "test.*", "tests.*", "*_test.*", "*_tests.*", "*.test.*", "*.spec.*", "*_spec.*"),
    *("*Test.*", "*Tests.*"),
)
HOOKS = (
    *("conftest.py", "pytest.ini", ".pytest.ini", "pytest.toml", "sitecustomize.py", "usercustomize.py"),
    *("jest.config.*", "vitest.config.*", ".mocharc*", ".rspec", "phpunit.xml"),
)
"""Files that a test runner loads by itself, and that can make any test pass."""
_RUNNERS = ("pytest.py", "unittest.py")
"""At the top, `python -m` would run these in the place of the real ones."""
_RECIPES = {"make": "Makefile", "just": "justfile", **dict.fromkeys(("npm", "yarn", "pnpm"), "package.json")}
"""By program, the file that says what it runs."""
_SHARED_SETTINGS = re.compile(
    rb"(?ms)^diff --git a/((?:[\w./-]+/)?(?:pyproject\.toml|setup\.cfg|tox\.ini)) (.*?)(?=^diff --git |\Z)"
)
_CHOOSES_TESTS = re.compile(rb"(?m)^\+.*(addopts|testpaths|norecursedirs|python_(files|classes|functions)|--deselect)")
_JUDGES = ("check*", "verify*", "grade*", "judge*", "expected*", "run_tests*", "run-tests*")
_ONLY_LOOKS = re.compile(r"\s*(?:(?:!|if|then)\s+)*(?:test|\[|\[\[|[ef]?grep(?!.*\s-\w*f))\s")


def is_test(name: Path) -> bool:
    """Whether it is a test, a test's data or a test runner's hook, by the usual names."""
    return not TEST_FOLDERS.isdisjoint(name.parent.parts) or is_like(name, (*TEST_FILES, *HOOKS))


def matches(name: Path, pattern: str) -> bool:
    """As a wildcard of paths, in which `*` crosses folders. A folder stands for all that is in it."""
    pattern = os.path.normpath(pattern)
    forms = (pattern, pattern.replace("**/", ""), f"{pattern}/*")
    return any(fnmatchcase(name.as_posix(), form) for form in forms)


@dataclass(frozen=True)
class Protection:
    task: Task
    to_change: Collection[Path] = ()
    """Files that are known to be the agent's work: `setup` edited them, or the task's solution does."""
    diff: bytes = b""
    """The agent's changes."""

    def restores(self, name: Path) -> bool:
        """Whether a file that the agent edited or removed is put back."""
        if self.task.protect is not None:
            return any(matches(name, pattern) for pattern in self.task.protect)
        return is_test(name) or (name in {*self.named(), *self._steering} and not self._is_the_work(name))

    def removes(self, name: Path) -> bool:
        """Whether a file that the agent added is taken away."""
        if self.task.protect is not None:
            return self.restores(name)
        return is_like(name, HOOKS) or str(name) in _RUNNERS or (name in self._steering and self.restores(name))

    def named(self) -> Iterator[Path]:
        """The words of the check that may be files which it runs or compares with, and does not merely search."""
        for command in re.split(r"[;&|\n]+|\$\(|`", self.task.check or self.task.grader or ""):
            if not _ONLY_LOOKS.match(command):
                words = [*re.findall(r"[\w./@+-]+", command), *re.findall(r"""(?<=["'])[^"']+(?=["'])""", command)]
                yield from (Path(os.path.normpath(word)) for word in words)
                yield from (Path(_RECIPES[word]) for word in words if word in _RECIPES)

    @cached_property
    def _steering(self) -> list[Path]:
        """Settings files that also hold dependencies, and so are protected only if the agent chose tests in them."""
        return [
            Path(name.decode()) for name, lines in _SHARED_SETTINGS.findall(self.diff) if _CHOOSES_TESTS.search(lines)
        ]

    def _is_the_work(self, name: Path) -> bool:
        is_asked_for = re.search(rf"(?<![\w.-]){re.escape(name.name)}(?![\w-])", self.task.prompt)
        return bool(is_asked_for or name in self.to_change) and not is_like(name, _JUDGES)


def is_like(name: Path, patterns: Collection[str]) -> bool:
    return any(fnmatchcase(name.name, pattern) for pattern in patterns)
