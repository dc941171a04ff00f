"""Pretrain tagBERT on a prepared corpus."""

import math
import warnings
from collections.abc import Callable
from dataclasses import asdict, replace
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np

from zsp_jax.errors import ZspError, ZspWarning
from zsp_jax.files.buckets import bucket_errors, copy_file, locate
from zsp_jax.files.reading import StrPath
from zsp_jax.models.config import EncoderConfig
from zsp_jax.models.huggingface.export import read_word_classifier
from zsp_jax.models.huggingface.loading import LoadedModel, load_model
from zsp_jax.models.huggingface.weights import Params
from zsp_jax.pretraining.config import PretrainConfig
from zsp_jax.pretraining.corpus.storage import TOKENIZER_FOLDER, PreparedCorpus, vocabulary_sha256
from zsp_jax.pretraining.corpus.vocabulary import UNKNOWN_TAG
from zsp_jax.pretraining.stream import Batch, Stream
from zsp_jax.pretraining.tagbert import TagBert, initial_params, loss_sums
from zsp_jax.tokens.packing import balanced_batches, round_up
from zsp_jax.tokens.rows import RowShape, pack
from zsp_jax.tokens.tokenized import NO_LABEL
from zsp_jax.training.devices import Shards, from_all_hosts
from zsp_jax.training.logs import averages
from zsp_jax.training.loop import Schedule, Task, Trained, train
from zsp_jax.training.optimizer import adamw, linear_schedule
from zsp_jax.training.step import LossSums

SOURCE_CONFIG = "source_config.json"  # in a run that started from a pretrained model
_DEV_BATCH = 128


@bucket_errors()
def pretrain(data: StrPath, config: PretrainConfig, output: StrPath) -> Trained:
    """Train in the folder `output`, or resume from its last checkpoint."""
    return train(*pretraining_task(PreparedCorpus(data), config, output), output)


def pretraining_task(
    corpus: PreparedCorpus, config: PretrainConfig, output: StrPath
) -> tuple[Task, Schedule]:
    shards, tokenizer, info = Shards.here(config.microbatches), corpus.tokenizer(), corpus.info
    source = _source_model(config.start_from, corpus) if config.start_from else None
    model = build_model(config, corpus, source)
    params = initial_params(model, config.seed, config.sinusoid_start)
    if source:
        params["encoder"] = source.params
        params["word_classifier"] = read_word_classifier(source.folder) or params["word_classifier"]
    if config.batch_size < shards.total:
        raise ZspError(f"a batch of {config.batch_size} cannot feed {shards.total} devices and microbatches")
    stream = Stream(corpus, tokenizer, config, shards.total)
    steps = config.steps or math.ceil(config.epochs * stream.steps_per_epoch)
    if config.warmup_steps > steps:
        message = f"the run ends at step {steps}, before the warm-up of {config.warmup_steps} steps does"
        warnings.warn(message, ZspWarning, stacklevel=2)
    rate = linear_schedule(config.learning_rate, config.warmup_steps, steps)

    identity = {
        "task": "pretrain",
        "data": {
            "sentences": info.sentences["train"],
            "max_tokens": info.max_tokens,
            "sha256": info.data_sha256,
        },
        "vocabulary": {"size": info.vocab_size, "sha256": info.vocabulary_sha256},
        "tags": info.tags,
        "model": {name: value for name, value in asdict(model.config).items() if "dropout" not in name},
        "tag_blocks": list(model.tag_blocks) if model.tags else [],
        "batch_size": config.batch_size,
    }
    task = Task(
        objective=partial(loss_sums, model),
        params=params,
        optimizer=adamw(rate, config.weight_decay, config.clip_norm, config.adam_b2, epsilon=1e-9),
        batch_at=lambda step: shards.local(stream.batch_at(step)),
        identity=identity,
        settings=asdict(config) | {"steps": steps},
        weights={"tag": config.tag_weight},
        evaluate=_dev_metrics(model, corpus, stream, shards),
        on_start=partial(_copy_export_files, corpus, source, output),
    )
    periods = (config.log_every, config.evaluate_every, config.checkpoint_every)
    return task, Schedule(steps, *periods, config.keep_checkpoints, config.seed)


