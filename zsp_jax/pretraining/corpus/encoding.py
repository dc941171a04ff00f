"""Tokenise a partition. A long tagged sentence is dropped, as in the paper; an untagged one is divided."""

from collections import Counter
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from tokenizers import Tokenizer

from zsp_jax.pretraining.corpus.joined import Joined, number_all
from zsp_jax.pretraining.corpus.spill import Partition
from zsp_jax.pretraining.corpus.vocabulary import UNKNOWN_TAG
from zsp_jax.pretraining.corpus.work import remembered
from zsp_jax.tokens.subwords import WordSplitter
from zsp_jax.tokens.tokenized import NO_LABEL, TokenizedSentences, tokenize_numbered

_REMEMBERED_WORDS = 1_000_000


class Encoding(NamedTuple):
    tokenizer: Any  # a fast one as JSON, which spares the workers from importing transformers
    vocabulary_sha256: str
    tags: list[str]
    min_tokens: int
    max_tokens: int


def encode_partition(
    partition: Partition, work: Path, encoding: Encoding
) -> tuple[TokenizedSentences, Counter[str]]:
    def encode() -> tuple[TokenizedSentences, Counter[str]]:
        splitter = _splitter(encoding.tokenizer)
        train, _, _ = partition.read()
        is_tagged = np.array([bool(tags) for _, tags in train], bool)
        return _within_limits(
            _labelled(train, is_tagged, splitter, encoding.tags), is_tagged, splitter, encoding
        )

    return remembered(work / partition.name("tokens", encoding[1:]), encode)


@lru_cache(maxsize=1)
def _splitter(tokenizer: Any) -> WordSplitter:
    """A process keeps it from one partition to the next, which has mostly the same words."""
    tokenizer = Tokenizer.from_str(tokenizer) if isinstance(tokenizer, str) else tokenizer
    return WordSplitter(tokenizer, remembered=_REMEMBERED_WORDS)


def forget_words() -> None:
    _splitter.cache_clear()


def _labelled(
    sentences: list[Joined], is_tagged: np.ndarray, splitter: WordSplitter, tags: list[str]
) -> TokenizedSentences:
    """A word's first token gets its tag. An untagged word's is UNK, which is never a target."""
    if not sentences:
        return TokenizedSentences.of([])
    tokenized = tokenize_numbered(splitter, number_all([words for words, _ in sentences]))
    word_index = tokenized.labels
    begins_word = (word_index != NO_LABEL) & (np.diff(word_index, prepend=NO_LABEL) != 0)
    labels = np.where(begins_word, UNKNOWN_TAG, NO_LABEL).astype(np.int32)

    numbers = {tag: number for number, tag in enumerate(tags)}
    given = number_all([tags for _, tags in sentences if tags])
    in_vocabulary = np.array([numbers.get(tag, UNKNOWN_TAG) for tag in given.distinct], np.int32)
    labels[begins_word & np.repeat(is_tagged, tokenized.lengths)] = in_vocabulary[given.numbers]
    return TokenizedSentences(tokenized.ids, labels, tokenized.lengths)


def _within_limits(
    sentences: TokenizedSentences, is_tagged: np.ndarray, splitter: WordSplitter, encoding: Encoding
) -> tuple[TokenizedSentences, Counter[str]]:
    short = is_tagged & (sentences.lengths < encoding.min_tokens)
    long = sentences.lengths > encoding.max_tokens
    whole, divided = np.flatnonzero(~short & ~long), np.flatnonzero(long & ~is_tagged)
    parts, origins = [sentences.take(whole)], whole.tolist()
    for number in divided:
        windows = list(_windows(sentences.take(np.array([number])), splitter, encoding.max_tokens))
        parts += windows
        origins += [int(number)] * len(windows)
    kept = TokenizedSentences.join(parts).take(np.argsort(origins, kind="stable"))  # shuffled as before
    counts = Counter(too_short=int(short.sum()), too_long=int((long & is_tagged).sum()))
    counts.update(divided=len(divided), kept=len(kept))
    return kept, counts


def _windows(
    sentence: TokenizedSentences, splitter: WordSplitter, max_tokens: int
) -> Iterator[TokenizedSentences]:
    """Windows that do not overlap. One ends inside a word only if that word alone fills it."""
    before, after = np.array(splitter.before, np.int32), np.array(splitter.after, np.int32)
    room = max(max_tokens - len(before) - len(after), 1)
    start, end = len(before), len(sentence.ids) - len(after)
    word_edges = np.append(np.flatnonzero(sentence.labels != NO_LABEL), end)
    while start < end:
        last_edge = word_edges[np.searchsorted(word_edges, start + room, side="right") - 1]
        stop = last_edge if last_edge > start else start + room
        ids = np.concatenate([before, sentence.ids[start:stop], after])
        labels = np.pad(sentence.labels[start:stop], (len(before), len(after)), constant_values=NO_LABEL)
        yield TokenizedSentences(ids, labels, np.array([len(ids)]))
        start = stop
