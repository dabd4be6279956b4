import math
import re

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from lesson_pipeline.harness.matching import matcher
from lesson_pipeline.harness.matching.bm25 import invert, score_documents
from lesson_pipeline.harness.matching.index_cache import load_index
from lesson_pipeline.harness.matching.pattern_filter import could_match, fold, rarest_words, required_words


def matches(workspace, text, category=None, bm25_threshold=matcher.DEFAULT_BM25_THRESHOLD):
    found = matcher.match_lessons(load_index(workspace.path), text, category, bm25_threshold)
    return {match.lesson: match.matched_by for match in found}


@pytest.mark.parametrize(
    ("keyword", "text", "is_match"),
    [
        ("Git Push", "now GIT PUSH it", True),
        ("err", "a berry", True),
        ("git push", "git pull", False),
        ("a.b (c)", "axb c", False),
        ("Größe", "die größe", True),
        ("killed after * s", "Killed after 120 s", True),
        ("time*out", "timeout", True),
        ("*out*", "timeouts", True),
        ("git*push", "git then push", False),
        ("*", "anything", False),
    ],
)
def test_a_keyword_is_a_caseless_substring_whose_star_stays_within_a_word(workspace, keyword, text, is_match):
    workspace.add_lesson("x", keywords=[keyword])
    assert matches(workspace, text) == ({"x": [keyword]} if is_match else {})


def test_a_pattern_is_logged_as_written_and_not_as_it_matched(workspace):
    workspace.add_lesson("x", patterns=[r"token \w+", "absent"])
    assert matches(workspace, "my TOKEN hunter2") == {"x": [r"pattern:token \w+"]}


def test_only_active_lessons_and_skills_match(workspace):
    workspace.add_lesson("active", keywords=["git"])
    workspace.add_lesson("old", keywords=["git"], status="deprecated")
    workspace.add_lesson("archived/older", keywords=["git"])
    workspace.write("skills/deploy/SKILL.md", "---\nkeywords: [git]\n---\nSteps.")
    assert set(matches(workspace, "git")) == {"active", "skills/deploy"}


@pytest.mark.parametrize(("category", "expected"), [("CODE", {"any", "gated"}), ("triage", {"any"}), (None, {"any"})])
def test_session_categories_gate_a_lesson(workspace, category, expected):
    workspace.add_lesson("any", keywords=["git"])
    workspace.add_lesson("gated", match={"keywords": ["git"], "session_categories": ["Code"]})
    assert set(matches(workspace, "git", category)) == expected


def test_more_triggers_rank_first_and_bm25_alone_last(workspace):
    workspace.add_lesson("a", description="rotate expired signing certificates")
    workspace.add_lesson("b", keywords=["deploy"], description="one two three")
    workspace.add_lesson("c", keywords=["server", "staging"], description="four five")
    text = "deploy the staging server, and rotate its expired signing certificates"
    # Each lesson has four words, and `a` alone has the four that the text shares with it.
    assert list(matches(workspace, text).items()) == [
        ("c", ["server", "staging"]),
        ("b", ["deploy"]),
        ("a", ["bm25:4.00"]),
    ]
    assert "a" not in matches(workspace, text, bm25_threshold=4.5)


def test_common_words_do_not_match_a_lesson(workspace):
    workspace.add_lesson("x", description="Use this when you have to do it with care")
    assert matches(workspace, "use this when you have to do it with speed") == {}


def test_bm25_agrees_with_a_hand_calculation():
    documents = [["git", "git", "push", "force"], ["git"], ["uv"]]
    # Mean length 2. IDF: ln 1.6 for "git", ln(8/3) for "push". K1 (1 − B + B × length / 2): 2.1 and 0.75.
    first = math.log(1.6) * 4.4 / 4.1 + math.log(8 / 3) * 2.2 / 3.1
    second = math.log(1.6) * 2.2 / 1.75
    expected = [first / math.log(8 / 3), second / math.log(8 / 3), 0]
    assert score_documents(invert(documents), [4, 1, 1], {"git", "push"}) == pytest.approx(expected)
    four_times_too_long = {"git", "push", *map(str, range(198))}
    assert score_documents(invert(documents), [4, 1, 1], four_times_too_long) == pytest.approx(
        [score / 2 for score in expected]
    )


