"""The method `probe` of `select`: a span parser over a frozen encoder, with a head ensemble as its prior."""

import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from zsp_jax.errors import ZspError
from zsp_jax.held_out import drop_held_out
from zsp_jax.parsing.batching.batcher import Batcher
from zsp_jax.parsing.ensembles import member_weights
from zsp_jax.parsing.members import Ensemble
from zsp_jax.parsing.parser import Parser
from zsp_jax.parsing.preset import STATES, Member, Preset
from zsp_jax.parsing.schemes import Scheme
from zsp_jax.parsing.span_parser.network import SpanConfig
from zsp_jax.parsing.span_parser.storing import StoredParser
from zsp_jax.training.loop import Stopped, train
from zsp_jax.treebanks.gold import GoldSentence
from zsp_jax.trees.tree import UNLABELLED, Span, Tree, category, cross
from zsp_jax.tuning.heads import fit
from zsp_jax.tuning.heads.protocol import Tuned, Tuning
from zsp_jax.tuning.spans.config import TrainConfig
from zsp_jax.tuning.spans.encoders import FrozenEncoder, word_states
from zsp_jax.tuning.spans.examples import UNKNOWN, Example, marks_functions, vocabulary_of
from zsp_jax.tuning.spans.scores import dev_scores, parse_examples, sentence_f1s
from zsp_jax.tuning.spans.training import SpanTraining, new_parser, with_vocabulary
from zsp_jax.tuning.spans.variation import without_punctuation

SCORES = (*fit.SCORES, STATES)
TOP_K = 480
LAYERS_READ = 4
ATTENTION_TREES = 200  # are enough to weigh the attention, which the network only takes as a hint
MOST_HELD_OUT = 500
FEW_TREES = 200  # with fewer, none can be spared for good, so the estimate comes from a trial run
BARE_EVERY = 8  # trees, one loses its punctuation, so that the probe also suits text that has none

FROM_NOTHING = TrainConfig(
    rank=0,
    epochs=12,
    min_steps=60,
    batch_tokens=768,
    row_tokens=48,
    learning_rate=3e-3,
    weight_decay=0.1,
    dropout=0.2,
    variation=0.0,
    width=192,
    span_width=128,
    log_every=200,
    checkpoint_every=10**9,
)
# New labels and tags start from zero, while the rest of the network should move little.
ADAPTING = replace(
    FROM_NOTHING, epochs=8, min_steps=100, learning_rate=3e-4, classifier_rate=0.015, weight_decay=0.0
)


