"""Fine-tune an encoder as a tagger. The defaults are the tagBERT paper's (section 4)."""

import hashlib
import json
import math
import os
import re
import statistics
import warnings
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from zsp_jax.errors import InputError, ZspError, ZspWarning
from zsp_jax.files.buckets import locate
from zsp_jax.files.outputs import output_folder
from zsp_jax.files.reading import StrPath
from zsp_jax.files.versioned import write_json
from zsp_jax.files.writing import whole_folder
from zsp_jax.models.config import DTYPES, DType
from zsp_jax.models.finite import check_finite_weights
from zsp_jax.models.flops import TRAINING_PASSES, block_flops
from zsp_jax.models.huggingface import export
from zsp_jax.models.huggingface.export import TAGGER_FILE, TAGGER_VERSION
from zsp_jax.models.huggingface.loading import LoadedModel, load_model
from zsp_jax.models.huggingface.weights import Params
from zsp_jax.pretraining.corpus.vocabulary import count_tags, tag_numbers
from zsp_jax.tagging.scores import Scores, entity_scores, word_scores
from zsp_jax.tagging.splits import TASKS, TaggedSplits, TaggingTask
from zsp_jax.tagging.tagger import WINDOW_TOKENS, Tagger, TaggerModel
from zsp_jax.tokens.packing import balanced_batches, round_up
from zsp_jax.tokens.rows import Rows, RowShape, Targets, pack
from zsp_jax.tokens.tokenized import NO_LABEL, TokenizedSentences, encode
from zsp_jax.training.devices import Shards, wait_for_all_hosts
from zsp_jax.training.folders import claimed
from zsp_jax.training.hardware import row_multiple
from zsp_jax.training.limits import check_range
from zsp_jax.training.loop import train
from zsp_jax.training.optimizer import adamw, linear_schedule
from zsp_jax.training.settings import (
    as_json,
    differences,
    field_defaults,
    read_description,
    resolve_settings,
    with_defaults,
)
from zsp_jax.training.step import LossSums, cross_entropy
from zsp_jax.training.task import Schedule, Task, Work
from zsp_jax.treebanks.tagged import TaggedSentence

RESULTS_FILE = "results.json"
_RUNS = "runs"


@dataclass(frozen=True)
class FinetuneConfig:
    task: TaggingTask
    epochs: float = 10.0
    batch_size: int = 32
    learning_rate: float = 3e-5
    decay: bool = False  # warm the rate up over a tenth of the steps, then lower it to zero
    freeze: int | None = None  # leave the embeddings and this many blocks as they are
    strict: bool = False  # see `scores.entity_scores`
    max_tokens: int = WINDOW_TOKENS
    seeds: Sequence[int] = (0,)
    dtype: DType = "float32"
    microbatches: int = 1

    def __post_init__(self) -> None:
        for name, choices in (("task", TASKS), ("dtype", DTYPES)):
            if getattr(self, name) not in choices:
                raise ZspError(f"{name} must be one of {', '.join(choices)}, not {getattr(self, name)!r}")
        for name in ("epochs", "batch_size", "learning_rate", "microbatches", "max_tokens"):
            check_range(name, getattr(self, name))
        check_range("freeze", self.freeze or 0, may_be_zero=True)
        check_range("seeds", len(self.seeds))
        for seed in self.seeds:
            check_range("seed", seed, may_be_zero=True)
        if self.max_tokens < 8:
            raise ZspError(f"max_tokens must be at least 8, not {self.max_tokens}")

    @property
    def metric(self) -> str:
        return "f1" if self.task == "ner" else "accuracy"


class TaggingBatch(NamedTuple):
    rows: Rows
    tags: Targets


class _SeedRun(NamedTuple):
    """What training with one seed gave."""

    seed: int
    step: int
    dev_score: float
    tagger: Tagger
    predicted: list[list[str]]  # for the test sentences
    test: Scores


