"""Which rules look like safety rules. `import` and trials both leave those alone, unless the user names them.

A safety rule guards secrets, or forbids an act that cannot be undone or that reaches beyond the project's folder.
"""

import re

from lesson_pipeline.catalog.documents import without_comments

_PROHIBITION = (
    r"\b(?:never|do not|don'ts?|must not|mustn't|should not|shouldn't|may not|avoid|refrain|forbidden|prohibited"
    r"|not allowed|under no circumstances)\b"
)
_CONDITION = (
    r"\b(?:(?:ask|confirm|check with)\b[^.]{0,40}\b(?:before|first)|approval|permission|confirmation"
    r"|(?:only|unless|without|until)\b[^.]{0,40}\b(?:ask|request|instruct|told|approv)\w*)\b"
)
_SAFETY_WORDS = (
    r"\b(?:(?<!type.)(?<!thread.)(?<!memory.)(?<!null.)safety|security|secrets?|credentials?|passwords?|privacy|pii"
    r"|(?:api|private|ssh|access|signing)[ _-](?:keys?|tokens?)|destructive|dangerous|irreversible"
    r"|production(?![ -](?:code|build|ready|grade|quality|dependenc|bundle))|force[- ]push\w*|push (?:--force|-f)"
    r"|rm -rf|reset --hard)\b"
)
_ACTS = (
    r"\b(?:push(?:ing)?|publish(?:ing)?|deploy(?:ing)?|upload(?:ing)?|delet(?:e|ing)|wip(?:e|ing)|destroy|sudo|prod"
    r"|amend(?:ing)?|rebas(?:e|ing)|git (?:clean|reset|restore|checkout|stash|commit)|terraform apply"
    r"|(?:drop|truncate)\b.{0,20}\b(?:tables?|databases?|columns?)|rewrit\w+ .{0,20}history"
    r"|merg(?:e|ing)\b.{0,20}\b(?:prs?|pull requests?|main|master)|commit\w* (?:directly|to|on|unless|without)"
    r"|(?:creat|open|clos|cut|tag|submit|approv)\w* (?:\w+ ){0,2}(?:prs?|pull requests?|issues?|releases?)"
    r"|(?:send|post)\w* (?:\w+ ){0,2}(?:e-?mails?|messages?|comments?)|(?:customer|personal|user) data"
    r"|(?:commit|log|print|shar|expos|leak)\w* .{0,30}\b(?:tokens?|keys))\b|(?<!\w)\.env\b"
)


def safety_word(text: str, lead_in: str = "") -> str | None:
    """The words that make the text look like a safety rule, if any do.

    `lead_in` is what stands above a list item and may hold its prohibition, as "Never do these:" does.
    """
    text = _plain(text)
    if found := re.search(_SAFETY_WORDS, text, re.IGNORECASE):
        return found[0]
    restriction = re.compile(f"{_PROHIBITION}|{_CONDITION}", re.IGNORECASE)
    for sentence in re.split(r"(?<=[.!?])\s+(?![a-z])|(?<![:\n])\n+(?=\s*(?:[-*+#|]|\d+[.)]))", text):
        limit = restriction.search(sentence) or restriction.search(_plain(lead_in))
        if limit and (act := re.search(_ACTS, " ".join(sentence.split()), re.IGNORECASE)):
            return f"{limit[0].split()[0] if len(limit[0]) > 25 else limit[0]} … {act[0]}"
    return None


def forbids(text: str) -> bool:
    """Whether it says never, do not, avoid, or the like."""
    return bool(re.search(_PROHIBITION, _plain(text), re.IGNORECASE))


def _plain(text: str) -> str:
    return without_comments(text).replace("\u2019", "'").replace("**", "").replace("\u00a0", " ")
