"""What a mined task says and runs: its prompt, its marks for review, and its check."""

from pathlib import Path

import pytest

from lesson_pipeline.trial.tasks.checks import check_for
from lesson_pipeline.trial.tasks.checks import tests_to_run as choose_tests
from lesson_pipeline.trial.tasks.history import Lines
from lesson_pipeline.trial.tasks.messages import People, cleaned, has_gap
from lesson_pipeline.trial.tasks.prompts import Change, prompt_for

AUTHORS = ["Ada Lovelace <ada@x.org>", "Mark Parser <1+mparser@x.org>", "root <root@x.org>", "octo <o@x.org>"]


@pytest.mark.parametrize(
    ("message", "prompt"),
    [
        ("Round up (#329)\n\nSigned-off-by: Bo Li <b@x.org>\nChange-Id: I12\nCloses: #3", "Round up"),
        ("Fix #292, fix #205: Return pairs.", "Return pairs."),
        ("Fix #12: crash on empty input", "Fix crash on empty input"),
        ("[ABC-12] Round up [skip ci]", "Round up"),
        (
            "Round up\n\nIt rounded down. Fixes https://github.com/a/b/issues/3.\nNow not.",
            "Round up\n\nIt rounded down.\nNow not.",
        ),
        ("Round up\n\nThis reverts commit 0a1b2c3d.\n(cherry picked from commit 0a1b2c3d)", "Round up"),
        ("Mend what broke in 0a1b2c3d", "Mend what broke"),
        ("Round up. Thanks to Jo Bloggs and @bo for the report.", "Round up."),
        ("Round up (reported by @bo)", "Round up"),
        ("Use ADA LOVELACE's way, as Ada and @bo <bo@x.org> said", "Use someone's way, as someone and someone said"),
        ("Round up, as found by octo", "Round up, as found by someone"),
        ("Fixes #3", ""),
        ("Round up\n\n* Mend halves\n* Co-authored-by: Bo Li <b@x.org>", "Round up\n\n* Mend halves"),
        ("Round up Signed-off-by: Bo Li <b@x.org>", "Round up"),
        ("Round up\n\nSigned off by: Bo Li\nReviewed By: bo\nSubscribers: jo, al", "Round up"),
        ("Round up\n\nAgent-Session: https://x.org/1\ngit-svn-id: svn://x.org/a@1 b", "Round up"),
    ],
)
def test_people_and_ways_to_the_finished_change_are_taken_out(message, prompt):
    assert cleaned(message, People.of(AUTHORS, [message]), ()) == prompt


@pytest.mark.parametrize(
    "message",
    [
        "Mark the square root in Parser as slow",
        "Fix ed25519 key parsing, and sign with ed25519",
        "UTF-8: refuse long forms\n\nuser-id: must be a number\nCaused by: an empty row",
        "Let @cached and `@property` work with @babel/core",
        "Accept a@example.com and https://example.com/a#1",
        "Print 1000000 and the colour '#123456' in UTF-8\n\nNote: this is slow.\n\n    if a:\n        b()",
    ],
)
def test_what_only_looks_like_a_person_or_a_link_stays(message):
    assert cleaned(message, People.of(AUTHORS, [message]), {"cached", "Parser", "ed25519"}) == message


@pytest.mark.parametrize(
    ("message", "code", "test", "doubt"),
    [
        ("Return an empty string for an empty list", "return ''", "assert join([]) == ''", None),
        ("Add `rows.mean_of` for averaging columns", "rows.mean_of = f", "assert rows.mean_of()", None),
        ("Minor cleanups for release v7.0.3", "a = 1", "", "too vague"),
        ("", "a = 1", "", "too vague"),
        ("Convert decorators to descriptors", "a = 1\n" * 100, "", "too vague for a change that adds 100 lines"),
        ("Find the locale folder with importlib.resources", "importlib.resources.files()", "", "give the fix away"),
        ("Mend paging: set last = len(rows) - 1", "    last = len(rows) - 1", "", "give the fix away"),
        ("Replace floor with ceil for page counts", "n = ceil(a)", "", "give the fix away"),
        ("Accept a condition for each cache", "warn(a, FutureWarning)", "warns(FutureWarning)", "expect FutureWarning"),
        ("Count hits for each cache", "self._n_hits = 0", "assert cache._n_hits", "private name _n_hits"),
        ("Refuse negative page sizes", "fail('must be above zero')", "raises('above zero')", "exact words"),
    ],
)
def test_a_prompt_that_needs_review_is_marked(message, code, test, doubt):
    change = Change(Lines(code.splitlines(), []), Lines([test], []), (), old_code="")
    prompt = prompt_for(message, change, lambda words: dict.fromkeys(words, ()))
    assert prompt.text.strip()
    assert [doubt in one for one in prompt.doubts] == ([True] if doubt else [])


@pytest.mark.parametrize(
    ("code", "test", "new_file", "names"),
    [
        ("import warnings\nwarn(a, DeprecationWarning)", "import warnings\nwarns(DeprecationWarning)", "", []),
        ("from decimal import Decimal\ndef mean(): yield Decimal()", "yield mean(Decimal())", "", ["mean"]),
        ("def load(filter): ...\ndef copy(): ...", "load(filter=copy)", "", ["copy", "filter", "load"]),
        ("", "from shop import export", "shop/export/__init__.py", ["export"]),
        ("", "require('../lib/slug')", "lib/slug.js", ["slug"]),
    ],
)
def test_the_names_to_add_are_the_projects_and_not_the_languages(code, test, new_file, names):
    change = Change(Lines(code.splitlines(), []), Lines(test.splitlines(), []), [Path(new_file)], old_code="")
    assert prompt_for("Do it", change, lambda words: dict.fromkeys(words, ())).text.split("`")[1::2] == names


PYTHON = "tests/test_a.py tests/unit/test_b.py tests/unit/rows.json tests/conftest.py tests/util.py tests/test_a.json"
TAPE = "test/bool.js test/test.js test/fixtures/a.js test/_setup.js test/.eslintrc"
JEST = "src/a.test.ts src/b.test.ts src/__snapshots__/a.test.ts.snap src/data/c.test.ts"


@pytest.mark.parametrize(
    ("tree", "changed", "run"),
    [
        (PYTHON, PYTHON, "tests/test_a.py tests/unit/test_b.py"),
        (PYTHON, "tests/unit/rows.json", "tests/unit/test_b.py"),
        (PYTHON, "tests/conftest.py", "tests/test_a.py tests/unit/test_b.py"),
        (TAPE, TAPE, "test/bool.js test/test.js"),
        (JEST, "src/__snapshots__/a.test.ts.snap", "src/a.test.ts"),
        (JEST, "src/data/c.test.ts", "src/data/c.test.ts"),
        ("tests/rows.json", "tests/rows.json", ""),
    ],
)
def test_files_stands_for_tests_and_not_for_their_data_or_helpers(tree, changed, run):
    tree, changed, run = ([Path(name) for name in names.split()] for names in (tree, changed, run))
    assert choose_tests(changed, tree) == run


def test_a_file_name_is_neither_shell_code_nor_an_option():
    assert check_for("run {files}", [Path("-a_test.sh"), Path("a $b_test.sh")], ()) == "run ./-a_test.sh 'a $b_test.sh'"


def test_a_sentence_that_loses_its_middle_is_noticed():
    nobody = People.of([], [])
    assert has_gap("Accept user+tag@mail.test as valid", nobody, ())
    assert not has_gap("Fix #12: accept a plus in an address (#13)", nobody, ())
