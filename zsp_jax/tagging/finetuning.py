"""Fine-tune an encoder as a tagger with each seed, and keep the model that is best on dev."""

import json
import os
import statistics
import sys
import warnings
from dataclasses import asdict, replace
from functools import partial
from itertools import combinations
from pathlib import Path
from typing import Any, NamedTuple

import jax

from zsp_jax.errors import InputError, ZspError, ZspWarning
from zsp_jax.files.buckets import locate
from zsp_jax.files.outputs import Paths
from zsp_jax.files.reading import StrPath
from zsp_jax.files.spreadsheets import table_text
from zsp_jax.files.terminal import write_safely
from zsp_jax.files.versioned import read_json, write_json
from zsp_jax.held_out import sentence_key
from zsp_jax.models.finite import check_finite_weights
from zsp_jax.models.huggingface import export
from zsp_jax.models.huggingface.export import TAGGER_FILE, TAGGER_VERSION
from zsp_jax.models.huggingface.loading import LoadedModel, load_model
from zsp_jax.pretraining.corpus.vocabulary import count_tags
from zsp_jax.tagging.config import FinetuneConfig
from zsp_jax.tagging.scores import Scores, entity_scores
from zsp_jax.tagging.splits import TaggedSplits, TaggingTask, keep_apart
from zsp_jax.tagging.tagger import Tagger
from zsp_jax.tagging.task import (
    data_sha256,
    finetuning_task,
    run_defaults,
    run_identity,
    score_tagger,
    truncated,
)
from zsp_jax.training.loop import train
from zsp_jax.training.run_folder import RunFolder, claim_run, conflict_with, saved_steps
from zsp_jax.training.settings import RUN_FILE, read_description, settings_for_run
from zsp_jax.treebanks.tagged import TaggedSentence

RESULTS_FILE = "results.json"
_RESULTS_VERSION = 1
_PREDICTIONS_FILE = "test_predictions.tsv"
_RESULTS = (RESULTS_FILE, _PREDICTIONS_FILE, TAGGER_FILE, "config.json", "model.safetensors", "tokenizer*")
_RUNS = "runs"
_OVERLAP_NOTES = {
    "held_out_dropped": "left out {:,} training sentences that are also in dev or test",
    "dev_dropped": "left out {:,} dev sentences that are also in test",
    "dev_from_train": "set {:,} training sentences aside as dev, since no other dev sentence was left",
}


class _SeedRun(NamedTuple):
    """What training with one seed gave."""

    seed: int
    step: int
    dev_score: float
    tagger: Tagger
    predicted: list[list[str]]  # for the test sentences
    test: Scores


def finetune(
    model: StrPath,
    splits: TaggedSplits,
    config: FinetuneConfig,
    output: StrPath,
    *,
    inputs: Paths = (),
    overwrite: bool = False,
) -> dict[str, Any]:
    """Fine-tune an encoder as a tagger, once for each seed, and score it. The same call resumes.

    Dev and test sentences are dropped from training, and test sentences from dev. Seeds that `output`
    already holds count too.

    Args:
        model: The pretrained encoder's name or folder.
        splits: The sentences.
        config: The task and the settings.
        output: Gets the model of the seed that is best on dev, its test predictions and the returned results.
        inputs: The files that `splits` came from, which are then never replaced.
        overwrite: Replace a run of other data or settings, and files that were edited.

    Returns:
        The test scores of each seed, at the epoch that was best on dev, as `zsp finetune --json` prints them.
    """
    _check_scorable(splits, config)
    with claim_run(
        output,
        "fine-tuning run",
        work=[_RUNS],
        results=_RESULTS,
        marker=f"{_RUNS}/seed-*/{RUN_FILE}",
        inputs=[model, *inputs],
        overwrite=overwrite,
    ) as folder:
        source = load_model(os.fspath(model))
        export.check_exportable(source.config, source.folder)
        check_finite_weights(source.params, model)
        splits, overlap = _without_held_out(splits, folder.path)
        test_words = sum(len(sentence.words) for sentence in splits.test)
        if config.truncate:
            splits = TaggedSplits(*(truncated(part, source, config.max_tokens) for part in splits))
        _check_scorable(splits, config)  # dev may have lost its entities
        config = _begin(folder, source, splits, config)
        _describe(splits.train, overlap)

        runs: list[dict[str, Any]] = []
        best = None  # only this run's weights are kept in memory
        for seed in config.seeds:
            run = _train_seed(source, splits, config, seed, folder.path, drops_held_out=bool(overlap))
            runs.append(
                {"seed": seed, "step": run.step, "dev_score": run.dev_score, "test_score": run.test.total.f1}
            )
            if best is None or run.dev_score > best.dev_score:
                best = run

        assert best is not None
        results = _results(config, runs, best) | overlap
        results["test_words_cut"] = test_words - results["test_words"]
        folder.publish(partial(_write_results, source, best, results, splits.test))
    return results


