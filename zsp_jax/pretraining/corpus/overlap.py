"""Recognise training text that repeats a held-out sentence, or a part of one.

Two sentences are the same if their `sentence_key` is. To compare millions, a stretch of text is reduced to a
fingerprint: a polynomial hash of the characters of that key, which prefix sums give for any stretch at once.
"""

import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import regex
from jaxtyping import Bool, Int, UInt64

from zsp_jax.held_out import sentence_key, sentence_terms
from zsp_jax.tokens.tokenized import NumberedWords, ranges

SHARED_RUN = 8  # this many words in a row are an overlap

_MOST_CLAUSES = 4  # of one sentence, that may together be another
_FEWEST_QUOTED_TERMS = 3  # "No!" within a longer sentence is no leak
_ENDS_SENTENCE = regex.compile(r"[\p{Sentence_Terminal}…][^\p{L}\p{N}]{0,8}$")
_BASE = 0x9E3779B97F4A7C15
_INVERSE = pow(_BASE, -1, 1 << 64)
# Added to a fingerprint, to say what kind of stretch it is of.
_SENTENCE, _CLAUSES, _RUN = (np.uint64(kind * 0xD1B54A32D192ED03 % (1 << 64)) for kind in range(3))

Fingerprints = UInt64[np.ndarray, " fingerprints"]


class Overlap:
    """Held-out sentences, as sorted `fingerprints`. A training sentence overlaps with one if:

    - they are the same;
    - they share a run of `SHARED_RUN` words; or
    - one is some clauses of the other, as when two readers divide a text into sentences differently.
      A clause here is the text between two marks that can end a sentence.
    """

    def __init__(self, fingerprints: Iterable[np.ndarray]) -> None:
        self.fingerprints: Fingerprints = np.unique(np.concatenate([np.zeros(0, np.uint64), *fingerprints]))

    @classmethod
    def of(cls, sentences: NumberedWords) -> "Overlap":
        """Hold these sentences out."""
        text = _Text(sentences)
        clauses, runs = text.fingerprints(text.clause_spans()), text.fingerprints(text.run_spans())
        return cls([text.sentence_fingerprints() + _SENTENCE, clauses + _CLAUSES, runs + _RUN])

    def find_sentences(self, sentences: NumberedWords) -> Bool[np.ndarray, " sentences"]:
        """Say which sentences overlap with a held-out one."""
        text = _Text(sentences)
        whole = text.sentence_fingerprints()
        found = self._has(whole + _SENTENCE) | self._has(whole + _CLAUSES)
        found[text.sentence_at(self._matches(text, _FEWEST_QUOTED_TERMS).starts)] = True
        return found

    def find_clauses(self, documents: NumberedWords) -> Bool[np.ndarray, " words"]:
        """Say which words are in a clause that overlaps, for text whose sentences are not marked."""
        text = _Text(documents)
        starts, stops = self._matches(text, 1)
        found = np.zeros(text.clause_of_word.max(initial=0) + 1, bool)
        word_of_term = np.repeat(np.arange(len(documents.numbers)), np.diff(text.word_edges))
        found[text.clause_of_word[word_of_term[ranges(starts, stops - starts)]]] = True
        return found[text.clause_of_word]

    def _matches(self, text: "_Text", fewest_terms: int) -> "_Spans":
        """Find the clauses that are a held-out sentence, and the runs that are in one."""
        clauses, runs = text.clause_spans(), text.run_spans()
        is_quoted = self._has(text.fingerprints(clauses) + _SENTENCE)
        is_quoted &= clauses.stops - clauses.starts >= fewest_terms
        is_shared = self._has(text.fingerprints(runs) + _RUN)
        return _Spans(
            np.concatenate([clauses.starts[is_quoted], runs.starts[is_shared]]),
            np.concatenate([clauses.stops[is_quoted], runs.stops[is_shared]]),
        )

    def _has(self, fingerprints: np.ndarray) -> np.ndarray:
        if not len(self.fingerprints):
            return np.zeros(len(fingerprints), bool)
        places = np.searchsorted(self.fingerprints, fingerprints)
        return self.fingerprints.take(places, mode="clip") == fingerprints


class GappedOverlap:
    """Holds every sentence whose words occur in order in one of `sentences`, perhaps with gaps.

    Some treebanks cut sentences into parts, and a part may skip words, such as those in brackets.
    """

    def __init__(self, sentences: Iterable[Sequence[str]]) -> None:
        self.terms = [sentence_terms(words) for words in sentences]
        self._holders: dict[str, list[int]] = defaultdict(list)
        for number, terms in enumerate(self.terms):
            for term in dict.fromkeys(terms):
                self._holders[term].append(number)

    def __contains__(self, sentence: str) -> bool:
        terms = sentence_terms(sentence)
        candidates = min((self._holders.get(term, []) for term in terms), key=len, default=[])
        return any(_is_subsequence(terms, self.terms[number]) for number in candidates)


