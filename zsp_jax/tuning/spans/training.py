"""Train a span parser's network, and its encoder if that is tuned, on the one training loop."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax.traverse_util import flatten_dict, unflatten_dict
from jaxtyping import Array

from zsp_jax.models.huggingface.weights import Params
from zsp_jax.parsing.charts.cky import IMPOSSIBLE
from zsp_jax.parsing.charts.tree_distribution import flat_log_partition
from zsp_jax.parsing.span_parser.decoding import as_chart
from zsp_jax.parsing.span_parser.network import SpanConfig, SpanNetwork, WordInputs
from zsp_jax.parsing.span_parser.storing import StoredParser, Vocabulary
from zsp_jax.training.optimizer import adamw, linear_schedule
from zsp_jax.training.step import LossSums, cross_entropy
from zsp_jax.training.task import Schedule, Task
from zsp_jax.tuning.spans.batches import TrainingBatch, TrainingBatches
from zsp_jax.tuning.spans.config import TrainConfig
from zsp_jax.tuning.spans.encoders import TrainingEncoder, combined
from zsp_jax.tuning.spans.examples import Example

NETWORK = "network"

_EVALUATIONS = 4
_STATISTICS = (f"{NETWORK}/mix/mean", f"{NETWORK}/mix/scale")
_CLASSIFIERS = {"labels": "labels/output", "tags": "tags", "functions": "functions/output"}


class SpanTraining:
    """The parts of a run: its `task` and `schedule`, for `zsp_jax.training.train`.

    `score` gives the dev scores of a parser; the weights with the highest "f1" are kept.
    """

    def __init__(
        self,
        start: StoredParser,
        encoder: TrainingEncoder,
        examples: Sequence[Example],
        repeats: Sequence[float],
        config: TrainConfig,
        score: Callable[[StoredParser], Mapping[str, float]] | None,
    ) -> None:
        self._start, self._encoder = start, encoder
        batches = TrainingBatches(examples, repeats, encoder, start.vocabulary, config)
        steps = config.steps or max(math.ceil(config.epochs * batches.per_epoch), config.min_steps)
        rate = linear_schedule(config.learning_rate, round(config.warmup * steps), steps)
        self.task = Task(
            objective=partial(objective, SpanNetwork(start.config), encoder),
            params={NETWORK: start.params, **encoder.params},
            optimizer=_optimizer(rate, config),
            batch_at=batches.at,
            identity={"task": "span parser"},
            learning_rate=rate,
            is_frozen=lambda path: path in _STATISTICS or encoder.is_frozen(path),
            evaluate=(lambda params: score(self.parser_of(params))) if score else None,
            select="f1" if score else None,
        )
        every = config.evaluate_every or math.ceil(steps / _EVALUATIONS)
        self.schedule = Schedule(steps, config.log_every, every, config.checkpoint_every, 1, config.seed)

    def parser_of(self, params: Params) -> StoredParser:
        """Build the parser to store from the task's trained weights."""
        changes = combined(self._start.encoder_changes, self._encoder.changes(params))
        return self._start._replace(params=jax.device_get(params[NETWORK]), encoder_changes=changes)


def objective(
    network: SpanNetwork, encoder: TrainingEncoder, params: Params, batch: TrainingBatch, key: Array
) -> dict[str, LossSums]:
    """Sum the losses of one shard: of its spans, of the gold phrases' labels and functions, and of tags."""
    encoder_key, network_key = jax.random.split(key)
    states, prior = encoder(params, batch.inputs, encoder_key)
    bound: Any = network.bind({"params": params[NETWORK]}, rngs={"dropout": network_key})
    logits = bound(WordInputs(states, batch.segments, batch.scheme, prior), train=True)

    is_span, target = batch.is_phrase >= 0, jnp.maximum(batch.is_phrase, 0)
    if network.config.whole_trees:
        # No phrase may reach across sentences, so a row's trees are those of its sentences, side by side.
        charts = jax.vmap(as_chart)(jnp.where(is_span, logits.phrases, IMPOSSIBLE))
        log_totals = jax.vmap(flat_log_partition, (0, None))(charts, jnp.int32(is_span.shape[-1]))
        loss = log_totals.sum() - (target * logits.phrases).sum()
    else:
        loss = optax.sigmoid_binary_cross_entropy(logits.phrases, target).sum(where=is_span)
    losses = {"phrase": LossSums(loss, ((target > 0.5) & (logits.phrases > 0)).sum(), (target > 0.5).sum())}
    if network.config.labels:
        losses["label"] = cross_entropy(bound.labels(logits.vectors, batch.first, batch.last), batch.labels)
        losses["tag"] = cross_entropy(logits.tags, batch.tags)
    if network.config.functions:
        losses["function"] = cross_entropy(
            bound.functions(logits.vectors, batch.first, batch.last), batch.functions
        )
    return losses


