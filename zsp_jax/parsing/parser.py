"""The parser: `encode` makes arrays, the pure function `apply` parses them, and `decode` makes trees."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from copy import copy
from dataclasses import asdict, dataclass, replace
from functools import partial
from os import PathLike
from typing import Any, NamedTuple, Self

import jax
import numpy as np
from jaxtyping import Array

from zsp_jax.errors import ZspError
from zsp_jax.files.reading import StrPath
from zsp_jax.files.settings import check_choice
from zsp_jax.models.config import DTYPES, DType
from zsp_jax.models.huggingface.weights import Params
from zsp_jax.models.local_devices import exact_products, one_ahead, with_automatic_sharding
from zsp_jax.parsing.batching.batcher import SCORER, Batcher, SentenceFunction
from zsp_jax.parsing.batching.chunks import ChunkInProgress
from zsp_jax.parsing.charts.f1 import span_masks
from zsp_jax.parsing.charts.span_scores import SpanScore
from zsp_jax.parsing.decoding import Decoding, Outputs, count_matches_on_device
from zsp_jax.parsing.ensembles import HeadEnsemble
from zsp_jax.parsing.features import Features, encode_rows, gather_sentences
from zsp_jax.parsing.inputs.batch import Batch
from zsp_jax.parsing.inputs.loading import Model, fingerprint_of_weights, open_models_of
from zsp_jax.parsing.inputs.sentences import (
    AnySentence,
    ChartSentence,
    HasChartWords,
    gold_spans_of,
    is_too_long,
    to_chart_sentence,
    with_punctuation,
)
from zsp_jax.parsing.members import Ensemble
from zsp_jax.parsing.preset import DEFAULT_PRESET, Preset
from zsp_jax.parsing.span_parser.storing import load_span_parser
from zsp_jax.parsing.tree_building import TreeBuilder
from zsp_jax.streams import with_results
from zsp_jax.text.sentences import Sentence
from zsp_jax.treebanks.gold import Gold, GoldSentence, PunctuationMode
from zsp_jax.trees.scoring import Counts, count_matches, scored_spans
from zsp_jax.trees.tree import Span, Tree


class Explanation(NamedTuple):
    """What lies behind a tree: its words, the preset's mean attention, and every span's confidence."""

    words: tuple[str, ...]
    attention: np.ndarray
    chart: np.ndarray


class Parser:
    """A constituency parser: a preset together with its loaded models. Make one with `Parser.load`.

    `parse` and `parse_all` turn text into trees. For your own JAX program, the same work comes in three
    steps: `encode`, the pure function `apply`, and `decode`. Threads may share a parser.
    """

    def __init__(
        self,
        preset: Preset,
        models: Mapping[str, StrPath | Model],
        scores: Mapping[str, SpanScore],
        dtype: DType,
        decoding: Decoding,
    ) -> None:
        self.preset = preset
        self._given_models, self._decoding, self._has_other_params = models, decoding, False
        ensemble, opened = Ensemble.of(preset.members, scores), open_models_of(preset, models, dtype)
        self._scorer: Any
        if preset.tensors:
            self._scorer, weights, self._trees, opened = load_span_parser(preset, ensemble, decoding, opened)
        else:
            self._scorer, weights = HeadEnsemble.of(preset, ensemble, decoding)
            self._trees = TreeBuilder()
        batcher = Batcher(opened, ensemble, preset.options, dtype)
        self._batcher = batcher.with_params(batcher.params | {SCORER: weights})
        self._parse_one = SentenceFunction(_TreesAlone(self._scorer), self._scorer.charts)

    @classmethod
    def load(
        cls,
        preset: StrPath | Preset = DEFAULT_PRESET,
        *,
        punctuation: PunctuationMode | None = None,
        min_confidence: float = 0.0,
        models: Mapping[str, StrPath | Model] | None = None,
        scores: Mapping[str, SpanScore] | None = None,
        dtype: DType = "float32",
        binary: bool = False,
        function_tags: bool = False,
        n_best: int = 0,
    ) -> Self:
        """Load a preset and the models that it names, downloading them if necessary.

        Args:
            preset: A shipped preset's name, a preset file, or a `Preset`.
            punctuation: For an unlabelled preset: "remove" hides it from the model, "keep" parses it as
                words, and "context" lets the model read it but keeps it out of the chart. By default the
                preset decides.
            min_confidence: Flatten the phrases whose confidence is lower.
            models: A folder, loaded model or adapter to use instead, under the preset's name for that model.
            scores: Span scores of your own that the preset names.
            dtype: The precision of the models' weights and activations.
            binary: With a labelled preset, keep the full binary tree.
            function_tags: With a preset that has learnt them, write NP-SBJ for NP.
            n_best: Find this many trees. The likeliest is returned, with the others as its `alternatives`.

        Returns:
            The parser.
        """
        check_choice("dtype", dtype, DTYPES)
        decoding = Decoding(min_confidence, binary, function_tags, n_best)
        if not isinstance(preset, Preset):
            preset = Preset.load(preset)
        if function_tags and not preset.has_function_tags:
            raise ZspError(f"{preset.name or 'this preset'} was not trained on function tags")
        if preset.labels and punctuation == "remove":
            raise ZspError("a labelled preset parses and tags the punctuation, so it cannot be removed")
        if punctuation is not None and not preset.labels:
            preset = replace(preset, options=replace(preset.options, punctuation=punctuation))
        return cls(preset, models or {}, scores or {}, dtype, decoding)

    def apply(self, params: Params, batch: Batch) -> Outputs:
        """Parse a batch: run the encoder, score the spans, find the tree and label it.

        This is a pure function, for `jit`, `grad` and `shard_map`. Under `jit`, the fields of the result that
        you do not use are never computed.

        Args:
            params: The weights, laid out as `Parser.params`.
            batch: What `encode` returns.

        Returns:
            The phrases and their scores. Every array has a first axis of sentences.
        """
        with exact_products():
            return with_automatic_sharding(self._apply, params, batch)

    def _apply(self, params: Params, batch: Batch) -> Outputs:
        words, renormalise = batch.chart_words.shape[-1], self.preset.options.renormalise
        word_rows = encode_rows(self._batcher.encoders, params, batch.rows)
        features, is_finite = gather_sentences(word_rows, batch.first_slot, batch.lengths, words, renormalise)
        parse_each = jax.vmap(partial(self._scorer, params[SCORER]))
        outputs = parse_each(batch.lengths, features, batch.required_spans)._replace(is_finite=is_finite)
        if batch.gold_spans is None or batch.is_scored is None:
            return outputs
        counts = jax.vmap(count_matches_on_device)(outputs.phrases, batch.gold_spans, batch.is_scored)
        return outputs._replace(counts=counts)

    @property
    def params(self) -> Params:
        """The weights that `apply` takes: "encoder", then "encoder_2" and so on, and "span_scorer"."""
        return dict(self._batcher.params)

    @property
    def identity(self) -> dict[str, Any]:
        """The settings that decide its trees, as JSON. A stopped run resumes only with the same ones."""
        settings = {name: value for name, value in asdict(self._decoding).items() if value}
        if self._batcher.dtype != "float32":
            settings["dtype"] = self._batcher.dtype
        if self._given_models or self._has_other_params:
            # Only matrices are hashed, and a `fit` ensemble's own weights are a vector.
            own = jax.tree.map(np.atleast_2d, self.params[SCORER])
            settings["weights"] = fingerprint_of_weights(self.params | {SCORER: own})
        return {"preset": self.preset.sha256, **settings}

    @property
    def labels(self) -> list[tuple[str, ...]]:
        """The classes along the last axis of `label_scores`. Each is a unary chain, parent first."""
        return list(map(tuple, self._trees.labels))

    @property
    def tags(self) -> list[str]:
        """The part-of-speech tags along the last axis of `tag_scores`."""
        return list(self._trees.tags)

    def with_params(self, params: Params) -> Self:
        """Copy the parser with other weights, of the same shapes as `params`. Nothing is compiled again."""
        other = copy(self)
        other._batcher = self._batcher.with_params(_cast_like(params, self.params))
        other._has_other_params = True
        return other

    def encode(
        self,
        sentences: Iterable[AnySentence] | Gold,
        *,
        max_words: int | None = None,
        shards: int | None = None,
    ) -> Batch:
        """Tokenise sentences into one batch of arrays for `apply`, with every axis padded to a bucket.

        Args:
            sentences: Strings, lists of words, or what `read_sentences` gives. Trees, or what `read_gold`
                returns, also fill the batch's `gold_spans`.
            max_words: Pad to this many words. Batches of equally many sentences then have one shape, unless a
                sentence has over twice that many tokens, or you give `shards`.
            shards: Pack the sentences into fewer rows, which is faster, so that the batch divides into this
                many parts. By default each sentence has a row of its own, and the batch can be cut anywhere.

        Returns:
            A pytree of arrays on the host.
        """
        given = list(_many(sentences))
        if not given or min(1 if size is None else size for size in (max_words, shards)) < 1:
            raise ZspError("encode needs at least one sentence, and `max_words` and `shards` of 1 or more")
        charts = list(self._to_charts(given))
        gold = None
        if all(isinstance(sentence, Tree | GoldSentence) for sentence in given):
            gold = list(map(gold_spans_of, map(self._as_read, given), charts))
        builder, devices = self._batcher.builder, jax.local_device_count()
        return builder.batch(charts, gold, self._trees.shortest, max_words, shards, devices)

    def decode(self, sentences: Iterable[AnySentence] | Gold, outputs: Outputs) -> list[Tree]:
        """Build trees from the arrays that `apply` returned.

        Args:
            sentences: The sentences that were given to `encode`.
            outputs: What `apply` made of that batch.

        Returns:
            A tree for each sentence.
        """
        charts = list(self._to_charts(sentences))
        found, is_finite = jax.device_get((outputs.without_charts(), outputs.is_finite))
        parsed = [i for i, chart in enumerate(charts) if chart.in_chart.count(True) >= self._trees.shortest]
        ends = found.phrases.end.reshape(len(is_finite), -1).max(1)
        if len(charts) > len(ends) or any(ends[i] != len(charts[i].chart_words) for i in parsed):
            raise ZspError("these outputs are not of these sentences; give decode what encode was given")
        if not is_finite.all():
            raise ZspError("the model gave NaN or infinite values; are its weights damaged?")
        found = jax.tree.map(lambda array: array[parsed], found)
        chart_trees = self._trees.chart_trees([charts[i].chart_words for i in parsed], found)
        trees = dict(zip(parsed, chart_trees, strict=True))
        return [
            self._finished(chart, trees.get(i) or self._trees.unparsed(chart))
            for i, chart in enumerate(charts)
        ]

    def parse(self, sentence: AnySentence) -> Tree:
        """Parse `sentence`, a string or a list of words, into a tree. Given words are never split again."""
        return next(self.parse_all([sentence]))

    def parse_all(self, sentences: Iterable[AnySentence] | Gold) -> Iterator[Tree]:
        """Parse any number of sentences in bounded memory. This is far faster than `parse` in a loop.

        Args:
            sentences: Strings, lists of words, or what `read_sentences` gives.

        Yields:
            A tree for each sentence, in order.
        """

        def parse(charts: Iterable[ChartSentence]) -> Iterator[Tree]:
            return self._chart_trees(map(self._batcher.builder.for_model, charts))

        for chart, tree in with_results(self._to_charts(sentences), parse):
            yield self._finished(chart, tree)

    def parse_gold(self, sentences: Iterable[HasChartWords]) -> list[Tree]:
        """Parse the sentences of a treebank, for scoring.

        Args:
            sentences: Such as `read_gold(...).sentences`, in which `in_chart` marks the words that are
                scored.

        Returns:
            A tree for each sentence, over only those words.
        """
        if not self._trees.labels:
            return list(self._chart_trees(ChartSentence(given.words, given.in_chart) for given in sentences))
        # A labelled parser parses all that it reads, so the other words go afterwards.
        parsed = with_results(sentences, lambda stream: self.parse_all(given.words for given in stream))
        return [tree.restricted_to(given.in_chart) for given, tree in parsed]

    def score_gold(
        self, sentences: Iterable[HasChartWords], gold: Iterable[set[Span]]
    ) -> tuple[list[Tree], list[Counts]]:
        """Parse as `parse_gold` does, and compare the trees with gold spans.

        Args:
            sentences: As for `parse_gold`.
            gold: Each sentence's set of (start, end) spans.

        Returns:
            The trees, and each one's counts of matched, predicted and gold spans.
        """
        trees = self.parse_gold(sentences)
        return trees, [
            count_matches(scored_spans(tree), spans) for tree, spans in zip(trees, gold, strict=True)
        ]

    def parse_with_charts(self, sentences: Sequence[AnySentence]) -> Iterator[tuple[Tree, np.ndarray]]:
        """Parse sentences, and give the confidence of every span, whether or not the tree has it.

        Args:
            sentences: As for `parse_all`. The model must be able to read each one whole; see `fits`.

        Yields:
            Each sentence's tree over the words in its chart, and the confidences, [start, end].
        """
        charts = self._for_model(sentences)
        function = SentenceFunction(_TreesAlone(self._scorer, with_confidence=True), self._scorer.charts)
        for chart, outputs in zip(charts, self._batcher.map(function, charts), strict=True):
            size = len(chart.chart_words) + 1
            (tree,) = self._trees.chart_trees(
                [chart.chart_words], jax.tree.map(lambda array: array[None], outputs)
            )
            yield tree, outputs.confidence[:size, :size]

    def fits(self, sentences: Iterable[AnySentence]) -> list[bool]:
        """Say of each of `sentences` whether it is short enough to be parsed whole, and not in pieces."""
        return self._batcher.builder.tokenize(self._for_model(sentences)).fits.tolist()

    def warm_up(self, max_words: int = 64, *, required_spans: bool = False) -> None:
        """Compile every shape in advance, as a service does before its first request.

        Args:
            max_words: The longest sentence to prepare for, alone or in batches of any size.
            required_spans: Also prepare for sentences that have `required_spans`.
        """

        def no_spans(chosen: np.ndarray, words: int) -> np.ndarray:
            return span_masks([()] * len(chosen), words)

        self._batcher.warm_up(self._parse_one, max_words, [(), (no_spans,)] if required_spans else [()])

    def explain(self, sentence: AnySentence) -> Explanation:
        """Give the attention and the chart that lie behind a sentence's tree.

        Args:
            sentence: A string or a list of two or more words, which the model can read whole.

        Returns:
            The chart's `words`; the mean `attention` of the preset's heads, [words, words]; and the `chart`
            of every span's confidence, [start, end].
        """
        (chart,) = self._for_model([sentence])
        length, batcher = len(chart.chart_words), self._batcher
        if length < 2 or is_too_long(chart.words) or not all(self.fits([sentence])):
            raise ZspError("only a sentence of two or more words that the model reads whole can be explained")
        ((_, confidence),) = self.parse_with_charts([sentence])
        if not batcher.ensemble.heads:  # members that read states: show their layers' mean heads
            means = Ensemble.of([member._replace(head=0, score="inflow") for member in self.preset.members])
            batcher = batcher.for_ensemble(means).with_params(batcher.params)
        (attention,) = batcher.map(SentenceFunction(_mean_attention, 1), [chart])
        return Explanation(chart.chart_words, attention[:length, :length], confidence)

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickle holds the preset and settings. Named models load again where it is opened."""
        batcher = self._batcher
        settings = {
            "models": self._given_models,
            "scores": dict(batcher.ensemble.own_scores),
            "dtype": batcher.dtype,
        }
        params = self.params if self._has_other_params else None
        return _load_again, (self.preset, settings | asdict(self._decoding), params)

    def _to_charts(self, sentences: Iterable[AnySentence] | Gold) -> Iterator[ChartSentence]:
        punctuation, language = self.preset.options.punctuation, self.preset.language
        for number, sentence in enumerate(_many(sentences), 1):
            if isinstance(sentence, GoldSentence) and not self._trees.labels:
                yield ChartSentence(sentence.words, sentence.in_chart)
            else:
                yield to_chart_sentence(self._as_read(sentence), number, punctuation, language)

    def _as_read(self, sentence: Any) -> Any:
        """A labelled parser reads a gold sentence's punctuation even where that is not scored."""
        is_restored = isinstance(sentence, GoldSentence) and self._trees.labels
        return with_punctuation(sentence) if is_restored else sentence

    def _for_model(self, sentences: Iterable[AnySentence]) -> list[ChartSentence]:
        return list(map(self._batcher.builder.for_model, self._to_charts(sentences)))

    def _finished(self, sentence: ChartSentence, chart_tree: Tree) -> Tree:
        if self._decoding.n_best and chart_tree.probability is None:  # nothing else was weighed against it
            chart_tree = replace(chart_tree, probability=float(chart_tree.status == "ok"))
        return self._trees.finished(sentence, chart_tree, self._decoding.binary)

    def _chart_trees(self, sentences: Iterable[ChartSentence]) -> Iterator[Tree]:
        for trees in self._parse_chunks(self._batcher.chunks(sentences)):
            yield from trees

    def _parse_chunks(self, chunks: Iterable[list[ChartSentence]]) -> Iterator[list[Tree]]:
        """The host builds one chunk's trees while the device works on the next."""
        started = (ChunkInProgress(chunk, self._batcher, self._parse_one, self._trees) for chunk in chunks)
        if (first := next(started, None)) is not None:  # its trees do not wait for a second chunk of input
            yield first.trees(self._decoding.min_confidence)
        for chunk in one_ahead(started):
            yield chunk.trees(self._decoding.min_confidence)


