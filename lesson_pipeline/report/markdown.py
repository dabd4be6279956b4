"""`report.md`: the week in a few lines, for a chat message or a pull request."""

import re

from lesson_pipeline.report import reading
from lesson_pipeline.report.json_text import Document
from lesson_pipeline.report.terminal import title
from lesson_pipeline.wording import counted, inert

_MOST_ITEMS = 5
_MARKUP = re.compile(r"[\\`*_\[\]<>|~&#@!$]|:(?=\S)|(?<=www)\.")


def render_markdown(results: Document) -> str:
    """What to do, the trend and the failed checks."""
    actions = results["lessons"][: len(results["actions"])]
    sections = {
        "To do": [f"{lesson['lesson']}: {lesson['next_step']}" for lesson in actions],
        "Trend": [reading.trend_sentence(trend, results) for trend in reading.of_reward(results, "plateau")],
        "Failed checks": [check["detail"] for check in results["checks"] if not check["passed"]],
    }
    lines = [f"# Lessons: {title(results)}", *([] if results["is_healthy"] else ["", f"**{reading.UNHEALTHY}**"])]
    for heading, items in sections.items():
        lines += ["", f"## {heading}", "", *(f"- {_text(item)}" for item in items[:_MOST_ITEMS] or ["None."])]
        if len(items) > _MOST_ITEMS:
            lines.append(f"- The full report has {counted(len(items) - _MOST_ITEMS, 'more item')}.")
    return "\n".join(lines) + "\n"


def _text(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", inert(text))
