import pytest

from lesson_pipeline.core.paths import hide_home


@pytest.mark.parametrize(
    ("text", "hidden"),
    [
        ("/home/bob/agent/log.jsonl", "~/agent/log.jsonl"),
        ("Cannot read '/Users/ada.l/x' or /home/bob.", "Cannot read '~/x' or ~."),
        (r"C:\Users\Ada Lovelace\.codex\1.jsonl", r"~\.codex\1.jsonl"),
        ("/mnt/c/Users/ada/x and /root/y", "~/x and ~/y"),
        ("/nfs/people/me/agent, not /nfs/people/meg/agent", "~/agent, not /nfs/people/meg/agent"),
        ("/home/bob-k/.claude/projects/-home-bob-k-app/1.jsonl", "~/.claude/projects/*-app/1.jsonl"),
    ],
)
def test_every_home_folder_is_hidden(monkeypatch, text, hidden):
    monkeypatch.setenv("HOME", "/nfs/people/me")
    assert (hide_home(text), hide_home(hidden)) == (hidden, hidden)


@pytest.mark.parametrize("text", ["lessons/home/rules.md", "https://a.example/home/page", "/rooted/x", "/srv/root/x"])
def test_other_paths_are_left_alone_even_if_the_home_folder_is_the_root(monkeypatch, text):
    monkeypatch.setenv("HOME", "/")
    assert hide_home(text) == text
