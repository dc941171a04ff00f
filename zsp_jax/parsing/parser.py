"""Sentences in, trees out."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Array

from zsp_jax.errors import ZspError
from zsp_jax.files.reading import StrPath
from zsp_jax.files.settings import check_choice
from zsp_jax.models.config import DTYPES, DType
from zsp_jax.models.huggingface.loading import LoadedModel
from zsp_jax.models.local_devices import one_ahead
from zsp_jax.parsing.charts.span_scores import SpanScore
from zsp_jax.parsing.marked import HasChartWords, Marked
from zsp_jax.parsing.members import Ensemble, Features
from zsp_jax.parsing.methods import load_method, method_info
from zsp_jax.parsing.pipeline.opening import open_source
from zsp_jax.parsing.pipeline.programs import SentenceProgram
from zsp_jax.parsing.pipeline.reader import FeatureReader
from zsp_jax.parsing.pipeline.sources import AdapterSource, AttentionSource, Source, as_source
from zsp_jax.parsing.pipeline.spans import spans_program
from zsp_jax.parsing.preset import DEFAULT_PRESET, Preset
from zsp_jax.parsing.windows import Parsed, WindowJob, is_too_long
from zsp_jax.streams import with_results
from zsp_jax.text.segmentation import find_words
from zsp_jax.text.sentences import Sentence
from zsp_jax.treebanks.gold import PunctuationMode
from zsp_jax.trees.punctuation import is_punctuation, restore_punctuation, with_required_spans, without_twins
from zsp_jax.trees.scoring import Counts, count_matches, scored_spans
from zsp_jax.trees.tree import Span, Tree


class Explanation(NamedTuple):
    """The chart's words, the mean attention of the preset's heads, and the confidence of every span."""

    words: tuple[str, ...]
    attention: np.ndarray
    chart: np.ndarray


class Parser:
    """A preset with its models. Make one with `Parser.load`."""

    def __init__(
        self, preset: Preset, reader: FeatureReader, min_confidence: float = 0.0, *, binary: bool = False
    ) -> None:
        self.preset = preset
        self._reader, self._min_confidence, self._binary = reader, min_confidence, binary
        self._method = method_info(preset.method)
        for score in {member.score for member in preset.members}.difference(self._method.extra_scores):
            # An unknown score is refused now, not at the first sentence.
            reader.ensemble.score_function(score)
        self._decoder = load_method(preset.method).decoder(preset, reader.ensemble)
        # The method runs inside this program, which `FeatureReader` starts on every batch of sentences.
        self._spans_program = spans_program(self._decoder, min_confidence, binary)
        self._explaining_program = SentenceProgram(
            self._explain, self._decoder.charts, [self._decoder.weights]
        )

    @classmethod
    def load(
        cls,
        preset: StrPath | Preset = DEFAULT_PRESET,
        *,
        punctuation: PunctuationMode | None = None,
        min_confidence: float = 0.0,
        models: Mapping[str, AttentionSource | LoadedModel] | None = None,
        scores: Mapping[str, SpanScore] | None = None,
        dtype: DType = "float32",
        binary: bool = False,
    ) -> "Parser":
        """Load a shipped preset or a preset file, and the models that it names.

        `punctuation` overrides the preset's mode. Brackets below `min_confidence` are flattened.
        `models` and `scores` supply, by name, adapters or loaded models and span scores of your own.
        `dtype` is that of
        the models' weights and activations. With `binary`, a labelled preset flattens no bracket.
        """
        if not 0 <= min_confidence <= 1:
            raise ZspError(f"the minimum confidence must lie between 0 and 1, not {min_confidence}")
        check_choice("dtype", dtype, DTYPES)
        if not isinstance(preset, Preset):
            preset = Preset.load(preset)
        if method_info(preset.method).labelled:
            if punctuation == "remove":
                raise ZspError("a labelled preset parses and tags the punctuation, so it cannot be removed")
        elif punctuation is not None:
            preset = replace(preset, options=replace(preset.options, punctuation=punctuation))
        sources: list[Source] = []
        for index, name in enumerate(preset.models):
            if models and name in models:
                sources.append(as_source(models[name], dtype))
            else:
                sources.append(
                    open_source(preset.pinned(index), preset.depth(index), dtype, preset.options.pooling)
                )
        reader = FeatureReader(sources, Ensemble(preset.members, scores), preset.options)
        return cls(preset, reader, min_confidence, binary=binary)

    def parse(self, sentence: str | Sequence[str] | Sentence) -> Tree:
        """One sentence, as a string or as words. Words that you give are never split again."""
        return next(self.parse_all([sentence]))

    def parse_all(self, sentences: Iterable[str | Sequence[str] | Sentence]) -> Iterator[Tree]:
        """A tree for every sentence, in order, in bounded memory. Far faster than `parse` in a loop."""
        if isinstance(sentences, str):
            raise ZspError("parse_all takes many sentences; use parse for one, or split_sentences for a text")
        marked = (self._mark(sentence, number) for number, sentence in enumerate(sentences, 1))
        hide_punctuation = self.preset.options.punctuation == "remove"
        for window in self._parse_windows(self._reader.windows(marked), hide_punctuation):
            for sentence, chart_tree, _ in window:
                tree = restore_punctuation(chart_tree, sentence.words, sentence.in_chart)
                if sentence.required and not tree.labels:
                    tree = with_required_spans(tree, sentence.required, sentence.in_chart)
                yield replace(tree, offsets=sentence.offsets) if sentence.offsets else tree

    def parse_gold(self, sentences: Iterable[HasChartWords]) -> list[Tree]:
        """Trees over the chart words of sentences whose punctuation is already marked."""
        marked = (Marked(sentence.words, sentence.in_chart) for sentence in sentences)
        return [parsed.tree for parsed in self._parse_gold_marked(marked)]

    def score_gold(
        self, sentences: Iterable[HasChartWords], gold: Iterable[set[Span]]
    ) -> tuple[list[Tree], list[Counts]]:
        """The same trees, and how many of each sentence's `gold` spans they match, counted on the device."""
        marked = (
            Marked(sentence.words, sentence.in_chart, gold=tuple(spans))
            for sentence, spans in zip(sentences, gold, strict=True)
        )
        trees, all_counts = [], []
        for sentence, tree, counts in self._parse_gold_marked(marked):
            trees.append(tree)
            # A tree that the host put together from pieces is counted there too.
            all_counts.append(counts or count_matches(scored_spans(tree), set(sentence.gold or ())))
        return trees, all_counts

    def explain(self, sentence: str | Sequence[str] | Sentence) -> Explanation:
        """What lies behind a sentence's tree."""
        marked = self._mark(sentence)
        if self.preset.options.punctuation == "remove":
            marked = marked.without_others()
        length = len(marked.chart_words)
        if length < 2 or is_too_long(marked.words) or not self._reader.fits(marked.words):
            raise ZspError("only a sentence of two or more words that the model reads whole can be explained")
        attention, chart = next(self._reader.map(self._explaining_program, [marked]))
        if not self._reader.ensemble.heads:  # members that read states: show their layers' mean heads
            layers = Ensemble([member._replace(head=0, score="inflow") for member in self.preset.members])
            mean = SentenceProgram(lambda _, features: features.attention.mean(0), len(layers.heads))
            attention = next(self._reader.for_ensemble(layers).map(mean, [marked]))
        return Explanation(marked.chart_words, attention[:length, :length], chart[: length + 1, : length + 1])

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickle holds the preset and settings, not the models, which load again where it is opened."""
        adapters: dict[str, AttentionSource | LoadedModel] = {}
        dtype = "float32"
        for name, source in zip(self.preset.models, self._reader.sources, strict=True):
            if isinstance(source, AdapterSource):
                adapters[name] = source.adapter
            else:
                dtype = source.dtype
                if source.given is not None:  # its weights may differ from those on disk
                    adapters[name] = source.given
        settings = {"min_confidence": self._min_confidence, "binary": self._binary, "dtype": dtype}
        return _load_again, (
            self.preset,
            settings | {"models": adapters, "scores": self._reader.ensemble.given_scores},
        )

    def _mark(self, sentence: str | Sequence[str] | Sentence, number: int = 1) -> Marked:
        if isinstance(sentence, str):
            offsets = find_words(sentence)
            sentence = Sentence(number, tuple(sentence[start:end] for start, end in offsets), tuple(offsets))
        if isinstance(sentence, Sentence):
            words, offsets_of_words, required = sentence.words, sentence.offsets, sentence.required_spans
        else:
            words, offsets_of_words, required = tuple(sentence), (), ()
        if not words or not all(words):
            raise ZspError(f"sentence {number}: it needs at least one word, and no word may be empty")
        if required:
            Tree.from_spans(words, required)  # refuses spans that cross or lie outside
        if self.preset.options.punctuation == "keep" or is_too_long(words):
            return Marked(words, (True,) * len(words), required, offsets=offsets_of_words)
        in_chart = tuple([not is_punctuation(word) for word in words])
        return Marked(words, in_chart, required, offsets=offsets_of_words)

    def _parse_gold_marked(self, sentences: Iterable[Marked]) -> Iterator[Parsed]:
        if self._method.labelled:  # it parses all that it reads, and the other words go afterwards
            for sentence, (_, tree, _) in with_results(sentences, self._parse_all_words):
                yield Parsed(sentence, tree.restricted_to(sentence.in_chart), None)
            return
        for window in self._parse_windows(self._reader.windows(sentences), hide_punctuation=False):
            yield from window

    def _parse_all_words(self, sentences: Iterable[Marked]) -> Iterator[Parsed]:
        whole = (Marked(sentence.words, (True,) * len(sentence.words)) for sentence in sentences)
        for window in self._parse_windows(self._reader.windows(whole), hide_punctuation=False):
            yield from window

    def _parse_windows(
        self, windows: Iterable[list[Marked]], hide_punctuation: bool
    ) -> Iterator[list[Parsed]]:
        """The host builds one window's trees while the device works on the next."""
        jobs = (
            WindowJob(
                window,
                hide_punctuation,
                self._reader,
                self._spans_program,
                self._decoder,
                self._min_confidence,
            )
            for window in windows
        )
        first = next(jobs, None)
        if first is not None:  # its trees do not wait for a second window of input
            yield self._finish(first)
        for job in one_ahead(jobs):
            yield self._finish(job)

    def _finish(self, job: WindowJob) -> list[Parsed]:
        if not self._method.labelled or self._binary:
            return job.finish()
        return [
            Parsed(sentence, without_twins(tree, sentence.required), None)
            for sentence, tree, _ in job.finish()
        ]

    def _explain(self, weights: Any, length: Array, features: Features) -> tuple[Array, Array]:
        parse = self._decoder.decode(weights, length, features)
        return features.attention.sum(0) / max(len(features.attention), 1), parse.confidence


def _load_again(preset: Preset, settings: dict[str, Any]) -> Parser:
    return Parser.load(preset, **settings)
