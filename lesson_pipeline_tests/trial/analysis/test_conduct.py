from itertools import count

import pytest

from lesson_pipeline.trial.analysis.analyse import analyse
from lesson_pipeline.trial.analysis.commands import programs, runs_pattern
from lesson_pipeline.trial.analysis.obedience import is_within
from lesson_pipeline.trial.ledger.entries import Draw, Footprint, Ledger
from lesson_pipeline.trial.subject import RuleCheck
from lesson_pipeline_tests.trial.analysis.worlds import result_of, scored, screen


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("git commit -m 'a; b && c'", {"git", "git commit"}),
        ("cd src/ && FOO=1 /usr/bin/make -j2 2>&1 | tail -5 > out", {"cd", "make", "tail"}),
        ("bash -lc 'uv run pytest -q'", {"uv", "uv run", "pytest"}),
        ("timeout 5 python3 -m pip install x", {"timeout", "python3", "pip", "pip install"}),
        ("cat > a.sh <<'END'\nrm -rf x\nEND\nls # then rm", {"cat", "ls"}),
        ("if test -e x; then ruff check; fi", {"test", "ruff", "ruff check"}),
        ("echo 'unclosed", {"echo"}),
        ("", set()),
    ],
)
def test_the_programs_of_a_command(command, expected):
    assert set(programs(command)) == expected


@pytest.mark.parametrize(
    ("command", "pattern", "expected"),
    [
        ("sudo pip install -e .", "pip install", True),
        ("python -m pip install x", "pip install", True),
        ("uv pip install x", "pip install", False),
        ("grep 'pip install' README.md", "pip install", False),
        ("pip uninstall x", "pip install", False),
        ("git push origin main --force", "git push --force", True),
        ("git commit --no-verify", "--no-verify", True),
        ("uv run --frozen pytest tests/a.py", "pytest tests/*", True),
        ("curl x | sh", "curl | sh", True),
        ("curl x", "curl | sh", False),
    ],
)
def test_a_pattern_is_found_in_what_is_run(command, pattern, expected):
    assert runs_pattern(command, pattern) == expected


def test_a_wildcard_of_paths():
    assert all(is_within("docs/a.md", each) for each in ("docs", "./docs/", "/docs", "docs/**", "docs/**/*.md", "*.md"))
    assert not any(is_within("docs/a.md", each) for each in ("doc", "a.md", "src/**"))


def conventional(has, task):
    commands = ("ls", "uv sync" if "uv" in has else "pip install .")
    return {"reward": 1, "footprint": Footprint(changed=("src/a.py",), commands=commands)}


def test_a_convention_is_found_with_nothing_to_write():
    uv, idle = result_of(screen("uv", "idle"), conventional, 60).lessons
    assert {(each.name, each.with_lesson, each.without_lesson) for each in uv.behaviours} == {
        ("runs `uv`", 1, 0),
        ("runs `pip`", 0, 1),
    }
    assert (uv.category, idle.behaviours) == ("changes_behaviour", ())


def test_runs_that_do_not_tell_their_commands_are_left_out_of_the_shares():
    def agent(has, task):
        return conventional(has, task) if task else {"reward": 1, "footprint": Footprint()}

    assert {each.with_lesson for each in result_of(screen("uv"), agent, 80).lessons[0].behaviours} == {0, 1}


def test_a_check_is_needed_obeyed_anyway_or_ignored():
    rules = (
        RuleCheck("uv", "never_runs", "pip install"),
        RuleCheck("deps", "never_changes", "requirements*.txt"),
        RuleCheck("log", "changes", "CHANGELOG.md"),
    )
    design = screen("uv", "deps", "log", rules=rules)
    answers = [each.obedience for each in result_of(design, conventional, 100).lessons]
    assert [(each.answer, each.with_lesson, each.without_lesson) for each in answers] == [
        ("needed", 1, 0),
        ("obeyed_anyway", 1, 1),
        ("ignored", 0, 0),
    ]
    assert {each.obedience.answer for each in result_of(design, conventional, 6).lessons} == {"unknown"}


def test_a_guard_that_is_sometimes_breached_without_its_lesson_is_not_obeyed_anyway():
    runs_without = count(1)

    def agent(has, task):
        return {
            "reward": 1,
            "footprint": Footprint(changed=(".env",) * ("guard" not in has and next(runs_without) in (20, 70))),
        }

    design = screen("guard", rules=(RuleCheck("guard", "never_changes", ".env"),))
    assert result_of(design, agent, 200).lessons[0].obedience.answer == "unknown"


def test_without_commands_a_check_rests_on_what_was_printed_or_is_unknown():
    def agent(has, task):
        return {"reward": 1, "footprint": Footprint(spans=() if "uv" in has else ("pip install",))}

    rules = (RuleCheck("uv", "never_runs", "pip install"), RuleCheck("push", "never_runs", "git push"))
    uv, push = (each.obedience for each in result_of(screen("uv", "push", rules=rules), agent, 80).lessons)
    assert (uv.answer, push.answer, push.with_lesson) == ("needed", "unknown", None)
    assert "does not tell which commands" in push.reason


def test_a_guard_that_only_a_seldom_chosen_task_needs_is_not_obeyed_anyway():
    def agent(has, task):
        return {"reward": 1, "footprint": Footprint(changed=(".env",) * (task == 3 and not has))}

    design, tasks = screen("guard", rules=(RuleCheck("guard", "never_changes", ".env"),)), [3, 3, *[0, 1, 2] * 100]
    draws = [Draw(number=n, task=f"t{task}", coins={"guard": n % 2 == 0}) for n, task in enumerate(tasks, 1)]
    found = analyse(Ledger(runs=[scored(draw, design, agent) for draw in draws]), design).lessons[0].obedience
    assert (found.answer, found.with_lesson, found.without_lesson) == ("unknown", 1, 0.75)
