"""Recognise training sentences that also occur in an evaluation set."""

import hashlib
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain

SHARED_RUN = 8  # this many words in a row count as partial overlap

_LETTERS_AND_DIGITS = re.compile(r"[^\W_]+")
_OTHER_ASCII = bytes(code for code in range(128) if not chr(code).isalnum())


class Overlap:
    """Compares sentences without punctuation, case or word boundaries.

    Treebanks cut sentences into parts, and a part may skip words, such as those in brackets. So
    against `partial` sentences it is enough to occur in order in one, or to share a long run with it.
    """

    def __init__(self, whole: Iterable[Sequence[str]], partial: Iterable[Sequence[str]] = ()) -> None:
        self._partial = [_terms(words) for words in partial]
        self._whole = {"".join(terms) for terms in [*map(_terms, whole), *self._partial]} - {""}
        self._runs = set(chain.from_iterable(map(_runs, self._partial)))
        self.sha256 = hashlib.sha256(repr((sorted(self._whole), self._partial)).encode()).hexdigest()
        self._holders: dict[str, list[int]] = defaultdict(list)
        for index, terms in enumerate(self._partial):
            for term in set(terms):
                self._holders[term].append(index)

    def __contains__(self, words: Sequence[str]) -> bool:
        if _spelling(words) in self._whole:
            return True
        if not self._partial or not (terms := _terms(words)):
            return False
        candidates = min((self._holders.get(term, []) for term in terms), key=len)
        in_order = any(_is_subsequence(terms, self._partial[index]) for index in candidates)
        return in_order or not self._runs.isdisjoint(_runs(terms))


def _terms(words: Sequence[str]) -> list[str]:
    return _LETTERS_AND_DIGITS.findall(unicodedata.normalize("NFC", " ".join(words)).casefold())


def _spelling(words: Sequence[str]) -> str:
    """The terms, joined. For ASCII there is a far quicker way to them."""
    text = " ".join(words)
    if text.isascii():
        return text.encode().translate(None, _OTHER_ASCII).lower().decode()
    return "".join(_terms(words))


def _runs(terms: list[str]) -> Iterator[tuple[str, ...]]:
    return zip(*(terms[start:] for start in range(SHARED_RUN)), strict=False)


def _is_subsequence(part: list[str], whole: list[str]) -> bool:
    remaining = iter(whole)
    return all(term in remaining for term in part)
