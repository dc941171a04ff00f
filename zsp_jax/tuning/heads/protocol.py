"""What a method's `tune` is given, and what it returns."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Int

from zsp_jax.held_out import sentence_key
from zsp_jax.parsing.batching.batcher import Batcher
from zsp_jax.treebanks.gold import GoldSentence

FOLDS = 5


class Folds(NamedTuple):
    """Tuning sentences, each one's fold for cross-validation, and whether it counts in the estimate."""

    sentences: list[GoldSentence]
    fold: Int[np.ndarray, " sentences"]
    is_scored: np.ndarray

    def held_out(self) -> Iterator[tuple[int, np.ndarray]]:
        """Yield each fold that leaves other sentences to tune on, with the indices of its scored ones."""
        if self.fold.max() > 0:
            for fold in np.unique(self.fold).tolist():
                yield fold, np.flatnonzero((self.fold == fold) & self.is_scored)


@dataclass(frozen=True)
class Tuning:
    """Gold sentences, and a batcher whose ensemble holds every candidate member."""

    batcher: Batcher
    sentences: list[GoldSentence]

    def folds(self, bare_copies: bool = False) -> Folds:
        """Divide the sentences for cross-validation.

        With `bare_copies`, a sentence whose punctuation is context comes again without it.
        The preset then suits text with or without punctuation.
        """
        everything = list(self.sentences)
        for sentence in self.sentences if bare_copies else ():
            if not all(sentence.in_chart):
                words = sentence.tree.words
                everything.append(GoldSentence(words, (True,) * len(words), sentence.tree))
        # Copies of a sentence share a fold, or the estimate would be too kind.
        numbers: dict[str, int] = {}
        fold = [
            numbers.setdefault(sentence_key(each.tree.words), len(numbers)) % FOLDS for each in everything
        ]
        return Folds(everything, np.array(fold), np.arange(len(everything)) < len(self.sentences))


@dataclass(frozen=True)
class Tuned:
    """The result of a method's `tune`: the members, weights and settings that the preset stores."""

    members: Sequence[int]  # indices of the candidates that are kept
    held_out_f1: Sequence[float] = ()  # of sentences that were not tuned on
    weights: tuple[float, ...] = ()
    bias: float = 0.0
    settings: dict[str, Any] = field(default_factory=dict)  # anything that JSON can hold
    tensors: dict[str, np.ndarray] = field(default_factory=dict)  # kept in a file beside the preset
