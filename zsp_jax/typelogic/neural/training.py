"""Train the proof-net parser on the shared loop."""

import hashlib
import math
import sys
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, replace
from functools import lru_cache, partial
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from zsp_jax.errors import InputError, ZspError
from zsp_jax.files.buckets import is_remote
from zsp_jax.files.reading import StrPath
from zsp_jax.files.writing import write_whole
from zsp_jax.models.config import EncoderConfig
from zsp_jax.models.encoder import Encoder
from zsp_jax.models.huggingface.loading import LoadedModel, load_model
from zsp_jax.models.huggingface.weights import Params
from zsp_jax.tokens.packing import balanced_batches, bucket, fill_rows, grow_to_hold, round_up
from zsp_jax.training import loop
from zsp_jax.training.devices import Shards
from zsp_jax.training.optimizer import adamw, linear_schedule
from zsp_jax.training.settings import field_defaults
from zsp_jax.training.step import LossSums, split
from zsp_jax.typelogic.neural.batches import Batch, Example, LossWeights, lay_out, loss_weights
from zsp_jax.typelogic.neural.config import TrainingConfig
from zsp_jax.typelogic.neural.encoding import fingerprint, with_cached_states, with_states
from zsp_jax.typelogic.neural.evaluation import PAPER_DECODING, SETTINGS, GoldNet, score, usable
from zsp_jax.typelogic.neural.frames import collect_symbols
from zsp_jax.typelogic.neural.network import ProofNetwork, sinkhorn
from zsp_jax.typelogic.neural.parser import ROW_SYMBOLS, ProofNetParser, save_parser
from zsp_jax.typelogic.samples import Sample, split_samples, text_key, without_repeats


class WeightedBatch(NamedTuple):
    batch: Batch
    weights: LossWeights


def train(
    samples: Iterable[Sample],
    model: StrPath,
    folder: StrPath,
    config: TrainingConfig,
    dev: Iterable[Sample] | None = None,
    cache: StrPath | None = None,
) -> dict[str, float]:
    """Train or resume, write the parser that did best on dev to `folder`, and return its dev scores.

    Without `dev`, a tenth of the source sentences each are set aside as dev.jsonl and test.jsonl in
    `folder`. A frozen encoder's outputs are kept in `cache`, which is `folder` by default.
    """
    if is_remote(folder):
        raise ZspError("the proof-net parser needs a local folder")
    run = Path(folder)
    if not (run / loop.RUN_FILE).exists():
        _refuse_replacing(run, ["parser.json", "parser.safetensors"], "the trained parser")
        if dev is None:
            _refuse_replacing(run, ["dev.jsonl", "test.jsonl"], "the run's own split")
    splits = split_samples(samples) if dev is None else {"train": list(samples), "dev": list(dev)}
    held_out = {name: part for name, part in splits.items() if name != "train"}
    encoder = load_model(str(model), config.encoder_layers)
    if not config.frozen_encoder and config.frozen_blocks >= encoder.config.layers:
        cause = f"frozen_blocks leaves none of the {encoder.config.layers} blocks to tune"
        raise ZspError(f"{cause}; lower it, or set frozen_encoder")
    golds, dev_golds = _choose(splits["train"], held_out, encoder, config.max_symbols)
    if config.frozen_encoder:
        both = [*golds, *dev_golds]
        encoded = with_cached_states(encoder, [gold.sentence for gold in both], Path(cache or run))
        both = [gold._replace(sentence=sentence) for gold, sentence in zip(both, encoded, strict=True)]
        golds, dev_golds = both[: len(golds)], both[len(golds) :]

    def write_held_out() -> None:
        if dev is not None:  # the user has the files already
            return
        for name, part in held_out.items():
            with write_whole(run / f"{name}.jsonl") as stream:
                stream.writelines(sample.to_jsonl() for sample in part)

    symbols = collect_symbols([gold.frame for gold in golds])
    epoch = math.ceil(len(golds) / config.batch_size)
    task = replace(_task(golds, dev_golds, symbols, encoder, config, epoch), on_start=write_held_out)
    saving = max(epoch, 200)
    schedule = loop.Schedule(
        config.epochs * epoch, 100, config.evaluate_every * epoch, saving, seed=config.seed
    )
    trained = loop.train(task, schedule, run)
    if jax.process_index() == 0:
        name = str(Path(model).resolve() if Path(model).is_dir() else model)
        origin = {"name": name, "layers": encoder.config.layers, "fingerprint": task.identity["encoder"]}
        recipe = {"encoder": origin, "data": task.identity["data"], "config": asdict(config)}
        keys = {text_key(gold.frame.words) for gold in golds}
        save_parser(run, symbols, split(trained.params, task.is_frozen)[0], recipe, keys)
    return trained.dev


