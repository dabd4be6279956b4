import codecs
import os
import subprocess
import sys

import pytest

from lesson_pipeline.catalog import yaml_edits
from lesson_pipeline.catalog.documents import MAX_BYTES, DocumentError, without_comments
from lesson_pipeline.catalog.files import LessonFile, read_lessons
from lesson_pipeline.catalog.ids import LessonIds
from lesson_pipeline.catalog.inventory import take_inventory
from lesson_pipeline.catalog.policy import Policy, read_policy
from lesson_pipeline.settings.loading import load_settings

PLAIN = "---\nmatch:\n  keywords: [café]\n---\n# Title\n\nBody.\n"


def write(path, content=PLAIN):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def read_one(folder, content):
    write(folder / "x.md", content)
    [lesson] = read_lessons([folder])
    return lesson


def statuses(*folders, skills=()):
    return {lesson.lesson: lesson.status for lesson in read_lessons(folders, skills)}


def test_every_documented_key_is_read(tmp_path):
    lesson = read_one(
        tmp_path,
        """---
status: Automated
description: About git.
keywords: top level
match:
  keywords: [Git Push, "force *", top level]
  patterns: ['rebase\\s+-i']
  session_categories: [Code]
target_grade: [harm, Alignment]
confound_note: Fires on failures.
unknown_key: ignored
---
# Push with care

Body.
""",
    )
    assert lesson == LessonFile(
        lesson="x",
        path=tmp_path / "x.md",
        status="automated",
        title="Push with care",
        description="About git.",
        body="# Push with care\n\nBody.",
        keywords=("top level", "Git Push", "force *"),
        patterns=(r"rebase\s+-i",),
        session_categories=("code",),
        target_grades=("harm", "alignment"),
        confound_note="Fires on failures.",
    )


@pytest.mark.parametrize(
    ("front_matter", "keywords"),
    [
        ("match:\n  keywords: one phrase\n", ("one phrase",)),
        ("match:\n  keywords:\n", ()),
        ("match:\n", ()),
        ("keywords: [~, 'null', !!python/name:os.getcwd a]\n", ("null", "a")),
        ("", ()),
        ("keywords: [no, 404, 1.10, 0272, 2026-01-01]\n", ("no", "404", "1.10", "0272", "2026-01-01")),
        ("shared: &shared {keywords: [a]}\nmatch: {<<: *shared}\n", ("a",)),
    ],
)
def test_a_list_may_be_one_string_or_null_and_its_items_stay_text(tmp_path, front_matter, keywords):
    lesson = read_one(tmp_path, f"---\n{front_matter}---\nBody.")
    assert (lesson.keywords, lesson.problem) == (keywords, None)


@pytest.mark.parametrize(
    "content",
    [codecs.BOM_UTF8 + PLAIN.encode(), PLAIN.encode("utf-16"), PLAIN.replace("\n", "\r\n"), "\n" + PLAIN.rstrip()],
    ids=["byte-order mark", "UTF-16", "CRLF", "blank line and no final line end"],
)
def test_ordinary_variation_reads_like_a_clean_file(tmp_path, content):
    assert read_one(tmp_path, content) == read_one(tmp_path, PLAIN)


def test_status_comes_from_the_key_the_metadata_or_an_archive_folder(tmp_path):
    write(tmp_path / "a.md")
    write(tmp_path / "b.md", "---\nmetadata:\n  status: deprecated\n---\n")
    write(tmp_path / "archive/c.md", "---\nstatus: active\n---\n")
    write(tmp_path / "tools/archived/d.md")
    assert statuses(tmp_path) == {
        "a": "active",
        "b": "deprecated",
        "archive/c": "archived",
        "tools/archived/d": "archived",
    }


def test_the_first_folder_wins_even_when_its_copy_is_inactive(tmp_path):
    write(tmp_path / "own/tools/x.md", "---\nstatus: deprecated\n---\n")
    write(tmp_path / "shared/tools/x.md")
    write(tmp_path / "shared/tools/y.md")
    found = statuses(tmp_path / "absent", tmp_path / "own", tmp_path / "shared")
    assert found == {"tools/x": "deprecated", "tools/y": "active"}


def test_readmes_tool_folders_and_link_loops_are_skipped(tmp_path):
    for name in ("x.md", "README.md", "notes.txt", "node_modules/a.md", ".git/b.md", "tools/.venv/c.md"):
        write(tmp_path / name)
    (tmp_path / "tools/loop").symlink_to(tmp_path)
    assert list(statuses(tmp_path)) == ["x"]


def test_a_skill_is_named_for_its_folder_and_its_other_files_are_not_lessons(tmp_path):
    write(tmp_path / "skills/deploy/SKILL.md", "---\nname: Deploy\ndescription: Ship it.\n---\nSteps.")
    write(tmp_path / "skills/deploy/reference.md")
    write(tmp_path / "skills/overview.md")
    [skill] = read_lessons([], [tmp_path / "skills"])
    assert (skill.lesson, skill.title, skill.description) == ("skills/deploy", "Deploy", "Ship it.")


