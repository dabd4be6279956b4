"""The other side of a comparison with a commit: its instructions, with today's text of each lesson that is held."""

import os
from collections.abc import Collection, Iterator, Sequence
from difflib import SequenceMatcher, get_close_matches
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from lesson_pipeline.catalog.saved_text import SavedText
from lesson_pipeline.core.errors import UsageError
from lesson_pipeline.core.git import GitError, git, listed
from lesson_pipeline.trial.file_sets import File, Files, is_among, read_files
from lesson_pipeline.trial.lessons.finding import FoundLesson
from lesson_pipeline.trial.lessons.instruction_file import InstructionFile, without_item_mark
from lesson_pipeline.trial.lessons.loading import Places, Tree
from lesson_pipeline.trial.lessons.parts import Part
from lesson_pipeline.trial.lessons.reading import Instructions

NO_LESSONS = "none"
_LIKENESS = 0.6
"""From which two paragraphs count as wordings of one rule."""


class Side(NamedTuple):
    found: Instructions
    lessons: Sequence[FoundLesson]

    def held_leaves(self, other: "Side") -> set[Part]:
        """But for those that have only moved to another file: each side keeps them where its client finds them."""
        found, unmoved = self.found, set(other.found.wordings.values())
        loaded = {said for file in other.found.documents if file.is_loaded for said in file.wordings.values()}
        leaves = {leaf for lesson in self.lessons if lesson.held_because for leaf in lesson.leaves}
        return {leaf for leaf in leaves if found.wordings[leaf] in unmoved or found.wordings[leaf][1] not in loaded}

    @property
    def held_names(self) -> set[Path]:
        """Of the skills, lesson files and rule files that are held as a whole."""
        held = [lesson for lesson in self.lessons if lesson.held_because]
        paths = [path for lesson in held if lesson.whole for path in lesson.whole.paths]
        leaves = {leaf for lesson in held for leaf in lesson.leaves}
        rules = [file for file in self.found.documents if file.source.is_rule and file.wordings]
        paths += [file.path for file in rules if leaves.issuperset(file.wordings)]
        return set(map(self.found.tree.name, paths))


class _Block(NamedTuple):
    """A leaf, or some lines of a frame."""

    text: str
    follows_blank_line: bool
    is_held: bool
    is_heading: bool

    @property
    def said(self) -> str:
        return " ".join(without_item_mark(self.text).split())


def check_out(tree: Tree, ref: str, folder: Path) -> tuple[str, Tree]:
    """Write the workspace as it was at `ref` into `folder`, through an index of our own. Returns the commit too."""
    workspace, below = tree.workspace, tree.workspace.relative_to(tree.top)
    try:
        commit = git(workspace, "rev-parse", "--verify", "--end-of-options", f"{ref}^{{commit}}").decode().strip()
        own = git(workspace, "rev-parse", "--verify", f"{commit}:./").decode().strip()
        repository = Path(os.fsdecode(git(workspace, "rev-parse", "--show-toplevel").rstrip(b"\n")))
    except GitError as error:
        raise UsageError(
            f"--against {ref}: {workspace} is in no such commit. Give a commit, branch or tag of its git repository, "
            f"or `{NO_LESSONS}`. In a shallow clone, fetch it first."
        ) from error
    (folder / below).mkdir(parents=True)
    variables = {"GIT_INDEX_FILE": str(folder.with_name("index")), "GIT_LFS_SKIP_SMUDGE": "1"}
    own_index = ("-c", "core.splitIndex=false", "-c", f"core.hooksPath={os.devnull}")
    top = commit if below.parts else own
    git(repository, *own_index, "read-tree", "--no-sparse-checkout", top, variables=variables)
    names = [
        name
        for name in listed(repository, "ls-tree", "-r", "--name-only", top)
        if name.is_relative_to(below) or name.suffix == ".md" or Places().holds_instructions(name)
    ]
    words = ("checkout-index", "-z", "--stdin", f"--prefix={folder}/")
    git(repository, *own_index, *words, given=b"\0".join(map(os.fsencode, names)), variables=variables)
    files = (name for name in names if (folder / name).is_file() or (folder / name).is_symlink())
    return commit, Tree(
        folder / below, folder, {name.relative_to(below) for name in files if name.is_relative_to(below)}
    )


def both_sides(today: Side, earlier: Side) -> tuple[Files, Files]:
    """Today's files and the commit's. They differ only in text that may be varied."""
    tree = today.found.tree
    ours, theirs = dict(today.found.files), dict(earlier.found.files)
    # A file that holds instructions on one side only, as when it is no longer imported, is still in today's project.
    ours |= read_files(tree.workspace, [name for name in theirs.keys() - ours.keys() if _is_shared(tree, name)])
    # What git ignores is in no commit, so its absence there is not an edit.
    ignored = {name for name in ours.keys() - theirs.keys() if not _is_shared(tree, name)}
    held = today.held_names | earlier.held_names
    theirs |= _with_held_text(today, earlier)
    theirs = {name: file for name, file in theirs.items() if not is_among(name, held)}
    return ours, theirs | {name: file for name, file in ours.items() if name in ignored or is_among(name, held)}