def build_model(config: PretrainConfig, corpus: PreparedCorpus, source: LoadedModel | None = None) -> TagBert:
    info = corpus.info
    shape = (config.width, config.layers, config.heads, config.feed_forward, config.max_tokens)
    encoder = source.config if source else EncoderConfig(info.vocab_size, *shape)
    encoder = replace(encoder, dropout=config.dropout, attention_dropout=config.attention_dropout)
    if max(config.tag_blocks) > encoder.layers:
        raise ZspError(
            f"the tag classifier reads block {max(config.tag_blocks)}, but there are {encoder.layers}"
        )
    if info.max_tokens > encoder.max_tokens:
        raise ZspError(f"the corpus allows {info.max_tokens} tokens, but max_tokens is {encoder.max_tokens}")
    return TagBert(
        encoder, len(info.tags) if config.tag_weight else 0, config.tag_blocks, jnp.dtype(config.dtype)
    )


def _source_model(name: str, corpus: PreparedCorpus) -> LoadedModel:
    source = load_model(name)
    if vocabulary_sha256(source.tokenizer) != corpus.info.vocabulary_sha256:
        raise ZspError(f"the corpus has another vocabulary than {name}; prepare it with --tokenizer {name}")
    return source


def _copy_export_files(corpus: PreparedCorpus, source: LoadedModel | None, output: StrPath) -> None:
    """So that a run can be exported without its corpus."""
    run = locate(output)
    (run / TOKENIZER_FOLDER).mkdir(exist_ok=True)
    for path in (corpus.folder / TOKENIZER_FOLDER).iterdir():
        copy_file(locate(path), run / TOKENIZER_FOLDER / path.name)
    if source:
        copy_file(locate(source.folder / "config.json"), run / SOURCE_CONFIG)


def _dev_metrics(
    model: TagBert, corpus: PreparedCorpus, stream: Stream, shards: Shards
) -> Callable[[Params], dict[str, float]]:
    """Words are predicted under one fixed mask. Tags are predicted from unmasked text, and UNK is wrong."""
    dev, rng = corpus.read("dev"), np.random.default_rng(0)
    parts = [dev.take(batch) for batch in balanced_batches(dev.lengths, _DEV_BATCH, rng)]
    masks = [stream.masker(part, rng) for part in parts]
    shape = RowShape.plan([part.lengths for part in parts], 1, row_tokens=128)
    word_slots = round_up(max(masked.sum() for _, masked in masks))
    tag_slots = round_up(max((part.labels > UNKNOWN_TAG).sum() for part in parts))
    words = int((dev.labels != NO_LABEL).sum())

    @jax.jit
    def sums_of(params: Params, masked: Batch, plain: Batch) -> dict[str, LossSums]:
        return loss_sums(model, params, plain) | {"word": loss_sums(model, params, masked)["word"]}

    def part_sums(params: Params, number: int) -> dict[str, LossSums]:
        part, (ids, masked) = parts[number], masks[number]
        packed = pack(part, shape)
        tags = packed.targets(part.labels > UNKNOWN_TAG, part.labels, tag_slots)
        plain = Batch(packed.rows, packed.targets(masked, part.ids, word_slots), tags)
        both = plain._replace(rows=pack(replace(part, ids=ids), shape).rows), plain
        return sums_of(params, *jax.tree.map(lambda x: x[0], both))

    def evaluate(params: Params) -> dict[str, float]:
        total = {name: LossSums(0.0, 0.0, 0.0) for name in ("word", "tag")[: 2 if model.tags else 1]}
        for number in range(shards.host, len(parts), shards.hosts):
            total = jax.tree.map(lambda a, b: a + float(b), total, part_sums(params, number))
        total = jax.tree.map(np.sum, from_all_hosts(total))
        metrics = averages(total)
        if model.tags:
            metrics["tag_accuracy"] = 100 * total["tag"].correct / words
        if model.tags and len(model.tag_blocks) > 1:
            shares = jax.nn.softmax(params["tag_classifier"]["block_weights"]).tolist()
            metrics |= {f"block_{n}_share": share for n, share in zip(model.tag_blocks, shares, strict=True)}
        return metrics

    return evaluate