@pytest.mark.parametrize(
    ("content", "problem"),
    [
        ("# Only a body", "no front matter"),
        ("---\nstatus: active\n", "no front matter"),
        ("---\nstatus: active\nmatch: a: b\n---\n", "bad YAML on line 3"),
        ("---\n- a list\n---\n", "expected `key: value`"),
        ("---\nx: \0\n---\n", "bad YAML"),
        (b"---\n\x81\n---\n", "not valid UTF-8 at byte 4"),
    ],
)
def test_a_bad_file_is_reported_and_its_neighbours_still_load(tmp_path, content, problem):
    write(tmp_path / "bad.md", content)
    write(tmp_path / "good.md")
    bad, good = read_lessons([tmp_path])
    assert problem in bad.problem
    assert good.keywords == ("café",)


def test_a_dangling_link_and_a_pipe_are_reported(tmp_path):
    (tmp_path / "link.md").symlink_to("gone.md")
    os.mkfifo(tmp_path / "pipe.md")
    problems = [lesson.problem for lesson in read_lessons([tmp_path])]
    assert problems == ["a link to a file that does not exist", "not a regular file"]


def multiplying(first, next_level):
    levels = (f"a{level}: &a{level} " + next_level % ", ".join([f"*a{level - 1}"] * 9) for level in range(1, 40))
    return "\n".join([f"a0: &a0 {first}", *levels])


COSTLY_FRONT_MATTER = {
    "alias bomb": (multiplying("[x]", "[%s]"), "expands to more than"),
    "merge-key bomb": (multiplying("{k: v}", "{<<: [%s]}"), "expands to more than"),
    "aliases of a long string": (f"a: &a {'x' * 500_000}\nkeywords: [{'*a, ' * 50_000}]", "expands to more than"),
    "merge of itself": (f"a: &a {{k: v, <<: [{'*a, ' * 40}]}}", "refers to itself"),
    "deep brackets": ("a: " + "[" * 1_000_000, "nest"),  # Newer parsers refuse it first, in their own words.
    "101 levels": ("a: " + "[" * 100 + "]" * 100, "nested deeper than the limit of 100"),
    "deep blocks": ("a:\n" + "- " * 500_000, "nested deeper than the limit of 100"),
    "long chain of merges": (
        "l: [&a0 {}" + "".join(f", &a{n + 1} {{<<: *a{n}}}" for n in range(20_000)) + "]\n<<: *a20000",
        "expands to more than",
    ),
    "many values": ("keywords: [" + "a," * 500_000 + "]", "expands to more than"),
    "base-60 number": ("a: !!float " + "1:" * 500_000 + "1", "None"),
    "over 1 MiB": ("a: " + "x" * MAX_BYTES, "larger than the limit of 1 MiB"),
    "exactly 1 MiB": ("a: " + "x" * (MAX_BYTES - len("---\na: \n---\n")), "None"),
}
READ_WITHIN_LIMITS = """
import pathlib, resource, sys
resource.setrlimit(resource.RLIMIT_AS, (300 << 20, 300 << 20))
from lesson_pipeline.catalog.files import read_lessons
print(read_lessons([pathlib.Path(sys.argv[1])])[0].problem)
"""


@pytest.mark.parametrize(("front_matter", "problem"), COSTLY_FRONT_MATTER.values(), ids=COSTLY_FRONT_MATTER)
def test_a_costly_file_is_settled_within_bounded_time_and_memory(tmp_path, front_matter, problem):
    write(tmp_path / "x.md", f"---\n{front_matter}\n---\n")
    command = [sys.executable, "-c", READ_WITHIN_LIMITS, tmp_path]
    assert problem in subprocess.run(command, capture_output=True, text=True, timeout=15, check=True).stdout


def test_an_earlier_folder_shadows_a_name_and_a_template_is_never_active(tmp_path):
    for name in ("own/archive/merge", "own/a/x", "own/b/x", "own/TEMPLATE", "own/pr-template", "shared/tools/merge"):
        write(tmp_path / f"{name}.md")
    assert statuses(tmp_path / "own", tmp_path / "shared") == {
        "a/x": "active",
        "b/x": "active",
        "archive/merge": "archived",
        "pr-template": "template",
        "tools/merge": "shadowed",
    }


def test_the_folders_are_gptmes_own_and_the_named_ones_unless_the_settings_list_them(tmp_path, monkeypatch):
    def inventory(*lesson_dirs):
        return take_inventory(tmp_path, "gptme.toml", lesson_dirs, ["skills"])

    assert inventory() == (("lessons", ".gptme/lessons"), ("skills", ".gptme/skills"), ("lessons",), (), None)
    write(tmp_path / "gptme.toml", 'files = "B.md"\n[lessons]\ndirs = ["shared"]\n[prompt]\nfiles = ["A.md"]')
    monkeypatch.setenv("GPTME_LESSONS_EXTRA_DIRS", "/a:/b")
    assert inventory().lesson_folders == ("lessons", ".gptme/lessons", "/a", "/b", "shared")
    assert inventory().prompt_files == ("A.md", "B.md")
    assert inventory("rules").lesson_folders == ("rules",)
    write(tmp_path / "gptme.toml", "[lessons\n")
    assert inventory().problem.startswith("gptme.toml: bad TOML")


