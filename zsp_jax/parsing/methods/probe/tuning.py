"""The steps that make a probe: weigh the attention, encode the trees, and train the network."""

from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np

from zsp_jax.errors import ZspError
from zsp_jax.parsing.members import STATES, Ensemble
from zsp_jax.parsing.methods import fit
from zsp_jax.parsing.methods.probe.examples import (
    UNKNOWN,
    Example,
    Vocabulary,
    chains,
    read_examples,
    with_some_bare,
)
from zsp_jax.parsing.methods.probe.network import Probe, ProbeConfig
from zsp_jax.parsing.methods.probe.storing import StoredProbe
from zsp_jax.parsing.methods.probe.training import Predictor, Recipe, initial_params, labelled_tree, train
from zsp_jax.parsing.methods.protocol import Tuned, Tuning
from zsp_jax.parsing.pipeline.reader import FeatureReader
from zsp_jax.parsing.preset import Member
from zsp_jax.parsing.schemes import Scheme
from zsp_jax.treebanks.gold import GoldSentence
from zsp_jax.trees.punctuation import is_punctuation
from zsp_jax.trees.scoring import count_matches, scored_spans
from zsp_jax.trees.tree import UNLABELLED, Span, Tree, cross

LAYERS_READ = 4
ATTENTION_TREES = 200  # are enough to weigh the attention, which the network only takes as a hint
MOST_HELD_OUT = 500
FEW_TREES = 200  # with fewer, none can be spared for good, so the estimate comes from a trial run
FROM_NOTHING = Recipe()
# New labels and tags start from zero, while the rest of the network should move little.
ADAPTING = Recipe(epochs=8, min_steps=100, learning_rate=3e-4, classifier_boost=50, weight_decay=0.0)


class Inputs(NamedTuple):
    """The members that the probe reads, and `fit`'s weights for them: 0 for those that read states."""

    members: list[Member]
    weights: tuple[float, ...]
    bias: float

    def reader(self, candidates: FeatureReader) -> FeatureReader:
        return candidates.for_ensemble(Ensemble(self.members, candidates.ensemble.given_scores))

    def examples(
        self, reader: FeatureReader, trees: Sequence[Tree], schemes: Sequence[Scheme]
    ) -> list[Example]:
        return read_examples(
            reader, (np.array(self.weights, np.float32), np.float32(self.bias)), trees, schemes
        )


