"""Several prepared corpora as one, each with its share of the training sentences."""

import hashlib
import math
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np

from zsp_jax.errors import InputError, ZspError
from zsp_jax.files.reading import StrPath
from zsp_jax.pretraining.corpus.storage import TOKENIZER_FOLDER, CorpusInfo, PreparedCorpus
from zsp_jax.tokens.tokenized import NO_LABEL, TokenizedSentences

# One corpus; several, each as often as its size says; or several with their weights.
Data = StrPath | Sequence[StrPath] | Mapping[Any, float]


class Mixture:
    """It is read like a `PreparedCorpus`, with the corpora end to end. Tags of one name are one tag.

    An epoch has as many sentences as the corpora together, and `draws` says how many come from each.
    """

    noises_unknown_tags = False

    def __init__(self, corpora: Sequence[PreparedCorpus], weights: Sequence[float] | None) -> None:
        self._corpora, first = corpora, corpora[0]
        for corpus in corpora:
            if corpus.info.vocabulary_sha256 != first.info.vocabulary_sha256:
                advice = f"prepare it with --tokenizer {first.folder / TOKENIZER_FOLDER}"
                raise InputError(corpus.path, None, f"has another vocabulary than {first.path}; {advice}")
        self.folder, self.tokenizer = first.folder, first.tokenizer
        self.sizes = [corpus.info.sentences["train"] for corpus in corpora]
        self.draws = self.sizes if weights is None else _draws(weights, sum(self.sizes))
        # Untagged dev words would count as wrongly tagged.
        self._with_dev = [corpus for corpus in corpora if len(corpus.info.tags) > 1] or corpora
        self.info = self._joined_info()

    def read(self, split: str) -> TokenizedSentences:
        corpora = self._with_dev if split == "dev" else self._corpora
        return TokenizedSentences.join([self._relabelled(corpus.read(split), corpus) for corpus in corpora])

    def checked_training_parts(self) -> Iterator[TokenizedSentences]:
        for corpus in self._corpora:
            for part in corpus.checked_training_parts():
                yield self._relabelled(part, corpus)

    def _relabelled(self, sentences: TokenizedSentences, corpus: PreparedCorpus) -> TokenizedSentences:
        numbers = {tag: number for number, tag in enumerate(self.info.tags)}
        renumbered = np.array([numbers[tag] for tag in corpus.info.tags], np.int32)
        labels = renumbered.take(sentences.labels, mode="clip")  # damage is reported by the checksum
        return replace(sentences, labels=np.where(sentences.labels == NO_LABEL, NO_LABEL, labels))

    def _joined_info(self) -> CorpusInfo:
        infos = [corpus.info for corpus in self._corpora]
        sentences, tokens = {}, {}
        for split, corpora in (("train", self._corpora), ("dev", self._with_dev)):
            sentences[split] = sum(corpus.info.sentences[split] for corpus in corpora)
            tokens[split] = sum(corpus.info.tokens[split] for corpus in corpora)
        identity = [(info.data_sha256, draws) for info, draws in zip(infos, self.draws, strict=True)]
        return replace(
            infos[0],
            tags=list(dict.fromkeys(chain.from_iterable(info.tags for info in infos))),
            max_tokens=max(info.max_tokens for info in infos),
            sentences=sentences,
            tokens=tokens,
            data_sha256=hashlib.sha256(repr(identity).encode()).hexdigest(),
        )


Corpus = PreparedCorpus | Mixture


def open_corpus(data: Data) -> Corpus:
    """A corpus of weight 0 is not opened."""
    if isinstance(data, str | os.PathLike):
        return PreparedCorpus(data)
    if not data:
        raise ZspError("no corpus was named")
    paths, weights = list(data), None
    if isinstance(data, Mapping):
        _check_weights(list(data.values()))
        paths = [path for path in data if data[path]]
        weights = [data[path] for path in paths]
    corpora = [PreparedCorpus(path) for path in paths]
    return corpora[0] if len(corpora) == 1 else Mixture(corpora, weights)


def _check_weights(weights: Sequence[float]) -> None:
    for weight in weights:
        if not 0 <= weight < math.inf:
            raise ZspError(f"a corpus's weight must be a finite number of at least 0, not {weight}")
    if not any(weights):
        raise ZspError("the corpora's weights sum to zero; give at least one a weight above 0")


def _draws(weights: Sequence[float], total: int) -> list[int]:
    """Whole numbers in proportion to `weights`, none of them 0, that add up to `total`."""
    shares = np.array(weights) / max(weights)
    ends = np.round(np.cumsum(shares) / shares.sum() * (total - len(weights))).astype(int)
    return (np.diff(ends, prepend=0) + 1).tolist()