def new_parser(
    shape: SpanConfig, vocabulary: Vocabulary, states: Sequence[np.ndarray], has_prior: bool, seed: int
) -> StoredParser:
    """Make an untrained parser, whose network standardises word states that are like this sample."""
    config = _with_classes(shape, vocabulary)
    sample = np.concatenate(states, dtype=np.float32)
    params = _random_params(config, sample.shape[1], has_prior, seed)
    params["mix"] |= {"mean": sample.mean(0), "scale": 1 / (sample.std(0) + 1e-2)}
    return StoredParser(config, vocabulary, params, {})


def with_vocabulary(parser: StoredParser, new: Vocabulary) -> StoredParser:
    """Give a parser other classes. Those that it knows keep their weights, and the rest start from zero."""
    old, config = parser.vocabulary, _with_classes(parser.config, new)
    params = flatten_dict(parser.params, sep="/")
    fresh = flatten_dict(_random_params(config, len(params["mix/mean"]), has_prior=False, seed=0), sep="/")
    for kind, layer in _CLASSIFIERS.items():
        for leaf in {f"{layer}/kernel", f"{layer}/bias"} & params.keys():
            params[leaf] = _reordered(params[leaf], getattr(old, kind), getattr(new, kind))
    params["scheme/embedding"] = _reordered(params["scheme/embedding"].T, old.schemes, new.schemes).T
    return parser._replace(config=config, vocabulary=new, params=unflatten_dict(fresh | params, sep="/"))


def _with_classes(config: SpanConfig, vocabulary: Vocabulary) -> SpanConfig:
    labels, tags, schemes, functions = vocabulary.sizes
    return replace(config, labels=labels, tags=tags, schemes=schemes, functions=functions)


def _random_params(config: SpanConfig, features: int, has_prior: bool, seed: int) -> Params:
    one_word = jnp.zeros((1, 1), int)
    inputs = WordInputs(
        jnp.zeros((1, 1, features)), one_word, one_word, jnp.zeros((1, 1, 1)) if has_prior else None
    )

    def use_every_layer(network: SpanNetwork) -> None:
        vectors = network(inputs).vectors
        for classifier, classes in ((network.labels, config.labels), (network.functions, config.functions)):
            if classes:
                classifier(vectors, one_word, one_word)

    initialise = jax.jit(partial(SpanNetwork(config).init, method=use_every_layer))
    return jax.device_get(initialise(jax.random.key(seed)))["params"]


def _reordered(weights: np.ndarray, before: Sequence[Any], after: Sequence[Any]) -> np.ndarray:
    """The last axis, with zeros for the new classes."""
    padded = np.concatenate([weights, np.zeros_like(weights[..., :1])], axis=-1)
    return padded[..., [before.index(name) if name in before else -1 for name in after]]


def _optimizer(rate: optax.Schedule, config: TrainConfig) -> optax.GradientTransformation:
    """One AdamW, whose steps are then scaled for the encoder and for the classifiers."""
    encoder_rate = config.encoder_rate or (1e-4 if config.full else 5e-4)
    classifier_rate = config.classifier_rate or config.learning_rate
    classifiers = tuple(f"{NETWORK}/{layer}/" for layer in _CLASSIFIERS.values())

    def scale(path: Any, update: Array) -> Array:
        name = jax.tree_util.keystr(path, simple=True, separator="/")
        if name.startswith(classifiers):
            return update * (classifier_rate / config.learning_rate)
        is_new = name.startswith(NETWORK) or name.endswith("letter_case")
        return update if is_new else update * (encoder_rate / config.learning_rate)

    scaling = optax.stateless(lambda updates, _: jax.tree.map_with_path(scale, updates))
    return optax.chain(adamw(rate, config.weight_decay, clip_norm=1.0, b2=0.98), scaling)
