"""Train the probe on the shared loop, and predict trees for examples whose features are at hand."""

import math
import tempfile
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Int

from zsp_jax.models.huggingface.weights import Params
from zsp_jax.parsing.methods.probe import decoding
from zsp_jax.parsing.methods.probe.examples import Example, Vocabulary, chains, plain_tags
from zsp_jax.parsing.methods.probe.network import Probe, WordInputs
from zsp_jax.parsing.pipeline.programs import SentenceProgram
from zsp_jax.parsing.pipeline.spans import chosen_spans
from zsp_jax.tokens.packing import fill_rows, round_up
from zsp_jax.training import loop
from zsp_jax.training.devices import Shards
from zsp_jax.training.optimizer import adamw, linear_schedule
from zsp_jax.training.step import LossSums, cross_entropy
from zsp_jax.trees.tree import Tree

_ROW_WORDS = (48, 128)
_NO_TARGET = -1
_EVALUATIONS = 4


@dataclass(frozen=True)
class Recipe:
    epochs: float = 12.0
    min_steps: int = 60
    step_words: int = 768
    learning_rate: float = 3e-3
    classifier_boost: float = 1.0  # the label and tag classifiers learn this many times as fast
    weight_decay: float = 0.1
    seed: int = 0


class _Batch(NamedTuple):
    inputs: WordInputs
    is_phrase: Int[Any, "*shards rows words words"]  # by first and last word: 1, 0, or no span of a sentence
    first: Int[Any, "*shards rows phrases"]
    last: Int[Any, "*shards rows phrases"]
    labels: Int[Any, "*shards rows phrases"]
    tags: Int[Any, "*shards rows words"]