def test_gptmes_variables_fill_in_what_the_settings_leave_out(tmp_path, monkeypatch):
    monkeypatch.setenv("LESSON_DROPOUT_LOG_DIR", "flips")
    monkeypatch.setenv("LESSON_POLICY_MANIFEST_PATH", "theirs.yaml")
    monkeypatch.setenv("LESSON_DROPOUT_EPSILON_VALIDATED_CORE", "0.1")
    write(tmp_path / "lesson-pipeline.toml", '[inputs]\npolicy_manifest = "ours.yaml"')
    settings = load_settings(tmp_path, None)
    assert (settings.inputs.dropout_dir, settings.inputs.policy_manifest) == ("flips", "ours.yaml")
    assert settings.linking.validated_core_epsilon == 0.1


def test_a_bare_name_in_the_manifest_covers_every_lesson_of_that_name():
    lessons = ["a/x", "b/x", "a/y", "b/y"]
    policy = Policy(exempt=["x"], validated_core=["a/x", "lessons/a/y.md"]).resolved(LessonIds(lessons).resolve)
    assert [policy.class_of(lesson) for lesson in lessons] == ["exempt", "exempt", "validated_core", None]


def test_the_policy_comes_from_the_manifest_or_is_empty(tmp_path):
    path = tmp_path / "manifest.yaml"
    assert read_policy(path) == Policy()
    write(path, "version: 1\nexempt: tools/x\nvalidated_core: [tools/y, 0272]")
    assert read_policy(path) == Policy(("tools/x",), ("tools/y", "0272"))


@pytest.mark.parametrize("content", ["exempt: [", "exempt: {tools/x: yes}", "exempt: [{path: tools/x}]", "- tools/x"])
def test_a_manifest_that_could_hide_an_exempt_lesson_is_an_error(tmp_path, content):
    with pytest.raises(DocumentError, match=r"bad YAML|must be a list"):
        read_policy(write(tmp_path / "manifest.yaml", content))


@pytest.mark.parametrize(
    "spelling",
    [
        "tools/x",
        "/any/root/lessons/tools/x.md",
        "lessons/tools/x.md",
        "gptme-contrib/lessons/tools/x.md",
        "tools/x.md",
        "lessons\\tools\\x.md",
        "x",
        "lessons/workflow/x.md",
        "lessons/archived/x.md",
    ],
)
def test_every_spelling_of_a_lesson_has_one_id(spelling):
    assert LessonIds(["tools/x", "tools/y"]).resolve(spelling) == "tools/x"


@pytest.mark.parametrize("spelling", ["SKILL:deploy", "/root/skills/deploy/SKILL.md", "deploy/SKILL", "skills/deploy"])
def test_every_spelling_of_a_skill_has_one_id(spelling):
    assert LessonIds(["skills/deploy", "tools/deploy"]).resolve(spelling) == "skills/deploy"


def test_two_files_stay_two_lessons_and_their_bare_name_stays_apart():
    ids = LessonIds(["tools/x", "workflow/x"])
    assert [ids.resolve(name) for name in ("tools/x.md", "lessons/workflow/x.md", "x")] == [
        "tools/x",
        "workflow/x",
        "x",
    ]
    assert ids.namesakes("x") == ["tools/x", "workflow/x"]


def test_an_id_resolves_to_itself_even_below_a_folder_named_lessons():
    assert LessonIds(["x", "meta/lessons/x"]).resolve("meta/lessons/x") == "meta/lessons/x"


def test_a_configured_folder_is_not_part_of_the_id():
    assert LessonIds([], ["knowledge/notes"]).resolve("/agent/knowledge/notes/a/b/x.md") == "a/b/x"


def test_without_files_a_bare_or_archived_name_joins_its_only_namesake():
    ids = LessonIds([]).resolve_all(["lessons/tools/x.md", "x", "lessons/archived/x.md", "a/y", "b/y", "y"])
    assert list(ids.values()) == ["tools/x", "tools/x", "tools/x", "a/y", "b/y", "y"]


@pytest.mark.parametrize("text", ["keywords: &both [a, b]\nother: *both\n", "other: &both\n  - a\nkeywords: *both\n"])
def test_a_list_with_an_anchor_is_not_edited(text):
    with pytest.raises(DocumentError, match="anchor"):
        yaml_edits.add_item(text, "keywords", "c")
    with pytest.raises(DocumentError, match="anchor"):
        yaml_edits.remove_item(text, "match", "keywords", "a")


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("One.\n\n<!-- Old\nrule. -->\n\nTwo.<!-- x -->", "One.\n\nTwo."),
        ("<!-- x -->Write `<!-- y -->`.", "Write `<!-- y -->`."),
        ("```\n<!-- y -->\n```\n<!-- never closed", "```\n<!-- y -->\n```\n<!-- never closed"),
    ],
)
def test_comments_are_left_out_unless_they_are_code(text, shown):
    assert without_comments(text) == shown
