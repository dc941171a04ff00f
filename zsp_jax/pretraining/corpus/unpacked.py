"""A split of a corpus as flat arrays, from which a host can take any few sentences at once.

The arrays are mapped from nameless temporary files, so they need no memory and leave nothing behind.
"""

import tempfile
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Int

from zsp_jax.errors import ZspError
from zsp_jax.pretraining.corpus.storage import CorpusInfo
from zsp_jax.tokens.tokenized import NO_LABEL, TokenizedSentences


class UnpackedSplit(NamedTuple):
    sentences: TokenizedSentences
    words: Int[np.ndarray, " sentences"]  # how many each sentence has
    first_words: Int[np.ndarray, " sentences"]  # where they begin in `word_sizes`
    word_sizes: Int[np.ndarray, " words"]  # each word's tokens that can be masked
    size_counts: Int[np.ndarray, " sizes"]  # how many words have each of those sizes


def maskable_ids(tokenizer: Any) -> Bool[np.ndarray, " vocabulary"]:
    maskable = np.ones(len(tokenizer), bool)
    maskable[tokenizer.all_special_ids] = False
    return maskable


def maskable_tokens(
    sentences: TokenizedSentences, ids: Bool[np.ndarray, " vocabulary"]
) -> Bool[np.ndarray, " tokens"]:
    """Not the special ones, nor the context with which a window of a long dev sentence begins."""
    begins_word = sentences.labels != NO_LABEL
    words_so_far = np.cumsum(begins_word)
    words_before = (words_so_far - begins_word)[sentences.starts]
    in_a_word = words_so_far > np.repeat(words_before, sentences.lengths)
    return in_a_word & ids.take(sentences.ids, mode="clip")


def unpack(parts: Iterable[TokenizedSentences], info: CorpusInfo, tokenizer: Any) -> UnpackedSplit:
    maskable = maskable_ids(tokenizer)
    ids = _GrowingArray(np.min_scalar_type(info.vocab_size))
    labels = _GrowingArray(np.min_scalar_type(-len(info.tags)))
    word_sizes = _GrowingArray(np.min_scalar_type(info.max_tokens))
    lengths, words = _GrowingArray(np.int32), _GrowingArray(np.int32)
    size_counts = np.zeros(info.max_tokens + 1, int)
    for part in parts:
        begins_word = part.labels != NO_LABEL
        sizes = np.bincount(np.cumsum(begins_word), maskable_tokens(part, maskable))[1:].astype(int)
        sizes = sizes.clip(max=info.max_tokens)  # a damaged corpus is reported only when `parts` ends
        ids.extend(part.ids)
        labels.extend(part.labels)
        lengths.extend(part.lengths)
        words.extend(np.add.reduceat(begins_word.astype(int), part.starts))
        word_sizes.extend(sizes)
        size_counts += np.bincount(sizes, minlength=len(size_counts))
    sentences, counts = TokenizedSentences(ids.finish(), labels.finish(), lengths.finish()), words.finish()
    return UnpackedSplit(sentences, counts, np.cumsum(counts) - counts, word_sizes.finish(), size_counts)


class _GrowingArray:
    def __init__(self, dtype: Any) -> None:
        self._dtype, self._file = dtype, tempfile.TemporaryFile()  # noqa: SIM115

    def extend(self, values: np.ndarray) -> None:
        try:
            self._file.write(values.astype(self._dtype).tobytes())
            self._file.flush()
        except OSError as error:
            problem = f"the corpus could not be unpacked in {tempfile.gettempdir()} ({error})"
            raise ZspError(f"{problem}; set TMPDIR to a folder with more room") from None

    def finish(self) -> np.ndarray:
        with self._file:  # the mapping outlives it
            return np.asarray(np.memmap(self._file, self._dtype, mode="r"))
