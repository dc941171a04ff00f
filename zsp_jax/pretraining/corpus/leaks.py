"""Keep each corpus's held-out sentences out of the other corpora of a mixture, batch by batch."""

import logging
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow
from jaxtyping import Bool, Int

from zsp_jax.errors import InputError
from zsp_jax.pretraining.corpus.overlap import Overlap
from zsp_jax.pretraining.corpus.storage import PreparedCorpus
from zsp_jax.tokens.tokenized import NO_LABEL, NumberedWords, TokenizedSentences

_COUNTED_TOKENS = 1_000_000  # of each corpus; for a larger one the count is an estimate
_REMEMBERED_WORDS = 1 << 18

_log = logging.getLogger(__name__)


class LeakFilter:
    """Removes what overlaps with the dev or excluded sentences of any of `corpora`.

    A sentence goes whole. From a document, only the overlapping sentences go.
    `counts` says how many sentences or documents of each corpus that concerns.
    """

    def __init__(self, corpora: Sequence[PreparedCorpus], tokenizer: Any) -> None:
        self._tokenizer = tokenizer.backend_tokenizer if tokenizer.is_fast else tokenizer
        self._frame_ids = list(set(tokenizer.all_special_ids) - {tokenizer.unk_token_id})
        self._decode = lru_cache(_REMEMBERED_WORDS)(self._decode_word)
        self._has_documents = any(corpus.info.documents for corpus in corpora)

        # Dev is also read back from its tokens: a tokenizer may lose letters, and old corpora have no more.
        decoded = [Overlap.of(self._words(corpus.read("dev"))[0]).fingerprints for corpus in corpora]
        self._overlap = Overlap([*decoded, *(corpus.held_out() for corpus in corpora)])
        self.counts = [self._count(corpus) for corpus in corpora]

    def remove(self, sentences: TokenizedSentences) -> TokenizedSentences:
        """Return `sentences` without the leaks, in the same order."""
        kept = ~self._leaked_tokens(sentences)
        has_words = sentences.count(kept & (sentences.labels != NO_LABEL)) > 0
        is_whole = sentences.count(kept) == sentences.lengths
        shortened = TokenizedSentences(sentences.ids[kept], sentences.labels[kept], sentences.count(kept))
        return shortened.take(np.flatnonzero(has_words | is_whole))

    def _leaked_tokens(self, sentences: TokenizedSentences) -> Bool[np.ndarray, " tokens"]:
        words, word_sizes = self._words(sentences)
        if not self._has_documents:
            return np.repeat(self._overlap.find_sentences(words), sentences.lengths)
        is_frame = np.isin(sentences.ids, self._frame_ids)
        return np.repeat(self._overlap.find_clauses(words), word_sizes) & ~is_frame

    def _count(self, corpus: PreparedCorpus) -> int:
        sample, size = corpus.sample(_COUNTED_TOKENS), corpus.info.sentences["train"]
        if len(sample) == size and not len(self.remove(sample)):
            cause = "all its sentences are dev or excluded sentences of another corpus; leave it out"
            raise InputError(corpus.path, None, cause)
        count = round(np.count_nonzero(sample.count(self._leaked_tokens(sample))) * size / len(sample))
        if count:
            amount = f"{count:,}" if len(sample) == size else f"about {count:,}"
            what = f"sentences of {amount} documents" if corpus.info.documents else f"{amount} sentences"
            _log.info("%s: %s are left out, as the mixture's corpora hold them out", corpus.path, what)
        return count

    def _words(self, sentences: TokenizedSentences) -> tuple[NumberedWords, Int[np.ndarray, " words"]]:
        """Read tokens back as words, and give each one's tokens. A sentence's opening tokens count as one."""
        begins_word = sentences.labels != NO_LABEL
        begins_word[sentences.starts] = True
        edges = np.append(np.flatnonzero(begins_word), len(begins_word))
        ids = np.ascontiguousarray(sentences.ids, np.int32)
        buffers = [None, pyarrow.py_buffer(edges * ids.itemsize), pyarrow.py_buffer(ids)]
        spellings = pyarrow.Array.from_buffers(
            pyarrow.large_binary(), len(edges) - 1, buffers
        ).dictionary_encode()
        distinct = [self._decode(spelling) for spelling in spellings.dictionary.to_pylist()]
        words = NumberedWords(distinct, spellings.indices.to_numpy(), sentences.count(begins_word))
        return words, np.diff(edges)

    def _decode_word(self, spelling: bytes) -> str:
        return self._tokenizer.decode(np.frombuffer(spelling, np.int32).tolist(), skip_special_tokens=True)