def finetuning_config(
    output: StrPath, task: TaggingTask, given: dict[str, Any], overwrite: bool = False
) -> FinetuneConfig:
    """Return the `given` settings, with the others taken from the run in `output` if there is one.

    Settings that conflict with that run are refused, or with `overwrite` are those of a new run.
    """
    run = next(iter(_seed_folders(Path(output).expanduser()).values()), None)
    return settings_for_run(run, FinetuneConfig(task), {"task": task, **given}, None, overwrite)


def _seed_folders(folder: Path) -> dict[int, Path]:
    """Find the seeds that have a checkpoint."""
    runs = {run.name.removeprefix("seed-"): run for run in sorted(folder.glob(f"{_RUNS}/seed-*"))}
    return {int(seed): run for seed, run in runs.items() if seed.isdigit() and saved_steps(run)}


def _without_held_out(splits: TaggedSplits, folder: Path) -> tuple[TaggedSplits, dict[str, int]]:
    """Keep the splits apart, and count what that took. There are no counts if an old run must keep all."""
    if _began_on(splits.train, folder):
        keys = [{sentence_key(sentence.words) for sentence in split} for split in splits]
        if any(first & second for first, second in combinations(keys, 2)):
            message = (
                "this run began in a release that let train, dev and test share sentences, and goes on as "
                "it began; a run in a new folder keeps them apart"
            )
            warnings.warn(message, ZspWarning, stacklevel=3)
            return splits, {}
    splits, overlap = keep_apart(splits)
    if len(count_tags(splits.train)) < 2:
        raise ZspError("without the dev and test sentences, all training words have the same label")
    return splits, overlap


def _began_on(sentences: list[TaggedSentence], folder: Path) -> bool:
    """Say whether an earlier release, which dropped nothing, began to train on exactly these sentences."""
    for run in _seed_folders(folder).values():
        saved = read_description(locate(run)) or {}
        if saved and saved["identity"].get("data", {}).get("train") == data_sha256(sentences):
            return not saved["settings"].get("drops_held_out")
    return False


def _begin(
    folder: RunFolder, source: LoadedModel, splits: TaggedSplits, config: FinetuneConfig
) -> FinetuneConfig:
    """Check the folder against this run, and return the config with the folder's earlier seeds added."""
    identity, runs = run_identity(source, splits, config), _seed_folders(folder.path)
    conflicts = [
        conflict_with(run, {"identity": identity | {"seed": seed}, "settings": {}}, run_defaults(source))
        for seed, run in runs.items()
    ]
    conflict = next(filter(None, conflicts), None)
    finished_seeds, finished_epochs = _finished(folder.path)
    if not conflict and config.epochs < finished_epochs:
        conflict = f"this run has finished {finished_epochs:g} epochs, more than {config.epochs:g}"
    if not conflict:
        earlier = runs if folder.overwrite else [*runs, *finished_seeds]
        config = replace(config, seeds=tuple(sorted({*config.seeds, *earlier})))
    will_train = config.epochs > finished_epochs or set(config.seeds) != set(finished_seeds)
    # A later release may add fields to the model's config, so its weights stand for it.
    recipe = identity | {"model": identity["model"]["weights"], "test": data_sha256(splits.test)}
    folder.begin(recipe, conflict, will_train)
    return config


