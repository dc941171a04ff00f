"""`zsp pretrain`: pretrain tagBERT, or resume a run."""

import argparse
import json
from dataclasses import asdict

from zsp_jax.cli.options.hosts import add_cluster_options, training_process
from zsp_jax.cli.options.outputs import add_overwrite_option
from zsp_jax.cli.options.settings import add_set_option
from zsp_jax.errors import ZspError
from zsp_jax.models.config import DTYPES
from zsp_jax.pretraining.config import NAMED_CONFIGS, PretrainConfig
from zsp_jax.pretraining.topology import Topology
from zsp_jax.training.limits import check_range
from zsp_jax.training.settings import saved_settings, settings_for_run

# The config's fields that have a flag of their own, with its help.
_FLAGS = {
    "steps": "train for this many steps, instead of --epochs",
    "epochs": "passes over the corpus",
    "batch_size": "sentences in a step, over all devices",
    "learning_rate": "the peak learning rate",
    "tag_weight": "the weight of the supertagging loss; 0 trains a plain masked language model",
    "microbatches": "split each step into this many, to save memory",
    "checkpoint_every": "steps between checkpoints",
    "keep_every": "never delete the checkpoints at multiples of this many steps",
    "seed": "the random seed",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the arguments of `zsp pretrain`."""
    parser.add_argument(
        "--data",
        required=True,
        nargs="+",
        action="extend",
        help="what `zsp prepare` wrote: folders or bucket paths",
    )
    parser.add_argument(
        "--weights",
        type=float,
        nargs="+",
        action="extend",
        metavar="X",
        help="each corpus's share of the sentences (default: by its size)",
    )
    parser.add_argument(
        "--config",
        metavar="|".join([*NAMED_CONFIGS, "FILE.toml"]),
        help="the model's size and training recipe; a run that resumes knows its own",
    )
    parser.add_argument(
        "-o", "--output", metavar="RUN", help="the run's folder or bucket path; a stopped run there resumes"
    )
    parser.add_argument(
        "--export", metavar="MODEL", help="when the run ends, do as `zsp export RUN -o MODEL`"
    )
    parser.add_argument(
        "--profile",
        type=int,
        nargs="?",
        const=5,
        default=0,
        metavar="STEPS",
        help="write a JAX trace of this many steps to RUN/profile (default: 5)",
    )
    add_overwrite_option(parser)
    group = parser.add_argument_group("planning")
    group.add_argument(
        "--dry-run", action="store_true", help="only print shapes, padding, memory and duration"
    )
    group.add_argument("--topology", metavar="v5e:4x4", help="with --dry-run: plan for this TPU slice")
    group.add_argument("--json", action="store_true", help="with --dry-run: print the plan as JSON")
    group = parser.add_argument_group("settings that override the config")
    for name, meaning in _FLAGS.items():
        kind = type(getattr(PretrainConfig, name))
        group.add_argument(
            f"--{name.replace('_', '-')}", type=kind, metavar="N" if kind is int else "X", help=meaning
        )
    group.add_argument(
        "--dtype", choices=DTYPES, help="the precision of the computation; bfloat16 is faster on accelerators"
    )
    group.add_argument(
        "--start-from",
        metavar="NAME|DIR",
        help="continue a pretrained model, or start a new phase from a run or from RUN/checkpoints/STEP",
    )
    group.add_argument(
        "--parse-gold", metavar="GOLD", help="log the current weights' parse F1 on this treebank"
    )
    group.add_argument(
        "--parse-preset",
        metavar="PRESET",
        help="parse that treebank with this preset's heads (default: every layer votes)",
    )
    group.add_argument("--pairs", metavar="FILE|DIR", help="log the accuracy on these minimal pairs")
    add_set_option(group)
    add_cluster_options(parser)


def run(args: argparse.Namespace) -> None:
    """Run `zsp pretrain` with the parsed arguments."""
    changes = dict(args.set)
    for name in (*_FLAGS, "dtype", "start_from", "parse_gold", "parse_preset", "pairs"):
        if vars(args)[name] is not None:
            changes[name] = vars(args)[name]
    if not args.config and not (args.output and saved_settings(args.output, PretrainConfig)):
        raise ZspError(f"a new run needs --config: {', '.join(NAMED_CONFIGS)} or a TOML file")
    config = PretrainConfig.load(args.config) if args.config else PretrainConfig()
    config = settings_for_run(
        args.output, config, changes, args.config, args.overwrite, PretrainConfig.updated
    )
    check_range("--profile", args.profile, may_be_zero=True)
    data = _data(args)
    if args.dry_run:
        _dry_run(args, data, config)
        return
    if args.topology or args.json:
        raise ZspError("--topology and --json go with --dry-run")
    if not args.output:
        raise ZspError("name the run's folder with -o")
    with training_process(args, args.output):
        import jax

        from zsp_jax.pretraining.export import check_export_folder, export_run
        from zsp_jax.pretraining.run import pretrain
        from zsp_jax.training.guards import agree

        if args.export:
            agree(args.export, lambda: check_export_folder(args.export, args.output, config, args.overwrite))
        trained = pretrain(data, config, args.output, profile_steps=args.profile, overwrite=args.overwrite)
        if args.export and jax.process_index() == 0:
            export_run(args.output, args.export, overwrite=args.overwrite)
    scores = [f"dev_{name} {value:.2f}" for name, value in trained.dev.items()]
    print(f"step {trained.step}", *scores, sep="  ")


def _data(args: argparse.Namespace) -> list[str] | dict[str, float]:
    if len(set(args.data)) < len(args.data):
        raise ZspError("--data names a corpus twice; to use it more often, give it a higher weight")
    if args.weights is None:
        return args.data
    if len(args.weights) != len(args.data):
        raise ZspError(f"--weights needs a number for each of the {len(args.data)} corpora of --data")
    return dict(zip(args.data, args.weights, strict=True))


def _dry_run(args: argparse.Namespace, data: list[str] | dict[str, float], config: PretrainConfig) -> None:
    topology = Topology.parse(args.topology) if args.topology else None
    if topology and (args.distributed or args.coordinator):
        raise ZspError("--topology plans on this machine alone; leave out --distributed and --coordinator")
    if topology:
        topology.keep_offline()
    with training_process(args):
        from zsp_jax.pretraining.dry_run import dry_run

        report = dry_run(data, config, topology)
    print(json.dumps(asdict(report)) if args.json else report)