def objective(
    network: ProofNetwork,
    encoder: EncoderConfig,
    config: TrainingConfig,
    params: Params,
    weighted: WeightedBatch,
    key: jax.Array,
) -> dict[str, LossSums]:
    batch, (symbol_weights, link_weights) = weighted
    source, keys = batch.source, jax.random.split(key)
    if not config.frozen_encoder:
        rows = batch.ids, batch.positions, source.segments
        output: Any = Encoder(encoder, jnp.dtype(config.tuning_dtype)).apply(
            {"params": params["encoder"]}, *rows, True, rngs={"dropout": keys[0]}
        )
        source = source._replace(states=output.hidden[-1].astype(jnp.float32))
    inputs = source, batch.symbols, batch.places, batch.positives, batch.negatives
    outputs: Any = network.apply({"params": params["network"]}, *inputs, True, rngs={"dropout": keys[1]})
    logits, scores = outputs

    targets = optax.smooth_labels(jax.nn.one_hot(batch.following, network.symbols), config.label_smoothing)
    divergence = optax.kl_divergence(jax.nn.log_softmax(logits), targets)
    links = sinkhorn(scores, jnp.asarray(batch.allowed), config.sinkhorn_rounds)
    nll = -(links * jax.nn.one_hot(batch.gold, links.shape[-1])).sum(axis=-1)

    def loss_sums(losses: jax.Array, predictions: jax.Array, labels: np.ndarray) -> LossSums:
        real = labels >= 0
        return LossSums(
            jnp.where(real, losses, 0).sum(), (predictions.argmax(-1) == labels).sum(), real.sum()
        )

    return {
        "symbol": loss_sums(divergence * symbol_weights, logits, batch.following),
        "link": loss_sums(nll * link_weights, links, batch.gold),
    }


def learning_rate(config: TrainingConfig, epoch: int) -> optax.Schedule:
    warmup = max(1, round(config.warmup_epochs * epoch))
    if config.learning_rate is not None:
        return linear_schedule(config.learning_rate, warmup, config.epochs * epoch)
    return lambda done: (
        config.network.width**-0.5 * jnp.minimum((done + 1) ** -0.5, (done + 1) * warmup**-1.5)
    )


def _refuse_replacing(run: Path, names: Sequence[str], writer: str) -> None:
    for name in names:
        if (run / name).exists():
            raise InputError(run / name, None, f"{writer} would replace this; choose another folder")


def _choose(
    samples: list[Sample], held_out: dict[str, list[Sample]], encoder: LoadedModel, max_symbols: int
) -> tuple[list[GoldNet], list[GoldNet]]:
    """The training and dev samples in use. What is left out is reported."""
    fresh = without_repeats(samples, chain.from_iterable(held_out.values()))
    chosen = []
    for name, part in (("train", fresh), ("dev", held_out["dev"])):
        golds, left_out = usable(part, encoder, max_symbols)
        if name == "train":
            left_out["also held out"] = len(samples) - len(fresh)
        reasons = ", ".join(f"{count} {reason}" for reason, count in left_out.items() if count) or "none"
        print(f"{name}: {len(golds)} samples; left out: {reasons}", file=sys.stderr)
        if not golds:
            raise ZspError(f"there are no usable {name} samples")
        chosen.append(golds)
    return chosen[0], chosen[1]


