"""Pretrain tagBERT on prepared corpora."""

import json
from collections.abc import Callable, Mapping
from dataclasses import asdict, replace
from functools import cached_property, partial
from typing import Any

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array

from zsp_jax.errors import InputError, ZspError
from zsp_jax.files.buckets import bucket_errors, is_remote, locate, write_text
from zsp_jax.files.reading import StrPath
from zsp_jax.models.attention import LONGEST_DENSE_ROW, SPLASH_MULTIPLE
from zsp_jax.models.config import AttentionKernel, EncoderConfig
from zsp_jax.models.flops import TRAINING_PASSES, block_flops
from zsp_jax.models.huggingface.weights import Params
from zsp_jax.pairs.during_training import pair_accuracy
from zsp_jax.pretraining import architecture
from zsp_jax.pretraining.config import OPTIMIZER_SETTINGS, SHAPE_SETTINGS, PretrainConfig
from zsp_jax.pretraining.corpus.mixture import Corpus, Data, open_corpus
from zsp_jax.pretraining.corpus.storage import TOKENIZER_FOLDER
from zsp_jax.pretraining.dev import DevScorer
from zsp_jax.pretraining.origin import Origin, load_origin
from zsp_jax.pretraining.stream import Stream, TagBertBatch
from zsp_jax.pretraining.tagbert import TagBert, initial_params, is_block_weight
from zsp_jax.training.devices import Shards
from zsp_jax.training.folders import copy_folder
from zsp_jax.training.guards import RUN_ENTRIES, SOURCE_CONFIG
from zsp_jax.training.hardware import row_multiple
from zsp_jax.training.loop import describe, train
from zsp_jax.training.optimizer import adamw, linear_schedule, wsd_schedule
from zsp_jax.training.run_folder import RunFolder, claim_run, conflict_with
from zsp_jax.training.settings import (
    RUN_FILE,
    field_defaults,
    last_step,
    read_description,
    saved_settings,
    stored_settings,
)
from zsp_jax.training.step import LossSums
from zsp_jax.training.task import Record, Schedule, Task, Trained, Work


@bucket_errors()
def pretrain(
    data: Data,
    config: PretrainConfig,
    output: StrPath,
    *,
    on_record: Callable[[Record], None] | None = None,
    profile_steps: int = 0,
    overwrite: bool = False,
) -> Trained:
    """Pretrain a model, or resume from the last checkpoint in `output`.

    Args:
        data: What `prepare` wrote: a corpus, a list of corpora, or a mapping from each corpus to its share of
            the sentences.
        config: The model's shape and the training settings.
        output: The run's folder or bucket path.
        on_record: Called on the first host with each record that is logged.
        profile_steps: Write a JAX trace of this many steps.
        overwrite: Replace another run in a local `output`, which is otherwise refused.

    Returns:
        The trained `params`, their `step`, and their `dev` scores.
    """
    if is_remote(output):
        tagbert = Pretraining(data, config, output)
        return train(tagbert.task, tagbert.schedule, output, on_record=on_record, profile_steps=profile_steps)
    corpora = list(data) if isinstance(data, Mapping | list | tuple) else [data]
    claim: dict[str, Any] = {
        "inputs": [*corpora, config.start_from],
        "overwrite": overwrite,
        "marker": RUN_FILE,
    }
    with claim_run(output, "pretraining run", work=RUN_ENTRIES, results=[], **claim) as run:
        tagbert = _begin(run, lambda: Pretraining(data, config, output))
        return train(tagbert.task, tagbert.schedule, output, on_record=on_record, profile_steps=profile_steps)


def _begin(run: RunFolder, build: Callable[[], "Pretraining"]) -> "Pretraining":
    """Build the run. If another is in its way, refuse, or set that aside and build again without it."""
    try:
        tagbert = build()
        conflict = conflict_with(run.path, describe(tagbert.task, tagbert.schedule), tagbert.task.defaults)
        step, steps = last_step(locate(run.path)), tagbert.schedule.steps
        if not conflict and step > steps:
            conflict = f"it is already at step {step}, beyond the {steps} asked for"
    except InputError as error:
        if not run.overwrite:
            raise
        conflict = error.cause
    run.begin(None, conflict, will_train=True)
    return build() if conflict else tagbert


