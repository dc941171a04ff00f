"""`zsp finetune`: fine-tune an encoder as a tagger, and score it."""

import argparse
import json
import sys
from dataclasses import replace
from typing import Any

from zsp_jax.cli.options.hosts import add_cluster_options, training_process
from zsp_jax.cli.options.outputs import add_overwrite_option
from zsp_jax.cli.options.tagged import add_tagged_options, layout_from
from zsp_jax.errors import ZspError
from zsp_jax.files.terminal import write_safely
from zsp_jax.models.config import DTYPES
from zsp_jax.tagging.splits import TASKS, TaggedSplits, load_splits, read_splits
from zsp_jax.training.limits import check_range

_SETTINGS = (
    "epochs",
    "batch_size",
    "learning_rate",
    "decay",
    "freeze",
    "strict",
    "max_tokens",
    "truncate",
    "dtype",
    "microbatches",
)
_CLASSES_SHOWN = 20


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the arguments of `zsp finetune`."""
    parser.add_argument(
        "--model",
        required=True,
        metavar="NAME|DIR",
        help="the pretrained encoder, by its Hugging Face name or folder",
    )
    parser.add_argument("--task", required=True, choices=TASKS, help="what the tags are")
    for split in TaggedSplits._fields:
        parser.add_argument(f"--{split}", metavar="FILE", help=f"the tagged sentences of the {split} split")
    parser.add_argument("--dataset", metavar="NAME", help="instead of files: a tensorflow-datasets name")
    parser.add_argument("--data-dir", metavar="DIR", help="where tensorflow-datasets keeps its datasets")
    parser.add_argument(
        "-o",
        "--output",
        required=True,
        metavar="OUT",
        help="the folder for the tagger; a stopped run there resumes",
    )
    add_overwrite_option(parser)
    parser.add_argument("--json", action="store_true", help="print the results as JSON")
    parser.add_argument("--strict", action="store_true", default=None, help="count only well-formed entities")

    group = parser.add_argument_group("training")
    group.add_argument(
        "--epochs", type=float, metavar="N", help="passes over the training data (default: 10)"
    )
    group.add_argument("--batch-size", type=int, metavar="N", help="sentences in a step (default: 32)")
    group.add_argument("--learning-rate", type=float, metavar="X", help="the learning rate (default: 3e-5)")
    group.add_argument(
        "--decay", action="store_true", default=None, help="warm the rate up, then lower it to zero"
    )
    group.add_argument(
        "--freeze", type=int, metavar="N", help="freeze the embeddings and the N lowest blocks"
    )
    group.add_argument("--seeds", type=int, default=1, metavar="N", help="train N times, for mean and spread")
    group.add_argument("--seed", type=int, default=0, metavar="N", help="the first random seed (default: 0)")
    group.add_argument(
        "--max-tokens",
        type=int,
        metavar="N",
        help="read longer sentences in pieces of this many tokens (default: 128)",
    )
    group.add_argument(
        "--truncate",
        action="store_true",
        default=None,
        help="cut sentences at --max-tokens, as the paper does",
    )
    group.add_argument(
        "--microbatches", type=int, metavar="N", help="split each step into this many, to save memory"
    )
    group.add_argument(
        "--dtype", choices=DTYPES, help="the precision; bfloat16 is faster on accelerators (default: float32)"
    )
    add_tagged_options(parser, default_tag="the last; in CoNLL-U, UPOS for pos and otherwise XPOS")
    add_cluster_options(parser)


def run(args: argparse.Namespace) -> None:
    """Run `zsp finetune` with the parsed arguments."""
    files = [args.train, args.dev, args.test]
    if any(files) if args.dataset else not all(files):
        raise ZspError("give either --train, --dev and --test, or --dataset")
    check_range("seeds", args.seeds)
    with training_process(args, args.output):
        _finetune(args)


def _finetune(args: argparse.Namespace) -> None:
    from zsp_jax.tagging.finetuning import finetune, finetuning_config

    settings = {name: value for name in _SETTINGS if (value := vars(args)[name]) is not None}
    config = finetuning_config(args.output, args.task, settings, args.overwrite)
    config = replace(config, seeds=tuple(range(args.seed, args.seed + args.seeds)))
    if args.dataset:
        splits = load_splits(args.task, args.dataset, args.data_dir)
    else:
        splits = read_splits(args.task, args.train, args.dev, args.test, layout_from(args))
    inputs = [args.train, args.dev, args.test]
    results = finetune(args.model, splits, config, args.output, inputs=inputs, overwrite=args.overwrite)
    write_safely(sys.stdout, f"{json.dumps(results) if args.json else _report(results)}\n")


def _report(results: dict[str, Any]) -> str:
    classes = list(results["by_class"].items())
    width = max([len("class"), *(len(name) for name, _ in classes[:_CLASSES_SHOWN])])
    lines = [f"{'class':<{width}}  precision  recall      F1    gold"]
    for name, row in classes[:_CLASSES_SHOWN]:
        lines.append(
            f"{name:<{width}} {row['precision']:10.2f}{row['recall']:8.2f}{row['f1']:8.2f}{row['gold']:8,}"
        )
    if len(classes) > _CLASSES_SHOWN:
        lines.append(f"and {len(classes) - _CLASSES_SHOWN:,} rarer classes, in results.json")
    for run in results["runs"]:
        saved = " (saved, and in the table)" if run["seed"] == results["saved_seed"] else ""
        scores = f"dev {run['dev_score']:.2f}, test {run['test_score']:.2f}"
        lines.append(f"seed {run['seed']}, step {run['step']}: {scores}{saved}")
    spread = "" if results["test_spread"] is None else f" ± {results['test_spread']:.2f} (standard deviation)"
    lines.append(
        f"test {results['metric']} {results['test_score']:.2f}{spread} on {results['test_words']:,} words"
    )
    if results.get("test_words_cut"):
        lines[-1] += f"; {results['test_words_cut']:,} more were cut off and not scored"
    return "\n".join(lines)
