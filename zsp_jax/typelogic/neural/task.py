"""The proof-net parser as a task of the shared training loop: its losses, batches and dev scores."""

import hashlib
import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import asdict
from functools import lru_cache, partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Float, Int

from zsp_jax.models.config import EncoderConfig
from zsp_jax.models.encoder import Encoder
from zsp_jax.models.huggingface.loading import LoadedModel
from zsp_jax.models.huggingface.weights import Params
from zsp_jax.models.layers import Dense
from zsp_jax.tokens.packing import balanced_batches, fill_rows, grow_to_hold, round_up
from zsp_jax.training import loop
from zsp_jax.training.devices import Shards
from zsp_jax.training.optimizer import adamw, linear_schedule
from zsp_jax.training.settings import field_defaults
from zsp_jax.training.step import LossSums
from zsp_jax.typelogic.neural.batches import Batch, Example, LossWeights, lay_out, loss_weights
from zsp_jax.typelogic.neural.config import TrainingConfig
from zsp_jax.typelogic.neural.encoding import fingerprint, with_states
from zsp_jax.typelogic.neural.evaluation import PAPER_DECODING, SETTINGS, GoldNet, score
from zsp_jax.typelogic.neural.frames import Frame
from zsp_jax.typelogic.neural.network import ProofNetwork, sinkhorn
from zsp_jax.typelogic.neural.parser import ProofNetParser


class WeightedBatch(NamedTuple):
    """A batch with what only training needs."""

    batch: Batch
    weights: LossWeights
    types: Int[np.ndarray, "rows tokens"] | None = None  # the class of each token's word; -1 for none


def objective(
    network: ProofNetwork,
    encoder: EncoderConfig,
    config: TrainingConfig,
    params: Params,
    weighted: WeightedBatch,
    key: jax.Array,
) -> dict[str, LossSums]:
    """Compute the losses on symbols and links, and on the pointer and whole types where there are any."""
    batch, (symbol_weights, link_weights), types = weighted
    source, keys = batch.source, jax.random.split(key)
    if not config.frozen_encoder:
        rows = batch.ids, batch.positions, source.segments
        output: Any = Encoder(encoder, network.dtype).apply(
            {"params": params["encoder"]}, *rows, True, rngs={"dropout": keys[0]}
        )
        source = source._replace(states=output.hidden[-1].astype(jnp.float32))
    inputs = source, batch.symbols, batch.places, batch.positives, batch.negatives
    outputs: Any = network.apply({"params": params["network"]}, *inputs, True, rngs={"dropout": keys[1]})
    logits, scores, pointed = outputs

    targets = optax.smooth_labels(jax.nn.one_hot(batch.following, network.symbols), config.label_smoothing)
    divergence = optax.kl_divergence(jax.nn.log_softmax(logits), targets)
    links = sinkhorn(scores, jnp.asarray(batch.allowed), config.sinkhorn_rounds)
    nll = -(links * jax.nn.one_hot(batch.gold, links.shape[-1])).sum(axis=-1)

    def loss_sums(losses: jax.Array, predictions: jax.Array, labels: np.ndarray) -> LossSums:
        real = labels >= 0
        return LossSums(
            jnp.where(real, losses, 0).sum(), (predictions.argmax(-1) == labels).sum(), real.sum()
        )

    losses = {
        "symbol": loss_sums(divergence * symbol_weights, logits, batch.following),
        "link": loss_sums(nll * link_weights, links, batch.gold),
    }
    if pointed is not None:
        losses["pointer"] = pointer_loss(pointed, batch)
    if types is not None:
        classifier = Dense(config.type_classes, network.dtype, result=jnp.float32)
        type_logits: Any = classifier.apply({"params": params["types"]}, source.states)
        type_nll = optax.softmax_cross_entropy_with_integer_labels(type_logits, jnp.maximum(types, 0))
        losses["type"] = loss_sums(type_nll, type_logits, types)
    return losses


def pointer_loss(pointed: Float[jax.Array, "rows symbols tokens"], batch: Batch) -> LossSums:
    """Sum the pointer's loss. Any token of the deciding word is right; the goal's are the special ones."""
    is_right = batch.deciders[:, :, None] == batch.source.words[:, None, :]
    is_right &= batch.places.segments[:, :, None] == batch.source.segments[:, None, :]
    real = is_right.any(axis=-1)
    log_likelihood = jax.nn.logsumexp(jnp.where(is_right | ~real[..., None], pointed, -jnp.inf), axis=-1)
    correct = real & (jnp.exp(log_likelihood) > 0.5)
    return LossSums(jnp.where(real, -log_likelihood, 0).sum(), correct.sum(), real.sum())


