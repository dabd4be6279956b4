"""Internal. Okapi BM25, scaled so that one threshold suits any number of lessons and any length of text."""

import math
import re
from collections import defaultdict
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


def invert(documents: Sequence[Sequence[str]]) -> dict[str, str]:
    """For each word, the number of the document at each of its occurrences. As text, which loads faster than lists."""
    places = defaultdict(list)
    for number, document in enumerate(documents):
        for word in document:
            places[word].append(str(number))
    return {word: " ".join(numbers) for word, numbers in places.items()}


def score_documents(inverted: dict[str, str], lengths: Sequence[int], query: set[str]) -> list[float]:
    """Each document's score, where 1 is a word that occurs once, in one document of average length, and nowhere else.

    A long query shares words with every document by chance, so its scores are divided by the root of its length.
    """
    scores = [0.0] * len(lengths)
    if not (shared := sorted(query & inverted.keys())):
        return scores
    mean_length = sum(lengths) / len(lengths)
    unit = _idf(1, len(lengths)) * math.sqrt(max(1, len(query) / LONG_QUERY_WORDS))
    for word in shared:
        counts: dict[int, int] = {}
        for number in map(int, inverted[word].split()):
            counts[number] = counts.get(number, 0) + 1
        weight = _idf(len(counts), len(lengths)) / unit
        for number, count in counts.items():
            scores[number] += weight * count * (K1 + 1) / (count + K1 * (1 - B + B * lengths[number] / mean_length))
    return scores


def _idf(frequency: int, n_documents: int) -> float:
    return math.log(1 + (n_documents - frequency + 0.5) / (frequency + 0.5))