def tune(tuning: Tuning) -> Tuned:
    everything = list(range(len(tuning.sentences)))
    if tuning.dev or tuning.partial:
        inputs, probe, f1 = _learn(tuning, everything, tuning.dev, stop_early=True)
    else:
        # Copies of a sentence share a fold, so they are held out together.
        folds = tuning.folds()
        held_out = np.flatnonzero(folds.fold == 1).tolist()
        is_few = len(everything) < FEW_TREES
        held_out = held_out if is_few else held_out[:: max(2, len(held_out) // MOST_HELD_OUT)]
        unseen = {tuning.sentences[index].tree.words for index in held_out}
        rest = [index for index in everything if tuning.sentences[index].tree.words not in unseen]
        dev = [tuning.sentences[index] for index in held_out]
        inputs, probe, f1 = _learn(tuning, rest, dev, stop_early=not is_few)
        if is_few and dev:
            inputs, probe, _ = _learn(tuning, everything, [], stop_early=False)
    places = {member: index for index, member in enumerate(tuning.reader.ensemble.members)}
    kept = [places[member] for member in inputs.members]
    return Tuned(kept, f1, inputs.weights, inputs.bias, probe.settings(), probe.tensors())


def choose_inputs(
    candidates: FeatureReader, sentences: Sequence[GoldSentence], top_k: int, partial: bool = False
) -> Inputs:
    """Whole heads, by how much `fit` leans on them, up to `top_k` members; and evenly spaced layers."""
    on_attention = [member for member in candidates.ensemble.members if member.score != STATES]
    if not on_attention:
        raise ZspError("the probe needs a span score beside the hidden states")
    sample = sentences[:: 1 + (len(sentences) - 1) // ATTENTION_TREES]
    reader = candidates.for_ensemble(Ensemble(on_attention, candidates.ensemble.given_scores))
    table = fit.SpanTable(reader, sample, partial)
    kept = table.best_heads(on_attention, top_k)
    weights, bias = table.learn(np.arange(len(sample)), kept)

    on_states = []
    for model in range(len(candidates.sources)):
        depth = max(member.layer for member in on_attention if member.model == model)
        layers = {-(-depth * part // LAYERS_READ) for part in range(1, LAYERS_READ + 1)}
        on_states += [Member(model, layer, 0, STATES) for layer in sorted(layers)]
    rounded = [float(f"{weight:.4g}") for weight in weights] + [0.0] * len(on_states)
    return Inputs([on_attention[index] for index in kept] + on_states, tuple(rounded), round(bias, 4))


def new_probe(
    reader: FeatureReader, examples: Sequence[Example], width: int = ProbeConfig.width
) -> StoredProbe:
    vocabulary = Vocabulary.of(examples)
    by_model = groupby(reader.ensemble.layers, key=lambda layer: layer[0])
    inputs = tuple((len(list(layers)), reader.sources[model].width) for model, layers in by_model)
    config = ProbeConfig(inputs, len(vocabulary.labels), len(vocabulary.tags), len(vocabulary.schemes), width)
    return StoredProbe(config, vocabulary, initial_params(Probe(config), examples))


def _learn(
    tuning: Tuning, chosen: list[int], dev: Sequence[GoldSentence], stop_early: bool
) -> tuple[Inputs, StoredProbe, list[float]]:
    """A probe from the chosen tuning sentences, and its unlabelled F1 on each of `dev`."""
    sentences, start = [tuning.sentences[index] for index in chosen], tuning.start_from
    if start:
        inputs = Inputs(list(start.members), start.weights, start.bias)
    else:
        inputs = choose_inputs(tuning.reader, sentences, tuning.top_k, tuning.partial)
    reader = inputs.reader(tuning.reader)
    trees = with_some_bare(sentence.tree for sentence in sentences) + [sentence.tree for sentence in dev]
    schemes = [tuning.scheme_of(sentence) for sentence in (*sentences, *dev)]
    encoded = inputs.examples(reader, trees, schemes)
    examples, dev_examples = encoded[: len(sentences)], encoded[len(sentences) :]

    probe = StoredProbe.of(start) if start else new_probe(reader, examples)
    if tuning.partial:
        examples = _completed(examples, probe, keep_labels=start is not None)
        probe = probe if start else new_probe(reader, examples)
    probe = probe.adapted_to(examples) if start else probe
    dev_examples = [example for example in dev_examples if example.scheme in probe.vocabulary.schemes]
    network = Probe(probe.config)
    stopping = dev_examples if stop_early else []
    params = train(
        network, probe.params, probe.vocabulary, examples, stopping, ADAPTING if start else FROM_NOTHING
    )
    probe = probe._replace(params=params)
    return inputs, probe, held_out_f1(probe, dev_examples) if dev_examples else []


def held_out_f1(probe: StoredProbe, dev: Sequence[Example]) -> list[float]:
    """Each sentence's unlabelled F1, without punctuation."""
    predicted = Predictor(Probe(probe.config), probe.vocabulary).trees(probe.params, dev)
    return [_unlabelled_f1(tree, example.tree) for tree, example in zip(predicted, dev, strict=True)]


def _unlabelled_f1(predicted: Tree, gold: Tree) -> float:
    keep = [not is_punctuation(word) for word in gold.words]
    return count_matches(
        scored_spans(predicted.restricted_to(keep)), scored_spans(gold.restricted_to(keep))
    ).f1


def _completed(examples: list[Example], probe: StoredProbe, keep_labels: bool) -> list[Example]:
    """Partial trees, with the phrases added that `probe` finds and that they leave open.

    A kind of phrase that is marked in some tree is taken to be marked in all, so none of it is added.
    """
    marked = set()
    for example in examples:
        whole = (0, len(example.tree.words))
        marked |= {chain[0] for span, chain in chains(example.tree).items() if span != whole}
    known = [example._replace(scheme=probe.vocabulary.schemes[0]) for example in examples]
    predicted = Predictor(Probe(probe.config), probe.vocabulary).trees(probe.params, known)

    completed = []
    for example, guess in zip(examples, predicted, strict=True):
        given, whole = chains(example.tree), (0, len(guess.words))
        if keep_labels and given.get(whole) in ((UNLABELLED,), ("ROOT",)):  # a root that says nothing
            del given[whole]
        phrases: list[tuple[Span, str]] = []
        for span, chain in chains(guess).items():
            is_open = span not in given and not any(cross(span, other) for other in given)
            if is_open and keep_labels:
                phrases += [(span, label) for label in chain if label not in marked or span == whole]
            elif is_open and span[1] - span[0] > 1:
                phrases.append((span, UNLABELLED))
        for span, chain in given.items():
            phrases += [(span, label) for label in chain]
        has_tags = set(example.tree.tags) - {UNLABELLED, UNKNOWN}
        tags = guess.tags if keep_labels and not has_tags else example.tree.tags
        completed.append(example._replace(tree=labelled_tree(guess.words, phrases, tags)))
    return completed
