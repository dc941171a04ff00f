"""Fine-tune an encoder as a tagger. The defaults are the tagBERT paper's (section 4)."""

import hashlib
import json
import math
import os
import re
import statistics
import warnings
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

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
from zsp_jax.models.config import DTYPES
from zsp_jax.models.huggingface import export
from zsp_jax.models.huggingface.export import TAGGER_FILE, TAGGER_VERSION
from zsp_jax.models.huggingface.loading import LoadedModel, load_model
from zsp_jax.models.huggingface.weights import Params
from zsp_jax.tagging.scores import Scores, entity_scores, word_scores
from zsp_jax.tagging.splits import TASKS, TaggedSplits
from zsp_jax.tagging.tagger import WINDOW_TOKENS, Tagger, TaggerModel
from zsp_jax.tokens.packing import balanced_batches, round_up
from zsp_jax.tokens.rows import Rows, RowShape, Targets, pack
from zsp_jax.tokens.tokenized import NO_LABEL, TokenizedSentences, encode
from zsp_jax.training.devices import Shards, from_all_hosts
from zsp_jax.training.guards import differences, read_description
from zsp_jax.training.loop import Schedule, Task, train
from zsp_jax.training.optimizer import adamw, linear_schedule
from zsp_jax.training.step import LossSums, cross_entropy
from zsp_jax.treebanks.tagged import TaggedSentence

RESULTS_FILE = "results.json"
_RUNS = "runs"


@dataclass(frozen=True)
class FinetuneConfig:
    task: str
    epochs: float = 10.0
    batch_size: int = 32
    learning_rate: float = 3e-5
    decay: bool = False  # warm the rate up over a tenth of the steps, then lower it to zero
    freeze: int | None = None  # leave the embeddings and this many blocks as they are
    strict: bool = False  # see `scores.entity_scores`
    max_tokens: int = WINDOW_TOKENS
    seeds: Sequence[int] = (0,)
    dtype: str = "float32"
    microbatches: int = 1

    def __post_init__(self) -> None:
        for name, choices in (("task", TASKS), ("dtype", DTYPES)):
            if getattr(self, name) not in choices:
                raise ZspError(f"{name} must be one of {', '.join(choices)}, not {getattr(self, name)!r}")
        for name in ("epochs", "batch_size", "learning_rate", "microbatches"):
            if not 0 < getattr(self, name) < math.inf:
                raise ZspError(f"{name} must be above 0, not {getattr(self, name)}")
        if not self.seeds or min(self.seeds) < 0 or (self.freeze or 0) < 0 or self.max_tokens < 8:
            raise ZspError(
                "there must be a seed, seeds and freeze cannot be negative, and a window needs 8 tokens"
            )

    @property
    def metric(self) -> str:
        return "f1" if self.task == "ner" else "accuracy"


def finetune(model: StrPath, splits: TaggedSplits, config: FinetuneConfig, output: StrPath) -> dict[str, Any]:
    """Train once a seed, select each run's epoch on dev, and score it on test. The same call resumes.

    `output` gets the model of the seed that is best on dev, its test predictions and the returned results.
    """
    folder = output_folder(output, f"{_RUNS}/seed-*")
    source = load_model(os.fspath(model))
    if folder == source.folder.resolve():
        raise ZspError(f"{output} holds the model to start from; write to another folder")
    _warn_of_strictness(splits, config)
    runs, best = [], None
    for seed in config.seeds:
        task, schedule, tagger = finetuning_task(source, splits, config, seed)
        _check_other_seeds(folder, task)
        trained = train(task, schedule, folder / _RUNS / f"seed-{seed}")
        tagger = tagger.with_params(jax.device_put(trained.params))
        predicted, scores = _score(tagger, splits.test, config)
        dev = trained.dev[config.metric]
        runs.append({"seed": seed, "step": trained.step, "dev_score": dev, "test_score": scores.total.f1})
        if best is None or dev > best[0]:
            best = dev, seed, tagger, predicted, scores

    assert best is not None
    _, seed, tagger, predicted, scores = best
    tests = [run["test_score"] for run in runs]
    results = {
        "task": config.task,
        "metric": config.metric,
        "test_score": statistics.mean(tests),
        "test_spread": statistics.stdev(tests) if len(tests) > 1 else None,
        "dev_score": statistics.mean(run["dev_score"] for run in runs),
        "test_words": sum(map(len, predicted)),
        "runs": runs,
        "saved_seed": seed,
        "by_class": {
            name: {"precision": c.precision, "recall": c.recall, "f1": c.f1, "gold": c.gold}
            for name, c in scores.by_class.items()
        },
        "settings": asdict(config),
    }
    if jax.process_index() == 0:
        _save(folder, source, tagger, results, splits.test, predicted)
    from_all_hosts(np.int32(0))  # a host that left early would take the others down
    return results