def finetune(model: StrPath, splits: TaggedSplits, config: FinetuneConfig, output: StrPath) -> dict[str, Any]:
    """Train once a seed, select each run's epoch on dev, and score it on test. The same call resumes.

    `output` gets the model of the seed that is best on dev, its test predictions and the returned results.
    """
    folder = output_folder(output, f"{_RUNS}/seed-*")
    source = load_model(os.fspath(model))
    if folder == source.folder.resolve():
        raise ZspError(f"{output} holds the model to start from; write to another folder")
    export.check_exportable(source.config, source.folder)
    check_finite_weights(source.params, model)
    _warn_of_strictness(splits, config)
    runs: list[dict[str, Any]] = []
    best = None  # only this run's weights are kept in memory
    for seed in config.seeds:
        run = _train_seed(source, splits, config, seed, folder)
        runs.append(
            {"seed": seed, "step": run.step, "dev_score": run.dev_score, "test_score": run.test.total.f1}
        )
        if best is None or run.dev_score > best.dev_score:
            best = run

    assert best is not None
    results = _results(config, runs, best)
    if jax.process_index() == 0:
        _save(folder, source, best.tagger, results, splits.test, best.predicted)
    wait_for_all_hosts()  # a host that left early would take the others down
    return results


def finetuning_config(output: StrPath, task: TaggingTask, given: dict[str, Any]) -> FinetuneConfig:
    """Return the `given` settings, with the others taken from the run in `output` if there is one."""
    checkpoints = sorted(Path(output).expanduser().glob(f"{_RUNS}/seed-*/checkpoints/*"))
    run = checkpoints[0].parents[1] if checkpoints else None
    return resolve_settings(run, FinetuneConfig(task), {"task": task, **given})


def _train_seed(
    source: LoadedModel, splits: TaggedSplits, config: FinetuneConfig, seed: int, folder: Path
) -> _SeedRun:
    task, schedule, tagger = finetuning_task(source, splits, config, seed)
    _check_other_seeds(folder, task)
    trained = train(task, schedule, folder / _RUNS / f"seed-{seed}")
    tagger = tagger.with_params(jax.device_put(trained.params))
    predicted, scores = _score(tagger, splits.test, config)
    return _SeedRun(seed, trained.step, trained.dev[config.metric], tagger, predicted, scores)


def _results(config: FinetuneConfig, runs: list[dict[str, Any]], best: _SeedRun) -> dict[str, Any]:
    tests = [run["test_score"] for run in runs]
    return {
        "task": config.task,
        "metric": config.metric,
        "test_score": statistics.mean(tests),
        "test_spread": statistics.stdev(tests) if len(tests) > 1 else None,
        "dev_score": statistics.mean(run["dev_score"] for run in runs),
        "test_words": sum(len(tags) for tags in best.predicted),
        "runs": runs,
        "saved_seed": best.seed,
        "by_class": {
            name: {"precision": c.precision, "recall": c.recall, "f1": c.f1, "gold": c.gold}
            for name, c in best.test.by_class.items()
        },
        "settings": asdict(config),
    }


def finetuning_task(
    source: LoadedModel, splits: TaggedSplits, config: FinetuneConfig, seed: int
) -> tuple[Task, Schedule, Tagger]:
    shards, layers = Shards.here(config.microbatches), source.config.layers
    if (config.freeze or 0) > layers:
        raise ZspError(f"cannot freeze {config.freeze} blocks of a model that has {layers}")
    counts = count_tags(splits.train)
    tags = sorted(counts, key=lambda tag: (-counts[tag], tag))
    model = TaggerModel(source.config, len(tags), (layers,), jnp.dtype(config.dtype))
    kernel = 0.02 * np.random.default_rng(seed).standard_normal((source.config.width, len(tags)), np.float32)
    classifier = {"output": {"kernel": kernel, "bias": np.zeros(len(tags), np.float32)}}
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
        _, scores = _score(tagger.with_params(params), splits.dev, config)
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
        identity=_identity(source, splits, config),
        settings={"epochs": config.epochs, "microbatches": config.microbatches},
        defaults=field_defaults(FinetuneConfig) | {"model": field_defaults(type(source.config))},
        is_frozen=lambda path: _is_frozen(path, config.freeze),
        evaluate=evaluate,
        select=config.metric,
        learning_rate=rate,
        work_at=work_at,
    )
    every = batches.per_epoch
    return task, Schedule(steps, 100, every, every, keep_checkpoints=1, seed=seed), tagger


