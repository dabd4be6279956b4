import shutil
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from lesson_pipeline.catalog.policy import MANIFEST
from lesson_pipeline.harness.log_files import open_log
from lesson_pipeline.harness.matching import index_builder, index_cache
from lesson_pipeline.harness.matching.index_cache import load_index
from lesson_pipeline.harness.places import INDEX_CACHE, INDEX_LOCK


def keywords(path):
    return {lesson.id: lesson.keywords for lesson in load_index(path).lessons}


@pytest.fixture
def cached(workspace):
    workspace.add_lesson("tools/git", keywords=["old"])
    (workspace.path / "lessons/linked").symlink_to("../vendor")
    while not (workspace.path / INDEX_CACHE).exists():
        time.sleep(index_cache.SETTLE_NANOSECONDS / 1e9)
        load_index(workspace.path)
    return workspace


def test_a_current_cache_is_used_without_reading_a_lesson(cached, monkeypatch):
    monkeypatch.delattr(index_builder, "build_index")
    assert keywords(cached.path) == {"tools/git": ["old"]}


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("lessons/tools/git.md", {"tools/git": ["new"]}),
        ("lessons/tools/more/uv.md", {"tools/git": ["old"], "tools/more/uv": ["new"]}),
        ("skills/deploy/SKILL.md", {"tools/git": ["old"], "skills/deploy": ["new"]}),
        ("vendor/uv.md", {"tools/git": ["old"], "linked/uv": ["new"]}),
    ],
)
def test_an_edited_or_new_lesson_is_noticed(cached, name, expected):
    cached.write(name, '---\n{"keywords": ["new"]}\n---\nBody of tools/git.')
    assert keywords(cached.path) == expected


def test_of_parallel_calls_after_an_edit_one_reads_the_files(cached, monkeypatch):
    builds, build = [], index_builder.build_index
    monkeypatch.setattr(index_builder, "build_index", lambda root: builds.append(time.sleep(0.05)) or build(root))
    monkeypatch.setattr(index_cache, "SETTLE_NANOSECONDS", 0)
    cached.add_lesson("tools/git", keywords=["newer"])
    with ThreadPoolExecutor(10) as pool:
        assert list(pool.map(keywords, [cached.path] * 10)) == [{"tools/git": ["newer"]}] * 10
    assert len(builds) == 1


def test_during_a_slow_rebuild_the_old_cache_serves_unless_the_policy_has_changed(cached, monkeypatch):
    for name in ("WAIT_SECONDS_WITH_CACHE", "WAIT_SECONDS_WITHOUT_CACHE"):
        monkeypatch.setattr(index_cache, name, 0.01)
    cached.add_lesson("tools/git", keywords=["newer"])
    with open_log(cached.path / INDEX_LOCK):
        assert keywords(cached.path) == {"tools/git": ["old"]}
        cached.write(MANIFEST, "exempt: [git]")
        assert load_index(cached.path).policy.class_of("tools/git") == "exempt"


def test_new_settings_and_variables_are_noticed(cached, monkeypatch):
    cached.write("extra/uv.md", "---\nkeywords: [uv]\n---\n")
    monkeypatch.setenv("GPTME_LESSONS_EXTRA_DIRS", str(cached.path / "extra"))
    assert keywords(cached.path) == {"tools/git": ["old"], "uv": ["uv"]}
    cached.write("lesson-pipeline.toml", '[inputs]\nlesson_dirs = ["extra"]')
    assert keywords(cached.path) == {"uv": ["uv"]}


def test_a_deleted_lesson_is_noticed(cached):
    (cached.path / "lessons/tools/git.md").unlink()
    assert keywords(cached.path) == {}


def test_new_lesson_folders_are_noticed(cached):
    cached.write("gptme.toml", '[lessons]\ndirs = ["lessons/tools"]')
    assert keywords(cached.path) == {"git": ["old"]}


def test_a_new_manifest_is_noticed(cached):
    cached.write(MANIFEST, "exempt: [git]")
    assert load_index(cached.path).policy.class_of("tools/git") == "exempt"


def test_a_file_that_has_only_just_changed_is_not_cached(workspace, monkeypatch):
    monkeypatch.setattr(index_cache, "SETTLE_NANOSECONDS", 3600 * 10**9)
    workspace.add_lesson("git", keywords=["new"])
    assert keywords(workspace.path) == {"git": ["new"]}
    assert not (workspace.path / INDEX_CACHE).exists()


def test_a_copied_workspace_does_not_use_the_original_cache(cached, tmp_path):
    copy = shutil.copytree(cached.path, tmp_path / "copy", symlinks=True)
    assert [lesson.path for lesson in load_index(copy).lessons] == [str(copy / "lessons/tools/git.md")]


@pytest.mark.parametrize("damage", [lambda data: data[:-9], lambda data: data[:-20] + b"odd" + data[-17:], bytes.upper])
def test_a_damaged_cache_does_not_matter(cached, damage):
    cache = cached.path / INDEX_CACHE
    cache.write_bytes(damage(cache.read_bytes()))
    assert keywords(cached.path) == {"tools/git": ["old"]}


def test_an_unwritable_cache_does_not_matter(cached):
    (cached.path / INDEX_CACHE).unlink()
    (cached.path / INDEX_CACHE).mkdir()
    assert keywords(cached.path) == {"tools/git": ["old"]}
    assert list(cached.path.rglob("*.tmp")) == []