def finetuning_task(
    source: LoadedModel, splits: TaggedSplits, config: FinetuneConfig, seed: int
) -> tuple[Task, Schedule, Tagger]:
    shards, layers = Shards.here(config.microbatches), source.config.layers
    if (config.freeze or 0) > layers:
        raise ZspError(f"cannot freeze {config.freeze} blocks of a model that has {layers}")
    counts = Counter(tag for sentence in splits.train for tag in sentence.tags)
    tags = sorted(counts, key=lambda tag: (-counts[tag], tag))
    model = TaggerModel(source.config, len(tags), (layers,), jnp.dtype(config.dtype))
    kernel = 0.02 * np.random.default_rng(seed).standard_normal((source.config.width, len(tags)), np.float32)
    classifier = {"output": {"kernel": kernel, "bias": np.zeros(len(tags), np.float32)}}
    params = {"encoder": source.params, "tag_classifier": classifier}
    tagger = Tagger(model, params, source.splitter, tags, min(config.max_tokens, source.config.max_tokens))

    tag_ids = {tag: number for number, tag in enumerate(tags)}
    labels = [[tag_ids[tag] for tag in sentence.tags] for sentence in splits.train]
    sentences = encode(source.splitter, [s.words for s in splits.train], labels, tagger.max_tokens)
    batches = _Batches(sentences, config.batch_size, shards.total, seed)
    steps = math.ceil(config.epochs * batches.per_epoch)
    rate = linear_schedule(config.learning_rate, steps // 10, steps) if config.decay else config.learning_rate

    def evaluate(params: Params) -> dict[str, float]:
        return {config.metric: _score(tagger.with_params(params), splits.dev, config)[1].total.f1}

    identity = {
        "model": {**asdict(source.config), "weights": _fingerprint(jax.tree.leaves(source.params))},
        "data": {
            name: _sha256(repr([s[:2] for s in getattr(splits, name)]).encode()) for name in ("train", "dev")
        },
        # A finished run cannot answer for another rate, so here that too is refused.
        **{
            name: value
            for name, value in asdict(config).items()
            if name not in ("seeds", "epochs", "microbatches")
        },
        "epochs_of_decay": config.epochs if config.decay else None,
    }
    task = Task(
        objective=partial(_tallies, model),
        params=params,
        optimizer=adamw(rate),
        batch_at=lambda step: shards.local(batches.at(step)),
        identity=identity,
        settings={"epochs": config.epochs},
        is_frozen=partial(_is_frozen, config.freeze),
        evaluate=evaluate,
        select=config.metric,
    )
    every = batches.per_epoch
    return task, Schedule(steps, 100, every, every, keep_checkpoints=1, seed=seed), tagger


class _Batches:
    def __init__(self, sentences: TokenizedSentences, batch_size: int, shards: int, seed: int) -> None:
        self._sentences = sentences
        self._epoch = lru_cache(1)(
            lambda n: balanced_batches(sentences.lengths, batch_size, np.random.default_rng([seed, n]))
        )
        # Every seed plans from the same sample, and so shares one compiled step.
        sample = [
            sentences.take(batch)
            for batch in balanced_batches(sentences.lengths, batch_size, np.random.default_rng(0))
        ]
        self.per_epoch = len(sample)
        self._shape = RowShape.plan([batch.lengths for batch in sample], shards, WINDOW_TOKENS)
        self._slots = round_up(self._shape.rows * self._shape.tokens)

    def at(self, step: int) -> tuple[Rows, Targets]:
        epoch, number = divmod(step, self.per_epoch)
        batch = self._sentences.take(self._epoch(epoch)[number])
        packed = pack(batch, self._shape)
        return packed.rows, packed.targets(batch.labels != NO_LABEL, batch.labels, self._slots)


def _tallies(
    model: TaggerModel, params: Params, batch: tuple[Rows, Targets], key: Array
) -> dict[str, LossSums]:
    rows, targets = batch
    logits: Any = model.apply({"params": params}, rows, targets.places, train=True, rngs={"dropout": key})
    return {"tag": cross_entropy(logits, targets.labels)}


def _is_frozen(blocks: int | None, path: str) -> bool:
    lower = re.match(r"encoder/(?:embeddings|block_(\d+))/", path)
    return blocks is not None and lower is not None and int(lower[1] or -1) < blocks


def _score(
    tagger: Tagger, gold: list[TaggedSentence], config: FinetuneConfig
) -> tuple[list[list[str]], Scores]:
    predicted, tags = list(tagger.tag_all(s.words for s in gold)), [s.tags for s in gold]
    is_ner = config.task == "ner"
    return predicted, entity_scores(tags, predicted, config.strict) if is_ner else word_scores(
        tags, predicted
    )


def _check_other_seeds(folder: Path, task: Task) -> None:
    """A new seed must not put another kind of model in the place of the one in `folder`."""
    for run in {path.parents[1] for path in folder.glob(f"{_RUNS}/seed-*/checkpoints/*")}:
        if saved := read_description(locate(run)):
            before = {name: value for name, value in saved["identity"].items() if name != "seed"}
            if changes := differences(before, json.loads(json.dumps(task.identity))):
                raise InputError(
                    folder, None, f"holds another run: {'; '.join(changes)}. Choose a new folder"
                )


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
    settings = export.for_task(
        json.loads((source.folder / "config.json").read_bytes()), "TokenClassification"
    )
    settings["id2label"] = dict(enumerate(tagger.tags))
    settings["label2id"] = {tag: number for number, tag in enumerate(tagger.tags)}
    classifier = export.linear_tensors("classifier", tagger.params["tag_classifier"]["output"])
    with whole_folder(output, RESULTS_FILE) as draft:
        export.write_model(draft, settings, tagger.params["encoder"], source.tokenizer, classifier)
        write_json(locate(draft / TAGGER_FILE), TAGGER_VERSION, {"max_tokens": tagger.max_tokens})
        write_json(locate(draft / RESULTS_FILE), 1, results)
        with open(draft / "test_predictions.tsv", "w", encoding="utf-8") as stream:
            for sentence, tags in zip(test, predicted, strict=True):
                print(
                    *map("\t".join, zip(sentence.words, sentence.tags, tags, strict=True)),
                    "",
                    sep="\n",
                    file=stream,
                )
