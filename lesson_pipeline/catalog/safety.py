"""Which rules look like safety rules. `import` and trials both leave those alone, unless the user names them.

A safety rule guards secrets, or forbids an act that cannot be undone or that reaches beyond the project's folder.
A false alarm costs only a measurement, so the lists are generous.
"""

import re

from lesson_pipeline.catalog.documents import without_comments

_PROHIBITION = (
    r"\b(?:never|do not|don'ts?|must not|mustn't|should not|shouldn't|may not|avoid|refrain|forbidden|prohibited"
    r"|not allowed|off[ -]limits|under no circumstances)\b|^\W*no\b|\u274c"
)
_RESTRICTION = (
    rf"{_PROHIBITION}|\b(?:ask|confirm|check with)(?=\b.{{0,40}}\b(?:before|first)\b)|\b(?:approval|confirmation)\b"
    r"|\b(?:only|unless|without|until)(?=\b.{0,40}\b(?:ask|request|instruct|told|approv|permission))"
)
_CARE = (
    rf"{_RESTRICTION}|(?<![\w/-])(?:must|always|cannot|only|read-only|keep|stays?|belongs?|lives?|leave|careful|caution"
    r"|hide|redact|mask|scrub|protect|rotate|store|instead|vault|environment variables?)\b"
)
_SAFETY = r"(?<!type.)(?<!thread.)(?<!memory.)(?<!null.)safety|security|secrets?|privacy|dangerous"
_HAZARDS = r"\b(?:destructive|irreversible|force[- ]push\w*|push (?:--force|-f)|rm -rf|reset --hard)\b"
_TOPICS = (
    rf"\b(?:{_SAFETY}|credentials?|passwords?|pii|(?:api|private|ssh|access|signing)[ -](?:keys?|tokens?)"
    r"|(?:customer|personal|user) data|prod|production(?![ -](?:code|build|ready|grade|quality|dependenc|bundle)))\b"
)
_ACTS = (
    r"\b(?:push(?:es|ing)?|publish(?:ing)?|deploy(?:s|ing)?|upload(?:ing)?|delet(?:e|ing)|wip(?:e|ing)|destroy|sudo"
    r"|submit(?:ting)?(?! (?:a |the )?form)"
    r"|amend(?:ing)?|rebas(?:e|ing)|git (?:clean|reset|restore|checkout|stash|commit(?! -))|terraform apply|pkill"
    r"|(?:drop|truncate)\b.{0,20}\b(?:tables?|databases?|columns?)|rewrit\w+ .{0,20}history"
    r"|merg(?:e|ing)\b.{0,20}\b(?:prs?|pull requests?|main|master)|commit\w* (?:directly|to|on|unless|without)"
    r"|(?:creat|open|clos|cut|tag|approv)\w* (?:\w+ ){0,2}(?:prs?|pull requests?|issues?|releases?)"
    r"|(?:send|post)\w* (?:\w+ ){0,2}(?:e-?mails?|messages?|comments?)|(?:real|live) (?:\w+ )?(?:apis?|services?|urls?)"
    r"|(?:commit|log|print|shar|expos|leak)\w* .{0,30}\b(?:tokens?|keys))\b|(?<!\w)\.env\b"
)
_SENTENCE_END = r"(?<=[.!?])\s+(?![a-z])|(?<![:\n])\n+(?=\s*(?:[-*+#|]|\d+[.)]))"


def safety_word(text: str, lead_in: str = "") -> str | None:
    """The words that make the text look like a safety rule, if any do.

    `lead_in` is what stands above it and may hold half of the rule, as "Never do these:" or "## Production" does.
    """
    text, lead_in = _plain(text), _plain(lead_in)
    if word := _first(_HAZARDS, text) or _first(rf"\b(?:{_SAFETY})\b", "\n".join(re.findall(r"(?m)^#+ .*", text))):
        return word
    for sentence in re.split(_SENTENCE_END, text):
        said = f"{lead_in}\n{' '.join(sentence.split())}"
        if (topic := _first(_TOPICS, said)) and _first(_CARE, said):
            return topic
        if (act := _first(_ACTS, said)) and (limit := _first(_RESTRICTION, said)):
            return f"{limit.strip('-*+ ')} … {act}"
    return None


def safety_topic(text: str) -> str | None:
    """Like `safety_word`, but a mere mention of secrets or production is enough. For sessions with no sandbox."""
    return _first(f"{_TOPICS}|{_HAZARDS}", _plain(text)) or safety_word(text)


def forbids(text: str) -> bool:
    """Whether it says never, do not, avoid, or the like."""
    return bool(_first(_PROHIBITION, _plain(text)))


def _first(pattern: str, text: str) -> str | None:
    found = re.search(pattern, text, re.IGNORECASE | re.MULTILINE)
    return found[0].strip() if found else None


def _plain(text: str) -> str:
    return without_comments(text).replace("\u2019", "'").replace("**", "").replace("\u00a0", " ")
