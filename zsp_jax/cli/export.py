"""`zsp export`: write a pretraining run as a folder that transformers loads."""

import argparse
import sys


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", metavar="RUN", help="what `zsp pretrain` wrote: a folder or a bucket path")
    parser.add_argument("-o", "--output", required=True, metavar="MODEL")
    parser.add_argument("--step", type=int, metavar="N", help="(default: the last checkpoint)")


def run(args: argparse.Namespace) -> None:
    from zsp_jax.pretraining.export import export_run

    step = export_run(args.folder, args.output, args.step)
    print(f"wrote step {step} to {args.output}", file=sys.stderr)
