"""`zsp train`: train a span parser on treebanks or on a teacher's trees, or resume a run."""

import argparse
import os
from typing import Any

from zsp_jax.cli.options.hosts import add_cluster_options, training_process
from zsp_jax.cli.options.outputs import add_overwrite_option
from zsp_jax.cli.options.settings import add_set_option
from zsp_jax.cli.options.treebanks import add_dialect_options, reading_options
from zsp_jax.models.config import DTYPES
from zsp_jax.parsing.preset import PRESET_FILE
from zsp_jax.training.settings import settings_for_run
from zsp_jax.tuning.raw_text import read_raw_text
from zsp_jax.tuning.spans.config import TrainConfig
from zsp_jax.tuning.spans.sources import read_treebanks

_FLAGS = (
    "model",
    "start_from",
    "layers",
    "rank",
    "full",
    "loss",
    "epochs",
    "steps",
    "learning_rate",
    "dtype",
    "seed",
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the command's arguments."""
    several: dict[str, Any] = {"nargs": "+", "action": "extend", "default": []}
    add = parser.add_argument
    add("treebanks", nargs="*", metavar="TRAIN", help="treebank files, or folders with a train split")
    add(
        "-o",
        "--output",
        required=True,
        metavar="RUN",
        help="the run's folder, where a stopped run resumes; RUN/preset.json is the parser",
    )
    start = parser.add_mutually_exclusive_group()
    start.add_argument(
        "--model", metavar="NAME|DIR", help="the pretrained encoder, by its Hugging Face name or folder"
    )
    start.add_argument(
        "--start-from", metavar="PRESET", help="instead of --model: a labelled preset to train further"
    )
    add("--silver", metavar="TREES", help="further treebanks, whose trees a parser made", **several)
    add(
        "--dev",
        metavar="TREES",
        help="development trees: the weights that do best on them are kept",
        **several,
    )
    add("--held-out", metavar="TREES", help="test trees, whose sentences are never trained on", **several)
    add(
        "--weights",
        type=float,
        metavar="X",
        help="how often an epoch reads each treebank, silver treebank and text",
        **several,
    )
    add(
        "--licence",
        action="append",
        default=[],
        help="the licence to record in the preset; repeat it for each treebank and text",
    )
    add_overwrite_option(parser)

    group = parser.add_argument_group("learning from a teacher")
    group.add_argument(
        "--teacher", metavar="PRESET", help="the parser to learn from; several are averaged", **several
    )
    group.add_argument("--text", metavar="FILE", help="raw text for the teacher to parse", **several)
    group.add_argument("--language", metavar="CODE", help="the text's language (default: identified)")
    group.add_argument(
        "--cache", metavar="DIR", help="where to keep the teacher's trees, to share them (default: RUN)"
    )

    group = parser.add_argument_group("settings (a run that resumes knows its own)")
    how = group.add_mutually_exclusive_group()
    how.add_argument(
        "--rank",
        type=int,
        metavar="R",
        help=f"the rank of the encoder's LoRA adapters; 0 freezes the encoder (default: {TrainConfig.rank})",
    )
    how.add_argument(
        "--full", action="store_true", default=None, help="fine-tune all the weights of the encoder's blocks"
    )
    group.add_argument("--layers", type=int, metavar="N", help="keep only the model's lowest N layers")
    group.add_argument(
        "--loss",
        choices=("trees", "spans"),
        help=f"take the loss over whole trees, or over each span alone (default: {TrainConfig.loss})",
    )
    group.add_argument(
        "--epochs",
        type=float,
        metavar="X",
        help=f"passes over the training data (default: {TrainConfig.epochs:g})",
    )
    group.add_argument(
        "--steps", type=int, metavar="N", help="train for this many steps, instead of --epochs"
    )
    group.add_argument(
        "--learning-rate",
        type=float,
        metavar="X",
        help="the learning rate of the network on top of the encoder",
    )
    group.add_argument(
        "--dtype", choices=DTYPES, help="the precision; bfloat16 is faster on accelerators (default: float32)"
    )
    group.add_argument("--seed", type=int, metavar="N", help="the random seed")
    add_set_option(group)

    group = parser.add_argument_group("reading trees")
    group.add_argument("--encoding", help="the files' encoding (default: UTF-8)")
    group.add_argument(
        "--skip-malformed", action="store_true", help="skip and count broken trees instead of stopping"
    )
    add_dialect_options(group)
    add_cluster_options(parser)


def run(args: argparse.Namespace) -> None:
    """Read the data, train, and say where the parser is."""
    changes = dict(args.set) | {name: vars(args)[name] for name in _FLAGS if vars(args)[name] is not None}
    if "epochs" in changes:
        changes.setdefault("steps", 0)  # a run stores its steps, which would otherwise decide
    config = settings_for_run(args.output, TrainConfig(), changes, None, args.overwrite)
    trees = read_treebanks(args.treebanks, args.silver, args.dev, args.held_out, **reading_options(args))
    text = [read_raw_text(path, "keep", language=args.language, encoding=args.encoding) for path in args.text]
    with training_process(args, args.output):
        from zsp_jax.tuning.spans.run import train_parser

        preset = train_parser(
            trees["treebanks"],
            config,
            args.output,
            dev=trees["dev"],
            held_out=trees["held_out"],
            silver=trees["silver"],
            teachers=args.teacher,
            text=text,
            weights=args.weights,
            licences=args.licence,
            cache=args.cache,
            overwrite=args.overwrite,
        )
    print(f"{os.path.join(args.output, PRESET_FILE)}: {preset.supervision}, {preset.describe_trees()}")
    if "dev_f1" in preset.card:
        kind = "labelled F1" if preset.labels else "unlabelled sentence F1"
        print(f"{kind} on the dev trees, without punctuation: {preset.card['dev_f1']:.1f}")
