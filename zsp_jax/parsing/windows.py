"""A window of sentences on the host: what is sent to the device, and the trees built from its answer."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from zsp_jax.errors import ZspError
from zsp_jax.parsing.marked import Marked
from zsp_jax.parsing.methods.protocol import Decoder
from zsp_jax.parsing.pieces import cut_into_pieces
from zsp_jax.parsing.pipeline.programs import NO_SENTENCE, Chunk, SentenceProgram
from zsp_jax.parsing.pipeline.reader import FeatureReader, Tokenized
from zsp_jax.parsing.pipeline.spans import span_masks
from zsp_jax.trees.scoring import Counts
from zsp_jax.trees.tree import UNLABELLED, Span, Tree

# Far above any real sentence. A longer one is refused before a model sees it.
MAX_WORDS = 5_000
MAX_CHARACTERS = 100_000


class Parsed(NamedTuple):
    sentence: Marked
    tree: Tree  # over its chart words
    counts: Counts | None  # if it came with gold spans, and was parsed whole


class _Piece(NamedTuple):
    """What the device parses at once: a whole sentence, or a part of one that is too long for that."""

    owner: int  # the sentence's index in the window
    first_word: int  # among that sentence's chart words
    marked: Marked


class WindowJob:
    """Making one starts the device's work, and `finish` waits for it."""

    def __init__(
        self,
        sentences: list[Marked],
        hide_punctuation: bool,
        reader: FeatureReader,
        program: SentenceProgram,
        decoder: Decoder,
        min_confidence: float,
    ) -> None:
        self._min_confidence = min_confidence
        self._sentences, self._reader, self._decoder = sentences, reader, decoder
        self._joins: dict[int, list[Span]] = {}  # the spans that hold a cut sentence's pieces together
        shortest = 1 if decoder.labels else 2  # without labels, one word leaves nothing to decide
        self._pieces = []
        for index, sentence in enumerate(sentences):
            if sentence.in_chart.count(True) >= shortest and not is_too_long(sentence.words):
                self._pieces.append(
                    _Piece(index, 0, sentence.without_others() if hide_punctuation else sentence)
                )
        window = self._tokenize()
        if window is not None and not window.fits.all():
            self._pieces = list(self._cut_what_does_not_fit(window))
            window = self._tokenize()
        self._required = [piece.marked.required_in_chart() for piece in self._pieces]
        self._gold = [piece.marked.gold or () for piece in self._pieces]
        self._has_required = any(self._required)
        self._running = None if window is None else reader.start(window, program, self._masks)

    def finish(self) -> list[Parsed]:
        parts: list[list[tuple[_Piece, Tree]]] = [[] for _ in self._sentences]
        counts: list[Counts | None] = [None] * len(self._sentences)
        for chunk in self._reader.finish(self._running) if self._running else ():
            for piece, tree, found in self._read_trees(chunk):
                parts[piece.owner].append((piece, tree))
                counts[piece.owner] = found
        parsed = []
        for index, sentence in enumerate(self._sentences):
            if index in self._joins:
                parsed.append(Parsed(sentence, self._join(sentence, parts[index], self._joins[index]), None))
            elif parts[index]:
                parsed.append(Parsed(sentence, parts[index][0][1], counts[index]))
            else:
                words = sentence.chart_words
                status = "refused" if is_too_long(sentence.words) else "ok"
                parsed.append(Parsed(sentence, Tree(words, ((0, len(words)),), (), (), (1.0,), status), None))
        return parsed

    def _tokenize(self) -> Tokenized | None:
        return self._reader.tokenize([piece.marked for piece in self._pieces]) if self._pieces else None

    def _cut_what_does_not_fit(self, window: Tokenized) -> Iterator[_Piece]:
        for piece, is_whole in zip(self._pieces, window.fits, strict=True):
            if is_whole:
                yield piece
            elif piece.marked.required:
                beginning = " ".join(piece.marked.words[:8])
                raise ZspError(
                    f"spans cannot be required of a sentence too long to read whole: {beginning} ..."
                )
            else:
                parts, self._joins[piece.owner] = cut_into_pieces(piece.marked, self._reader.fits)
                yield from (_Piece(piece.owner, first_word, marked) for first_word, marked in parts)

    def _masks(self, chosen: np.ndarray, words: int) -> list[np.ndarray | None]:
        required = span_masks(self._required, chosen, words) if self._has_required else None
        gold = span_masks(self._gold, chosen, words) if self._sentences[0].gold is not None else None
        return [required, gold]

    def _read_trees(self, chunk: Chunk) -> Iterator[tuple[_Piece, Tree, Counts | None]]:
        """Sorting and converting are done for the whole chunk; only the tuples are made a tree at a time."""
        is_real = chunk.sentences != NO_SENTENCE
        start, end, confidence, label, tags, counts = jax.tree.map(lambda rows: rows[is_real], chunk.output)
        if not np.isfinite(confidence).all():
            raise ZspError("the chart holds NaN or infinite values; are the preset's weights damaged?")
        parents_first = np.lexsort((-end, start, end == 0))

        def in_order(values: Any) -> list[list[Any]]:
            return np.take_along_axis(values, parents_first, 1).tolist()

        starts, ends, confidences = in_order(start), in_order(end), in_order(confidence)
        labels = None if label is None else in_order(label)
        sizes = np.count_nonzero(end, axis=1).tolist()
        for row, index in enumerate(chunk.sentences[is_real].tolist()):
            piece, size = self._pieces[index], sizes[row]
            words = piece.marked.chart_words
            spans = tuple(zip(starts[row][:size], ends[row], strict=False))
            if labels is None:
                tree = Tree(words, spans, (), (), tuple(confidences[row][:size]))
            else:
                tree = self._labelled(
                    words, spans, confidences[row], labels[row], [] if tags is None else tags[row].tolist()
                )
            yield piece, tree, None if counts is None else Counts(*counts[row].tolist())

    def _labelled(
        self,
        words: tuple[str, ...],
        spans: Sequence[Span],
        confidence: list[float],
        chains: list[int],
        tags: list[int],
    ) -> Tree:
        """A unary chain repeats its span."""
        phrases = []
        for span, value, chain in zip(spans, confidence, chains, strict=False):
            for label in self._decoder.labels[chain] if chain >= 0 else [UNLABELLED]:
                phrases.append((span, label, value))
        all_spans, labels, values = zip(*phrases, strict=True)
        return Tree(
            words, all_spans, labels, tuple(self._decoder.tags[tag] for tag in tags[: len(words)]), values
        )

    def _join(self, sentence: Marked, parts: list[tuple[_Piece, Tree]], joins: list[Span]) -> Tree:
        """Nothing vouches for a join, a piece's own root included, so its confidence is 0."""
        words = sentence.chart_words
        phrases = []
        tags = [UNLABELLED] * len(words)
        for (_, shift, _), tree in parts:
            labels = tree.labels or [UNLABELLED] * len(tree.spans)
            for (start, end), label, value in zip(tree.spans, labels, tree.confidence, strict=True):
                is_piece = end - start == len(tree.words)
                phrases.append(((start + shift, end + shift), label, 0.0 if is_piece else value))
            tags[shift : shift + len(tree.tags)] = tree.tags
        parsed = {span for span, _, _ in phrases}
        whole = (0, len(words))
        phrases += [(span, UNLABELLED, 0.0) for span in {whole, *joins} - parsed]
        phrases = [(span, label, 1.0 if span == whole else value) for span, label, value in phrases]
        phrases = [phrase for phrase in phrases if phrase[2] >= self._min_confidence]
        phrases.sort(key=lambda phrase: (phrase[0][0], -phrase[0][1]))
        spans, labels, confidence = zip(*phrases, strict=True)
        if not self._decoder.labels:
            return Tree(words, spans, (), (), confidence, "pieces")
        return Tree(words, spans, labels, tuple(tags), confidence, "pieces")


def is_too_long(words: Sequence[str]) -> bool:
    return len(words) > MAX_WORDS or sum(map(len, words)) > MAX_CHARACTERS