def tune(
    tuning: Tuning,
    schemes: Mapping[str, Scheme],
    dev: Sequence[GoldSentence] = (),
    start: Preset | None = None,
    top_k: int = TOP_K,
    partial: bool = False,
    config: TrainConfig | None = None,
) -> Tuned:
    """Weigh the attention, encode the trees once, and train the network.

    `schemes` has each sentence's, by its place. Without `dev`, some sentences are set aside for the estimate.
    """
    probing = _Probing(
        tuning.batcher, schemes, start, top_k, partial, config or (ADAPTING if start else FROM_NOTHING)
    )
    if dev or partial:
        return probing.learn(tuning.sentences, dev, stop_early=True)
    is_few = len(tuning.sentences) < FEW_TREES
    dev = [tuning.sentences[index] for index in np.flatnonzero(tuning.folds().fold == 1)]
    dev = dev if is_few else dev[:: max(2, len(dev) // MOST_HELD_OUT)]
    trial = probing.learn(drop_held_out(tuning.sentences, dev)[0], dev, stop_early=not is_few)
    if is_few and dev:
        return replace(probing.learn(tuning.sentences, [], stop_early=False), held_out_f1=trial.held_out_f1)
    return trial


class _Probing:
    def __init__(
        self,
        candidates: Batcher,
        schemes: Mapping[str, Scheme],
        start: Preset | None,
        top_k: int,
        partial: bool,
        config: TrainConfig,
    ) -> None:
        self._candidates, self._schemes, self._start = candidates, schemes, start
        self._top_k, self._partial, self._config = top_k, partial, config
        self._models = {str(index): model for index, model in enumerate(candidates.models)}

    def learn(
        self, sentences: Sequence[GoldSentence], dev: Sequence[GoldSentence], stop_early: bool
    ) -> Tuned:
        """Train a probe on these sentences, and estimate its unlabelled F1 on `dev`."""
        prior = self._start or self._choose_prior(sentences)
        batcher = self._candidates.for_ensemble(Ensemble(prior.members, self._candidates.ensemble.own_scores))
        has_functions = marks_functions(sentence.tree for sentence in sentences)
        examples, dev_examples = (
            [Example.of(each.tree, self._schemes[each.place], has_functions) for each in part]
            for part in (sentences, dev)
        )
        examples[BARE_EVERY - 1 :: BARE_EVERY] = map(
            without_punctuation, examples[BARE_EVERY - 1 :: BARE_EVERY]
        )

        def parse(parser: StoredParser, examples: Sequence[Example]) -> list[Tree]:
            stored: Any = {
                "settings": parser.settings(),
                "tensors": parser.tensors(),
                "models": tuple(self._models),
            }
            preset = replace(prior, method="probe", **stored)
            given: Any = {
                "models": self._models,
                "scores": dict(batcher.ensemble.own_scores),
                "dtype": batcher.dtype,
            }
            return parse_examples(lambda scheme: Parser.load(preset.in_scheme(scheme), **given), examples)

        parser = StoredParser.of(self._start) if self._start else self._new_parser(batcher, prior, examples)
        if self._partial:
            known = [example._replace(scheme=parser.vocabulary.schemes[0]) for example in examples]
            examples = _completed(examples, parse(parser, known), keep_labels=self._start is not None)
        parser = with_vocabulary(parser, vocabulary_of(examples, parser.vocabulary if self._start else None))
        dev_examples = [example for example in dev_examples if example.scheme in parser.vocabulary.schemes]

        def score(parser: StoredParser) -> dict[str, float]:
            return dev_scores(parse(parser, dev_examples), dev_examples)

        encoder = FrozenEncoder(batcher, member_weights(prior))
        stops = stop_early and dev_examples
        training = SpanTraining(
            parser, encoder, examples, [1] * len(examples), self._config, score if stops else None
        )
        with tempfile.TemporaryDirectory() as folder:
            try:
                parser = training.parser_of(train(training.task, training.schedule, folder).params)
            except Stopped:  # its checkpoint goes with the folder, so there is nothing to resume
                raise KeyboardInterrupt from None

        f1 = sentence_f1s(parse(parser, dev_examples), dev_examples)
        places = {member: index for index, member in enumerate(self._candidates.ensemble.members)}
        kept = [places[member] for member in prior.members]
        return Tuned(kept, f1, prior.weights, prior.bias, parser.settings(), parser.tensors())

    def _choose_prior(self, sentences: Sequence[GoldSentence]) -> Preset:
        """Whole heads, by how much `fit` leans on them; and evenly spaced layers, which get no weight."""
        candidates = self._candidates
        on_attention = [member for member in candidates.ensemble.members if member.score != STATES]
        if not on_attention:
            raise ZspError("the probe needs a span score beside the hidden states")
        sample = sentences[:: 1 + (len(sentences) - 1) // ATTENTION_TREES]
        ensemble = Ensemble(tuple(on_attention), candidates.ensemble.own_scores)
        table = fit.SpanTable(candidates.for_ensemble(ensemble), sample, self._partial)
        kept = table.best_heads(on_attention, self._top_k)
        weights, bias = table.learn(np.arange(len(sample)), kept)

        on_states = []
        for model in range(len(candidates.models)):
            depth = max(member.layer for member in on_attention if member.model == model)
            layers = {-(-depth * part // LAYERS_READ) for part in range(1, LAYERS_READ + 1)}
            on_states += [Member(model, layer, 0, STATES) for layer in sorted(layers)]
        members = (*(on_attention[index] for index in kept), *on_states)
        rounded = [float(f"{weight:.4g}") for weight in weights] + [0.0] * len(on_states)
        return Preset("fit", tuple(self._models), members, candidates.options, tuple(rounded), round(bias, 4))

    def _new_parser(self, batcher: Batcher, prior: Preset, examples: Sequence[Example]) -> StoredParser:
        config, encoders = self._config, [encoder for encoder in batcher.encoders if encoder]
        inputs = tuple((len(encoder.layers), encoder.config.width) for encoder in encoders)
        shape = SpanConfig(
            inputs, 0, 0, width=config.width, span_width=config.span_width, dropout=config.dropout
        )
        sample = word_states(batcher, member_weights(prior), examples[:: 1 + len(examples) // 300])
        return new_parser(shape, vocabulary_of(examples), [states for states, _ in sample], True, config.seed)


def _completed(examples: Sequence[Example], guesses: Sequence[Tree], keep_labels: bool) -> list[Example]:
    """Partial trees, with the guessed phrases added that they leave open.

    A kind of phrase that is marked in some tree is taken to be marked in all, so none of it is added.
    """
    marked = set()
    for tree in (example.tree for example in examples):
        marked |= {category(label) for span, label in _phrases(tree) if span != (0, len(tree.words))}

    completed = []
    for example, guess in zip(examples, guesses, strict=True):
        given, whole = _phrases(example.tree), (0, len(guess.words))
        if keep_labels:  # without a root that says nothing
            given = [
                (span, label) for span, label in given if span != whole or label not in (UNLABELLED, "ROOT")
            ]
        taken, phrases = {span for span, _ in given}, []
        for span, label in _phrases(guess):
            is_open = span not in taken and not any(cross(span, other) for other in taken)
            if is_open and keep_labels and (label not in marked or span == whole):
                phrases.append((span, label))
            elif is_open and not keep_labels and span[1] - span[0] > 1:
                phrases.append((span, UNLABELLED))
        has_tags = set(example.tree.tags) - {UNLABELLED, UNKNOWN}
        tags = guess.tags if keep_labels and not has_tags else example.tree.tags
        spans, labels = zip(
            *sorted(phrases + given, key=lambda phrase: (phrase[0][0], -phrase[0][1])), strict=True
        )
        completed.append(example._replace(tree=Tree(guess.words, spans, labels, tags)))
    return completed


def _phrases(tree: Tree) -> list[tuple[Span, str]]:
    return list(zip(tree.spans, tree.labels or [UNLABELLED] * len(tree.spans), strict=True))
