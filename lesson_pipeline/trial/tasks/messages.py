"""A commit's message without what is not about the work: trailers, people, and links to the finished change."""

import re
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass

from lesson_pipeline.core.wording import escape_controls

_SOMEONE = "someone"
_TRAILER = re.compile(
    r"(?im)^[ \t*-]*(?:\w[\w-]*ed-by|(?:signed[- ]off|co[- ]authored|reviewed|approved|reported|pulled)[- ]by):.*"
    # `user-id: must be a number` is a sentence about the work.
    r"|^[ \t]*(?:(?:[\w-]+-(?:by|to|with|(?:on|id|url|session)(?!:(?: [a-z]+){2}\b))|cc|authors?|reviewers?"
    r"|subscribers|credits?|link|refs?|references|see[- ]also|(?:differential )?revision)[ \t]*:.*"
    r"|\(cherry picked from .*|this reverts commit .*|\W*generated with \[.*)$"
)
_SIGNATURE = re.compile(r"(?i)(?<![\w-])[\w-]+-by: [^<\n]*<[^>\n]*@[^>\n]*>")
"""A trailer anywhere in a line, as where a squashed message lost its line breaks."""
_TRACKER = r"https?://(?:git(?:hub|lab)\.com/|\S*/(?:issues?|pulls?|commits?|merge_requests|browse|show_bug|ticket)\b)"
_REFERENCE = (
    rf"(?:{_TRACKER}(?:\S*[\w/])?|(?<![\w&'\"`/.-])(?:[\w.-]+/[\w.-]+#|#|(?i:gh-|bpo-))\d+\b"
    r"|(?<![\w#'\"`-])(?=[a-f]*\d)(?=\d*[a-f])[0-9a-f]{7,40}(?![\w-]))"
)
_LEAD_IN = (
    r"(?i:\b(?:fix(?:e[sd])?|close[sd]?|resolve[sd]?|refs?|see(?: also)?|issue|pr|bug|commit|in|from|via|for)\b:? *)"
)
_REFERENCES = re.compile(rf"{_LEAD_IN}*{_REFERENCE}(?:(?:,? and |, ?| ){_LEAD_IN}*{_REFERENCE})*:?")
_OPENING_FIX = re.compile(rf"\A(?i:fix(?:e[sd])?) {_REFERENCE}:?(?= [a-z]+ )(?! and )")
_TICKET = re.compile(
    r"\A(?!\[?(?:UTF|SHA|ISO|RFC)-)(?:\[[A-Z]{2,}-\d+\]:?|[A-Z]{2,}-\d+:)|(?i:\[(?:skip ci|ci skip)\])"
)
_CREDIT = re.compile(
    r"(?:\b(?:[Mm]any )?[Tt]hanks?(?: you)?(?: to)?|\b[Kk]udos(?: to)?|\b[Hh]/t|(?<!\S)/?cc"
    r"|\b(?i:(?:as )?(?:reported|suggested|reviewed|spotted|noticed|contributed|requested|patch) by)),? "
    r"(?:@[\w-]+|[A-ZÀ-Þ][\w'-]*[a-zß-ÿ]\b)(?:(?:,| and)? (?:@[\w-]+|[A-ZÀ-Þ][\w'-]*))*(?: for [^.\n]*)?"
)
_ADDRESS = re.compile(r"<?(?<![\w.+-])[\w.+\[\]-]+@(?:[\w-]+\.)+[A-Za-z]{2,}\b>?")
_HANDLE = re.compile(r"(?<![\w`@])@([A-Za-z][\w-]*)(?![\w/(-]|\.\w)")
_BEFORE_A_PERSON = r"(?i:\b(?:by|thanks(?: to)?|per|cc|according to) )"
_ALSO_WORDS = frozenset(
    "mark will bill max min may june april august grant page long short small young white black green brown read "  # noqa: SIM905
    "test user admin root dev build release bot team code github actions the van von der".split()
)
_TIDYING = (
    (r" ?(?:\([ ,;]*\0[ ,;\0]*\)|\[[ ,;]*\0[ ,;\0]*\])", "\0"),
    (r"(?m)^[ \t*-]*\0[ \0.,;:!]*$\n?", ""),
    (r"(?m)^[ \t]*\0[ \0.,;:!]*", ""),
    (r"(?<=[.!?]) +\0[ \0.,;:!]*(?= |$|\n)", ""),
    (r"[ ,]*\0", ""),
    (r"(?m)[ \t]+$", ""),
    (r"\n{3,}", "\n\n"),
)
"""A null character marks each place where something was taken out."""