def learning_rate(config: TrainingConfig, epoch: int) -> optax.Schedule:
    """Build the rate's schedule, for epochs of `epoch` steps."""
    warmup = max(1, round(config.warmup_epochs * epoch))
    if config.learning_rate is not None:
        return linear_schedule(config.learning_rate, warmup, config.epochs * epoch)
    return lambda done: (
        config.network.width**-0.5 * jnp.minimum((done + 1) ** -0.5, (done + 1) * warmup**-1.5)
    )


def parser_task(
    golds: Sequence[GoldNet],
    dev: Sequence[GoldNet],
    symbols: tuple[str, ...],
    encoder: LoadedModel,
    config: TrainingConfig,
    epoch: int,
) -> loop.Task:
    """Build what the loop trains, with `epoch` steps an epoch. A frozen encoder's states must be there."""
    dtype = jnp.dtype("float32" if config.frozen_encoder else config.tuning_dtype)
    network = ProofNetwork(config.network, len(symbols), dtype)
    examples = [Example.of(gold.sentence, gold.frame, symbols, gold.links) for gold in golds]
    params = {"network": initial_params(network, examples[0], encoder.config.width, config.seed)}
    params |= {} if config.frozen_encoder else {"encoder": encoder.params}
    types = None
    if config.type_weight:
        types = type_classes([gold.frame for gold in golds], config.type_classes)
        kernel = np.zeros((encoder.config.width, config.type_classes), np.float32)
        params["types"] = {"kernel": kernel, "bias": np.zeros(config.type_classes, np.float32)}
    rate = learning_rate(config, epoch)
    adam: dict[str, Any] = {"b2": 0.98, "epsilon": 1e-9, "clip_norm": config.clip_norm}
    optimizers = {
        "network": adamw(rate, config.weight_decay, **adam),
        "encoder": adamw(lambda done: config.encoder_rate_factor * rate(done), **adam),
    }
    if config.type_weight:
        optimizers["types"] = optimizers["network"]

    def evaluate(params: Params) -> dict[str, float]:
        sentences = [gold.sentence for gold in dev]
        if not config.frozen_encoder:
            sentences = with_states(encoder.config, params["encoder"], sentences)
        encoded = [gold._replace(sentence=sentence) for gold, sentence in zip(dev, sentences, strict=True)]
        parser = ProofNetParser(config.network, symbols, params["network"], encoder)
        report = score(parser, encoded, {PAPER_DECODING: SETTINGS[PAPER_DECODING]})
        paper, links = report["settings"][PAPER_DECODING], report["gold_frames"]["rowwise"]["links"]
        scores = {"supertag": paper["supertags"], "link": links, "parse": paper["parses"]}
        accuracies = {f"{name}_accuracy": value for name, value in scores.items()}
        # Parse accuracy alone is too coarse to select on, as it stays at zero for long.
        return accuracies | {"mean": sum(scores.values()) / len(scores)}

    description = describe_run(golds, dev, encoder, config)
    frozen_parts = ("embeddings", *(f"block_{number}" for number in range(config.frozen_blocks)))
    frozen_paths = tuple(f"encoder/{part}/" for part in frozen_parts)
    return loop.Task(
        objective=partial(objective, network, encoder.config, config),
        params=params,
        optimizer=optax.partition(optimizers, lambda params: {name: name for name in params}),
        batch_at=_batch_stream(examples, types, config, epoch),
        identity=description["identity"],
        settings=description["settings"],
        defaults=field_defaults(TrainingConfig),
        is_frozen=lambda path: path.startswith(frozen_paths),
        evaluate=evaluate,
        select="mean",
    )


def describe_run(
    golds: Sequence[GoldNet], dev: Sequence[GoldNet], encoder: LoadedModel, config: TrainingConfig
) -> dict[str, dict[str, Any]]:
    """Give the "identity" and "settings" that a run stores."""
    data = hashlib.sha256(repr([(gold.frame, gold.links) for gold in (*golds, *dev)]).encode()).hexdigest()
    identity = {"task": "proofnet", "data": data[:16], "encoder": fingerprint(encoder.params)}
    settings = asdict(config)
    for name in ("network", "frozen_encoder", "frozen_blocks", "batch_size"):
        identity[name] = settings.pop(name)
    return {"identity": identity | {"seed": config.seed}, "settings": settings}


