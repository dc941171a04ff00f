"""Pretrain tagBERT on prepared corpora."""

import warnings
from collections.abc import Callable
from dataclasses import asdict, replace
from functools import cached_property
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array

from zsp_jax.errors import ZspError, ZspWarning
from zsp_jax.files.buckets import bucket_errors, copy_file, locate
from zsp_jax.files.reading import StrPath
from zsp_jax.models.config import EncoderConfig
from zsp_jax.models.finite import check_finite_weights
from zsp_jax.models.flops import TRAINING_PASSES, block_flops
from zsp_jax.models.huggingface.export import check_exportable, read_word_classifier
from zsp_jax.models.huggingface.loading import LoadedModel, load_model
from zsp_jax.models.huggingface.weights import Params
from zsp_jax.pretraining.config import PretrainConfig
from zsp_jax.pretraining.corpus.mixture import Corpus, Data, open_corpus
from zsp_jax.pretraining.corpus.storage import TOKENIZER_FOLDER, vocabulary_sha256
from zsp_jax.pretraining.dev import DevScorer
from zsp_jax.pretraining.stream import Stream, TagBertBatch
from zsp_jax.pretraining.tagbert import TagBert, initial_params
from zsp_jax.training.devices import Shards
from zsp_jax.training.folders import copy_folder
from zsp_jax.training.hardware import row_multiple
from zsp_jax.training.loop import train
from zsp_jax.training.optimizer import adamw, linear_schedule
from zsp_jax.training.settings import field_defaults, saved_settings, stored_settings
from zsp_jax.training.step import LossSums
from zsp_jax.training.task import Record, Schedule, Task, Trained, Work

SOURCE_CONFIG = "source_config.json"  # in a run that started from a pretrained model
_OPTIMIZER_SETTINGS = (
    "learning_rate",
    "warmup_steps",
    "longest_warmup",
    "weight_decay",
    "adam_b2",
    "clip_norm",
)


@bucket_errors()
def pretrain(
    data: Data,
    config: PretrainConfig,
    output: StrPath,
    *,
    on_record: Callable[[Record], None] | None = None,
    profile_steps: int = 0,
) -> Trained:
    """Train in the folder `output`, or resume from its last checkpoint. The keywords are those of `train`.

    `data` is a corpus, a list of corpora, or a mapping from each corpus to its share of the sentences.
    """
    tagbert = Pretraining(data, config, output)
    return train(tagbert.task, tagbert.schedule, output, on_record=on_record, profile_steps=profile_steps)