def _task(
    golds: Sequence[GoldNet],
    dev: Sequence[GoldNet],
    symbols: tuple[str, ...],
    encoder: LoadedModel,
    config: TrainingConfig,
    epoch: int,
) -> loop.Task:
    network = ProofNetwork(config.network, len(symbols))
    examples = [Example.of(gold.sentence, gold.frame, symbols, gold.links) for gold in golds]
    params = {"network": initial_params(network, examples[0], encoder.config.width, config.seed)}
    params |= {} if config.frozen_encoder else {"encoder": encoder.params}
    rate = learning_rate(config, epoch)
    adam: dict[str, Any] = {"b2": 0.98, "epsilon": 1e-9, "clip_norm": config.clip_norm}
    optimizers = {
        "network": adamw(rate, config.weight_decay, **adam),
        "encoder": adamw(lambda done: config.encoder_rate_factor * rate(done), **adam),
    }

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

    shapes, settings = _shapes_and_settings(config)
    frozen_parts = ("embeddings", *(f"block_{number}" for number in range(config.frozen_blocks)))
    frozen_paths = tuple(f"encoder/{part}/" for part in frozen_parts)
    data = hashlib.sha256(repr([(gold.frame, gold.links) for gold in (*golds, *dev)]).encode()).hexdigest()
    return loop.Task(
        objective=partial(objective, network, encoder.config, config),
        params=params,
        optimizer=optax.partition(optimizers, lambda params: {name: name for name in params}),
        batch_at=_batch_stream(examples, config, epoch),
        identity={"task": "proofnet", "data": data[:16], "encoder": fingerprint(encoder.params), **shapes},
        settings=settings,
        defaults=field_defaults(TrainingConfig),
        is_frozen=lambda path: path.startswith(frozen_paths),
        evaluate=evaluate,
        select="mean",
    )


def _shapes_and_settings(config: TrainingConfig) -> tuple[dict[str, Any], dict[str, Any]]:
    """The settings that belong to the run's identity, and the others."""
    settings = asdict(config)
    names = ("network", "frozen_encoder", "frozen_blocks", "batch_size")
    shapes = {name: settings.pop(name) for name in names}
    return shapes, settings


def initial_params(network: ProofNetwork, example: Example, encoder_width: int, seed: int) -> Params:
    batch = lay_out([[example]], 1, round_up(example.room))
    source = batch.source._replace(states=jnp.zeros((*batch.ids.shape, encoder_width)))
    inputs = source, batch.symbols, batch.places, batch.positives, batch.negatives
    return jax.jit(partial(network.init, train=False))(jax.random.key(seed), *inputs)["params"]


def _batch_stream(
    examples: Sequence[Example], config: TrainingConfig, epoch: int
) -> Callable[[int], WeightedBatch]:
    """Batches of `batch_size` sentences, packed into one shape so that the step compiles once."""
    rooms, shards = np.array([example.room for example in examples]), Shards.here()
    size = bucket(int(rooms.max()), [ROW_SYMBOLS])

    @lru_cache(maxsize=2)
    def packed(epoch_number: int) -> list[list[np.ndarray]]:
        """The epoch's batches, each a list of rows, each the indices of its examples."""
        shuffle = np.random.default_rng([config.seed, epoch_number])
        batches = []
        for batch in balanced_batches(rooms, config.batch_size, shuffle):
            rows = fill_rows(rooms[batch].tolist(), [size])[size]
            batches.append([batch[row] for row in rows])
        return batches

    planned = max(map(len, packed(0)))

    def batch_at(step: int) -> WeightedBatch:
        rows = []
        for indices in packed(step // epoch)[step % epoch]:
            rows.append([examples[index] for index in indices])
        batch = lay_out(rows, round_up(grow_to_hold(len(rows), planned), shards.total), size)
        weights = loss_weights(batch)
        if config.uniform_loss:
            weights = LossWeights(np.ones_like(weights.symbols), np.ones_like(weights.links))
        sharded = jax.tree.map(lambda x: np.stack(np.split(x, shards.total)), WeightedBatch(batch, weights))
        return shards.local(sharded)

    return batch_at