class Pretraining:
    """The parts of a run: its `model`, and the `task` and `schedule` to change and give to `train`.

    Args:
        data: The corpus or corpora, as for `pretrain`.
        config: The model's shape and the training settings.
        output: The folder that `train` will be given. A run there supplies the settings that are left open.
        shards: Stands in for this machine's devices, to plan a run on others.
        platform: The kind of those devices, such as "tpu".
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
        self.shards = shards or Shards.here(config.microbatches)
        if config.batch_size < self.shards.total:
            raise ZspError(
                f"a batch of {config.batch_size} cannot feed {self.shards.total} devices and microbatches"
            )
        platform = platform or jax.default_backend()
        self._output = output
        self._saved = (saved_settings(output, PretrainConfig) if output else None) or {}
        self.corpus = open_corpus(data)
        self._tokenizer = self.corpus.tokenizer()
        self._origin = self._find_origin(config)
        self.model_settings = architecture.as_trained(self._origin.settings, config)
        encoder = architecture.encoder_config(self.model_settings, config.dropout)
        _check_fit(config, self.corpus, encoder)

        # With the seed of the phase before, a phase on the same corpus would repeat its first batches.
        seeded = replace(config, seed=config.seed + self._origin.steps)
        multiple = SPLASH_MULTIPLE if config.attention == "splash" else row_multiple(platform)
        self.stream = Stream(self.corpus, self._tokenizer, seeded, self.shards, multiple)
        self.config = config = self._fitted(config, self.stream.steps)
        self.model = _build_model(config, self.corpus, encoder, self.stream, platform)
        self.schedule = Schedule(
            self.stream.steps,
            config.log_every,
            config.evaluate_every,
            config.checkpoint_every,
            config.keep_checkpoints,
            config.seed,
            config.keep_every,
            config.steps_per_call,
            keep_step=self.stream.steps - config.decay_steps if config.decay_steps else 0,
        )

    @cached_property
    def task(self) -> Task:
        """The loss, weights, optimiser and batches for `train`. The weights are made on first use."""
        config, origin, rate = self.config, self._origin, self._learning_rate()
        optimizer = adamw(rate, config.weight_decay, config.clip_norm, config.adam_b2, config.adam_epsilon)
        classes: dict[str, Any] = {"tags": self.corpus.info.tags, "tag_blocks": config.tag_blocks}
        unused = SHAPE_SETTINGS if config.start_from else ()
        settings = stored_settings(config, self._output)
        fresh = initial_params(self.model, config.seed, config.sinusoid_start)
        return Task(
            objective=self._objective,
            params=origin.carried_into(fresh, **classes),
            optimizer=optimizer,
            batch_at=self.stream.batch_at,
            identity=self._identity(),
            settings={name: value for name, value in settings.items() if name not in unused},
            defaults=field_defaults(PretrainConfig) | {"model": field_defaults(type(self.model.config))},
            built_from={"optimizer": (optimizer, OPTIMIZER_SETTINGS)},
            evaluate=self._evaluation(),
            evaluates_first=True,
            on_start=self._copy_export_files,
            learning_rate=rate,
            work_at=self.work_at,
            sharding=config.sharding,
            is_gathered_late=is_block_weight,
            adapt_optimizer=partial(origin.carried_optimizer, **classes),
        )

    def work_at(self, step: int) -> Work:
        """Count the tokens and FLOPs of `step`. Classifiers count with their expected number of targets."""
        encoder, lengths = self.model.config, self.stream.lengths_at(step)
        tokens = int(lengths.sum())
        words = self.stream.words_at(step)
        masked = self.config.mask_rate * (tokens - 2 * len(lengths))
        outputs = masked * (encoder.width + encoder.vocab_size) + words * self.model.tags
        forward = encoder.layers * block_flops(encoder, lengths) + 2 * encoder.width * outputs
        return Work(tokens, TRAINING_PASSES * forward)

    def _find_origin(self, config: PretrainConfig) -> Origin:
        info, pad_id = self.corpus.info, self._tokenizer.pad_token_id
        if not config.start_from:
            return Origin(architecture.new_model_settings(config, info.vocab_size, self._tokenizer))
        if self._output and self._saved.get("start_from"):  # its own checkpoint has all the weights by now
            run = locate(self._output)
            identity = (read_description(run) or {})["identity"]
            settings = architecture.run_model_settings(run, identity, pad_id)
            return Origin(settings, steps=identity.get("earlier_steps", 0))
        return load_origin(config.start_from, info.vocabulary_sha256, pad_id)

    def _fitted(self, config: PretrainConfig, steps: int) -> PretrainConfig:
        """Settle what was left open: as the run has it already, or else to suit its length."""
        saved = self._saved
        if config.keep_checkpoints == PretrainConfig.keep_checkpoints < saved.get("keep_checkpoints", 0):
            config = replace(config, keep_checkpoints=saved["keep_checkpoints"])  # a default deletes nothing
        warmup, decay = config.warmup_steps, config.decay_steps
        if warmup is None:
            warmup = saved.get("warmup_steps", min(config.longest_warmup, steps // 10))
        if config.schedule == "wsd":
            if decay is None:
                decay = saved.get("decay_steps")
            if decay is None:
                decay = steps // 10
            if decay and warmup + decay > steps:
                raise ZspError(f"{warmup} steps of warm-up and {decay} of decay do not fit in {steps} steps")
            self._check_decay_lies_ahead(steps, decay)
        return replace(config, warmup_steps=warmup, decay_steps=decay)

    def _check_decay_lies_ahead(self, steps: int, decay: int) -> None:
        """A run's end may move only while that changes no rate that it has used."""
        before = self._saved.get("steps", steps)
        start = min(before, steps) - decay
        if self._output and decay and before != steps and last_step(locate(self._output)) > start:
            cause = (
                f"its length cannot change from {before} to {steps} after step {start}, where decay begins"
            )
            advice = f"Start a new phase from one of {self._output}/checkpoints, with start_from"
            raise InputError(self._output, None, f"{cause}. {advice}")

    def _learning_rate(self) -> optax.Schedule:
        config = self.config
        plan = (config.learning_rate, config.warmup_steps or 0, self.schedule.steps)
        if config.schedule == "wsd":
            return wsd_schedule(*plan, config.decay_steps or 0, config.decay_shape)
        return linear_schedule(*plan)

    def _objective(self, params: Params, batch: TagBertBatch, key: Array) -> dict[str, LossSums]:
        return self.model.forward(params, batch, key).losses

    def _evaluation(self) -> Callable[[Params], dict[str, float]]:
        config = self.config
        score_dev = DevScorer(self.model, self.corpus.read("dev"), self.stream, config.sharding)
        encoder, tokenizer = self.model.config, self.corpus.folder / TOKENIZER_FOLDER
        others: dict[str, Callable[[Params], Any]] = {}
        if config.parse_gold:
            from zsp_jax.pretraining.parse_f1 import parse_f1  # most runs can do without the parser

            score_trees = parse_f1(config, encoder, tokenizer)
            others["parse_f1"] = lambda params: score_trees(params["encoder"])
        if config.pairs:
            others["pair_accuracy"] = pair_accuracy(config.pairs, encoder, tokenizer, config.dtype)

        def evaluate(params: Params) -> dict[str, float]:
            return score_dev(params) | {name: float(score(params)) for name, score in others.items()}

        return evaluate

    def _identity(self) -> dict[str, Any]:
        info, model = self.corpus.info, self.model
        shape = {name: value for name, value in asdict(model.config).items() if "dropout" not in name}
        if shape.pop("frequencies", None):  # their last digits depend on the processor
            shape["rope"] = self.model_settings["rope_parameters"]
        return {
            "task": "pretrain",
            "data": {
                "sentences": info.sentences["train"],
                "max_tokens": info.max_tokens,
                "sha256": info.data_sha256,
            },
            "vocabulary": {"size": info.vocab_size, "sha256": info.vocabulary_sha256},
            "tags": info.tags,
            "model": shape,
            "tag_blocks": list(model.tag_blocks) if model.tags else [],
            "batch_size": self.config.batch_size,
            **({"earlier_steps": self._origin.steps} if self._origin.steps else {}),
        }

    def _copy_export_files(self) -> None:
        """So that a run can be exported without its corpus, or the model that it started from."""
        if not self._output:
            return
        run = locate(self._output)
        copy_folder(locate(self.corpus.folder / TOKENIZER_FOLDER), run / TOKENIZER_FOLDER)
        write_text(run / SOURCE_CONFIG, json.dumps(self.model_settings, indent=2))


