"""Tokenise sentences as their text was written, and put each word's tag on its first token.

Tokenizers work on each stretch between two spaces by itself, so each distinct *chunk* is tokenised once.
"""

import unicodedata
from bisect import bisect_left
from functools import lru_cache
from itertools import accumulate, chain
from typing import Any, NamedTuple

import numpy as np
import pyarrow
from jaxtyping import Bool, Int
from tokenizers import Tokenizer

from zsp_jax.pretraining.corpus.steps import joined
from zsp_jax.pretraining.corpus.steps.work import Piece
from zsp_jax.pretraining.corpus.vocabulary import UNKNOWN_TAG
from zsp_jax.tokens.subwords import NO_WORD, WordSplitter
from zsp_jax.tokens.tokenized import NO_LABEL, TokenizedSentences

_REMEMBERED_CHUNKS = 1_000_000


class Encoded(NamedTuple):
    """Tokenised sentences, as yet without special tokens."""

    sentences: TokenizedSentences
    opens_item: Bool[np.ndarray, " sentences"]
    is_tagged: Bool[np.ndarray, " sentences"]

    def to_table(self) -> pyarrow.Table:
        """Make a row of each sentence."""
        edges = np.append(0, np.cumsum(self.sentences.lengths))
        ids = pyarrow.LargeListArray.from_arrays(edges, self.sentences.ids)
        labels = pyarrow.LargeListArray.from_arrays(edges, self.sentences.labels)
        return pyarrow.table(
            [ids, labels, self.opens_item, self.is_tagged], ["ids", "labels", *self._fields[1:]]
        )

    @classmethod
    def from_table(cls, table: pyarrow.Table) -> "Encoded":
        """Undo `to_table`."""
        ids, labels = table["ids"].combine_chunks(), table["labels"].combine_chunks()
        sentences = TokenizedSentences(
            ids.flatten().to_numpy(), labels.flatten().to_numpy(), np.diff(ids.offsets)
        )
        return cls(sentences, *(table[name].to_numpy() for name in cls._fields[1:]))


class _Chunk(NamedTuple):
    ids: list[int]
    words: list[int]  # for each token, which of the chunk's words it is the first token of, or NO_WORD


class ChunkSplitter:
    """Tokenises chunks. `tokenizer` is a slow one of transformers', or a fast one's pipeline as JSON."""

    def __init__(self, tokenizer: Any) -> None:
        self._pipeline = Tokenizer.from_str(tokenizer) if isinstance(tokenizer, str) else None
        self.word_splitter = WordSplitter(self._pipeline or tokenizer, remembered=_REMEMBERED_CHUNKS)
        self._known: dict[str, _Chunk] = {}

    def split(self, chunks: list[str]) -> list[_Chunk]:
        """Tokenise distinct chunks, most of which were seen before."""
        if len(self._known) > _REMEMBERED_CHUNKS:
            self._known.clear()
        new = [chunk for chunk in chunks if chunk not in self._known]
        if self._pipeline:  # only a fast tokenizer says where in the text its tokens lie
            self._split_whole(self._pipeline, [chunk for chunk in new if joined.NO_SPACE in chunk])
        self._split_word_by_word([chunk for chunk in new if chunk not in self._known])
        return [self._known[chunk] for chunk in chunks]

    def _split_whole(self, pipeline: Tokenizer, chunks: list[str]) -> None:
        """Leave out a chunk that gives a special token: one unknown token could swallow all its words."""
        special = {id_ for id_, token in pipeline.get_added_tokens_decoder().items() if token.special}
        words_of = [unicodedata.normalize("NFC", chunk).split(joined.NO_SPACE) for chunk in chunks]
        encodings = pipeline.encode_batch(["".join(words) for words in words_of], add_special_tokens=False)
        for chunk, words, encoding in zip(chunks, words_of, encodings, strict=True):
            if encoding.ids and special.isdisjoint(encoding.ids):
                self._known[chunk] = _Chunk(encoding.ids, _first_tokens(words, encoding.offsets))

    def _split_word_by_word(self, chunks: list[str]) -> None:
        words_of = [chunk.split(joined.NO_SPACE) for chunk in chunks]
        pieces = iter(self.word_splitter.pieces(list(chain.from_iterable(words_of))))
        for chunk, words in zip(chunks, words_of, strict=True):
            self._known[chunk] = split = _Chunk([], [])
            for number in range(len(words)):
                ids = next(pieces)
                split.ids.extend(ids)
                split.words.extend([number] + [NO_WORD] * (len(ids) - 1))


@lru_cache(maxsize=1)
def chunk_splitter(tokenizer: Any) -> ChunkSplitter:
    """Return this process's splitter, which it keeps for the next partition and its many equal chunks."""
    return ChunkSplitter(tokenizer)


def encode(rows: pyarrow.Table, splitter: ChunkSplitter, tags: list[str]) -> Piece:
    """Tokenise rows into the table of `Encoded`. An untagged word gets UNK, which is never a target.

    The notes count the sentences of each length, and the tagged words in which no token begins.
    """
    chunks = joined.numbered_chunks(rows)
    split = splitter.split(chunks.distinct)
    distinct = TokenizedSentences(
        np.fromiter(chain.from_iterable(chunk.ids for chunk in split), np.int32),
        np.fromiter(chain.from_iterable(chunk.words for chunk in split), np.int32),
        np.array([len(chunk.ids) for chunk in split], int),
    )
    tokens = distinct.take(chunks.numbers)
    chunk_words = np.array([chunk.count(joined.NO_SPACE) + 1 for chunk in chunks.distinct], int)[
        chunks.numbers
    ]

    is_tagged = joined.is_tagged(rows)
    word_is_tagged = np.repeat(np.repeat(is_tagged, chunks.lengths), chunk_words)
    word_tags = np.full(len(word_is_tagged), UNKNOWN_TAG, np.int32)
    word_tags[word_is_tagged] = _tag_numbers(rows, tags)

    begins_word = tokens.labels != NO_WORD
    word = (np.repeat(np.cumsum(chunk_words) - chunk_words, tokens.lengths) + tokens.labels)[begins_word]
    labels = np.full(len(tokens.ids), NO_LABEL, np.int32)
    labels[begins_word] = word_tags[word]

    lengths = np.diff(np.cumsum(tokens.lengths)[np.cumsum(chunks.lengths) - 1], prepend=0)
    encoded = Encoded(
        TokenizedSentences(tokens.ids, labels, lengths), rows["opens_item"].to_numpy(), is_tagged
    )
    sizes, counts = np.unique(lengths, return_counts=True)
    notes = {
        "lengths": list(zip(sizes.tolist(), counts.tolist(), strict=True)),
        "merged_words": int(word_is_tagged.sum() - word_is_tagged[word].sum()),
    }
    return Piece(encoded.to_table(), notes)


def _tag_numbers(rows: pyarrow.Table, tags: list[str]) -> Int[np.ndarray, " words"]:
    numbers, given = {tag: number for number, tag in enumerate(tags)}, joined.numbered_tags(rows)
    return np.array([numbers.get(tag, UNKNOWN_TAG) for tag in given.distinct], np.int32)[given.numbers]


def _first_tokens(words: list[str], offsets: list[tuple[int, int]]) -> list[int]:
    """Mark each word on the first token that begins in it. A token such as `).` leaves a word without one."""
    starts = [0, *(start for start, _ in offsets[1:])]
    marks = [NO_WORD] * len(starts)
    for number, end in enumerate(accumulate(map(len, words))):
        token = bisect_left(starts, end - len(words[number]))
        if token < len(starts) and starts[token] < end:
            marks[token] = number
    return marks
