"""Tagging as a task of the shared training loop: its objective, batches and dev score."""

import hashlib
import math
import re
from dataclasses import asdict
from functools import lru_cache
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from zsp_jax.errors import ZspError
from zsp_jax.models.classifiers import token_classifier_input
from zsp_jax.models.flops import TRAINING_PASSES, block_flops
from zsp_jax.models.huggingface.export import read_word_classifier
from zsp_jax.models.huggingface.loading import LoadedModel
from zsp_jax.models.huggingface.weights import Params
from zsp_jax.pretraining.corpus.vocabulary import count_tags, tag_numbers
from zsp_jax.tagging.config import FinetuneConfig
from zsp_jax.tagging.scores import Scores, entity_scores, word_scores
from zsp_jax.tagging.splits import TaggedSplits
from zsp_jax.tagging.tagger import WINDOW_TOKENS, Tagger, TaggerModel
from zsp_jax.tokens.packing import balanced_batches, round_up
from zsp_jax.tokens.rows import Rows, RowShape, Targets, pack
from zsp_jax.tokens.subwords import NO_WORD
from zsp_jax.tokens.tokenized import NO_LABEL, TokenizedSentences, encode
from zsp_jax.training.devices import Shards
from zsp_jax.training.hardware import row_multiple
from zsp_jax.training.optimizer import adamw, linear_schedule
from zsp_jax.training.settings import (
    field_defaults,
)
from zsp_jax.training.step import LossSums, cross_entropy
from zsp_jax.training.task import Schedule, Task, Work
from zsp_jax.treebanks.tagged import TaggedSentence


class TaggingBatch(NamedTuple):
    """Packed sentences, with a target at each word's first token."""

    rows: Rows
    tags: Targets