@dataclass(frozen=True)
class People:
    whole_names: frozenset[str]
    name_parts: frozenset[str]
    """First names and surnames, but for those that the project also uses as words."""
    handles: frozenset[str]
    """In lower case."""

    @classmethod
    def of(cls, contributors: Iterable[str], messages: Iterable[str]) -> "People":
        """`contributors` are like `Name <address>`."""
        pairs = [one.removesuffix(">").rpartition("<")[::2] for one in contributors if "[bot]" not in one]
        names = {name.strip() for name, _ in pairs}
        ordinary = _ALSO_WORDS | {
            word for text in messages for word in re.findall(r"(?<!\S)[a-z]+(?![\w@]|\.\w)", text)
        }
        parts = {part for name in names for part in name.split() if len(part) > 2 and not part.islower()}
        logins = {address.partition("@")[0].rpartition("+")[2] for _, address in pairs}
        return cls(
            frozenset(name for name in names if " " in name or not name.isascii()),
            frozenset(part for part in parts if part.lower() not in ordinary),
            frozenset(one.lower() for one in (*names, *logins) if one and " " not in one) - _ALSO_WORDS,
        )

    def removed_from(self, text: str, code_words: Collection[str]) -> str:
        """`@cached` is no handle, and `Parser` no surname, where the code has that word."""

        def without_handle(found: re.Match[str]) -> str:
            return found[0] if found[1] in code_words and found[1].lower() not in self.handles else _SOMEONE

        def without_credit(found: re.Match[str]) -> str:
            return found[0] if found[0].split()[-1] in code_words else "\0"

        text = _ADDRESS.sub(lambda found: found[0] if "@example." in found[0] and found[0][0] != "<" else "\0", text)
        text = _HANDLE.sub(without_handle, _CREDIT.sub(without_credit, text))
        lowered = text.lower()
        whole = sorted((name for name in self.whole_names if name.lower() in lowered), key=len, reverse=True)
        forms = [rf"(?i:{re.escape(name)})" for name in whole]
        forms += [re.escape(part) for part in self.name_parts if part in text and part not in code_words]
        if forms:
            name = rf"(?:{'|'.join(forms)})(?!\w)"
            text = re.sub(rf"(?<!\w){name}(?: {name})*", _SOMEONE, text)
        for handle in (one for one in self.handles if one in lowered):
            text = re.sub(rf"({_BEFORE_A_PERSON})(?i:{re.escape(handle)})(?![\w-])", rf"\1{_SOMEONE}", text)
        return text


def cleaned(message: str, people: People, code_words: Collection[str]) -> str:
    """It may be empty. `code_words` are those of the files that the commit changed."""
    text = _marked(message, people, code_words)
    for pattern, replacement in _TIDYING:
        text = re.sub(pattern, replacement, text)
    return text.strip()


def has_gap(message: str, people: People, code_words: Collection[str]) -> bool:
    """Whether cleaning takes something from the middle of a sentence, which may have been its subject."""
    return bool(re.search(r"[a-z] \0 [a-z]", _marked(message, people, code_words)))


def _marked(message: str, people: People, code_words: Collection[str]) -> str:
    def unless_code(replacement: str) -> Callable[[re.Match[str]], str]:
        """`ed25519` only looks like the id of a commit."""
        return lambda found: found[0] if found[0].rstrip(":").split()[-1] in code_words else replacement

    lines = [escape_controls(line.expandtabs(4)) for line in message.strip().replace("\r\n", "\n").split("\n")]
    text = "\n".join([_TICKET.sub("\0", lines[0]), _TRAILER.sub("\0", "\n".join(lines[1:]))])
    # `Fix #12: crash on empty input` would lose its verb, but `Fix #12: Handle empty input` has another.
    text = _OPENING_FIX.sub(unless_code("Fix"), _SIGNATURE.sub("\0", text))
    return people.removed_from(_REFERENCES.sub(unless_code("\0"), text), code_words)