def _with_held_text(today: Side, earlier: Side) -> Files:
    """Those of the commit's instruction files that change when they get today's text of all that is held."""
    new, old = ({side.found.tree.name(one.path): one for one in side.found.documents} for side in (today, earlier))
    held = today.held_leaves(earlier) | earlier.held_leaves(today)
    before, after = ({name: _blocks(side.get(name), held) for name in {**old, **new}} for side in (old, new))
    merged = {name: list(_merged(before[name], after[name])) for name in before}
    main = next((name for name, file in old.items() if _is_main(earlier.found, file)), None)
    for name, file in new.items():
        # The commit's client might not load a new file, or might load it in place of the one that it had.
        if main and name not in old and _is_main(today.found, file) and today.found.tree.is_shared(file.path):
            merged[main] += merged.pop(name)
    files = {}
    for name, blocks in merged.items():
        if _said(blocks) == _said(before[name]):
            continue
        if name in new and _said(blocks) == _said(after[name]):
            files[name] = today.found.files[name]
        else:
            files[name] = File(_joined((old.get(name) or new[name]).saved, blocks).as_bytes())
    return files


def _is_main(found: Instructions, file: InstructionFile) -> bool:
    return file.is_loaded and file.source.folder == found.tree.workspace and not file.source.is_rule


def _is_shared(tree: Tree, name: Path) -> bool:
    return tree.is_shared(Path(os.path.normpath(tree.workspace / name)))


def _said(blocks: Sequence[_Block]) -> list[str]:
    return [block.said for block in blocks]


def _blocks(file: InstructionFile | None, held: Collection[Part]) -> list[_Block]:
    """A frame is held if all of its leaves are."""
    if file is None:
        return []
    owners = {line: part for part in file.root.walk() for line in part.frame}
    blocks, follows_blank_line = [], False
    for part, lines in groupby(range(len(file.lines)), owners.__getitem__):
        text = file.text_of(lines)
        if text.strip():
            is_held = bool(part.leaves) and all(leaf in held for leaf in part.leaves)
            blocks.append(_Block(text.rstrip(), follows_blank_line, is_held, part.kind == "section"))
        follows_blank_line = not text.strip() or text.rstrip(" \t").endswith("\n\n")
    return blocks


def _merged(old: Sequence[_Block], new: Sequence[_Block]) -> Iterator[_Block]:
    """The old blocks, with every edit of a held one carried over."""
    for tag, start, end, new_start, new_end in SequenceMatcher(None, _said(old), _said(new), False).get_opcodes():
        if tag == "equal":
            yield from old[start:end]
        else:
            yield from _merged_stretch(old[start:end], new[new_start:new_end])


def _merged_stretch(old: Sequence[_Block], new: Sequence[_Block]) -> list[_Block]:
    def is_held(block: _Block, others: Sequence[_Block]) -> bool:
        """An edit may add or drop the very words that make a rule a safety rule."""
        held = _said([other for other in others if other.is_held])
        return block.is_held or bool(not block.is_heading and get_close_matches(block.said, held, 1, _LIKENESS))

    merged: list[_Block | None] = [None if is_held(block, new) else block for block in old]
    at = 0
    for place, block in enumerate(new):
        if not is_held(block, old):
            continue
        # It takes the place of the next old block that is held, or else ends the section that it is in today.
        headings = [one for one in new[:place] if one.is_heading]
        ends = (n for n, one in enumerate(merged) if n >= at and one and one.is_heading and not headings)
        gaps = (n for n, one in enumerate(merged) if n >= at and one is None)
        at = min(next(gaps, len(merged)), next(ends, len(merged)) if not block.is_heading else len(merged))
        is_new_section = headings and not block.is_heading and headings[-1] not in merged
        if is_new_section and not any(one and one.is_heading for one in merged[:at]):
            merged.insert(at, headings[-1])
            at += 1
        merged[at : at + (merged[at : at + 1] == [None])] = [block]
        at += 1
    return [block for block in merged if block]


def _joined(like: SavedText, blocks: Sequence[_Block]) -> SavedText:
    texts = (
        ("\n" if place and (block.follows_blank_line or block.is_heading or blocks[place - 1].is_heading) else "")
        + f"{block.text}\n"
        for place, block in enumerate(blocks)
    )
    return like.edited("".join(texts))
