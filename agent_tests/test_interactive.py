"""What only a person at a client's terminal can do, compared with what the model was sent."""

import pytest

from agent_tests.scripted_model import SILENCE, use
from agent_tests.terminal import Terminal

BOTH = ["manners", "pushing"]


@pytest.fixture
def start(project):
    project.add_lesson("pushing", keywords=["git push"])
    project.add_lesson("manners", always=True)
    terminals = []

    def open_terminal(rate, client="claude"):
        project.ours("lesson-hook", "setup", "--write", *(["--codex"] if client == "codex" else []))
        terminals.append(Terminal(project, rate, client))
        return terminals[-1]

    yield open_terminal
    for terminal in terminals:
        terminal.close()


def amounts_by_session(project):
    sessions = dict.fromkeys(row["session_id"] for row in project.rows("dropout"))
    latest = {row["session_id"]: row["grades"] for row in project.rows("outcomes")}
    return [latest.get(session, {}) for session in sessions]


def test_a_lesson_comes_again_with_a_prompt_that_was_taken_back(project, start):
    terminal = start(rate=0)
    assert terminal.start("First git push", SILENCE) == BOTH
    terminal.press("Escape")
    terminal.wait_until(lambda: "esc to interrupt" not in terminal.screen())
    assert terminal.ask("Second git push") == BOTH

    terminal.enter("/rewind")
    terminal.restore_last_prompt()
    assert terminal.ask("Third git push") == BOTH

    terminal.press("Escape Escape")
    terminal.restore_last_prompt()
    assert terminal.ask("Third git push") == BOTH

    assert terminal.ask("Nothing was taken back, git push") == BOTH
    assert (len(project.flips()), project.deliveries()) == (2, ["manners", *["pushing"] * 4])


def test_in_codex_too_and_the_replies_before_a_rewind_still_count(project, start):
    def rewind(last_answer):
        terminal.press("Escape")
        terminal.wait_for("esc again")
        terminal.press("Escape")
        terminal.wait_for("Browsing")
        terminal.press("Enter")
        terminal.wait_until(lambda: "Browsing" not in (screen := terminal.screen()) and last_answer not in screen)

    terminal = start(rate=0, client="codex")
    assert terminal.ask("To be rewound") == ["manners"]
    rewind("Answer number 1.")
    assert terminal.ask("Hello") == ["manners"]
    assert terminal.ask("First git push") == BOTH
    rewind("Answer number 3.")
    assert terminal.ask("Second git push") == BOTH
    terminal.quit()
    terminal.wait_until(lambda: [amounts.get("model_calls") for amounts in amounts_by_session(project)] == [4])


def test_a_withheld_lesson_that_the_user_shows_is_logged_as_delivered(project, start):
    terminal = start(rate=1)
    assert terminal.ask("Now git push") == []
    assert terminal.ask("See @lessons/pushing.md please") == ["pushing"]
    assert terminal.ask("cat lessons/manners.md | cat", as_shell_command=True) == BOTH
    terminal.quit()
    assert project.flips() == [(lesson, "withheld", 1) for lesson in BOTH]
    assert sorted(project.deliveries()) == BOTH


def test_opening_the_client_and_quitting_is_no_session(project, start):
    terminal = start(rate=0)
    terminal.wait_until(lambda: list(project.path.glob("state/lesson-hook/openings/*/*")))
    terminal.quit()
    assert project.rows("dropout") == project.rows("trajectories") == project.rows("outcomes") == []


def test_each_way_of_ending_gives_a_cost_and_no_tool_error(project, start):
    terminal = start(rate=0)
    terminal.ask("Before the branch")
    terminal.enter("/branch")
    terminal.wait_for("Branched")
    terminal.ask("In the branch")
    terminal.enter("/clear")
    terminal.wait_until(lambda: "Branched" not in terminal.screen())
    terminal.start("Something slow", [use("Bash", command="touch begun; sleep 60")])
    terminal.wait_until((project.path / "begun").exists)
    terminal.close()
    terminal.wait_until(lambda: ["cost_usd" in amounts for amounts in amounts_by_session(project)] == [True] * 3)
    assert [amounts["model_calls"] for amounts in amounts_by_session(project)] == [1, 1, 1]
    assert amounts_by_session(project)[-1].get("tool_error_rate", 0) == 0