def _finished(folder: Path) -> tuple[list[int], float]:
    """Read the seeds and epochs of the finished model, which outlast their checkpoints."""
    try:
        results = read_json(locate(folder / RESULTS_FILE), _RESULTS_VERSION)
        return [int(run["seed"]) for run in results["runs"]], float(results["settings"]["epochs"])
    except (OSError, InputError, LookupError, TypeError, ValueError):
        return [], 0  # the folder's guard deals with a file that is not ours


def _describe(sentences: list[TaggedSentence], overlap: dict[str, int]) -> None:
    """Show the first words with their tags, so that a wrong column is seen at once."""
    pairs = ", ".join(
        f"{word} {tag}" for word, tag in zip(sentences[0].words[:5], sentences[0].tags, strict=False)
    )
    if jax.process_index() == 0:
        write_safely(sys.stderr, f"{len(sentences):,} training sentences, beginning: {pairs[:300]}\n")
        for name, count in overlap.items():
            if count:
                print(_OVERLAP_NOTES[name].format(count), file=sys.stderr)


def _train_seed(
    source: LoadedModel,
    splits: TaggedSplits,
    config: FinetuneConfig,
    seed: int,
    folder: Path,
    drops_held_out: bool,
) -> _SeedRun:
    task, schedule, tagger = finetuning_task(source, splits, config, seed)
    task = replace(task, settings={**task.settings, "drops_held_out": drops_held_out})
    trained = train(task, schedule, folder / _RUNS / f"seed-{seed}")
    tagger = tagger.with_params(jax.device_put(trained.params))
    predicted, scores = score_tagger(tagger, splits.test, config)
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


def _check_scorable(splits: TaggedSplits, config: FinetuneConfig) -> None:
    """Refuse dev or test sentences whose score would say nothing about the model."""
    if config.task != "ner":
        if config.strict:
            raise ZspError("strict scoring is for entities only")
        return
    for name, sentences in (("dev", splits.dev), ("test", splits.test)):
        tags = [sentence.tags for sentence in sentences]
        entities = entity_scores(tags, tags).total.gold
        scored = entity_scores(tags, tags, config.strict).total.gold
        if not entities:
            raise ZspError(f"the {name} sentences have no entities, so every model would get an F1 of 0")
        if scored < entities / 2:
            raise ZspError(
                f"strict scoring would ignore {entities - scored:,} of the {entities:,} {name} entities, "
                "which are not IOB2 or IOBES; score IOB1 labels without strict=True"
            )


def _write_results(
    source: LoadedModel, best: _SeedRun, results: dict[str, Any], test: list[TaggedSentence], folder: Path
) -> None:
    tagger = best.tagger
    source_settings = json.loads((source.folder / "config.json").read_bytes())
    settings = export.for_task(source_settings, "TokenClassification")
    settings["id2label"] = dict(enumerate(tagger.tags))
    settings["label2id"] = {tag: number for number, tag in enumerate(tagger.tags)}
    layers = dict(tagger.params["tag_classifier"])
    classifier = export.linear_tensors("classifier", layers.pop("output"))
    if layers:  # ModernBERT's transformation
        classifier |= export.word_classifier_tensors(layers, settings["model_type"])
    export.write_model(folder, settings, tagger.params["encoder"], source.tokenizer, classifier)
    write_json(locate(folder / TAGGER_FILE), TAGGER_VERSION, {"max_tokens": tagger.max_tokens})
    write_json(locate(folder / RESULTS_FILE), _RESULTS_VERSION, results)
    with open(folder / _PREDICTIONS_FILE, "w", encoding="utf-8") as stream:
        for sentence, tags in zip(test, best.predicted, strict=True):
            stream.write(table_text(zip(sentence.words, sentence.tags, tags, strict=True), "tsv") + "\n")
