"""Internal. Okapi BM25, scaled so that one threshold suits any number of lessons and any length of text."""

import math
import re
from collections import Counter
from collections.abc import Sequence

K1 = 1.2
B = 0.75
LONG_QUERY_WORDS = 50

# Among a handful of lessons these words can be rare, and would then count as evidence.
_STOP_WORDS = frozenset(
    """about after all always an and any are as at be before but by can do does don for from has have how if in into is
    it its me my never no not of on or our please should so than that the their them then there these they this to up
    use was we what when which will with you your""".split()  # noqa: SIM905
)


def split_words(text: str) -> list[str]:
    return [word for word in re.findall(r"[^\W_]{2,}", text.lower()) if word not in _STOP_WORDS]


def score_documents(documents: Sequence[Sequence[str]], query: set[str]) -> list[float]:
    """Each document's score, where 1 is a word that occurs once, in one document of average length, and nowhere else.

    A long query shares words with every document by chance, so its scores are divided by the root of its length.
    """
    shared = [query.intersection(document) for document in documents]
    frequencies = Counter(word for words in shared for word in words)
    if not frequencies:
        return [0.0] * len(documents)
    mean_length = sum(map(len, documents)) / len(documents)
    unit = _idf(1, len(documents)) * math.sqrt(max(1, len(query) / LONG_QUERY_WORDS))

    def weight(word: str, document: Sequence[str]) -> float:
        count = document.count(word)
        saturation = count * (K1 + 1) / (count + K1 * (1 - B + B * len(document) / mean_length))
        return _idf(frequencies[word], len(documents)) * saturation

    return [
        math.fsum(weight(word, document) for word in words) / unit
        for document, words in zip(documents, shared, strict=True)
    ]


def _idf(frequency: int, n_documents: int) -> float:
    return math.log(1 + (n_documents - frequency + 0.5) / (frequency + 0.5))