def initial_params(probe: Probe, examples: Sequence[Example], seed: int = 0) -> Params:
    """Random weights, and the statistics that standardise these examples' states."""
    sample = np.concatenate(
        [example.states for example in examples[:: 1 + len(examples) // 1000]], dtype=np.float32
    )
    one_word = np.zeros((1, 1), int)
    inputs = WordInputs(sample[None, :1], one_word, one_word, np.zeros((1, 1, 1)))

    def use_every_layer(probe: Probe) -> None:
        probe(inputs).label_logits(jnp.asarray(one_word), jnp.asarray(one_word))

    params = jax.device_get(
        jax.jit(lambda key: probe.init(key, method=use_every_layer))(jax.random.key(seed))
    )["params"]
    params["mix"] |= {"mean": sample.mean(0), "scale": 1 / (sample.std(0) + 1e-2)}
    return params


def train(
    probe: Probe,
    params: Params,
    vocabulary: Vocabulary,
    examples: Sequence[Example],
    dev: Sequence[Example],
    recipe: Recipe,
) -> Params:
    """The weights that did best on `dev`, or the last ones if it is empty."""
    batches = _Batches(examples, vocabulary, recipe)
    steps = max(math.ceil(recipe.epochs * batches.per_epoch), recipe.min_steps)
    predictor = Predictor(probe, vocabulary)

    def objective(params: Params, batch: _Batch, key: Array) -> dict[str, LossSums]:
        output = probe.bind({"params": params}, rngs={"dropout": key})(batch.inputs, train=True)
        errors = optax.sigmoid_binary_cross_entropy(output.phrase_logits, batch.is_phrase == 1)
        found = (batch.is_phrase == 1) & (output.phrase_logits > 0)
        return {
            "phrase": LossSums(
                errors.sum(where=batch.is_phrase >= 0), found.sum(), (batch.is_phrase == 1).sum()
            ),
            "label": cross_entropy(output.label_logits(batch.first, batch.last), batch.labels),
            "tag": cross_entropy(output.tag_logits, batch.tags),
        }

    def evaluate(params: Params) -> dict[str, float]:
        return {"labelled_f1": labelled_f1(predictor.trees(params, dev), [example.tree for example in dev])}

    rate = linear_schedule(recipe.learning_rate, steps // 20, steps)
    task = loop.Task(
        objective=objective,
        params=params,
        optimizer=_optimizer(rate, recipe),
        batch_at=batches.at,
        identity={"task": "probe"},
        learning_rate=rate,
        is_frozen=lambda path: path in ("mix/mean", "mix/scale"),
        evaluate=evaluate if dev else None,
        select="labelled_f1" if dev else None,
    )
    every = math.ceil(steps / _EVALUATIONS)
    with tempfile.TemporaryDirectory() as folder:
        schedule = loop.Schedule(steps, min(every, 200), every, steps, keep_checkpoints=1, seed=recipe.seed)
        try:
            return loop.train(task, schedule, folder).params
        except loop.Stopped:  # its checkpoint goes with the folder, so there is nothing to resume
            raise KeyboardInterrupt from None


def _optimizer(rate: optax.Schedule, recipe: Recipe) -> optax.GradientTransformation:
    def is_classifier(path: Any, _: Array) -> bool:
        return jax.tree_util.keystr(path, simple=True, separator="/").startswith(("tags/", "labels/output/"))

    boost = optax.masked(
        optax.scale(recipe.classifier_boost), lambda params: jax.tree.map_with_path(is_classifier, params)
    )
    return optax.chain(adamw(rate, recipe.weight_decay, clip_norm=1.0, b2=0.98), boost)


class Predictor:
    def __init__(self, probe: Probe, vocabulary: Vocabulary) -> None:
        self._vocabulary = vocabulary

        def predict(params: Params, length: Array, scheme: Array, states: Array, logits: Array) -> Any:
            parse = decoding.parse(probe, params, scheme[0], length, states.T, logits[0].astype(jnp.float32))
            return chosen_spans(parse, length, np.full(2, decoding.THRESHOLD))

        self._program = SentenceProgram(predict, charts=16, buckets=(32, 128))

    def trees(self, params: Params, examples: Sequence[Example]) -> list[Tree]:
        """In its own scheme, each example's predicted tree."""
        schemes = [np.array([self._vocabulary.schemes.index(example.scheme)]) for example in examples]
        states = [example.states.T for example in examples]
        logits = [example.attention_logits[None] for example in examples]
        lengths = [len(example.tree.words) for example in examples]
        found = self._program.with_shared([params])(lengths, schemes, states, logits)
        return [self._tree(example.tree.words, spans) for example, spans in zip(examples, found, strict=True)]

    def _tree(self, words: tuple[str, ...], found: Any) -> Tree:
        phrases = []
        for start, end, chain in zip(
            found.start.tolist(), found.end.tolist(), found.label.tolist(), strict=True
        ):
            phrases += [((start, end), label) for label in self._vocabulary.labels[chain] if end]
        tags = [self._vocabulary.tags[tag] for tag in found.tags[: len(words)]]
        return labelled_tree(words, phrases, tags)


def labelled_tree(
    words: Sequence[str], phrases: list[tuple[tuple[int, int], str]], tags: Sequence[str]
) -> Tree:
    """From (span, label) in any order, except that a unary chain has its parent first."""
    spans, labels = zip(*sorted(phrases, key=lambda phrase: (phrase[0][0], -phrase[0][1])), strict=True)
    return Tree(tuple(words), spans, labels, tuple(tags))


def labelled_f1(predicted: Sequence[Tree], gold: Sequence[Tree]) -> float:
    """Over all brackets, punctuation included."""
    matched = total = 0
    for ours, theirs in zip(predicted, gold, strict=True):
        found, wanted = _brackets(ours), _brackets(theirs)
        matched += (found & wanted).total()
        total += found.total() + wanted.total()
    return 200 * matched / total


def _brackets(tree: Tree) -> Counter[tuple[tuple[int, int], str]]:
    brackets: Counter[tuple[tuple[int, int], str]] = Counter()
    for span, chain in chains(tree).items():
        brackets.update((span, label) for label in chain)
    return brackets


class _Batches:
    """Sentences are packed into rows once. Each epoch deals the rows into new batches."""

    def __init__(self, examples: Sequence[Example], vocabulary: Vocabulary, recipe: Recipe) -> None:
        self._examples, self._recipe, self._shards = examples, recipe, Shards.here()
        self._labels = {chain: number for number, chain in enumerate(vocabulary.labels)}
        self._tags = {tag: number for number, tag in enumerate(vocabulary.tags)}
        self._schemes = vocabulary.schemes
        self._rows = fill_rows([len(example.tree.words) for example in examples], _ROW_WORDS)
        phrases = np.array([len(set(example.tree.spans)) for example in examples])
        self._phrase_slots = {}
        for words, rows in self._rows.items():
            self._phrase_slots[words] = round_up(max(phrases[row].sum() for row in rows))
        self._epoch = lru_cache(1)(self._shuffle)
        self.per_epoch = len(self._epoch(0))

    def at(self, step: int) -> _Batch:
        epoch, number = divmod(step, self.per_epoch)
        batch = self._lay_out(*self._epoch(epoch)[number])
        return self._shards.local(
            jax.tree.map(lambda x: x.reshape(self._shards.total, -1, *x.shape[1:]), batch)
        )

    def _height(self, words: int) -> int:
        return round_up(self._recipe.step_words / words, self._shards.total)

    def _shuffle(self, epoch: int) -> list[tuple[int, list[list[int]]]]:
        rng = np.random.default_rng([self._recipe.seed, epoch])
        batches = []
        for words, rows in self._rows.items():
            parts = np.array_split(rng.permutation(len(rows)), math.ceil(len(rows) / self._height(words)))
            for part in parts:
                batches.append((words, [rows[row] for row in part]))
        return [batches[index] for index in rng.permutation(len(batches))]

    def _lay_out(self, words: int, rows: list[list[int]]) -> _Batch:
        height, features = self._height(words), self._examples[0].states.shape[1]
        segments, scheme = np.zeros((2, height, words), np.int32)
        states = np.zeros((height, words, features), np.float16)
        logits = np.zeros((height, words, words), np.float32)
        is_phrase = np.full((height, words, words), _NO_TARGET, np.int8)
        first, last = np.zeros((2, height, self._phrase_slots[words]), np.int32)
        labels = np.full_like(first, _NO_TARGET)
        tags = np.full((height, words), _NO_TARGET, np.int32)
        for row, members in enumerate(rows):
            offset, phrases = 0, []
            for segment, index in enumerate(members, 1):
                example = self._examples[index]
                length = len(example.tree.words)
                own = slice(offset, offset + length)
                states[row, own], logits[row, own, own] = example.states, example.attention_logits
                segments[row, own], scheme[row, own] = segment, self._schemes.index(example.scheme)
                tags[row, own] = [self._tags.get(tag, _NO_TARGET) for tag in plain_tags(example.tree)]
                is_phrase[row, own, own] = np.where(np.tri(length, k=-1), _NO_TARGET, 0)
                for (start, end), chain in chains(example.tree).items():
                    is_phrase[row, offset + start, offset + end - 1] = 1
                    phrases.append((offset + start, offset + end - 1, self._labels.get(chain, _NO_TARGET)))
                offset += length
            first[row, : len(phrases)], last[row, : len(phrases)], labels[row, : len(phrases)] = np.array(
                phrases
            ).T
        return _Batch(WordInputs(states, segments, scheme, logits), is_phrase, first, last, labels, tags)
