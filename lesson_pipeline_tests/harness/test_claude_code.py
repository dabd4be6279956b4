import io
import json
import os
import random
import time

import pytest

from lesson_pipeline.harness.events import hook_events
from lesson_pipeline.harness.events import payload as reading
from lesson_pipeline.harness.events.hook_events import Event, parse_event
from lesson_pipeline.harness.events.payload import HookError, read_payload
from lesson_pipeline.harness.matching.matcher import Match
from lesson_pipeline.harness.matching.thompson import rank_by_thompson


def test_a_tool_call_is_matched_on_its_arguments_but_not_on_file_contents():
    arguments = {"file_path": "a.py", "content": "git push", "limit": 5, "description": "Save it"}
    event = parse_event(
        {"hook_event_name": "PreToolUse", "session_id": "s", "tool_name": "Write", "tool_input": arguments}
    )
    assert event == Event("PreToolUse", "s", "a.py\nSave it")


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "not JSON"),
        (b"\xff\x00", "not JSON"),
        (b"[" * 100_000, "not JSON"),
        (b" " * (16 * 2**20 + 1), "larger than the limit of 16 MiB"),
        (b"[]", "not a JSON object"),
    ],
    ids=["empty", "binary", "deep", "huge", "list"],
)
def test_junk_input_is_refused_with_its_cause(data, message):
    with pytest.raises(HookError, match=message):
        read_payload(io.BytesIO(data))


@pytest.mark.parametrize(
    ("name", "fields"), [("Stop", {}), ("UserPromptSubmit", {"prompt": 5}), ("PreToolUse", {"tool_input": None})]
)
def test_another_event_is_passed_over_with_a_warning(hook, caplog, name, fields):
    assert hook(name, **fields) == {"context": ""}
    assert "is not one of UserPromptSubmit" in caplog.text


def test_input_that_never_ends_is_given_up(monkeypatch):
    monkeypatch.setattr(reading, "INPUT_SECONDS", 0.05)
    reader, writer = os.pipe()
    with open(reader, "rb") as stream, open(writer, "wb"), pytest.raises(HookError, match="still open"):
        read_payload(stream)


def test_matching_that_never_ends_is_given_up_before_any_coin(workspace, monkeypatch):
    monkeypatch.setattr(reading, "MATCH_SECONDS", 0.05)
    monkeypatch.setattr(hook_events, "load_index", lambda _: time.sleep(60))
    with pytest.raises(HookError, match="took over"):
        workspace.send("git")
    assert workspace.rows("dropout") == []


def test_a_lesson_is_injected_once_a_session(workspace, set_epsilon):
    set_epsilon(0)
    workspace.add_lesson("git", keywords=["git"])
    contexts = [workspace.send("git", session_id) for session_id in ("session-1", "session-1", "session-2")]
    assert [bool(context) for context in contexts] == [True, False, True]


@pytest.mark.parametrize("epsilon", [0, 0.5, 1])
def test_the_coins_never_change_which_lessons_get_a_coin(workspace, set_epsilon, epsilon):
    set_epsilon(epsilon)
    for name in "abcdefghij":
        workspace.add_lesson(name, keywords=["git"])
    events = ("UserPromptSubmit", "PreToolUse", "PreToolUse", "UserPromptSubmit")
    contexts = [workspace.send("git", event=event) or "" for event in events]

    assert ["".join(sorted(kept + withheld)) for kept, withheld in workspace.arms()] == ["abcde", "fgh", "ij", ""]
    shown = [[name for name in "abcdefghij" if f"Body of {name}." in context] for context in contexts]
    assert shown == [kept for kept, _ in workspace.arms()]


@pytest.mark.parametrize("epsilon", [0, 1])
def test_the_character_budget_is_spent_before_the_coin(workspace, set_epsilon, epsilon):
    set_epsilon(epsilon)
    for name, length in {"a": 6000, "b": 6000, "c": 3000}.items():
        workspace.add_lesson(name, "x" * length, keywords=["git"])
    workspace.send("git")
    workspace.send("git")
    assert [kept + withheld for kept, withheld in workspace.arms()] == [["a", "c"], ["b"]]


@pytest.mark.parametrize("body", ["x" * 10_000, "🙂" * 6000, "x" + "🙂" * 6000], ids=["ASCII", "emoji", "offset emoji"])
def test_a_lesson_too_long_to_fit_is_shortened_with_its_path(workspace, set_epsilon, body):
    set_epsilon(0)
    path = workspace.add_lesson("long", body, keywords=["git"])
    context = workspace.send("git")
    assert len(context.encode("utf-16-le")) // 2 in (9999, 10_000)
    assert context.endswith(f"{body[-1]}\n\n[Shortened. The whole lesson is in {path}]")


