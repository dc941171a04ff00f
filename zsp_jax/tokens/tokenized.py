"""Tokenised, labelled sentences as flat arrays, which NumPy can shuffle, mask and pack in bulk."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Int

from zsp_jax.tokens.subwords import NO_WORD, Subwords, WordSplitter

NO_LABEL = NO_WORD


@dataclass(frozen=True)
class TokenizedSentences:
    """Sentences end to end, with a number for each token, or `NO_LABEL`.

    From `encode` that is a word's tag, on its first token. From `tokenize` it is the index of its word.
    """

    ids: Int[np.ndarray, " tokens"]
    labels: Int[np.ndarray, " tokens"]
    lengths: Int[np.ndarray, " sentences"]

    def __len__(self) -> int:
        return len(self.lengths)

    @cached_property
    def starts(self) -> Int[np.ndarray, " sentences"]:
        """The index of each sentence's first token."""
        return np.cumsum(self.lengths) - self.lengths

    def positions(self) -> Int[np.ndarray, " tokens"]:
        """Give each token's place in its sentence."""
        return np.arange(len(self.ids)) - np.repeat(self.starts, self.lengths)

    def count(self, marked: Bool[np.ndarray, " tokens"]) -> Int[np.ndarray, " sentences"]:
        """Count each sentence's marked tokens."""
        return np.diff(np.searchsorted(np.flatnonzero(marked), self.starts + self.lengths), prepend=0)

    def tokens_of(self, chosen: Int[np.ndarray, " chosen"]) -> Int[np.ndarray, " chosen_tokens"]:
        """Return the indices of the chosen sentences' tokens."""
        return ranges(self.starts[chosen], self.lengths[chosen])

    def take(self, chosen: Int[np.ndarray, " chosen"]) -> "TokenizedSentences":
        """Return the chosen sentences, in the order given."""
        tokens = self.tokens_of(chosen)
        return TokenizedSentences(self.ids[tokens], self.labels[tokens], self.lengths[chosen])

    @staticmethod
    def of(sentences: Sequence[Subwords]) -> "TokenizedSentences":
        """Collect tokenised sentences, and label each token with the index of its word."""
        ids = np.fromiter(chain.from_iterable(sentence.ids for sentence in sentences), np.int32)
        words = np.fromiter(chain.from_iterable(sentence.word_index for sentence in sentences), np.int32)
        return TokenizedSentences(ids, words, np.array([len(sentence.ids) for sentence in sentences], int))

    @staticmethod
    def join(parts: Sequence["TokenizedSentences"]) -> "TokenizedSentences":
        """Concatenate several sets of tokenised sentences."""
        columns = zip(*((part.ids, part.labels, part.lengths) for part in parts), strict=True)
        return TokenizedSentences(*(np.concatenate(column) for column in columns))


class NumberedWords(NamedTuple):
    """Sentences, with each word given by its place in `distinct`."""

    distinct: list[str]
    numbers: Int[np.ndarray, " words"]
    lengths: Int[np.ndarray, " sentences"]


def ranges(
    starts: Int[np.ndarray, " ranges"], sizes: Int[np.ndarray, " ranges"]
) -> Int[np.ndarray, " total"]:
    """Return `arange(start, start + size)` for each range, end to end."""
    return np.arange(sizes.sum()) + np.repeat(starts - (np.cumsum(sizes) - sizes), sizes)


def tokenize(
    splitter: WordSplitter, sentences: Sequence[Sequence[str]], special_tokens: bool = True
) -> TokenizedSentences:
    """Whole sentences, with each token labelled by its word's index. Each distinct word is split once."""
    words = list(chain.from_iterable(sentences))
    places = {word: place for place, word in enumerate(dict.fromkeys(words))}
    numbers = np.fromiter(map(places.__getitem__, words), int)
    lengths = np.fromiter(map(len, sentences), int)
    return tokenize_numbered(splitter, NumberedWords(list(places), numbers, lengths), special_tokens)


def tokenize_numbered(
    splitter: WordSplitter, words: NumberedWords, special_tokens: bool = True
) -> TokenizedSentences:
    """Tokenise as `tokenize` does, from words that are already numbered."""
    ends = [splitter.before, splitter.after] if special_tokens else [[], []]
    pieces = [*splitter.known_pieces(words.distinct), *ends]
    piece_ids = np.fromiter(chain.from_iterable(pieces), np.int32)
    vocabulary = TokenizedSentences(piece_ids, piece_ids, np.array([len(ids) for ids in pieces]))

    # The special tokens count as one more word at each end of a sentence.
    sizes = words.lengths + 2
    firsts = np.cumsum(sizes) - sizes
    word_index = np.arange(sizes.sum()) - np.repeat(firsts, sizes) - 1
    word_index[firsts + sizes - 1] = NO_LABEL
    entries = np.full(len(word_index), len(pieces) - 1)
    entries[firsts] = len(pieces) - 2
    entries[word_index != NO_LABEL] = words.numbers

    spelt = vocabulary.take(entries)
    labels = np.repeat(word_index.astype(np.int32), spelt.lengths)
    return TokenizedSentences(spelt.ids, labels, np.add.reduceat(spelt.lengths, firsts))


def encode(
    splitter: WordSplitter,
    sentences: Sequence[Sequence[str]],
    labels: Sequence[Sequence[int]],
    max_tokens: int | None = None,
) -> TokenizedSentences:
    """Tokenise. A sentence over `max_tokens` becomes overlapping windows that label each word once."""
    distinct = list(dict.fromkeys(chain.from_iterable(sentences)))
    room = max_tokens and max_tokens - len(splitter.before) - len(splitter.after)
    pieces = {word: ids[:room] for word, ids in zip(distinct, splitter.pieces(distinct), strict=True)}
    ids: list[int] = []
    lengths, first_tokens = [], []
    for words in sentences:
        split = [pieces[word] for word in words]
        for read, labelled in windows([len(word) for word in split], room):
            start = len(ids)
            ids += splitter.before
            for index in read:
                if index in labelled:
                    first_tokens.append(len(ids))
                ids += split[index]
            ids += splitter.after
            lengths.append(len(ids) - start)
    token_labels = np.full(len(ids), NO_LABEL, np.int32)
    token_labels[first_tokens] = list(chain.from_iterable(labels))
    return TokenizedSentences(np.array(ids, np.int32), token_labels, np.array(lengths, np.int32))


def windows(sizes: Sequence[int], room: int | None) -> Iterator[tuple[range, range]]:
    """(words read, words labelled). Up to a quarter of the room on either side is only context."""
    count = len(sizes)
    if room is None or sum(sizes) <= room:
        yield range(count), range(count)
        return
    ends = np.concatenate([[0], np.cumsum(sizes)])
    first = 0
    while first < count:
        start = int(np.searchsorted(ends, max(ends[first] - room // 4, ends[first + 1] - room)))
        stop = int(np.searchsorted(ends, ends[start] + room, side="right")) - 1
        last = int(np.searchsorted(ends, ends[stop] - room // 4, side="right")) - 1
        last = count if stop == count else max(last, first + 1)
        yield range(start, stop), range(first, last)
        first = last
