"""What a lesson's text names: code spans, commands and paths."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from textwrap import dedent
from typing import NamedTuple

from markdown_it import MarkdownIt

from lesson_pipeline.catalog.documents import without_comments
from lesson_pipeline.trial.lessons.loading import Tree

_MARKDOWN = MarkdownIt("commonmark").enable("table")
_SHELLS = frozenset({"sh", "bash", "zsh", "shell", "console"})
_PROGRAMS = (
    "bazel|black|bun|bundle|bunx|cargo|cmake|composer|conda|curl|deno|docker|dotnet|eslint|gh|git|go|gradle|grep|hatch"
    "|jest|just|kubectl|make|mix|mvn|mypy|node|nox|npm|npx|pip3?|pipx|pnpm|poetry|pre-commit|prettier|pyright|pytest"
    "|python3?|rake|rg|rm|rspec|ruff|swift|terraform|tox|tsc|uv|uvx|vitest|yarn|zig"
)
_COMMAND = re.compile(rf"(?:[A-Z_]+=\S+ +)*(?:(?:{_PROGRAMS})(?: |$)|\./\S+ |[a-z][\w./-]*(?: [\w./:-]+)* --?[a-z])")
_EXTENSIONS = (
    "c|cc|cfg|cpp|cs|css|go|h|html|ini|java|js|json|jsonc|jsx|kt|lock|md|mdx|mjs|php|proto|py|pyi|rb|rs|rst|sh|sql"
    "|swift|toml|ts|tsx|txt|xml|ya?ml|zig"
)
_PATH = re.compile(r"(?:\.{1,2}/)*\.?\w[\w.-]*(?:/[\w.-]+)*/?")
_LOOKS_LIKE_A_FILE = re.compile(rf".*\w(?:\.(?:{_EXTENSIONS})|/)")


class Mentions(NamedTuple):
    spans: tuple[str, ...]
    commands: tuple[str, ...]
    paths: tuple[str, ...]
    """From the workspace."""
    missing_paths: tuple[str, ...]
    """Those of `paths` that do not exist."""


class MentionReader:
    def __init__(self, tree: Tree) -> None:
        self._tree = tree
        self._by_name: defaultdict[str, list[str]] = defaultdict(list)
        for name in {
            *tree.names,
            *(folder for parent in {one.parent for one in tree.names} for folder in (parent, *parent.parents)),
        }:
            self._by_name[name.name].append(name.as_posix())

    def read(self, text: str, folder: Path) -> Mentions:
        """`folder` is where the text's relative paths start, if not in the workspace."""
        spans: list[str] = []
        commands: list[str] = []
        words: list[str] = []
        for token in _MARKDOWN.parse(without_comments(dedent(text))):
            if token.type in ("fence", "code_block"):
                commands += _commands_in(token.content, token.info)
            for child in token.children or ():
                if child.type == "code_inline":
                    spans.append(child.content.strip())
                elif child.type == "link_open":
                    words.append(str(child.attrs["href"]).partition("#")[0])
                elif child.type == "text":
                    words += [word.strip("(),;:\"'").rstrip(".") for word in child.content.split() if "/" in word]
        commands = [*filter(_COMMAND.match, spans), *commands]
        words += [*spans, *(word for command in commands for word in command.split() if "/" in word)]
        paths = dict(found for word in words if _PATH.fullmatch(word) for found in self._located(word, folder))
        missing = [path for path, exists in paths.items() if not exists]
        return Mentions(*(tuple(dict.fromkeys(filter(None, each))) for each in (spans, commands, paths, missing)))

    def _located(self, word: str, folder: Path) -> Iterator[tuple[str, bool]]:
        """The path that a word means, if any, and whether it exists. Rules often give only the end of a path."""
        tree = self._tree
        if "/" not in word and "." not in word and not os.path.isfile(tree.workspace / word):
            return
        for start in (folder, tree.workspace, tree.top):
            if os.path.lexists(start / word):
                yield tree.name(start / word).as_posix(), True
                return
        ends = [name for name in self._by_name.get(Path(word).name, ()) if name.endswith(f"/{Path(word)}")]
        if len(ends) == 1:
            yield ends[0], True
        elif not ends and _LOOKS_LIKE_A_FILE.fullmatch(word):
            yield Path(word).as_posix(), False


def _commands_in(code: str, language: str) -> Iterator[str]:
    lines = re.sub(r"\\\n\s*", "", code).split("\n")
    prompted = [line.strip()[2:] for line in lines if line.strip().startswith("$ ")]
    for line in prompted or lines:
        command = re.sub(r"(^|\s)#.*", "", line).strip()
        if prompted or language.strip() in _SHELLS or (not language and _COMMAND.match(command)):
            yield command
