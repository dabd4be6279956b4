import pytest

from lesson_pipeline.catalog.files import read_lessons
from lesson_pipeline.catalog.patch import as_patch, write_edits
from lesson_pipeline.catalog.policy import MANIFEST
from lesson_pipeline.core.errors import PipelineError
from lesson_pipeline.weekly.applying.editing import prepare_edits
from lesson_pipeline.weekly.applying.published_advice import Advice, LessonStep
from lesson_pipeline_tests.weekly.linking.editing import git

BODY = "---\n# Title\n\nstatus: active, and `- git`\n"


def advice(agent, **actions):
    """What a run would advise that read the files as they are now."""
    files = {file.lesson: file for file in read_lessons([agent.path / "lessons"])}
    steps = [
        LessonStep(action, lesson, f"lessons/{lesson}.md", files[lesson].checksum, "git")
        for lesson, action in actions.items()
    ]
    return Advice(steps, list(files), MANIFEST, agent.path)


def edited(agent, **actions):
    return [edit.after.decode() for edit in prepare_edits(agent.path, advice(agent, **actions)).files.values()]


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("# Why\nstatus:   active  # since May\nz: 1\n", "# Why\nstatus:   archived  # since May\nz: 1\n"),
        ("metadata:\n    status: 'active'\n", "metadata:\n    status: 'archived'\n"),
        ("status:\nname: é😀\n", "status: archived\nname: é😀\n"),
        ("name: 😀\nstatus: active\n", "name: 😀\nstatus: archived\n"),
        ("match:\n  keywords: [a]\n# End\n", "match:\n  keywords: [a]\n# End\nstatus: archived\n"),
        ("description: |\n  status: active\n", "description: |\n  status: active\nstatus: archived\n"),
        ('{"name": "x"}\n', '{"status": "archived", "name": "x"}\n'),
        ("", "status: archived\n"),
    ],
)
def test_archiving_changes_the_status_and_nothing_else(agent, before, after):
    agent.write("lessons/x.md", f"---\n{before}{BODY}")
    assert edited(agent, x="archive") == [f"---\n{after}{BODY}"]


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("match:\n  keywords:\n    - Git\n    - git push # rare\n", "match:\n  keywords:\n    - git push # rare\n"),
        ("keywords:\n- a\n- 'git'  # broad\n", "keywords:\n- a\n# broad\n"),
        ('keywords: ["git", a,  b] # ours\n', "keywords: [a,  b] # ours\n"),
        ("keywords: [ a, git ]\n", "keywords: [ a ]\n"),
        ("keywords: [\n  git,\n  a,\n  GIT\n]\n", "keywords: [\n  a,\n]\n"),
        ("keywords: [\n  git, # broad\n  a\n]\n", "keywords: [\n  # broad\n  a\n]\n"),
        ("keywords: git\nmatch: {keywords: [git, a]}\n", "keywords: []\nmatch: {keywords: [a]}\n"),
        ("keywords:\n  - git\npatterns: [a]\n", "keywords:\npatterns: [a]\n"),
    ],
)
def test_dropping_a_keyword_keeps_the_others_and_all_comments(agent, before, after):
    agent.write("lessons/x.md", f"---\n{before}{BODY}")
    assert edited(agent, x="drop_keyword") == [f"---\n{after}{BODY}"]


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (None, "validated_core:\n  - x\n  - y\n"),
        ("# Ours\nexempt: [s]", "# Ours\nexempt: [s]\nvalidated_core:\n  - x\n  - y"),
        ("validated_core: # none\nexempt: [s]\n", "validated_core: # none\n  - x\n  - y\nexempt: [s]\n"),
        ("validated_core:\n- a # old\n\n# Safety\nz: 1\n", "validated_core:\n- a # old\n- x\n- y\n\n# Safety\nz: 1\n"),
        ("validated_core: []\n", "validated_core: [x, y]\n"),
        ("validated_core: a # one\n", "validated_core: [a, x, y] # one\n"),
        ("validated_core: [lessons/x.md]\n", "validated_core: [lessons/x.md, y]\n"),
        ('{"exempt": []}', '{"validated_core": ["x", "y"], "exempt": []}'),
    ],
)
def test_promotions_are_added_to_the_manifest_in_its_own_style(agent, before, after):
    agent.lesson("x")
    agent.lesson("y")
    if before:
        agent.write(MANIFEST, before)
    assert edited(agent, x="promote", y="promote") == [after]