@pytest.mark.parametrize(("own", "logged"), [("code", "code"), ("", "triage")])
def test_the_category_comes_from_the_environment(workspace, monkeypatch, own, logged):
    monkeypatch.setenv("LESSON_SESSION_CATEGORY", own)
    monkeypatch.setenv("CASCADE_CATEGORY", "triage")
    workspace.send("hello")
    assert workspace.rows("dropout")[0]["category"] == logged


def test_no_word_of_a_prompt_reaches_the_disk(workspace, set_epsilon):
    set_epsilon(0)
    workspace.add_lesson("x", keywords=["key *"], patterns=[r"key \w+"])
    assert workspace.send("my key hunter2")
    assert [path for path in workspace.path.rglob("*") if path.is_file() and b"hunter2" in path.read_bytes()] == []


def write_results(workspace, **posteriors):
    results = [{"lesson": name, "shrunk_delta": mean, "shrunk_sd": sd} for name, (mean, sd) in posteriors.items()]
    return workspace.write("loo-results.json", json.dumps({"meta": {}, "results": results}))


def test_thompson_sampling_decides_who_gets_a_coin(workspace, set_epsilon):
    set_epsilon(1)
    for name in "abcd":
        workspace.add_lesson(name, keywords=["git"])
    results = write_results(workspace, a=(-0.1, 0), b=(0, 0), c=(0.1, 0), d=(0.2, 0))
    workspace.send("git", event="PreToolUse", thompson_results=results)
    assert workspace.arms() == [([], ["d", "c", "b"])]


@pytest.mark.parametrize(
    ("rival", "share"),
    [
        ((0, 0.04), 0.7881),  # Φ(0.04 / √(0.03² + 0.04²)) = Φ(0.8)
        ((None, None), 0.7536),  # The prior's spread is √(0.04² + 0.03²) = 0.05, and Φ(0.04 / √(0.03² + 0.05²)).
    ],
)
def test_a_lesson_ranks_first_as_often_as_it_is_likely_to_be_best(workspace, rival, share):
    random.seed(0)
    results = write_results(workspace, good=(0.04, 0.03), rival=rival)
    matches = [Match("rival", []), Match("good", [])]
    wins = sum(rank_by_thompson(matches, results, workspace.path)[0].lesson == "good" for _ in range(5000))
    assert wins / 5000 == pytest.approx(share, abs=0.018)  # Three standard errors.


@pytest.mark.parametrize("content", [None, "{", "[]", '{"results": [1, {"lesson": "b", "shrunk_delta": null}]}'])
def test_without_usable_results_the_order_stays(workspace, content):
    results = workspace.write("results.json", content) if content else workspace.path / "absent.json"
    matches = [Match(name, []) for name in "abcdefgh"]
    assert rank_by_thompson(matches, results, workspace.path) == matches


@pytest.mark.parametrize("metric", ["tokens", "bugs"])
def test_thompson_sampling_puts_the_best_first_whichever_way_a_metric_runs_and_in_any_unit(workspace, metric):
    workspace.write("lesson-pipeline.toml", '[metrics.bugs]\nbetter = "lower"')
    # In units of their metric's spread, the gains are 1.34, 1, 0.45 and -1.
    effects = {"wastes": (metric, 900), "saves": (metric, -900), "helps": ("reward", 0.3), "little": ("reward", 0.1)}
    rows = [
        {"lesson": lesson, "metric": name, "shrunk_delta": delta, "shrunk_sd": 0}
        for lesson, (name, delta) in effects.items()
    ]
    results = workspace.write("results.json", json.dumps({"results": rows}))
    ranked = rank_by_thompson([Match(lesson, []) for lesson in effects], results, workspace.path)
    assert [match.lesson for match in ranked] == ["helps", "saves", "little", "wastes"]


@pytest.mark.parametrize(("written", "given"), [("\u00a0", " "), (" ", "\u00a0")])
def test_a_no_break_space_is_a_space_in_a_category_or_a_keyword(workspace, set_epsilon, monkeypatch, written, given):
    set_epsilon(0)
    match = {"keywords": [f"git{written}push"], "session_categories": [f"code{written}review"]}
    workspace.add_lesson("git", "Pull first.", match=match)
    monkeypatch.setenv("LESSON_SESSION_CATEGORY", f"Code{given}review")
    assert "Pull first." in workspace.send(f"git{given}push")


def test_a_rule_that_a_typo_has_broken_is_named_once_a_session(workspace, hook):
    workspace.write("lessons/claude/style.md", "---\nmatch: {always: true\n---\nWrite plainly.")
    assert "invalid lesson claude/style;" in hook("SessionStart", source="startup")["systemMessage"]
    assert "systemMessage" not in hook("UserPromptSubmit", prompt="Hello")
