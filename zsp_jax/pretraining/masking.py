"""Whole-word masking and tag noise, for one host's share of a batch.

The random numbers are drawn for the whole batch, so that masks do not depend on how it is divided.
Of the other hosts' sentences, only the sizes of the chosen words and 1% of the labels are looked up.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Int

from zsp_jax.pretraining.corpus.unpacked import UnpackedSplit, maskable_ids, maskable_tokens
from zsp_jax.pretraining.corpus.vocabulary import UNKNOWN_TAG
from zsp_jax.tokens.tokenized import NO_LABEL, TokenizedSentences


class Share(NamedTuple):
    """Some of a batch's sentences."""

    batch: Int[np.ndarray, " batch"]  # every sentence's number in the corpus
    own: Int[np.ndarray, " own"]  # indices into `batch`
    sentences: TokenizedSentences  # those


class Masked(NamedTuple):
    ids: Int[np.ndarray, " tokens"]  # what the model sees of the share
    chosen: Bool[np.ndarray, " tokens"]  # the tokens that it must predict
    counts: Int[np.ndarray, " batch"]  # how many those are, in every sentence of the batch


class Masker:
    """Dynamic whole-word masking. Of the chosen words' tokens 80% become MASK and 10% a random token."""

    def __init__(self, split: UnpackedSplit, tokenizer: Any, rate: float) -> None:
        self._split, self._rate, self._mask_id = split, rate, tokenizer.mask_token_id
        self._maskable = maskable_ids(tokenizer)
        self._replacements = np.flatnonzero(self._maskable)

    def share(self, batch: np.ndarray, own: np.ndarray | None = None) -> Share:
        """Read the sentences `own` of `batch`; by default all."""
        own = np.arange(len(batch)) if own is None else own
        stored = self._split.sentences.take(batch[own])
        ids, labels = stored.ids.astype(np.int32), stored.labels.astype(np.int32)
        return Share(batch, own, TokenizedSentences(ids, labels, stored.lengths))

    def mask(self, share: Share, rng: np.random.Generator) -> Masked:
        words = self._split.words[share.batch]
        word_is_chosen = rng.random(words.sum() + 1)[1:] < self._rate  # released runs skip the first draw
        counts = self._count_tokens(share.batch, words, np.flatnonzero(word_is_chosen))
        draws = rng.random(counts.sum())
        random_ids = rng.choice(self._replacements, len(draws))

        ids = share.sentences.ids.copy()
        word_of_token = np.cumsum(share.sentences.labels != NO_LABEL) - 1
        chosen = word_is_chosen[_owned(words, share.own)][word_of_token]
        chosen &= maskable_tokens(share.sentences, self._maskable)
        own_draws = _owned(counts, share.own)
        draws, random_ids = draws[own_draws], random_ids[own_draws]
        ids[chosen] = np.where(draws < 0.8, self._mask_id, np.where(draws < 0.9, random_ids, ids[chosen]))
        return Masked(ids, chosen, counts)

    def tag_targets(
        self, share: Share, classes: int, noise: float, rng: np.random.Generator, noises_unknown: bool = False
    ) -> np.ndarray:
        """The share's labels with a part `noise` redrawn at random, and then without those that are UNK.

        An UNK is not redrawn, which would make it a target, unless `noises_unknown`.
        """
        corpus = self._split.sentences
        lengths = corpus.lengths[share.batch]
        sentence, position = _locate(np.flatnonzero(rng.random(lengths.sum()) < noise), lengths)
        drawn = corpus.labels[corpus.starts[share.batch[sentence]] + position]
        labelled = drawn != NO_LABEL if noises_unknown else drawn > UNKNOWN_TAG
        sentence, position = sentence[labelled], position[labelled]
        redrawn = rng.integers(classes, size=len(sentence))

        own_start = np.full(len(share.batch), -1)
        own_start[share.own] = share.sentences.starts
        is_own = own_start[sentence] >= 0
        labels = share.sentences.labels.copy()
        labels[own_start[sentence[is_own]] + position[is_own]] = redrawn[is_own]
        return np.where(labels == UNKNOWN_TAG, NO_LABEL, labels)

    def most_chosen(self, tokens: int, chance: float) -> int:
        """How many of `tokens` maskable ones are chosen at most, but for `chance`. A Chernoff bound."""
        sizes = np.flatnonzero(self._split.size_counts)
        shares = self._split.size_counts[sizes] / self._split.size_counts.sum()
        words = tokens / max(shares @ sizes, 1)
        tilts = np.geomspace(0.002, 2, 200)
        moments = np.exp(np.outer(tilts, sizes).clip(max=500)) @ shares
        bounds = (words * np.log1p(self._rate * (moments - 1)) - math.log(chance)) / tilts
        return min(tokens, math.ceil(bounds.min()))

    def _count_tokens(self, batch: np.ndarray, words: np.ndarray, chosen: np.ndarray) -> np.ndarray:
        """For each sentence, the maskable tokens of its words that are among `chosen`."""
        sentence, position = _locate(chosen, words)
        sizes = self._split.word_sizes[self._split.first_words[batch][sentence] + position]
        return np.bincount(sentence, sizes, len(batch)).astype(int)


def _locate(items: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Sentences have `counts` items, numbered end to end. The sentence and place of ascending `items`."""
    ends = np.cumsum(counts)
    found = np.diff(np.searchsorted(items, ends), prepend=0)
    sentence = np.repeat(np.arange(len(counts)), found)
    return sentence, items - (ends - counts)[sentence]


def _owned(counts: np.ndarray, own: np.ndarray) -> np.ndarray:
    """Sentences have `counts` items, numbered end to end. The numbers of the items of the sentences `own`."""
    starts, own_counts = np.cumsum(counts) - counts, counts[own]
    shift = starts[own] - (np.cumsum(own_counts) - own_counts)
    return np.arange(own_counts.sum()) + np.repeat(shift, own_counts)
