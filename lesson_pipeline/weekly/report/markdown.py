"""`report.md`: the report in short, for a chat message or a pull request."""

import re

from lesson_pipeline.core.wording import escape_controls
from lesson_pipeline.weekly.report import digest, reading
from lesson_pipeline.weekly.report.document import Results

CODE = re.compile(r"`([^`]+)`")
"""The names and commands that our messages set as code."""

_MARKUP = re.compile(r"[\\`*_\[\]<>|~&#$]|(?<=\w):(?=\S)|:(?=\w+:)|(?<=www)\.", re.IGNORECASE)


def render_markdown(results: Results) -> str:
    """The first screen, what to do, and every note."""
    blocks = [f"# Lessons: {reading.title(results)}", f"**{_text(results['headline'])}**"]
    for part in digest.parts(results):
        if part.heading:
            blocks.append(f"## {_text(part.heading)}")
        blocks += map(_block, filter(None, part.blocks))
    return "\n\n".join(blocks) + "\n"


def _block(block: digest.Block) -> str:
    if isinstance(block, str):
        return _text(block)
    if isinstance(block, digest.Code):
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