def finetuning_task(
    source: LoadedModel, splits: TaggedSplits, config: FinetuneConfig, seed: int
) -> tuple[Task, Schedule, Tagger]:
    """Build what the loop trains for one seed, and the tagger that will take its weights."""
    shards, layers = Shards.here(config.microbatches), source.config.layers
    if (config.freeze or 0) > layers:
        raise ZspError(f"cannot freeze {config.freeze} blocks of a model that has {layers}")
    counts = count_tags(splits.train)
    tags = sorted(counts, key=lambda tag: (-counts[tag], tag))
    model = TaggerModel(
        source.config, len(tags), (layers,), jnp.dtype(config.dtype), token_classifier_input(source.config)
    )
    kernel = 0.02 * np.random.default_rng(seed).standard_normal((source.config.width, len(tags)), np.float32)
    classifier = {"output": {"kernel": kernel, "bias": np.zeros(len(tags), np.float32)}}
    if model.reads == "transformed":
        classifier |= read_word_classifier(source.folder, transform_only=True) or _new_transform(model, seed)
    params = {"encoder": source.params, "tag_classifier": classifier}
    tagger = Tagger(model, params, source.splitter, tags, min(config.max_tokens, source.config.max_tokens))

    labels = tag_numbers(splits.train, tags)
    sentences = encode(source.splitter, [s.words for s in splits.train], labels, tagger.max_tokens)
    batches = _Batches(sentences, config.batch_size, shards.total, seed)
    steps = math.ceil(config.epochs * batches.per_epoch)
    rate = linear_schedule(config.learning_rate, steps // 10, steps) if config.decay else config.learning_rate

    def objective(params: Params, batch: TaggingBatch, key: Array) -> dict[str, LossSums]:
        places, rngs = batch.tags.places, {"dropout": key}
        logits: Any = model.apply({"params": params}, batch.rows, places, train=True, rngs=rngs)
        return {"tag": cross_entropy(logits, batch.tags.labels)}

    def evaluate(params: Params) -> dict[str, float]:
        _, scores = score_tagger(tagger.with_params(params), splits.dev, config)
        return {config.metric: scores.total.f1}

    def work_at(step: int) -> Work:
        lengths, frozen = batches.sentences_at(step).lengths, config.freeze or 0
        passes = frozen + TRAINING_PASSES * (layers - frozen)  # no gradient reaches the frozen blocks
        return Work(int(lengths.sum()), passes * block_flops(source.config, lengths))

    task = Task(
        objective=objective,
        params=params,
        optimizer=adamw(rate),
        batch_at=lambda step: shards.local(batches.at(step)),
        identity=run_identity(source, splits, config),
        settings={"epochs": config.epochs, "microbatches": config.microbatches},
        defaults=run_defaults(source),
        is_frozen=lambda path: _is_frozen(path, config.freeze),
        evaluate=evaluate,
        select=config.metric,
        learning_rate=rate,
        work_at=work_at,
    )
    every = batches.per_epoch
    return task, Schedule(steps, 100, every, every, keep_checkpoints=1, seed=seed), tagger


def truncated(sentences: list[TaggedSentence], source: LoadedModel, max_tokens: int) -> list[TaggedSentence]:
    """Cut each sentence after the last word that fits `max_tokens`, special tokens included."""
    limit, kept = min(max_tokens, source.config.max_tokens), []
    for sentence, subwords in zip(
        sentences, source.splitter.split([s.words for s in sentences]), strict=True
    ):
        word_of_token = [word for word in subwords.word_index if word != NO_WORD]
        room = limit - (len(subwords.ids) - len(word_of_token))
        end = max(word_of_token[room], 1) if len(word_of_token) > room else None
        kept.append(sentence._replace(words=sentence.words[:end], tags=sentence.tags[:end]))
    return kept


def run_identity(source: LoadedModel, splits: TaggedSplits, config: FinetuneConfig) -> dict[str, Any]:
    """Describe what a resumed run may not change: the model, the data and nearly every setting."""
    settings = asdict(config)
    for extensible in ("seeds", "epochs", "microbatches"):
        del settings[extensible]
    return {
        "model": {**asdict(source.config), "weights": _fingerprint(jax.tree.leaves(source.params))},
        "data": {"train": data_sha256(splits.train), "dev": data_sha256(splits.dev)},
        **settings,
        "epochs_of_decay": config.epochs if config.decay else None,
    }


def run_defaults(source: LoadedModel) -> dict[str, Any]:
    """Give the values that a run had for the settings that are newer than it."""
    return field_defaults(FinetuneConfig) | {"model": field_defaults(type(source.config))}


def _new_transform(model: TaggerModel, seed: int) -> Params:
    """For a ModernBERT that was saved without its masked-word layer."""
    hidden = [jnp.zeros((1, 1, model.config.width))] * (model.config.layers + 1)
    params = model.classifier().init(jax.random.key(seed), hidden, jnp.zeros(1, int))["params"]
    return {name: params[name] for name in ("transform", "norm")}


class _Batches:
    """Every epoch's batches have the same sentence lengths, so one shape serves all epochs and seeds."""

    def __init__(self, sentences: TokenizedSentences, batch_size: int, shards: int, seed: int) -> None:
        self._sentences, self._batch_size, self._seed = sentences, batch_size, seed
        self._epoch = lru_cache(1)(self._shuffle)
        lengths = [sentences.lengths[batch] for batch in self._epoch(0)]
        self.per_epoch = len(lengths)
        self._shape = RowShape.plan(lengths, shards, WINDOW_TOKENS, row_multiple(jax.default_backend()))
        self._slots = round_up(self._shape.rows * self._shape.tokens)

    def sentences_at(self, step: int) -> TokenizedSentences:
        epoch, number = divmod(step, self.per_epoch)
        return self._sentences.take(self._epoch(epoch)[number])

    def at(self, step: int) -> TaggingBatch:
        batch = self.sentences_at(step)
        packed = pack(batch, self._shape)
        return TaggingBatch(packed.rows, packed.targets(batch.labels != NO_LABEL, batch.labels, self._slots))

    def _shuffle(self, epoch: int) -> list[np.ndarray]:
        rng = np.random.default_rng([self._seed, epoch])
        return balanced_batches(self._sentences.lengths, self._batch_size, rng)


def _is_frozen(path: str, blocks: int | None) -> bool:
    if blocks is None:
        return False
    if block := re.match(r"encoder/block_(\d+)/", path):
        return int(block[1]) < blocks
    return path.startswith("encoder/embeddings/")


def score_tagger(
    tagger: Tagger, sentences: list[TaggedSentence], config: FinetuneConfig
) -> tuple[list[list[str]], Scores]:
    """Tag the sentences, and return the tags with their scores."""
    predicted = list(tagger.tag_all(sentence.words for sentence in sentences))
    gold = [sentence.tags for sentence in sentences]
    if config.task == "ner":
        return predicted, entity_scores(gold, predicted, config.strict)
    return predicted, word_scores(gold, predicted)


def _sha256(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


def data_sha256(sentences: list[TaggedSentence]) -> str:
    """Return a digest of the sentences' words and tags."""
    return _sha256(repr([(sentence.words, sentence.tags) for sentence in sentences]).encode())


def _fingerprint(weights: list[Array]) -> str:
    """From the start of each array, which any training would have changed."""
    return _sha256(b"".join(np.asarray(weight).ravel()[:1024].tobytes() for weight in weights))