def _check_fit(config: PretrainConfig, corpus: Corpus, encoder: EncoderConfig) -> None:
    highest, longest = max(config.tag_blocks), corpus.info.longest
    if highest > encoder.layers:
        raise ZspError(f"the tag classifier reads block {highest}, but there are {encoder.layers}")
    if longest > encoder.max_tokens:
        raise ZspError(
            f"the corpus has sentences or documents of {longest} tokens, but the model reads "
            f"{encoder.max_tokens}; prepare it with a lower token limit, or raise a new model's max_tokens"
        )


def _build_model(
    config: PretrainConfig, corpus: Corpus, encoder: EncoderConfig, stream: Stream, platform: str
) -> TagBert:
    info, row_tokens = corpus.info, stream.template.shape.tokens
    tags = len(info.tags) if config.tag_weight and len(info.tags) > 1 else 0  # the first is UNK
    scan = platform == "tpu" if config.blocks == "auto" else config.blocks == "scan"
    attention: AttentionKernel = config.attention
    splash_pays = platform == "tpu" and row_tokens > LONGEST_DENSE_ROW and not config.attention_dropout
    if attention == "auto" and splash_pays:
        attention = "splash"
    # An accelerator's batches are large, so they have few spare slots, and a GPU would wait at the branch.
    usual = stream.usual_targets if platform == "cpu" else None
    dtype = jnp.dtype(config.dtype)
    return TagBert(encoder, tags, config.tag_blocks, dtype, scan, config.remat, attention, usual)
