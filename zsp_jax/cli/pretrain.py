"""`zsp pretrain`: pretrain tagBERT, or resume a run."""

import argparse
import tomllib
from typing import Any

from zsp_jax.cli.options.hosts import add_cluster_options, start_jax
from zsp_jax.errors import ZspError
from zsp_jax.models.config import DTYPES
from zsp_jax.pretraining.config import PretrainConfig

_FLAGS = (
    "steps",
    "epochs",
    "batch_size",
    "learning_rate",
    "tag_weight",
    "microbatches",
    "checkpoint_every",
    "seed",
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--data", required=True, help="what `zsp prepare` wrote: a folder or a bucket path")
    parser.add_argument("--config", required=True, metavar="tiny|small|base|FILE.toml")
    parser.add_argument(
        "-o", "--output", metavar="RUN", help="a folder or a bucket path; a run there resumes"
    )
    parser.add_argument(
        "--dry-run", action="store_true", help="only print size, memory and expected duration"
    )
    group = parser.add_argument_group("settings that override the config")
    for name in _FLAGS:
        kind = type(getattr(PretrainConfig, name))
        group.add_argument(f"--{name.replace('_', '-')}", type=kind, metavar="N" if kind is int else "X")
    group.add_argument("--dtype", choices=DTYPES)
    group.add_argument("--start-from", metavar="NAME|DIR", help="continue a pretrained model")
    group.add_argument(
        "--set", type=_setting, action="append", default=[], metavar="KEY=VALUE", help="any other"
    )
    add_cluster_options(parser)


def run(args: argparse.Namespace) -> None:
    flags = {
        name: value for name in (*_FLAGS, "dtype", "start_from") if (value := vars(args)[name]) is not None
    }
    config = PretrainConfig.load(args.config).updated(dict(args.set) | flags)
    if not args.output and not args.dry_run:
        raise ZspError("name the run's folder with -o")
    start_jax(args)
    if args.dry_run:
        from zsp_jax.pretraining.dry_run import dry_run

        print(dry_run(args.data, config))
        return
    from zsp_jax.pretraining.run import pretrain

    trained = pretrain(args.data, config, args.output)
    print(
        f"step {trained.step}", *(f"dev_{name} {value:.2f}" for name, value in trained.dev.items()), sep="  "
    )


def _setting(text: str) -> tuple[str, Any]:
    name, equals, value = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"expected KEY=VALUE, not {text!r}")
    try:
        return name.strip(), tomllib.loads(f"value = {value}")["value"]
    except tomllib.TOMLDecodeError:
        return name.strip(), value
