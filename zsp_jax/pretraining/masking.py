"""Masking and tag noise. Each host draws them for the whole batch, so all divisions of it agree."""

import math
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Int

from zsp_jax.pretraining.corpus.vocabulary import UNKNOWN_TAG
from zsp_jax.tokens.tokenized import NO_LABEL, TokenizedSentences


class Masked(NamedTuple):
    """Token ids after masking, and which of them the model must predict."""

    ids: Int[np.ndarray, " tokens"]  # what the model sees
    chosen: Bool[np.ndarray, " tokens"]  # the tokens that it must predict


class Masker:
    """Chooses each word, or without `whole_words` each token, with probability `rate`.

    Of the chosen tokens 80% become MASK, 10% become a random token and 10% stay.
    """

    def __init__(self, tokenizer: Any, rate: float, whole_words: bool = True) -> None:
        self._rate, self._whole_words, self._mask_id = rate, whole_words, tokenizer.mask_token_id
        self._is_ordinary = np.ones(len(tokenizer), bool)
        self._is_ordinary[tokenizer.all_special_ids] = False
        self._replacements = np.flatnonzero(self._is_ordinary)

    def mask(self, sentences: TokenizedSentences, rng: np.random.Generator) -> Masked:
        """Choose the tokens to predict, and hide them."""
        units, maskable = self._units(sentences)
        unit_is_chosen = rng.random(units.max(initial=0) + 1) < self._rate
        chosen = unit_is_chosen[units] & maskable

        draws = rng.random(np.count_nonzero(chosen))
        random_ids = rng.choice(self._replacements, len(draws))
        ids = sentences.ids.copy()
        ids[chosen] = np.where(draws < 0.8, self._mask_id, np.where(draws < 0.9, random_ids, ids[chosen]))
        return Masked(ids, chosen)

    def most_chosen(self, sample: TokenizedSentences, tokens: int, chance: float) -> int:
        """Bound how many of `tokens` are chosen, but for `chance`, in text like `sample` (Chernoff)."""
        units, maskable = self._units(sample)
        unit_sizes = np.bincount(units, maskable)[1:].astype(int)
        sizes, counts = np.unique(unit_sizes, return_counts=True)
        shares = counts / counts.sum()
        unit_count = tokens / max(shares @ sizes, 1)
        tilts = np.geomspace(0.002, 2, 200)
        moments = np.exp(np.outer(tilts, sizes).clip(max=500)) @ shares
        bounds = (unit_count * np.log1p(self._rate * (moments - 1)) - math.log(chance)) / tilts
        return min(tokens, math.ceil(bounds.min()))

    def _units(
        self, sentences: TokenizedSentences
    ) -> tuple[Int[np.ndarray, " tokens"], Bool[np.ndarray, " tokens"]]:
        """Number the words or tokens that are chosen as one, from 1, and say which tokens can be masked.

        Special tokens cannot, nor those that come before the first word that begins in their sentence.
        """
        begins_word = sentences.labels != NO_LABEL
        words = np.cumsum(begins_word)
        words_before = words[sentences.starts] - begins_word[sentences.starts]
        in_a_word = words > np.repeat(words_before, sentences.lengths)
        maskable = in_a_word & self._is_ordinary.take(sentences.ids, mode="clip")
        return words if self._whole_words else np.cumsum(maskable), maskable


def tag_targets(
    labels: Int[np.ndarray, " tokens"], classes: int, noise: float, rng: np.random.Generator
) -> Int[np.ndarray, " tokens"]:
    """Redraw a share `noise` of the known tags at random, and then take away those that are UNK."""
    redrawn = (rng.random(len(labels)) < noise) & (labels > UNKNOWN_TAG)
    targets = labels.copy()
    targets[redrawn] = rng.integers(classes, size=np.count_nonzero(redrawn))
    targets[targets == UNKNOWN_TAG] = NO_LABEL
    return targets