@dataclass(frozen=True)
class _TreesAlone:
    """Lets only trees leave the device. It is no closure, so that equal parsers share compiled programs."""

    scorer: Any
    with_confidence: bool = False

    def __call__(self, *sentence: Any) -> Outputs:
        outputs = self.scorer(*sentence)
        return outputs.without_charts()._replace(
            confidence=outputs.confidence if self.with_confidence else None
        )


def _mean_attention(_: Params, length: Array, features: Features) -> Array:
    return features.attention.mean(0)


def _many(sentences: Iterable[AnySentence] | Gold) -> Iterable[Any]:
    """Refuse what is given by mistake for a collection of sentences."""
    if isinstance(sentences, PathLike):
        raise ZspError("this takes sentences, not a file; use read_sentences or read_trees")
    if isinstance(sentences, str | Mapping | Sentence | Tree | GoldSentence):
        raise ZspError("this takes many sentences; put one in a list, or use split_sentences for a text")
    return sentences.sentences if isinstance(sentences, Gold) else sentences


def _cast_like(params: Params, own: Params) -> Params:
    """Another type or a weak one would compile anew."""
    layouts: list[Any] = [jax.tree.structure(params), jax.tree.structure(own)]
    if layouts[0] != layouts[1]:
        raise ZspError(f"`params` must be laid out as the parser's own, which has {', '.join(own)}")

    def cast(path: Any, new: Any, old: Any) -> Any:
        if np.shape(new) != old.shape:
            raise ZspError(
                f"`params`{jax.tree_util.keystr(path)} has the shape {np.shape(new)}, not {old.shape}"
            )
        is_alike = getattr(new, "dtype", None) == old.dtype and not getattr(new, "weak_type", False)
        return new if is_alike else np.asarray(new).astype(old.dtype)

    return jax.tree.map_with_path(cast, params, own)


def _load_again(preset: Preset, settings: dict[str, Any], params: Params | None) -> Parser:
    parser = Parser.load(preset, **settings)
    return parser if params is None else parser.with_params(params)
