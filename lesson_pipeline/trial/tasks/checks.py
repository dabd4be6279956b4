"""From the test files that a commit changed to the command that checks its task."""

import shlex
from collections.abc import Collection, Iterable
from pathlib import Path

from lesson_pipeline.trial.running.protection import HOOKS, TEST_FILES, TEST_FOLDERS, is_like, is_test

FILES = "{files}"
_MOST_NEIGHBOURS = 50
_DATA_FOLDERS = frozenset(
    "data testdata fixture fixtures __fixtures__ snapshots __snapshots__ __mocks__ helpers support resources".split()  # noqa: SIM905
)
_DATA_SUFFIXES = frozenset(
    ".json .jsonl .yaml .yml .toml .ini .cfg .opts .xml .html .csv .tsv .txt .md .rst .log .lock .snap .ambr .golden "  # noqa: SIM905
    ".expected .in .out .png .jpg .gif .svg .pdf .zip .gz .bin .dat .db .parquet .pem".split()
)
_PLAIN_STEMS = ("test", "tests")


def tests_to_run(changed: Collection[Path], tree: Collection[Path]) -> list[Path]:
    """The changed tests, without data and helpers. If only those changed, it is the tests nearest to them."""
    runnable = _runnable(tree)
    if own := runnable.intersection(changed):
        return sorted(own)
    nearest = {test for name in changed for test in _nearest(name, runnable)}
    return sorted(nearest) if len(nearest) <= _MOST_NEIGHBOURS else []


def check_for(command: str, to_run: Iterable[Path], deleted: Collection[Path]) -> str:
    """A run puts back each test that was removed, so the check itself removes those that the commit did away with."""
    check = command.replace(FILES, _as_words(to_run))
    return f"rm -f {_as_words(deleted)}; {check}" if deleted else check


def _runnable(tree: Collection[Path]) -> set[Path]:
    """In a test folder that has names like `test_a.py`, the other files are helpers. Elsewhere each one is a test."""
    programs = {name for name in tree if is_test(name) and not _is_material(name)}
    named = {name for name in programs if is_like(name, TEST_FILES)}
    with_naming_rule = {_test_folder(name) for name in named if name.stem not in _PLAIN_STEMS}
    return named | {name for name in programs if _test_folder(name) not in with_naming_rule and name.name[0] != "_"}


def _is_material(name: Path) -> bool:
    inside = name.parent.parts[len(_test_folder(name).parts) - 1 :] if _test_folder(name).parts else ()
    is_data = name.suffix in _DATA_SUFFIXES or not _DATA_FOLDERS.isdisjoint(inside)
    return is_data or name.name.startswith(".") or is_like(name, HOOKS)


def _test_folder(name: Path) -> Path:
    """The outermost one that it is in, or else the workspace."""
    return next((folder for folder in reversed(name.parents) if folder.name in TEST_FOLDERS), Path())


def _nearest(name: Path, tests: Collection[Path]) -> list[Path]:
    """Those of the closest folder that has any. A snapshot is named after its test, and then that one is enough."""
    for folder in name.parents:
        if inside := [test for test in tests if test.is_relative_to(folder)]:
            return [test for test in inside if name.name.startswith(f"{test.stem}.")] or inside
    return []


def _as_words(names: Iterable[Path]) -> str:
    return shlex.join(f"./{name}" if str(name).startswith("-") else str(name) for name in names)
