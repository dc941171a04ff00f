"""Tokenised, labelled sentences as flat arrays, which NumPy can shuffle, mask and pack in bulk."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain

import numpy as np
from jaxtyping import Int

from zsp_jax.data.subwords import WordSplitter

NO_LABEL = -1


@dataclass(frozen=True)
class Sentences:
    """Sentences end to end. A word's first token has its label and every other token `NO_LABEL`."""

    ids: Int[np.ndarray, " tokens"]
    labels: Int[np.ndarray, " tokens"]
    lengths: Int[np.ndarray, " sentences"]

    def __len__(self) -> int:
        return len(self.lengths)

    @cached_property
    def starts(self) -> Int[np.ndarray, " sentences"]:
        return np.cumsum(self.lengths) - self.lengths

    def positions(self) -> Int[np.ndarray, " tokens"]:
        """Each token's place in its sentence."""
        return np.arange(len(self.ids)) - np.repeat(self.starts, self.lengths)

    def take(self, chosen: Int[np.ndarray, " chosen"]) -> "Sentences":
        lengths = self.lengths[chosen]
        shift = self.starts[chosen] - (np.cumsum(lengths) - lengths)
        tokens = np.arange(lengths.sum()) + np.repeat(shift, lengths)
        return Sentences(self.ids[tokens], self.labels[tokens], lengths)

    @staticmethod
    def join(parts: Sequence["Sentences"]) -> "Sentences":
        columns = zip(*((part.ids, part.labels, part.lengths) for part in parts), strict=True)
        return Sentences(*(np.concatenate(column) for column in columns))


def encode(
    splitter: WordSplitter,
    sentences: Sequence[Sequence[str]],
    labels: Sequence[Sequence[int]],
    max_tokens: int | None = None,
) -> Sentences:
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
    return Sentences(np.array(ids, np.int32), token_labels, np.array(lengths, np.int32))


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
