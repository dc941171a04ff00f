"""`zsp samples`: write synthetic tagged sentences, trees and text."""

import argparse

from zsp_jax.treebanks.synthetic import write_samples


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-o", "--output", required=True, metavar="DIR")
    parser.add_argument("--seed", type=int, default=0)


def run(args: argparse.Namespace) -> None:
    for path in write_samples(args.output, args.seed):
        print(path)
