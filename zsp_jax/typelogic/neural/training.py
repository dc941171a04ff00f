"""Train the proof-net parser: choose its samples, run the shared loop, and save what did best."""

import json
import math
import os
import sys
from collections.abc import Iterable
from dataclasses import asdict
from pathlib import Path
from typing import Any

from zsp_jax.errors import ZspError
from zsp_jax.files.buckets import locate
from zsp_jax.files.outputs import Paths
from zsp_jax.files.reading import StrPath
from zsp_jax.files.writing import write_whole
from zsp_jax.held_out import drop_held_out
from zsp_jax.models.huggingface.loading import LoadedModel, load_model
from zsp_jax.training import loop
from zsp_jax.training.run_folder import LOOP_WORK, RunFolder, claim_run, conflict_with, recipe_of, saved_steps
from zsp_jax.training.settings import RUN_FILE, field_defaults, read_description
from zsp_jax.training.step import split
from zsp_jax.typelogic.neural.config import TrainingConfig
from zsp_jax.typelogic.neural.encoding import with_cached_states
from zsp_jax.typelogic.neural.evaluation import GoldNet, usable
from zsp_jax.typelogic.neural.frames import collect_symbols
from zsp_jax.typelogic.neural.parser import PARSER_FILES, save_parser
from zsp_jax.typelogic.neural.task import describe_run, parser_task
from zsp_jax.typelogic.samples import Sample, released_text_digest, split_samples, text_digest


def train(
    samples: Iterable[Sample],
    model: StrPath,
    folder: StrPath,
    config: TrainingConfig,
    dev: Iterable[Sample] | None = None,
    cache: StrPath | None = None,
    *,
    inputs: Paths = (),
    overwrite: bool = False,
) -> dict[str, float]:
    """Train or resume, write the parser that did best on dev to `folder`, and return its dev scores.

    Args:
        samples: What to train on. Those with the words of a held-out sample are dropped.
        model: The pretrained encoder's name or folder.
        folder: A local folder for the run and its parser.
        config: The settings.
        dev: Without it, a tenth of the source sentences each become dev.jsonl and test.jsonl in `folder`.
        cache: Where a frozen encoder's outputs are kept; by default in `folder`.
        inputs: The files that the samples came from, which are then never replaced.
        overwrite: Replace a run of other data or settings, and files that were edited.
    """
    splits = split_samples(samples) if dev is None else {"train": list(samples), "dev": list(dev)}
    with claim_run(
        folder,
        "proof-net run",
        work=LOOP_WORK,
        results=PARSER_FILES,
        marker=RUN_FILE,
        inputs=[model, *inputs],
        overwrite=overwrite,
    ) as run:
        encoder = load_model(str(model), config.encoder_layers)
        if not config.frozen_encoder and config.frozen_blocks >= encoder.config.layers:
            cause = f"frozen_blocks leaves none of the {encoder.config.layers} blocks to tune"
            raise ZspError(f"{cause}; lower it, or set frozen_encoder")
        golds, dev_golds, counts = _choose(splits, encoder, config, run.path)
        epoch = math.ceil(len(golds) / config.batch_size)
        _begin(run, describe_run(golds, dev_golds, encoder, config), config.epochs, config.epochs * epoch)
        print(*counts, sep="\n", file=sys.stderr)

        if config.frozen_encoder:
            golds, dev_golds = _with_states(golds, dev_golds, encoder, Path(cache or run.path))
        symbols = collect_symbols([gold.frame for gold in golds])
        task = parser_task(golds, dev_golds, symbols, encoder, config, epoch)
        saving = max(epoch, 200)
        schedule = loop.Schedule(
            config.epochs * epoch, 100, config.evaluate_every * epoch, saving, seed=config.seed
        )
        trained = loop.train(task, schedule, run.path)

        def write(draft: Path) -> None:
            origin = {"layers": encoder.config.layers, "fingerprint": task.identity["encoder"]}
            origin = _place_of(model, run.path) | origin
            recipe = {"encoder": origin, "data": task.identity["data"], "config": asdict(config)}
            weights = split(trained.params, task.is_frozen)[0]
            weights.pop("types", None)  # that classifier only serves training
            save_parser(draft, symbols, weights, recipe, {text_digest(gold.frame.words) for gold in golds})
            if dev is None:
                for name in ("dev", "test"):
                    with write_whole(draft / f"{name}.jsonl") as stream:
                        stream.writelines(sample.to_jsonl() for sample in splits[name])

        run.publish(write)
    return trained.dev


