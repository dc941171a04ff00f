"""Sentences in, trees out."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import compress, count, tee
from typing import NamedTuple

import numpy as np

from zsp_jax.errors import ZspError
from zsp_jax.files.reading import StrPath
from zsp_jax.models.huggingface.loading import load_model
from zsp_jax.parsing.attention import AttentionSource, EncoderAttention
from zsp_jax.parsing.charts.cky import Splits
from zsp_jax.parsing.charts.span_scores import SpanScore
from zsp_jax.parsing.members import Marked, MemberReader, Sentence, chart_lengths
from zsp_jax.parsing.methods import fit, paper, vote
from zsp_jax.parsing.pieces import cut_into_pieces
from zsp_jax.parsing.preset import DEFAULT_PRESET, Preset
from zsp_jax.text.segmentation import split_words
from zsp_jax.trees.punctuation import is_punctuation, restore_punctuation
from zsp_jax.trees.tree import Span, Tree

# Far above any real sentence. A longer one is refused before a model sees it.
MAX_WORDS = 5_000
MAX_CHARACTERS = 100_000

# A window of sentences to each one's tree and chart of span confidence.
Decoder = Callable[[Sequence[Sentence]], list[tuple[Splits, np.ndarray]]]


class Explanation(NamedTuple):
    """The chart's words, the mean attention of the preset's heads, and the confidence of every span."""

    words: tuple[str, ...]
    attention: np.ndarray
    chart: np.ndarray


class Parser:
    """A preset with its models. Make one with `Parser.load`."""

    def __init__(self, preset: Preset, reader: MemberReader, min_confidence: float = 0.0) -> None:
        self.preset = preset
        self._reader = reader
        self._min_confidence = min_confidence
        self._decode = _decoder(preset, reader)

    @classmethod
    def load(
        cls,
        preset: StrPath | Preset = DEFAULT_PRESET,
        *,
        punctuation: str | None = None,
        min_confidence: float = 0.0,
        models: Mapping[str, AttentionSource] | None = None,
        scores: Mapping[str, SpanScore] | None = None,
    ) -> "Parser":
        """Load a shipped preset or a preset file, and the models that it names.

        `punctuation` overrides the preset's mode. Brackets below `min_confidence` are flattened.
        `models` and `scores` supply, by name, adapters and span scores of your own.
        """
        if not 0 <= min_confidence <= 1:
            raise ZspError(f"the minimum confidence must lie between 0 and 1, not {min_confidence}")
        if not isinstance(preset, Preset):
            preset = Preset.load(preset)
        if punctuation is not None:
            preset = replace(preset, options=replace(preset.options, punctuation=punctuation))
        sources = []
        for index, name in enumerate(preset.models):
            depth = max((member.layer for member in preset.members if member.model == index), default=1)
            given = (models or {}).get(name)
            sources.append(given or EncoderAttention(load_model(name, depth), preset.options.pooling))
        reader = MemberReader(sources, preset.members, scores, preset.options.renormalise)
        return cls(preset, reader, min_confidence)

    def parse(self, sentence: str | Sequence[str]) -> Tree:
        """One sentence, as a string or as words. Words that you give are never split again."""
        return next(self.parse_all([sentence]))

    def parse_all(self, sentences: Iterable[str | Sequence[str]]) -> Iterator[Tree]:
        """A tree for every sentence, in order, in bounded memory. Far faster than `parse` in a loop."""
        if isinstance(sentences, str):
            raise ZspError("parse_all takes many sentences; use parse for one, or split_sentences for a text")
        tokens, ahead = tee(map(self._mark, sentences, count(1)))
        trees = self._chart_trees(map(self._model_view, ahead))
        for tree, (words, in_chart) in zip(trees, tokens, strict=True):
            yield restore_punctuation(tree, words, in_chart)

    def parse_gold(self, sentences: Iterable[Sentence]) -> list[Tree]:
        """Trees over the chart words of sentences whose punctuation is already marked."""
        return list(self._chart_trees(Marked(sentence.words, sentence.in_chart) for sentence in sentences))

    def explain(self, sentence: str | Sequence[str]) -> Explanation:
        """What lies behind a sentence's tree."""
        view = self._model_view(self._mark(sentence))
        words = tuple(compress(*view))
        if len(words) < 2 or _too_long(view.words) or not self._fit([view.words])[0]:
            raise ZspError("only a sentence of two or more words that the model reads whole can be explained")
        chart = self._decode([view])[0][1][: len(words) + 1, : len(words) + 1]
        return Explanation(words, self._reader.attention([view])[0].mean(0), chart)

    def _mark(self, sentence: str | Sequence[str], number: int = 1) -> Marked:
        words = tuple(split_words(sentence) if isinstance(sentence, str) else sentence)
        if not words or not all(words):
            raise ZspError(f"sentence {number}: it needs at least one word, and no word may be empty")
        if self.preset.options.punctuation == "keep" or _too_long(words):
            return Marked(words, (True,) * len(words))
        return Marked(words, tuple(not is_punctuation(word) for word in words))

    def _model_view(self, sentence: Marked) -> Marked:
        if self.preset.options.punctuation != "remove":
            return sentence
        return Marked(tuple(compress(*sentence)), (True,) * sum(sentence.in_chart))

    def _fit(self, sentences: Sequence[Sequence[str]]) -> list[bool]:
        verdicts = [source.fits(sentences) for source in self._reader.sources]
        verdicts.append([len(words) <= self._reader.max_words for words in sentences])
        return [all(verdict) for verdict in zip(*verdicts, strict=True)]

    def _chart_trees(self, sentences: Iterable[Marked]) -> Iterator[Tree]:
        for window in self._reader.windows(sentences):
            statuses = ["refused" if _too_long(words) else "ok" for words, _ in window]
            confidence: list[dict[Span, float]] = [{} for _ in window]
            wanted = [i for i, s in enumerate(window) if statuses[i] == "ok" and sum(s.in_chart) > 1]
            jobs: list[tuple[int, int, Marked]] = []  # (sentence, first chart word, piece)
            for index, whole in zip(wanted, self._fit([window[i].words for i in wanted]), strict=True):
                pieces = [(0, window[index])]
                if not whole:
                    pieces, joins = cut_into_pieces(window[index], lambda words: self._fit([words])[0])
                    statuses[index], confidence[index] = "pieces", dict.fromkeys(joins, 0.0)
                jobs += [(index, *piece) for piece in pieces]

            decoded = (
                found for part in self._reader.windows(job[2] for job in jobs) for found in self._decode(part)
            )
            for (index, shift, _), (tree, chart) in zip(jobs, decoded, strict=True):
                spans = zip(
                    tree.start.tolist(), tree.end.tolist(), chart[tree.start, tree.end].tolist(), strict=True
                )
                for start, end, value in spans:
                    if end:  # a piece's own root is a join, and keeps its confidence of 0
                        confidence[index].setdefault((start + shift, end + shift), min(value, 1.0))
            yield from map(self._build, window, confidence, statuses)

    def _build(self, sentence: Marked, confidence: dict[Span, float], status: str) -> Tree:
        words = tuple(compress(*sentence))
        confidence[0, len(words)] = 1.0
        tree = Tree.from_spans(
            words, (span for span, value in confidence.items() if value >= self._min_confidence)
        )
        return replace(tree, confidence=tuple(confidence[span] for span in tree.spans), status=status)


def _too_long(words: Sequence[str]) -> bool:
    return len(words) > MAX_WORDS or sum(map(len, words)) > MAX_CHARACTERS


def _decoder(preset: Preset, reader: MemberReader) -> Decoder:
    for score in {member.score for member in preset.members}:
        if preset.method != "paper" or score not in paper.TOP_DOWN | paper.TOP_DOWN_HIDDEN:
            reader.score_function(score)  # an unknown score is refused now, not at the first sentence
    if preset.method == "paper":
        read, program = (
            paper.distance_reader(reader),
            paper.ensemble_program(len(preset.members), preset.options),
        )
    elif preset.method == "vote":
        read, program = reader.attention, vote.parsing_program(reader)
    else:
        read, program = reader.attention, fit.parsing_program(reader, preset.weights, preset.bias)
    return lambda sentences: program(chart_lengths(sentences), read(sentences))
