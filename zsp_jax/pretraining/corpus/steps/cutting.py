"""Cut items that are too long into pieces, and put the special tokens around each piece."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from jaxtyping import Int

from zsp_jax.pretraining.corpus.steps.encoding import Encoded
from zsp_jax.tokens.tokenized import NO_LABEL, TokenizedSentences, ranges


class Cutter(NamedTuple):
    """Cuts what is too long into pieces that fit. All its limits include the special tokens."""

    before: list[int]  # the special tokens
    after: list[int]
    max_tokens: int
    min_tokens: int = 0  # a shorter tagged item is dropped
    drop_over: int | None = None  # a longer item is dropped, and not cut

    def cut(
        self, encoded: Encoded, shuffle_seed: int | None = None
    ) -> tuple[TokenizedSentences, Counter[str]]:
        """Return the pieces, which lose no token of an item that is kept, and count what was done.

        With `shuffle_seed`, an item's later pieces are scattered among the others.
        """
        sentences, special = encoded.sentences, len(self.before) + len(self.after)
        item_starts = sentences.starts[encoded.opens_item]
        sizes = np.diff(item_starts, append=len(sentences.ids))
        is_short = encoded.is_tagged[encoded.opens_item] & (sizes + special < self.min_tokens)
        is_long = sizes + special > (self.drop_over or np.inf)
        is_kept = ~is_short & ~is_long
        is_cut = is_kept & (sizes + special > self.max_tokens)

        sentence_edges = np.append(sentences.starts, len(sentences.ids))
        word_edges = np.flatnonzero(sentences.labels != NO_LABEL)
        cuts: list[int] = []
        for start, size in zip(item_starts[is_cut].tolist(), sizes[is_cut].tolist(), strict=True):
            cuts += _cuts(start, start + size, self.max_tokens - special, sentence_edges, word_edges)

        starts = np.union1d(item_starts, np.array(cuts, int))
        item = np.searchsorted(item_starts, starts, side="right") - 1
        pieces = TokenizedSentences(
            sentences.ids, sentences.labels, np.diff(starts, append=len(sentences.ids))
        )
        places = item.astype(float)
        if shuffle_seed is not None:
            is_later = starts != item_starts[item]
            places[is_later] = np.random.default_rng(shuffle_seed).uniform(0, len(sizes), len(cuts))
        order = np.argsort(places, kind="stable")
        kept = self._framed(pieces.take(order[is_kept[item[order]]]))
        marked = {"too_short": is_short, "too_long": is_long, "divided": is_cut}
        return kept, Counter({name: int(items.sum()) for name, items in marked.items()} | {"kept": len(kept)})

    def _framed(self, pieces: TokenizedSentences) -> TokenizedSentences:
        lengths = pieces.lengths + len(self.before) + len(self.after)
        ends = np.cumsum(lengths)
        inside = ranges(ends - lengths + len(self.before), pieces.lengths)
        is_special = np.ones(lengths.sum(), bool)
        is_special[inside] = False
        ids, labels = np.zeros(len(is_special), np.int32), np.full(len(is_special), NO_LABEL, np.int32)
        ids[is_special] = np.tile(self.before + self.after, len(pieces))
        ids[inside], labels[inside] = pieces.ids, pieces.labels
        return TokenizedSentences(ids, labels, lengths)


def longest_kept(length_counts: Counter[int], dropped_share: float) -> int:
    """Return the least length such that at most `dropped_share` of the sentences are longer."""
    allowed, longer = dropped_share * length_counts.total(), 0
    for length in sorted(length_counts, reverse=True):
        longer += length_counts[length]
        if longer > allowed:
            break
    return length


def _cuts(
    start: int,
    stop: int,
    room: int,
    sentence_edges: Int[np.ndarray, " sentence_edges"],
    word_edges: Int[np.ndarray, " word_edges"],
) -> Iterator[int]:
    """Fill each piece up to the last sentence that fits; failing that, the last word or token."""
    while stop - start > room:
        last_edges = (
            edges[np.searchsorted(edges, start + room, "right") - 1] for edges in (sentence_edges, word_edges)
        )
        start = int(next((edge for edge in last_edges if edge > start), start + room))
        yield start