def _choose(
    splits: dict[str, list[Sample]], encoder: LoadedModel, config: TrainingConfig, run: Path
) -> tuple[list[GoldNet], list[GoldNet], list[str]]:
    """Return the training and dev samples in use, and a line for each that counts what is left out."""
    held_out = [*splits["dev"], *splits.get("test", ())]
    dev, dev_left_out = usable(splits["dev"], encoder, config.max_symbols)
    fresh, dropped = drop_held_out(splits["train"], held_out, lambda sample: sample.net.words)
    golds, left_out = usable(fresh, encoder, config.max_symbols)

    saved = (read_description(locate(run)) or {}).get("identity", {}).get("data")
    if saved_steps(run) and saved != describe_run(golds, dev, encoder, config)["identity"]["data"]:
        # An earlier release told sentences apart by their spacing and marks. Its runs go on as they began.
        digests = {released_text_digest(sample.net.words) for sample in held_out}
        fresh = [
            sample for sample in splits["train"] if released_text_digest(sample.net.words) not in digests
        ]
        earlier, earlier_left_out = usable(fresh, encoder, config.max_symbols)
        if saved == describe_run(earlier, dev, encoder, config)["identity"]["data"]:
            golds, left_out, dropped = earlier, earlier_left_out, len(splits["train"]) - len(fresh)

    left_out["also held out"] = dropped
    counts = []
    for name, kept, reasons in (("train", golds, left_out), ("dev", dev, dev_left_out)):
        listed = ", ".join(f"{count} {reason}" for reason, count in reasons.items() if count) or "none"
        if not kept:
            raise ZspError(f"there are no usable {name} samples; left out: {listed}")
        counts.append(f"{name}: {len(kept)} samples; left out: {listed}")
    return golds, dev, counts


def _begin(run: RunFolder, description: dict[str, dict[str, Any]], epochs: int, steps: int) -> None:
    """Check the folder against this run."""
    defaults = field_defaults(TrainingConfig)
    conflict = conflict_with(run.path, description, defaults)
    if not conflict and epochs < (finished := _finished_epochs(run.path)):
        conflict = f"this run has finished {finished} epochs, more than {epochs}"
    run.begin(recipe_of(description, defaults), conflict, will_train=steps not in saved_steps(run.path))


def _finished_epochs(run: Path) -> int:
    """Read how long the finished parser was trained, which outlasts its checkpoints."""
    try:
        return int(json.loads((run / PARSER_FILES[0]).read_bytes())["recipe"]["config"]["epochs"])
    except (OSError, LookupError, TypeError, ValueError):
        return 0  # the folder's guard deals with a file that is not ours


def _with_states(
    golds: list[GoldNet], dev: list[GoldNet], encoder: LoadedModel, cache: Path
) -> tuple[list[GoldNet], list[GoldNet]]:
    both = [*golds, *dev]
    encoded = with_cached_states(encoder, [gold.sentence for gold in both], cache)
    both = [gold._replace(sentence=sentence) for gold, sentence in zip(both, encoded, strict=True)]
    return both[: len(golds)], both[len(golds) :]


def _place_of(model: StrPath, run: Path) -> dict[str, str]:
    """A local model is found from the run's folder, so that the file names no user and moves with both."""
    if not Path(model).is_dir():
        return {"name": str(model)}
    folder = Path(model).resolve()
    return {"name": folder.name, "path": os.path.relpath(folder, run)}
