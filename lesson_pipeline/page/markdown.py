"""A summary as Markdown, for a chat message or a pull request. Users' text stays text."""

import re

from lesson_pipeline.core.wording import escape_controls
from lesson_pipeline.page.blocks import Block, Code, Summary

CODE = re.compile(r"`([^`]+)`")
"""The names and commands that our messages set as code."""

_MARKUP = re.compile(r"[\\`*_\[\]<>|~&#$]|(?<=\w):(?=\S)|:(?=\w+:)|(?<=www)\.", re.IGNORECASE)


def to_markdown(summary: Summary) -> str:
    """The text of `report.md`."""
    blocks = [f"# {_text(summary.title)}", f"**{_text(summary.headline)}**"]
    for heading, found in summary.filled_parts():
        if heading:
            blocks.append(f"## {_text(heading)}")
        blocks += map(_block, found)
    return "\n\n".join(blocks) + "\n"


def _block(block: Block) -> str:
    if isinstance(block, str):
        return _text(block)
    if isinstance(block, Code):
        fence = "``" + _fence(block.text)
        return "\n".join([fence, *map(escape_controls, block.text.splitlines()), fence])
    lines = []
    for item in block:
        lines.append(f"- {_code(item.name)}: {_text(item.text)}" if item.name else f"- {_text(item.text)}")
        lines += [f"  - Effect: {_text(figures)}" for figures in item.figures]
    return "\n".join(lines)


def _text(text: str) -> str:
    """A backslash does not stop a mention, so an invisible space follows each `@`."""
    pieces = CODE.split(escape_controls(text))
    return "".join(
        f"`{piece}`" if index % 2 else _MARKUP.sub(r"\\\g<0>", piece).replace("@", "@\u200b")
        for index, piece in enumerate(pieces)
    )


def _code(name: str) -> str:
    padding = " " if "`" in name else ""
    return f"{_fence(name)}{padding}{escape_controls(name)}{padding}{_fence(name)}"


def _fence(text: str) -> str:
    return "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
