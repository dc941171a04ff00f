"""Several prepared corpora as one, each with its share of the training sentences."""

import hashlib
import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np
from jaxtyping import Int

from zsp_jax.errors import InputError, ZspError
from zsp_jax.files.reading import StrPath
from zsp_jax.pretraining.corpus.storage import TOKENIZER_FOLDER, CorpusInfo, PreparedCorpus
from zsp_jax.tokens.tokenized import NO_LABEL, TokenizedSentences

# One corpus; several, each as often as its size says; or several with their weights.
Data = StrPath | Sequence[StrPath] | Mapping[Any, float]


class Mixture:
    """Several prepared corpora, trained on together.

    It is read like a `PreparedCorpus`, with the corpora end to end. Tags of one name are one tag.

    An epoch has as many sentences as the corpora together, and `draws` says how many come from each.
    """

    def __init__(self, members: Sequence[PreparedCorpus], weights: Sequence[float] | None) -> None:
        self.members, first = members, members[0]
        for corpus in members:
            if corpus.info.vocabulary_sha256 != first.info.vocabulary_sha256:
                advice = f"prepare it with the tokenizer {first.folder / TOKENIZER_FOLDER}"
                raise InputError(corpus.path, None, f"has another vocabulary than {first.path}; {advice}")
        self.folder, self.tokenizer = first.folder, first.tokenizer
        self._sizes = [corpus.info.sentences["train"] for corpus in members]
        self.draws = self._sizes if weights is None else _draws(weights, sum(self._sizes))
        # Untagged dev words would count as wrongly tagged.
        self._with_dev = [corpus for corpus in members if len(corpus.info.tags) > 1] or members
        self.info = self._joined_info()

    def read(self, split: str) -> TokenizedSentences:
        """Read a whole split."""
        corpora = self._with_dev if split == "dev" else self.members
        return TokenizedSentences.join([self._relabelled(corpus.read(split), corpus) for corpus in corpora])

    def read_around(
        self, sentences: Int[np.ndarray, " sentences"]
    ) -> tuple[TokenizedSentences, Int[np.ndarray, " sentences"]]:
        """Read the records that hold the numbered training sentences, and say where in them each is."""
        parts: list[TokenizedSentences] = []
        places, first = np.empty_like(sentences), 0
        for corpus, size in zip(self.members, self._sizes, strict=True):
            is_own = (first <= sentences) & (sentences < first + size)
            part, own_places = corpus.read_around(sentences[is_own] - first)
            places[is_own] = sum(map(len, parts)) + own_places
            parts.append(self._relabelled(part, corpus))
            first += size
        return TokenizedSentences.join(parts), places

    def sample(self) -> TokenizedSentences:
        """Read a random sample of each corpus."""
        return TokenizedSentences.join([self._relabelled(corpus.sample(), corpus) for corpus in self.members])

    def _relabelled(self, sentences: TokenizedSentences, corpus: PreparedCorpus) -> TokenizedSentences:
        numbers = {tag: number for number, tag in enumerate(self.info.tags)}
        renumbered = np.array([numbers[tag] for tag in corpus.info.tags], np.int32)
        labels = renumbered.take(sentences.labels, mode="clip")  # damage is reported by the checksum
        return replace(sentences, labels=np.where(sentences.labels == NO_LABEL, NO_LABEL, labels))

    def _joined_info(self) -> CorpusInfo:
        infos = [corpus.info for corpus in self.members]
        sentences, tokens = {}, {}
        for split, corpora in (("train", self.members), ("dev", self._with_dev)):
            sentences[split] = sum(corpus.info.sentences[split] for corpus in corpora)
            tokens[split] = sum(corpus.info.tokens[split] for corpus in corpora)
        identity = [(info.data_sha256, draws) for info, draws in zip(infos, self.draws, strict=True)]
        return replace(
            infos[0],
            tags=list(dict.fromkeys(chain.from_iterable(info.tags for info in infos))),
            max_tokens=max(info.max_tokens for info in infos),
            longest=max(info.longest for info in infos),
            documents=any(info.documents for info in infos),
            sentences=sentences,
            tokens=tokens,
            data_sha256=hashlib.sha256(repr(identity).encode()).hexdigest(),
        )


Corpus = PreparedCorpus | Mixture


def open_corpus(data: Data) -> Corpus:
    """Open one corpus, or several as a mixture. A corpus of weight 0 is not opened."""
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
