"""Parse a chunk of sentences of any length: long ones are cut into pieces, and their trees joined."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import jax
import numpy as np

from zsp_jax.errors import ZspError
from zsp_jax.parsing.batching.batcher import Batcher, SentenceFunction
from zsp_jax.parsing.batching.plans import NO_SENTENCE
from zsp_jax.parsing.charts.f1 import span_masks
from zsp_jax.parsing.inputs.batch import Tokenized
from zsp_jax.parsing.inputs.sentences import ChartSentence, cut_into_pieces, is_too_long
from zsp_jax.parsing.tree_building import TreeBuilder
from zsp_jax.trees.tree import Span, Tree


class _Piece(NamedTuple):
    """What the device parses at once: a whole sentence, or a part of one that is too long for that."""

    owner: int  # the sentence's index in the chunk
    first_word: int  # among that sentence's chart words
    sentence: ChartSentence


class ChunkInProgress:
    """A chunk of sentences being parsed. Making one starts the device, and `trees` waits for it."""

    def __init__(
        self,
        sentences: Sequence[ChartSentence],
        batcher: Batcher,
        parse: SentenceFunction,
        builder: TreeBuilder,
    ) -> None:
        self._sentences, self._batcher, self._builder = sentences, batcher, builder
        self._joins: dict[int, list[Span]] = {}  # the spans that hold a cut sentence's pieces together
        self._pieces = [
            _Piece(index, 0, sentence)
            for index, sentence in enumerate(sentences)
            if sentence.in_chart.count(True) >= builder.shortest and not is_too_long(sentence.words)
        ]
        tokenized = self._tokenize()
        if not tokenized.fits.all():
            self._pieces = list(self._cut_what_does_not_fit(tokenized))
            tokenized = self._tokenize()
        has_required = any(piece.sentence.required for piece in self._pieces)
        self._dispatched = batcher.dispatch(tokenized, parse, *[self._required_masks] * has_required)

    def trees(self, min_confidence: float) -> list[Tree]:
        """Wait for the device, and build each sentence's tree over its chart words."""
        parts: dict[int, list[tuple[int, Tree]]] = defaultdict(list)
        for indices, outputs in self._batcher.fetch(self._dispatched):
            is_real = indices != NO_SENTENCE
            pieces = [self._pieces[index] for index in indices[is_real].tolist()]
            words = [piece.sentence.chart_words for piece in pieces]
            outputs = jax.tree.map(lambda array: array[is_real], outputs)  # noqa: B023
            for piece, tree in zip(pieces, self._builder.chart_trees(words, outputs), strict=True):
                parts[piece.owner].append((piece.first_word, tree))
        trees = []
        for index, sentence in enumerate(self._sentences):
            if index in self._joins:
                trees.append(
                    self._builder.joined(
                        sentence.chart_words, parts[index], self._joins[index], min_confidence
                    )
                )
            else:
                trees.append(parts[index][0][1] if index in parts else self._builder.unparsed(sentence))
        return trees

    def _tokenize(self) -> Tokenized:
        return self._batcher.builder.tokenize([piece.sentence for piece in self._pieces])

    def _cut_what_does_not_fit(self, tokenized: Tokenized) -> Iterator[_Piece]:
        for piece, is_whole in zip(self._pieces, tokenized.fits, strict=True):
            if is_whole:
                yield piece
            elif piece.sentence.required:
                beginning = " ".join(piece.sentence.words[:8])
                raise ZspError(
                    f"spans cannot be required of a sentence too long to read whole: {beginning} ..."
                )
            else:
                parts, self._joins[piece.owner] = cut_into_pieces(piece.sentence, self._batcher.builder.fits)
                yield from (_Piece(piece.owner, first_word, part) for first_word, part in parts)

    def _required_masks(self, chosen: np.ndarray, words: int) -> np.ndarray:
        spans: list[list[Span]] = [
            [] if i == NO_SENTENCE else self._pieces[i].sentence.required_in_chart() for i in chosen.tolist()
        ]
        return span_masks(spans, words)