def type_classes(frames: Sequence[Frame], classes: int) -> list[np.ndarray]:
    """Number each word's type by its rank in frequency, or -1 if it is not among the commonest `classes`."""
    counts = Counter(type_ for frame in frames for type_ in frame.types)
    ranks = {type_: rank for rank, (type_, _) in enumerate(counts.most_common(classes))}
    return [np.array([ranks.get(type_, -1) for type_ in frame.types]) for frame in frames]


def token_types(batch: Batch, rows: Sequence[Sequence[np.ndarray]]) -> Int[np.ndarray, "rows tokens"]:
    """Give each token its word's class, from the `type_classes` of each row's sentences."""
    segments, words = np.asarray(batch.source.segments), np.asarray(batch.source.words)
    types = np.full(segments.shape, -1, np.int32)
    for row, sentences in enumerate(rows):
        for segment, classes in enumerate(sentences, 1):
            is_word = (segments[row] == segment) & (words[row] > 0)
            types[row, is_word] = classes[words[row, is_word] - 1]
    return types


def initial_params(network: ProofNetwork, example: Example, encoder_width: int, seed: int) -> Params:
    """Draw the decoder's and the linker's first weights."""
    batch = lay_out([[example]], 1, round_up(example.room))
    source = batch.source._replace(states=jnp.zeros((*batch.ids.shape, encoder_width)))
    inputs = source, batch.symbols, batch.places, batch.positives, batch.negatives
    return jax.jit(partial(network.init, train=False))(jax.random.key(seed), *inputs)["params"]


def _batch_stream(
    examples: Sequence[Example], types: Sequence[np.ndarray] | None, config: TrainingConfig, epoch: int
) -> Callable[[int], WeightedBatch]:
    """Batches of `batch_size` sentences, packed into one shape so that the step compiles once."""
    shards = Shards.here()
    symbols = np.array([len(example.symbols) for example in examples])
    tokens = np.array([len(example.sentence.subwords.ids) for example in examples])
    # Rows have the corpus's own ratio of symbols to tokens, so that the encoder reads little padding.
    symbols_per_token = symbols.sum() / tokens.sum()
    rooms = np.maximum(symbols, np.ceil(tokens * symbols_per_token).astype(int))

    @lru_cache(maxsize=2)
    def packed(epoch_number: int, size: int) -> list[list[np.ndarray]]:
        """Give the epoch's batches, each a list of rows, each the indices of its examples."""
        shuffle = np.random.default_rng([config.seed, epoch_number])
        batches = []
        for batch in balanced_batches(rooms, config.batch_size, shuffle):
            rows = fill_rows(rooms[batch].tolist(), [size])[size]
            batches.append([batch[row] for row in rows])
        return batches

    planned, size = _tightest_shape(rooms.max(), partial(packed, 0), shards.total)
    row_tokens = math.ceil(size / symbols_per_token)

    def batch_at(step: int) -> WeightedBatch:
        members = packed(step // epoch, size)[step % epoch]
        rows = [[examples[index] for index in row] for row in members]
        batch = lay_out(rows, round_up(grow_to_hold(len(rows), planned), shards.total), size, row_tokens)
        weights = loss_weights(batch)
        if config.uniform_loss:
            weights = LossWeights(np.ones_like(weights.symbols), np.ones_like(weights.links))
        weighted = WeightedBatch(batch, weights)
        if types is not None:
            classes = [[types[index] for index in row] for row in members]
            weighted = weighted._replace(types=token_types(batch, classes))
        sharded = jax.tree.map(lambda x: np.stack(np.split(x, shards.total)), weighted)
        return shards.local(sharded)

    return batch_at


def _tightest_shape(
    longest: int, batches_in_rows_of: Callable[[int], list[list[np.ndarray]]], shards: int
) -> tuple[int, int]:
    """Choose the number and size of rows that hold every batch with the least padding.

    Attention's cost grows with a row, so no row is more than a quarter longer than it must be.
    """
    shortest = round_up(longest)
    shapes = []
    for size in range(shortest, round_up(1.25 * shortest) + 1, 8):
        most_rows = max(map(len, batches_in_rows_of(size)))
        shapes.append((round_up(most_rows, shards), size))
    return min(shapes, key=math.prod)