def _identity(source: LoadedModel, splits: TaggedSplits, config: FinetuneConfig) -> dict[str, Any]:
    """A finished run cannot answer for another learning rate, so nearly every setting belongs to it."""
    settings = asdict(config)
    for extensible in ("seeds", "epochs", "microbatches"):
        del settings[extensible]
    return {
        "model": {**asdict(source.config), "weights": _fingerprint(jax.tree.leaves(source.params))},
        "data": {"train": _data_sha256(splits.train), "dev": _data_sha256(splits.dev)},
        **settings,
        "epochs_of_decay": config.epochs if config.decay else None,
    }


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


def _score(
    tagger: Tagger, sentences: list[TaggedSentence], config: FinetuneConfig
) -> tuple[list[list[str]], Scores]:
    predicted = list(tagger.tag_all(sentence.words for sentence in sentences))
    gold = [sentence.tags for sentence in sentences]
    if config.task == "ner":
        return predicted, entity_scores(gold, predicted, config.strict)
    return predicted, word_scores(gold, predicted)


def _check_other_seeds(folder: Path, task: Task) -> None:
    """A new seed must not put another kind of model in the place of the one in `folder`."""
    identity = as_json(task.identity)
    for run in {path.parents[1] for path in folder.glob(f"{_RUNS}/seed-*/checkpoints/*")}:
        saved = read_description(locate(run))
        if saved is None:
            continue
        saved["identity"].pop("seed", None)
        if changes := differences(with_defaults(saved["identity"], identity, task.defaults), identity):
            raise InputError(folder, None, f"holds another run: {'; '.join(changes)}. Choose a new folder")


def _warn_of_strictness(splits: TaggedSplits, config: FinetuneConfig) -> None:
    if config.strict and config.task != "ner":
        raise ZspError("strict scoring is for entities only")
    if config.strict:
        tags = [sentence.tags for sentence in splits.test]
        lost = entity_scores(tags, tags).total.gold - entity_scores(tags, tags, strict=True).total.gold
        if lost:
            message = (
                f"strict scoring ignores {lost} gold test entities that are not well formed; is this IOB1?"
            )
            warnings.warn(message, ZspWarning, stacklevel=3)


def _sha256(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


def _data_sha256(sentences: list[TaggedSentence]) -> str:
    return _sha256(repr([(sentence.words, sentence.tags) for sentence in sentences]).encode())


def _fingerprint(weights: list[Array]) -> str:
    """From the start of each array, which any training would have changed."""
    return _sha256(b"".join(np.asarray(weight).ravel()[:1024].tobytes() for weight in weights))


def _save(
    output: Path,
    source: LoadedModel,
    tagger: Tagger,
    results: dict[str, Any],
    test: list[TaggedSentence],
    predicted: list[list[str]],
) -> None:
    source_settings = json.loads((source.folder / "config.json").read_bytes())
    settings = export.for_task(source_settings, "TokenClassification")
    settings["id2label"] = dict(enumerate(tagger.tags))
    settings["label2id"] = {tag: number for number, tag in enumerate(tagger.tags)}
    classifier = export.linear_tensors("classifier", tagger.params["tag_classifier"]["output"])
    with claimed(output), whole_folder(output, RESULTS_FILE) as draft:
        export.write_model(draft, settings, tagger.params["encoder"], source.tokenizer, classifier)
        write_json(locate(draft / TAGGER_FILE), TAGGER_VERSION, {"max_tokens": tagger.max_tokens})
        write_json(locate(draft / RESULTS_FILE), 1, results)
        with open(draft / "test_predictions.tsv", "w", encoding="utf-8") as stream:
            for sentence, tags in zip(test, predicted, strict=True):
                for row in zip(sentence.words, sentence.tags, tags, strict=True):
                    stream.write("\t".join(row) + "\n")
                stream.write("\n")
