"""`zsp samples`: write synthetic tagged sentences, trees and text."""

import argparse

from zsp_jax.cli.options.outputs import add_overwrite_option
from zsp_jax.treebanks.synthetic import write_samples


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the arguments of `zsp samples`."""
    parser.add_argument("-o", "--output", required=True, metavar="DIR", help="the folder to write")
    parser.add_argument("--seed", type=int, default=0, help="the random seed (default: 0)")
    add_overwrite_option(parser)


def run(args: argparse.Namespace) -> None:
    """Run `zsp samples` with the parsed arguments."""
    for path in write_samples(args.output, args.seed, args.overwrite):
        print(path)
