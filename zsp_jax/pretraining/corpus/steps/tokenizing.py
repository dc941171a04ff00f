"""Run encoding and cutting over a corpus's splits."""

import hashlib
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import pyarrow

from zsp_jax.errors import ZspError
from zsp_jax.files.workers import OrderedMap
from zsp_jax.pretraining.corpus.options import PrepareOptions
from zsp_jax.pretraining.corpus.steps.cleaning import Cleaning
from zsp_jax.pretraining.corpus.steps.cutting import Cutter, longest_kept
from zsp_jax.pretraining.corpus.steps.encoding import Encoded, chunk_splitter, encode
from zsp_jax.pretraining.corpus.steps.spill import Partition
from zsp_jax.pretraining.corpus.steps.work import Piece, remembered
from zsp_jax.pretraining.corpus.storage import vocabulary_sha256
from zsp_jax.progress import track
from zsp_jax.tokens.tokenized import TokenizedSentences


class Portable(NamedTuple):
    """A tokenizer for the workers."""

    tokenizer: Any  # a fast one as JSON, which spares them from importing transformers
    sha256: str


def portable(tokenizer: Any) -> Portable:
    """Wrap one of transformers' tokenizers."""
    if not tokenizer.is_fast:
        return Portable(tokenizer, vocabulary_sha256(tokenizer))
    pipeline = tokenizer.backend_tokenizer.to_str()
    return Portable(pipeline, hashlib.sha256(pipeline.encode()).hexdigest())


class Tokenizing(NamedTuple):
    """All that a worker needs to turn a partition into tokens."""

    cleaning: Cleaning
    portable: Portable
    tags: list[str]
    options: PrepareOptions

    def train(
        self, partitions: Sequence[Partition], in_parallel: OrderedMap, counts: Counter[str]
    ) -> Iterator[TokenizedSentences]:
        """Yield the training split, and add to `counts` what became of its sentences."""
        lengths: Counter[int] = Counter()
        for notes in in_parallel(self._notes, track(partitions, "tokenising")):
            lengths.update(dict(notes["lengths"]))
            counts["merged_words"] += notes["merged_words"]
        cutter = self._cutter()._replace(min_tokens=self.options.min_tokens)
        if self.options.drop_longest:
            special = len(cutter.before) + len(cutter.after)
            counts["longest_kept"] = special + longest_kept(lengths, self.options.drop_longest)
            cutter = cutter._replace(drop_over=counts["longest_kept"])

        for pieces, own_counts in in_parallel(partial(self._cut, cutter), track(partitions, "writing")):
            counts.update(own_counts)
            yield pieces
        if not counts["kept"]:
            raise ZspError(f"no training sentence has at least {self.options.min_tokens} tokens")

    def dev(self, rows: pyarrow.Table) -> Iterator[TokenizedSentences]:
        """Yield the dev split, from which nothing is dropped."""
        yield self._cutter().cut(Encoded.from_table(self._encode(rows).table))[0]
        chunk_splitter.cache_clear()

    def _cutter(self) -> Cutter:
        words = chunk_splitter(self.portable.tokenizer).word_splitter
        if len(words.before) + len(words.after) >= self.options.token_limit:
            raise ZspError(
                f"a limit of {self.options.token_limit} tokens leaves room only for the special ones"
            )
        return Cutter(words.before, words.after, self.options.token_limit)

    def _encode(self, rows: pyarrow.Table) -> Piece:
        return encode(rows, chunk_splitter(self.portable.tokenizer), self.tags)

    def _piece(self, partition: Partition) -> Piece:
        path = partition.path("tokens", self.cleaning.name, self.portable.sha256, self.tags)
        return remembered(path, lambda: self._encode(self.cleaning.rows(partition)))

    def _notes(self, partition: Partition) -> dict[str, Any]:
        return self._piece(partition).notes

    def _cut(self, cutter: Cutter, partition: Partition) -> tuple[TokenizedSentences, Counter[str]]:
        """The pieces of a book are scattered, so that no stretch of the corpus is all one book."""
        seed = partition.hashes.start if self.options.documents else None
        return cutter.cut(Encoded.from_table(self._piece(partition).table), seed)