class Pretraining:
    """The parts of a run: its `model`, and the `task` and `schedule` to change and give to `train`.

    `shards` and `platform` stand in for this machine's devices, to plan a run on others.
    """

    def __init__(
        self,
        data: Data,
        config: PretrainConfig,
        output: StrPath | None = None,
        *,
        shards: Shards | None = None,
        platform: str | None = None,
    ) -> None:
        saved = (saved_settings(output, PretrainConfig) if output else None) or {}
        if config.keep_checkpoints == PretrainConfig.keep_checkpoints < saved.get("keep_checkpoints", 0):
            config = replace(config, keep_checkpoints=saved["keep_checkpoints"])  # a default deletes nothing
        self.shards = shards or Shards.here(config.microbatches)
        if config.batch_size < self.shards.total:
            raise ZspError(
                f"a batch of {config.batch_size} cannot feed {self.shards.total} devices and microbatches"
            )
        platform = platform or jax.default_backend()
        self.corpus, self._output = open_corpus(data), output
        self._tokenizer = self.corpus.tokenizer()
        self._source = _source_model(config.start_from, self.corpus) if config.start_from else None
        self.model = build_model(config, self.corpus, self._source, platform)
        self.stream = Stream(self.corpus, self._tokenizer, config, self.shards, row_multiple(platform))

        steps = self.stream.steps
        if config.warmup_steps is None:
            fitted = min(config.longest_warmup, steps // 10)
            config = replace(config, warmup_steps=saved.get("warmup_steps", fitted))
        self.config = config
        self.schedule = Schedule(
            steps,
            config.log_every,
            config.evaluate_every,
            config.checkpoint_every,
            config.keep_checkpoints,
            config.seed,
            config.keep_every,
            config.steps_per_call,
        )

    @cached_property
    def task(self) -> Task:
        config = self.config
        rate = linear_schedule(config.learning_rate, config.warmup_steps or 0, self.schedule.steps)
        optimizer = adamw(rate, config.weight_decay, config.clip_norm, config.adam_b2, epsilon=1e-9)
        return Task(
            objective=self._objective,
            params=self._initial_params(),
            optimizer=optimizer,
            batch_at=self.stream.batch_at,
            identity=self._identity(),
            settings=stored_settings(config, self._output),
            defaults=field_defaults(PretrainConfig) | {"model": field_defaults(type(self.model.config))},
            built_from={"optimizer": (optimizer, _OPTIMIZER_SETTINGS)},
            evaluate=self._evaluation(),
            on_start=self._copy_export_files,
            learning_rate=rate,
            work_at=self.work_at,
        )

    def work_at(self, step: int) -> Work:
        """The classifiers count with their expected number of targets."""
        encoder, lengths = self.model.config, self.stream.lengths_at(step)
        tokens = int(lengths.sum())
        words = self.stream.words_at(step)
        masked = self.config.mask_rate * (tokens - 2 * len(lengths))
        outputs = masked * (encoder.width + encoder.vocab_size) + words * self.model.tags
        forward = encoder.layers * block_flops(encoder, lengths) + 2 * encoder.width * outputs
        return Work(tokens, TRAINING_PASSES * forward)

    def _objective(self, params: Params, batch: TagBertBatch, key: Array) -> dict[str, LossSums]:
        return self.model.forward(params, batch, key).losses

    def _evaluation(self) -> Callable[[Params], dict[str, float]]:
        score_dev = DevScorer(self.model, self.corpus, self._tokenizer, self.config.mask_rate)
        if not self.config.parse_gold:
            return score_dev
        from zsp_jax.pretraining.parse_f1 import parse_f1  # most runs can do without importing the parser

        score_trees = parse_f1(self.config, self.model.config, self.corpus.folder / TOKENIZER_FOLDER)
        return lambda params: score_dev(params) | {"parse_f1": float(score_trees(params["encoder"]))}

    def _initial_params(self) -> Params:
        params = initial_params(self.model, self.config.seed, self.config.sinusoid_start)
        if self._source:
            params["encoder"] = self._source.params
            if word_classifier := read_word_classifier(self._source.folder):
                params["word_classifier"] = word_classifier
            else:
                message = (
                    f"{self.config.start_from} has no masked-word classifier, so a random one is trained. "
                    "The word loss starts high, and a short warm-up may harm the encoder"
                )
                warnings.warn(message, ZspWarning, stacklevel=2)
        return params

    def _identity(self) -> dict[str, Any]:
        info, model = self.corpus.info, self.model
        return {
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
            "batch_size": self.config.batch_size,
        }

    def _copy_export_files(self) -> None:
        """So that a run can be exported without its corpus."""
        if not self._output:
            return
        run = locate(self._output)
        copy_folder(locate(self.corpus.folder / TOKENIZER_FOLDER), run / TOKENIZER_FOLDER)
        if self._source:
            copy_file(locate(self._source.folder / "config.json"), run / SOURCE_CONFIG)


def build_model(
    config: PretrainConfig, corpus: Corpus, source: LoadedModel | None = None, platform: str = "cpu"
) -> TagBert:
    info = corpus.info
    shape = (config.width, config.layers, config.heads, config.feed_forward, config.max_tokens)
    encoder = source.config if source else EncoderConfig(info.vocab_size, *shape)
    encoder = replace(encoder, dropout=config.dropout, attention_dropout=config.attention_dropout)
    highest = max(config.tag_blocks)
    if highest > encoder.layers:
        raise ZspError(f"the tag classifier reads block {highest}, but there are {encoder.layers}")
    if info.longest > encoder.max_tokens:
        raise ZspError(f"the corpus allows {info.longest} tokens, but max_tokens is {encoder.max_tokens}")
    tags = len(info.tags) if config.tag_weight and len(info.tags) > 1 else 0  # the first is UNK
    scan = platform == "tpu" if config.blocks == "auto" else config.blocks == "scan"
    return TagBert(encoder, tags, config.tag_blocks, jnp.dtype(config.dtype), scan, config.remat)


def _source_model(name: str, corpus: Corpus) -> LoadedModel:
    source = load_model(name)
    check_exportable(source.config, source.folder)
    check_finite_weights(source.params, name)
    if vocabulary_sha256(source.tokenizer) != corpus.info.vocabulary_sha256:
        raise ZspError(f"the corpus has another vocabulary than {name}; prepare it with --tokenizer {name}")
    return source