class _Spans(NamedTuple):
    starts: Int[np.ndarray, " spans"]  # counted in terms
    stops: Int[np.ndarray, " spans"]


class _Text:
    """Sentences as one sequence of terms, in which edges and spans are counted."""

    def __init__(self, sentences: NumberedWords) -> None:
        self._sentences = sentences
        analysed = [_analyse(word) for word in sentences.distinct]
        term_counts = np.array([len(terms) for terms, _ in analysed], int)
        ends_clause = np.array([ends for _, ends in analysed], bool)[sentences.numbers]
        hashes, lengths = _hashes([term for terms, _ in analysed for term in terms])

        own_counts = term_counts[sentences.numbers]
        terms = ranges(_edges(term_counts)[sentences.numbers], own_counts)
        self._first_words = _edges(sentences.lengths)
        self.word_edges = _edges(own_counts)
        self._sentence_edges = self.word_edges[self._first_words]

        begins_clause = np.append(True, ends_clause)
        begins_clause[self._first_words] = True
        self.clause_of_word = np.cumsum(begins_clause[:-1])
        self._clause_edges = np.unique(self.word_edges[begins_clause])

        # Each term's hash is shifted past the characters before it, and a span's sum is shifted back.
        shifts = _products(np.uint64(_BASE) ** lengths, terms)
        self._unshifts = _products(np.uint64(_INVERSE) ** lengths, terms)
        self._sums = _edges(hashes[terms] * shifts[:-1])

    def fingerprints(self, spans: _Spans) -> UInt64[np.ndarray, " spans"]:
        return (self._sums[spans.stops] - self._sums[spans.starts]) * self._unshifts[spans.starts]

    def sentence_fingerprints(self) -> UInt64[np.ndarray, " sentences"]:
        spans = _Spans(self._sentence_edges[:-1], self._sentence_edges[1:])
        fingerprints = self.fingerprints(spans)
        only_marks = np.flatnonzero(spans.starts == spans.stops).tolist()
        fingerprints[only_marks] = _hashes([sentence_key(self._words(number)) for number in only_marks])[0]
        return fingerprints

    def clause_spans(self) -> _Spans:
        """Every clause, and every few clauses in a row."""
        edges, counts = self._clause_edges, range(1, _MOST_CLAUSES + 1)
        starts = np.concatenate([edges[:-count] for count in counts])
        stops = np.concatenate([edges[count:] for count in counts])
        is_inside = stops <= self._sentence_edges[self.sentence_at(starts) + 1]
        return _Spans(starts[is_inside], stops[is_inside])

    def run_spans(self) -> _Spans:
        runs = (np.diff(self._sentence_edges) - SHARED_RUN + 1).clip(min=0)
        starts = ranges(self._sentence_edges[:-1], runs)
        return _Spans(starts, starts + SHARED_RUN)

    def sentence_at(self, terms: np.ndarray) -> np.ndarray:
        return np.searchsorted(self._sentence_edges, terms, side="right") - 1

    def _words(self, sentence: int) -> list[str]:
        numbers = self._sentences.numbers[self._first_words[sentence] : self._first_words[sentence + 1]]
        return [self._sentences.distinct[number] for number in numbers]


@lru_cache(1 << 17)
def _analyse(word: str) -> tuple[tuple[str, ...], bool]:
    """Return a word's terms, and whether it ends a clause."""
    if word.isascii() and word.isalnum():
        return (word.lower(),), False
    # Decomposed, a letter and its marks hash alike whether or not they are in one word.
    terms = tuple(unicodedata.normalize("NFD", term) for term in sentence_terms(word))
    return terms, bool(_ENDS_SENTENCE.search(word))


def _hashes(terms: list[str]) -> tuple[UInt64[np.ndarray, " terms"], UInt64[np.ndarray, " terms"]]:
    """Return each term's polynomial hash, and its length."""
    lengths = np.fromiter(map(len, terms), int, len(terms))
    characters = np.frombuffer("".join(terms).encode("utf-32-le", "replace"), "<u4")
    places = ranges(np.zeros_like(lengths), lengths)
    powers = np.uint64(_BASE) ** np.arange(lengths.max(initial=0), dtype=np.uint64)
    sums = _edges(characters * powers[places])
    return np.diff(sums[_edges(lengths)]), lengths.astype(np.uint64)


def _edges(sizes: np.ndarray) -> np.ndarray:
    """Return the running totals, from 0."""
    return np.cumsum(np.insert(sizes, 0, 0))


def _products(factors: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    """Return the running products of the chosen factors, from 1."""
    return np.cumprod(np.insert(factors[chosen], 0, 1))


def _is_subsequence(part: list[str], whole: list[str]) -> bool:
    remaining = iter(whole)
    return all(term in remaining for term in part)