def test_a_huge_text_is_matched_at_both_ends(workspace):
    workspace.add_lesson("x", keywords=["start", "middle", "finish"])
    assert matches(workspace, ("." * 60_000).join(["start", "middle", "finish"])) == {"x": ["start", "finish"]}


def test_a_runaway_pattern_or_wildcard_is_given_up_and_the_rest_still_match(workspace, caplog):
    workspace.add_lesson("bad", keywords=["a*a*a*a*a*a*a*a*b"], patterns=["(a+)+$"])
    workspace.add_lesson("good", patterns=["a{3}"])
    assert matches(workspace, "a" * 200 + " b") == {"good": ["pattern:a{3}"]}
    assert caplog.text.count("bad.md: gave up on") == 2


def test_many_runaway_patterns_leave_only_plain_keywords(workspace, monkeypatch, caplog):
    monkeypatch.setattr(matcher, "PATTERN_CPU_SECONDS", 0.005)
    workspace.add_lesson("bad", patterns=[f"(a+)+$|x{number}" for number in range(50)])
    workspace.add_lesson("good", keywords=["aaa"])
    assert matches(workspace, "a" * 200 + "!") == {"good": ["aaa"]}
    assert caplog.text.count("gave up on") == matcher.MAX_RUNAWAY_PATTERNS


PATTERNS = st.recursive(
    st.sampled_from(
        [
            "a",
            "S",
            "i",
            "k",
            "ı",
            "σ",
            "日",
            ".",
            r"\b",
            "[as]",
            " ",
            "[]|(]",
            r"\(",
            r"\x61",
            "a*",
            "s{0,2}",
            "k+?",
            ",",
        ]
    ),
    lambda parts: st.builds(
        str.format,
        st.sampled_from(
            [
                "{}{}",
                "{}|{}",
                "({}|){}",
                "({})?{}",
                "{}(?#(){}",
                "({}|{})",
                "(?:{}|{}){{0,1}}",
                "({})+{}",
                "(?!{}){}",
                "(?-i:{}){}",
                "(?x:{}){}",
            ]
        ),
        parts,
        parts,
    ),
    max_leaves=5,
)


@settings(max_examples=300, deadline=None, derandomize=True, database=None)
@given(PATTERNS, st.text("aAsSſiIİıkKKσςΣ日 ", max_size=12))
@example("ski", "ſKİ")
def test_the_literal_test_never_rules_out_a_pattern_that_matches(pattern, text):
    requirements = required_words(pattern)
    is_possible = could_match(requirements, fold(text)) and any(
        word in fold(text) for word in rarest_words(requirements)
    )
    assert is_possible or not re.search(pattern, text, re.IGNORECASE)


def test_the_literal_test_needs_every_plain_word_of_one_alternative():
    requirements = required_words(r"\bGit\s+(-f )?(push|fetch)|rebase")
    assert [could_match(requirements, text) for text in ("push git", "git pull", "rebase")] == [True, False, True]


def test_the_hook_and_gptme_agree_on_what_fires(workspace):
    workspace.write("gptme.toml", '[lessons]\ndirs = ["lessons", "shared"]')
    workspace.write("skills/bake-bread/SKILL.md", "---\nname: bake-bread\n---\nKnead.")
    for name in (".gptme/lessons/local", "lessons/TEMPLATE", "lessons/archive/merge", "shared/tools/merge"):
        workspace.write(f"{name}.md", "---\nkeywords: [git]\n---\n")
    workspace.add_lesson("theirs", keywords=["git"], metadata={"harness": ["gptme"]})
    assert matches(workspace, "git, then bake bread") == {"local": ["git"], "skills/bake-bread": ["skill:bake-bread"]}


@pytest.mark.parametrize("tag", ["task-notification", "system-reminder", "ide_selection"])
def test_what_the_client_adds_to_a_prompt_is_not_matched(workspace, tag):
    workspace.add_lesson("x", keywords=["one", "two", "three"])
    assert matches(workspace, f"Hi <{tag}>\none</{tag}> two <{tag}><b>three</b></{tag}>") == {"x": ["two"]}