def test_git_applies_the_patch_from_a_subfolder_with_the_same_result_as_writing(agent):
    saved = {
        "two words é": b"\xef\xbb\xbf---\r\nname: x\r\n---\r\nMixed\nends, and none here",
        'a"quote\tand tab': b"---\nstatus: active\n---\n\x0c\n",
    }
    for name, content in saved.items():
        agent.write(f"lessons/{name}.md", content)
    agent.write("notes/linked.md", "---\n---\n")
    (agent.path / "lessons/linked.md").symlink_to("../notes/linked.md")
    agent.lesson("good: one")
    actions = dict.fromkeys([*saved, "linked"], "archive") | {"good: one": "promote"}
    edits = list(prepare_edits(agent.path, advice(agent, **actions)).files.values())
    expected = [
        b"\xef\xbb\xbf---\r\nname: x\r\nstatus: archived\r\n---\r\nMixed\nends, and none here",
        b"---\nstatus: archived\n---\n\x0c\n",
        b"---\nstatus: archived\n---\n",
        b'validated_core:\n  - "good: one"\n',
    ]
    git(agent.path.parent, "init")
    patch = agent.write("../week.patch", as_patch(edits))
    git(agent.path, "apply", patch)
    assert [(agent.path / edit.path).read_bytes() for edit in edits] == expected
    git(agent.path, "apply", "--reverse", patch)
    write_edits(agent.path, edits)
    assert [(agent.path / edit.path).read_bytes() for edit in edits] == expected
    assert (agent.path / "lessons/linked.md").is_symlink()


def test_each_refusal_is_named_and_stops_all_edits(agent):
    for name in ("fine", "edited", "guard", "deleted", "locked"):
        agent.lesson(name)
    agent.write("../shared.md", "---\n---\n")
    (agent.path / "lessons/shared.md").symlink_to(agent.path.parent / "shared.md")
    agent.write("lessons/anchored.md", "---\nname: &word active\nstatus: *word\n---\n")
    agent.write("lessons/wide.md", "---\n---\n".encode("utf-16"))
    names = ("fine", "edited", "guard", "deleted", "shared", "anchored", "wide", "locked")
    advised = advice(agent, **dict.fromkeys(names, "archive"))
    agent.append("lessons/edited.md", "\n")
    agent.write(MANIFEST, "exempt: [guard]")
    (agent.path / "lessons/locked.md").chmod(0o444)
    (agent.path / "lessons/deleted.md").unlink()
    with pytest.raises(PipelineError) as refused:
        prepare_edits(agent.path, advised)
    causes = (
        "changed since the run",
        "is exempt",
        "No such file",
        "outside the workspace",
        "YAML anchor",
        "as UTF-8",
        "is read-only",
    )
    for name, cause, line in zip(names[1:], causes, str(refused.value).splitlines()[1:-1], strict=True):
        assert line.startswith(f"  {name}: ")
        assert cause in line


def test_what_is_done_already_and_a_lessons_only_keyword_are_left_alone(agent):
    agent.lesson("bad")
    agent.lesson("good")
    agent.lesson("broad", keywords=["git", "a"])
    agent.lesson("lone", keywords=["git"])
    advised = advice(agent, bad="archive", good="promote", broad="drop_keyword", lone="drop_keyword")
    write_edits(agent.path, list(prepare_edits(agent.path, advised).files.values()))
    again = prepare_edits(agent.path, advised)
    assert not again.files
    assert ["already" in sentence for sentence in again.sentences] == [True, True, True, False]
    assert "its only keyword" in again.sentences[-1]


def test_a_lesson_without_a_file_is_promoted_only_where_it_was_measured(agent, tmp_path_factory):
    advised = Advice([LessonStep("promote", "remote", None, None, None)], ["remote"], MANIFEST, agent.path)
    (edit,) = prepare_edits(agent.path, advised).files.values()
    assert edit.after == b"validated_core:\n  - remote\n"
    with pytest.raises(PipelineError, match="measured in another workspace"):
        prepare_edits(tmp_path_factory.mktemp("elsewhere"), advised)


def test_an_archival_is_undone_and_an_anchored_list_is_refused(agent):
    agent.write("lessons/x.md", f"---\nstatus: archived # in May\n{BODY}")
    assert edited(agent, x="unarchive") == [f"---\nstatus: active # in May\n{BODY}"]
    agent.write(MANIFEST, "validated_core: &core [a]\n")
    with pytest.raises(PipelineError, match="YAML anchor"):
        edited(agent, x="promote")
